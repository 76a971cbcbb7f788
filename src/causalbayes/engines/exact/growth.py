"""Growing lists of parent sets, where scoring them all would take too long.

To *expand* a set is to score all sets with one parent more or one fewer. Lists grow until

1. the sets that are not expanded hold under `LEFT_OUT` of each child's posterior;
2. the best sets for every order near a plausible one are expanded. A reversed arrow needs new sets
   for two variables at once, which neither variable's posterior would ask for;
3. the best DAG's families gain nothing from two parents more, nor from a search downwards from all
   the variables that could be parents. Parents whose effects cancel only show together.
"""

from functools import partial

import numpy as np

from causalbayes.common.arrays import Bools, Floats, Ints
from causalbayes.common.resources import thread_map
from causalbayes.engines.exact.families import Families, subsets
from causalbayes.engines.exact.maxima import Maxima, packed
from causalbayes.engines.exact.solve import Solution, require_feasible, solve, useful_threads
from causalbayes.kernels.exact.best import spread_maxima
from causalbayes.mechanisms.local import LocalScore
from causalbayes.mechanisms.prior import StructurePrior

LEFT_OUT = 1e-3
# Between sums, the posterior is guessed from maxima. Leaving out this many times less than allowed
# usually makes one sum enough.
_MARGIN = 2.0
_REACH = 24.0  # Orders are explored down to this many nats below the best one.
_MOVE = 11.0  # So are their neighbours, at this many nats for each variable moved past the child.
_NEAR = 1.5  # Sets within this many nats of an order's best are expanded; less for worse orders.
# A table over many parents is too sparse to guide a search downwards, so all small sets are listed.
_SEED_SIZE = 3


class _ScoredSets:
    """One child's scored sets, in ascending order of mask."""

    def __init__(self, score: LocalScore, prior: StructurePrior, child: int) -> None:
        self._score, self._prior, self.child = score, prior, child
        self._required, self._bits = prior.choices(child)
        self._probed: set[tuple[int, int]] = set()
        self.masks, self.log_weights = np.empty(0, np.int64), np.empty(0)
        self.expanded = np.empty(0, bool)
        self._add(self._required | subsets(self._bits, 0 if score.is_linear else _SEED_SIZE))
        self.probe(self._required, -1)

    def expand(self, chosen: Bools) -> bool:
        """Expand some sets; tell whether any was waiting."""
        fresh = chosen & ~self.expanded
        self.expanded |= fresh
        self._add(self.masks[fresh, None] ^ self._bits)
        return bool(fresh.any())

    def probe(self, parents: int, possible: int) -> bool:
        """Look for possible parents that help only together; tell whether any set was new."""
        if (parents, possible) in self._probed:
            return False
        self._probed.add((parents, possible))
        count, bits = len(self.masks), self._bits[self._bits & possible != 0]
        self._add(parents | bits[:, None] | bits)
        # The score alone guides the descent, as it may start above a cap.
        while len(bits):
            whole = self._required | bits.sum()
            scores = self._log_scores(whole ^ np.append(0, bits))
            useless = int((scores[1:] >= scores[0]).sum())
            if not useless and np.bitwise_count(whole) <= self._prior.max_parents:
                break
            bits = bits[np.argsort(-scores[1:], kind="stable")[max(useless // 2, 1) :]]
        return len(self.masks) > count

    def _log_scores(self, masks: Ints) -> Floats:
        """Score sets, and list those that the prior allows."""
        self._add(masks)
        scores = self._prior.log_weights(self.child, masks)
        listed = np.isfinite(scores)
        scores[listed] = self.log_weights[self.masks.searchsorted(masks[listed])] - scores[listed]
        scores[~listed] = self._score.log_scores(self.child, masks[~listed])
        return scores

    def _add(self, masks: Ints) -> None:
        new = np.setdiff1d(masks, self.masks)
        weights = self._prior.log_weights(self.child, new)
        new, weights = new[np.isfinite(weights)], weights[np.isfinite(weights)]
        weights += self._score.log_scores(self.child, new)
        order = np.argsort(np.append(self.masks, new), kind="stable")
        self.masks = np.append(self.masks, new)[order]
        self.log_weights = np.append(self.log_weights, weights)[order]
        self.expanded = np.append(self.expanded, np.zeros(len(new), bool))[order]


def grow(score: LocalScore, prior: StructurePrior, threads: int) -> tuple[Families, Solution]:
    """List the parent sets that matter, and sum over all DAGs on them."""
    lists = thread_map(partial(_ScoredSets, score, prior), range(prior.size), threads)
    while True:
        while _explore(lists, prior, threads):
            pass
        families = _families(lists)
        solution = solve(families, count_orders=prior.count_orders, threads=threads)
        pairs = list(zip(lists, solution.family_probability, strict=True))
        if all(mass[~sets.expanded].sum() <= LEFT_OUT for sets, mass in pairs):
            return families, solution
        thread_map(lambda pair: pair[0].expand(_bulk(*pair)), pairs, threads)


def _families(lists: list[_ScoredSets]) -> Families:
    return Families(tuple(sets.masks for sets in lists), tuple(sets.log_weights for sets in lists))


def _explore(lists: list[_ScoredSets], prior: StructurePrior, threads: int) -> bool:
    """Take one step for all children; tell whether another is needed."""
    listed = sum(len(sets.masks) for sets in lists)
    require_feasible(prior.size, listed, count_orders=prior.count_orders, threads=threads)
    maxima = Maxima(_families(lists), useful_threads(prior.size, threads))
    if any(thread_map(lambda sets: sets.expand(_promising(sets, maxima)), lists, threads)):
        return True
    parents = maxima.best_dag.tolist()

    def probe(sets: _ScoredSets) -> bool:
        return sets.probe(parents[sets.child], ~_descendants(parents, sets.child))

    return any(thread_map(probe, lists, threads))


def _promising(sets: _ScoredSets, maxima: Maxima) -> Bools:
    """Choose the sets that seem to hold mass, and the best ones for orders within reach."""
    places, top = packed(sets.child, sets.masks), maxima.top[sets.child]
    others = maxima.others(sets.child)
    reach = others + top
    spread_maxima(others, np.inf, 0.0)
    guess = np.exp(sets.log_weights + others[places])

    spread_maxima(reach, _MOVE, _MOVE)
    reach *= _NEAR / _REACH
    reach -= np.where(top > -np.inf, top, np.inf)
    spread_maxima(reach, np.inf, 0.0)
    near: Bools = sets.log_weights + reach[places] > -_NEAR
    return near | _bulk(sets, guess / guess.sum())


def _bulk(sets: _ScoredSets, mass: Floats) -> Bools:
    """Choose the likeliest sets, until those that stay unexpanded hold little mass."""
    waiting = np.sort(mass[~sets.expanded])
    return np.asarray(mass >= waiting[waiting.cumsum() > LEFT_OUT / _MARGIN].min(initial=np.inf))


def _descendants(parents: list[int], node: int) -> int:
    found, before = 1 << node, 0
    while found != before:
        before = found
        found |= sum(1 << child for child, mask in enumerate(parents) if mask & before)
    return found
