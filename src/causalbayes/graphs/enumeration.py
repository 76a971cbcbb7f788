"""Every DAG on a few variables."""

from collections.abc import Iterable

import numpy as np

from causalbayes.common.arguments import as_names
from causalbayes.common.arrays import Bools
from causalbayes.errors import TooLargeError
from causalbayes.graphs.graph import Graph, dag_list

MAX_VARIABLES = 5


def all_dags(variables: Iterable[str]) -> list[Graph]:
    """List every DAG on at most five variables, those with the fewest edges first.

    Examples
    --------
    >>> import causalbayes as cb
    >>> len(cb.all_dags(["pkc", "p38", "jnk"]))
    25
    """
    names = as_names(variables, "variables")
    return dag_list(names, dag_matrices(len(names)))


def dag_matrices(size: int) -> Bools:
    """Stack the adjacency matrices of every DAG on `size` nodes."""
    if size > MAX_VARIABLES:
        raise TooLargeError(
            f"all_dags lists graphs on at most {MAX_VARIABLES} variables, not {size}: six already "
            "have 3,781,503. Use discover to average over them."
        )
    first, second = np.triu_indices(size, 1)
    choices = np.arange(3 ** len(first))[:, None] // 3 ** np.arange(len(first)) % 3
    matrices = np.zeros((len(choices), size, size), dtype=bool)
    matrices[:, first, second] = choices == 1
    matrices[:, second, first] = choices == 2
    dags: Bools = matrices[~np.linalg.matrix_power(matrices, size).any(axis=(1, 2))]
    return dags[np.argsort(dags.sum(axis=(1, 2)), kind="stable")]
