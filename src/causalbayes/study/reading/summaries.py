"""Rows of means or totals, which would pass for observations. They are known by their values."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np
import pandas as pd
import pyarrow as pa

from causalbayes.common.arrays import Floats, Ints
from causalbayes.errors import FileFormatError
from causalbayes.study.reading.labels import warn

_STACKED = 6  # Summaries come in stacks, such as N, min, max and mean, of up to this many rows.
_GROUPS = 20  # Of each kind; one summary is enough to find.
_SORTED = 20_000  # A median of more rows would slow reading.
_WEIGHED = 30  # Columns that count as evidence.
_COARSE = 0.1  # A cell that matches by chance more often than this is no evidence.
_NAMES = ("means", "sums", "standard deviations", "medians")
# How unlikely a match must be for any row, and for one whose label no other row has.
_CHANCE, _CHANCE_ALONE = 1e-7, 1e-3


def refuse_summary_rows(numbers: pd.DataFrame, labels: list[pa.ChunkedArray]) -> None:
    """Refuse a row that holds, to its last digit, a statistic of the table or of one group.

    `labels` are the columns that may group the rows.
    """
    if numbers.shape[1] < 2:
        return
    numbers = numbers.iloc[:, :_WEIGHED]
    columns, count = [column.to_numpy() for _, column in numbers.items()], len(numbers)
    groups = [_groups(column) for column in labels]
    alone = {rows[0] for kind in groups for rows in kind if len(rows) == 1}
    gaps = np.flatnonzero(np.diff(numbers.index) > 1) + 1  # Where blank rows were.
    groups.append(np.split(np.arange(count), gaps) if len(gaps) else [])
    blocks = [np.arange(count), *(rows for kind in groups for rows in kind[:_GROUPS])]
    doubts = []
    for rows, suspects in _parts(blocks, count):
        for statistic, place in _matches(columns, rows, suspects):
            row = suspects[place]
            chance = _chance(numbers, rows, row, statistic)
            first, last, number = numbers.index[[rows[0], rows[-1], row]]
            held = f"it holds the {_NAMES[statistic]} of {len(rows):,} rows from {first} to {last}"
            if chance < (_CHANCE_ALONE if row in alone else _CHANCE):
                raise FileFormatError(
                    f"row {number} is a summary, not an observation: {held}. Delete every such row."
                )
            if row in alone and chance < 1:
                doubts.append(f"Row {number} may be a summary, as {held}. If so, delete it.")
    if doubts:
        warn(doubts[0])


def _groups(labels: pa.ChunkedArray) -> list[Ints]:
    codes = labels.dictionary_encode("encode").combine_chunks().indices.to_numpy()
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


def _margins(cells: Floats, rows: int) -> Floats:
    """Allow a unit in the last digit, by (statistic, cell); a sum gathers its rows' rounding."""
    unit = np.maximum(list(map(_last_digit, cells.tolist())), 1e-9 * abs(cells))
    return np.outer([1, rows**0.5, 1, 1], unit)


@lru_cache  # The same few rows are suspects for many parts.
def _last_digit(cell: float) -> float:
    return 10.0 ** -len(np.format_float_positional(cell).partition(".")[2])


@np.errstate(all="ignore")
def _matches(columns: list[Floats], rows: Ints, suspects: Ints) -> Ints:
    """List the pairs (statistic, suspect) that agree in all columns, two of them fine."""
    matches = np.ones((len(_NAMES), len(suspects)), bool)
    fine = np.zeros(matches.shape, int)
    for column in columns:
        values, cells = column[rows].astype(float, copy=False), column[suspects].astype(float)
        values = values[np.isfinite(values)]
        if len(values) >= 3 and (spread := values.std(ddof=1)):
            median = np.median(values) if len(values) <= _SORTED else np.nan
            statistics = np.array([[values.mean()], [values.sum()], [spread], [median]])
            margins = _margins(cells, len(values))
            matches &= (abs(cells - statistics) <= margins) | np.isnan(cells)
            tied = (values[:100, None] == cells).sum(axis=0) > 1 + _COARSE * len(values[:100])
            fine += ~tied & (margins < _COARSE * np.maximum(spread, abs(cells - values.mean())))
        if not matches.any():
            break
    return np.argwhere(matches & (fine > 1))


@np.errstate(all="ignore")
def _chance(numbers: pd.DataFrame, rows: Ints, row: int, statistic: int) -> float:
    """Estimate how often an observation would fall as near a statistic as this row does."""
    block, cells = numbers.iloc[rows[:_SORTED]], numbers.iloc[row].to_numpy(float)
    margin, spread = _margins(cells, len(rows))[statistic], block.std().to_numpy()
    distance = (block - cells).abs()
    # Correlated columns match together, so only the spread that the earlier ones leave counts.
    ranks = numbers.iloc[:_SORTED].rank(pct=True).fillna(0.5).to_numpy()
    ranks = (ranks - ranks.mean(axis=0)) / (ranks.std(axis=0) * len(ranks) ** 0.5 + 1e-12)
    left = abs(np.linalg.qr(np.pad(ranks, [(0, _WEIGHED), (0, 0)]), mode="r").diagonal())
    gap = distance.min().to_numpy()
    density = margin / np.where(gap > 3 * spread, gap, spread * left)
    share = np.maximum(density, ((distance <= margin).sum() - 1) / distance.count())
    # The centre point of a factorial design is set midway between the levels.
    centred = np.isclose(cells, (block.min() + block.max()) / 2, rtol=1e-12, atol=0)
    telling = share[(share < _COARSE) & (spread > 0) & (block.count() >= 3) & ~centred]
    return float(telling.prod()) if len(telling) > 1 else 1.0
