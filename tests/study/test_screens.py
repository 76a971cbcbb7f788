import tracemalloc

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import causalbayes as cb
from causalbayes.errors import InputError, TooLargeError
from causalbayes.study import rows
from causalbayes.study.interventions import describe

GENES = ["Stat1", "Irf1", "Rel", "Nkx2-1"]
LABELS = ["ctrl", "Stat1", "Stat1+Irf1", "Rel+ctrl", "Nkx2-1", "Jun"]


def screen(store=np.asarray):
    random = np.random.default_rng(0)
    counts = random.poisson(1.0, (120, 4)).astype(np.float32)
    obs = pd.DataFrame(
        {"guide": pd.Categorical(LABELS * 20), "depth": random.random(120)},
        [f"cell{k}" for k in range(120)],
    )
    layers = {"logged": store(np.log1p(counts))}
    return anndata.AnnData(store(counts), obs, pd.DataFrame(index=GENES), layers=layers)


@pytest.mark.parametrize("view", [False, True])
def test_a_backed_matrix_is_never_held_whole(tmp_path, monkeypatch, view):
    monkeypatch.setattr(rows, "_BLOCK_CELLS", 50_000)
    values = np.random.default_rng(0).random((2000, 1000))
    anndata.AnnData(sparse.csr_matrix(values)).write_h5ad(tmp_path / "screen.h5ad")
    adata = anndata.read_h5ad(tmp_path / "screen.h5ad", backed="r")
    cells = np.arange(2000) % 10 > 0 if view else slice(None)
    tracemalloc.start()
    study = cb.Study.from_anndata(adata[cells, 5:] if view else adata, variables=["70", "9"])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_array_equal(study.data, values[cells][:, [70, 9]])
    assert peak < values.nbytes / 4


@pytest.mark.filterwarnings("ignore:1 of 6 labels")
def test_labels_name_their_targets():
    study = cb.Study.from_anndata(
        screen(), "guide", {"Stat1": cb.Perfect("Stat1")}, control="ctrl", covariates="depth"
    )
    assert {name: describe(items) for name, items in study.interventions.items()} == {
        "Stat1": "Perfect(Stat1)",
        "Stat1+Irf1": "Stat1, Irf1",
        "Rel+ctrl": "Rel",
        "Nkx2-1": "Nkx2-1",
        "Jun": "Unknown()",
    }
    assert (study.variables, study.covariates) == (tuple(GENES), ("depth",))


def test_a_layer_of_a_view():
    view = screen(sparse.csr_matrix)[10:]
    np.testing.assert_allclose(
        cb.Study.from_anndata(view, layer="logged").data, view.to_df("logged")
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"variables": ["STAT1"]}, "no gene 'STAT1'. Did you mean 'Stat1'"),
        ({"condition": "guides"}, "Did you mean 'guide'"),
        ({"layer": "log"}, "Did you mean 'logged'"),
        ({"condition": "guide", "control": "Ctrl"}, "Did you mean 'ctrl'"),
        ({"control": "ctrl"}, "needs condition="),
        ({"condition": "guide", "control": LABELS[:-1]}, "No condition label"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(InputError, match=message):
        cb.Study.from_anndata(screen(), **options)


def test_bad_objects():
    with pytest.raises(TypeError, match="AnnData"):
        cb.Study.from_anndata(screen().to_df())
    with pytest.raises(TooLargeError, match="variables="):
        cb.Study.from_anndata(anndata.AnnData(sparse.csr_matrix((1000, 20_000))))
    repeated = screen()
    repeated.var_names = ["a", "b", "c", "a"]
    with pytest.raises(InputError, match="var_names_make_unique"):
        cb.Study.from_anndata(repeated)
