"""The mix of moves, and the loop that records draws."""

import math
from typing import NamedTuple

import numpy as np

from causalbayes.common.arrays import Floats, Ints
from causalbayes.kernels.jit import kernel, no_alloc_subroutine
from causalbayes.kernels.sampler.blocks import LARGEST_BLOCK, Lattice, redraw_block
from causalbayes.kernels.sampler.chain import Ancestry, Dag, take
from causalbayes.kernels.sampler.edges import (
    decide,
    propose_edit,
    propose_reversal,
    propose_toggles,
)
from causalbayes.kernels.sampler.packed import (
    ParentLists,
    below,
    contains,
    copy,
    fingerprint,
    toggle,
)
from causalbayes.kernels.sampler.pointers import weigh

EDIT, REVERSE, TOGGLE, GROWN_BLOCK, KNOWN_BLOCK, COMPLETE_BLOCK, RETIME, COMPONENT = range(8)


class MovePlan(NamedTuple):
    """Where moves are tried. It does not depend on the chain's state, so any plan is valid.

    Every table is drawn from uniformly, and repeats an entry to favour it.

    Attributes
    ----------
    moves
        The kinds of move in one sweep.
    attention, hints, links
        Variables to start a move at; and for each, (p, k) doubtful parents and fellow members.
    sizes, blocks
        Sizes to grow blocks to, and packed sets of variables that are known to change together.
    lists, complete
        The likely parent sets; and all of them, where they are few enough, or else none.
    """

    moves: Ints
    attention: Ints
    hints: Ints
    links: Ints
    sizes: Ints
    blocks: Ints
    lists: ParentLists
    complete: ParentLists


class Record(NamedTuple):
    """Each family's fingerprint and where its parents start, (draws, p); and two figures a draw."""

    keys: Ints
    starts: Ints
    components: Ints
    log_weights: Floats


@kernel
def run_chain(
    dag: Dag,
    trial: Dag,
    ancestry: Ancestry,
    lattice: Lattice,
    plan: MovePlan,
    scorers: Ints,
    surrogate: int,
    log_priors: Floats,
    component: int,
    rng: np.random.Generator,
    thinning: int,
    record: Record,
) -> Ints:
    """Fill the record, with a draw after every `thinning` sweeps.

    Returns the packed parents of all draws end to end.
    """
    size = len(dag.weights)
    flat, used = np.empty(0, np.int64), 0
    for node in range(size):
        dag.weights[node] = weigh(scorers[component], node, dag.parents[node])
    for draw in range(len(record.keys)):
        for _ in range(thinning):
            component = _sweep(
                dag, trial, ancestry, lattice, plan, scorers, surrogate, log_priors, component, rng
            )
        record.components[draw], record.log_weights[draw] = component, log_priors[component]
        for node in range(size):
            if used + size > len(flat):
                earlier, flat = flat, np.empty(2 * len(flat) + 8 * size, np.int64)
                for place in range(used):
                    flat[place] = earlier[place]
            copy(dag.parents[node], flat[used:])
            record.starts[draw, node] = used
            used += dag.parents[node, 0] + 1
            record.keys[draw, node] = fingerprint(component * size + node, dag.parents[node])
            record.log_weights[draw] += dag.weights[node]
    return flat[:used]


@no_alloc_subroutine
def _sweep(
    dag: Dag,
    trial: Dag,
    ancestry: Ancestry,
    lattice: Lattice,
    plan: MovePlan,
    scorers: Ints,
    surrogate: int,
    log_priors: Floats,
    component: int,
    rng: np.random.Generator,
) -> int:
    block = ancestry.block
    for move in plan.moves:
        # A reversal is undone from the edge's other end, so it must not favour any variable.
        node, ratio = below(rng, len(dag.weights)), 0.0
        if TOGGLE <= move <= COMPLETE_BLOCK:
            node = plan.attention[below(rng, len(plan.attention))]
        block[0], block[1] = 1, node
        if move == EDIT:
            ratio = propose_edit(dag, trial, node, rng)
        elif move == TOGGLE:
            ratio = propose_toggles(dag, trial, node, plan.hints[node], rng)
        elif move == REVERSE:
            if dag.parents[node, 0]:
                block[0], block[2] = 2, dag.parents[node, 1 + below(rng, dag.parents[node, 0])]
                ratio = propose_reversal(dag, trial, node, block[2], rng)
        elif move == RETIME:
            copy(dag.parents[node], trial.parents[node])
            trial.weights[node] = dag.weights[node]
            take(dag, trial, block, rng)
        elif move == COMPONENT:
            component = _switch(dag, trial, scorers, log_priors, component, rng)
        else:
            size = plan.sizes[below(rng, len(plan.sizes))]
            if move == KNOWN_BLOCK:
                copy(plan.blocks[below(rng, len(plan.blocks))], block)
                size = min(block[0] + int(3 * rng.random()), LARGEST_BLOCK)
            _grow(block, size, plan.links, rng)
            lists = plan.complete if move == COMPLETE_BLOCK else plan.lists
            weights = lists.weights[component]
            redraw_block(dag, trial, ancestry, lattice, lists, weights, scorers[component], rng)
        if ratio:
            decide(dag, trial, ancestry, scorers[component], surrogate, ratio, rng)
    return component


@no_alloc_subroutine
def _grow(block: Ints, size: int, links: Ints, rng: np.random.Generator) -> None:
    for _ in range(6 * size):
        if block[0] >= size:
            return
        node = links[block[1 + below(rng, block[0])], below(rng, links.shape[1])]
        if not contains(block, node):
            toggle(block, node)


@no_alloc_subroutine
def _switch(
    dag: Dag,
    trial: Dag,
    scorers: Ints,
    log_priors: Floats,
    component: int,
    rng: np.random.Generator,
) -> int:
    """Propose another component of the score for the same DAG."""
    other = (component + 1 + below(rng, len(scorers) - 1)) % len(scorers)
    gain = log_priors[other] - log_priors[component]
    for node in range(len(dag.weights)):
        trial.weights[node] = weigh(scorers[other], node, dag.parents[node])
        gain += trial.weights[node] - dag.weights[node]
    if rng.random() >= math.exp(gain):
        return component
    for node in range(len(dag.weights)):
        dag.weights[node] = trial.weights[node]
    return other
