"""What every engine's answer offers, whether it was summed or sampled."""

from dataclasses import dataclass
from typing import ClassVar, Protocol, Self

import numpy as np
import xarray as xr

from causalbayes.common.arguments import check_count
from causalbayes.common.arrays import Bools, Floats, Ints, Seed
from causalbayes.common.resources import require_memory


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

    def matrices(self, rows: Ints) -> Bools:
        """Turn DAGs given as (draws, p) rows of this table into (draws, cause, effect)."""
        draws, size = rows.shape
        dags = np.zeros((draws, size, size), dtype=bool)
        for place in self.sets.T:
            draw, child = np.nonzero((place >= 0)[rows])
            dags[draw, place[rows[draw, child]], child] = True
        return dags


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

    def draw(self, count: int, rng: np.random.Generator) -> Ints:
        """Draw DAGs, as (count, p) rows of `families`."""

    def best(self) -> Bools:
        """Return the DAG of greatest weight that the engine knows."""

    def to_dataset(self) -> xr.Dataset:
        """Lay out for storage."""

    @classmethod
    def from_dataset(cls, stored: xr.Dataset) -> Self:
        """Undo `to_dataset`."""


def draw_rows(graphs: GraphDistribution, draws: int, random_seed: Seed) -> Ints:
    """Draw as many DAGs as a user asked for, as rows of `families`, if memory allows."""
    count, size = check_count(draws, "draws"), len(graphs.edge_probability)
    require_memory(24 * count * size, f"Drawing {count:,} graphs", "Draw fewer.")
    return graphs.draw(count, np.random.default_rng(random_seed))
