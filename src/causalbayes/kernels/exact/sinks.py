"""Sums over all DAGs, each counted once, by inclusion and exclusion (Tian and He 2009).

Let inside(S) be the weight of all DAGs on S, and outside(U) that of all acyclic ways to give
parents to the variables outside U. With a(U, T) the product of -alpha_v(U) over v in T,

    inside(S)  = -sum over non-empty T within S  of inside(S - T) a(S - T, T),
    outside(U) = -sum over non-empty T outside U of a(U, T) outside(U + T).

Each has 3^p terms, of which `terms` picks those that matter. Both are vectors of 2^p floats.
outside(U) takes the unit of tail(U), which exceeds it by at most p!, and inside(U) takes that of
tail(nothing) / tail(U), so that the two multiply without exponents.
"""

import numpy as np

from causalbayes.common.arrays import Floats, Ints
from causalbayes.kernels.exact.subset_sums import position
from causalbayes.kernels.exact.terms import (
    ROWS_AT_ONCE,
    Layout,
    Terms,
    find_terms,
    sum_by_member,
)
from causalbayes.kernels.exact.wide import FLOOR, Wide, normalised, power_of_two
from causalbayes.kernels.jit import fused_inner, inner, kernel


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
    layout: Layout,
    groups: Ints,
    rows: Terms,
    lanes: Terms,
    pushed: Floats,
    worker: int,
) -> None:
    """Complete inside(U) in pushed[0] for some groups, and push its terms to all larger sets.

    `pushed` (workers, 2^p) has a vector of partial sums for each thread.
    """
    size, low_bits, is_flat, cut = layout
    low, own = (1 << low_bits) - 1, pushed[worker]
    for group in groups:
        for base in range(group << low_bits, (group + 1) << low_bits):
            inside = 0.0
            for other in range(len(pushed)):
                inside += pushed[other, base]
            if inside * tails.mantissa[base] >= cut:
                height = find_terms(alpha, tails, size, base, ~low, cut / inside, rows)
                width = find_terms(alpha, tails, size, base, low, cut / inside, lanes)
                if is_flat:
                    _push_flat(own, base, inside, rows, height, lanes, width)
                else:
                    _push_wide(Wide(own, tails.exponent), base, inside, rows, height, lanes, width)
            pushed[0, base] = inside


@fused_inner
def _push_flat(
    target: Floats, base: int, inside: float, rows: Terms, height: int, lanes: Terms, width: int
) -> None:
    members, factors = lanes.members, lanes.factors
    for batch in range((height - 1) // ROWS_AT_ONCE + 1):
        row = batch * ROWS_AT_ONCE
        (a, b, c, d), (w, x, y, z) = _four_rows(rows, row, base, inside)
        for lane in range(np.uint64(width)):
            offset, factor = np.uint64(members[lane]), factors[lane]
            target[a + offset] -= w * factor
            target[b + offset] -= x * factor
            target[c + offset] -= y * factor
            target[d + offset] -= z * factor


@fused_inner
def _push_wide(
    target: Wide, base: int, inside: float, rows: Terms, height: int, lanes: Terms, width: int
) -> None:
    values, units = target
    members, _, _, exponent, mantissa, _, _ = lanes
    for row in range(np.uint64(height)):
        start, factor = np.uint64(base | rows.members[row]), inside * rows.mantissa[row]
        power = rows.exponent[row] - units[base]
        for lane in range(np.uint64(width)):
            to = start + np.uint64(members[lane])
            values[to] -= factor * mantissa[lane] * power_of_two(power + exponent[lane] + units[to])


@inner
def _four_rows(
    rows: Terms, row: int, base: int, scale: float
) -> tuple[tuple[np.uint64, ...], tuple[float, ...]]:
    members, factors = rows.members, rows.factors
    return (
        (
            np.uint64(base | members[row]), np.uint64(base | members[row + 1]),
            np.uint64(base | members[row + 2]), np.uint64(base | members[row + 3]),
        ),
        (
            scale * factors[row], scale * factors[row + 1],
            scale * factors[row + 2], scale * factors[row + 3],
        ),
    )  # fmt: skip


@kernel
def pull_outside(
    alpha: Wide,
    tails: Wide,
    layout: Layout,
    groups: Ints,
    rows: Terms,
    lanes: Terms,
    inside: Floats,
    outside: Floats,
    by_member: Floats,
    differentiate: bool,
) -> None:
    """Compute outside(U) for some groups, given that of all larger sets and zeros for these.

    An upper bound will do for `inside`, unless alpha_v(U) is to be overwritten with the total's
    derivative by it: inside(U) / alpha_v(U) times the terms of outside(U) that have v in T.
    """
    size, low_bits, is_flat, cut = layout
    low, ends = (1 << low_bits) - 1, Wide(outside, tails.exponent)
    for group in groups:
        for base in range(group << low_bits | low, (group << low_bits) - 1, -1):
            for variable in range(size):
                by_member[variable] = 0.0
            if inside[base] * tails.mantissa[base] >= cut and base != (1 << size) - 1:
                height = find_terms(alpha, ends, size, base, ~low, cut / inside[base], rows)
                width = find_terms(alpha, ends, size, base, low, cut / inside[base], lanes)
                if is_flat:
                    _pull_flat(outside, base, rows, height, lanes, width)
                else:
                    _pull_wide(ends, base, rows, height, lanes, width)
                sum_by_member(rows, height, by_member)
                sum_by_member(lanes, width, by_member)
                outside[base] = -rows.sums[0]
            if differentiate:
                _store_derivatives(alpha, base, inside[base], tails.exponent[0], by_member)


@fused_inner
def _pull_flat(
    source: Floats, base: int, rows: Terms, height: int, lanes: Terms, width: int
) -> None:
    members, _, _, _, _, factors, sums = lanes
    for batch in range((height - 1) // ROWS_AT_ONCE + 1):
        row = batch * ROWS_AT_ONCE
        (a, b, c, d), (w, x, y, z) = _four_rows(rows, row, base, 1.0)
        sum_a = sum_b = sum_c = sum_d = 0.0
        for lane in range(np.uint64(width)):
            offset, factor = np.uint64(members[lane]), factors[lane]
            at_a, at_b = source[a + offset], source[b + offset]
            at_c, at_d = source[c + offset], source[d + offset]
            sum_a, sum_b = sum_a + factor * at_a, sum_b + factor * at_b
            sum_c, sum_d = sum_c + factor * at_c, sum_d + factor * at_d
            sums[lane] += factor * (w * at_a + x * at_b + y * at_c + z * at_d)
        rows.sums[row], rows.sums[row + 1] = w * sum_a, x * sum_b
        rows.sums[row + 2], rows.sums[row + 3] = y * sum_c, z * sum_d


@fused_inner
def _pull_wide(source: Wide, base: int, rows: Terms, height: int, lanes: Terms, width: int) -> None:
    values, units = source
    members, _, _, exponent, mantissa, _, sums = lanes
    for row in range(np.uint64(height)):
        start, factor = np.uint64(base | rows.members[row]), rows.mantissa[row]
        power, total = rows.exponent[row] - units[base], 0.0
        for lane in range(np.uint64(width)):
            of = start + np.uint64(members[lane])
            term = values[of] * mantissa[lane] * power_of_two(power + exponent[lane] + units[of])
            sums[lane] += factor * term
            total += term
        rows.sums[row] = factor * total


@inner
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
