"""Draws of the controls' equation for one variable, given its parents."""

from typing import NamedTuple

import numpy as np

from causalbayes.common.arrays import Floats, Ints
from causalbayes.kernels.scores.mechanisms import OWN, SHIFTED, UNCHANGED
from causalbayes.scores.gaussian import GaussianScore
from causalbayes.study.interventions import Perfect


class Equation(NamedTuple):
    """Draws of child = intercept + slopes . parents + covariate_slopes . covariates + noise.

    All is in the units of the transformed data. Covariates are measured from their mean in the
    controls, so leaving them out describes an average control.
    """

    intercept: Floats
    slopes: Floats
    covariate_slopes: Floats
    noise_sd: Floats


def draw_equation(
    score: GaussianScore,
    index: int,
    child: int,
    parents: Ints,
    count: int,
    rng: np.random.Generator,
) -> Equation:
    """Draw which conditions share the mechanism, then its coefficients, under one component."""
    fixed, statistics = len(score.precisions), score.statistics
    columns = np.r_[:fixed, fixed + parents, fixed + child]
    states, which = np.unique(
        _draw_states(score, index, child, parents, count, rng), axis=0, return_inverse=True
    )
    weights = score.offsets(float(score.offset_variances[index]))[0][child]
    shared = states < OWN
    grams = score.grams(
        shared, np.where(states == SHIFTED, weights[SHIFTED], weights[UNCHANGED]), columns
    )
    factor = np.linalg.cholesky(grams + np.diag(score.ridge[columns]))

    # With G = L L', the last row of L holds the projection and the root of the residual.
    freedom = shared @ statistics.counts + score.conjugate.a + len(parents) + 1
    noise = factor[which, -1, -1] / np.sqrt(rng.chisquare(freedom[which]))
    white = factor[which, -1, :-1] + noise[:, None] * rng.standard_normal((count, len(columns) - 1))
    coefficients = np.einsum("dij,di->dj", np.linalg.inv(factor[:, :-1, :-1])[which], white)

    unit = statistics.scale[child]
    slopes = coefficients[:, fixed:] * unit / statistics.scale[parents]
    level = statistics.center[child] + unit * coefficients[:, 0]
    return Equation(
        intercept=level - slopes @ statistics.center[parents],
        slopes=slopes,
        covariate_slopes=coefficients[:, 1:fixed] * unit / statistics.scale[score.size :],
        noise_sd=unit * noise,
    )


def _draw_states(
    score: GaussianScore,
    index: int,
    child: int,
    parents: Ints,
    count: int,
    rng: np.random.Generator,
) -> Ints:
    """Draw each condition's state, with soft and perfect as one: (count, conditions)."""
    if not len(score.treated):
        return np.tile(OWN * score.design.targets(Perfect)[:, child], (count, 1))
    weights, regions = score.state_regions(index, child, parents)
    bounds = regions.cumsum(axis=2)[rng.choice(len(weights), count, p=weights), :, :OWN]
    return np.asarray((rng.random((count, len(score.means), 1)) >= bounds).sum(axis=2))
