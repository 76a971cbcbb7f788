"""What each condition did to each variable's equation: as declared, or else as the data say."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from causalbayes.common.arguments import check_choice
from causalbayes.common.arrays import Bools, Floats, softmax
from causalbayes.mechanisms.gaussian.options import BGe
from causalbayes.study.interventions import Activity, Aimed, Perfect, Shift, Soft, Unknown
from causalbayes.study.study import Study

type Intercepts = Literal["auto", "per_condition", "shared"]


class MechanismStates(NamedTuple):
    """How the modelled variables depart from the controls, each by (condition, variable).

    Attributes
    ----------
    perfect, soft
        The variable has an equation of its own, without parents or with them.
    moved
        It has an intercept of its own.
    altered, blocked
        Its children have equations of their own, or no slope on it.
    """

    perfect: Bools
    soft: Bools
    moved: Bools
    altered: Bools
    blocked: Bools


def read_states(
    study: Study, nodes: Sequence[int], parents: Bools, intercepts: Intercepts, shifts: bool = False
) -> MechanismStates:
    """Take the declared kinds, and let the model of `discover` decide what they leave open.

    `parents` marks the (cause, effect) pairs of `nodes` that may have a slope. With `shifts` the
    model estimates every change itself, so nothing is decided.
    """
    check_choice(intercepts, ("auto", "per_condition", "shared"), "intercepts")
    design = study.design
    perfect, soft, moved = (design.targets(kind)[:, nodes] for kind in (Perfect, Soft, Shift))
    unknown = np.array([Unknown() in declared for declared in design.interventions.values()])
    undeclared = design.targets(Aimed)[:, nodes] | unknown[:, None] & ~(perfect | soft | moved)
    # A treatment aimed at a variable outside the model may still move those inside it.
    moved |= np.delete(design.targets(), nodes, axis=1).any(axis=1)[:, None]
    moved |= shifts or (intercepts == "per_condition" and not design.masked)

    if not (shifts or design.is_plain) and (intercepts == "auto" or undeclared.any()):
        (unchanged, _, is_soft, is_perfect), offset_weight = _posterior(study, nodes, parents)
        # A soft equation contains a perfect one, so it stands in where the two are in doubt.
        perfect |= undeclared & (is_perfect > 0.5)
        soft |= undeclared & (is_soft + is_perfect > 0.5) & ~perfect
        moved |= (undeclared | (intercepts == "auto")) & (unchanged < 0.5)
        moved |= (intercepts == "auto") & (offset_weight[:, None] > 0.5)

    blocked = np.array(
        [
            [Activity(design.variables[node], blocked=True) in declared for node in nodes]
            for declared in design.interventions.values()
        ]
    )
    altered = design.targets(Activity)[:, nodes] & ~blocked
    return MechanismStates(perfect, soft, moved, altered, blocked)


def _posterior(study: Study, nodes: Sequence[int], parents: Bools) -> tuple[Floats, Floats]:
    """Return probabilities by (state, condition, variable), and the weight of each offset.

    With offsets of variance tau, a condition of n rows takes the share n tau / (1 + n tau) of its
    intercept from its own rows, and the rest from the other conditions. That is its weight.
    """
    bound = BGe().bind(study)
    families = [(child, np.asarray(nodes)[parents[:, j]]) for j, child in enumerate(nodes)]
    components = range(len(bound.log_priors))
    scores = [sum(bound.component(k).log_score(*family) for family in families) for k in components]
    weights = softmax(bound.log_priors + scores)
    states = [[bound.state_probabilities(k, *family) for family in families] for k in components]
    ratios = np.outer(bound.offset_variances, bound.statistics.counts)
    return np.tensordot(weights, states, 1).T, weights @ (ratios / (1 + ratios))
