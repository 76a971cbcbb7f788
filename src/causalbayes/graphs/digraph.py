"""Graphs as networkx digraphs, the form that other tools read.

Those tools know only arrows. So a hidden cause is written as an unobserved node with an arrow to
each of its effects, and a covariate as a node with an arrow to every variable. The attribute
``role`` tells both from the variables.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations
from typing import TYPE_CHECKING, Any

from causalbayes.graphs.edges import Edge

if TYPE_CHECKING:
    import networkx as nx

type Attributes = Mapping[str, Any]


def to_networkx(
    variables: Sequence[str],
    edges: Mapping[Edge, Attributes],
    *,
    hidden: Mapping[Edge, Attributes] | None = None,
    covariates: Iterable[str] = (),
) -> nx.DiGraph:
    """Build a digraph whose arrows and hidden causes carry the given attributes."""
    import networkx as nx

    graph = nx.DiGraph()
    graph.add_nodes_from(variables)
    graph.add_edges_from((*edge, attributes) for edge, attributes in edges.items())
    for name in covariates:
        graph.add_node(name, role="covariate")
        graph.add_edges_from((name, variable) for variable in variables)
    for pair, attributes in (hidden or {}).items():
        name = f"hidden({', '.join(pair)})"
        while name in graph:
            name += "'"
        graph.add_node(name, role="hidden", observed="no")  # DoWhy reads `observed`.
        graph.add_edges_from(((name, effect) for effect in pair), **attributes)
    return graph


def read_networkx(graph: nx.Graph) -> dict[str, Any]:
    """Return the arguments of `Graph.from_edges` for a networkx graph.

    Opposite arcs are one undirected edge, as other tools write an equivalence class. They are a
    loop if their attribute ``directed`` says so.
    """
    roles = dict(graph.nodes(data="role"))
    variables = [node for node, role in roles.items() if role not in ("hidden", "covariate")]
    arcs = graph.to_directed()
    hidden = [node for node, role in roles.items() if role == "hidden"]
    bidirected = [pair for node in hidden for pair in combinations(arcs[node], 2)]
    edges: list[Edge] = []
    undirected: list[Edge] = []
    for cause, effect, attributes in arcs.subgraph(variables).edges(data=True):
        is_arrow = attributes.get("directed", not arcs.has_edge(effect, cause))
        (edges if is_arrow and graph.is_directed() else undirected).append((cause, effect))
    return {
        "edges": edges,
        "variables": variables,
        "undirected": undirected,
        "bidirected": bidirected,
        "covariates": [node for node, role in roles.items() if role == "covariate"],
    }
