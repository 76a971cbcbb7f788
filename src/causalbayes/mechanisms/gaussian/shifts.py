"""Reporting as a treatment's doing the shifts that the score put down to offsets.

A treatment that moves many variables looks like a plate offset, and the score must then not direct
edges by it. But only the controls can show that conditions differ with no treatment. So for the
report, "unchanged" and "shifted" are weighed again under the tau that the controls show.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from causalbayes.common.arrays import Floats
from causalbayes.kernels.scores.mechanisms import OWN, SHIFTED, UNCHANGED
from causalbayes.mechanisms.base import FamilyStates
from causalbayes.mechanisms.gaussian.score import GaussianScore


class _Residuals(NamedTuple):
    """Each condition's mean residual in noise sds, and a root of their covariance from the slopes.

    Shapes are (conditions,) and (conditions, anything).
    """

    means: Floats
    slope_errors: Floats


def credit_shifts(score: GaussianScore, families: Sequence[FamilyStates]) -> list[FamilyStates]:
    """Return the families with the states to report. Soft and perfect keep their probabilities."""
    controls, taus = score.design.is_control, score.offset_variances
    if score.classical or not controls.any() or not len(score.treated):
        return list(families)
    absorbing = [k for k, family in enumerate(families) if taus[family.component] > taus.min()]
    residuals = {k: _residuals(score, families[k]) for k in absorbing}
    # Given that there are offsets at all, each variable counts once.
    mass, evidence = np.zeros(score.size), score.log_priors.copy()
    for k in absorbing:
        mass[families[k].child] += families[k].weight
    for k in absorbing if controls.sum() > 1 else ():
        share = families[k].weight / mass[families[k].child]
        evidence += share * _control_evidence(score, residuals[k])
    shown, reported = float(taus[evidence.argmax()]), list(families)
    for k in absorbing:
        if taus[families[k].component] > shown:
            reported[k] = _weighed_again(score, families[k], residuals[k], shown)
    return reported


def _residuals(score: GaussianScore, family: FamilyStates) -> _Residuals:
    """Regress in the conditions that share the mechanism, with each treatment free to shift it."""
    columns, fixed = score.columns(np.append(family.parents, family.child)), len(score.precisions)
    wide = ~score.design.is_control * score.wide[family.child]
    variances = score.offset_variances[family.component] + wide
    gram, rows = score.pooled_gram(family.states[:, :OWN].sum(axis=1), variances, columns)
    root = np.linalg.inv(np.linalg.cholesky(gram))
    # The last row of the inverse factor holds (-coefficients, 1) / sqrt(residual sum of squares).
    equation, means = root[-1] / root[-1, -1], score.means[:, columns]
    slopes = -equation[None, fixed:-1] if family.slopes is None else family.slopes
    equation[fixed:-1] = -slopes.mean(axis=0)
    equation[:fixed] = (
        -np.linalg.solve(gram[:fixed, :fixed], gram[:fixed, fixed:]) @ equation[fixed:]
    )
    noise = np.sqrt(equation @ gram @ equation / max(rows - len(columns) + 1, 1.0))
    spread = (slopes - slopes.mean(axis=0)) / np.sqrt(len(slopes))
    errors = np.c_[means @ root[:-1].T, means[:, fixed:-1] @ spread.T / noise]
    return _Residuals(means @ equation / noise, errors)


def _gaps(score: GaussianScore, residuals: _Residuals, tau: float) -> tuple[Floats, Floats, float]:
    """Return each condition's gap from the controls' mean, its variance, and that mean's weight."""
    variances = 1 / score.statistics.counts + tau
    weights = score.design.is_control / variances
    means, errors = (part - weights @ part / weights.sum() for part in residuals)
    return means, variances + (errors**2).sum(axis=1), float(weights.sum())


def _control_evidence(score: GaussianScore, residuals: _Residuals) -> Floats:
    """Return the log likelihood of each tau, from the gaps among the controls alone."""
    controls, logs = score.design.is_control, []
    for tau in score.offset_variances:
        gaps, variances, weight = _gaps(score, residuals, tau)
        logs.append(_log_normal(gaps, variances)[controls].sum() - np.log(weight) / 2)
    return np.array(logs)


def _weighed_again(
    score: GaussianScore, family: FamilyStates, residuals: _Residuals, tau: float
) -> FamilyStates:
    gaps, variances, weight = _gaps(score, residuals, tau)
    variances = variances + 1 / weight + np.outer([0, 1], score.wide[family.child])
    logs = score.log_state_prior[:, family.child, :OWN].T + _log_normal(gaps, variances)
    states, shared = family.states.copy(), family.states[:, :OWN].sum(axis=1)
    open_ = np.isfinite(logs).any(axis=0)
    split = np.exp(logs[:, open_] - np.logaddexp(*logs[:, open_]))
    states[open_, UNCHANGED], states[open_, SHIFTED] = split * shared[open_]
    return family._replace(states=states)


def _log_normal(gaps: Floats, variances: Floats) -> Floats:
    return np.asarray(-(gaps**2 / variances + np.log(variances)) / 2)
