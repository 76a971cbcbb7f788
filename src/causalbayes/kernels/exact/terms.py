"""Which terms of the sum over DAGs matter, laid out so that they can be summed in vectors.

A term (U, T) weighs the DAGs in which U holds all parents of U and of T. The order sums bound it
by head(U) tail(U + T) times the product of alpha_v(U) over T, and the bound falls as T grows, so
a search by adding members finds all terms above a cut.

The sets U that share their high bits form a *group*. T splits into its high part, a *lane*, and
its low part. A group works on a *sheet*: a compact copy of the entries U + T that it reaches, with
one row for each value of their low bits and one column for each lane.
"""

from typing import NamedTuple, Self

import numpy as np

from causalbayes.common.arrays import Floats, Ints
from causalbayes.kernels.exact.subset_sums import position
from causalbayes.kernels.exact.wide import FLOOR, Exponents, Wide, normalised, power_of_two
from causalbayes.kernels.jit import inner, kernel, plain_int


class Bounds(NamedTuple):
    """The exponents of the order sums; terms whose bound is under 2 ** cut are left out."""

    size: int
    low_bits: int
    cut: int
    head: Exponents
    tail: Exponents


class Products(NamedTuple):
    """Sets T with the product of -alpha_v(U) over each; entry i is entry stem[i] plus last[i]."""

    members: Ints
    stem: Ints
    last: Ints
    mantissa: Floats
    exponent: Exponents

    @classmethod
    def allocate(cls, capacity: int) -> Self:
        """Return room for some sets, the first of which is the empty one."""
        members, stem, last = np.zeros((3, capacity), np.int64)
        return cls(members, stem, last, np.ones(capacity), np.zeros(capacity, np.int32))


@inner
def is_live(bounds: Bounds, base: int) -> bool:
    """Tell whether any term of a set U can matter."""
    return bool(bounds.head[base] + bounds.tail[base] >= bounds.cut)


@inner
def load_factors(alpha: Wide, size: int, base: int, factors: Wide) -> None:
    """Fill `factors` (p) with -alpha_v(U), normalised, for each v outside U."""
    for variable in range(size):
        if not base >> variable & 1:
            entry = position(variable, base, size)
            factors.mantissa[variable], factors.exponent[variable] = normalised(
                -alpha.mantissa[entry], alpha.exponent[entry]
            )


@inner
def find_terms(
    bounds: Bounds, base: int, factors: Wide, first: int, stop: int, found: Products
) -> int:
    """List the sets T of variables `first` to `stop` whose terms matter; return their number."""
    members, stem, last, mantissa, exponent = found
    tail, slack, count = bounds.tail, bounds.head[base] - bounds.cut, 1
    for variable in range(first, stop):
        if base >> variable & 1:
            continue
        factor, power = factors.mantissa[variable], factors.exponent[variable]
        for known in range(np.uint64(count)):
            grown, new = members[known] | 1 << variable, np.uint64(count)
            members[new], stem[new], last[new] = grown, known, variable
            mantissa[new], exponent[new] = mantissa[known] * factor, exponent[known] + power
            margin = max(exponent[new] + tail[np.uint64(base | grown)] + slack, FLOOR)
            count += abs(mantissa[new]) * power_of_two(min(margin, 0)) >= 1.0
    return count


@inner
def multiply_out(factors: Wide, lanes: Products, count: int) -> None:
    """Compute the products of sets that are already listed."""
    _, stem, last, mantissa, exponent = lanes
    for lane in range(np.uint64(1), np.uint64(count)):
        known, variable = np.uint64(stem[lane]), np.uint64(last[lane])
        mantissa[lane] = mantissa[known] * factors.mantissa[variable]
        exponent[lane] = max(exponent[known] + factors.exponent[variable], FLOOR)


@kernel
def plan_sheet(
    alpha: Wide,
    bounds: Bounds,
    group: int,
    factors: Wide,
    found: Products,
    lanes: Products,
    lane_of: Ints,
    row_used: Ints,
) -> int:
    """Collect the lanes that any set of a group needs, and return their number.

    `lane_of` (2^high bits) must hold -1 throughout, and `row_used` (2^low bits) zeros; the rows
    that are reached become 1. No lanes means that nothing in the group matters.
    """
    size, low_bits = bounds.size, bounds.low_bits
    count = 0
    for low in range(1 << low_bits):
        base = group << low_bits | low
        if not is_live(bounds, base):
            continue
        load_factors(alpha, size, base, factors)
        for term in range(find_terms(bounds, base, factors, low_bits, size, found)):
            high = found.members[term] >> low_bits
            if lane_of[high] < 0:
                lane_of[high] = count
                lanes.members[count], lanes.last[count] = found.members[term], found.last[term]
                lanes.stem[count] = lane_of[found.members[found.stem[term]] >> low_bits]
                count += 1
        for term in range(find_terms(bounds, base, factors, plain_int(0), low_bits, found)):
            row_used[low | found.members[term]] = 1
    return count
