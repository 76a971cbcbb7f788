"""Classes of DAGs that no data from a design can tell apart, as Boolean matrices.

Two DAGs are equivalent when they share their skeleton, their v-structures and the direction of
each edge that has exactly one end in some target set (Hauser and Buehlmann 2012, Theorem 10).
"""

from collections.abc import Iterator

import numpy as np

from causalbayes.common.arrays import Bools, Ints
from causalbayes.graphs.edges import find_cycle
from causalbayes.graphs.knowledge import Constraints


def essential_matrix(
    dag: Bools, targets: Bools | None = None, constraints: Constraints | None = None
) -> Bools:
    """Undirect the edges on which the DAG's class disagrees.

    Parameters
    ----------
    dag
        One DAG (p, p), or a stack of them (..., p, p). Each must obey the constraints.
    targets
        (conditions, p): the variables intervened on in each condition. No row need be empty.
    constraints
        Narrows the class to the DAGs that obey them.
    """
    return essential_given(dag, fixed_directions(dag.shape[-1], targets, constraints))


def essential_given(dag: Bools, fixed: Bools) -> Bools:
    """Like `essential_matrix`, given the (p, p) arrows that may not be reversed."""
    # Imported here so that graphs can be built and drawn without loading Numba.
    from causalbayes.kernels.essential import fill_essential_graphs

    size = len(fixed)
    # Copies are writable and C-ordered, so the kernel is compiled for one signature only.
    dags = np.array(dag, dtype=bool, order="C", ndmin=3)
    dags = dags.reshape(int(np.prod(dags.shape[:-2])), size, size)
    graphs = np.zeros_like(dags)
    lists, (degree, pending) = np.empty((size, size), np.int64), np.empty((2, size), np.int64)
    fill_essential_graphs(dags, np.array(fixed, order="C"), graphs, lists, degree, pending)
    return graphs.reshape(dag.shape)


def fixed_directions(
    size: int, targets: Bools | None = None, constraints: Constraints | None = None
) -> Bools:
    """Mark the arrows i -> j that the design tells from j -> i, or whose reverse is ruled out."""
    fixed = np.zeros((size, size), dtype=bool)
    if targets is not None:
        group = target_groups(targets)
        fixed |= group[:, None] != group
    if constraints is not None:
        fixed |= ~constraints.permitted.T
    return fixed


def target_groups(targets: Bools) -> Ints:
    """Give one number to variables that are always intervened on together, and 0 if never."""
    columns = np.packbits(np.asarray(targets, dtype=bool), axis=0).T
    seen = {bytes(columns.shape[1]): 0}
    numbers = [seen.setdefault(column.tobytes(), len(seen)) for column in columns]
    return np.array(numbers, dtype=np.int64)


def adjacency_lists(graph: Bools) -> tuple[Ints, Ints]:
    """List each node's adjacent nodes at the start of its row, and count them."""
    nodes, others = np.nonzero(graph | graph.T)
    degree = np.bincount(nodes, minlength=len(graph))
    adjacent = np.empty(graph.shape, dtype=np.int64)
    adjacent[nodes, np.arange(len(nodes)) - (np.cumsum(degree) - degree)[nodes]] = others
    return adjacent, degree


def consistent_extension(graph: Bools) -> Bools | None:
    """Direct the undirected edges with no cycle and no new v-structure; None if impossible."""
    dag = np.array(graph, order="C")
    if not (dag & dag.T).any():  # Spares DAGs the kernel's compilation.
        return None if find_cycle(dag) else dag
    from causalbayes.kernels.extension import extend

    return dag if extend(dag, *adjacency_lists(dag), np.empty(len(dag), np.int64)) else None


def class_members(graph: Bools) -> Iterator[Bools]:
    """Yield each consistent extension of a partly directed graph once.

    Fixing one edge and closing under Meek's rules leaves only edges that can still go either way
    (Meek 1995), so no branch is a dead end.
    """
    branches = [graph]
    while branches:
        partial = branches.pop()
        dag = consistent_extension(partial)
        if dag is None:
            continue
        closed = essential_given(dag, partial & ~partial.T)
        open_edges = np.argwhere(closed & closed.T)
        if not len(open_edges):
            yield dag
            continue
        first, second = open_edges[0]
        for dropped in (first, second), (second, first):
            branches.append(closed.copy())
            branches[-1][dropped] = False
