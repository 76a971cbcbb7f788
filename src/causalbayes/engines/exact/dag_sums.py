"""The sums in which each DAG counts once, shared out among threads."""

from collections.abc import Callable
from functools import partial

import numpy as np

from causalbayes.common.arrays import Floats, Ints
from causalbayes.common.resources import thread_map
from causalbayes.engines.exact.families import Families
from causalbayes.kernels.exact.sinks import pull_outside, push_inside, weigh_one_order
from causalbayes.kernels.exact.terms import Split, Terms
from causalbayes.kernels.exact.wide import LOG_TWO, Wide

# Each worker holds a vector of partial sums, so their number is limited.
MAX_WORKERS = 8
# A term is left out if its DAGs have a smaller posterior probability.
_CUT = 2.0**-46
# Up to this many variables make one group, in the order given.
_ONE_GROUP = 9
# The most low variables, and the fewest for which sharing an exponent pays.
_LOW_BITS, _FEWEST_FLAT = 8, 4
# A group's sums can share one exponent if they differ by at most this many powers of two. A float
# reaches 1,022 of them below 1, and a factor of up to p! must fit as well.
_FLAT_SPAN = 800
# The most terms in one call of a kernel, so that Ctrl-C acts soon.
_SLICE_TERMS = 2e9


def loosest_first(families: Families) -> Ints | None:
    """Order the variables by how little they gain from parents; None where it would not pay.

    Loose variables make the most terms, and terms are cheapest along the low bits.
    """
    if len(families.masks) <= _ONE_GROUP:
        return None
    pairs = zip(families.masks, families.log_weights, strict=True)
    gains = [weights.max() - weights[masks == 0].max(initial=-np.inf) for masks, weights in pairs]
    return np.argsort(gains, kind="stable")


class DagSums:
    """The two passes of `kernels.exact.sinks` over one table alpha."""

    def __init__(self, alpha: Wide, tails: Wide, size: int, threads: int) -> None:
        flat_bits = _flat_bits(alpha, size) if size > _ONE_GROUP else 0
        low_bits = flat_bits or (_LOW_BITS if size > _ONE_GROUP else size)
        cut = _CUT * weigh_one_order(alpha, tails, size)
        self._split = Split(size, low_bits, flat_bits > 0, cut)
        self._alpha, self._given = alpha, tails
        self._tails = tails
        if flat_bits:
            self._tails = tails.in_units(tails.exponent[:: 1 << low_bits].repeat(1 << low_bits))
        self._scratch = [
            (Terms.allocate(size - low_bits), Terms.allocate(low_bits))
            for _ in range(min(threads, MAX_WORKERS))
        ]
        self._batches = _batches(size - low_bits, low_bits, len(self._scratch))

    def differentiate(self) -> float:
        """Overwrite alpha with the total's derivatives by it, and return the total's log."""
        pushed = np.zeros((len(self._scratch), 1 << self._split.size))
        pushed[0, 0] = 1.0

        def push(worker: int, groups: Ints) -> None:
            scratch = self._scratch[worker]
            push_inside(self._alpha, self._tails, self._split, groups, *scratch, pushed, worker)

        self._run(push, self._batches)
        total = float(pushed[0, -1] * self._tails.mantissa[-1])
        self._pull(pushed[0], self._split._replace(cut=_CUT * total), True)
        return float(np.log(total) + LOG_TWO * self._tails.exponent[0])

    def outside(self, heads: Wide) -> Wide:
        """Return the weight of all ways to complete each set to a DAG."""
        units = self._tails.exponent
        outside = self._pull(heads.in_units(units[0] - units).mantissa, self._split, False)
        return Wide(outside, units).in_units(self._given.exponent)

    def _pull(self, inside: Floats, split: Split, differentiate: bool) -> Floats:
        outside = np.zeros(len(inside))
        outside[-1] = self._tails.mantissa[-1]

        def pull(worker: int, groups: Ints) -> None:
            tables = (self._alpha, self._tails, split, groups, *self._scratch[worker])
            pull_outside(*tables, inside, outside, np.empty(split.size), differentiate)

        self._run(pull, [groups[::-1] for groups in self._batches[::-1]])
        return outside

    def _run(self, job: Callable[[int, Ints], None], batches: list[Ints]) -> None:
        """Deal the groups out in a fixed way, so that a second run rounds as the first did."""
        count = len(self._scratch)

        def share(groups: Ints, worker: int) -> None:
            job(worker, groups[worker::count].copy())

        for groups in batches:
            thread_map(partial(share, groups), range(count), count)


def _flat_bits(alpha: Wide, size: int) -> int:
    """Return how many low variables can share an exponent; 0 if too few to pay.

    tail(U) / tail(U + v) lies between alpha_v(nothing) and p alpha_v(everything).
    """
    starts = np.arange(_LOW_BITS + 1) << (size - 1)
    spans = (alpha.logs(starts[1:] - 1) - alpha.logs(starts[:-1]) + np.log(size)) / LOG_TWO
    count = int((spans.cumsum() <= _FLAT_SPAN).sum())
    return count if count >= _FEWEST_FLAT else 0


def _batches(high_bits: int, low_bits: int, workers: int) -> list[Ints]:
    """Batch the groups, subsets first. With several workers, no batch holds a set and a subset."""
    groups = np.arange(1 << high_bits)
    if not high_bits:
        return [groups]
    sizes = np.bitwise_count(groups).astype(np.int64)
    stages = [groups[sizes == size] for size in range(high_bits + 1)] if workers > 1 else [groups]
    batches = []
    for stage in stages:
        slices = (3**low_bits << (high_bits - sizes[stage])).cumsum() // (workers * _SLICE_TERMS)
        batches += np.split(stage, np.flatnonzero(np.diff(slices)) + 1)
    return batches
