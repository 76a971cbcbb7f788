"""The best move at one head (Hauser and Buehlmann 2012, Propositions 25, 28, 31 and 34).

For each family of the head v, that is its parents and a clique C of its undirected neighbours:

- u -> v can be inserted unless a partly directed path from v to u avoids C;
- any member can be deleted;
- an arrow v -> u can be turned unless such a path leads to another parent of u;
- an edge v - u can be turned if C holds a node that is not adjacent to u. Whether a DAG of the
  class has both of the families that this asks for is found out when the move is tried.
"""

import math
from typing import NamedTuple

from causalbayes.common.arrays import Floats, Ints
from causalbayes.kernels.gies.classes import DELETE, INSERT, Graphs, spread
from causalbayes.kernels.gies.regression import Moments, fill_added_gains, last_gain, sweep
from causalbayes.kernels.jit import inner

MAX_CLIQUES = 2**20


class Moves(NamedTuple):
    """What is known of each head's moves in the present phase, with gains in units of `quantum`.

    A move is numbered clique * p + tail. Among equal gains the lowest number comes first.

    Attributes
    ----------
    best
        (p,): at least the gain of the best valid move, and equal to it just after a scan.
    bound
        (p,): the best gain if no path stood in the way.
    refused_gain, refused_number
        (p,): the last move that was tried in vain since the class changed; inf if there is none.
    chosen
        (p + 1,): the family of the move that the last scan found.
    family, others, gains, levels
        Scratch: (p + 1,), (p + 1,), (p,) and (p + 1, 3, p).
    """

    best: Floats
    bound: Floats
    refused_gain: Floats
    refused_number: Ints
    chosen: Ints
    family: Ints
    others: Ints
    gains: Floats
    levels: Floats
    quantum: float


@inner
def scan(
    graphs: Graphs, data: Moments, moves: Moves, phase: int, head: int
) -> tuple[int, int, int]:
    """Find a head's best move; return its number, its family's size, and the cliques visited.

    An insertion scan costs O(k p) for each clique with a family of k, and one graph search.
    """
    current, family, gains = graphs.current, moves.family, moves.gains
    base = _fill_parents(graphs, head, head, family)
    if phase == INSERT:
        for size in range(base):
            sweep(data, head, family, size, moves.levels)
    best = bound = 0.0
    chosen = chosen_size = cliques = 0
    size = base
    while size >= 0 and cliques <= MAX_CLIQUES:
        if phase == INSERT:
            sweep(data, head, family, size, moves.levels)
            fill_added_gains(data, head, size, moves.levels, gains)
        else:
            _fill_edge_gains(graphs, data, moves, phase, head, size)
        searched = False
        for tail in range(len(gains)):
            if not (best + 0.5) * moves.quantum < gains[tail] < math.inf:
                continue
            gain, number = (
                float(int(gains[tail] / moves.quantum + 0.5)),
                cliques * len(gains) + tail,
            )
            refused = moves.refused_gain[head]
            if gain > refused or (gain == refused and number <= moves.refused_number[head]):
                continue
            if phase != DELETE:
                if not _may_join(graphs, phase, tail, head, family, base, size):
                    continue
                bound = max(bound, gain)
                if not searched:
                    _mark_reached(graphs, head, family, size)
                    searched = True
                is_open = current[tail, head]
                if not is_open and _closes_cycle(graphs, tail, head):
                    continue
            best, chosen, chosen_size = gain, number, size
            for index in range(size):
                moves.chosen[index] = family[index]
        cliques += 1
        size = _next_clique(graphs, head, family, base, size)
    moves.best[head], moves.bound[head] = best, max(best, bound)
    return chosen, chosen_size, cliques


@inner
def _fill_edge_gains(
    graphs: Graphs, data: Moments, moves: Moves, phase: int, head: int, size: int
) -> None:
    """Write the gain from deleting or turning each edge at the head, and 0 for other tails."""
    current, family, others, gains = graphs.current, moves.family, moves.others, moves.gains
    for tail in range(len(gains)):
        gains[tail] = 0.0
    for slot in range(graphs.degree[head]):
        tail, count = graphs.adjacent[head, slot], 0
        for index in range(size):
            others[count] = family[index]
            count += family[index] != tail
        is_member = count < size
        if is_member != (phase == DELETE):
            continue
        if graphs.required[tail, head] or graphs.required[head, tail]:
            continue
        others[count] = tail
        gain = last_gain(data, head, others, count + 1)
        if is_member:
            gains[tail] = -gain
            continue
        count = _fill_parents(graphs, tail, head, others)
        for index in range(size):
            others[count] = family[index]
            count += current[tail, family[index]]
        if not current[tail, head] or count < size:  # Otherwise the class would stay the same.
            others[count] = head
            gains[tail] = gain - last_gain(data, tail, others, count + 1)


@inner
def _fill_parents(graphs: Graphs, child: int, omitted: int, parents: Ints) -> int:
    count = 0
    for slot in range(graphs.degree[child]):
        parents[count] = other = graphs.adjacent[child, slot]
        count += other != omitted and not graphs.current[child, other]
    return count


@inner
def _next_clique(graphs: Graphs, head: int, family: Ints, base: int, size: int) -> int:
    """Advance `family[base:size]` depth first; return the new size, or -1 after the last."""
    current = graphs.current
    after = family[size - 1] if size > base else -1
    while True:
        for slot in range(graphs.degree[head]):
            other = graphs.adjacent[head, slot]
            if other > after and current[head, other] and current[other, head]:
                index = base
                while index < size and current[other, family[index]]:
                    index += 1
                if index == size:
                    family[size] = other
                    return size + 1
        if size == base:
            return -1
        size -= 1
        after = family[size]


@inner
def _may_join(
    graphs: Graphs, phase: int, tail: int, head: int, family: Ints, base: int, size: int
) -> bool:
    """Whether the tail can become a parent, as far as the edges at the head show."""
    current, permitted = graphs.current, graphs.permitted
    if not permitted[tail, head] or (phase == INSERT and current[head, tail] | current[tail, head]):
        return False
    for index in range(base, size):
        other = family[index]
        if not (permitted[other, head] or current[other, tail] or current[tail, other]):
            return False  # The new v-structure would compel a forbidden arrow.
    return True


@inner
def _mark_reached(graphs: Graphs, head: int, family: Ints, size: int) -> None:
    """Mark the nodes that a partly directed path from the head reaches outside its family."""
    marks = graphs.marks
    for node in range(len(marks)):
        marks[node] = node == head
    for index in range(size):
        marks[family[index]] = True
    graphs.pending[0] = head
    spread(graphs, 1, True)
    for index in range(size):
        marks[family[index]] = False


@inner
def _closes_cycle(graphs: Graphs, tail: int, head: int) -> bool:
    if not graphs.current[head, tail]:
        return bool(graphs.marks[tail])
    for slot in range(graphs.degree[tail]):
        other = graphs.adjacent[tail, slot]
        if other != head and graphs.marks[other] and not graphs.current[tail, other]:
            return True
    return False
