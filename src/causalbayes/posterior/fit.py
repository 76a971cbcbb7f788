"""What a posterior needs of a fitted model, whichever model and engine it came from."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import xarray as xr

from causalbayes.common.arguments import check_count
from causalbayes.common.arrays import Bools, Floats, Seed
from causalbayes.common.resources import require_memory
from causalbayes.engines.base import GraphDistribution
from causalbayes.engines.mcmc.diagnostics import EdgeDiagnostics
from causalbayes.errors import DataError
from causalbayes.graphs.draws import GraphDraws
from causalbayes.mechanisms.base import BoundScore, Score
from causalbayes.mechanisms.linear import Levels, LinearSystems
from causalbayes.mechanisms.prior import StructurePrior
from causalbayes.study.design import Design
from causalbayes.study.study import Study


class Marginals(NamedTuple):
    """Probabilities for each pair of variables. All but the first are symmetric.

    Attributes
    ----------
    edge, adjacency
        Of the arrow from the first to the second, and of an arrow either way.
    hidden, loop
        That the two share a hidden cause, and that they lie on one loop.
    """

    edge: Floats
    adjacency: Floats
    hidden: Floats
    loop: Floats


class Stored(NamedTuple):
    """A fit laid out for a file: settings that JSON can hold, and named groups of arrays."""

    settings: dict[str, Any]
    groups: dict[str, xr.Dataset]

    def under(self, prefix: str) -> dict[str, xr.Dataset]:
        """Name the groups as a part of another fit."""
        return {f"{prefix}/{name}": group for name, group in self.groups.items()}

    def part(self, settings: dict[str, Any], prefix: str) -> Stored:
        """Undo `under`."""
        inside = {name for name in self.groups if name.startswith(f"{prefix}/")}
        return Stored(settings, {name[len(prefix) + 1 :]: self.groups[name] for name in inside})


class DagModel(NamedTuple):
    """A model without loops or hidden causes, and an engine's answer for it.

    `bound` is None in a loaded fit whose statistics were not saved.
    """

    score: Score
    bound: BoundScore | None
    prior: StructurePrior
    graphs: GraphDistribution


class Fit(ABC):
    """A fitted model.

    Attributes
    ----------
    kind
        Names the class in a saved file.
    """

    kind: ClassVar[str]
    design: Design

    @property
    @abstractmethod
    def model(self) -> str:
        """The `model` argument of `discover` that it stands for."""

    @property
    @abstractmethod
    def method(self) -> str:
        """Whether it was summed ("exact") or sampled ("mcmc")."""

    @property
    @abstractmethod
    def dag(self) -> DagModel:
        """The DAG model that it is, or that it started from."""

    @property
    @abstractmethod
    def marginals(self) -> Marginals:
        """The probability of each kind of link."""

    @property
    @abstractmethod
    def identifiable(self) -> Bools:
        """By (cause, effect), whether this design can tell the arrow from its rivals."""

    @property
    @abstractmethod
    def states(self) -> Floats | None:
        """By (condition, variable, state), if the model knows of treatments."""

    @property
    @abstractmethod
    def diagnostics(self) -> EdgeDiagnostics | None:
        """How well the chains agree, if there are any."""

    @property
    @abstractmethod
    def levels(self) -> Levels | None:
        """Where the variables lay; None if the model has no linear equations."""

    @abstractmethod
    def draw_graphs(self, count: int, rng: np.random.Generator) -> GraphDraws:
        """Draw graphs."""

    @abstractmethod
    def draw_systems(
        self, count: int, rng: np.random.Generator, needed: Callable[[GraphDraws], Bools]
    ) -> LinearSystems:
        """Draw graphs and equations. Those not `needed`, by (draw, variable), may be zeros."""

    @abstractmethod
    def refit(self, study: Study, rng: np.random.Generator) -> Fit:
        """Fit other rows of the same variables in the same way, on one thread."""

    @abstractmethod
    def store(self) -> Stored:
        """Lay out for storage. The group "graphs" holds at least "edge_probability"."""

    @classmethod
    @abstractmethod
    def restore(cls, stored: Stored, design: Design) -> Self:
        """Undo `store`."""

    @property
    def scored_states(self) -> Floats | None:
        """The states that direct edges. `states` also counts shifts that offsets could explain."""
        return self.states

    @property
    def notes(self) -> tuple[str, ...]:
        """Lines for the summary, on what the model chose for itself."""
        return ()

    @property
    def scales(self) -> frozenset[str]:
        """The scales that the model itself put the values on."""
        return frozenset()

    @property
    def converged(self) -> bool:
        """False if a sampler stopped before its chains agreed."""
        return self.diagnostics is None or self.diagnostics.converged

    def draw_chains(self, count: int, rng: np.random.Generator) -> list[GraphDraws]:
        """Return about `count` graphs in all, chain by chain; independent draws are one chain."""
        return [self.draw_graphs(count, rng)]

    def draw_for_user(self, draws: int, random_seed: Seed, cell_bytes: int = 0) -> GraphDraws:
        """Draw as many graphs as a user asked for, if memory allows."""
        count = affordable(draws, len(self.design.variables), cell_bytes)
        return self.draw_graphs(count, np.random.default_rng(random_seed))


def affordable(draws: int, size: int, cell_bytes: int) -> int:
    """Check a number of draws, each of which then needs `cell_bytes` for each pair of variables."""
    count = check_count(draws, "draws")
    needed = count * size * (cell_bytes * size + 24)
    require_memory(needed, f"Drawing {count:,} graphs", "Draw fewer.")
    return count


def require_finite(slopes: Floats) -> None:
    """Refuse slopes that the study's units cannot express."""
    if not np.isfinite(slopes).all():
        raise DataError(
            "A slope overflows, as the variables' units are so far apart. Rescale them."
        )


def store_fit(fit: Fit) -> Stored:
    """Lay out any fit, with its kind."""
    settings, groups = fit.store()
    return Stored({"kind": fit.kind, "method": fit.method, **settings}, groups)


def restore_fit(stored: Stored, design: Design) -> Fit:
    """Undo `store_fit`."""
    kinds: Mapping[str, type[Fit]] = {kind.kind: kind for kind in Fit.__subclasses__()}
    return kinds[stored.settings["kind"]].restore(stored, design)
