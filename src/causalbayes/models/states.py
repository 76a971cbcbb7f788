"""What each condition did to each variable's equation: as declared, or else as the data say."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from causalbayes.api.inputs import check_inputs
from causalbayes.api.model_choice import choose_model
from causalbayes.common.arguments import check_choice
from causalbayes.common.arrays import Bools, Floats, softmax
from causalbayes.engines.choice import Running
from causalbayes.graphs.knowledge import Knowledge
from causalbayes.mechanisms.gaussian.options import BGe
from causalbayes.mechanisms.general.scales import AS_GIVEN
from causalbayes.posterior.dag import fit_dag
from causalbayes.posterior.general import fit_scale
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
    study: Study,
    nodes: Sequence[int],
    parents: Bools,
    intercepts: Intercepts,
    shifts: bool = False,
    *,
    general: bool = False,
) -> MechanismStates:
    """Take the declared kinds, and let the model of `discover` decide what they leave open.

    `parents` marks the (cause, effect) pairs of `nodes` that may have a slope. With `shifts` the
    model estimates every change itself, so nothing is decided. `general` is for all the variables,
    under loops or hidden causes.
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
        found = _general_posterior(study, parents) if general else _posterior(study, nodes, parents)
        (unchanged, _, is_soft, is_perfect), offset_weight = found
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


def _general_posterior(study: Study, parents: Bools) -> tuple[Floats, Floats]:
    """Return what `_posterior` does, where a regression on the parents would be biased."""
    names, absent = study.variables, ~parents & ~np.eye(len(parents), dtype=bool)
    knowledge = Knowledge(forbidden=[(names[i], names[j]) for i, j in np.argwhere(absent)])
    inputs, running = check_inputs(study, BGe(), "fair", knowledge, None), Running(0)
    choose_model("general", inputs, "auto")  # It refuses what is too large.
    start = fit_dag(*inputs, "auto", running)
    fit = fit_scale(study, start, AS_GIVEN, start.dag.graphs.best(), None, running)
    ratios = fit.draws.setting.offset_variance * study.counts
    return fit.scored_states.transpose(2, 0, 1), ratios / (1 + ratios)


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
