"""Parent sets as bit masks, and as rows of positions padded with -1."""

import numpy as np

from causalbayes.common.arrays import Ints
from causalbayes.kernels.jit import kernel


def masks_to_sets(masks: Ints) -> Ints:
    """List the members of each mask in increasing order."""
    return _members(masks, int(np.bitwise_count(masks).max(initial=0)))


def sets_to_masks(sets: Ints) -> Ints:
    """Pack sets whose members are all below 63."""
    return np.asarray(((sets >= 0) << np.maximum(sets, 0)).sum(axis=1), dtype=np.int64)


def stack_sets(blocks: list[Ints]) -> Ints:
    """Join blocks of sets that are padded to different widths."""
    stacked = np.full((sum(map(len, blocks)), max(block.shape[1] for block in blocks)), -1)
    start = 0
    for block in blocks:
        stacked[start : start + len(block), : block.shape[1]] = block
        start += len(block)
    return stacked


@kernel
def _members(masks: Ints, width: int) -> Ints:
    sets = np.empty((len(masks), width), np.int64)
    for row in range(len(masks)):
        rest, member = masks[row], 0
        for place in range(width):
            while rest and not rest & 1:
                rest, member = rest >> 1, member + 1
            sets[row, place] = member if rest else -1
            rest, member = rest >> 1, member + 1
    return sets
