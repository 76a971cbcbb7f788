"""How far each treatment moved each variable's mean, by whatever paths.

No graph enters, since a missing arrow shows that an effect is small and not that it is zero. The
observed differences from the controls are shrunk by a prior that is fitted to them all: a point
mass at zero, and Normal distributions of several widths (adaptive shrinkage, Stephens 2017).
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, softmax, stdtr

from causalbayes.common.arrays import Bools, Floats
from causalbayes.study.statistics import Statistics

TAILS = (0.05, 0.95)  # Of every interval in a posterior's tables.
COVARIATE_RIDGE = 0.1  # The prior precision of a covariate's slope, as in the score.
_PRIOR_ROWS = 4  # The weight of the pooled variance in each condition's own.
_FEWEST_FREEDOM = 10  # With less, the noise is too unsure to tell small responses from none.
_PRIOR_NULLS = 9  # Stephens's penalty, which keeps a few chance differences from setting the prior.
_FEWEST_LINES = 10  # Of treatments and of variables, for a median singular value to mean much.
_EM_STEPS, _MOST_CELLS, _HALVINGS, _RESCALINGS = 200, 20_000, 40, 3


class Responses(NamedTuple):
    """Mean shifts from the controls by (condition, variable). A control's are all zero.

    Attributes
    ----------
    mean, lower, upper
        The posterior mean and the 90% interval.
    rise, fall
        The probability of each sign. The rest is that of no response.
    """

    mean: Floats
    lower: Floats
    upper: Floats
    rise: Floats
    fall: Floats


@dataclass(frozen=True, eq=False)
class ResponsePosterior:
    """Each response as a mixture of Student distributions, by (condition, variable, component).

    The weights may sum to less than 1. The rest lies at zero.
    """

    weights: Floats
    centers: Floats
    widths: Floats
    freedom: float

    @classmethod
    def of(cls, statistics: Statistics, size: int, is_control: Bools) -> ResponsePosterior:
        """Compare each condition with the controls; with all rows, if there are none."""
        gaps, errors, noise, freedom = _differences(statistics, size, is_control)
        gaps, errors, unit = (gaps / noise)[..., None], (errors / noise)[..., None], noise[:, None]
        weights, kept = np.ones_like(gaps), np.ones_like(gaps)
        if freedom >= _FEWEST_FREEDOM and not is_control.all():
            spread = errors * np.sqrt(freedom / (freedom - 2))
            weights, kept = _shrink(gaps, spread, ~is_control)
        elif freedom < 1 and min(gaps[~is_control].shape[:2]) >= _FEWEST_LINES:
            gaps[~is_control, :, 0] = _denoised(gaps[~is_control, :, 0])
        unit = unit * statistics.scale[:size, None]
        weights = weights * ~is_control[:, None, None]
        return cls(weights, unit * kept * gaps, unit * np.sqrt(kept) * errors, max(freedom, 3))

    def summary(self) -> Responses:
        """Return the means, the intervals and the chances of each sign."""
        rise, fall = (
            (self.weights * stdtr(self.freedom, sign * self.centers / self.widths)).sum(axis=2)
            for sign in (1, -1)
        )
        lower, upper = (self._quantile(level, fall, rise) for level in TAILS)
        return Responses((self.weights * self.centers).sum(axis=2), lower, upper, rise, fall)

    def draw(self, condition: int, count: int, rng: np.random.Generator) -> Floats:
        """Draw one condition's responses, by (draw, variable).

        The second half mirrors the first, so that a mean over few draws is still exact enough.
        """
        (size, components), half = self.weights.shape[1:], (count + 1) // 2
        chosen = (rng.random((half, size, 1)) >= self.weights[condition].cumsum(axis=1)).sum(2)
        cells = condition, np.arange(size), chosen % components
        errors = self.widths[cells] * rng.standard_t(self.freedom, chosen.shape)
        drawn = (self.centers[cells] + [errors, -errors]) * (chosen < components)
        return np.asarray(drawn.reshape(-1, size)[:count])

    def _quantile(self, level: float, fall: Floats, rise: Floats) -> Floats:
        """Bisect the distribution function, wherever the mass at zero does not hold the level."""
        cells = (fall > level) | (rise > 1 - level)
        weights, centers, widths = self.weights[cells], self.centers[cells], self.widths[cells]
        wanted = np.where(fall > level, level, level - (1 - fall - rise))[cells]
        low, high = (centers - 10 * widths).min(axis=1), (centers + 10 * widths).max(axis=1)
        for _ in range(_HALVINGS):
            middle = (low + high) / 2
            below = (weights * stdtr(self.freedom, (middle[:, None] - centers) / widths)).sum(1)
            low, high = np.where(below < wanted, (middle, high), (low, middle))
        quantiles = np.zeros(cells.shape)
        quantiles[cells] = low
        return quantiles


def _differences(
    statistics: Statistics, size: int, is_control: Bools
) -> tuple[Floats, Floats, Floats, float]:
    """Return the differences net of covariates, their errors, the noise's sd and its freedom."""
    adjusted, counts = statistics.adjusted(size, COVARIATE_RIDGE), statistics.counts
    baseline = is_control | ~is_control.any()
    squares = np.zeros(adjusted.means.shape)
    squares[counts > 1] = adjusted.scatter.diagonal(axis1=1, axis2=2).clip(min=0)
    gram = statistics.scatter[:, size:, size:].sum(axis=0)
    inverse = np.linalg.inv(gram + COVARIATE_RIDGE * np.eye(len(gram)))
    freedom = max(float((counts - 1).sum() - np.trace(inverse @ gram)), 0.0)
    # Without replicates, the spread between conditions is the only bound on the noise.
    overall = np.maximum(adjusted.spread(np.ones_like(baseline), within=False), 1e-100) ** 2
    pooled = np.maximum(squares.sum(axis=0) / freedom, 1e-12 * overall) if freedom >= 1 else overall
    own = (squares + _PRIOR_ROWS * pooled) / (counts - 1 + _PRIOR_ROWS)[:, None] / counts[:, None]

    gaps, share = adjusted.means - adjusted.mean(baseline), counts * baseline / (counts @ baseline)
    if is_control.sum() > 1:  # What separates the controls may separate any two conditions.
        between = adjusted.means[is_control].var(axis=0, ddof=1) - own[is_control].mean(axis=0)
        own = own + between.clip(min=0)
    imbalance = (statistics.means - statistics.mean(baseline))[:, size:]
    leverage = ((imbalance @ inverse) * imbalance).sum(axis=1)
    variances = own * (1 - 2 * share[:, None]) + share**2 @ own + np.outer(leverage, pooled)
    return gaps, np.sqrt(np.maximum(variances, 1e-24 * pooled)), np.sqrt(pooled), freedom


def _denoised(gaps: Floats) -> Floats:
    """Tell noise from responses without replicates, by the patterns that treatments share.

    The singular values are shrunk as by Gavish and Donoho (2017), with each variable in units of
    its residuals. Residuals that stand out, such as a treatment's own target, are then put back.
    No data can say what share of the rest is noise. A uniform prior on it leaves half.
    """
    ratio, noise = min(gaps.shape) / max(gaps.shape), np.ones(gaps.shape[1])
    for _ in range(_RESCALINGS):
        left, values, right = np.linalg.svd(gaps / noise, full_matrices=False)
        # Under noise alone, the median square is about 1 - ratio / 3 (Marchenko and Pastur).
        relative = np.maximum(values**2 * (1 - ratio / 3) / (np.median(values) ** 2 + 1e-300), 1.0)
        kept = np.sqrt(((relative - ratio - 1).clip(min=0) ** 2 - 4 * ratio).clip(min=0)) / relative
        shared = (left * values * kept) @ right * noise
        noise = np.maximum(np.median(abs(gaps - shared), axis=0) / ndtri(0.75), 1e-6)
    rest = ((gaps - shared) / noise)[..., None]
    weights, kept = _shrink(rest, np.ones_like(rest), np.ones(len(rest), dtype=bool))
    return np.asarray(gaps + shared + noise * (weights * kept * rest).sum(axis=2)) / 2


def _shrink(gaps: Floats, errors: Floats, treated: Bools) -> tuple[Floats, Floats]:
    """Fit the prior by EM; return each Normal's posterior weight, and the share that it keeps."""
    # A narrower Normal could not be told from the point mass, and would blur the chance of a sign.
    narrowest = 2 * np.median(errors[treated])
    doublings = np.log2(max(2 * abs(gaps[treated]).max() / narrowest, 2))
    widths = narrowest * np.exp2(np.linspace(0, doublings, min(int(doublings) + 2, 12)))
    prior = np.append(0.0, widths**2)
    logs = -(gaps**2 / (prior + errors**2) + np.log(prior + errors**2)) / 2
    cells = softmax(logs[treated], axis=2).reshape(-1, len(prior))
    cells, weights = cells[:: len(cells) // _MOST_CELLS + 1], np.ones(len(prior))
    # One cell's worth is spread over the Normals, so that no width is ruled out.
    pseudo = np.append(_PRIOR_NULLS, np.full(len(widths), 1 / len(widths)))
    for _ in range(_EM_STEPS):
        weights = weights * (cells.T @ (1 / (cells @ weights))) + pseudo
    posterior = softmax(logs + np.log(weights), axis=2)
    return posterior[..., 1:], (prior / (prior + errors**2))[..., 1:]
