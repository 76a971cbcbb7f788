"""Sums over all DAGs, each counted once, by inclusion and exclusion (Tian and He 2009).

Let inside(S) be the weight of all DAGs on S, and outside(U) that of all acyclic ways to give
parents to the variables outside U. With a(U, T) the product of -alpha_v(U) over v in T,

    inside(S)  = -sum over non-empty T within S  of inside(S - T) a(S - T, T),
    outside(U) = -sum over non-empty T outside U of a(U, T) outside(U + T).

Each has 3^p terms, of which `terms` picks those that matter. Both are vectors of 2^p plain floats
in units of 2 ** the exponent of the matching order sum, which exceeds them by at most p!.
"""

from typing import NamedTuple

import numpy as np

from causalbayes.common.arrays import Floats, Ints
from causalbayes.kernels.exact.subset_sums import position
from causalbayes.kernels.exact.terms import (
    Bounds,
    Products,
    find_terms,
    is_live,
    load_factors,
    multiply_out,
)
from causalbayes.kernels.exact.wide import FLOOR, Exponents, Wide, power_of_two
from causalbayes.kernels.jit import inner, kernel, plain_int, reordering_kernel


class Sheet(NamedTuple):
    """A group's sheet: `width` lanes in each of `rows`; low bits r start at entry row_start[r]."""

    group: int
    width: int
    rows: Ints
    row_start: Ints
    mantissa: Floats
    exponent: Exponents


@kernel
def fill_sheet(sheet: Sheet, lanes: Ints, corner: int, source: Wide, with_values: bool) -> None:
    """Copy the entries corner + lane + row to the sheet: their units, and their values or zero."""
    _, width, rows, row_start, mantissa, exponent = sheet
    for first in range(0, width, 8):
        for row in rows:
            for lane in range(first, min(first + 8, width)):
                to, of = np.uint64(row_start[row] + lane), np.uint64(corner | lanes[lane] | row)
                mantissa[to] = source.mantissa[of] if with_values else 0.0
                exponent[to] = source.exponent[of]


@kernel
def push_inside(
    alpha: Wide,
    bounds: Bounds,
    sheet: Sheet,
    factors: Wide,
    found: Products,
    lanes: Products,
    inside: Floats,
    pushed: Floats,
) -> None:
    """Complete inside(U) for a group, and add its terms for later groups to `pushed` (2^p).

    `inside` comes with the terms from all earlier groups, and the sheet with zeros.
    """
    group, width, rows, row_start, mantissa, exponent = sheet
    size, low_bits = bounds.size, bounds.low_bits
    lane_mantissa, lane_exponent = lanes.mantissa, lanes.exponent
    for low in rows:
        base = group << low_bits | low
        if not is_live(bounds, base):
            continue
        inside[base] += mantissa[row_start[low]]
        load_factors(alpha, size, base, factors)
        multiply_out(factors, lanes, width)
        for term in range(find_terms(bounds, base, factors, plain_int(0), low_bits, found)):
            start = np.uint64(row_start[low | found.members[term]])
            factor = inside[base] * found.mantissa[term]
            power = bounds.head[base] + found.exponent[term]
            for lane in range(np.uint64(width)):
                unit = power_of_two(power + lane_exponent[lane] - exponent[start + lane])
                mantissa[start + lane] -= factor * lane_mantissa[lane] * unit
    for first in range(1, width, 8):
        for row in rows:
            for lane in range(first, min(first + 8, width)):
                to = np.uint64(group << low_bits | lanes.members[lane] | row)
                pushed[to] += mantissa[np.uint64(row_start[row] + lane)]


@inner
def _sum_by_member(sets: Products, count: int, sums: Floats, by_member: Floats) -> None:
    """Add each set's sum to each of its members, and leave the total of all in sums[0]."""
    for entry in range(count - 1, 0, -1):
        by_member[np.uint64(sets.last[entry])] += sums[entry]
        sums[np.uint64(sets.stem[entry])] += sums[entry]


@reordering_kernel
def pull_outside(
    alpha: Wide,
    bounds: Bounds,
    sheet: Sheet,
    factors: Wide,
    found: Products,
    lanes: Products,
    sums: tuple[Floats, Floats, Floats],
    inside: Floats,
    outside: Floats,
) -> None:
    """Compute outside(U) for a group, from a sheet that holds it for all later groups.

    Unless `inside` is empty, also overwrite alpha_v(U) with the total's derivative by it, which is
    inside(U) / alpha_v(U) times the terms of outside(U) that have v in T. `sums` is room for one
    float a lane, a row and a variable.
    """
    group, width, _, row_start, mantissa, exponent = sheet
    size, low_bits = bounds.size, bounds.low_bits
    lane_mantissa, lane_exponent = lanes.mantissa, lanes.exponent
    by_lane, by_row, by_member = sums
    for low in range((1 << low_bits) - 1, -1, -1):
        base = group << low_bits | low
        for variable in range(size):
            by_member[variable] = 0.0
        if is_live(bounds, base) and base != (1 << size) - 1:
            load_factors(alpha, size, base, factors)
            multiply_out(factors, lanes, width)
            for lane in range(np.uint64(width)):
                by_lane[lane] = 0.0
            count = find_terms(bounds, base, factors, plain_int(0), low_bits, found)
            for term in range(count):
                start = np.uint64(row_start[low | found.members[term]])
                factor, power = found.mantissa[term], found.exponent[term] - bounds.tail[base]
                total = 0.0
                for lane in range(np.uint64(width)):
                    unit = power_of_two(power + lane_exponent[lane] + exponent[start + lane])
                    value = factor * lane_mantissa[lane] * unit * mantissa[start + lane]
                    by_lane[lane] -= value
                    total -= value
                by_row[term] = total
            _sum_by_member(lanes, width, by_lane, by_member)
            _sum_by_member(found, count, by_row, by_member)
            outside[base] = mantissa[row_start[low]] = by_row[0]
        if len(inside):
            _store_derivatives(alpha, bounds, base, factors, inside[base], by_member)


@inner
def _store_derivatives(
    alpha: Wide, bounds: Bounds, base: int, factors: Wide, inside: float, by_member: Floats
) -> None:
    unit = bounds.head[base] + bounds.tail[base]
    for variable in range(bounds.size):
        if not base >> variable & 1:
            value, power = 0.0, FLOOR
            if by_member[variable] != 0.0:
                value = -inside * by_member[variable] / factors.mantissa[variable]
                power = unit - factors.exponent[variable]
            entry = position(variable, base, bounds.size)
            alpha.mantissa[entry], alpha.exponent[entry] = value, power
