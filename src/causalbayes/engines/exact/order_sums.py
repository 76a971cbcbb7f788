"""The tables that the exact engine shares between priors, and the sums over orders."""

import math
from collections.abc import Callable
from itertools import accumulate

import numpy as np

from causalbayes.common.arrays import Floats
from causalbayes.common.resources import thread_map
from causalbayes.engines.exact.families import Families
from causalbayes.errors import KnowledgeError, TooLargeError
from causalbayes.kernels.exact import orders, subset_sums
from causalbayes.kernels.exact.subset_sums import FamilyWeights
from causalbayes.kernels.exact.wide import FLOOR, LOG_TWO, Wide

# Subsets in one call of a kernel: a fraction of a second, so that Ctrl-C acts soon.
SLICE = 1 << 21
# With fewer variables, starting threads takes longer than the work.
THREADED_FROM = 15
NO_DAG = (
    "No acyclic graph can be made from the allowed parent sets. "
    "Allow more sets, such as the empty one, or require fewer edges."
)


class Table:
    """Families in the kernels' form, and their table of `kernels.exact.subset_sums`.

    Attributes
    ----------
    lists, log_scale
        The weights, each variable's divided by their largest, and the log of all those divisors.
    values
        alpha at first; later, the derivatives of the total by it.
    """

    def __init__(self, families: Families, threads: int) -> None:
        self.size, self._threads = len(families.masks), threads
        self._log_weights = families.log_weights
        starts = np.array([0, *accumulate(map(len, families.masks))])
        self.lists = FamilyWeights(
            starts,
            np.concatenate(families.masks),
            np.concatenate(families.log_weights),
            np.empty(starts[-1], np.int32),
        )
        largest = np.empty(self.size)
        self._by_variable(subset_sums.widen, self.lists, largest)
        self.log_scale = math.fsum(largest.tolist())
        self.values = Wide.empty(self.size << (self.size - 1))
        self._used = np.zeros(len(self.values.mantissa), bool)
        self.sum_subsets()

    def sum_subsets(self) -> None:
        """Fill the table with alpha."""
        self._by_variable(subset_sums.sum_over_subsets, self.lists, self.values, self._used)

    def sum_orders(self) -> tuple[Wide, Wide]:
        """Return the weights of all heads and of all tails of orders, by set."""
        heads, tails = thread_map(self._sweep, (False, True), self._threads)
        return heads, tails

    def sum_tails(self) -> Wide:
        """Return the tails alone."""
        return self._sweep(True)

    def differentiate(self, heads: Wide, tails: Wide) -> None:
        """Fill the table with the derivatives of the sum over orders."""
        self._by_variable(orders.differentiate, heads, tails, self.size, self.values)

    def probabilities(self, tails: Wide) -> tuple[Floats, Floats]:
        """Turn the derivatives into each listed set's probability, and each edge's."""
        listed, parents = np.empty(len(self.lists.masks)), np.zeros((self.size, self.size))
        tables = (self.lists, self.values, self._used, int(tails.exponent[0]))
        self._by_variable(subset_sums.read_probabilities, *tables, listed, parents)
        return listed, parents.T.copy()

    def _sweep(self, backward: bool) -> Wide:
        count = 1 << self.size
        sums = Wide.empty(count)
        for start in range(1, count, SLICE):
            orders.sweep(self.values, self.size, sums, backward, start, min(start + SLICE, count))
        whole = 0 if backward else -1
        empty = sums.mantissa[whole] == 0.0
        # A weight below the floor counts as zero, though its set is allowed.
        if empty and all(np.ptp(w) < -FLOOR * LOG_TWO for w in self._log_weights if len(w)):
            raise KnowledgeError(NO_DAG)
        if empty or sums.exponent[whole] < FLOOR // 2:
            raise TooLargeError(
                f"Every DAG scores over {-FLOOR // 2 * LOG_TWO:.0e} nats below the variables' best "
                "parent sets, which is past the exact engine's range.",
                code="past_exact_range",
                remedy='Use method="mcmc", or fewer rows.',
            )
        return sums

    def _by_variable(self, kernel: Callable[..., None], *arguments: object) -> None:
        if self.size < THREADED_FROM:
            kernel(*arguments, 0, self.size)
        else:
            thread_map(lambda v: kernel(*arguments, v, v + 1), range(self.size), self._threads)
