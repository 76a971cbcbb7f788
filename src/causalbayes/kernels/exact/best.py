"""The heaviest DAG (Silander and Myllymaki 2006): the order sums with maxima for sums.

    top_v(U) = max of log w_v(G) over the listed G within U,
    head(S)  = max over v in S of head(S - v) + top_v(S - v),
    tail(U)  = max over v not in U of top_v(U) + tail(U + v).

The first costs O(p 2^p) a variable, and each of the others O(p 2^p) in all.
"""

import numpy as np

from causalbayes.common.arrays import Floats
from causalbayes.kernels.exact.subset_sums import position
from causalbayes.kernels.jit import kernel


@kernel
def spread_maxima(values: Floats, to_add: float, to_drop: float) -> None:
    """Give each set the best value of any set, less a cost for each member added or dropped.

    `values` is indexed by bit mask. Costs of 0 and infinity give the maxima over subsets, and
    infinity and 0 those over supersets.
    """
    half = 1
    while half < len(values):
        for block in range(0, len(values), 2 * half):
            for offset in range(np.uint64(half)):
                small, large = np.uint64(block) + offset, np.uint64(block + half) + offset
                without, within = values[small], values[large]
                values[small] = max(without, within - to_drop)
                values[large] = max(within, without - to_add)
        half *= 2


@kernel
def sweep_maxima(
    top: Floats, size: int, best: Floats, backward: bool, start: int, stop: int
) -> None:
    """Like `orders.sweep`, for the heads or the tails above; `top` is laid out like alpha."""
    for step in range(start, stop):
        variable = 0
        while not step >> variable & 1:
            variable += 1
        length = 1 << variable
        without = (1 << size) - step - length if backward else step - length
        source = without + length if backward else without
        gains = position(variable, without, size)
        for offset in range(np.uint64(length)):
            to, of = np.uint64(source ^ length) + offset, np.uint64(source) + offset
            best[to] = max(best[to], best[of] + top[np.uint64(gains) + offset])
