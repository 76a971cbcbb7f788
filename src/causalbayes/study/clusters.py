"""Rows from a few mice or wells, as the independent rows that they are worth.

A *cell* is the rows of one cluster in one condition. Slopes are learned within cells, where a
cluster's own levels cancel. The conditions' means come from a random-intercept model of the cells'
means. Each condition then keeps its effective sample size (Kish's design effect): the number of
independent rows that would know its slopes, and its difference from the controls, as well as the
clusters do. Cells of only a few rows are replicates of one reading, and are averaged instead.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from causalbayes.common.arguments import listing
from causalbayes.common.arrays import Bools, Floats, Ints
from causalbayes.common.resources import require_memory
from causalbayes.errors import DataError
from causalbayes.study.residuals import view_matrix
from causalbayes.study.rows import Rows
from causalbayes.study.statistics import Statistics, condition_rows, summarise

_REPLICATES = 5  # The most rows in an average cell that is taken for replicates.
_VARIANCE_RATIOS = (0.0, *4.0 ** np.arange(-2, 7))  # Of a cluster's intercept to a cell's own.
_ROUNDING = 1e-12  # A variance, in standard units.
_LEVEL = 0.05  # The chance that equal slopes in all clusters cost some rows all the same.
_EXCESS = 0.5  # How far the design effect of the categorical rows that are kept may exceed 1.


class Independent(NamedTuple):
    """Rows that a model may take as independent. The `statistics` use the others as well."""

    rows: Rows
    statistics: Statistics


class _Cells(NamedTuple):
    """Each row's cell; and each cell's condition, cluster, number of rows and first row."""

    of_row: Ints
    condition: Ints
    cluster: Ints
    sizes: Ints
    first: Ints


class _Contrasts(NamedTuple):
    """A regression of the cells' means.

    `covariance` is that of the conditions' `means`, in units of the variance of the `residuals`,
    which are whitened and have `freedom` degrees of freedom.
    """

    means: Floats
    covariance: Floats
    residuals: Floats
    freedom: int


def require_replication(rows: Rows, name: str, measurements: Sequence[str]) -> None:
    """Refuse clusters that cannot show how much clusters differ, or how the rows in one do."""
    cells = _cells(rows)
    if len(cells.sizes) == rows.codes.max() + 1:
        raise DataError(
            f"Each condition has rows from only one {name!r}, so nothing shows how much clusters "
            "differ, and a treatment's effect cannot be told from its cluster's.",
            code="one_cluster",
            remedy="Measure several clusters in a condition. Without cluster=, the result "
            "describes these particular ones.",
        )
    fixed = (rows.values == rows.values[cells.first][cells.of_row]).all(axis=0)
    if cells.sizes.mean() > _REPLICATES and (names := list(compress(measurements, fixed))):
        raise DataError(
            f"Column {listing(names)} has one value for each {name!r} in a condition, while slopes "
            "are learned from the rows of a cluster. Make it a covariate, or average each "
            "cluster's rows into one."
        )


def independent_rows(rows: Rows, is_control: Bools, *, categorical: bool) -> Independent:
    """Replace clustered rows by fewer independent ones, with the same slopes and means."""
    cells, size = _cells(rows), rows.values.shape[1]
    if categorical:
        return _as_they_are(rows.take(_thinned_categories(rows, cells)))
    standard, center, scale = rows.standardised
    means = _group_means(standard, cells.of_row)
    within = standard - means[cells.of_row]
    # Such a covariate, as a mouse's sex, acts on the cells' means alone.
    of_cells = np.square(within).mean(axis=0) < _ROUNDING
    of_cells[:size] = False
    within[:, of_cells] = 0.0

    def restored(part: Rows, values: Floats) -> Rows:
        values = center + scale * values
        return Rows(values[:, :size], values[:, size:], part.codes, part.index)

    if cells.sizes.mean() <= _REPLICATES:
        fit = _contrasts(means, cells, of_cells, np.ones(len(means)), size)
        averaged = fit.means[cells.condition] + _centred(fit.residuals, cells.condition)
        return _as_they_are(restored(rows.take(cells.first), averaged))

    freedom = np.bincount(cells.condition, cells.sizes - 1)
    pooled = summarise(within, np.zeros_like(rows.codes), center, scale)
    views = view_matrix(pooled, size)
    views *= np.sqrt(freedom.sum() / (len(within) - 1))  # To unit variance within cells.
    fit = _contrasts(means, cells, of_cells, _cell_weights(means @ views.T, cells), size)
    most = 1 + freedom / _slope_design_effect(within @ _whitening(pooled, size), rows, cells)
    reference = int(np.argmax(most * (is_control | ~is_control.any())))
    variances = fit.covariance.diagonal()
    gaps = variances + variances[reference] - 2 * fit.covariance[reference]
    # The variable, or its residual on the others, in which cells differ most sets the pace.
    gaps *= np.square(fit.residuals @ views.T).sum(axis=0).max() / max(fit.freedom, 1)
    # A new row comes from a new cluster, so it spreads more than rows do within cells. Where even
    # one such row would know a condition's mean too well, the spread has to be wider still.
    total = np.square(_centred(standard[:, :size], rows.codes)).sum(axis=0)
    spread = np.median(total / np.maximum(np.square(within[:, :size]).sum(axis=0), _ROUNDING))
    spread = max(spread, np.median(gaps))
    # The largest control keeps its rows, so each other condition bears the whole error of its gap.
    worth = 1 / np.maximum(gaps / spread - 1 / most[reference], 1 / most)
    counts = np.rint(worth * (fit.freedom > 0)).astype(np.int64).clip(1)
    counts[reference] = round(most[reference])

    chosen = _draw(rows.codes, counts)
    deviations = _centred(within[chosen], rows.codes[chosen]) * np.sqrt(spread)
    kept = restored(rows.take(chosen), fit.means[rows.codes[chosen]] + deviations)
    full, several = summarise(within, rows.codes, center, scale), counts > 1
    share = spread * (counts - 1)[several] / freedom[several]
    scatter = full.scatter[full.slots[several]] * share[:, None, None]
    moments = Statistics(counts, fit.means, scatter, center, scale)
    return Independent(kept, moments.rescaled(*kept.standardised[1:]))


def cluster_strata(rows: Rows) -> list[Ints]:
    """Group the clusters that hold the same conditions, and so can stand in for each other."""
    cells = _cells(rows)
    held = pd.Series(cells.condition).groupby(cells.cluster).agg(frozenset)
    clusters, codes = held.index.to_numpy(), pd.factorize(held)[0]
    alone = np.bincount(codes)[codes] == 1  # With no like, as where each lacks another condition.
    return [
        clusters[group] for group in condition_rows(pd.factorize(np.where(alone, -1, codes))[0])
    ]


def cluster_sample(rows: Rows, clusters: Ints) -> tuple[Ints, Ints]:
    """Return the rows of these clusters, and new labels under which repeats are distinct."""
    assert rows.clusters is not None
    members = condition_rows(rows.clusters)
    chosen = [members[cluster] for cluster in clusters]
    return np.concatenate(chosen), np.repeat(np.arange(len(chosen)), list(map(len, chosen)))


def _cells(rows: Rows) -> _Cells:
    assert rows.clusters is not None
    _, first, of_row, sizes = np.unique(rows.groups, True, True, True)
    return _Cells(of_row, rows.codes[first], rows.clusters[first], sizes, first)


def _as_they_are(rows: Rows) -> Independent:
    rows = replace(rows, clusters=None)
    standard, center, scale = rows.standardised
    return Independent(rows, summarise(standard, rows.codes, center, scale))


def _group_means(values: Floats, groups: Ints, weights: Floats | None = None) -> Floats:
    weights = np.ones(len(groups)) if weights is None else weights
    shares = weights / np.bincount(groups, weights)[groups]
    return np.asarray(sparse.csr_array((shares, (groups, np.arange(len(groups))))) @ values)


def _centred(values: Floats, groups: Ints) -> Floats:
    return values - _group_means(values, groups)[groups]


def _draw(groups: Ints, counts: Ints) -> Ints:
    """Choose so many rows of each group at random, the same ones every time."""
    order = np.random.default_rng(0).permutation(len(groups))
    members = condition_rows(groups[order])
    return np.sort(np.concatenate([order[m[:n]] for m, n in zip(members, counts, strict=True)]))


def _cell_weights(means: Floats, cells: _Cells) -> Floats:
    """Return the precision of each cell's mean, for columns of unit variance within cells."""
    freedom = max(len(means) - cells.condition.max() - 1, 1)
    variance = np.square(_centred(means, cells.condition)).sum(axis=0).max() / freedom
    return np.asarray(1 / (max(variance - np.mean(1 / cells.sizes), 0) + 1 / cells.sizes))


def _contrasts(
    means: Floats, cells: _Cells, of_cells: Bools, weights: Floats, size: int
) -> _Contrasts:
    """Regress the cells' means on the conditions, with a random intercept for each cluster.

    Generalised least squares takes a share of each cluster's mean out of its cells. One share
    serves all columns, which keeps their linear relations; restricted likelihood chooses it.
    """
    count, weights = cells.condition.max() + 1, weights / weights.mean()
    require_memory(
        32 * len(means) * (count + means.shape[1]),
        f"Comparing {count:,} conditions in {cells.cluster.max() + 1:,} clusters",
        "Use fewer conditions.",
    )
    # What covariates cannot be told from the conditions stays in the rows, for the model to weigh.
    _, lengths, axes = np.linalg.svd(_centred(means[:, of_cells], cells.condition), False)
    adjusted = means[:, of_cells] @ axes[lengths**2 > _ROUNDING * len(means)].T
    table = np.hstack([cells.condition[:, None] == np.arange(count), adjusted, means])
    width, totals = count + adjusted.shape[1], np.bincount(cells.cluster, weights)
    shared = _group_means(table, cells.cluster, weights)[cells.cluster]
    fits, freedom = [], len(means) - width
    for ratio in _VARIANCE_RATIOS if np.bincount(cells.cluster).max() > 1 else [0.0]:
        share = 1 - (1 + ratio * totals[cells.cluster, None]) ** -0.5
        design, targets = np.hsplit(np.sqrt(weights)[:, None] * (table - share * shared), [width])
        inverse = np.linalg.inv(design.T @ design)
        slopes = inverse @ (design.T @ targets)
        residuals = targets - design @ slopes
        # Sequential residuals, so that a column's own noise counts, and what it inherits does not.
        squares = np.linalg.qr(residuals[:, :size], mode="r").diagonal() ** 2
        squares = squares if freedom > 2 * size else np.square(residuals[:, :size]).sum(axis=0)
        deviance = freedom * np.log(squares + _ROUNDING).mean() + np.log1p(ratio * totals).sum()
        fit = _Contrasts(slopes[:count], inverse[:count, :count], residuals, freedom)
        fits.append((deviance - np.linalg.slogdet(inverse)[1], fit))
    best = min(fits, key=lambda scored: scored[0])[1]
    # Rounding errors, once standardised, would pass for a covariate.
    best.residuals[:, of_cells] = 0.0
    best.means[:, of_cells & (best.means.var(axis=0) < _ROUNDING)] = 0.0
    return best


def _whitening(pooled: Statistics, size: int) -> Floats:
    """Return the matrix that makes the variables uncorrelated, and changes each the least."""
    scatter = pooled.scatter[0, :size, :size]
    spread = np.sqrt(scatter.diagonal() + _ROUNDING)
    variances, axes = np.linalg.eigh(scatter / np.outer(spread, spread))
    matrix = (axes / np.sqrt(variances.clip(_ROUNDING))) @ axes.T / spread[:, None]
    return np.vstack([matrix, np.zeros((len(pooled.center) - size, size))])


def _slope_design_effect(white: Floats, rows: Rows, cells: _Cells) -> float:
    """Return how many times more the covariances vary between clusters than between rows.

    That is the ratio of the cluster-robust variance to the usual one, for the worst pair of
    variables, less what chance gives the worst of so many.
    """
    from scipy.special import chdtri

    assert rows.clusters is not None
    size, spare = white.shape[1], cells.sizes - 1
    totals = np.bincount(cells.condition, spare).clip(1)
    clusters = [members for members in condition_rows(rows.clusters) if len(members)]
    freedom = min(int(np.count_nonzero(spare)) - len(totals), len(clusters) - 1)
    if freedom < 1:
        return 1.0
    usual = np.array([white[own].T @ white[own] for own in condition_rows(rows.codes)])
    usual /= totals[:, None, None]
    between = np.zeros((size, size))
    for members in clusters:
        own = np.unique(cells.of_row[members])
        expected = np.tensordot(spare[own], usual[cells.condition[own]], 1)
        between += np.square(white[members].T @ white[members] - expected)
    squares = np.square(white)
    variance = squares.T @ squares / spare.sum() - np.square(white.T @ white / spare.sum())
    weight = spare @ (1 - spare / totals[cells.condition])
    worst = (between / (weight * np.maximum(variance, _ROUNDING / spare.sum() ** 2))).max()
    return 1 + max(float(worst - chdtri(freedom, 2 * _LEVEL / (size * (size + 1))) / freedom), 0)


def _thinned_categories(rows: Rows, cells: _Cells) -> Ints:
    """Keep so few rows of each cell that they are nearly independent; levels cannot be centred."""
    freedom, correlation = len(cells.sizes) - cells.condition.max() - 1, 0.0
    for column in rows.values.T:
        levels = (column[:, None] == np.unique(column)).astype(float)
        total = np.square(_centred(levels, rows.codes)).sum()
        within = np.square(_centred(levels, cells.of_row)).sum()
        noise = within / max(len(column) - len(cells.sizes), 1)
        # The intraclass correlation, by one-way analysis of variance.
        own = float(np.maximum((total - within) / max(freedom, 1) - noise, 0)) / cells.sizes.mean()
        correlation = max(correlation, own / (own + noise) if own else 0.0)
    most = 1 + _EXCESS / max(correlation, _ROUNDING)
    return _draw(cells.of_row, np.minimum(cells.sizes, most).astype(np.int64))
