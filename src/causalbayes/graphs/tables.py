"""Reading edges and targets from arrays, data frames and mappings."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd
import xarray as xr

from causalbayes.common.arguments import as_names, locate
from causalbayes.common.arrays import Bools
from causalbayes.errors import InputError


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


def read_edge_table(table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Return the directed and the undirected pairs of a table like that of `Graph.edges`."""
    if set(table.columns) - {"directed"} != {"cause", "effect"}:
        raise InputError(
            "graph: a table must have the same labels on its rows and columns, or just the columns "
            "cause and effect."
        )
    directed = table["directed"] if "directed" in table else pd.Series(True, table.index)
    if not directed.isin([True, False]).all():
        raise InputError("graph: the column directed may hold only True and False.")
    pairs, arrows = table[["cause", "effect"]].to_numpy(), directed.to_numpy(bool)
    return pairs[arrows], pairs[~arrows]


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
            # Activity changes the equations of its target's children, so it names no target here.
            name = item if hasattr(item, "blocked") else getattr(item, "target", item)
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
