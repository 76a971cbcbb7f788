"""Listed parent sets with their weights: what the exact engine sums over."""

from dataclasses import dataclass

import numpy as np

from causalbayes.common.arrays import Floats, Ints

_BYTE_BITS = np.arange(256)[:, None] >> np.arange(8) & 1


@dataclass(frozen=True, eq=False)
class Families:
    """Each variable's candidate parent sets. A set that is not listed has weight zero.

    Attributes
    ----------
    masks
        For each variable, distinct parent sets; bit k is set when variable k is a parent.
    log_weights
        For each variable, the finite log of score times prior weight of each of its sets.
    """

    masks: tuple[Ints, ...]
    log_weights: tuple[Floats, ...]

    def reordered(self, order: Ints) -> "Families":
        """Renumber the variables, so that variable order[i] becomes variable i."""
        place = np.argsort(order)
        masks = tuple(move_bits(self.masks[child], place) for child in order)
        return Families(masks, tuple(self.log_weights[child] for child in order))


def move_bits(masks: Ints, places: Ints) -> Ints:
    """Move bit i of each mask to places[i]."""
    moved = np.zeros_like(masks)
    for start in range(0, len(places), 8):
        bits = 1 << places[start : start + 8]
        moved |= (_BYTE_BITS[:, : len(bits)] @ bits)[masks >> start & 255]
    return moved


def subsets(bits: Ints, largest: int) -> Ints:
    """Return the unions of at most `largest` of some rising bits, in ascending order."""
    masks = np.zeros(1, np.int64)
    for taken, bit in enumerate(bits):
        stems = masks if taken < largest else masks[np.bitwise_count(masks) < largest]
        masks = np.concatenate((masks, stems | bit))
    return masks
