"""Sets of variables as rows: the size first, then the members in increasing order.

Sorting makes a family's score the same to the last bit however the set came about, so no draw
depends on what a memo happens to hold.
"""

from typing import NamedTuple

import numpy as np

from causalbayes.common.arrays import Floats, Ints
from causalbayes.kernels.hashing import scramble
from causalbayes.kernels.jit import lean


class Lists(NamedTuple):
    """Parent sets for each variable, the heaviest first.

    Attributes
    ----------
    starts, rows
        (p + 1,) and (sets, width): a child's sets are ``rows[starts[child] : starts[child + 1]]``.
    weights
        (components, sets) log weights; NaN until one is first needed.
    """

    starts: Ints
    rows: Ints
    weights: Floats


@lean
def copy(source: Ints, target: Ints) -> None:
    """Copy a set."""
    for place in range(source[0] + 1):
        target[place] = source[place]


@lean
def equal(first: Ints, second: Ints) -> bool:
    """Compare two sets."""
    place = 0
    while place <= first[0] and first[place] == second[place]:
        place += 1
    return bool(place > first[0])


@lean
def contains(row: Ints, node: int) -> bool:
    """Look for a member."""
    found = False
    for place in range(1, row[0] + 1):
        found |= row[place] == node
    return found


@lean
def toggle(row: Ints, node: int) -> None:
    """Remove a member, or add a variable that is not one."""
    size, place = row[0], 1
    while place <= size and row[place] < node:
        place += 1
    if place <= size and row[place] == node:
        for later in range(place, size):
            row[later] = row[later + 1]
        row[0] = size - 1
    else:
        for later in range(size, place - 1, -1):
            row[later + 1] = row[later]
        row[place], row[0] = node, size + 1


@lean
def fingerprint(salt: int, row: Ints) -> int:
    """Hash a set to 64 bits."""
    key = scramble(~salt)
    for place in range(1, row[0] + 1):
        key += scramble(row[place] + 1 + (salt << 20))
    return key


@lean
def below(rng: np.random.Generator, count: int) -> int:
    """Draw a whole number from 0 to count - 1."""
    return int(rng.random() * count)
