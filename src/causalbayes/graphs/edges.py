"""Edges as pairs of names and as Boolean matrices, where [i, j] is the edge i -> j."""

from collections.abc import Iterable, Sequence, Set

import numpy as np
import pandas as pd

from causalbayes.common.arguments import listing, locate
from causalbayes.common.arrays import Bools, Ints
from causalbayes.errors import InputError

type Edge = tuple[str, str]

_END_COLUMNS = (("cause", "effect"), ("from", "to"), ("source", "target"))


def as_edges(edges: Iterable[object], where: str, *, ordered: bool = True) -> tuple[Edge, ...]:
    """Read pairs of different names, listed or in a table; a set is a pair unless `ordered`."""
    if hasattr(edges, "summary_graph") or hasattr(edges, "directed_edges"):
        raise TypeError(
            f"{where} takes pairs of names. Pass graph.directed_edges, or for a fit "
            "summary_graph().directed_edges."
        )
    pairs = []
    for edge in table_edges(edges, where) if isinstance(edges, pd.DataFrame) else edges:
        ends = tuple(edge) if isinstance(edge, Iterable) and not isinstance(edge, str) else ()
        if isinstance(edge, Set):
            ends = () if ordered else tuple(sorted(ends, key=str))
        if len(ends) != 2:
            raise InputError(
                f"{where}: {edge!r} is not a pair of names. Give a list such as [('a', 'b')]."
            )
        if any(pd.isna(end) is True for end in ends):
            raise InputError(f"{where}: a name is missing from {ends!r}. Mend or remove that edge.")
        cause, effect = map(str, ends)
        if cause == effect:
            raise InputError(f"{where}: {cause!r} has an edge to itself. Remove that edge.")
        pairs.append((cause, effect))
    return tuple(pairs)


def table_edges(table: pd.DataFrame, where: str) -> np.ndarray:
    """Take the pairs from a table whose column names say which end is the cause.

    Any other column is refused, since it might say that some rows are no edges.
    """
    names = [str(column).strip().lower() for column in table.columns]
    for ends in _END_COLUMNS:
        if sorted(names) == sorted(ends):
            return np.asarray(table.astype(object).iloc[:, [names.index(end) for end in ends]])
    raise InputError(
        f"{where}: a table of edges needs just the columns cause and effect, from and to, or "
        f"source and target, but this one has {listing(map(str, table.columns))}."
    )


def edge_matrix(edges: Iterable[Edge], variables: Sequence[str], where: str) -> Bools:
    """Mark the edges in a matrix over the variables."""
    position = {name: node for node, name in enumerate(variables)}
    matrix = np.zeros((len(variables),) * 2, dtype=bool)
    for edge in edges:
        cause, effect = (
            position[name] if name in position else locate(name, variables, where) for name in edge
        )
        matrix[cause, effect] = True
    return matrix


def topological_order(matrix: Bools) -> list[int]:
    """Order the nodes causes first, leaving out those on or below a cycle."""
    waiting = matrix.sum(axis=0)
    order = np.flatnonzero(waiting == 0).tolist()
    for node in order:
        waiting -= matrix[node]
        order += np.flatnonzero(matrix[node] & (waiting == 0)).tolist()
    return list(order)


def find_cycle(matrix: Bools) -> list[int]:
    """Return the nodes along one cycle, the first repeated at the end; empty if there is none."""
    stuck = np.ones(len(matrix), dtype=bool)
    stuck[topological_order(matrix)] = False
    if not stuck.any():
        return []
    # Every stuck node has a stuck parent, so a walk upwards must meet itself.
    walk = [int(stuck.argmax())]
    while walk[-1] not in walk[:-1]:
        walk.append(int((matrix[:, walk[-1]] & stuck).argmax()))
    return walk[walk.index(walk[-1]) :][::-1]


def reachable(arrows: Bools) -> Bools:
    """Mark the pairs (i, j) that a directed path joins; (i, i) is marked if i lies on a loop."""
    from scipy.sparse import csgraph, csr_array

    paths: Bools = np.isfinite(csgraph.shortest_path(csr_array(arrows), unweighted=True))
    np.fill_diagonal(paths, (arrows & paths.T).any(axis=1))
    return paths


def loop_groups(arrows: Bools) -> list[Ints]:
    """List the groups of nodes that all reach each other: the strong components of two or more."""
    from scipy.sparse import csgraph, csr_array

    labels = csgraph.connected_components(csr_array(arrows), connection="strong")[1]
    shared = dict.fromkeys(labels[np.bincount(labels)[labels] > 1])
    return [np.flatnonzero(labels == label) for label in shared]


def unpack_masks(masks: Ints) -> Bools:
    """Turn parent sets as bit masks, of shape (..., p), into matrices of shape (..., p, p)."""
    causes = np.arange(masks.shape[-1])[:, None]
    return (masks[..., None, :] >> causes & 1).astype(bool)
