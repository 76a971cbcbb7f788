"""How far the variances of the variables give away a graph."""

import numpy as np
from scipy.sparse import csr_array

from causalbayes.errors import InputError
from causalbayes.graphs.graph import GraphLike, as_graph
from causalbayes.study.study import Study, Table, as_study


def varsortability(study: Study | Table, graph: GraphLike, *, paths: bool = True) -> float:
    """Measure how far sorting the variables by variance recovers a DAG (Reisach et al. 2021).

    Near 1, a method with one shared noise scale looks good for no causal reason; 0.5 is chance.
    Variances are taken over all rows, and ties count half.

    Parameters
    ----------
    paths
        True counts each pair once for every length of directed path that joins it, as the paper
        does. False counts edges alone.

    Examples
    --------
    >>> import causalbayes as cb
    >>> sachs = cb.datasets.sachs()
    >>> cb.models.varsortability(sachs.data.iloc[:853, :11], sachs.references["cmu20"], paths=False)
    0.45
    """
    study = as_study(study)
    study.require_measurements("Varsortability")
    read = as_graph(graph, study.variables)
    if paths:
        read.require_dag("Varsortability over paths")
    edges = read.matrix & ~read.matrix.T
    if not edges.any():
        raise InputError("graph has no directed edge to sort. Give one with arrows.")
    spread = study.rows.standardised[2][: len(edges)]
    ratio = spread / spread[:, None]
    rises = np.where(np.isclose(ratio, 1, rtol=1e-9, atol=0), 0.5, ratio > 1)
    joined = step = csr_array(edges)
    times = edges.astype(int)
    while paths and (joined := joined @ step).nnz:
        times[joined.nonzero()] += 1
    return float((times * rises).sum() / times.sum())
