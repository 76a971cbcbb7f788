"""The heaviest DAG (Silander and Myllymaki 2006): the order sums with maxima for sums.

    top_v(U) = max of log w_v(G) over the listed G within U,
    best(S)  = max over v in S of best(S - v) + top_v(S - v).

The first costs O(p 2^p) a variable, and the second O(p 2^p) in all.
"""

import numpy as np

from causalbayes.common.arrays import Floats, Ints
from causalbayes.kernels.exact.subset_sums import position
from causalbayes.kernels.jit import kernel


@kernel
def subset_maxima(masks: Ints, log_weights: Floats, size: int, variable: int, top: Floats) -> None:
    """Fill a variable's part of `top` (p 2^(p - 1)), which is laid out like alpha."""
    first, length = variable << (size - 1), 1 << (size - 1)
    for entry in range(np.uint64(first), np.uint64(first + length)):
        top[entry] = -np.inf
    for family in range(len(masks)):
        top[position(variable, masks[family], size)] = log_weights[family]
    for step in range(1, length):
        # After 2^k entries are complete, they pass to the 2^k that differ in bit k alone.
        run = step & -step
        for offset in range(np.uint64(run)):
            to, of = np.uint64(first + step) + offset, np.uint64(first + step - run) + offset
            top[to] = max(top[to], top[of])


@kernel
def best_sinks(top: Floats, size: int, best: Floats, sink: Ints, start: int, stop: int) -> None:
    """Fill best(S), and the last variable of its order, for the sets `start` to `stop`."""
    for members in range(start, stop):
        highest, last = -np.inf, 0
        for variable in range(size):
            rest = members & ~(1 << variable)
            if rest != members:
                value = best[np.uint64(rest)] + top[np.uint64(position(variable, rest, size))]
                if value > highest:
                    highest, last = value, variable
        best[members], sink[members] = highest, last
