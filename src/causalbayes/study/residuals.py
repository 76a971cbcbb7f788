"""How far the rows are from Gaussian, which sufficient statistics cannot show.

Each variable is looked at twice: as it is, and as its residual on all other variables. Both are
centred within conditions and adjusted for covariates. Neither depends on a graph, and under the
model both are Gaussian within every condition, whatever the treatments did.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from causalbayes.common.arrays import Bools, Floats, Ints
from causalbayes.study.rows import Rows
from causalbayes.study.statistics import Statistics, condition_rows, covariate_slopes

_BLOCK = 4096  # Rows at a time, to stay in the cache.
_RIDGE = 1e-6  # Of each column's sum of squares; it only keeps the inverse defined.
_SKEWED, _HEAVY = 1.0, 2.0  # Half an exponential's skewness; the excess kurtosis of a t with 7 df.
_CHANCE = 4.0  # In standard errors.
FEWEST_ROWS = 4  # Kurtosis needs four.
# The limits for one variable and for their average, in standard errors of kurtosis. Kurtosis has a
# long right tail, so they are wide: under 1% of Gaussian samples are called heavy-tailed.
_HEAVY_ONE, _HEAVY_ALL = 4.0, 3.5


class Shape(NamedTuple):
    """Each variable's skewness and excess kurtosis, with their standard errors under the model.

    `heavy_tails` says whether the tails, of one variable or on average, are heavier than chance
    allows. A variable with a few levels is not `judged` to misfit, as no scale could mend it.
    """

    skewness: Floats
    kurtosis: Floats
    skewness_error: float
    kurtosis_error: float
    heavy_tails: bool
    judged: Bools | bool = True

    @property
    def misfit(self) -> Bools:
        """Which variables are far from Gaussian, and more so than chance allows."""
        skewed = abs(self.skewness) > max(_SKEWED, _CHANCE * self.skewness_error)
        heavy = self.kurtosis > max(_HEAVY, 2 * _CHANCE * self.kurtosis_error)
        return (skewed | heavy) & self.judged

    @property
    def excess(self) -> Floats:
        """Each `judged` variable's Jarque-Bera statistic, which by chance is about 2 or 3."""
        skew, tails = self.skewness / self.skewness_error, self.kurtosis / self.kurtosis_error
        return np.asarray((skew**2 + tails**2) * self.judged)

    @property
    def distance(self) -> Floats:
        """Each variable's Jarque-Bera measure of non-normality, for one row."""
        return self.skewness**2 / 6 + self.kurtosis**2 / 24


def residual_shape(rows: Rows, statistics: Statistics) -> Shape:
    """Average the shape over conditions, each on its own scale; keep the worse of the two views."""
    size, counts = rows.values.shape[1], statistics.counts
    usable = counts >= FEWEST_ROWS
    if not usable.any():
        return Shape(np.zeros(size), np.zeros(size), math.inf, math.inf, False)
    sums, projection = np.zeros((3, len(counts), 2 * size)), view_matrix(statistics, size)
    members = condition_rows(rows.codes)
    for condition in np.flatnonzero(usable):
        for views in view_blocks(rows, members[condition], statistics.means[condition], projection):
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
    # The kurtoses of two Gaussian views are correlated as the fourth power of the views are.
    correlation = projection @ _within(statistics) @ projection.T
    overall = kurtosis.sum() / math.sqrt(max(np.square(correlation**2).sum(), 1.0))
    error = math.sqrt(share**2 @ kurtosis_variance)
    return Shape(
        np.where(abs(own) > abs(residual), own, residual),
        kurtosis.reshape(2, size).max(axis=0),
        math.sqrt(share**2 @ skewness_variance),
        error,
        bool(max(kurtosis.max() / (_HEAVY_ONE + math.log(size)), overall / _HEAVY_ALL) > error),
    )


def _within(statistics: Statistics) -> Floats:
    return np.asarray(statistics.scatter.sum(axis=0) / (statistics.counts - 1).sum())


def view_matrix(statistics: Statistics, size: int) -> Floats:
    """Return the matrix that turns a centred row into its 2 p views, each of unit variance."""
    within = _within(statistics)
    ridge = _RIDGE * within.diagonal() + 1e-20
    adjusted = np.c_[np.eye(size), -covariate_slopes(within, size, ridge[size:]).T]
    projection = np.vstack([adjusted, np.linalg.inv(within + np.diag(ridge))[:size]])
    variance = ((projection @ within) * projection).sum(axis=1, keepdims=True)
    return projection * np.where(variance > 1e-20, np.maximum(variance, 1e-20) ** -0.5, 0.0)


def view_blocks(rows: Rows, members: Ints, mean: Floats, projection: Floats) -> Iterator[Floats]:
    """Yield one condition's views in blocks of shape (2 p, rows)."""
    standard = rows.standardised[0].T
    for start in range(0, len(members), _BLOCK):
        block = standard.take(members[start : start + _BLOCK], axis=1)
        block -= mean[:, None]
        yield projection @ block
