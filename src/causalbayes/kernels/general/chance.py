"""Random numbers from a counter, which a chain carries as one integer."""

import math

from causalbayes.common.arrays import Floats, Ints
from causalbayes.kernels.general.structure import count_bits, lowest_bit
from causalbayes.kernels.hashing import scramble
from causalbayes.kernels.jit import no_alloc_subroutine


@no_alloc_subroutine
def uniform(counter: Ints) -> float:
    """Draw from (0, 1), by SplitMix64."""
    counter[0] += 1
    return ((scramble(counter[0]) & (1 << 52) - 1) + 0.5) / (1 << 52)


@no_alloc_subroutine
def normal(counter: Ints) -> float:
    """Draw from the standard Normal, by Box and Muller's method."""
    return math.sqrt(-2 * math.log(uniform(counter))) * math.cos(2 * math.pi * uniform(counter))


@no_alloc_subroutine
def below(counter: Ints, count: int) -> int:
    """Draw a whole number below `count`."""
    return int(uniform(counter) * count)


@no_alloc_subroutine
def member_of(counter: Ints, mask: int) -> int:
    """Draw a member of a set that has one."""
    for _ in range(below(counter, count_bits(mask))):
        mask &= mask - 1
    return lowest_bit(mask)


@no_alloc_subroutine
def weighted(counter: Ints, weights: Floats) -> int:
    """Draw a position in proportion to its weight."""
    total = 0.0
    for weight in weights:
        total += weight
    left, chosen = uniform(counter) * total, 0
    for place in range(len(weights)):
        if weights[place] > 0 and left >= 0:
            left, chosen = left - weights[place], place
    return chosen
