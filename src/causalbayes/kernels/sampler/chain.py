"""A chain's state, and the last step of every move: to check a proposal and take it.

Under the order prior each variable also has a time in (0, 1), later than its parents'. The times
that fit a DAG fill a volume proportional to its number of topological orders, so a uniform density
on them counts orders. A move that is reversible under the modular weights stays right if it then
redraws the times of the variables that it changed, and is accepted by the ratio of the volumes
from which the new and the old times come.
"""

from typing import NamedTuple

import numpy as np

from causalbayes.common.arrays import Floats, Ints
from causalbayes.kernels.jit import no_alloc_subroutine
from causalbayes.kernels.sampler.packed import contains, copy


class Dag(NamedTuple):
    """Packed parents (p, p + 1), their log weights, and times (empty unless orders count)."""

    parents: Ints
    weights: Floats
    times: Floats


class Ancestry(NamedTuple):
    """Which members of a block lead to each variable, by paths through no other member.

    Attributes
    ----------
    block
        A packed set of at most 62 variables; member i is bit i of a mask.
    masks, stamps
        (p,) and (p + 1,): a mask is known if its stamp equals the last entry.
    stack
        (p, 2) of scratch space.
    """

    block: Ints
    masks: Ints
    stamps: Ints
    stack: Ints


@no_alloc_subroutine
def open_block(ancestry: Ancestry) -> None:
    """Forget all masks, after the block or the DAG has changed."""
    ancestry.stamps[-1] += 1
    for member in range(ancestry.block[0]):
        node = ancestry.block[member + 1]
        ancestry.masks[node], ancestry.stamps[node] = 1 << member, ancestry.stamps[-1]


@no_alloc_subroutine
def members_behind(ancestry: Ancestry, graph: Ints, parents: Ints) -> int:
    """Return the members that a variable with these parents must follow."""
    masks, stamps, stack, union = ancestry.masks, ancestry.stamps, ancestry.stack, 0
    stamp = stamps[-1]
    for place in range(1, parents[0] + 1):
        node, depth = parents[place], 0
        if stamps[node] != stamp:
            masks[node], stamps[node], left = 0, stamp, graph[node, 0]
            while left or depth:
                if not left:
                    depth -= 1
                    masks[stack[depth, 0]] |= masks[node]
                    node, left = stack[depth, 0], stack[depth, 1]
                    continue
                parent, left = graph[node, left], left - 1
                if stamps[parent] == stamp:
                    masks[node] |= masks[parent]
                else:
                    stack[depth, 0], stack[depth, 1], depth = node, left, depth + 1
                    node, left = parent, graph[parent, 0]
                    masks[node], stamps[node] = 0, stamp
        union |= masks[node]
    return union


@no_alloc_subroutine
def take(dag: Dag, trial: Dag, changed: Ints, rng: np.random.Generator) -> None:
    """Give these variables their trial parents, which must close no cycle."""
    if len(dag.times) and not _retime(dag, trial, changed, rng):
        return
    for place in range(1, changed[0] + 1):
        node = changed[place]
        copy(trial.parents[node], dag.parents[node])
        dag.weights[node] = trial.weights[node]


@no_alloc_subroutine
def _retime(dag: Dag, trial: Dag, changed: Ints, rng: np.random.Generator) -> bool:
    """Draw the changed variables' times, parents first; if they are accepted, keep them."""
    times, ratio = trial.times, 1.0
    for node in range(len(times)):
        times[node] = dag.times[node]
    for place in range(1, changed[0] + 1):
        node = changed[place]
        ratio /= _deadline(dag, dag.parents, changed, node) - _latest(times, dag.parents[node])
    for place in range(1, changed[0] + 1):
        times[changed[place]] = np.inf
    for _ in range(changed[0]):
        for place in range(1, changed[0] + 1):
            node = changed[place]
            low = _latest(times, trial.parents[node])
            if times[node] == np.inf and low < np.inf:
                span = _deadline(dag, trial.parents, changed, node) - low
                if span <= 0:
                    return False
                times[node], ratio = low + span * rng.random(), ratio * span
    if rng.random() >= ratio:
        return False
    for place in range(1, changed[0] + 1):
        dag.times[changed[place]] = times[changed[place]]
    return True


@no_alloc_subroutine
def _latest(times: Floats, parents: Ints) -> float:
    latest = 0.0
    for place in range(1, parents[0] + 1):
        latest = max(latest, times[parents[place]])
    return latest


@no_alloc_subroutine
def _deadline(dag: Dag, graph: Ints, changed: Ints, node: int) -> float:
    """Return the earliest time of an unchanged descendant; changed ones' parents are in `graph`."""
    waiting, seen, deadline, parent = 0, 0, 1.0, node
    while True:
        for other in range(len(dag.times)):
            early = dag.times[parent] < dag.times[other] < deadline
            if early and contains(dag.parents[other], parent) and not contains(changed, other):
                deadline = dag.times[other]
        for place in range(1, changed[0] + 1):
            waiting |= contains(graph[changed[place]], parent) << place
        if waiting == seen:
            return deadline
        place = 1
        while not (waiting & ~seen) >> place & 1:
            place += 1
        parent, seen = changed[place], seen | 1 << place
