"""Learning, from searches and earlier draws, where the moves of the next round should be tried."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from causalbayes.common.arrays import Floats, Ints
from causalbayes.engines.mcmc.batch_means import EdgeErrors
from causalbayes.engines.mcmc.draws import Draws
from causalbayes.engines.mcmc.problem import Parents, Problem, as_lists, as_packed
from causalbayes.engines.mcmc.search import Change
from causalbayes.kernels.sampler import sweeps
from causalbayes.kernels.sampler.blocks import LARGEST_BLOCK

_FOUND, _SEEN = 40, 40  # The most sets that a variable's list takes from searches and from draws.
_COMMON = 0.002  # The share of the draws that a set must be in.
_TABLE_WIDTH = 64  # Entries in each variable's table of hints or of links.
_FEWEST_VISITS = 16  # A sweep over fewer variables than this visits each several times.
_MOVES_PER_VISIT = {
    sweeps.EDIT: 1.5,
    sweeps.REVERSE: 2.0,
    sweeps.TOGGLE: 2.0,
    sweeps.GROWN_BLOCK: 0.25,
    sweeps.KNOWN_BLOCK: 0.1,
}
_BLOCK_SIZES = np.repeat([1, 2, 3, 4, 5, 6, 7, 8, 10], [3, 3, 3, 3, 3, 3, 2, 2, 1])
_COST_PER_MEMBER = 1.25  # Each further member makes a block this many times less often tried.


class Planner:
    """Remembers the parent sets and blocks by which local optima differ, and their promise."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._sets: list[dict[Parents, float]] = [{} for _ in range(problem.size)]
        self._blocks: dict[Parents, float] = {}
        self._attention = np.full(problem.size, 1 / problem.size)

    def note(self, changes: Iterable[Change]) -> None:
        """Take in steps between local optima. Those that change the weight least count most."""
        for gain, nodes, sets in changes:
            promise = math.exp(-abs(gain) / 4)
            for node, parents in zip(nodes, sets, strict=True):
                self._sets[node][parents] = self._sets[node].get(parents, 0.0) + promise
            if 1 < len(nodes) <= LARGEST_BLOCK:
                self._blocks[nodes] = max(self._blocks.get(nodes, 0.0), promise)

    def note_rivals(self, dags: Sequence[Sequence[Parents]]) -> None:
        """Take in the ways in which the DAGs differ."""
        for first, second in zip(dags, [*dags[1:], dags[0]], strict=True):
            for nodes in _differences(first, second):
                self.note(Change(0.0, nodes, [dag[v] for v in nodes]) for dag in (first, second))

    def plan(
        self, dags: Sequence[Sequence[Parents]], draws: Draws | None, errors: EdgeErrors | None
    ) -> sweeps.MovePlan:
        """Plan a round for chains that stand at these DAGs."""
        problem, size = self._problem, self._problem.size
        sets = self._lists(dags, draws)
        lists = as_lists(sets, len(problem.scores))
        # The share of a child's listed sets that hold each parent, as (child, parent).
        counts = np.diff(lists.starts)
        listed, place = np.nonzero(np.arange(lists.sets.shape[1] - 1) < lists.sets[:, :1])
        cells = np.repeat(np.arange(size), counts)[listed] * size + lists.sets[listed, place + 1]
        share = np.bincount(cells, minlength=size**2).reshape(size, size) / counts[:, None]
        # Toggles favour doubtful parents, and blocks grow along edges in doubt both ways round.
        # These weights affect only the speed of mixing, never the stationary distribution.
        doubt = np.sqrt(share * (1 - share))
        links = np.sqrt(doubt * doubt.T) + 0.1 * (doubt + doubt.T)
        if errors is not None:
            doubt = 0.3 * doubt + np.sqrt(errors.probability * (1 - errors.probability)).T ** 1.5
            links += errors.error / errors.error.max(initial=1e-9) * (links > 0)
            links = links + links.T
            self._attend(np.maximum(errors.error.max(axis=0), errors.error.max(axis=1)))
        blocks = list(self._blocks) or [(0,)]
        weights = [
            self._blocks.get(nodes, 1.0) / _COST_PER_MEMBER ** len(nodes) for nodes in blocks
        ]
        packed = as_packed(blocks)
        inside = np.arange(packed.shape[1] - 1) < packed[:, :1]
        weights = weights * (self._attention[packed[:, 1:]] * inside).sum(axis=1)
        return sweeps.MovePlan(
            self._moves(),
            _repeated(self._attention, 16 * size),
            _repeated_by_variable(doubt),
            _repeated_by_variable(links),
            _BLOCK_SIZES,
            packed[_repeated(weights, 4 * len(packed))],
            lists,
            problem.complete,
        )

    def _lists(self, dags: Sequence[Sequence[Parents]], draws: Draws | None) -> list[list[Parents]]:
        seen: list[dict[Parents, None]] = [{} for _ in self._sets]
        if draws is not None:
            shares = draws.shares()
            common = np.flatnonzero(shares >= _COMMON)
            common = common[np.argsort(-shares[common], kind="stable")]
            for child, parents in zip(
                draws.child[common].tolist(), draws.parents(common), strict=True
            ):
                if len(seen[child]) < _SEEN:
                    seen[child][parents] = None
        found = [sorted(sets, key=sets.__getitem__, reverse=True)[:_FOUND] for sets in self._sets]
        return [
            list(dict.fromkeys(itertools.chain(*sources)))
            for sources in zip(seen, found, zip(*dags, strict=True), strict=True)
        ]

    def _attend(self, errors: Floats) -> None:
        """Move effort towards the variables whose edges have the largest errors."""
        need = self._attention * errors**2 + 1e-12
        self._attention = 0.25 / len(need) + 0.35 * self._attention + 0.4 * need / need.sum()

    def _moves(self) -> Ints:
        """Spread the kinds of move evenly over a sweep."""
        problem, visits = self._problem, max(self._problem.size, _FEWEST_VISITS)
        counts = {move: math.ceil(rate * visits) for move, rate in _MOVES_PER_VISIT.items()}
        if not problem.scores[0].is_cheap:  # Edits are the moves that miss the memo.
            counts[sweeps.EDIT] //= 3
        if len(problem.complete.sets):
            counts[sweeps.COMPLETE_BLOCK] = math.ceil(0.05 * visits)
        if problem.prior.count_orders:
            counts[sweeps.RETIME] = 2 * visits
        if len(problem.scores) > 1:
            counts[sweeps.COMPONENT] = 1
        times = np.concatenate(
            [(np.arange(count) + 0.5) / max(count, 1) for count in counts.values()]
        )
        return np.repeat(list(counts), list(counts.values()))[np.argsort(times, kind="stable")]


def _differences(first: Sequence[Parents], second: Sequence[Parents]) -> Iterator[Parents]:
    """Group the variables whose parents differ, joining those with a disputed edge between."""
    disputed = {
        v: set(a) ^ set(b) for v, (a, b) in enumerate(zip(first, second, strict=True)) if a != b
    }
    groups = {node: {node} for node in disputed}
    for node, parents in disputed.items():
        for parent in parents & disputed.keys():
            joined = groups[node] | groups[parent]
            groups.update(dict.fromkeys(joined, joined))
    return iter(dict.fromkeys(tuple(sorted(group)) for group in groups.values()))


def _repeated(weights: Floats, count: int) -> Ints:
    """List positions, each about in proportion to its weight."""
    totals = np.cumsum(weights)
    return np.asarray(np.searchsorted(totals, (np.arange(count) + 0.5) / count * totals[-1]))


def _repeated_by_variable(weights: Floats) -> Ints:
    """Apply `_repeated` to each row of a square matrix. A row of zeros lists its own variable."""
    weights = weights + np.diag(~weights.any(axis=1))
    return np.array([_repeated(row, _TABLE_WIDTH) for row in weights])
