"""The posterior of the controls' equation for one variable, given its parents."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from causalbayes.common.arrays import Bools, Floats, Ints
from causalbayes.kernels.scores.mechanisms import OWN, SHIFTED, UNCHANGED
from causalbayes.mechanisms.gaussian.score import GaussianScore
from causalbayes.mechanisms.linear import Equation, Levels
from causalbayes.study.interventions import Perfect


class GaussianEquations:
    """The equations under every component of a score."""

    def __init__(self, score: GaussianScore) -> None:
        self._score = score
        self.components = [Coefficients(score, index) for index in range(len(score.log_priors))]

    @cached_property
    def levels(self) -> Levels:
        """Where the variables lay."""
        statistics, size = self._score.statistics, self._score.size
        center, unit = statistics.center[:size], statistics.scale[:size]
        mean, sd = statistics.control_moments(self._score.design.is_control)
        means = center + unit * statistics.means[:, :size]
        return Levels(means, center + unit * mean[:size], unit * sd[:size], statistics)

    def draw(
        self, component: int, child: int, parents: Ints, count: int, rng: np.random.Generator
    ) -> Equation:
        """Draw one variable's equation, given its parents."""
        return self.components[component].draw(child, parents, count, rng)


@dataclass(frozen=True, eq=False)
class Coefficients:
    """The posterior of any family's equation, under one component of a score."""

    score: GaussianScore
    index: int

    @property
    def offset_variance(self) -> float:
        """The component's tau."""
        return float(self.score.offset_variances[self.index])

    def draw(self, child: int, parents: Ints, count: int, rng: np.random.Generator) -> Equation:
        """Draw which conditions share the mechanism, and then its coefficients."""
        weights, regions = self._state_regions(child, parents)
        bounds = regions[:, :, :OWN].cumsum(axis=2)[rng.choice(len(weights), count, p=weights)]
        uniform = rng.random(bounds.shape[:2])
        states = (uniform >= bounds[:, :, 0]).astype(np.int8) + (uniform >= bounds[:, :, 1])
        as_bytes = states.view(f"V{states.shape[1]}").ravel()
        _, first, which = np.unique(as_bytes, return_index=True, return_inverse=True)
        columns = self.score.columns(np.append(parents, child))
        grams, freedom = self._posteriors(child, columns, states[first].astype(np.int64))
        if not self.score.classical:
            # The prior counts as a + l + 1 rows with next to no noise, which would narrow every
            # interval. The residuals' own freedom gives Student's intervals.
            fewest = self.score.conjugate.a + 1
            freedom = np.maximum(freedom - fewest - len(parents) - (len(columns) - 1), fewest)
        coefficients, noise = draw_regression(grams, freedom, which, rng)

        means, spread = self.control_offset
        offset = means[columns[-1]] - coefficients @ means[columns[:-1]]
        offset += spread * noise * rng.standard_normal(count)
        center, scale = self.score.statistics.center, self.score.statistics.scale
        nuisance, standard = np.split(coefficients, [len(self.score.precisions)], axis=1)
        slopes = standard * scale[child] / scale[parents]
        level = center[child] + scale[child] * (nuisance @ self.control_regressors + offset)
        return Equation(level - slopes @ center[parents], slopes, scale[child] * noise)

    def likeliest(self, child: int, parents: Ints) -> tuple[Floats, float]:
        """Return a Gram matrix and its freedom under the likeliest states, on the model's scale.

        The columns are the intercept, the parents and the child. The covariates are integrated out.
        """
        weights, regions = self._state_regions(child, parents)
        states = np.minimum(regions[weights.argmax()].argmax(axis=1), OWN)
        columns = self.score.columns(np.append(parents, child))
        (gram,), (freedom,) = self._posteriors(child, columns, states[None])
        fixed = len(self.score.precisions)
        if fixed > 1:
            gram = gram - gram[:, 1:fixed] @ np.linalg.solve(gram[1:fixed, 1:fixed], gram[1:fixed])
            kept = np.r_[0, fixed : len(gram)]
            gram = gram[np.ix_(kept, kept)]
        return gram, float(freedom)

    def _posteriors(self, child: int, columns: Ints, states: Ints) -> tuple[Floats, Floats]:
        """Return the shared mechanism's Gram matrix and freedom under each row of states."""
        score, shared, weights = self.score, states < OWN, self._weights[child]
        grams = score.grams(
            shared, np.where(states == SHIFTED, weights[SHIFTED], weights[UNCHANGED]), columns
        )
        prior_freedom = score.conjugate.a + len(columns) - len(score.precisions)
        freedom = shared @ score.statistics.counts.astype(float) + prior_freedom
        return grams + np.diag(score.ridge[columns]), freedom

    def _state_regions(self, child: int, parents: Ints) -> tuple[Floats, Floats]:
        if self._always_set[child]:  # It was never seen left alone, so it stays as it was set.
            return np.ones(1), np.tile(np.eye(4)[UNCHANGED], (1, len(self.score.means), 1))
        return self.score.state_regions(self.index, child, parents)

    @cached_property
    def _always_set(self) -> Bools:
        return np.asarray(self.score.design.targets(Perfect).all(axis=0))

    @cached_property
    def _weights(self) -> Floats:
        return self.score.offsets(self.offset_variance)[0]

    @cached_property
    def control_regressors(self) -> Floats:
        """1, and the covariates' means in the controls; in all rows if there are none."""
        score, controls = self.score, self.score.design.is_control
        counts = score.statistics.counts * (controls | ~controls.any())
        return np.asarray(np.average(score.means[:, : len(score.precisions)], 0, counts))

    @cached_property
    def control_offset(self) -> tuple[Floats, float]:
        """The shrunken means whose residual is the controls' average offset, and its sd / sigma."""
        counts = self.score.statistics.counts * self.score.design.is_control
        share = counts / max(int(counts.sum()), 1)
        variances = self.offset_variance / (1 + counts * self.offset_variance)
        return (share * counts * variances) @ self.score.means, float(np.sqrt(share**2 @ variances))


def draw_regression(
    grams: Floats, freedom: Floats, which: Ints, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Draw coefficients and a noise sd from the conjugate posterior that each of `which` picks.

    A posterior is a Gram matrix, with the prior added and the child last, and the degrees of
    freedom of its noise variance. With G = L L', the last row of L holds the child's projection on
    the regressors, and the root of its residual sum of squares.
    """
    factors = np.linalg.cholesky(grams)
    last = factors[which, -1]
    noise = last[:, -1] / np.sqrt(rng.chisquare(freedom[which]))
    white = last[:, :-1] + noise[:, None] * rng.standard_normal(last[:, :-1].shape)
    return np.einsum("dij,di->dj", np.linalg.inv(factors[:, :-1, :-1])[which], white), noise
