"""Perturbation screens held in AnnData objects, which need not be importable here."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from causalbayes.common.arguments import as_names, listing, locate
from causalbayes.common.arrays import Floats, Ints
from causalbayes.common.resources import require_memory
from causalbayes.errors import DataError, InputError
from causalbayes.study.columns import refuse_wide
from causalbayes.study.interventions import Description, Unknown
from causalbayes.study.rows import block_rows

_JOINED = re.compile(r"\s*[+,;|]\s*")


def screen_frame(
    adata: Any, variables: Iterable[str] | None, annotations: Iterable[str], layer: str | None
) -> pd.DataFrame:
    """Return the chosen genes, made dense, and then the chosen columns of `obs`."""
    if not all(hasattr(adata, name) for name in ("obs", "var_names", "layers")):
        raise TypeError(f"adata must be an AnnData object, not {type(adata).__name__}.")
    known = pd.Index(adata.var_names).astype("str")
    genes = tuple(known) if variables is None else as_names(variables, "variables")
    refuse_wide(len(genes))
    if absent := [gene for gene in genes if gene not in known]:
        locate(absent[0], known.tolist(), "variables", "gene")
    places = known.get_indexer_for(genes)
    if repeated := set(genes).intersection(known[known.duplicated()]):
        raise DataError(
            f"More than one gene is named {listing(sorted(repeated))}.",
            code="repeated_genes",
            remedy="Call adata.var_names_make_unique().",
        )
    named = list(map(str, adata.obs.columns))
    notes = adata.obs[
        [adata.obs.columns[locate(name, named, "adata.obs", "column")] for name in annotations]
    ]
    if not isinstance(notes, pd.DataFrame):  # From read_lazy.
        notes = notes.to_memory()
    if layer is not None:
        locate(layer, [name for name in adata.layers if name is not None], "layer", "layer")
    require_memory(
        4 * 8 * len(notes) * len(genes),
        f"Analysing {len(genes):,} genes in {len(notes):,} cells",
        "Choose fewer with variables=.",
        code="too_many_genes",
    )
    if layer is None and adata.isbacked and adata.is_view:
        values = _read_view(adata, places)
    else:
        values = _read_genes(adata.X if layer is None else adata.layers[layer], places)
    frame = pd.DataFrame(values, notes.index, list(genes), copy=False)
    return pd.concat([frame, notes], axis="columns")


def _read_genes(matrix: Any, places: Ints) -> Floats:
    """Read some columns of a matrix of any kind, without ever holding the others."""
    if matrix is None:
        raise DataError(
            "The matrix X is empty.",
            code="no_layer",
            remedy="Name the layer of the values with layer=.",
        )
    columns, order = np.unique(places, return_inverse=True)  # On disk they must be increasing.
    if hasattr(matrix, "map_blocks"):  # Dask
        values = matrix[:, columns].map_blocks(_dense, meta=np.empty((0, 0))).compute()
    elif hasattr(matrix, "to_memory") and matrix.format == "csr":
        # Stored row by row on disk: asked for columns, AnnData would load the whole matrix.
        rows, size = matrix.shape[0], block_rows(matrix.shape[1])
        values = np.empty((rows, len(columns)))
        for start in range(0, rows, size):
            block = slice(start, min(start + size, rows))
            values[block] = _dense(matrix[block][:, columns])
    else:
        values = _dense(matrix[:, columns])
    return np.asarray(values[:, order])


def _read_view(view: Any, places: Ints) -> Floats:
    """Read a selection from a backed file by its names, as `view.X` would load all of it."""
    from anndata import io

    cells, genes = (io.read_elem(view.file[axis]).index for axis in ("obs", "var"))
    names = view.var_names[places]
    columns = genes.get_indexer_for(names)
    if not (cells.is_unique and view.obs_names.isin(cells).all() and genes[columns].equals(names)):
        return _read_genes(view.X, places)
    stored = view.file["X"]
    matrix = stored if hasattr(stored, "shape") else io.sparse_dataset(stored)
    return np.asarray(_read_genes(matrix, columns)[cells.get_indexer(view.obs_names)])


def _dense(block: Any) -> Floats:
    return np.asarray(block.toarray() if hasattr(block, "toarray") else block, dtype=float)


def named_targets(
    labels: Iterable[object],
    controls: Iterable[str] | str,
    genes: Iterable[str],
    given: Mapping[Any, Description],
) -> dict[str, Description]:
    """Read each label as the genes that it was aimed at, unless it is a control's or `given`.

    The targets of a label that names anything but the variables are partly `Unknown`, since it
    can change them through genes that are left out.
    """
    names, variables = list(map(str, labels)), set(genes)
    untreated = [
        names[locate(name, names, "control", "condition")] for name in as_names(controls, "control")
    ]
    described = {
        names[locate(key, names, "interventions", "condition")]: given[key] for key in given
    }
    for name in names:
        if name not in untreated and name not in described:
            parts = [name] if name in variables else _JOINED.split(name)
            aims = (p if p in variables else Unknown() for p in parts if p not in untreated)
            described[name] = list(dict.fromkeys(aims))
    if described and not given and all(aims == [Unknown()] for aims in described.values()):
        raise InputError(
            f"No condition label ({listing(described)}) is the name of a variable.",
            code="no_named_target",
            remedy="Give each label's target with interventions=, or add the perturbed genes to "
            "variables=.",
        )
    return dict.fromkeys(untreated, ()) | described
