"""Any method's answer, laid out beside a reference graph."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np
import xarray as xr

from causalbayes.common.arguments import check_number, default_names, listing
from causalbayes.common.arrays import Bools, Floats, Seed
from causalbayes.errors import InputError
from causalbayes.graphs.graph import Graph, GraphLike, as_graph
from causalbayes.graphs.results import GraphResult, unwrap
from causalbayes.graphs.tables import read_matrix
from causalbayes.posterior.posterior import GraphPosterior

type Estimate = GraphResult

_ROUNDING = 1e-9
_STACK_CELLS = 1 << 20


@runtime_checkable
class _Chains(Protocol):
    """A result of `cb.models.chain_graphs`, known by its form so that PyMC is not imported."""

    graphs: tuple[Graph, ...]
    caution: str


@dataclass(frozen=True, eq=False)
class Pairing:
    """An estimate and a reference on the same variables.

    Attributes
    ----------
    values
        (p, p): the estimate's edges as 0 and 1, its edge probabilities, or its scores.
    posterior
        The estimate itself, if it is one.
    """

    values: Floats
    reference: Graph
    posterior: GraphPosterior | None = None

    @property
    def is_probability(self) -> bool:
        """Whether the values lie between 0 and 1; other scores only rank the edges."""
        return bool(((self.values >= -_ROUNDING) & (self.values <= 1 + _ROUNDING)).all())

    @property
    def probability(self) -> Floats:
        """The chance of each arrow. What both directions claim is split between them."""
        if not self.is_probability:
            raise InputError(
                "estimate: the values lie outside 0 to 1, so they can only rank edges, for auroc "
                "and aupr. Apply a threshold first, as in abs(weights) > 0.1."
            )
        values = self.values.clip(0, 1)
        return np.asarray(values - np.maximum(values + values.T - 1, 0) / 2)

    def graph(self, threshold: float) -> Graph:
        """Reduce the estimate to one graph."""
        if self.posterior is not None:
            return self.posterior.summary_graph(threshold)
        threshold = check_number(threshold, "threshold", 0, 1, closed=True)
        chance = self.probability
        joined = (chance + chance.T > threshold) | (self.values == 1)
        return Graph(self.reference.variables, joined & (chance >= chance.T - _ROUNDING))

    def draws(self, count: int, random_seed: Seed) -> Iterator[Bools]:
        """Draw DAGs from the posterior. They come in stacks that are small enough to hold."""
        if self.posterior is None:
            raise InputError(
                "estimate: this measure draws whole graphs, so it needs the posterior itself."
            )
        graphs = self.posterior.fit.draw_for_user(count, random_seed)
        step = max(_STACK_CELLS // self.values.size, 1)
        return (graphs[start : start + step].matrices() for start in range(0, count, step))


def pair_up(estimate: Any, reference: GraphLike) -> Pairing:
    """Match the two by name. A matrix without labels takes the other's, or else x0, x1, ..."""
    if isinstance(estimate, GraphPosterior):
        laid_out = _reference_on(reference, estimate.variables)
        return Pairing(estimate.graphs.edge_probability, laid_out, estimate)
    if isinstance(estimate, _Chains) and estimate.caution:
        raise InputError(f"estimate: {estimate.caution} Score each of its graphs on its own.")
    if isinstance(held := unwrap(estimate), Graph) and held is not estimate:
        return Pairing(held.matrix.astype(float), _reference_on(reference, held.variables))
    estimate = held
    if isinstance(estimate, xr.DataArray):
        estimate = estimate.mean(
            [dim for dim in ("chain", "draw") if dim in estimate.dims], skipna=False
        )
    if (read := read_matrix(estimate)) is not None:
        names, values = read
        if names is None:
            is_listed = _is_edge_list(reference)
            names = default_names(len(values)) if is_listed else as_graph(reference).variables
        return Pairing(_scores(values, len(names)), _reference_on(reference, names))

    graph = as_graph(estimate)
    both_listed = _is_edge_list(estimate) and _is_edge_list(reference)
    reference = (
        as_graph(reference) if _is_edge_list(estimate) else _named(reference, graph.variables)
    )
    if both_listed or set(graph.variables) < set(reference.variables):
        graph = as_graph(graph, tuple(dict.fromkeys(reference.variables + graph.variables)))
    return Pairing(graph.matrix.astype(float), _reference_on(reference, graph.variables))


def _is_edge_list(graph: object) -> bool:
    """Whether it is a mere list, which leaves out lone variables and gives the rest no order."""
    return not (isinstance(graph, Graph) or hasattr(graph, "is_directed") or read_matrix(graph))


def _named(graph: GraphLike, variables: tuple[str, ...]) -> Graph:
    read = read_matrix(graph)
    return as_graph(graph, variables if read and read[0] is None else None)


def _reference_on(reference: GraphLike, variables: tuple[str, ...]) -> Graph:
    graph = _named(reference, variables)
    if absent := sorted(set(graph.variables) - set(variables)):
        raise InputError(
            f"The reference has {listing(absent)}, but the estimate has only {listing(variables)}. "
            "Spell the names alike, or score against reference.subgraph(names)."
        )
    return as_graph(graph, variables)


def _scores(matrix: np.ndarray, size: int) -> Floats:
    if matrix.shape != (size, size):
        raise InputError(
            f"estimate: the matrix has shape {matrix.shape}, but the reference has {size} "
            "variables. Give a square matrix, with labels if the two differ in their variables."
        )
    values = matrix.astype(float)
    np.fill_diagonal(values, 0)
    if np.isnan(values).any():
        raise InputError("estimate: the matrix holds NaN. Give each pair of variables a number.")
    return values
