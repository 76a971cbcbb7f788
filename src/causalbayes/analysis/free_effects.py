"""Leaving an effect free in the graphs that permit it.

A missing arrow shows that an effect is small, not that it is zero. So where a graph lacks the arrow
from cause to effect, and its paths carry little or nothing, the effect is drawn from the regression
on the cause and its parents. That is right however many weak paths the graph has left out. For a
direct effect, the regression is on the cause and the effect's parents.

A hidden cause or a loop biases that regression. The drawn equations say by how much, and the bias
is taken off.
"""

import numpy as np

from causalbayes.common.arrays import Bools, Floats, Ints
from causalbayes.graphs.draws import GraphDraws, reach
from causalbayes.kernels.ancestors import count_ancestors
from causalbayes.kernels.scores.mechanisms import OWN, SHIFTED
from causalbayes.mechanisms.gaussian.score import GaussianScore
from causalbayes.mechanisms.linear import LinearSystems
from causalbayes.posterior.fit import Fit

# In the effect's noise sds for each sd of the cause. Paths that carry more keep their precision.
_MODEST = 0.3
_ANCESTRY_DRAWS = 200


def free_effects(
    fit: Fit,
    systems: LinearSystems,
    causes: Ints,
    effects: Ints,
    values: Floats,
    rng: np.random.Generator,
    *,
    direct: bool,
) -> None:
    """Draw anew, in place, those of the systems' `values` by (draw, cause, effect) that are free.

    A system with a loop or a hidden cause must have all its equations.
    """
    score, graphs = fit.dag.bound, systems.graphs
    if not isinstance(score, GaussianScore) or score.classical:
        return
    permitted = fit.dag.prior.permitted[np.ix_(causes, effects)]
    permitted = permitted & ~_reversed(graphs, causes, effects)
    used, chosen = np.unique(graphs.chosen[:, effects if direct else causes], return_inverse=True)
    sets, merged = np.unique(graphs.sets[used], axis=0, return_inverse=True)
    chosen, scale, biased = merged[chosen], score.statistics.scale[: score.size], ~graphs.is_dag
    implied = systems[np.flatnonzero(biased)].covariances(scale) if biased.any() else None
    variances = _offset_variances(fit, score, graphs)
    for place, effect in enumerate(effects.tolist()):
        has_arrow = (graphs.sets[graphs.chosen[:, effect], :, None] == causes).any(axis=1)
        draw, among = np.nonzero(permitted[:, :, place] & ~has_arrow)
        if not len(draw):
            continue
        # Many draws share a regression: the adjustment set, then the cause, then the effect.
        keys = chosen[draw, place if direct else among] * len(causes) + among
        keys, which = np.unique(keys, return_inverse=True)
        members = np.c_[sets[keys // len(causes)], causes[keys % len(causes)], keys * 0 + effect]
        drawn, cause_sd = _draw_slopes(score, variances[:, effect], members, which, rng)
        unit, before = scale[effect] / scale[causes[among]], values[draw, among, place]
        if implied is not None:
            rows, number = biased[draw], biased.cumsum()[draw] - 1
            factors = _last_factors(implied, number[rows], members[which[rows]])
            drawn[rows] -= factors[:, 1, 0] / factors[:, 0, 0] - (before / unit)[rows]
        noise_sd = systems.noise_sd[draw, effect] / scale[effect]
        is_modest = abs(before / unit) * cause_sd <= _MODEST * noise_sd
        values[draw, among, place] = np.where(is_modest, drawn * unit, before)


def _reversed(graphs: GraphDraws, causes: Ints, effects: Ints) -> Bools:
    """Mark by (draw, cause, effect) where a path leads from the effect to the cause."""
    links, (count, size) = graphs.links(), graphs.chosen.shape
    if upwards := len(causes) < len(effects):
        links, causes, effects = links.T, effects, causes
    starts = (np.tile(np.arange(size) == node, count) for node in effects)
    marks = np.stack([reach(links, start).reshape(count, size)[:, causes] for start in starts], 2)
    return marks.mT if upwards else marks


def _offset_variances(fit: Fit, score: GaussianScore, graphs: GraphDraws) -> Floats:
    """Say by (condition, variable) how a regression of that variable takes the condition.

    It is left out (NaN) if it changed slopes or noise in the variable or upstream, and has a wide
    offset if it shifted them. Otherwise its mean counts as about one row, since weak arrows from
    its targets may be missing too.
    """
    variances = np.full((len(score.means), score.size), float(not fit.design.is_plain))
    if fit.design.is_control.all() or fit.states is None:
        return variances
    some = graphs[:_ANCESTRY_DRAWS]
    upstream = count_ancestors(some.sets, some.chosen) > len(some) / 2
    # Under a hidden cause or a loop, a change anywhere can alter the bias that is taken off.
    upstream |= np.eye(score.size, dtype=bool) | (some.is_dag.mean() < 0.5)
    moved, own = (fit.states[:, :, state:].sum(axis=2) > 0.5 for state in (SHIFTED, OWN))
    variances += moved @ upstream * score.wide.T
    left_out = own @ upstream
    return np.where(np.where(left_out.all(axis=0), own, left_out), np.nan, variances)


def _draw_slopes(
    score: GaussianScore, variances: Floats, members: Ints, which: Ints, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Draw the cause's slope in each of `which` regressions; also give the cause's residual sd."""
    named, local = np.unique(members.clip(min=0), return_inverse=True)
    fixed, columns = len(score.precisions), score.columns(named)
    gram, rows = score.pooled_gram(~np.isnan(variances), np.nan_to_num(variances), columns)
    root = np.linalg.cholesky(gram)[fixed:, fixed:]  # Net of the intercept and the covariates.
    local = np.where(members < 0, -1, local)
    factors = _last_factors((root @ root.T)[None], np.zeros(len(local), np.int64), local)[which]
    freedom = np.maximum(rows - fixed - (members[:, :-1] >= 0).sum(axis=1), 3)[which]
    errors = factors[:, 1, 1] * rng.standard_t(freedom) / np.sqrt(freedom)
    return (factors[:, 1, 0] + errors) / factors[:, 0, 0], factors[:, 0, 0] / np.sqrt(freedom)


def _last_factors(matrices: Floats, number: Ints, members: Ints) -> Floats:
    """Return the Cholesky factor of the last two members, given the others, which -1 pads."""
    blocks = matrices[number[:, None, None], members[:, :, None], members[:, None]]
    padding = (members[:, :, None] < 0) | (members[:, None] < 0)
    return np.linalg.cholesky(np.where(padding, np.eye(members.shape[1]), blocks))[:, -2:, -2:]
