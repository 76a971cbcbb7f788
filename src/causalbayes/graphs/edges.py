"""Edges as pairs of names and as Boolean matrices, where [i, j] is the edge i -> j."""

from collections.abc import Iterable, Sequence, Set

import numpy as np
import pandas as pd

from causalbayes.common.arguments import locate
from causalbayes.common.arrays import Bools, Ints
from causalbayes.errors import InputError

type Edge = tuple[str, str]


def as_edges(edges: Iterable[object], where: str, *, ordered: bool = True) -> tuple[Edge, ...]:
    """Check that every item is a pair of two different names; a set will do unless `ordered`."""
    pairs = []
    for edge in edges:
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


def unpack_masks(masks: Ints) -> Bools:
    """Turn parent sets as bit masks, of shape (..., p), into matrices of shape (..., p, p)."""
    causes = np.arange(masks.shape[-1])[:, None]
    return (masks[..., None, :] >> causes & 1).astype(bool)
