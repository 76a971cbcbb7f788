"""Whether rows, or blocks of values, are duplicated.

Counts and rounded readings repeat by chance. So each cell gets a surprise, minus the log of the
chance that another cell matches it, and a repeat counts only if its total surprise is too large
for any pair of places in the table. Cells can depend on each other, as counts do when divided by
their row's total. So a repeat must also stand out from the lesser repeats around it.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from causalbayes.checks.audit import Audit, passed
from causalbayes.common.arrays import Bools, Floats, Ints
from causalbayes.common.display import counted, some
from causalbayes.common.findings import Finding
from causalbayes.common.resources import require_memory
from causalbayes.study.gaps import filled
from causalbayes.study.study import Study

type _Hashes = NDArray[np.uint64]

_MARGIN = 6.0  # In nats: about one false alarm in 400 tables.
_WINDOWS = (4, 16, 32, 128)  # Each a power of two.
_RARE = math.log(50)  # Commoner values go together too often to count towards a row.
_BORROWED_ROWS = 10
_MOST_BLOCKS = 200
_BYTES_A_CELL = 100
_MIXER = np.uint64(0x9E3779B97F4A7C15)


class _Block(NamedTuple):
    """`length` cells of `column` from row `start` repeat those of `source` from `source_start`."""

    length: int
    start: int
    source_start: int
    column: int
    source: int


def check_duplicates(audit: Audit, rng: np.random.Generator) -> Finding:
    """Search for whole rows, and for runs of one column, that occur twice."""
    study, values = audit.study, filled(audit.study.measured).values
    require_memory(
        _BYTES_A_CELL * values.size,
        f"Searching {values.size:,} values for copies",
        "Fit and check a part of the rows.",
    )
    surprise = np.column_stack([_surprise(column, study.measured.codes) for column in values.T])
    copies, originals = _repeated_rows(values, surprise)
    # Tables that were stacked share labels, which then name no row.
    labels = study.measured.index if study.measured.index.is_unique else pd.RangeIndex(len(values))
    phrases, records = [], []
    if len(copies):
        phrases.append(
            f"copies of earlier rows in {counted(len(copies), 'row')} (the first: row "
            f"{labels[copies[0]]} repeats row {labels[originals[0]]})"
        )
        records += [
            ("all", 1, labels[row], "all", labels[first])
            for row, first in zip(copies, originals, strict=True)
        ]
        surprise[copies] = 0.0
    places: dict[tuple[int, int, int], list[_Block]] = defaultdict(list)
    for block in sorted(_repeated_blocks(values, surprise), reverse=True):
        if not np.isin(np.arange(block.start, block.start + block.length), copies).all():
            places[block[:3]].insert(0, block)
    for (length, start, source_start), blocks in places.items():
        names = ", ".join(study.variables[block.column] for block in blocks)
        sources = ", ".join(study.variables[block.source] for block in blocks)
        here, there = (_span(study, labels, first, length) for first in (start, source_start))
        phrases.append(
            f"{length:,} values of {names} in {here} repeat those "
            f"{'' if sources == names else f'of {sources} '}in {there}"
        )
        records.append((names, length, labels[start], sources, labels[source_start]))
    table = pd.DataFrame(records, columns=["variables", "rows", "start", "source", "source_start"])
    if not phrases:
        return passed("No row or run of values repeats more than by chance.", table=table)
    note = "" if labels is study.measured.index else " Row labels repeat, so these are positions."
    return Finding(
        "copies",
        f"Found {some(phrases, '; ')}.{note}",
        "Trace how the table was put together. Copies count as fresh evidence, and pasted values "
        "break the links to the rest of their row: drop those rows, and fit again.",
        table=table,
    )


def _surprise(column: Floats, conditions: Ints) -> Floats:
    """Judge each value by how often it occurs in its condition, besides itself and one copy."""
    codes = pd.factorize(column)[0]
    counts = np.bincount(codes)[codes]
    overall = (np.maximum(counts - 2, 0) + max(np.mean(counts > 1), 1 / len(codes))) / len(codes)
    cells = pd.factorize(codes * (conditions.max() + 1) + conditions)[0]
    nearby = np.maximum(np.bincount(cells)[cells] - 2, 0) + _BORROWED_ROWS * overall
    local = nearby / (np.bincount(conditions)[conditions] + _BORROWED_ROWS)
    return np.asarray(-np.log(np.maximum(overall, local)))


def _repeated_rows(values: Floats, surprise: Floats) -> tuple[Ints, Ints]:
    """Return the rows that copy an earlier one, and those earlier ones."""
    rows = np.arange(len(values))
    weights = 2 * np.arange(values.shape[1], dtype=np.uint64) + np.uint64(1)
    cells = _hash(values) * weights
    keys = cells.sum(axis=1)
    first = _first_occurrence(keys)
    total = (surprise * (surprise > _RARE)).sum(axis=1)
    rare = total > 2 * math.log(len(rows)) + _MARGIN
    copied = rare & (first < rows)
    # Where chance makes copies, it makes more rows that differ from another in just one cell.
    if copied.any():
        near = np.any([_first_occurrence(keys - column) < rows for column in cells.T], axis=0)
        copied &= copied.sum() > np.count_nonzero(rare & near & ~copied)
    return rows[copied], first[copied]


def _repeated_blocks(values: Floats, surprise: Floats) -> Iterator[_Block]:
    """Match windows by their hashes, and grow each match as far as it goes."""
    rows, size = values.shape
    # A value that stays put, as in a sorted column, is no surprise the second time.
    fresh = surprise.T * (np.diff(values.T, prepend=np.nan) != 0)
    totals = np.pad(fresh.cumsum(axis=1), [(0, 0), (1, 0)])
    # Columns with few values may well agree with each other, so each is compared with itself only.
    private = np.where(surprise.mean(axis=0) > _RARE, 0, 1 + np.arange(size)).astype(np.uint64)
    hashes, width = _hash(values.T) + private[:, None], 1
    covered = np.zeros((size, rows), dtype=bool)
    found, limit = 0, 2 * math.log(values.size) + _MARGIN

    @cache
    def ceiling(column: int, source: int, lag: int) -> float:
        """Return the surprise of a rare value's match, from how often others start to match so."""
        equal = values[lag:, column] == values[: rows - lag, source]
        tried = (surprise[lag + 1 :, column] > _RARE) & ~equal[:-1]
        others = np.count_nonzero(tried & equal[1:]) - 1  # One is the run in question.
        return math.log(tried.sum() / others) if others > 0 else math.inf

    for window in (window for window in _WINDOWS if window <= rows):
        while width < window:
            hashes, width = _mix(hashes[:, :-width]) + hashes[:, width:], 2 * width
        enough = totals[:, window:] - totals[:, :-window] > limit
        starts, columns = np.nonzero(enough.T)
        first = _first_occurrence(hashes[columns, starts])
        for later in np.flatnonzero(first < np.arange(len(first))):
            column, start = int(columns[later]), int(starts[later])
            if covered[column, start : start + window].any():
                continue
            source, lag = int(columns[first[later]]), start - int(starts[first[later]])
            cells = fresh[column, start : start + window]
            if cells.clip(max=ceiling(column, source, lag)).sum() <= limit:
                continue
            begin, end = _run(values[lag:, column] == values[: rows - lag, source], start - lag)
            covered[column, begin + lag : end + lag] = True
            yield _Block(end - begin, begin + lag, begin, column, source)
            if (found := found + 1) == _MOST_BLOCKS:
                return


def _run(equal: Bools, inside: int) -> tuple[int, int]:
    """Return the ends of the run of True around a position."""
    breaks = np.r_[-1, np.flatnonzero(~equal), len(equal)]
    after = int(np.searchsorted(breaks, inside))
    return int(breaks[after - 1]) + 1, int(breaks[after])


def _hash(values: Floats) -> _Hashes:
    return np.asarray(pd.util.hash_array(values.ravel() + 0.0).reshape(values.shape))


def _mix(hashes: _Hashes) -> _Hashes:
    return np.asarray((hashes ^ hashes >> np.uint64(29)) * _MIXER)


def _first_occurrence(keys: _Hashes) -> Ints:
    """Return, for each key, the position at which it first occurs."""
    ranked = np.sort(keys)  # Far quicker than a large hash table, and most keys occur once.
    first = np.arange(len(keys))
    repeats = np.flatnonzero(pd.Index(keys).isin(ranked[1:][ranked[1:] == ranked[:-1]]))
    codes = pd.factorize(keys[repeats])[0]
    # Codes are numbered in order of appearance, so each new one raises the running maximum.
    new = np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))
    first[repeats] = repeats[new.take(np.asarray(codes))]
    return first


def _span(study: Study, labels: pd.Index, start: int, length: int) -> str:
    span = f"rows {labels[start]} to {labels[start + length - 1]}"
    conditions = np.unique(study.measured.codes[start : start + length])
    if len(conditions) > 1 or len(study.conditions) == 1:
        return span
    return f"{span} ({study.conditions[conditions[0]]!r})"
