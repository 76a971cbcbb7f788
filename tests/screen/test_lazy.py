"""A matrix in Dask, with no client."""

from concurrent.futures import ProcessPoolExecutor

import anndata
import dask.array
import numpy as np

import causalbayes as cb
from causalbayes.study.screen import cells


def test_a_lazy_matrix_is_summed_in_this_process(sim, monkeypatch):
    """New processes would run a script that has no main guard all over again."""
    monkeypatch.delattr(ProcessPoolExecutor, "submit")
    monkeypatch.setattr(cells, "_DASK_VALUES", 1)
    table = sim.data.rename(index=str)
    adata = anndata.AnnData(table.iloc[:, 3:].astype("float32"), table.iloc[:, :3])
    options = {"control": "non-targeting*", "covariates": "batch"}
    eager = cb.Study.from_anndata(adata, "guide", **options)
    adata.X = dask.array.from_array(adata.X, chunks=(len(table) // 5 + 1, -1))
    lazy = cb.Study.from_anndata(adata, "guide", **options)
    np.testing.assert_allclose(lazy.screen.shifts.shift, eager.screen.shifts.shift, atol=1e-6)
