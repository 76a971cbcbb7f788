"""The likelihood of a linear structural equation model with explicit slopes.

Term t adds `slopes[t]` times column `cause[t]` to the equation of variable `effect[t]`, in the
conditions c where `active[c, t]` is 1. Columns past the last variable are covariates.
"""

import math

import numpy as np

from causalbayes.common.arrays import Floats, Ints
from causalbayes.kernels.jit import reordering_kernel, subroutine


@reordering_kernel
def structural_density(
    slopes: Floats,
    levels: Floats,
    sigma: Floats,
    tails: Floats,
    columns: Floats,
    starts: Ints,
    counts: Floats,
    cause: Ints,
    effect: Ints,
    active: Floats,
    origins: Floats,
) -> tuple[Floats, Floats, Floats, Floats, Floats]:
    """Return the log density of the residuals, less its normaliser, and the gradient.

    The residual of variable j in condition c is x_j - levels[c, j] - sum_t slopes[t] (x_cause[t] -
    origins[c, t]), with scale `sigma[c, j]`. It is Student-t with `tails[j]` degrees of freedom, or
    Normal if `tails` is empty. `columns` (columns + 1, rows) ends in the constant, and condition c
    holds its rows `starts[c]` to `starts[c + 1]`. Under Normal noise, any rows with the same
    products may stand in for the `counts[c]` real ones. Costs O(rows x terms).
    """
    p = levels.shape[1]
    by_slope, by_level = np.zeros(len(slopes)), np.empty(levels.shape)
    by_sigma, by_tail, total = np.empty(sigma.shape), np.zeros(len(tails)), 0.0
    residuals, intercept = np.empty((p, columns.shape[1])), np.empty(p)
    for c in range(len(counts)):
        # Unsigned bounds spare the check for negative indices, so that the loops vectorise.
        start, stop = np.uint64(starts[c]), np.uint64(starts[c + 1])
        for j in range(p):
            intercept[j] = levels[c, j]
        for t in range(len(slopes)):
            intercept[effect[t]] -= active[c, t] * slopes[t] * origins[c, t]
        for j in range(p):
            level = intercept[j]
            for i in range(start, stop):
                residuals[j, i] = columns[j, i] - level * columns[-1, i]
        for t in range(len(slopes)):
            if active[c, t]:
                j, k, slope = effect[t], cause[t], slopes[t]
                for i in range(start, stop):
                    residuals[j, i] -= slope * columns[k, i]

        for j in range(p):
            own = residuals[j, starts[c] : starts[c + 1]]
            if len(tails):
                logs, misfit = _student_scores(own, sigma[c, j], tails[j])
                total -= (tails[j] + 1) / 2 * logs
                by_tail[j] += (misfit / tails[j] - logs) / 2
            else:
                misfit = _normal_scores(own, sigma[c, j])
                total -= misfit / 2
            total -= counts[c] * math.log(sigma[c, j])
            by_sigma[c, j] = (misfit - counts[c]) / sigma[c, j]
            pull = 0.0
            for i in range(start, stop):
                pull += residuals[j, i] * columns[-1, i]
            by_level[c, j] = pull
        for t in range(len(slopes)):
            if active[c, t]:
                j, k, pull = effect[t], cause[t], 0.0
                for i in range(start, stop):
                    pull += residuals[j, i] * columns[k, i]
                by_slope[t] += pull - origins[c, t] * by_level[c, j]
    return np.array(total), by_slope, by_level, by_sigma, by_tail


@subroutine
def _normal_scores(residuals: Floats, sigma: float) -> float:
    """Replace each residual r by the log density's slope in the mean; return the sum of r slope."""
    misfit, precision = 0.0, 1 / sigma**2
    for i in range(len(residuals)):
        misfit += residuals[i] * residuals[i] * precision
        residuals[i] *= precision
    return misfit


@subroutine
def _student_scores(residuals: Floats, sigma: float, nu: float) -> tuple[float, float]:
    """Do the same for Student-t noise, and return the sum of log(1 + r^2 / nu sigma^2) first."""
    precision, logs, misfit, product = 1 / (nu * sigma**2), 0.0, 0.0, 1.0
    for i in range(len(residuals)):
        # One logarithm serves many rows.
        product *= 1 + residuals[i] * residuals[i] * precision
        if product > 1e150:
            logs, product = logs + math.log(product), 1.0
    for i in range(len(residuals)):
        score = (nu + 1) * precision * residuals[i] / (1 + residuals[i] * residuals[i] * precision)
        misfit += score * residuals[i]
        residuals[i] = score
    return logs + math.log(product), misfit
