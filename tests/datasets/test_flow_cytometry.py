import numpy as np
import pytest

import causalbayes as cb

SACHS = cb.datasets.sachs()


def test_conditions():
    cells = SACHS.data["condition"].value_counts(sort=False)
    assert cells.tolist() == [853, 902, 911, 723, 810, 799, 848, 913, 707]
    assert list(SACHS.targets) == list(SACHS.kinds) == list(cells.index[2:])
    assert list(SACHS.targets.values()) == ["akt", "pkc", "pip2", "mek", "pip3", "pkc", "pka"]


def test_values():
    raw, data = (table.drop(columns="condition") for table in (SACHS.raw, SACHS.data))
    np.testing.assert_allclose(np.exp(data) - 10, raw, rtol=1e-12)
    first = [26.4, 13.2, 8.82, 18.3, 58.8, 6.61, 17, 414, 17, 44.9, 40]
    assert raw.iloc[0].tolist() == first


def test_labels_match_the_biology():
    means = SACHS.data.groupby("condition").mean()
    assert means["erk"].idxmin() == "cd3_cd28+u0126"
    assert means["pip2"].idxmin() == "cd3_cd28+psitect"


@pytest.mark.parametrize(
    ("name", "edges"),
    [
        ("cmu20", 20),
        ("consensus18", 18),
        ("sachs_reconstructed17", 17),
        ("eaton_murphy2007", 15),
        ("mooij_heskes2013", 17),
    ],
)
def test_references(name, edges):
    graph = SACHS.references[name]
    assert graph.variables == tuple(SACHS.data.columns[:-1])
    assert (len(graph.directed_edges), graph.is_dag) == (edges, True)


def test_each_load_is_fresh():
    spoiled = cb.datasets.sachs()
    spoiled.data["raf"] = 0
    spoiled.targets.clear()
    again = cb.datasets.sachs()
    assert again.data.equals(SACHS.data)
    assert len(again.targets) == 7
