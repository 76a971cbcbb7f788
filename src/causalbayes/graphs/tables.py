"""Reading edges and targets from arrays, data frames and mappings."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd
import xarray as xr

from causalbayes.common.arguments import as_names, listing, locate
from causalbayes.common.arrays import Bools
from causalbayes.errors import InputError
from causalbayes.graphs.edges import table_edges


@runtime_checkable
class OnOneVariable(Protocol):
    """An intervention. It is a target here only if it changes that variable's own equation."""

    target: str
    changes_own_equation: bool


def read_matrix(table: object) -> tuple[tuple[str, ...] | None, np.ndarray] | None:
    """Return a matrix's labels, if any, and its entries by (cause, effect); None if it is none."""
    if isinstance(table, xr.DataArray):
        if set(table.dims) != {"cause", "effect"}:
            raise InputError(f"graph: the dimensions must be cause and effect, not {table.dims}.")
        ordered = table.transpose("cause", "effect")
        table = ordered.to_pandas() if ordered.indexes else ordered.to_numpy()
    if isinstance(table, np.ndarray) and table.dtype.kind in "biuf" and table.ndim:
        return None, table
    if not isinstance(table, pd.DataFrame):
        return None
    causes, effects = (list(map(str, labels)) for labels in table.axes)
    if sorted(causes) != sorted(effects):
        return None
    names = as_names(causes, "graph")
    return names, table.set_axis(effects, axis="columns")[causes].to_numpy()


def positional_names(variables: Sequence[str], *, stated: bool = True) -> tuple[str, ...]:
    """Lend these names to the rows of a matrix without labels, unless their order is in doubt.

    It is in doubt if it is not the sorted order, and either nobody `stated` it or the names are
    row numbers themselves.
    """
    names = tuple(variables)
    numbers = set(map(str, range(len(names))))
    is_numbered = {name.removeprefix("x") for name in names} == numbers
    if (is_numbered or not stated) and list(names) != sorted(names, key=_natural_key):
        raise InputError(
            f"A matrix has no labels, and its rows may not be in the order {listing(names)}.",
            code="unlabelled_matrix",
            remedy="Label it, as in pd.DataFrame(matrix, names, names).",
        )
    return names


def _natural_key(name: str) -> list[int | str]:
    """Sort x2 before x10."""
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]


def boolean_matrix(table: object, variables: Sequence[str]) -> Bools:
    """Check a graph's matrix of 0 and 1, and order it by its labels if it has any."""
    labels, matrix = read_matrix(table) or (None, np.asarray(table))
    if labels is not None:
        nodes = [locate(name, labels, "The matrix's labels") for name in variables]
        matrix = matrix[np.ix_(nodes, nodes)] if len(labels) == len(nodes) else matrix
    if matrix.shape != (len(variables),) * 2:
        raise InputError(
            f"A graph on {len(variables)} variables needs a square matrix of that size, "
            f"not one of shape {matrix.shape}."
        )
    if matrix.dtype != bool and not np.isin(matrix, (0, 1)).all():
        raise InputError(
            "A graph's matrix may hold only 0 and 1. Apply a threshold to weights or "
            "probabilities first."
        )
    if selves := [variables[node] for node in np.flatnonzero(matrix.diagonal()).tolist()]:
        raise InputError(f"{listing(selves)} has an edge to itself. Remove that edge.")
    return matrix.astype(bool)


def read_edge_table(table: pd.DataFrame) -> dict[str, Any]:
    """Return the arguments of `Graph.from_edges` for a table like that of `Graph.edges`."""
    marks = {}
    for column, default in ("directed", True), ("bidirected", False):
        values = table[column] if column in table else pd.Series(default, table.index)
        if not values.isin([True, False]).all():
            raise InputError(f"graph: the column {column} may hold only True and False.")
        marks[column] = values.to_numpy(bool)
    pairs, hidden = table.drop(columns=list(marks), errors="ignore"), marks["bidirected"]
    rows = {
        "edges": marks["directed"] & ~hidden,
        "undirected": ~marks["directed"] & ~hidden,
        "bidirected": hidden,
    }
    where = "graph is no matrix with the same labels on its rows and columns"
    edges = table_edges(pairs, where)
    return {kind: edges[chosen] for kind, chosen in rows.items()}


def target_matrix(targets: object, variables: Sequence[str]) -> Bools:
    """Mark the targets by (condition, variable); they come as for a `Study`, or as a mask."""
    if isinstance(targets, pd.DataFrame):
        return _mask_patterns(targets, variables)
    is_unlabelled = isinstance(targets, np.ndarray) and targets.dtype.kind in "biuf"
    if is_unlabelled or not isinstance(targets, Iterable):
        raise TypeError(
            "targets must be a list of names, a mapping, or a mask as a DataFrame, not "
            f"{type(targets).__name__}. For a Study, pass study.interventions."
        )
    listed = [targets] if isinstance(targets, str) else targets
    sets = list(listed.values() if isinstance(listed, Mapping) else listed)
    marks = np.zeros((len(sets), len(variables)), dtype=bool)
    for row, entry in enumerate(sets):
        items = entry if isinstance(entry, Iterable) and not isinstance(entry, str) else [entry]
        for item in () if entry is None else items:
            name: object = item
            if isinstance(name, OnOneVariable) and name.changes_own_equation:
                name = name.target
            marks[row, locate(name, variables, "targets")] = True
    return marks


def _mask_patterns(mask: pd.DataFrame, variables: Sequence[str]) -> Bools:
    """Return the distinct rows of a mask, which may leave out variables."""
    patterns = mask.drop_duplicates()
    if not patterns.isin([0, 1]).all(axis=None):
        raise InputError("targets: a table must be a mask, which holds only True and False.")
    marks = np.zeros((len(patterns), len(variables)), dtype=bool)
    marks[:, [locate(name, variables, "targets") for name in mask]] = patterns.to_numpy(bool)
    return marks
