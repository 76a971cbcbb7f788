"""Rows of means or totals, which would pass for observations. They are known by their values."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from causalbayes.common.arrays import Bools, Floats, Ints
from causalbayes.errors import FileFormatError

_STACKED = 6  # Summaries come in stacks, such as N, min, max and mean, of up to this many rows.
_GROUPS = 20  # Of each kind; one summary is enough to find.
_SORTED = 20_000  # A median of more rows would slow reading.
_NAMES = ("means", "sums", "standard deviations", "medians")
# How unlikely a match must be for an observation, and for a row with a blank or a label of its own.
_CHANCE, _CHANCE_APART = 1e-6, 1e-2


def refuse_summary_rows(numbers: pd.DataFrame, labels: list[pd.Series]) -> None:
    """Refuse a row that holds, to its last digit, a statistic of the table or of one group.

    `labels` are the columns that may group the rows.
    """
    if numbers.empty:
        return
    columns, count = [column.to_numpy() for _, column in numbers.items()], len(numbers)
    groups = [_groups(column) for column in labels]
    alone = {rows[0] for kind in groups for rows in kind if len(rows) == 1}
    gaps = np.flatnonzero(np.diff(numbers.index) > 1) + 1  # Where blank rows were.
    groups.append(np.split(np.arange(count), gaps)[:_GROUPS] if len(gaps) else [])
    blocks = [np.arange(count), *(rows for kind in groups for rows in kind[:_GROUPS])]
    for rows, suspects in _parts(blocks, count):
        matches, chance = _matches(columns, rows, suspects)
        for statistic, place in np.argwhere(matches):
            row = suspects[place]
            apart = row in alone or numbers.iloc[row].isna().any()
            if chance[statistic, place] < (_CHANCE_APART if apart else _CHANCE):
                first, last = numbers.index[rows[[0, -1]]]
                raise FileFormatError(
                    f"row {numbers.index[row]} is a summary, not an observation: it holds the "
                    f"{_NAMES[statistic]} of {len(rows):,} rows from {first} to {last}. Delete "
                    "every such row."
                )


def _groups(labels: pd.Series) -> list[Ints]:
    codes = labels.factorize(use_na_sentinel=False)[0]
    codes = codes.astype(np.min_scalar_type(codes.max()))  # Small codes sort in linear time.
    return np.split(codes.argsort(kind="stable"), np.bincount(codes).cumsum()[:-1])


def _parts(blocks: list[Ints], count: int) -> Iterator[tuple[Ints, Ints]]:
    """Yield each block less a few rows at either end, and the rows that may summarise that part."""
    foot = np.arange(max(count - _GROUPS, 0), count)
    for block in blocks:
        cuts = range(1, _STACKED if len(block) <= _SORTED else 2)
        for rows in [block, *(block[:-cut] for cut in cuts), *(block[cut:] for cut in cuts)]:
            if len(rows) >= 3:
                near = np.r_[rows[0] - _STACKED : rows[0], rows[-1] + 1 : rows[-1] + 1 + _STACKED]
                near = np.union1d(near, foot[foot > rows[-1]])
                if len(near := near[(near >= 0) & (near < count)]):
                    yield rows, near


@np.errstate(all="ignore")
def _matches(columns: list[Floats], rows: Ints, suspects: Ints) -> tuple[Bools, Floats]:
    """Return whether all cells match, and the chance of that, by (statistic, suspect)."""
    matches = np.ones((len(_NAMES), len(suspects)), bool)
    chance = np.ones(matches.shape)
    for column in columns:
        values, cells = column[rows].astype(float, copy=False), column[suspects].astype(float)
        values = values[np.isfinite(values)]
        if len(values) < 3 or not (spread := values.std(ddof=1)):
            continue
        median = np.median(values) if len(values) <= _SORTED else np.nan
        statistics = np.array([[values.mean()], [values.sum()], [spread], [median]])
        # One unit in the last digit shown; a sum gathers the rounding of all its rows.
        digits = [len(np.format_float_positional(cell).partition(".")[2]) for cell in cells]
        unit = np.maximum(10.0 ** -np.array(digits), 1e-9 * abs(cells))
        margin = unit * np.array([[1], [len(values) ** 0.5], [1], [1]])
        matches &= (abs(cells - statistics) <= margin) | np.isnan(cells)
        if not matches.any():
            break
        # An observation falls that near as often as the others do, or as their spread suggests.
        for at in map(tuple, np.argwhere(matches & ~np.isnan(cells))):
            distance = abs(values - cells[at[1]])
            density = margin[at] / max(spread, distance.min())
            share = max((distance <= margin[at]).mean() - 1 / len(values), density)
            chance[at] *= share if share < 0.1 else 1  # Coarse values match too easily to count.
    return matches, chance
