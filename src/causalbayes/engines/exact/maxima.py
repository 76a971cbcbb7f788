"""The heaviest DAG, and how far short of it each order and each parent set falls."""

from functools import cached_property

import numpy as np

from causalbayes.common.arrays import Floats, Ints
from causalbayes.common.resources import thread_map
from causalbayes.engines.exact.families import Families
from causalbayes.engines.exact.order_sums import NO_DAG, SLICE
from causalbayes.errors import KnowledgeError
from causalbayes.kernels.exact.best import spread_maxima, sweep_maxima


def packed[T: (int, Ints)](child: int, masks: T) -> T:
    """Return where sets of the other variables stand in a child's table."""
    return masks >> (child + 1) << child | masks & ((1 << child) - 1)


class Maxima:
    """The tables of `kernels.exact.best` for some families.

    Attributes
    ----------
    top
        (p, 2^(p - 1)): each child's largest log weight within each `packed` set of the others.
    """

    def __init__(self, families: Families, threads: int) -> None:
        self._families, self._size = families, len(families.masks)
        self.top = np.empty((self._size, 1 << (self._size - 1)))

        def fill(child: int) -> None:
            self.top[child] = -np.inf
            self.top[child, packed(child, families.masks[child])] = families.log_weights[child]
            spread_maxima(self.top[child], 0.0, np.inf)

        thread_map(fill, range(self._size), threads)
        self._heads, self._tails = thread_map(self._sweep, (False, True), threads)
        if self._heads[-1] == -np.inf:
            raise KnowledgeError(NO_DAG)

    @cached_property
    def best_dag(self) -> Ints:
        """The parent masks of a DAG with the largest product of weights."""
        parents, left = np.empty(self._size, np.int64), (1 << self._size) - 1

        def ending_in(child: int) -> float:
            return float(self._heads[left ^ 1 << child] + self.top[child, packed(child, left)])

        while left:
            child = max((node for node in range(self._size) if left >> node & 1), key=ending_in)
            left ^= 1 << child
            masks, weights = self._families.masks[child], self._families.log_weights[child]
            parents[child] = masks[np.where(masks & ~left, -np.inf, weights).argmax()]
        return parents

    def others(self, child: int) -> Floats:
        """Return the best log weight of all other variables, by the set that precedes a child.

        The log weight of the heaviest DAG is subtracted.
        """
        shape = (-1, 2, 1 << child)
        joined = self._heads.reshape(shape)[:, 0] + self._tails.reshape(shape)[:, 1]
        joined -= self._heads[-1]
        return joined.ravel()

    def _sweep(self, backward: bool) -> Floats:
        count = 1 << self._size
        best = np.full(count, -np.inf)
        best[-1 if backward else 0] = 0.0
        for start in range(1, count, SLICE):
            stop = min(start + SLICE, count)
            sweep_maxima(self.top.ravel(), self._size, best, backward, start, stop)
        return best
