"""Sums over all orders of the variables (Koivisto and Sood 2004; Koivisto 2006).

With alpha as in `subset_sums`, the weights of all ways to begin and to end an order are

    head(S) = sum over v in S of head(S - v) alpha_v(S - v),       head(nothing) = 1,
    tail(U) = sum over v not in U of alpha_v(U) tail(U + v),       tail(everything) = 1.

Each is a vector of 2^p entries, indexed by bit mask, and costs O(p 2^p).
"""

import numpy as np

from causalbayes.kernels.exact.subset_sums import position
from causalbayes.kernels.exact.wide import FLOOR, Wide, added, normalised
from causalbayes.kernels.jit import kernel


@kernel
def sweep(alpha: Wide, size: int, sums: Wide, backward: bool, start: int, stop: int) -> None:
    """Take steps `start` to `stop`, of 1 to 2^p, towards the heads or (backward) the tails.

    When step i has its lowest bit at v, the last 2^v sets are complete and differ from the next
    2^v in v alone. So all terms come in contiguous runs, in an order that suits every cache.
    """
    mantissa, exponent = sums
    alpha_mantissa, alpha_exponent = alpha
    if start == 1:
        for entry in range(np.uint64(1 << size)):
            mantissa[entry], exponent[entry] = 0.0, FLOOR
        mantissa[-1 if backward else 0], exponent[-1 if backward else 0] = 1.0, 0
    for step in range(start, stop):
        variable = 0
        while not step >> variable & 1:
            variable += 1
        length = 1 << variable
        without = (1 << size) - step - length if backward else step - length
        source = without + length if backward else without
        factors = position(variable, without, size)
        for offset in range(np.uint64(length)):
            to, of = np.uint64(source ^ length) + offset, np.uint64(source) + offset
            by = np.uint64(factors) + offset
            term = mantissa[of] * alpha_mantissa[by]
            power = np.int32(exponent[of] + alpha_exponent[by])
            mantissa[to], exponent[to] = added(mantissa[to], exponent[to], term, power)  # type: ignore[arg-type]
        done = (1 << size) - 1 - step if backward else step
        mantissa[done], exponent[done] = normalised(mantissa[done], exponent[done])


@kernel
def differentiate(heads: Wide, tails: Wide, size: int, table: Wide, first: int, stop: int) -> None:
    """Overwrite alpha_v(U) with the total's derivative by it, head(U) tail(U + v), for some v."""
    mantissa, exponent = table
    head_mantissa, head_exponent = heads
    tail_mantissa, tail_exponent = tails
    for variable in range(first, stop):
        length = 1 << variable
        for without in range(0, 1 << size, 2 * length):
            start = position(variable, without, size)
            for offset in range(np.uint64(length)):
                to, head = np.uint64(start) + offset, np.uint64(without) + offset
                tail = head + np.uint64(length)
                mantissa[to] = head_mantissa[head] * tail_mantissa[tail]
                power = np.int32(head_exponent[head] + tail_exponent[tail])
                exponent[to] = max(power, np.int32(FLOOR))
