"""Perturbation screens held in AnnData objects, which need not be importable here."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from causalbayes.common.arguments import as_names, listing, locate
from causalbayes.common.resources import require_memory
from causalbayes.errors import DataError, InputError
from causalbayes.study.columns import refuse_wide
from causalbayes.study.interventions import Description, Unknown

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
            f"More than one gene is named {listing(sorted(repeated))}. Call "
            "adata.var_names_make_unique()."
        )
    named = list(map(str, adata.obs.columns))
    notes = adata.obs.iloc[:, [locate(name, named, "adata.obs", "column") for name in annotations]]
    if layer is not None:
        locate(layer, [name for name in adata.layers if name is not None], "layer", "layer")
    matrix = adata.X if layer is None else adata.layers[layer]
    if matrix is None:
        raise DataError("adata.X is empty. Name the layer that holds the values with layer=.")
    require_memory(
        4 * 8 * len(notes) * len(genes),
        f"Analysing {len(genes):,} genes in {len(notes):,} cells",
        "Choose fewer with variables=.",
    )
    order = np.argsort(places)  # A matrix on disk can be read in increasing order only.
    values = matrix[:, places[order]]
    values = np.asarray(values.toarray() if hasattr(values, "toarray") else values, dtype=float)
    frame = pd.DataFrame(values[:, np.argsort(order)], notes.index, list(genes), copy=False)
    return pd.concat([frame, notes], axis="columns")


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
    untreated = as_names(controls, "control")
    for name in untreated:
        locate(name, names, "control", "condition")
    described = {str(label): description for label, description in given.items()}
    for name in names:
        if name not in untreated and name not in described:
            parts = [name] if name in variables else _JOINED.split(name)
            aims = (p if p in variables else Unknown() for p in parts if p not in untreated)
            described[name] = list(dict.fromkeys(aims))
    if described and not given and all(aims == [Unknown()] for aims in described.values()):
        raise InputError(
            f"No condition label ({listing(described)}) is the name of a variable. Give each "
            "label's target with interventions=, or add the perturbed genes to variables=."
        )
    return described
