"""Measures of how well the estimate ranks the edges."""

import math

import numpy as np

from causalbayes.analysis.metrics.estimates import Estimate, pair_up
from causalbayes.common.arrays import Floats
from causalbayes.errors import InputError
from causalbayes.graphs.graph import GraphLike

# Equivalent DAGs tie but for rounding, which would otherwise decide their order.
_DIGITS = 10


def auroc(
    estimate: Estimate, reference: GraphLike, *, skeleton: bool = False, hidden: bool = False
) -> float:
    """Give the chance that an edge of the reference outranks a non-edge; a tie counts half.

    It is NaN if the reference has no edge or no non-edge.

    Parameters
    ----------
    estimate
        A posterior, a graph, or a matrix of scores from 0 up that are larger for likelier edges.
        Take the absolute value of signed weights first.
    skeleton
        Rank unordered pairs: by the probability of either arrow, or the larger of two scores.
    hidden
        Rank unordered pairs by the probability of a hidden cause, against the reference's
        bidirected edges.

    Examples
    --------
    >>> import causalbayes as cb
    >>> cb.metrics.auroc([("a", "b")], [("a", "b"), ("b", "c")])
    0.75
    """
    edges, others = _tallies(estimate, reference, skeleton, hidden)
    pairs = edges.sum() * others.sum()
    return float(others @ (edges.cumsum() - edges / 2) / pairs) if pairs else math.nan


def aupr(
    estimate: Estimate, reference: GraphLike, *, skeleton: bool = False, hidden: bool = False
) -> float:
    """Give the area under the precision-recall curve, as average precision.

    Edges that tie enter together, and nothing is interpolated. The arguments are those of `auroc`.
    It is NaN if the reference has no edge.

    Examples
    --------
    >>> import causalbayes as cb
    >>> cb.metrics.aupr([("a", "b"), ("b", "c")], [("a", "b")])
    0.5
    """
    edges, others = _tallies(estimate, reference, skeleton, hidden)
    precision = edges.cumsum() / (edges + others).cumsum()
    return float(edges @ precision / edges.sum()) if edges.any() else math.nan


def _tallies(
    estimate: Estimate, reference: GraphLike, skeleton: bool, hidden: bool
) -> tuple[Floats, Floats]:
    """Count the reference's edges and non-edges at each distinct score, the highest first."""
    pair = pair_up(estimate, reference)
    truth, scores = pair.reference.matrix, pair.values
    cells = ~np.eye(len(truth), dtype=bool)
    if skeleton and hidden:
        raise InputError("skeleton and hidden rank different things. Choose one.")
    if hidden:
        truth, scores, cells = pair.reference.bidirected, pair.hidden, np.triu(cells)
    elif skeleton:
        truth, cells = truth | truth.T, np.triu(cells)
        scores = pair.adjacency if pair.is_probability else np.maximum(scores, scores.T)
    mantissa, exponent = np.frexp(scores[cells])
    level = np.unique(-np.ldexp(mantissa.round(_DIGITS), exponent), return_inverse=True)[1]
    edges, others = (np.bincount(level, kind[cells]).astype(float) for kind in (truth, ~truth))
    return edges, others
