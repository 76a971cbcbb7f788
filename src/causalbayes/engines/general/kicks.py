"""Forced jumps, which take a search out of a local optimum."""

import numpy as np

from causalbayes.common.arrays import Ints
from causalbayes.kernels.general.structure import CHILDREN, HIDDEN, MOVES, PARENTS, Prior
from causalbayes.mechanisms.general.prior import as_bits, as_masks

_TO_HIDDEN, _CLOSE_KNIT, _SMALL_CAUSE = 0.6, 0.6, 4


def kick(prior: Prior, structure: Ints, rng: np.random.Generator) -> tuple[Ints, int]:
    """Turn a near-clique into one hidden cause, or else forget a small neighbourhood.

    Returns the new structure, and the mask of the variables whose states are to be guessed anew.
    """
    size, structure = len(structure), structure.copy()
    arrows, causes = as_bits(structure[:, PARENTS], size), structure[:, HIDDEN]
    children = as_bits(causes, size)
    counts = children.sum(axis=0)
    narrow = children[:, counts < size]
    linked = (arrows | arrows.T | narrow @ narrow.T) & ~np.eye(size, dtype=bool)
    crowding = (linked @ linked.astype(float) * linked).sum(axis=0) + linked.sum(axis=0) + 0.1
    group = [int(rng.choice(size, p=crowding / crowding.sum()))]

    if prior.most_hidden and rng.random() < _TO_HIDDEN:
        eligible = arrows.any(axis=0) | children.any(axis=1) | (rng.random() < 0.5)
        for node in rng.permutation(np.flatnonzero(eligible)).tolist():
            if node not in group and linked[node, group].mean() > _CLOSE_KNIT:
                group.append(node)
        mask = sum(1 << node for node in group) & prior.confoundable
        if mask.bit_count() > 1:
            arrows[np.ix_(group, group)] = False
            causes[causes & CHILDREN & ~mask == 0] = 0
            full = np.count_nonzero(causes) == prior.most_hidden
            slot = np.where((causes != 0) == full, counts, size + 1).argmin()
            causes[slot] = mask | MOVES * int(rng.random() < np.exp(prior.move_weights[1]))
    else:
        group += rng.permutation(np.flatnonzero(linked[group[0]]))[: rng.integers(1, 3)].tolist()
        mask, arrows[:, group] = sum(1 << node for node in group), False
        causes[(causes & mask != 0) & (counts <= _SMALL_CAUSE)] = 0
    structure[:, PARENTS] = as_masks(arrows) | prior.required
    return structure, mask
