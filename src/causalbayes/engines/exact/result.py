"""The exact engine's answer: weighted parent sets, from which DAGs can be drawn at any time."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar

import numpy as np
import xarray as xr

from causalbayes.common.arrays import Bools, Floats, Ints
from causalbayes.common.resources import thread_count
from causalbayes.engines.base import FamilyPosterior
from causalbayes.engines.exact.families import Families
from causalbayes.engines.exact.solve import Solution, best_dag, draw_dags
from causalbayes.graphs.edges import unpack_masks
from causalbayes.kernels.scores.sets import masks_to_sets

# Parent sets with a smaller posterior probability count in the edges, and are then forgotten.
_FORGOTTEN = 1e-11
_COLUMNS = ("component", "child", "mask", "log_weight", "probability")


@dataclass(frozen=True, eq=False)
class ExactGraphs:
    """A mixture of modular distributions, one for each component of the score.

    The five arrays have one entry for each family, sorted by component, child and mask. Drawing
    runs the engine again, on the `threads` of the fit.
    """

    method: ClassVar[str] = "exact"
    options: ClassVar[str] = "exact"

    edge_probability: Floats
    log_total: float
    count_orders: bool
    component: Ints
    child: Ints
    mask: Ints
    log_weight: Floats
    probability: Floats
    threads: int | None = field(default=None, kw_only=True)

    @classmethod
    def mix(
        cls, fits: Mapping[int, tuple[Families, Solution]], log_priors: Floats, count_orders: bool
    ) -> ExactGraphs:
        """Average the components' solutions by their evidence."""
        totals = {index: log_priors[index] + fits[index][1].log_total for index in sorted(fits)}
        log_total = float(np.logaddexp.reduce(list(totals.values())))
        shares = np.exp(np.array(list(totals.values())) - log_total)
        blocks = []
        for index, share in zip(totals, shares / shares.sum(), strict=True):
            families, solution = fits[index]
            for child, probability in enumerate(solution.family_probability):
                kept = np.flatnonzero(probability > _FORGOTTEN)
                kept = kept[np.argsort(families.masks[child][kept])]
                blocks.append((
                    np.full(len(kept), index), np.full(len(kept), child),
                    families.masks[child][kept], families.log_weights[child][kept],
                    share * probability[kept],
                ))  # fmt: skip
        # The clip keeps an edge that is certain in all components at exactly 1.
        edges = np.array([fits[index][1].edge_probability for index in totals])
        mean = np.clip(np.average(edges, axis=0, weights=shares), edges.min(0), edges.max(0))
        return cls(mean, log_total, count_orders, *map(np.concatenate, zip(*blocks, strict=True)))

    @cached_property
    def families(self) -> FamilyPosterior:
        """The posterior of each variable's parent set."""
        return FamilyPosterior(
            self.child, self.component, masks_to_sets(self.mask), self.probability
        )

    def draw(self, count: int, rng: np.random.Generator) -> Ints:
        """Draw independent DAGs, as (count, p) rows of `families`."""
        shares = self._shares()
        chosen = rng.choice(len(shares), count, p=shares)
        rows = np.empty((count, len(self.edge_probability)), dtype=np.int64)
        for index in np.unique(chosen):
            families, starts = self._part(index)
            draws = np.flatnonzero(chosen == index)
            masks = draw_dags(
                families,
                len(draws),
                rng,
                count_orders=self.count_orders,
                threads=thread_count(self.threads),
            )
            for child, listed in enumerate(families.masks):
                rows[draws, child] = starts[child] + np.searchsorted(listed, masks[:, child])
        return rows

    def by_chain(self, count: int, rng: np.random.Generator) -> Ints:
        """Draw independent DAGs, as one chain."""
        return self.draw(count, rng)[None]

    def diagnostics(self, variables: tuple[str, ...]) -> None:
        """There are no chains to compare."""

    def best(self) -> Bools:
        """Return the DAG of greatest weight under the likeliest component."""
        families, _ = self._part(int(self._shares().argmax()))
        return unpack_masks(best_dag(families, threads=thread_count(self.threads)))

    def to_dataset(self) -> xr.Dataset:
        """Lay out for storage."""
        stored = xr.Dataset({name: ("family", getattr(self, name)) for name in _COLUMNS})
        stored["edge_probability"] = ("cause", "effect"), self.edge_probability
        return stored.assign_attrs(log_total=self.log_total, count_orders=int(self.count_orders))

    @classmethod
    def from_dataset(cls, stored: xr.Dataset) -> ExactGraphs:
        """Undo `to_dataset`."""
        return cls(
            stored["edge_probability"].to_numpy(),
            float(stored.attrs["log_total"]),
            bool(stored.attrs["count_orders"]),
            *(stored[name].to_numpy() for name in _COLUMNS),
        )

    def _shares(self) -> Floats:
        mass = np.bincount(self.component, self.probability)
        return np.asarray(mass / mass.sum(), dtype=float)

    def _part(self, index: int) -> tuple[Families, Ints]:
        """Return one component's families, and the row at which each child's begin."""
        size = len(self.edge_probability)
        starts = np.searchsorted(
            self.component * size + self.child, index * size + np.arange(size + 1)
        )
        masks, weights = np.split(self.mask, starts)[1:-1], np.split(self.log_weight, starts)[1:-1]
        return Families(tuple(masks), tuple(weights)), starts
