"""What is a gene's count, what is a screen, and what is neither."""

import anndata
import numpy as np
import pandas as pd
import pytest

import causalbayes as cb
from causalbayes.api.screen import screen_reason
from causalbayes.errors import InputError

TABLES = {
    "ratings from 0 to 10": lambda z: (4 + 2.5 * z).round().clip(0, 10),
    "ratings from 1 to 7": lambda z: (3 + 2.5 * z).round().clip(1, 7),
    "symptoms that most lack": lambda z: (0.5 + 1.3 * z).round().clip(0, 3),
    "marks out of 100": lambda z: (50 + 25 * z).round().clip(0, 100),
    "rounded measurements": lambda z: (12 + 4 * z).round().clip(0),
    "measurements and a yes/no": lambda z: np.c_[(100 + 15 * z[:, :4]).round(), z[:, 4] > 0],
}


def treated_study(values):
    labels = np.repeat(["control", "one", "other"], len(values) // 3)
    return cb.Study(pd.DataFrame(values, columns=list("abcde")), labels, {"one": "a", "other": "b"})


@pytest.mark.parametrize("rows", [90, 600])
@pytest.mark.parametrize("kind", TABLES)
def test_an_ordinary_table_of_whole_numbers_is_no_screen(kind, rows):
    study = treated_study(TABLES[kind](np.random.default_rng(0).normal(size=(rows, 5))))
    assert screen_reason("auto", study, None, {}) is None


@pytest.mark.parametrize("scale", [np.asarray, np.log1p])
@pytest.mark.parametrize("depth", [0.1, 3, 10])
def test_counts_are(depth, scale):
    rng = np.random.default_rng(0)
    study = treated_study(scale(rng.poisson(depth * rng.lognormal(0, 0.5, (600, 5)))))
    assert screen_reason("auto", study, None, {}) == "the data are counts"


@pytest.mark.parametrize(("rows", "is_screen"), [(1, False), (5, True)])
def test_unmeasured_targets_make_a_screen_only_with_replicates(rows, is_screen):
    drugs = {f"drug {k}": cb.Unknown(name=f"kinase {k}") for k in range(23)}
    labels = np.repeat(["control", *drugs], rows)
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(len(labels), 40))).add_prefix("p")
    assert bool(screen_reason("auto", cb.Study(data, labels, drugs), None, {})) == is_screen


@pytest.mark.parametrize(
    ("name", "period"),
    [("batch", 2), ("Unnamed: 0", 10**6), ("n_genes", 997), ("chip", 2), ("x", 24)],
)
def test_an_annotation_is_not_taken_for_a_gene(sim, name, period):
    clean = sim.data.iloc[::4].drop(columns=["batch", "total_counts"])
    cells = clean.assign(**{name: np.arange(len(clean)) % period})
    with pytest.raises(InputError, match=f"'{name}' seems to describe the cells"):
        cb.Study.from_counts(cells, "guide")
    genes = [f"G{k}" for k in range(55)]
    one, other = (cb.Study.from_counts(x, "guide", variables=genes) for x in (cells, clean))
    np.testing.assert_array_equal(one.screen.shifts.shift, other.screen.shifts.shift)


def test_a_gene_may_have_an_annotations_name(sim):
    cells = sim.data.iloc[::4].drop(columns="batch").rename(columns={"G59": "run"})
    genes = cells.columns.drop(["guide", "total_counts"])
    assert (
        "run"
        in cb.Study.from_counts(cells, "guide", size="total_counts", variables=genes).variables
    )


def test_rare_genes_do_not_seem_to_respond():
    """The log of a small count is biased, by up to -0.3 here, and more in small conditions."""
    rng, rates = np.random.default_rng(0), np.r_[np.full(40, 3.0), np.geomspace(0.002, 0.1, 100)]
    aims = np.repeat(np.arange(-1, 40), [2000, *[20, 200] * 20])
    means = rates * np.where(aims[:, None] == np.arange(140), 0.25, 1)
    cells = pd.DataFrame(rng.poisson(means)).add_prefix("G")
    cells = cells.assign(guide=[f"G{k}" if k >= 0 else "ctrl" for k in aims], total=1000)
    post = cb.discover(cb.Study.from_counts(cells, "guide", size="total"))
    assert abs(post.response[:, 40:]).mean() < 0.02
    assert post.edges(0.5).empty


def test_many_control_guides_do_not_hide_a_screen():
    controls = ["NO_SITE_1", "INTERGENIC12", "NonTargetingControlGuideForHuman_0001", "NTg1"]
    labels = [*controls, "IRF1_1", "IRF1_g1_MYC_g2"] * 20
    adata = anndata.AnnData(np.random.default_rng(0).poisson(3, (len(labels), 3)))
    adata.var_names, adata.obs["guide"] = ["IRF1", "MYC", "G1"], labels
    read = cb.Study.from_anndata(adata, "guide").labels["read_as"].tolist()
    assert read == ["control"] * 4 + ["IRF1", "IRF1 + MYC"]
