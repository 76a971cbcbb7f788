"""The total weight of a graph prior."""

import numpy as np

from causalbayes.engines.exact import solve
from causalbayes.scores.families import Families
from causalbayes.scores.prior import StructurePrior


def log_prior_total(prior: StructurePrior) -> float:
    """Return the log of the sum of the prior weights of all DAGs."""
    weights = [prior.log_weights(child, np.arange(1 << prior.size)) for child in range(prior.size)]
    masks = tuple(np.flatnonzero(np.isfinite(weight)) for weight in weights)
    families = Families(masks, tuple(w[m] for w, m in zip(weights, masks, strict=True)))
    return solve(families, count_orders=prior.count_orders).log_total
