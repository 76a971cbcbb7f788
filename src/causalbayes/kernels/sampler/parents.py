"""A variable's best parents among those before it: greedily, or from a complete list."""

from typing import NamedTuple

import numpy as np

from causalbayes.common.arrays import Bools, Floats, Ints
from causalbayes.kernels.jit import lean, plain_int
from causalbayes.kernels.sampler.rows import Lists, copy, equal, fingerprint, toggle
from causalbayes.kernels.sampler.seam import screen, weigh

GAIN = 1e-6  # In nats. Less is taken for rounding, as between equivalent DAGs.
_TRIES = 3  # Screened parents that the score may turn down before growth stops.


class Chooser(NamedTuple):
    """What choosing parents needs.

    Attributes
    ----------
    target, cap
        The weights, and the most parents that they allow.
    position
        (p,): twice each variable's place in the order, so that one can stand between two others.
    hopes
        (parent, child): whether the child might gain by that parent. The last column is spare.
    screens, keys
        (p, ways, p) and (p, ways): each child's recent screens, and their sets' fingerprints.
    rows
        (2, p + 1) of scratch space: the first is the caller's.
    """

    target: int
    cap: int
    position: Ints
    hopes: Bools
    screens: Floats
    keys: Ints
    rows: Ints


@lean
def improve(chooser: Chooser, lists: Lists, child: int, row: Ints) -> float:
    """Change a set in place to the best that can be found; return its log weight, maybe -inf.

    `lists` is either empty or holds every set with any weight.
    """
    position, limit = chooser.position, chooser.position[child]
    if len(lists.rows):
        for index in range(lists.starts[child], lists.starts[child + 1]):
            listed, place = lists.rows[index], 1
            while place <= listed[0] and position[listed[place]] < limit:
                place += 1
            if place > listed[0]:
                copy(listed, row)
                return float(lists.weights[0, index])
        return -np.inf
    for place in range(row[0], 0, -1):
        if position[row[place]] >= limit:
            toggle(row, row[place])
    weight, other = weigh(chooser.target, child, row), chooser.rows[1]
    while weight > -np.inf:
        copy(row, other)
        best, dropped = _extend(chooser, child, other, plain_int(-1), weight), -1
        for place in range(1, 1 + row[0] * (best == -np.inf)):
            toggle(other, row[place])
            without = weigh(chooser.target, child, other)
            toggle(other, row[place])
            if without > max(best, weight + GAIN):
                best, dropped = without, row[place]
        if dropped >= 0:
            toggle(other, dropped)
        for place in range(1, 1 + row[0] * (row[0] == chooser.cap)):  # No room to add, so swap.
            if best == -np.inf:
                copy(row, other)
                toggle(other, row[place])
                best = _extend(chooser, child, other, row[place], weight)
        if best == -np.inf:
            break
        copy(other, row)
        weight = best
    return weight


@lean
def _extend(chooser: Chooser, child: int, row: Ints, dropped: int, weight: float) -> float:
    """Add a parent that beats `weight`, perhaps in place of a dropped one; else return -inf."""
    position, gains = chooser.position, chooser.screens[child, _screened(chooser, child, row)]
    limit, ceiling = position[child], np.inf
    for _ in range(_TRIES):
        new, hope = -1, GAIN + (gains[dropped] if dropped >= 0 else 0.0)
        for node in range(len(position)):
            if gains[node] > hope and position[node] < limit and gains[node] < ceiling:
                new, hope = node, gains[node]
        if new < 0:
            break
        toggle(row, new)
        grown = weigh(chooser.target, child, row)
        if grown > weight + GAIN:
            return grown
        toggle(row, new)
        ceiling = hope
    return -np.inf


@lean
def note_hopes(chooser: Chooser, lists: Lists, child: int, row: Ints, column: int) -> None:
    """Mark in a column of `hopes` the variables that a better set of this child's might hold."""
    if len(lists.rows):
        for node in range(len(chooser.position)):
            chooser.hopes[node, column] = False
        for index in range(lists.starts[child], lists.starts[child + 1]):
            if equal(lists.rows[index], row):
                break
            for place in range(1, lists.rows[index, 0] + 1):
                chooser.hopes[lists.rows[index, place], column] = True
    else:
        gains = chooser.screens[child, _screened(chooser, child, row)]
        for node in range(len(gains)):
            chooser.hopes[node, column] = gains[node] > GAIN
        for place in range(1, 1 + row[0] * (row[0] == chooser.cap)):
            copy(row, chooser.rows[1])
            toggle(chooser.rows[1], row[place])
            gains = chooser.screens[child, _screened(chooser, child, chooser.rows[1])]
            for node in range(len(gains)):
                chooser.hopes[node, column] |= gains[node] > gains[row[place]] + GAIN


@lean
def _screened(chooser: Chooser, child: int, row: Ints) -> int:
    """Return the way that holds a family's screen."""
    key = fingerprint(child, row)
    way = key & (chooser.keys.shape[1] - 1)
    if chooser.keys[child, way] != key:
        screen(chooser.target, child, row, chooser.screens[child, way])
        chooser.keys[child, way] = key
    return int(way)
