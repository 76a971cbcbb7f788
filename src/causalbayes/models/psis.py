"""Pareto-smoothed importance sampling for leave-one-out densities, on many rows at once.

The method is that of Vehtari, Simpson, Gelman, Yao and Gabry (2024), with the Pareto fit of Zhang
and Stephens (2009). The values are ArviZ's, which loops over the rows in Python.
"""

import math

import numpy as np
from scipy.special import softmax

from causalbayes.common.arrays import Floats

FEWEST_DRAWS = 50


def leave_one_out(density: Floats, efficiency: float) -> tuple[Floats, Floats, Floats]:
    """Return each row's log predictive density left out and left in, and its Pareto k.

    `density` holds log densities by (row, draw), and `efficiency` is effective draws per draw.
    """
    draws = density.shape[1]
    length = int(3 * math.sqrt(draws / efficiency) if draws * efficiency > 225 else draws / 5)
    ranked = np.partition(density, length, axis=1)
    ranked[:, :length].sort(axis=1)
    # A draw's importance ratio is 1 / density; the largest of each row is scaled to 1.
    lowest = ranked[:, 0]
    log_ratios = lowest[:, None] - ranked
    ratios = np.exp(log_ratios)
    log_tail, cutoff = log_ratios[:, :length][:, ::-1], ratios[:, [length]]
    shape, smoothed = _smooth(np.exp(log_tail) - cutoff)
    with np.errstate(divide="ignore"):
        log_smoothed = np.minimum(np.log(smoothed + cutoff), 0)
    log_smoothed = np.where(np.isfinite(shape)[:, None], log_smoothed, log_tail)

    # Outside the tail, ratio x density is the same for every draw.
    gains = np.logaddexp(math.log(draws - length), _log_sum(log_smoothed - log_tail))
    total = np.exp(log_smoothed).sum(axis=1) + ratios[:, length:].sum(axis=1)
    return lowest + gains - np.log(total), _log_sum(density) - math.log(draws), shape


def _smooth(excess: Floats) -> tuple[Floats, Floats]:
    """Fit a generalised Pareto to each ascending row; return its shape and its quantiles.

    A row that has too many ties for a fit gets an infinite shape.
    """
    n = excess.shape[1]
    points = 30 + math.isqrt(n)
    quartile = excess[:, [int(n / 4 + 0.5) - 1]]
    with np.errstate(all="ignore"):
        grid = (1 - np.sqrt(points / np.arange(0.5, points))) / (3 * quartile) + 1 / excess[:, -1:]
        shapes = np.column_stack([np.log1p(-b[:, None] * excess).mean(axis=1) for b in grid.T])
        weights = softmax(n * (np.log(-grid / shapes) - shapes - 1), axis=1)
        rate = (grid * weights).sum(axis=1, keepdims=True)
        shape = np.log1p(-rate * excess).mean(axis=1, keepdims=True)
        scale, shape = -shape / rate, (n * shape + 5) / (n + 10)
        quantiles = scale * np.expm1(-shape * np.log1p(-np.arange(0.5, n) / n)) / shape
    fitted = np.isfinite(shape) & (quartile > excess[:, :1])
    return np.where(fitted, shape, np.inf)[:, 0], np.where(fitted, quantiles, excess)


def _log_sum(logs: Floats) -> Floats:
    top = logs.max(axis=1)
    return np.asarray(top + np.log(np.exp(logs - top[:, None]).sum(axis=1)))
