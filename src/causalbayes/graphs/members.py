"""The DAGs of a class, as independent choices within each group of undirected edges.

Once a graph is closed under Meek's rules, the way in which one connected group of undirected edges
is directed puts no limit on another.
"""

import math
from collections.abc import Iterable, Iterator
from itertools import islice, product
from typing import NamedTuple

import numpy as np

from causalbayes.common.arrays import Bools, Ints
from causalbayes.graphs.equivalence import class_members, essential_given


class FactoredClass(NamedTuple):
    """A class: the arrows that its DAGs share, and each group's nodes with its possible DAGs."""

    shared: Bools
    groups: list[Ints]
    options: list[list[Bools]]

    @property
    def size(self) -> int:
        """The number of DAGs."""
        return math.prod(map(len, self.options))

    def every(self) -> Iterator[Bools]:
        """Yield each DAG once."""
        return map(self._assemble, product(*self.options))

    def draw(self, rng: np.random.Generator) -> Bools:
        """Draw a DAG, each as likely as any other."""
        return self._assemble(dags[rng.integers(len(dags))] for dags in self.options)

    def _assemble(self, parts: Iterable[Bools]) -> Bools:
        dag = self.shared.copy()
        for nodes, part in zip(self.groups, parts, strict=True):
            dag[np.ix_(nodes, nodes)] = part
        return dag


def factor_class(graph: Bools, member: Bools, limit: int) -> FactoredClass | None:
    """Split a partly directed graph, given one of its DAGs; None if a group has over `limit`."""
    from scipy.sparse.csgraph import connected_components

    closed = essential_given(member, graph & ~graph.T)
    labels = connected_components(closed & closed.T)[1]
    groups = [np.flatnonzero(labels == label) for label in np.flatnonzero(np.bincount(labels) > 1)]
    options = []
    for nodes in groups:
        square = np.ix_(nodes, nodes)
        # A wholly undirected group is chordal, so a node and its parents are a clique, and each
        # order of that clique starts another DAG. That can exceed the limit before any listing.
        clique = int(member[square].sum(axis=0).max()) + 1
        if math.factorial(clique) > limit and (closed[square] == closed[square].T).all():
            return None
        options.append(list(islice(class_members(closed[square]), limit + 1)))
        if len(options[-1]) > limit:
            return None
    return FactoredClass(closed & ~closed.T, groups, options)
