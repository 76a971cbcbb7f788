"""Metropolis-Hastings moves on one family or one edge. They can reach any parent set.

Where the score is costly, a proposal must first pass on a cheap *surrogate* of it, and the second
test divides the first one's ratio out again (delayed acceptance; Christen and Fox 2005). So the
posterior stays invariant however bad the surrogate is. The first ratio is bounded, which limits
what a bad one can cost in mixing (Banterle, Grazian, Lee and Robert 2019).
"""

import math

import numpy as np

from causalbayes.common.arrays import Ints
from causalbayes.kernels.jit import no_alloc_subroutine
from causalbayes.kernels.sampler.chain import Ancestry, Dag, members_behind, open_block, take
from causalbayes.kernels.sampler.packed import below, contains, copy, toggle
from causalbayes.kernels.sampler.pointers import weigh

_BOUND = 4.0  # On the log of the first ratio.


@no_alloc_subroutine
def propose_edit(dag: Dag, trial: Dag, child: int, rng: np.random.Generator) -> float:
    """Add any variable as a parent, delete a parent, or do both; return the Hastings ratio."""
    parents, kind = trial.parents[child], rng.random()
    copy(dag.parents[child], parents)
    size, variables = parents[0], len(dag.weights)
    adds, deletes, new = kind < 0.6, kind >= 0.4, below(rng, variables)
    if (deletes and not size) or (adds and (new == child or contains(parents, new))):
        return 0.0
    if deletes:
        toggle(parents, parents[1 + below(rng, size)])
    if adds:
        toggle(parents, new)
    return float((variables / (size + 1) if not deletes else 1.0) if adds else size / variables)


@no_alloc_subroutine
def propose_toggles(
    dag: Dag, trial: Dag, child: int, hints: Ints, rng: np.random.Generator
) -> float:
    """Switch on or off one or more of the child's doubtful parents; the proposal is symmetric."""
    copy(dag.parents[child], trial.parents[child])
    while True:
        node = hints[below(rng, len(hints))]
        if node == child:
            return 0.0
        toggle(trial.parents[child], node)
        if rng.random() < 0.6:
            return 1.0


@no_alloc_subroutine
def propose_reversal(
    dag: Dag, trial: Dag, child: int, parent: int, rng: np.random.Generator
) -> float:
    """Reverse an edge, which the caller picked among the child's; return the Hastings ratio.

    Half the time, each other parent of either end may be dealt anew to one end or to both.
    """
    upper, lower = trial.parents[child], trial.parents[parent]
    copy(dag.parents[child], upper)
    copy(dag.parents[parent], lower)
    toggle(upper, parent)
    for end in range(2 if rng.random() < 0.5 else 0):
        parents = dag.parents[parent if end else child]
        for place in range(1, parents[0] + 1):
            node = parents[place]
            if node == parent or (end and contains(dag.parents[child], node)):
                continue
            if rng.random() < 0.5:
                # 1 is the child, 2 the parent, 3 both. Move to one of the other two choices.
                ends = contains(upper, node) + 2 * contains(lower, node)
                flips = ends ^ (1 + (ends + (rng.random() < 0.5)) % 3)
                if flips & 1:
                    toggle(upper, node)
                if flips & 2:
                    toggle(lower, node)
    toggle(lower, child)
    return float(dag.parents[child, 0] / lower[0])


@no_alloc_subroutine
def decide(
    dag: Dag,
    trial: Dag,
    ancestry: Ancestry,
    scorer: int,
    surrogate: int,
    ratio: float,
    rng: np.random.Generator,
) -> None:
    """Accept or reject the trial parents of the block's one or two members. No surrogate is 0."""
    block, rough = ancestry.block, 0.0
    if surrogate:
        rough = math.log(ratio)
        for node in block[1 : block[0] + 1]:
            rough += weigh(surrogate, node, trial.parents[node])
            rough -= weigh(surrogate, node, dag.parents[node])
        rough = min(max(rough, -_BOUND), _BOUND)
        if rng.random() >= math.exp(rough) or _closes_cycle(dag, trial, ancestry):
            return
    gain = -rough
    for node in block[1 : block[0] + 1]:
        trial.weights[node] = weigh(scorer, node, trial.parents[node])
        gain += trial.weights[node] - dag.weights[node]
    accepted = rng.random() < ratio * math.exp(gain)
    if accepted and (surrogate or not _closes_cycle(dag, trial, ancestry)):
        take(dag, trial, block, rng)


@no_alloc_subroutine
def _closes_cycle(dag: Dag, trial: Dag, ancestry: Ancestry) -> bool:
    block = ancestry.block
    open_block(ancestry)
    first = members_behind(ancestry, dag.parents, trial.parents[block[1]])
    second = members_behind(ancestry, dag.parents, trial.parents[block[2]]) if block[0] > 1 else 0
    return bool(first & 1 or second & 2 or (first and second))
