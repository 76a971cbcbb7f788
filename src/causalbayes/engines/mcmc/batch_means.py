"""How far each edge's probability can be trusted, from batch means of its indicator."""

from typing import NamedTuple

import numpy as np

from causalbayes.common.arrays import Floats
from causalbayes.engines.mcmc.draws import Draws

BATCHES = 16  # In each chain, whose length is a multiple of this.
GAP_PER_ERROR = 10.0  # Four chains differ by this many errors of their mean with a chance of 0.2%.


class EdgeErrors(NamedTuple):
    """(cause, effect) matrices.

    Attributes
    ----------
    mcse, ess
        The probability's standard error, and the number of independent draws with that error.
    r_hat
        Split R-hat (Gelman et al. 2013); 1 for an edge that is in all draws or in none.
    gap
        The greatest difference between two chains' probabilities.
    """

    probability: Floats
    mcse: Floats
    r_hat: Floats
    ess: Floats
    gap: Floats

    @property
    def error(self) -> Floats:
        """What the tolerance bounds."""
        return np.maximum(self.mcse, self.gap / GAP_PER_ERROR)


def edge_errors(draws: Draws) -> EdgeErrors:
    """Compare batches, halves and whole chains."""
    chains, length, size = draws.rows.shape
    family, place = np.nonzero(draws.sets >= 0)
    cells, edge = np.unique(
        draws.sets[family, place] * size + draws.child[family], return_inverse=True
    )
    halves, squares = np.zeros((2 * chains, len(cells))), np.zeros(len(cells))
    for number, batch in enumerate(draws.rows.reshape(chains * BATCHES, -1)):
        families = np.bincount(batch, minlength=len(draws.keys))
        counts = np.bincount(edge, families[family], len(cells))
        halves[2 * number // BATCHES] += counts
        squares += (counts * BATCHES / length) ** 2
    total, half = chains * length, length // 2
    mean, halves = halves.sum(axis=0) / total, halves / half
    variance = mean * (1 - mean)
    batches = chains * BATCHES
    # The batches are not trusted to show that draws are better than independent.
    squared_error = np.maximum((squares / batches - mean**2) / (batches - 1), variance / total)
    # Halves that never vary but disagree get the variance of one stray draw, so R-hat stays finite.
    within = np.maximum((halves * (1 - halves)).mean(axis=0), 1 / total) * half / (half - 1)
    varies = variance > 0
    r_hat = np.where(varies, np.sqrt((half - 1) / half + halves.var(axis=0, ddof=1) / within), 1.0)
    ess = np.divide(variance, squared_error, out=np.full(len(cells), float(total)), where=varies)
    gap = np.ptp(halves[::2] + halves[1::2], axis=0) / 2

    def matrix(values: Floats, absent: float) -> Floats:
        full = np.full((size, size), absent)
        full.flat[cells] = values
        return full

    return EdgeErrors(
        matrix(mean, 0.0),
        matrix(np.sqrt(squared_error), 0.0),
        matrix(r_hat, 1.0),
        matrix(ess, float(total)),
        matrix(gap, 0.0),
    )
