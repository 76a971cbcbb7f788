"""The prior over what each treatment did to each variable."""

import numpy as np

from causalbayes.common.arrays import Bools, Floats, Ints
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

ASSERTED_STATES = {Shift: SHIFTED, Soft: SOFT, Perfect: PERFECT}

# The clipped test's level, for each declared target and for all other variables together.
_LEVEL = 0.005
_SPREAD_LEVEL = 0.05


def change_chances(design: Design, target_change: float, side_effects: float) -> Floats:
    """Return the prior chance of any change, by (condition, variable). Controls never change."""
    size = len(design.variables)
    change = np.zeros((len(design.conditions), size))
    for row, declared in enumerate(design.interventions.values()):
        if declared and not design.masked:
            unknown = Unknown() in declared
            change[row] = max(side_effects, unknown / max(size, 2))
    change[design.targets(Aimed)] = target_change
    return change


def log_state_prior(design: Design, change: Floats, may_differ: Bools) -> Floats:
    """Return the log prior by (condition, variable, state).

    A change is a shift, soft or perfect with equal chances. Where `may_differ` is False, we
    condition on its not being soft or perfect. An asserted kind is certain.
    """
    prior = np.repeat(change[:, :, None] / 3, 4, axis=2)
    prior[:, :, UNCHANGED] = 1 - change
    prior[~may_differ, SOFT:] = 0.0
    for kind, state in ASSERTED_STATES.items():
        prior[design.targets(kind)] = np.arange(4) == state
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(prior / prior.sum(axis=2, keepdims=True)))


def common_change(design: Design, log_prior: Floats, counts: Ints, side_effects: float) -> Floats:
    """Return each variable's prior chance that all treatments changed it alike.

    It is the chance of one soft side effect. It needs controls and two treatments, most treated
    rows free to differ, and no treatment that is asserted to keep the controls' slopes.
    """
    treated = ~design.is_control
    free = counts @ np.isfinite(log_prior[:, :, SOFT:]).any(axis=2) > counts[treated].sum() / 2
    possible = free & ~design.targets(Shift).any(axis=0) & (1 < treated.sum() < len(treated))
    return np.where(possible, side_effects / 3, 0.0)


def confirmed(design: Design, p_values: Floats, *, each_variable: bool) -> Bools:
    """Mark, by (condition, variable), where the clipped test allows a change of slope or noise.

    Under heavy tails a Gaussian likelihood takes each outlier for a change of mechanism. Graphs are
    therefore scored with such changes only in conditions where the test finds some. The test opens
    a condition for all variables at once: opening single ones would reward the graphs that route
    the outliers into them. With `each_variable`, side effects also need a test of their own.
    """
    targets = design.targets()
    own, residual, spread = p_values
    level = np.where(targets, _LEVEL, _LEVEL / len(design.variables))
    opened = (np.minimum(own, residual) < level).any(axis=1, keepdims=True)
    # A changed variable's parents pass the residual's test too, but keep their variance.
    side_effect = (residual < level) & (spread < _SPREAD_LEVEL)
    return np.asarray(opened & (targets | side_effect | (not each_variable)))


def activities(design: Design) -> Ints:
    """Mark, by (condition, variable), the targets of `Activity`."""
    marks = np.zeros((len(design.conditions), len(design.variables)), dtype=np.int64)
    for row, declared in enumerate(design.interventions.values()):
        for item in declared:
            if isinstance(item, Activity):
                node = design.variables.index(item.target)
                marks[row, node] = BLOCKED if item.blocked else CHANGES_CHILDREN
    return marks
