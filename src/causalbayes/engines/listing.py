"""Choosing the parent sets that the exact engine sums over."""

import numpy as np

from causalbayes.common.arrays import Floats, Ints
from causalbayes.common.resources import thread_map
from causalbayes.engines.exact import Solution, require_feasible, solve
from causalbayes.scores.families import Families
from causalbayes.scores.local import LocalScore
from causalbayes.scores.prior import StructurePrior


def fit_exact(score: LocalScore, prior: StructurePrior, threads: int) -> tuple[Families, Solution]:
    """List every parent set that the prior allows, and sum over all DAGs."""
    require_feasible(prior.size, count_orders=prior.count_orders, threads=threads)
    every = np.arange(1 << prior.size)

    def weigh(child: int) -> tuple[Ints, Floats]:
        weights = prior.log_weights(child, every)
        masks = np.flatnonzero(np.isfinite(weights))
        return masks, weights[masks] + score.log_scores(child, masks)

    families = Families(*zip(*thread_map(weigh, range(prior.size), threads), strict=True))
    return families, solve(families, count_orders=prior.count_orders, threads=threads)
