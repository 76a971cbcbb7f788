"""Which terms of the sum over DAGs matter.

A term (U, T) weighs the DAGs in which U holds all parents of U and of T. That can only fall as T
grows, so a search that adds one member at a time finds all terms above a cut. T splits into a high
part and a low part, by the variables' bits. Each is searched alone, and all pairs are summed: a few
needless terms cost less than a test for each.
"""

from typing import NamedTuple, Self

import numpy as np

from causalbayes.common.arrays import Floats, Ints
from causalbayes.kernels.exact.subset_sums import position
from causalbayes.kernels.exact.wide import Wide, normalised, power_of_two
from causalbayes.kernels.jit import subroutine

# High parts are summed this many at a time, so that each low part is loaded once for them all.
HIGHS_AT_ONCE = 4


class Split(NamedTuple):
    """How a sum is split, and where it is cut.

    Attributes
    ----------
    size, low_bits
        The number of variables, and of low ones. Sets with the same high bits form a *group*.
    is_flat
        Whether all sets of a group share one power of two, so that low parts need no exponents.
    cut
        Terms that weigh less are left out.
    """

    size: int
    low_bits: int
    is_flat: bool
    cut: float


class Terms(NamedTuple):
    """Sets T; entry i is entry stem[i] plus the variable last[i].

    The product of -alpha_v(U) over T stands as a wide number, and in `factors` as a float that
    also converts from the unit of U + T to that of U.
    """

    members: Ints
    stem: Ints
    last: Ints
    exponent: Ints
    mantissa: Floats
    factors: Floats
    sums: Floats

    @classmethod
    def allocate(cls, variables: int) -> Self:
        """Return scratch space for all sets of some variables."""
        capacity = (1 << variables) + HIGHS_AT_ONCE
        whole, real = np.empty((4, capacity), np.int64), np.empty((3, capacity))
        return cls(whole[0], whole[1], whole[2], whole[3], real[0], real[1], real[2])


@subroutine
def find_terms(
    alpha: Wide, ends: Wide, size: int, base: int, among: int, small: float, found: Terms
) -> int:
    """List the sets T among some variables whose terms reach `small`; return their number.

    A term is the product times ends(U + T), in the unit of ends(U). Zeros pad the list.
    """
    members, stem, last, exponent, mantissa, factors, sums = found
    end_mantissa, end_exponent = ends
    members[0], exponent[0], mantissa[0], factors[0] = 0, 0, 1.0, 1.0
    unit, count = end_exponent[base], 1
    for variable in range(size):
        if not (among & ~base) >> variable & 1:
            continue
        entry = np.uint64(position(variable, base, size))
        weight, power = normalised(-alpha.mantissa[entry], alpha.exponent[entry])
        for known in range(np.uint64(count)):
            grown = members[known] | 1 << variable
            product, product_power = mantissa[known] * weight, exponent[known] + power
            end = np.uint64(base | grown)
            factor = product * power_of_two(product_power + end_exponent[end] - unit)
            if abs(factor * end_mantissa[end]) >= small:
                new = np.uint64(count)
                members[new], stem[new], last[new], sums[new] = grown, known, variable, 0.0
                mantissa[new], exponent[new], factors[new] = product, product_power, factor
                count += 1
    sums[0] = 0.0
    for padding in range(count, count + HIGHS_AT_ONCE - 1):
        members[padding], factors[padding] = 0, 0.0
    return count


@subroutine
def sum_by_member(terms: Terms, count: int, by_member: Floats) -> None:
    """Give each member the total of the sets that hold it, and leave that of all in sums[0]."""
    _, stem, last, _, _, _, sums = terms
    total = 0.0
    for back in range(1, count):
        term = np.uint64(count - back)
        total += sums[term]
        sums[np.uint64(stem[term])] += sums[term]
        if back == count - 1 or last[term] != last[term - np.uint64(1)]:
            by_member[np.uint64(last[term])], total = total, 0.0
