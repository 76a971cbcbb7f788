"""Choosing the parent sets that the exact engine sums over."""

import math

import numpy as np

from causalbayes.common.arrays import Floats, Ints
from causalbayes.common.resources import thread_map
from causalbayes.engines.exact.families import Families, subsets
from causalbayes.engines.exact.growth import grow
from causalbayes.engines.exact.solve import (
    MAX_VARIABLES,
    Solution,
    estimated_seconds,
    is_feasible,
    require_feasible,
    solve,
)
from causalbayes.kernels.scores.sets import sets_to_masks
from causalbayes.mechanisms.local import LocalScore
from causalbayes.mechanisms.prior import StructurePrior

# All sets are listed under a small cap, or if that should beat this time or growing the lists.
_SCORING_SECONDS = 0.1
_SMALL_CAP = 4
_MOST_FAMILIES = 5e7
# `all_log_scores` is about this much faster a set than `log_scores`, if the score is cheap.
_WALK_GAIN = 8
_THREADED_SECONDS = 0.01
_SLICE = 1 << 14


def fit_exact(score: LocalScore, prior: StructurePrior, threads: int) -> tuple[Families, Solution]:
    """Sum over all DAGs: on all parent sets that the prior allows, or else on those that matter."""
    require_feasible(prior.size, count_orders=prior.count_orders, threads=threads)
    count, seconds, is_complete = _plan(score, prior)
    require_feasible(prior.size, count, count_orders=prior.count_orders, threads=threads)
    if not is_complete:
        return grow(score, prior, threads)
    if score.listed is None:
        families = list_families(score, prior, threads if seconds > _THREADED_SECONDS else 1)
    else:
        sets, weights = zip(*score.weigh_listed(prior), strict=True)
        families = Families(tuple(map(sets_to_masks, sets)), weights)
    return families, solve(families, count_orders=prior.count_orders, threads=threads)


def exact_seconds(score: LocalScore, prior: StructurePrior, threads: int) -> float:
    """Return a rough time for `fit_exact`, without running it; infinite if it would be refused."""
    if prior.size > MAX_VARIABLES:
        return math.inf
    count, seconds, _ = _plan(score, prior)
    if not is_feasible(prior.size, count, count_orders=prior.count_orders, threads=threads):
        return math.inf
    solving = estimated_seconds(prior.size, count, count_orders=prior.count_orders, threads=threads)
    return seconds / min(threads, prior.size) + solving


def list_families(score: LocalScore | None, prior: StructurePrior, threads: int) -> Families:
    """Weigh every parent set that the prior allows; with no score, by the prior alone."""
    counts = prior.set_counts

    def weigh(child: int) -> tuple[Ints, Floats]:
        candidates = np.flatnonzero(prior.permitted[:, child])
        if score and score.is_cheap and 1 << len(candidates) <= _WALK_GAIN * counts[child]:
            masks = subsets(1 << candidates, len(candidates))
            weights = prior.log_weights(child, masks) + score.all_log_scores(child, candidates)
            kept = slice(None) if len(masks) == counts[child] else np.isfinite(weights)
            return masks[kept], weights[kept]
        required, bits = prior.choices(child)
        masks = required | subsets(bits, prior.max_parents - required.bit_count())
        weights = prior.log_weights(child, masks)
        if score:
            for start in range(0, len(masks), _SLICE):
                weights[start : start + _SLICE] += score.log_scores(child, masks[start:][:_SLICE])
        return masks, weights

    return Families(*zip(*thread_map(weigh, range(prior.size), threads), strict=True))


def _plan(score: LocalScore, prior: StructurePrior) -> tuple[float, float, bool]:
    """Return the number of sets to list, the time for it, and whether those are all.

    Only the problem's shape decides, so that all machines give the same answer.
    """
    if score.listed is not None:
        return sum(map(len, score.listed)), 0.0, True
    size, count = prior.size, sum(prior.set_counts)
    seconds = count * score.seconds_per_family
    grown = min(count, 4.0 * size**3)  # As measured on graphs of mean degree 2 to 4.
    growing = grown * score.seconds_per_family + 3e-7 * size * 2.0**size
    is_quick = seconds <= max(_SCORING_SECONDS, growing) or prior.max_parents <= _SMALL_CAP
    if is_quick and count <= _MOST_FAMILIES:
        return count, seconds, True
    return grown, growing, False
