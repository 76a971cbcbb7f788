"""Rows that were entered twice, as opposed to counts and coarse readings that agree by chance."""

import numpy as np
import pandas as pd

from causalbayes.common.arrays import Bools, Floats, Ints
from causalbayes.study.rows import Rows

_RARE = 0.05  # The share of the distinct rows that may hold a value which still counts as rare.
_COLUMNS_TRIED = 8


def repeated_rows(rows: Rows) -> Ints:
    """List the rows that copy an earlier one of their condition and cluster.

    Where chance makes rows agree in every column, it makes still more agree in all but one. So
    repeats are copies only if such near repeats are rare, and most of the row's values are too.
    """
    values, none = rows.values, np.empty(0, dtype=np.int64)
    if values.shape[1] < 2 or _count_distinct(values[:, 0]) == len(values):
        return none
    keys = np.zeros(len(values), dtype=np.uint64)
    for place, column in enumerate([*values.T, *rows.covariates.T, rows.groups]):
        keys += _hashed(column, place)
        if place % _COLUMNS_TRIED == 3 and _count_distinct(keys) == len(keys):
            return none  # The first columns tell all rows apart, as they do in most wide tables.
    count = _count_distinct(keys)
    for place, column in enumerate(values.T[:_COLUMNS_TRIED]):
        near = count - _count_distinct(keys - _hashed(column, place))
        if near >= min(len(keys) - count, _RARE * count):
            return none
    distinct = ~pd.Index(keys).duplicated()
    copies = np.flatnonzero(~distinct)
    rare = sum(_is_rare(column[copies], column[distinct]) for column in values.T)
    # One value throughout a row is no measurement: an empty well, or a control divided by itself.
    return np.extract((2 * rare > values.shape[1]) & (np.ptp(values[copies], axis=1) > 0), copies)


def _count_distinct(keys: np.ndarray) -> int:
    ranked = np.sort(keys)
    return 1 + int(np.count_nonzero(ranked[1:] != ranked[:-1]))


def _hashed(column: Floats | Ints, place: int) -> np.ndarray:
    return np.asarray(pd.util.hash_array(column + 0.0) * np.uint64(2 * place + 1))  # -0.0 is 0.0.


def _is_rare(cells: Floats, column: Floats) -> Bools:
    ranked = np.sort(column)
    others = np.searchsorted(ranked, cells, "right") - np.searchsorted(ranked, cells) - 1
    return np.asarray(others <= _RARE * len(column))
