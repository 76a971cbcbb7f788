"""The posterior of each condition's total effects."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from causalbayes.common.arrays import Floats, Singles
from causalbayes.mechanisms.responses import TAILS, Responses

_MIXED, _HALVINGS = 0.002, 18  # A rarer second component moves no quantile; steps of bisection.


class Totals(NamedTuple):
    """Total effects by (row, gene): with this `chance` the second Normal, or else the first."""

    chance: Singles
    mean: Singles
    variance: Singles
    other_mean: Singles
    other_variance: Singles

    def at(self, cells: object) -> Totals:
        """Select entries, by any NumPy index."""
        return Totals._make(array[cells] for array in self)  # type: ignore[call-overload]

    def times(self, factor: Floats, sd: Floats) -> Totals:
        """Multiply each row by a factor that has this error."""
        scale, error = (x.astype(np.float32)[:, None] for x in (factor, sd**2))
        first, second = (
            (scale * mean, scale**2 * variance + error * (mean**2 + variance) + 1e-20)
            for mean, variance in (self[1:3], self[3:])
        )
        return Totals(self.chance, *first, *second)

    @property
    def expected(self) -> Singles:
        """The posterior mean."""
        return self.mean + self.chance * (self.other_mean - self.mean)

    @property
    def spread(self) -> Singles:
        """The posterior variance."""
        between = (1 - self.chance) * (self.other_mean - self.mean) ** 2
        return self.variance + self.chance * (self.other_variance - self.variance + between)

    def below(self, value: float | Singles) -> Singles:
        """Return the probability of an effect below this value."""
        first = ndtr((value - self.mean) / np.sqrt(self.variance))
        second = ndtr((value - self.other_mean) / np.sqrt(self.other_variance))
        return np.asarray(first + self.chance * (second - first))

    def quantile(self, share: float) -> Singles:
        """Return a quantile, which lies between those of the two components."""
        score, mixed = float(ndtri(share)), self.chance > _MIXED
        result, some = self.mean + score * np.sqrt(self.variance), self.at(mixed)
        other = some.other_mean + score * np.sqrt(some.other_variance)
        low, high = np.minimum(result[mixed], other), np.maximum(result[mixed], other)
        for _ in range(_HALVINGS):
            middle = (low + high) / 2
            short = some.below(middle) < share
            low, high = np.where(short, middle, low), np.where(short, high, middle)
        result[mixed] = (low + high) / 2
        return result

    def summary(self, negligible: float) -> Responses:
        """Return means and intervals, and the chances of a rise and a fall past `negligible`."""
        tails = map(self.quantile, TAILS)
        return Responses(self.expected, *tails, 1 - self.below(negligible), self.below(-negligible))  # type: ignore[arg-type,call-arg]

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        """Draw each entry on its own, with the draws first."""
        shape = (count, *self.chance.shape)
        second = rng.random(shape) < self.chance
        sd = np.sqrt(np.where(second, self.other_variance, self.variance))
        return np.where(second, self.other_mean, self.mean) + sd * rng.standard_normal(shape)
