"""A graph on named variables, with directed and undirected edges."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from causalbayes.common.arguments import as_names, check_count, default_names, listing, locate
from causalbayes.common.arrays import Bools, edge_array
from causalbayes.common.display import Displayed, Summary, counted
from causalbayes.common.resources import require_memory
from causalbayes.errors import InputError, KnowledgeError, TooLargeError
from causalbayes.graphs.dot import to_dot
from causalbayes.graphs.edges import Edge, as_edges, edge_matrix, find_cycle, topological_order
from causalbayes.graphs.equivalence import (
    consistent_extension,
    essential_matrix,
    fixed_directions,
)
from causalbayes.graphs.knowledge import Knowledge, resolve_knowledge
from causalbayes.graphs.members import class_choices
from causalbayes.graphs.tables import read_edge_table, read_matrix, target_matrix

if TYPE_CHECKING:
    import networkx as nx

type GraphLike = Graph | Iterable[Edge] | xr.DataArray | pd.DataFrame | np.ndarray
type Targets = Iterable[str | Iterable[str]] | Mapping[Any, Any] | pd.DataFrame


@dataclass(frozen=True, eq=False, repr=False)
class Graph(Displayed):
    """A graph on named variables. It may hold undirected edges and, as references do, cycles.

    Two graphs are equal when they have the same variables and edges, in any order.

    Parameters
    ----------
    variables
        The names of the nodes.
    matrix
        ``matrix[i, j]`` is the edge i -> j. An undirected edge sets both entries. A DataFrame or
        DataArray is matched by its labels.

    Examples
    --------
    >>> import causalbayes as cb
    >>> chain = cb.Graph.from_edges([("a", "b"), ("b", "c")])
    >>> chain.parents("c")
    ('b',)
    """

    variables: tuple[str, ...]
    matrix: Bools

    def __post_init__(self) -> None:
        variables = as_names(self.variables, "variables")
        labels, matrix = read_matrix(self.matrix) or (None, np.asarray(self.matrix))
        if labels is not None:
            nodes = [locate(name, labels, "The matrix's labels") for name in variables]
            matrix = matrix[np.ix_(nodes, nodes)] if len(labels) == len(nodes) else matrix
        if matrix.shape != (len(variables),) * 2:
            raise InputError(
                f"A graph on {len(variables)} variables needs a square matrix of that size, "
                f"not one of shape {matrix.shape}."
            )
        if matrix.dtype != bool and not np.isin(matrix, (0, 1)).all():
            raise InputError(
                "A graph's matrix may hold only 0 and 1. Apply a threshold to weights or "
                "probabilities first."
            )
        matrix = matrix.astype(bool)
        if loops := [variables[node] for node in np.flatnonzero(matrix.diagonal())]:
            raise InputError(f"{listing(loops)} has an edge to itself. Remove that edge.")
        matrix.flags.writeable = False
        object.__setattr__(self, "variables", variables)
        object.__setattr__(self, "matrix", matrix)

    @classmethod
    def from_edges(
        cls,
        edges: Iterable[Edge] = (),
        variables: Iterable[str] | None = None,
        *,
        undirected: Iterable[Edge] = (),
    ) -> Graph:
        """Build a graph from (cause, effect) pairs; `variables` defaults to those they name."""
        arrows, lines = as_edges(edges, "edges"), as_edges(undirected, "undirected", ordered=False)
        if variables is None:
            variables = dict.fromkeys(name for edge in arrows + lines for name in edge)
        names = as_names(variables, "variables")
        either = edge_matrix(lines, names, "undirected")
        return cls(names, edge_matrix(arrows, names, "edges") | either | either.T)

    @property
    def adjacency(self) -> xr.DataArray:
        """The matrix, labelled (cause, effect)."""
        return edge_array(self.matrix.copy(), self.variables, "adjacency")

    @property
    def directed_edges(self) -> list[Edge]:
        """The (cause, effect) pairs."""
        return self._pairs(self.matrix & ~self.matrix.T)

    @property
    def undirected_edges(self) -> list[Edge]:
        """The adjacent pairs whose direction is open, each once."""
        return self._pairs(np.triu(self.matrix & self.matrix.T))

    @property
    def is_dag(self) -> bool:
        """Whether every edge is directed and none lies on a cycle."""
        return not find_cycle(self.matrix)

    def edges(self) -> pd.DataFrame:
        """List the edges, with the columns cause, effect and directed."""
        rows = [(*edge, True) for edge in self.directed_edges]
        rows += [(*edge, False) for edge in self.undirected_edges]
        return pd.DataFrame(rows, columns=["cause", "effect", "directed"]).astype(
            {"directed": bool}
        )

    def parents(self, variable: str) -> tuple[str, ...]:
        """Name the variables with an arrow into this one."""
        node = locate(variable, self.variables, "parents")
        return self._names(np.flatnonzero(self.matrix[:, node] & ~self.matrix[node]))

    def children(self, variable: str) -> tuple[str, ...]:
        """Name the variables with an arrow from this one."""
        node = locate(variable, self.variables, "children")
        return self._names(np.flatnonzero(self.matrix[node] & ~self.matrix[:, node]))

    def topological_order(self) -> tuple[str, ...]:
        """Order the variables of a DAG so that causes come before their effects."""
        self.require_dag("A topological order")
        return self._names(topological_order(self.matrix))

    def require_dag(self, purpose: str) -> None:
        """Raise an error that names an undirected edge or a cycle, if there is one."""
        if self.undirected_edges:
            first, second = self.undirected_edges[0]
            raise InputError(
                f"{purpose} needs a DAG, but the edge {first!r} - {second!r} has no direction. "
                "Use graph.consistent_dag() to pick a member of its class."
            )
        if cycle := find_cycle(self.matrix):
            raise InputError(
                f"{purpose} needs a DAG, but {' -> '.join(self._names(cycle))} is a cycle. "
                "Remove one of its edges."
            )

    def essential_graph(self, targets: Targets = (), knowledge: Knowledge | None = None) -> Graph:
        """Keep the arrows that all equivalent DAGs share, and undirect the others.

        A partly directed graph stands for the class of its `consistent_dag`, unless the targets
        would direct one of its undirected edges.

        Parameters
        ----------
        targets
            For each condition, the variable or variables intervened on; a list, a mapping from
            conditions, or a mask as a DataFrame. ``["a", "b"]`` is two experiments and
            ``[["a", "b"]]`` is one.
        knowledge
            Narrows the class to the DAGs that obey it. It is an error if none does.

        Examples
        --------
        >>> import causalbayes as cb
        >>> chain = cb.Graph.from_edges([("a", "b"), ("b", "c")])
        >>> print(chain.essential_graph())
        a - b, b - c
        >>> print(chain.essential_graph(["c"]))
        b -> c, a - b
        """
        marks = target_matrix(targets, self.variables)
        essential = essential_matrix(self._member(marks), marks)
        if knowledge is None:
            return Graph(self.variables, essential)
        constraints = resolve_knowledge(knowledge, self.variables)
        dag = consistent_extension(essential & constraints.permitted)
        if (
            dag is None
            or (constraints.required & ~dag).any()
            or (essential_matrix(dag, marks) != essential).any()
        ):
            raise KnowledgeError(
                "No DAG that is equivalent to this graph obeys the knowledge. Leave the knowledge "
                "out, or learn the graph with it."
            )
        return Graph(self.variables, essential_matrix(dag, marks, constraints))

    def consistent_dag(self) -> Graph:
        """Direct the undirected edges, with no cycle and no new v-structure.

        Examples
        --------
        >>> import causalbayes as cb
        >>> print(cb.Graph.from_edges([("a", "b")], undirected=[("b", "c")]).consistent_dag())
        a -> b, b -> c
        """
        dag = consistent_extension(self.matrix)
        if dag is None:
            Graph(self.variables, self.matrix & ~self.matrix.T).require_dag("An equivalence class")
            raise InputError(
                "Every way to direct this graph's undirected edges makes a cycle or a new "
                "v-structure, so it stands for no DAG. Direct or remove some of them."
            )
        return Graph(self.variables, dag)

    def is_equivalent(self, other: GraphLike, targets: Targets = ()) -> bool:
        """Whether no data from these interventions could tell the two graphs apart.

        Examples
        --------
        >>> import causalbayes as cb
        >>> pair = cb.Graph.from_edges([("a", "b")])
        >>> pair.is_equivalent([("b", "a")]), pair.is_equivalent([("b", "a")], targets=["a"])
        (True, False)
        """
        marks = target_matrix(targets, self.variables)
        dags = [graph._member(marks) for graph in (self, as_graph(other, self.variables))]
        return np.array_equal(*essential_matrix(np.stack(dags), marks))

    def equivalent_dags(self, targets: Targets = (), *, limit: int = 10_000) -> list[Graph]:
        """List the DAGs of a class, and refuse if there are more than `limit`.

        For a DAG, these are the DAGs equivalent to it under `targets`. A graph with undirected
        edges is a class already: its arrows stay as they are.

        Examples
        --------
        >>> import causalbayes as cb
        >>> len(cb.Graph.from_edges([("a", "b"), ("b", "c")]).equivalent_dags())
        3
        """
        limit, marks = check_count(limit, "limit"), target_matrix(targets, self.variables)
        dag = self.consistent_dag().matrix
        if self.undirected_edges and marks.any():
            raise InputError(
                "targets applies to a DAG, but this graph has undirected edges and is a class "
                "already. Leave targets out."
            )
        partial = self.matrix if self.undirected_edges else essential_matrix(dag, marks)
        choices = class_choices(partial, dag, limit)
        if choices is None or choices.size > limit:
            raise TooLargeError(
                f"The class holds more than {limit:,} DAGs. Raise limit=, or use consistent_dag() "
                "for one of them."
            )
        require_memory(choices.size * dag.size, "Listing the class", "Use consistent_dag().")
        return [Graph(self.variables, member) for member in choices.every()]

    def subgraph(self, variables: Iterable[str]) -> Graph:
        """Keep the given variables, in that order, and the edges among them."""
        names = as_names(variables, "variables")
        nodes = [locate(name, self.variables, "subgraph") for name in names]
        return Graph(names, self.matrix[np.ix_(nodes, nodes)])

    def to_networkx(self) -> nx.DiGraph:
        """Export to networkx. An undirected edge becomes two arcs with ``directed=False``."""
        import networkx as nx

        graph = nx.DiGraph()
        graph.add_nodes_from(self.variables)
        graph.add_edges_from(self.directed_edges, directed=True)
        graph.add_edges_from(self._pairs(self.matrix & self.matrix.T), directed=False)
        return graph

    def to_dot(self) -> str:
        """Export to Graphviz's DOT language."""
        edges: dict[Edge, dict[str, str]] = {edge: {} for edge in self.directed_edges}
        edges |= {edge: {"dir": "none"} for edge in self.undirected_edges}
        return to_dot(self.variables, edges)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Graph) and self._key() == other._key()

    def __reduce__(self) -> tuple[type[Graph], tuple[tuple[str, ...], Bools]]:
        return Graph, (self.variables, self.matrix)  # Copies are read-only too.

    def __hash__(self) -> int:
        return hash(self._key())

    def __str__(self) -> str:
        edges = [f"{cause} -> {effect}" for cause, effect in self.directed_edges]
        edges += [f"{first} - {second}" for first, second in self.undirected_edges]
        return ", ".join(edges) or "(no edges)"

    def _key(self) -> tuple[frozenset[str], frozenset[Edge]]:
        return frozenset(self.variables), frozenset(self._pairs(self.matrix))

    def _member(self, marks: Bools) -> Bools:
        settled = self.matrix & self.matrix.T & fixed_directions(len(self.variables), marks)
        if settled.any():
            first, second = self._pairs(settled)[0]
            raise InputError(
                f"The targets tell the two directions of {first!r} - {second!r} apart, so this "
                "graph spans several classes. Start from a DAG, or direct that edge."
            )
        return self.consistent_dag().matrix

    def _names(self, nodes: Iterable[int]) -> tuple[str, ...]:
        return tuple(self.variables[node] for node in nodes)

    def _pairs(self, matrix: Bools) -> list[Edge]:
        return [(self.variables[i], self.variables[j]) for i, j in np.argwhere(matrix)]

    def _summary(self) -> Summary:
        title = (
            f"Graph on {counted(len(self.variables), 'variable')}: "
            f"{len(self.directed_edges)} directed and {len(self.undirected_edges)} undirected edges"
        )
        return Summary(title, table=self.edges())


def as_graph(graph: GraphLike, variables: Sequence[str] | None = None) -> Graph:
    """Read any description of a graph, and lay it out on `variables` by name.

    It may be a `Graph`, (cause, effect) pairs, a networkx graph, or a matrix with or without
    labels. Variables that it does not mention get no edges.
    """
    read = _read(graph, variables)
    if variables is None or tuple(variables) == read.variables:
        return read
    nodes = [locate(name, variables, "graph") for name in read.variables]
    matrix = np.zeros((len(variables),) * 2, dtype=bool)
    matrix[np.ix_(nodes, nodes)] = read.matrix
    return Graph(tuple(variables), matrix)


def _read(graph: Any, variables: Sequence[str] | None) -> Graph:
    if isinstance(graph, Graph):
        return graph
    if (read := read_matrix(graph)) is not None:
        names, matrix = read
        return Graph(tuple(names or variables or default_names(len(matrix))), matrix)
    if isinstance(graph, pd.DataFrame):
        arrows, lines = read_edge_table(graph)
        return Graph.from_edges(arrows, undirected=lines)
    if isinstance(graph, xr.DataTree):
        raise TypeError("A fit holds slopes, not edges. Pass cb.models.edge_probability(idata).")
    if hasattr(graph, "is_directed"):
        return Graph.from_edges(graph.to_directed().edges(), graph.nodes)
    if isinstance(graph, Iterable) and not isinstance(graph, str):
        return Graph.from_edges(graph)
    raise TypeError(
        f"graph must be a Graph, (cause, effect) pairs or a matrix, not {type(graph).__name__}."
    )
