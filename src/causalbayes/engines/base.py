"""What every DAG engine's answer offers, whether it was summed or sampled."""

from dataclasses import dataclass
from typing import ClassVar, Protocol, Self

import numpy as np
import xarray as xr

from causalbayes.common.arrays import Bools, Floats, Ints
from causalbayes.engines.mcmc.diagnostics import EdgeDiagnostics
from causalbayes.engines.mcmc.options import MCMC


@dataclass(frozen=True, eq=False)
class FamilyPosterior:
    """One row for each family that holds any mass, under each component of the score.

    Attributes
    ----------
    child, component, probability
        (families,). Each child's probabilities sum to 1.
    sets
        (families, largest size): the parents, padded with -1.
    """

    child: Ints
    component: Ints
    sets: Ints
    probability: Floats

    def parents(self, row: int) -> Ints:
        """Return one family's parents."""
        return np.asarray(self.sets[row][self.sets[row] >= 0])


class GraphDistribution(Protocol):
    """A distribution over DAGs."""

    method: ClassVar[str]

    @property
    def edge_probability(self) -> Floats:
        """By (cause, effect)."""

    @property
    def families(self) -> FamilyPosterior:
        """The posterior of each variable's parent set."""

    @property
    def log_total(self) -> float | None:
        """The log of the sum of all DAGs' weights, if the engine knows it."""

    @property
    def options(self) -> str | MCMC:
        """The `method` argument that runs this engine again in the same way."""

    def diagnostics(self, variables: tuple[str, ...]) -> EdgeDiagnostics | None:
        """Say how well the chains agree, if there are any."""

    def by_chain(self, count: int, rng: np.random.Generator) -> Ints:
        """Return about `count` DAGs in all, as (chains, draws, p), in the order of their chains."""

    def draw(self, count: int, rng: np.random.Generator) -> Ints:
        """Draw DAGs, as (count, p) rows of `families`."""

    def best(self) -> Bools:
        """Return the DAG of greatest weight that the engine knows."""

    def to_dataset(self) -> xr.Dataset:
        """Lay out for storage."""

    @classmethod
    def from_dataset(cls, stored: xr.Dataset) -> Self:
        """Undo `to_dataset`."""
