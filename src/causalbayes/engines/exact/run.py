"""Running the exact engine on a score that averages over several components, or on a table."""

import numpy as np

from causalbayes.common.arrays import softmax
from causalbayes.engines.exact.families import Families
from causalbayes.engines.exact.listing import fit_exact
from causalbayes.engines.exact.result import ExactGraphs
from causalbayes.engines.exact.solve import Solution, solve
from causalbayes.kernels.scores.sets import sets_to_masks
from causalbayes.mechanisms.base import BoundScore
from causalbayes.mechanisms.local import LocalScore
from causalbayes.mechanisms.prior import StructurePrior
from causalbayes.mechanisms.table.score import ScoreTable

_BORROWED, _LIKELY = 1e-5, 0.01  # A parent set's mass, relative to the child's likeliest set.
_MAJOR = 0.05  # A component with this share of the posterior gets parent sets of its own.
_NEGLIGIBLE = 25.0  # In nats, below the best component, before any change of graph.

type Fit = tuple[Families, Solution]


def exact_graphs(score: BoundScore, prior: StructurePrior, threads: int) -> ExactGraphs:
    """Sum over all DAGs and over the score's components.

    Neighbouring values of tau favour nearly the same parent sets, so each component first borrows
    those of the leading one. Whichever then holds real mass is fitted in full, and lends in turn.
    """
    fits: dict[int, Fit] = {}
    finished: set[int] = set()
    totals = np.full(len(score.log_priors), -np.inf)
    leader: int | None = 0
    while leader is not None:
        fits[leader] = lender = fit_exact(score.component(leader), prior, threads)
        totals[leader] = score.log_priors[leader] + lender[1].log_total
        finished.add(leader)
        if totals[leader] >= totals.max():
            for index in set(range(len(totals))) - finished:
                floor = totals.max() - score.log_priors[index] - _NEGLIGIBLE
                if fit := _borrow(lender, score.component(index), prior, floor, threads):
                    fits[index], totals[index] = fit, score.log_priors[index] + fit[1].log_total
        shares = softmax(totals)
        waiting = [index for index in fits.keys() - finished if shares[index] > _MAJOR]
        leader = max(waiting, key=totals.__getitem__, default=None)
    return ExactGraphs.mix(fits, score.log_priors, prior.count_orders)


def table_graphs(table: ScoreTable, prior: StructurePrior, threads: int) -> ExactGraphs:
    """Sum over all DAGs that a table lists."""
    sets, weights = zip(*table.weighted(prior), strict=True)
    families = Families(tuple(map(sets_to_masks, sets)), weights)
    solution = solve(families, count_orders=prior.count_orders, threads=threads)
    return ExactGraphs.mix({0: (families, solution)}, np.zeros(1), prior.count_orders)


def _borrow(
    lender: Fit, score: LocalScore, prior: StructurePrior, floor: float, threads: int
) -> Fit | None:
    """Solve a component on another's likely parent sets, unless its total must be below `floor`."""
    families, solution = lender
    masks, weights, ceiling = [], [], solution.log_total
    for child, probability in enumerate(solution.family_probability):
        listed, relative = families.masks[child], probability / probability.max()
        # Wider offsets make some parents needless, so the likeliest sets also come one short.
        shorter = listed[relative >= _LIKELY, None] & ~(1 << np.arange(prior.size))
        kept = (relative >= _BORROWED) | np.isin(listed, shorter)
        masks.append(listed[kept])
        weights.append(score.log_scores(child, masks[-1]) + prior.log_weights(child, masks[-1]))
        gains = weights[-1] - families.log_weights[child][kept]
        ceiling += gains[relative[kept] >= _BORROWED].max()
    if ceiling < floor:
        return None
    borrowed = Families(tuple(masks), tuple(weights))
    return borrowed, solve(borrowed, count_orders=prior.count_orders, threads=threads)
