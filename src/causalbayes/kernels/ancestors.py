"""Directed paths in many DAGs."""

import numpy as np

from causalbayes.common.arrays import Floats, Ints
from causalbayes.kernels.jit import kernel


@kernel
def count_ancestors(sets: Ints, dags: Ints) -> Floats:
    """Count the DAGs with a directed path from each node to each other, as (ancestor, node).

    `dags` is (draws, p) and holds rows of `sets`, the parent sets padded with -1. A search upwards
    from every node costs O(p E) for a DAG with E edges.
    """
    size = dags.shape[1]
    counts = np.zeros((size, size))
    seen, stack, visit = np.zeros(size, np.int64), np.empty(size, np.int64), 0
    for dag in dags:
        for node in range(size):
            stack[0], height, visit = node, 1, visit + 1
            while height:
                height -= 1
                for parent in sets[dag[stack[height]]]:
                    if parent >= 0 and seen[parent] != visit:
                        seen[parent], stack[height], height = visit, parent, height + 1
                        counts[node, parent] += 1
    return counts.T
