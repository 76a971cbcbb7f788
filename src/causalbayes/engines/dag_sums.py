"""The sums in which each DAG counts once, shared out among threads."""

import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from causalbayes.common.arrays import Floats, Ints
from causalbayes.common.resources import thread_map
from causalbayes.kernels.exact.sinks import Sheet, fill_sheet, pull_outside, push_inside
from causalbayes.kernels.exact.subset_sums import position
from causalbayes.kernels.exact.terms import Bounds, Products, plan_sheet
from causalbayes.kernels.exact.wide import LOG_TWO, Wide

# Each worker holds a sheet and a vector of partial sums, so their number is limited.
MAX_WORKERS = 8
# A term is left out if its DAGs have a posterior probability under 2 ** -_CUT_BITS.
_CUT_BITS = 54
# Terms that a thread may have to sum between two chances to hear Ctrl-C.
_SLICE_TERMS = 3e9
# Rows whose length is a power of two would all fall on the same cache lines.
_PADDING = 8


class _Worker:
    """One thread's working memory."""

    def __init__(self, alpha: Wide, size: int, low_bits: int) -> None:
        rows, lanes = 1 << low_bits, 1 << (size - low_bits)
        self.alpha = alpha
        self.factors = Wide.empty(size)
        self.found, self.lanes = Products.allocate(max(rows, lanes)), Products.allocate(lanes)
        self.lane_of, self.row_start = np.empty(lanes, np.int64), np.empty(rows, np.int64)
        self.cells = Wide.empty(rows * (lanes + _PADDING))
        self.sums = (np.empty(lanes), np.empty(rows), np.empty(size))
        self.pushed = np.zeros(1 << size)

    def prepare(
        self, bounds: Bounds, group: int, source: Wide, with_values: bool
    ) -> tuple[Wide, Bounds, Sheet, Wide, Products, Products]:
        """Lay out a group's sheet, and return the arguments that both passes start with."""
        room = (self.factors, self.found, self.lanes)
        self.lane_of.fill(-1)
        self.row_start.fill(0)
        width = plan_sheet(self.alpha, bounds, group, *room, self.lane_of, self.row_start)
        rows = self.row_start.nonzero()[0]
        stride = (math.ceil(width / _PADDING) | 1) * _PADDING
        self.row_start[rows] = np.arange(len(rows)) * stride
        sheet = Sheet(group, width, rows, self.row_start, *self.cells)
        fill_sheet(sheet, self.lanes.members, group << bounds.low_bits, source, with_values)
        return self.alpha, bounds, sheet, *room


class DagSums:
    """The two passes of `kernels.exact.sinks` over one table alpha."""

    def __init__(self, alpha: Wide, heads: Wide, tails: Wide, size: int, threads: int) -> None:
        low_bits = min(size, size // 2 + 1)
        cut = _cut(_log_of_one_order(alpha, tails, size))
        self._bounds = Bounds(size, low_bits, cut, heads.exponent, tails.exponent)
        self._workers = [_Worker(alpha, size, low_bits) for _ in range(min(threads, MAX_WORKERS))]

    def inside(self) -> Wide:
        """Return the weight of all DAGs on each set."""
        bounds = self._bounds
        inside = Wide(np.zeros(1 << bounds.size), bounds.head)
        inside.mantissa[0] = 1.0

        def push(worker: _Worker, group: int) -> None:
            part = slice(group << bounds.low_bits, (group + 1) << bounds.low_bits)
            for other in self._workers:
                inside.mantissa[part] += other.pushed[part]
            arguments = worker.prepare(bounds, group, inside, False)
            push_inside(*arguments, inside.mantissa, worker.pushed)

        self._run(push, list(self._batches()))
        return inside

    def outside(self, inside: Wide | None = None) -> Wide:
        """Return the weight of all ways to complete each set to a DAG.

        Given `inside`, also overwrite alpha with the derivatives of the total by it.
        """
        bounds, factor = self._bounds, np.empty(0)
        if inside is not None:
            bounds, factor = bounds._replace(cut=_cut(float(inside.logs(-1)))), inside.mantissa
        outside = Wide(np.zeros(1 << bounds.size), bounds.tail)
        outside.mantissa[-1] = 1.0

        def pull(worker: _Worker, group: int) -> None:
            arguments = worker.prepare(bounds, group, outside, True)
            pull_outside(*arguments, worker.sums, factor, outside.mantissa)

        self._run(pull, list(self._batches())[::-1])
        return outside

    def _batches(self) -> Iterator[Ints]:
        """Yield groups by rising size; those of one size do not depend on each other."""
        high_bits = self._bounds.size - self._bounds.low_bits
        sizes = np.bitwise_count(np.arange(1 << high_bits))
        for size in range(high_bits + 1):
            groups = np.flatnonzero(sizes == size)
            terms = 3**self._bounds.low_bits << (high_bits - size)
            length = len(self._workers) * math.ceil(_SLICE_TERMS / terms)
            yield from (groups[start : start + length] for start in range(0, len(groups), length))

    def _run(self, job: Callable[[_Worker, int], None], batches: list[Ints]) -> None:
        """Deal the groups out in a fixed way, so that a second run rounds as the first did."""
        count = len(self._workers)

        def share(groups: Ints, index: int) -> None:
            for group in groups[index::count].tolist():
                job(self._workers[index], group)

        for groups in batches:
            thread_map(partial(share, groups), range(count), count)


def _cut(log_total: float) -> int:
    # The bounds leave out the mantissas of a head and a tail, each under 2.
    return math.floor(log_total / LOG_TWO) - _CUT_BITS - 2


def _log_of_one_order(alpha: Wide, tails: Wide, size: int) -> float:
    """Return the log weight of the DAGs that fit one likely order: a lower bound on the total."""
    placed, total = 0, 0.0
    for _ in range(size):
        free = np.flatnonzero(~placed >> np.arange(size) & 1)
        steps: Floats = alpha.logs(position.py_func(free, placed, size))  # type: ignore[attr-defined]
        choice = np.argmax(steps + tails.logs(placed | 1 << free))
        placed, total = placed | 1 << int(free[choice]), total + float(steps[choice])
    return total
