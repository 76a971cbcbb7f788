"""The general model's prior over arrows and hidden causes."""

import math

import numpy as np

from causalbayes.common.arrays import Bools, Floats, Ints
from causalbayes.kernels.general.structure import Prior
from causalbayes.mechanisms.gaussian.score import GaussianScore
from causalbayes.mechanisms.prior import StructurePrior
from causalbayes.study.interventions import Perfect
from causalbayes.study.statistics import Statistics

_FEWEST_SLOTS = 4
_ONE_MORE = 0.5  # The prior odds of k + 1 hidden causes against k.
_MOVES = 0.25  # The chance that treatments move a hidden cause.
_SMALL, _ANY_SIZE, _PERVASIVE = 0.7, 0.2, 0.1  # Three ways to draw a number of children.
_HARMLESS = 3.0  # In nats: less than any hidden cause costs.
_GUIDED = 0.6  # The share of the proposals that follow the partial correlations.


def as_masks(matrix: Bools) -> Ints:
    """Pack the first axis into bits."""
    return np.asarray((1 << np.arange(len(matrix))) @ matrix, dtype=np.int64)


def as_bits(masks: Ints, size: int) -> Bools:
    """Undo `as_masks`; for masks by (..., column) the result is by (..., bit, column)."""
    return np.asarray(masks[..., None, :] >> np.arange(size)[:, None] & 1, dtype=bool)


def general_prior(score: GaussianScore, graph: StructurePrior, aimed: Bools) -> Prior:
    """Lay out the prior. `aimed` marks by (condition, variable) where changes are expected."""
    size, moves = score.size, _MOVES if len(score.treated) else 0.0
    statistics, controls = score.statistics, score.design.is_control
    gains = gains_below_floor(statistics, statistics.counts, score.conjugate.t)[controls, :size]
    # What is always set, or hardly varies in the controls, has no noise to share.
    still = gains.sum(axis=0) > statistics.counts[controls].sum() / 4
    confoundable = ~score.design.targets(Perfect).all(axis=0) & ~still & graph.hidden_causes
    with np.errstate(divide="ignore"):
        move_weights = np.log([1 - moves, moves])
    return Prior(
        graph.size_log_weights.copy(),
        np.array(graph.log_odds, order="C"),
        as_masks(graph.permitted),
        as_masks(graph.required),
        _set_weights(size, int(confoundable.sum())) + math.log(_ONE_MORE),
        move_weights,
        min(max(_FEWEST_SLOTS, size // 2), size) * graph.hidden_causes,
        int(as_masks(confoundable)),
        graph.feedback,
        _affinity(score),
        np.array(aimed[score.treated].T, order="C"),
    )


def gains_below_floor(statistics: Statistics, rows: Floats | Ints, t: float) -> Floats:
    """Return what a needless hidden cause could gain, by (condition, column), past a few nats.

    The prior adds up to t + 1 to a mechanism's sum of squares, which is a floor under its total
    noise. A hidden cause that cancels a parent gets under that floor, and where a variable hardly
    varies, as when it is knocked out or its sensor saturates, that would outweigh any truth.
    """
    squares = np.full(statistics.means.shape, np.inf)
    squares[statistics.counts > 1] = np.einsum("cii->ci", statistics.scatter).clip(1e-12)
    gains = (rows[:, None] - 1) / 2 * np.log1p((t + 1) / squares)
    return np.asarray(np.maximum(gains - _HARMLESS, 0.0))


def _set_weights(size: int, candidates: int) -> Floats:
    """Return the log probability of one set of children, by its size."""
    weights, counts = np.full(size + 1, -np.inf), np.arange(2, candidates + 1)
    if len(counts):
        halves = 0.5**counts / (0.5**counts).sum()
        chances = _SMALL * halves + _ANY_SIZE / len(counts) + _PERVASIVE * (counts == candidates)
        weights[counts] = np.log(chances / [float(math.comb(candidates, n)) for n in counts])
    return weights


def _affinity(score: GaussianScore) -> Floats:
    size, statistics = score.size, score.statistics
    means, others = statistics.means[:, :size], 1 - np.eye(size)
    scatter = statistics.scatter[:, :size, :size].sum(axis=0) + means.T @ means + np.eye(size)
    precision = np.linalg.inv(scatter)
    spread = np.sqrt(precision.diagonal())
    partial = (abs(precision / np.outer(spread, spread)) + 1e-12) * others
    guided = partial / partial.sum(axis=1, keepdims=True)
    return np.asarray(_GUIDED * guided + (1 - _GUIDED) * others / (size - 1), order="C")
