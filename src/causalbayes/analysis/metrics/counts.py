"""Measures that count edges."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd

from causalbayes.analysis.metrics.estimates import Estimate, Pairing, pair_up
from causalbayes.common.arrays import Bools, Seed
from causalbayes.errors import InputError
from causalbayes.graphs.equivalence import essential_given, fixed_directions
from causalbayes.graphs.graph import Graph, GraphLike, Targets
from causalbayes.graphs.tables import target_matrix


def shd(
    estimate: Estimate,
    reference: GraphLike,
    *,
    essential: bool = False,
    targets: Targets | None = None,
    threshold: float = 0.5,
) -> int:
    """Count the pairs of variables on which two graphs differ: the structural Hamming distance.

    An edge that is missing, extra, reversed, or directed in only one of the two counts once.

    Parameters
    ----------
    estimate
        A graph, a result of `gies`, a posterior (its `summary_graph`), or edge probabilities.
    reference
        A `Graph`, (cause, effect) pairs or a matrix. It may have cycles, unless `essential`.
    essential
        Compare equivalence classes, so that directions which no data could settle cost nothing.
        A posterior then stands for the class of its `best_dag`.
    targets
        The variables intervened on in each condition, as in `Graph.essential_graph`. Giving them
        implies `essential`.
    threshold
        The probability above which a pair counts as adjacent.

    Examples
    --------
    >>> import causalbayes as cb
    >>> truth, guess = [("a", "b"), ("b", "c")], [("b", "a"), ("b", "c")]
    >>> cb.metrics.shd(guess, truth), cb.metrics.shd(guess, truth, essential=True)
    (1, 0)
    >>> cb.metrics.shd(guess, truth, targets=["a"])
    2
    """
    pair = pair_up(estimate, reference)
    if not essential and targets is None:
        return _differences(pair.graph(threshold).matrix, pair.reference.matrix)
    marks = target_matrix(() if targets is None else targets, pair.reference.variables)
    graph = pair.graph(threshold) if pair.posterior is None else pair.posterior.best_dag()
    return _differences(_class_of(graph, marks), _class_of(pair.reference, marks))


def expected_shd(
    estimate: Estimate,
    reference: GraphLike,
    *,
    essential: bool = False,
    targets: Targets | None = None,
    draws: int = 1000,
    random_seed: Seed = 0,
) -> float:
    """Average `shd` over the posterior's DAGs, with no threshold.

    It is exact, and an undirected edge of the estimate counts as half an arrow each way. With
    `essential` or `targets` it compares classes, and is estimated from `draws` of a posterior.

    Examples
    --------
    >>> import causalbayes as cb
    >>> cb.metrics.expected_shd(cb.Graph.from_edges(undirected=[("a", "b")]), [("a", "b")])
    0.5
    """
    pair = pair_up(estimate, reference)
    if not essential and targets is None:
        truth, chance = pair.reference.matrix, pair.probability
        joined = truth | truth.T
        return float(joined.sum() / 2 - chance[truth & ~truth.T].sum() + chance[~joined].sum())
    marks = target_matrix(() if targets is None else targets, pair.reference.variables)
    truth, fixed = _class_of(pair.reference, marks), fixed_directions(len(pair.values), marks)
    stacks = (essential_given(dags, fixed) for dags in pair.draws(draws, random_seed))
    return float(np.mean([_differences(graph, truth) for stack in stacks for graph in stack]))


def expected_counts(estimate: Estimate, reference: GraphLike) -> pd.Series:
    """Sum the estimate's edge probabilities by what the reference says of each edge.

    Returns
    -------
    pandas.Series
        `found` counts the reference's edges that the estimate has in either direction, and splits
        into `right` and `reversed`. `extra` counts its other edges, and `missing` the rest of the
        reference's. An undirected edge of the estimate is half an arrow each way. Where the
        reference joins a pair both ways, either direction is right.

    Examples
    --------
    >>> import causalbayes as cb
    >>> cb.metrics.expected_counts([("b", "a"), ("a", "c")], [("a", "b")]).to_dict()
    {'found': 1.0, 'right': 0.0, 'reversed': 1.0, 'extra': 1.0, 'missing': 0.0}
    """
    return _counts(pair_up(estimate, reference))


def precision_recall(
    estimate: Estimate, reference: GraphLike, *, threshold: float = 0.5
) -> pd.Series:
    """Give the precision and recall of the estimate's skeleton, and of its arrows.

    The estimate is reduced to one graph as in `shd`, and its edges are counted as in
    `expected_counts`. Precision is NaN if it has no edge, and recall if the reference has none.

    Examples
    --------
    >>> import causalbayes as cb
    >>> cb.metrics.precision_recall([("a", "b"), ("c", "b")], [("a", "b"), ("b", "c")])
    skeleton_precision    1.0
    skeleton_recall       1.0
    arrow_precision       0.5
    arrow_recall          0.5
    dtype: float64
    """
    pair = pair_up(estimate, reference)
    counts = _counts(replace(pair, values=pair.graph(threshold).matrix.astype(float)))
    totals = {"precision": counts.found + counts.extra, "recall": counts.found + counts.missing}
    return pd.Series(
        {
            f"{part}_{rate}": hits / total if total else math.nan
            for part, hits in (("skeleton", counts.found), ("arrow", counts.right))
            for rate, total in totals.items()
        }
    )


def _counts(pair: Pairing) -> pd.Series:
    truth, chance = pair.reference.matrix, pair.probability
    joined = truth | truth.T
    right, backwards = chance[truth].sum(), chance[joined & ~truth].sum()
    return pd.Series(
        {
            "found": right + backwards,
            "right": right,
            "reversed": backwards,
            "extra": chance[~joined].sum(),
            "missing": max(joined.sum() / 2 - right - backwards, 0.0),
        }
    )


def _differences(first: Bools, second: Bools) -> int:
    differ = first != second
    return int(np.count_nonzero(differ | differ.T)) // 2


def _class_of(graph: Graph, marks: Bools) -> Bools:
    """Undirect the arrows that the design cannot settle; edges that are undirected stay so."""
    try:
        dag = graph.consistent_dag().matrix
    except InputError as error:
        raise InputError(f"{error} Or compare the graphs as they stand.") from None
    fixed = fixed_directions(len(dag), marks) & ~graph.matrix.T
    return essential_given(dag, fixed) | graph.matrix
