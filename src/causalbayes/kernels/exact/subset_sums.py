"""Sums of family weights over subsets, and their transpose, which gives family probabilities.

One table holds, for each variable v and each set U of the others,

    alpha_v(U) = sum of w_v(G) over the listed parent sets G within U.

Both transforms take one bit at a time (Yates's algorithm), and skip the blocks that hold no
listed set. For p variables that is O(p 2^p) for one variable's full list, and O(k 2^p) when no set
has more than k members.
"""

from typing import NamedTuple

import numpy as np

from causalbayes.common.arrays import Floats, Ints
from causalbayes.kernels.exact.wide import Exponents, Wide, added, power_of_two
from causalbayes.kernels.jit import inner, kernel


class Lists(NamedTuple):
    """All variables' parent sets, end to end; variable v has starts[v] to starts[v + 1]."""

    starts: Ints
    masks: Ints
    mantissa: Floats
    exponent: Exponents


@inner
def position(variable: int, others: int, size: int) -> int:
    """Return where alpha_variable(others) stands in the table for `size` variables."""
    below = others & ((1 << variable) - 1)
    return (variable << (size - 1)) | (others >> (variable + 1) << variable) | below


@inner
def _add_run(table: Wide, target: int, source: int, length: int) -> None:
    mantissa, exponent = table
    # Unsigned indices cannot wrap around, which lets the loop vectorise.
    for step in range(np.uint64(length)):
        to, of = np.uint64(target) + step, np.uint64(source) + step
        mantissa[to], exponent[to] = added(mantissa[to], exponent[to], mantissa[of], exponent[of])


@kernel
def place_weights(lists: Lists, variable: int, table: Wide) -> None:
    """Write a variable's weights into its part of a cleared table."""
    starts, masks, mantissa, exponent = lists
    for family in range(starts[variable], starts[variable + 1]):
        entry = position(variable, masks[family], len(starts) - 1)
        table.mantissa[entry] = mantissa[family]
        table.exponent[entry] = exponent[family]


@kernel
def transform(lists: Lists, variable: int, table: Wide, supersets: bool) -> None:
    """Sum a variable's part of the table in place; its masks must be in ascending order.

    A sum over subsets needs zeros at all unlisted sets, and is right everywhere. A sum over
    supersets takes any values, and is right at the listed sets.
    """
    starts, masks = lists.starts, lists.masks
    size = len(starts) - 1
    for stage in range(size - 1):
        bit = size - 2 - stage if supersets else stage
        half, previous = 1 << bit, -1
        for family in range(starts[variable], starts[variable + 1]):
            block = position(variable, masks[family], size) & -(2 * half)
            if block != previous:
                target = block if supersets else block + half
                _add_run(table, target, target ^ half, half)
                previous = block


@kernel
def read_probabilities(
    lists: Lists, variable: int, table: Wide, scale: int, probability: Floats, parents: Floats
) -> None:
    """Turn the derivatives of the total by a variable's weights into probabilities.

    P(G) is proportional to w_v(G) times the table's entry for G; the total is near 2 ** scale.
    Fills the variable's part of `probability`, and adds its edges to the zeros in `parents` (p).
    """
    starts, masks, mantissa, exponent = lists
    size, total = len(starts) - 1, 0.0
    for family in range(starts[variable], starts[variable + 1]):
        entry = position(variable, masks[family], size)
        power = power_of_two(exponent[family] + table.exponent[entry] - scale)
        weight = max(mantissa[family] * table.mantissa[entry] * power, 0.0)
        probability[family] = weight
        total += weight
        for parent in range(size):
            parents[parent] += weight * (masks[family] >> parent & 1)
    for family in range(starts[variable], starts[variable + 1]):
        probability[family] /= total
    for parent in range(size):
        parents[parent] /= total
