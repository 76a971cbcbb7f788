"""The prior over what each treatment did to each variable."""

import numpy as np

from causalbayes.common.arrays import Floats, Ints
from causalbayes.kernels.scores.mechanisms import (
    BLOCKED,
    CHANGES_CHILDREN,
    PERFECT,
    SHIFTED,
    SOFT,
    UNCHANGED,
)
from causalbayes.study.design import Design
from causalbayes.study.interventions import Activity, Aimed, Perfect, Shift, Soft, Unknown
from causalbayes.study.residuals import confirmed_changes
from causalbayes.study.study import Study

ASSERTED_STATES = {Shift: SHIFTED, Soft: SOFT, Perfect: PERFECT}

# Kurtosis has a long right tail, so Gaussian samples often pass three standard errors.
_CHANCE_KURTOSIS = 4.0


def log_state_prior(
    design: Design, target_change: float, side_effects: float, outlier_penalty: Floats
) -> Floats:
    """Return the log prior by (condition, variable, state). Controls are always unchanged."""
    change = np.full(outlier_penalty.shape, 0.0 if design.masked else side_effects)
    for row, declared in enumerate(design.interventions.values()):
        if not declared:
            change[row] = 0.0
        elif Unknown() in declared:
            change[row] = max(side_effects, 1 / max(len(design.variables), 2))
    change[design.targets(Aimed)] = target_change

    prior = np.repeat(change[:, :, None] / 3, 4, axis=2)
    prior[:, :, UNCHANGED] = 1 - change
    with np.errstate(divide="ignore"):
        log_prior = np.log(prior)
    log_prior[:, :, [SOFT, PERFECT]] -= outlier_penalty[:, :, None]
    log_prior -= np.logaddexp.reduce(log_prior, axis=2, keepdims=True)
    for kind, state in ASSERTED_STATES.items():
        log_prior[design.targets(kind)] = np.where(np.arange(4) == state, 0.0, -np.inf)
    return log_prior


def activities(design: Design) -> Ints:
    """Mark, by (condition, variable), the targets of `Activity`."""
    marks = np.zeros((len(design.conditions), len(design.variables)), dtype=np.int64)
    for row, declared in enumerate(design.interventions.values()):
        for item in declared:
            if isinstance(item, Activity):
                node = design.variables.index(item.target)
                marks[row, node] = BLOCKED if item.blocked else CHANGES_CHILDREN
    return marks


def outlier_penalty(study: Study) -> Floats:
    """Return the nats that a soft or perfect change must pay, by (condition, variable).

    Under heavy tails a Gaussian likelihood takes each outlier for a change of mechanism. A change
    that a clipped test does not confirm therefore pays about the log Bayes factor against Gaussian
    tails, which is zero for data that fit the model. The penalty does not depend on the graph.
    """
    evidence = study.shape.kurtosis.max() / study.shape.kurtosis_error - _CHANCE_KURTOSIS
    if evidence <= 0:
        return np.zeros((len(study.conditions), len(study.variables)))
    confirmed = confirmed_changes(study.rows, study.statistics, study.design.is_control)
    return np.where(confirmed, 0.0, evidence**2 / 2)
