"""Sums over all DAGs, each counted once, by inclusion and exclusion (Tian and He 2009).

Let inside(S) be the weight of all DAGs on S, and outside(U) that of all acyclic ways to give
parents to the variables outside U. With a(U, T) the product of -alpha_v(U) over v in T,

    inside(S)  = -sum over non-empty T within S  of inside(S - T) a(S - T, T),
    outside(U) = -sum over non-empty T outside U of a(U, T) outside(U + T).

Each has 3^p terms, of which `terms` picks those that matter. Both are vectors of 2^p floats,
each a multiple of a power of two, its *unit*. With tail(U) the sum over orders from `orders`,
outside(U) takes the unit of tail(U), which exceeds it by at most p!, and inside(U) takes that of
tail(nothing) / tail(U), so that the two multiply without exponents.
"""

import numpy as np

from causalbayes.common.arrays import Floats, Ints
from causalbayes.kernels.exact.subset_sums import position
from causalbayes.kernels.exact.terms import (
    HIGHS_AT_ONCE,
    Split,
    Terms,
    find_terms,
    sum_by_member,
)
from causalbayes.kernels.exact.wide import FLOOR, Wide, normalised, power_of_two
from causalbayes.kernels.jit import fma_subroutine, kernel, subroutine


@kernel
def weigh_one_order(alpha: Wide, tails: Wide, size: int) -> float:
    """Return the weight of the DAGs that fit a likely order, in the unit of tail(nothing).

    It is a lower bound on the total, and at least tail(nothing) / p!.
    """
    placed, weight = 0, tails.mantissa[0]
    for _ in range(size):
        best, choice = 0.0, 0
        for variable in range(size):
            grown, entry = placed | 1 << variable, position(variable, placed, size)
            if grown != placed:
                power = alpha.exponent[entry] + tails.exponent[grown] - tails.exponent[placed]
                share = alpha.mantissa[entry] * tails.mantissa[grown] * power_of_two(power)
                if share > best:
                    best, choice = share, grown
        placed, weight = choice, weight * best / tails.mantissa[placed]
    return float(weight)


@kernel
def push_inside(
    alpha: Wide,
    tails: Wide,
    split: Split,
    groups: Ints,
    highs: Terms,
    lows: Terms,
    pushed: Floats,
    worker: int,
) -> None:
    """Complete inside(U) in pushed[0] for some groups, and push its terms to all larger sets.

    `pushed` (workers, 2^p) has a vector of partial sums for each thread.
    """
    size, low_bits, is_flat, cut = split
    low_mask, own = (1 << low_bits) - 1, pushed[worker]
    for group in groups:
        for base in range(group << low_bits, (group + 1) << low_bits):
            inside = 0.0
            for other in range(len(pushed)):
                inside += pushed[other, base]
            if inside * tails.mantissa[base] >= cut:
                n_high = find_terms(alpha, tails, size, base, ~low_mask, cut / inside, highs)
                n_low = find_terms(alpha, tails, size, base, low_mask, cut / inside, lows)
                if is_flat:
                    _push_flat(own, base, inside, highs, n_high, lows, n_low)
                else:
                    _push_wide(Wide(own, tails.exponent), base, inside, highs, n_high, lows, n_low)
            pushed[0, base] = inside


@fma_subroutine
def _push_flat(
    sums: Floats, base: int, inside: float, highs: Terms, n_high: int, lows: Terms, n_low: int
) -> None:
    members, factors = lows.members, lows.factors
    for batch in range((n_high - 1) // HIGHS_AT_ONCE + 1):
        high = batch * HIGHS_AT_ONCE
        (a, b, c, d), (w, x, y, z) = _four_highs(highs, high, base, inside)
        for low in range(np.uint64(n_low)):
            offset, factor = np.uint64(members[low]), factors[low]
            sums[a + offset] -= w * factor
            sums[b + offset] -= x * factor
            sums[c + offset] -= y * factor
            sums[d + offset] -= z * factor


@fma_subroutine
def _push_wide(
    sums: Wide, base: int, inside: float, highs: Terms, n_high: int, lows: Terms, n_low: int
) -> None:
    values, units = sums
    members, _, _, exponent, mantissa, _, _ = lows
    for high in range(np.uint64(n_high)):
        start, factor = np.uint64(base | highs.members[high]), inside * highs.mantissa[high]
        power = highs.exponent[high] - units[base]
        for low in range(np.uint64(n_low)):
            to = start + np.uint64(members[low])
            values[to] -= factor * mantissa[low] * power_of_two(power + exponent[low] + units[to])


@subroutine
def _four_highs(
    highs: Terms, high: int, base: int, scale: float
) -> tuple[tuple[np.uint64, ...], tuple[float, ...]]:
    members, factors = highs.members, highs.factors
    return (
        (
            np.uint64(base | members[high]), np.uint64(base | members[high + 1]),
            np.uint64(base | members[high + 2]), np.uint64(base | members[high + 3]),
        ),
        (
            scale * factors[high], scale * factors[high + 1],
            scale * factors[high + 2], scale * factors[high + 3],
        ),
    )  # fmt: skip


@kernel
def pull_outside(
    alpha: Wide,
    tails: Wide,
    split: Split,
    groups: Ints,
    highs: Terms,
    lows: Terms,
    inside: Floats,
    outside: Floats,
    by_member: Floats,
    differentiate: bool,
) -> None:
    """Compute outside(U) for some groups, given that of all larger sets and zeros for these.

    An upper bound will do for `inside`, unless alpha_v(U) is to be overwritten with the total's
    derivative by it: inside(U) / alpha_v(U) times the terms of outside(U) that have v in T.
    """
    size, low_bits, is_flat, cut = split
    low_mask, ends = (1 << low_bits) - 1, Wide(outside, tails.exponent)
    for group in groups:
        for base in range(group << low_bits | low_mask, (group << low_bits) - 1, -1):
            for variable in range(size):
                by_member[variable] = 0.0
            if inside[base] * tails.mantissa[base] >= cut and base != (1 << size) - 1:
                n_high = find_terms(alpha, ends, size, base, ~low_mask, cut / inside[base], highs)
                n_low = find_terms(alpha, ends, size, base, low_mask, cut / inside[base], lows)
                if is_flat:
                    _pull_flat(outside, base, highs, n_high, lows, n_low)
                else:
                    _pull_wide(ends, base, highs, n_high, lows, n_low)
                sum_by_member(highs, n_high, by_member)
                sum_by_member(lows, n_low, by_member)
                outside[base] = -highs.sums[0]
            if differentiate:
                _store_derivatives(alpha, base, inside[base], tails.exponent[0], by_member)


@fma_subroutine
def _pull_flat(
    source: Floats, base: int, highs: Terms, n_high: int, lows: Terms, n_low: int
) -> None:
    members, _, _, _, _, factors, sums = lows
    for batch in range((n_high - 1) // HIGHS_AT_ONCE + 1):
        high = batch * HIGHS_AT_ONCE
        (a, b, c, d), (w, x, y, z) = _four_highs(highs, high, base, 1.0)
        sum_a = sum_b = sum_c = sum_d = 0.0
        for low in range(np.uint64(n_low)):
            offset, factor = np.uint64(members[low]), factors[low]
            at_a, at_b = source[a + offset], source[b + offset]
            at_c, at_d = source[c + offset], source[d + offset]
            sum_a, sum_b = sum_a + factor * at_a, sum_b + factor * at_b
            sum_c, sum_d = sum_c + factor * at_c, sum_d + factor * at_d
            sums[low] += factor * (w * at_a + x * at_b + y * at_c + z * at_d)
        highs.sums[high], highs.sums[high + 1] = w * sum_a, x * sum_b
        highs.sums[high + 2], highs.sums[high + 3] = y * sum_c, z * sum_d


@fma_subroutine
def _pull_wide(source: Wide, base: int, highs: Terms, n_high: int, lows: Terms, n_low: int) -> None:
    values, units = source
    members, _, _, exponent, mantissa, _, sums = lows
    for high in range(np.uint64(n_high)):
        start, factor = np.uint64(base | highs.members[high]), highs.mantissa[high]
        power, total = highs.exponent[high] - units[base], 0.0
        for low in range(np.uint64(n_low)):
            of = start + np.uint64(members[low])
            term = values[of] * mantissa[low] * power_of_two(power + exponent[low] + units[of])
            sums[low] += factor * term
            total += term
        highs.sums[high] = factor * total


@subroutine
def _store_derivatives(alpha: Wide, base: int, inside: float, unit: int, by_member: Floats) -> None:
    mantissa, exponent = alpha
    for variable in range(len(by_member)):
        if not base >> variable & 1:
            entry = np.uint64(position(variable, base, len(by_member)))
            value, power = 0.0, FLOOR
            if by_member[variable] != 0.0:
                value = -inside * by_member[variable] / mantissa[entry]
                value, power = normalised(value, unit - exponent[entry])
            mantissa[entry], exponent[entry] = value, power
