"""The edges of any result, in the one form that the figures draw."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from causalbayes.common.arguments import as_names, default_names, locate
from causalbayes.common.arrays import Bools, Floats
from causalbayes.errors import InputError
from causalbayes.graphs.graph import Graph, GraphLike, as_graph
from causalbayes.graphs.results import GraphResult, HasProbability, unwrap
from causalbayes.graphs.tables import read_matrix
from causalbayes.posterior.posterior import GraphPosterior

_ROUNDING = 1e-6
_CERTAIN = 0.99


@dataclass(frozen=True, eq=False)
class Edges:
    """Matrices by (cause, effect).

    Attributes
    ----------
    weight
        The probability of each arrow. Both entries of an undirected edge are 1.
    undirected
        The edges of a `Graph` that have no direction.
    unidentified
        The arrows of a posterior whose direction the design cannot settle.
    """

    variables: tuple[str, ...]
    weight: Floats
    undirected: Bools
    unidentified: Bools

    def graded(self, shown: Bools) -> bool:
        """Whether any arrow shown is visibly less than certain."""
        return bool((self.weight[shown] < _CERTAIN).any())

    def on(self, variables: Sequence[str]) -> "Edges":
        """Lay the edges out on other variables; those that are new get none."""
        source = pd.Index(self.variables).get_indexer(variables)  # -1 reads the padding.
        matrices: list[Any] = [self.weight, self.undirected, self.unidentified]
        cells = np.ix_(source, source)
        return Edges(tuple(variables), *(np.pad(matrix, (0, 1))[cells] for matrix in matrices))


def read_edges(source: GraphResult) -> Edges:
    """Read a posterior, a graph, a result that holds either, or a matrix of probabilities."""
    if isinstance(source, GraphPosterior):
        return _from_posterior(source)
    held = unwrap(source)
    if isinstance(held, xr.DataArray) and held.ndim > 2:
        raise InputError(
            f"There is one graph to draw, but the matrix has the dimensions {held.dims}. Select "
            "one, or use plots.graphs or plots.chains for panels."
        )
    names, values = read_matrix(held) or (None, np.zeros(0))
    if values.dtype.kind == "f" and values.ndim == 2 and len(values) == len(values.T):
        return _from_probabilities(names or default_names(len(values)), values)
    graph = as_graph(held)
    both = graph.matrix & graph.matrix.T
    return Edges(graph.variables, graph.matrix.astype(float), both, np.zeros_like(both))


def by_chain(fit: xr.DataTree | HasProbability) -> xr.DataArray:
    """Return the probability of each edge in each chain."""
    if isinstance(fit, xr.DataTree):
        if "posterior" in fit.children and "edge" in fit["posterior"]:
            return fit["posterior"].to_dataset()["edge"].mean("draw")
        from causalbayes.models import edge_probability  # It loads PyMC.

        return edge_probability(fit, by_chain=True)
    if "chain" not in getattr(getattr(fit, "edge_probability", None), "dims", ()):
        raise TypeError(
            f"fit must hold chains, and a {type(fit).__name__} does not. Give the result of "
            "models.fit, or post.to_datatree() for a posterior."
        )
    return fit.edge_probability


def read_reference(reference: GraphLike, known: Sequence[str], shown: Sequence[str]) -> Bools:
    """Lay a reference out on the variables shown.

    A `Graph` may hold more variables than the result, as when only some were fitted. Among bare
    pairs of names an unknown one is likelier a slip, so it is an error.
    """
    if not (isinstance(reference, Graph) and set(known) <= set(reference.variables)):
        reference = as_graph(reference, known)
    return reference.subgraph(shown).matrix


def choose(
    chosen: Iterable[str] | None, known: Sequence[str], kind: str = "variable"
) -> tuple[str, ...]:
    """Check a selection of names; None selects all."""
    names = tuple(known) if chosen is None else as_names(chosen, f"{kind}s")
    for name in () if chosen is None else names:
        locate(name, known, f"{kind}s", kind)
    if not names:
        raise InputError(f"There is nothing to draw. Give at least one {kind}.")
    return names


def _from_probabilities(variables: tuple[str, ...], values: Floats) -> Edges:
    weight = values.astype(float)
    np.fill_diagonal(weight, 0)
    for cause, effect in np.argwhere(~(np.abs(weight - 0.5) <= 0.5 + _ROUNDING))[:1]:
        raise InputError(
            f"{variables[cause]!r} -> {variables[effect]!r} has the value "
            f"{weight[cause, effect]:g}. Give probabilities, from 0 to 1, and not weights."
        )
    none = np.zeros(weight.shape, dtype=bool)
    return Edges(variables, weight.clip(0, 1), none, none)


def _from_posterior(post: GraphPosterior) -> Edges:
    weight = post.edge_probability.to_numpy()
    table, names = post.edges(0.01).query("not identifiable"), pd.Index(post.variables)
    unidentified = np.zeros(weight.shape, dtype=bool)
    unidentified[names.get_indexer(table["cause"]), names.get_indexer(table["effect"])] = True
    return Edges(post.variables, weight, np.zeros_like(unidentified), unidentified | unidentified.T)
