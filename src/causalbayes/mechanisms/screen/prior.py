"""The prior of an edge, learned from the screen itself (empirical Bayes).

An edge from target k to gene j has the prior odds theta_k phi_j. log theta is Normal over targets,
which makes hubs, and phi is Gamma over genes. Its slope comes from a mixture of a few sizes of
either sign; an effect below the smallest is no edge.
"""

from typing import NamedTuple

import numpy as np

from causalbayes.common.arrays import Floats, Singles
from causalbayes.kernels.screen.edges import weigh_edges

_GRID = 16
_USUAL_EDGES, _USUAL_SPREAD = 3.0, 1.5  # Out of one target; and the variance of log theta.


class Edges(NamedTuple):
    """By (row, gene): the probability of an edge, and the moments of its slope if it exists."""

    chance: Singles
    mean: Singles
    variance: Singles


class EdgePrior:
    """The prior, which `learn` moves towards the edges that it finds.

    Attributes
    ----------
    sizes, weights
        The slab's components.
    centre, spread
        The mean and variance of log theta.
    log_evidence
        Of the last data weighed, against having no edge.
    """

    def __init__(self, smallest: float, largest: float, shape: tuple[int, ...]) -> None:
        (rows, genes), largest = shape, max(largest, 3 * smallest)
        steps = int(np.clip(np.log(largest / smallest) / np.log(1.7), 3, 7))
        self.sizes = np.outer([1, -1], np.geomspace(smallest, largest, steps)).ravel()
        decay = np.tile(0.7 ** np.arange(steps), 2)
        self.weights = self._first_weights = decay / decay.sum()
        self.log_rates = np.linspace(np.log(0.01 / genes), np.log(5), _GRID)
        self.centre = self._first_centre = float(np.log(min(_USUAL_EDGES / genes, 0.2)))
        self.spread, self.log_evidence = _USUAL_SPREAD, 0.0
        self._fits, self._used = np.zeros((rows, _GRID)), np.zeros((rows, len(self.sizes)))
        self._popularity = np.ones(shape, np.float32)

    def weigh(
        self, rows: slice, precision: Singles, pull: Singles, log_rival: Singles, odds: Singles
    ) -> Edges:
        """Return the posterior of some rows' edges. `odds` multiplies their prior odds."""
        edges = Edges(*(np.empty_like(pull) for _ in Edges._fields))
        self._used[rows] = 0
        evidence = precision, pull, log_rival, odds * self._popularity[rows]
        slab_and_rates = self.sizes, self.weights, np.exp(self.log_rates), self._log_prior()
        weigh_edges(*evidence, *slab_and_rates, *edges, self._fits[rows], self._used[rows])
        return edges

    def learn(self, chance: Singles) -> None:
        """Move towards the edges, once all rows have been weighed."""
        fits, used = self._fits, self._used.sum(axis=0)
        self.log_evidence = float(np.logaddexp.reduce(fits + self._log_prior(), axis=1).sum())
        self.weights = (used + 5 * self._first_weights) / (used.sum() + 5)
        self._learn_rates(np.exp(fits - fits.max(axis=1, keepdims=True)))
        self._learn_popularity(chance)

    def _log_prior(self) -> Floats:
        weights = -0.5 * (self.log_rates - self.centre) ** 2 / self.spread
        return np.asarray(weights - np.logaddexp.reduce(weights))

    def _learn_rates(self, likelihood: Floats) -> None:
        """Take steps of EM, with a few imaginary targets at the usual values."""
        for _ in range(10):
            posterior = likelihood * np.exp(self._log_prior()) + 1e-300
            mass = (posterior / posterior.sum(axis=1, keepdims=True)).sum(axis=0)
            total = mass @ self.log_rates
            self.centre = float((total + 2 * self._first_centre) / (mass.sum() + 2))
            squares = mass @ (self.log_rates - self.centre) ** 2
            self.spread = float((squares + 4 * _USUAL_SPREAD) / (mass.sum() + 4))

    def _learn_popularity(self, chance: Singles) -> None:
        """Move phi halfway to its mean given the gene's other edges; its shape is by moments."""
        expected, found = chance.mean(axis=1, keepdims=True), chance.sum(axis=0)
        excess = found.var() - np.vdot(chance, chance) / len(found)
        shape = np.float32(np.clip(found.mean() ** 2 / max(excess, 1e-9), 1, 50))
        self._popularity += (shape + found - chance) / (shape + expected.sum() - expected)
        self._popularity /= 2
