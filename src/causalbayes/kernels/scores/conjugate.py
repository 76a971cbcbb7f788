"""The marginal likelihood of one conjugate linear regression.

A variable is regressed on l parents over N rows. Its noise variance is inverse-gamma with shape
(a + l + 1) / 2 and scale t / 2, and each slope is Normal(0, variance / t). Let G be the Gram matrix
of the regressors plus their prior precisions, and r the ridge residual sum of squares plus t:

    log ML = size_term(N, l) - log det G / 2 - (N + a + l + 1) / 2 log r

leaving out half the log prior precision of the intercept and the covariates. With a = alpha_w - p
this is the BGe family score (Geiger and Heckerman 2002; Kuipers, Moffa and Heckerman 2014).
"""

import math
from typing import NamedTuple

from causalbayes.kernels.jit import subroutine


class Conjugate(NamedTuple):
    """The prior's a and t."""

    a: float
    t: float


@subroutine
def size_term(prior: Conjugate, rows: float, parents: int) -> float:
    """The part of the log marginal likelihood that depends only on the counts."""
    shape = prior.a + parents + 1
    return (
        math.lgamma((rows + shape) / 2)
        - math.lgamma(shape / 2)
        + (shape + parents) / 2 * math.log(prior.t)
        - rows / 2 * math.log(math.pi)
    )


@subroutine
def fit_term(prior: Conjugate, rows: float, parents: int, log_det: float, residual: float) -> float:
    """The part that depends on the data. The residual cannot fall below t except by rounding."""
    return -(log_det + (rows + prior.a + parents + 1) * math.log(max(residual, prior.t))) / 2
