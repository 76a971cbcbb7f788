"""A variable's best parents among those before it: greedily, or from a complete list."""

from typing import NamedTuple

import numpy as np

from causalbayes.common.arrays import Bools, Floats, Ints
from causalbayes.kernels.sampler.rows import Lists, copy, equal, fingerprint, lean, toggle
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
    ceiling, tries = np.inf, 0
    while weight > -np.inf:
        gains = chooser.screens[child, _screened(chooser, child, row)]
        new, hope = -1, GAIN if tries < _TRIES else np.inf
        for node in range(len(position)):
            if gains[node] > hope and position[node] < limit and gains[node] < ceiling:
                new, hope = node, gains[node]
        copy(row, other)
        if new >= 0:
            toggle(other, new)
        best, dropped = -np.inf, -1
        if new >= 0 and row[0] < chooser.cap:
            best = weigh(chooser.target, child, other)
        else:
            for place in range(1, row[0] + 1):
                toggle(other, row[place])
                without = weigh(chooser.target, child, other)
                toggle(other, row[place])
                if without > best:
                    best, dropped = without, row[place]
        if best > weight + GAIN:
            copy(other, row)
            if dropped >= 0:
                toggle(row, dropped)
            weight, ceiling, tries = best, np.inf, 0
        elif new < 0:
            break
        else:
            ceiling, tries = hope, tries + 1
    return weight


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


@lean
def _screened(chooser: Chooser, child: int, row: Ints) -> int:
    """Return the way that holds a family's screen."""
    key = fingerprint(child, row)
    way = key & (chooser.keys.shape[1] - 1)
    if chooser.keys[child, way] != key:
        screen(chooser.target, child, row, chooser.screens[child, way])
        chooser.keys[child, way] = key
    return int(way)
