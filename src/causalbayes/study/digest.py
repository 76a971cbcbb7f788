"""What is kept of rows that do not fit in memory: exact moments, and a bounded sample.

Digests of parts merge into the digest of the whole. Moments are merged about each part's own mean
(Chan, Golub and LeVeque 1979), so no digits are lost to large offsets. The sample holds the rows of
each condition with the smallest random keys, which does not depend on the order of merging.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from causalbayes.common.arguments import listing
from causalbayes.common.arrays import Floats, Ints
from causalbayes.errors import DataError, TooLargeError
from causalbayes.study import columns
from causalbayes.study.design import OBSERVED
from causalbayes.study.intake import Plan, require_rows
from causalbayes.study.redundancy import refuse_redundant
from causalbayes.study.rows import Rows
from causalbayes.study.statistics import Statistics, condition_rows, standardise, summarise
from causalbayes.study.transforms import apply_transform

_SAMPLED_ROWS = 20_000  # For each condition, unless that would pass this many cells in all:
_SAMPLED_CELLS = 2_000_000
_FEWEST_SAMPLED = 8
_MOST_CONDITIONS = 10_000

type Column = tuple[str, Hashable]  # A name and a level; None for a column of numbers.


class Sample(NamedTuple):
    """Some rows, in the order of the table, with their conditions and random keys."""

    values: Floats
    codes: Ints
    keys: Floats


@dataclass(frozen=True, eq=False)
class Digest:
    """A run of rows, reduced.

    Attributes
    ----------
    labels, columns
        The conditions and columns that occur in these rows.
    statistics
        A column that is constant so far has a scale of 0.
    low, high
        Each column's extremes.
    """

    labels: tuple[Hashable, ...]
    columns: tuple[Column, ...]
    statistics: Statistics
    low: Floats
    high: Floats
    sample: Sample

    def with_columns(self, wanted: tuple[Column, ...]) -> Digest:
        """Reorder the columns; the indicator of a level that did not occur is 0 throughout."""
        if wanted == self.columns:
            return self
        known = {column: place for place, column in enumerate(self.columns)}
        places = np.array([known.get(column, -1) for column in wanted])

        def pick(array: Floats) -> Floats:
            return np.where(places >= 0, array[..., places], 0.0)

        old = self.statistics
        scatter = pick(pick(old.scatter).swapaxes(1, 2))
        new = Statistics(old.counts, pick(old.means), scatter, pick(old.center), pick(old.scale))
        sample = self.sample._replace(values=pick(self.sample.values))
        return Digest(self.labels, wanted, new, pick(self.low), pick(self.high), sample)


class Reduced(NamedTuple):
    """A digest, or None if no row was usable, and the number of rows that were read."""

    digest: Digest | None
    read: int


def reduce_rows(frame: pd.DataFrame, plan: Plan, seed: tuple[int, ...], where: str) -> Reduced:
    """Check one part of a table, named `where` in errors, and reduce it."""
    try:
        table = columns.with_types(columns.as_frame(frame)[plan.columns], plan.types)
        if plan.drop:
            usable = ~columns.unusable_cells(table).any(axis=1)
        else:
            usable = columns.complete_rows(table, drop=False, whole=False)
        table = table if usable.all() else table[usable]
        digest = _digest(table, plan, np.random.default_rng(seed)) if len(table) else None
    except DataError as error:
        raise DataError(f"{where}: {error}") from None
    return Reduced(digest, len(frame))


def merge(parts: Iterable[Reduced]) -> Reduced:
    """Join reductions, in order, holding no more than two at a time."""
    total, read = None, 0
    for digest, rows in parts:
        total, read = _merged(total, digest) if total and digest else total or digest, read + rows
    return Reduced(total, read)


class Totals(NamedTuple):
    """A whole table: its condition labels, regressors, standardised moments and sampled rows."""

    labels: tuple[Hashable, ...]
    regressors: tuple[str, ...]
    statistics: Statistics
    sample: Rows


def finish(digest: Digest | None, plan: Plan) -> Totals:
    """Put a table's digest in the form that its rows in memory would give, and check it."""
    rows = 0 if digest is None else int(digest.statistics.counts.sum())
    require_rows(rows)
    assert digest is not None
    size, names = len(plan.variables), [*plan.variables, *plan.covariates]
    ordered = sorted(digest.columns, key=lambda column: (names.index(column[0]), str(column[1])))
    digest = digest.with_columns(tuple(ordered))
    varies = digest.high > digest.low
    moments = replace(digest.statistics, scale=np.where(varies, digest.statistics.scale, 1.0))
    pooled = moments.merged(np.zeros(len(digest.labels), dtype=np.int64))
    spread = np.where(varies, np.sqrt(pooled.scatter[0].diagonal() / rows), 1.0)
    center, scale = moments.center + pooled.means[0] * moments.scale, moments.scale * spread
    correlation = pooled.rescaled(center, scale).scatter[0] / rows
    refuse_redundant(correlation, rows, plan.variables)

    values, codes, _ = digest.sample
    sample = Rows(values[:, :size], values[:, size:], codes, pd.RangeIndex(len(codes)))
    regressors = tuple(columns.regressor_name(*column) for column in ordered[size:])
    return Totals(digest.labels, regressors, moments.rescaled(center, scale), sample)


def _digest(table: pd.DataFrame, plan: Plan, random: np.random.Generator) -> Digest:
    measured = table.iloc[:, : len(plan.variables)]
    if others := [name for name, kind in measured.dtypes.items() if not columns.is_measured(kind)]:
        raise DataError(
            f"Column {listing(others)} does not hold numbers. Name it as condition= or among "
            "covariates=, or leave it out with variables=. Categorical variables must be in memory."
        )
    values = apply_transform(
        measured.to_numpy(dtype=float), plan.transform, plan.variables, table.index
    )
    named: list[Column] = [(name, None) for name in plan.variables]
    blocks = [values.T]
    for name in plan.covariates:
        if columns.is_measured(table[name].dtype):
            named.append((name, None))
            blocks.append(table[name].to_numpy(dtype=float)[None])
        else:
            codes, levels = pd.factorize(table[name])
            named += [(name, level) for level in levels.tolist()]
            _check_levels(named)
            blocks.append(codes == np.arange(len(levels))[:, None])
    values = np.vstack(blocks).T if plan.covariates else np.asfortranarray(values)

    if plan.label is None:
        codes, labels = np.zeros(len(table), dtype=np.int64), pd.Index([OBSERVED])
    else:
        codes, labels = pd.factorize(table[plan.label])
    _check_conditions(len(labels))
    standard, center, scale = standardise(values)
    low, high = values.min(axis=0), values.max(axis=0)
    statistics = summarise(standard, codes, center, scale * (high > low))
    sample = _thinned(Sample(values, codes, random.random(len(codes))))
    return Digest(tuple(labels.tolist()), tuple(named), statistics, low, high, sample)


def _merged(first: Digest, second: Digest) -> Digest:
    named = tuple(dict.fromkeys(first.columns + second.columns))
    _check_levels(named)
    first, second = first.with_columns(named), second.with_columns(named)
    places = {label: k for k, label in enumerate(dict.fromkeys(first.labels + second.labels))}
    _check_conditions(len(places))
    groups = np.array([places[label] for label in first.labels + second.labels])

    low, high = np.minimum(first.low, second.low), np.maximum(first.high, second.high)
    reach, center = high / 2 - low / 2, first.statistics.center
    parts = [
        d.statistics.rescaled(center, np.where(reach > 0, reach, 1.0)) for d in (first, second)
    ]
    counts, means, scatter = (
        np.concatenate([getattr(part, name) for part in parts])
        for name in ("counts", "means", "scatter")
    )
    statistics = Statistics(counts, means, scatter, center, reach).merged(groups)

    later = second.sample._replace(codes=groups[len(first.labels) :][second.sample.codes])
    sample = Sample._make(map(np.concatenate, zip(first.sample, later, strict=True)))
    return Digest(tuple(places), named, statistics, low, high, _thinned(sample))


def _thinned(sample: Sample) -> Sample:
    conditions = condition_rows(sample.codes)
    share = _SAMPLED_CELLS // (len(conditions) * sample.values.shape[1])
    limit = min(max(share, _FEWEST_SAMPLED), _SAMPLED_ROWS)
    chosen = [
        rows[np.argpartition(sample.keys[rows], limit)[:limit]] if len(rows) > limit else rows
        for rows in conditions
    ]
    kept = np.sort(np.concatenate(chosen))
    return Sample(sample.values[kept], sample.codes[kept], sample.keys[kept])


def _check_conditions(count: int) -> None:
    if count > _MOST_CONDITIONS:
        raise TooLargeError(
            f"The table has more than {_MOST_CONDITIONS:,} conditions, the limit out of core. "
            "Check that condition= names the treatments, or merge some."
        )


def _check_levels(named: Iterable[Column]) -> None:
    levels: dict[str, list[Hashable]] = {}
    for name, level in named:
        levels.setdefault(name, []).append(level)
    for name, found in levels.items():
        if None in found and len(found) > 1:
            raise DataError(
                f"The covariate {name!r} holds numbers in some parts of the table and labels in "
                "others. Give it one type."
            )
        if len(found) > columns.MAX_COVARIATE_LEVELS:
            raise DataError(
                f"The covariate {name!r} has more than {columns.MAX_COVARIATE_LEVELS} levels. "
                "Convert it to numbers, merge levels, or drop it."
            )
