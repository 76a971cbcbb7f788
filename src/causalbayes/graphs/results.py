"""Any method's result, as a graph or as probabilities of edges."""

from typing import Any, Protocol

import pandas as pd
import xarray as xr

from causalbayes.graphs.graph import Graph, GraphLike


class HasGraph(Protocol):
    """A result that holds one graph."""

    @property
    def graph(self) -> Graph:
        """The estimate."""


class HasProbability(Protocol):
    """A result that holds probabilities of edges."""

    @property
    def edge_probability(self) -> xr.DataArray:
        """By (cause, effect), and perhaps by chain."""


type GraphResult = GraphLike | HasGraph | HasProbability


def unwrap(result: Any) -> Any:
    """Return the probabilities or the graph that a result holds, and anything else as it is."""
    if isinstance(result, xr.DataArray | pd.DataFrame):  # Their labels pass for attributes.
        return result
    if hasattr(result, "edge_probability"):
        return result.edge_probability
    held = getattr(result, "graph", None)
    return held if isinstance(held, Graph) else result
