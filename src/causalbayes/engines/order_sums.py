"""The tables that the exact engine shares between priors, and the sums over orders."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from causalbayes.common.arrays import Floats, Ints
from causalbayes.common.resources import thread_map
from causalbayes.errors import InputError, KnowledgeError
from causalbayes.kernels.exact import orders, subset_sums
from causalbayes.kernels.exact.subset_sums import Lists
from causalbayes.kernels.exact.wide import FLOOR, LOG_TWO, Wide, clear
from causalbayes.scores.families import Families

# Subsets in one call of a kernel: a fraction of a second, so that Ctrl-C is heard.
SLICE = 1 << 21
NO_DAG = (
    "No acyclic graph can be made from the allowed parent sets. "
    "Allow more sets, such as the empty one, or require fewer edges."
)


@dataclass(frozen=True, eq=False)
class Weights:
    """Families in the kernels' form, each variable's weights divided by their largest.

    Attributes
    ----------
    lists
        The sets of each variable, in ascending order of mask.
    origin
        Where each entry of `lists` stood among the given families, taken end to end.
    log_scale
        The log of the product of the divisors.
    """

    lists: Lists
    origin: Ints
    log_scale: float

    @classmethod
    def of(cls, families: Families, threads: int) -> Self:
        """Sort and convert families."""
        starts = np.cumsum([0, *map(len, families.masks)])
        masks, origin = np.empty((2, starts[-1]), np.int64)
        weights = Wide.empty(starts[-1])

        def convert(variable: int) -> float:
            part = slice(starts[variable], starts[variable + 1])
            order = np.argsort(families.masks[variable], kind="stable")
            logs = families.log_weights[variable][order]
            masks[part], origin[part] = families.masks[variable][order], order + part.start
            largest = float(logs.max())
            weights.mantissa[part], weights.exponent[part] = Wide.from_logs(logs - largest)
            return largest

        log_scale = math.fsum(thread_map(convert, range(len(starts) - 1), threads))
        return cls(Lists(starts, masks, *weights), origin, log_scale)

    @property
    def size(self) -> int:
        """The number of variables."""
        return len(self.lists.starts) - 1


def sum_subsets(weights: Weights, threads: int, out: Wide | None = None) -> Wide:
    """Return the table alpha: each variable's total weight within each set of the others."""
    length = 1 << (weights.size - 1)
    alpha = Wide.empty(weights.size * length) if out is None else out

    def fill(variable: int) -> None:
        clear(alpha, variable * length, (variable + 1) * length)
        subset_sums.place_weights(weights.lists, variable, alpha)
        subset_sums.transform(weights.lists, variable, alpha, False)

    thread_map(fill, range(weights.size), threads)
    return alpha


def sum_orders(alpha: Wide, size: int, threads: int) -> tuple[Wide, Wide]:
    """Return the weights of all heads and of all tails of orders, by set."""
    count = 1 << size

    def run(backward: bool) -> Wide:
        sums = Wide.empty(count)
        clear(sums, 0, count)
        first = count - 1 if backward else 0
        sums.mantissa[first], sums.exponent[first] = 1.0, 0
        for start in range(1, count, SLICE):
            orders.sweep(alpha, size, sums, backward, start, min(start + SLICE, count))
        return sums

    heads, tails = thread_map(run, (False, True), threads)
    if tails.mantissa[0] == 0.0:
        raise KnowledgeError(NO_DAG)
    if tails.exponent[0] < FLOOR // 2:
        raise InputError(
            f"Every DAG scores over {-FLOOR // 2 * LOG_TWO:.0e} nats below the variables' best "
            "parent sets, which is past the exact engine's range. Use fewer rows or smaller scores."
        )
    return heads, tails


def probabilities(
    weights: Weights, table: Wide, scale: int, threads: int, ends: tuple[Wide, Wide] | None = None
) -> tuple[Floats, Floats]:
    """Return the probability of each entry of the lists, and of each edge (cause, effect).

    The table, which is used up, holds the derivatives of a total near 2 ** scale by alpha. Given
    the heads and tails as `ends`, it is first filled with those of the sum over orders.
    """
    lists, size = weights.lists, weights.size
    probability, edges = np.empty(len(lists.masks)), np.empty((size, size))

    def read(variable: int) -> None:
        if ends is not None:
            orders.differentiate(*ends, size, variable, table)
        subset_sums.transform(lists, variable, table, True)
        # Threads that added into neighbouring columns of `edges` would fight over cache lines.
        parents = np.zeros(size)
        subset_sums.read_probabilities(lists, variable, table, scale, probability, parents)
        edges[:, variable] = parents

    thread_map(read, range(size), threads)
    return probability, edges
