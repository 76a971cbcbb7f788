"""Running the exact engine on a score that averages over several components."""

from dataclasses import replace

import numpy as np

from causalbayes.common.arrays import softmax
from causalbayes.engines.exact.families import Families
from causalbayes.engines.exact.listing import fit_exact
from causalbayes.engines.exact.result import ExactGraphs
from causalbayes.engines.exact.solve import Solution, solve
from causalbayes.mechanisms.base import BoundScore
from causalbayes.mechanisms.local import LocalScore
from causalbayes.mechanisms.prior import StructurePrior

_BORROWED, _LIKELY = 1e-5, 0.01  # A parent set's mass, relative to the child's likeliest set.
_MAJOR = 0.05  # A component with this share of the posterior gets parent sets of its own.
_NEGLIGIBLE = 25.0  # In nats, below the best component, before any change of graph.

type Solved = tuple[Families, Solution]


def exact_graphs(score: BoundScore, prior: StructurePrior, threads: int) -> ExactGraphs:
    """Sum over all DAGs and over the score's components.

    Neighbouring values of tau favour nearly the same parent sets, so each component first borrows
    those of the leading one. Whichever then holds real mass is fitted in full, and lends in turn.
    """
    fits: dict[int, Solved] = {}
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
    return replace(ExactGraphs.mix(fits, score.log_priors, prior.count_orders), threads=threads)


def _borrow(
    lender: Solved, score: LocalScore, prior: StructurePrior, floor: float, threads: int
) -> Solved | None:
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
