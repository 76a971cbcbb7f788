"""How far the rows are from Gaussian, which sufficient statistics cannot show.

Each variable is looked at twice: as it is, and as its residual on all other variables. Both are
centred within conditions and adjusted for covariates. Neither depends on a graph, and under the
model both are Gaussian within every condition, whatever the treatments did.
"""

import math
from collections.abc import Iterator
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from causalbayes.common.arrays import Bools, Floats
from causalbayes.study.rows import Rows
from causalbayes.study.statistics import Statistics, condition_rows

_BLOCK = 4096  # Rows at a time, to stay in the cache.
_RIDGE = 1e-6  # Of each column's sum of squares; it only keeps the inverse defined.
_CLIP = 1.5  # In standard deviations.
_SKEWED, _HEAVY = 1.0, 2.0  # Half an exponential's skewness; the excess kurtosis of a t with 7 df.
_CHANCE = 4.0  # In standard errors.
_FEWEST_ROWS = 4  # Kurtosis needs four.
_FEWEST_CONTROLS = 30
_FALSE_CONFIRMATIONS = 0.002  # For each variable in each condition.


class Shape(NamedTuple):
    """Each variable's skewness and excess kurtosis, with their standard errors under the model."""

    skewness: Floats
    kurtosis: Floats
    skewness_error: float
    kurtosis_error: float

    @property
    def misfit(self) -> Bools:
        """Which variables are far from Gaussian, and more so than chance allows."""
        skewed = abs(self.skewness) > max(_SKEWED, _CHANCE * self.skewness_error)
        return skewed | (self.kurtosis > max(_HEAVY, 2 * _CHANCE * self.kurtosis_error))

    @property
    def distance(self) -> float:
        """The mean over variables of the Jarque-Bera measure of non-normality, for one row."""
        return float(np.mean(self.skewness**2 / 6 + self.kurtosis**2 / 24))


def residual_shape(rows: Rows, statistics: Statistics) -> Shape:
    """Average the shape over conditions, each on its own scale; keep the worse of the two views."""
    size, counts = rows.values.shape[1], statistics.counts
    usable = counts >= _FEWEST_ROWS
    if not usable.any():
        return Shape(np.zeros(size), np.zeros(size), math.inf, math.inf)
    sums = np.zeros((3, len(counts), 2 * size))
    for condition, views in _views(rows, statistics):
        squares = views * views
        sums[0, condition] += squares.sum(axis=1)
        sums[1, condition] += np.einsum("ij,ij->i", squares, views)
        sums[2, condition] += np.einsum("ij,ij->i", squares, squares)

    n = counts[usable].astype(float)
    second, third, fourth = sums[:, usable] / n[:, None]
    varies = second > 1e-20  # A knockout may hold its target constant.
    second[~varies] = 1.0
    share = n / n.sum()
    skewness = share @ (varies * third / second**1.5)
    kurtosis = share @ (varies * (fourth / second**2 - (3 * (n - 1) / (n + 1))[:, None]))
    skewness_variance = 6 * (n - 2) / ((n + 1) * (n + 3))
    kurtosis_variance = 24 * n * (n - 2) * (n - 3) / ((n + 1) ** 2 * (n + 3) * (n + 5))
    own, residual = skewness.reshape(2, size)
    return Shape(
        np.where(abs(own) > abs(residual), own, residual),
        kurtosis.reshape(2, size).max(axis=0),
        math.sqrt(share**2 @ skewness_variance),
        math.sqrt(share**2 @ kurtosis_variance),
    )


def confirmed_changes(rows: Rows, statistics: Statistics, is_control: Bools) -> Bools:
    """Mark, by (condition, variable), the changes of slope or noise that outliers cannot explain.

    When a variable's mechanism changes, the covariance of its residual with some variable, or with
    itself, changes too; and that happens only to the variable and its parents. We compare these
    covariances with the controls' after clipping, so that no row has much weight.
    """
    size, counts = rows.values.shape[1], statistics.counts
    reference = is_control if counts[is_control].sum() >= _FEWEST_CONTROLS else counts > 0
    sums, squares = np.zeros((len(statistics.scatter), size, size + 1)), np.zeros((size, size + 1))
    slots = statistics.slots
    for condition, views in _views(rows, statistics):
        unbiased = math.sqrt(counts[condition] / (counts[condition] - 1))
        own, residual = np.clip(views * unbiased, -_CLIP, _CLIP).reshape(2, size, -1)
        sums[slots[condition]] += np.c_[residual @ own.T, (residual**2).sum(axis=1)]
        squares += np.c_[residual**2 @ (own**2).T, (residual**4).sum(axis=1)]

    n = np.where(counts >= _FEWEST_ROWS, counts, 0)
    confirmed = np.zeros((len(counts), size), dtype=bool)
    if not n[reference].any():
        return confirmed
    variance = squares / n.sum() - (sums.sum(axis=0) / n.sum()) ** 2
    expected = sums[slots[reference & (n > 0)]].sum(axis=0) / n[reference].sum()
    limit = NormalDist().inv_cdf(1 - _FALSE_CONFIRMATIONS / (2 * (size + 1)))
    for condition in np.flatnonzero(n).tolist():
        gap = sums[slots[condition]] / n[condition] - expected
        noise = np.maximum(variance, 1e-12) * (1 / n[condition] + 1 / n[reference].sum())
        confirmed[condition] = (gap**2 > limit**2 * noise).any(axis=1)
    return confirmed


def _views(rows: Rows, statistics: Statistics) -> Iterator[tuple[int, Floats]]:
    """Yield each condition's rows in blocks of shape (2 p, rows), scaled to unit variance."""
    size, standard = rows.values.shape[1], rows.standardised[0].T
    within = statistics.scatter.sum(axis=0)
    ridged = within + np.diag(_RIDGE * within.diagonal() + 1e-20)
    adjusting = np.linalg.solve(ridged[size:, size:], within[size:, :size])
    projection = np.vstack([np.c_[np.eye(size), -adjusting.T], np.linalg.inv(ridged)[:size]])
    variance = ((projection @ within) * projection).sum(axis=1) / (statistics.counts - 1).sum()
    projection *= np.where(variance > 1e-20, np.maximum(variance, 1e-20) ** -0.5, 0.0)[:, None]
    for condition, members in enumerate(condition_rows(rows.codes)):
        if len(members) >= _FEWEST_ROWS:
            for start in range(0, len(members), _BLOCK):
                block = standard.take(members[start : start + _BLOCK], axis=1)
                block -= statistics.means[condition, :, None]
                yield condition, projection @ block
