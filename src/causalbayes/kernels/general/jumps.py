"""Moves between modes, by way of an archive of earlier structures.

Like those of `moves`, each edits a structure in place, and returns a log ratio of proposals.
"""

import math

from causalbayes.common.arrays import Ints
from causalbayes.kernels.general.chance import below, member_of, uniform
from causalbayes.kernels.general.moves import free_slot, slot_of
from causalbayes.kernels.general.structure import (
    CHILDREN,
    HIDDEN,
    PARENTS,
    Prior,
    count_hidden,
    same_states,
)
from causalbayes.kernels.hashing import scramble
from causalbayes.kernels.jit import no_alloc_subroutine

_WHOLE = 0.2  # The chance of taking all of a difference, and not one connected part.


@no_alloc_subroutine
def draw_piece(start: Ints, end: Ints, random: Ints) -> int:
    """Draw the variables of one connected part of the difference between two structures, or all."""
    size, differing = len(start), 0
    for turn in range(3 * size):
        differing |= _tied(start, end, turn)
    if not differing or uniform(random) < _WHOLE:
        return differing
    piece, before = 1 << member_of(random, differing), 0
    while piece != before:
        before = piece
        for turn in range(3 * size):
            tied = _tied(start, end, turn)
            if tied & piece:
                piece |= tied
    return piece


@no_alloc_subroutine
def swap_difference(prior: Prior, structure: Ints, start: Ints, end: Ints, piece: int) -> float:
    """Where the structure has what `start` has and `end` lacks, within `piece`, take `end`'s."""
    for node in range(len(structure)):
        if piece >> node & 1:
            differs = start[node, PARENTS] ^ end[node, PARENTS]
            if (structure[node, PARENTS] ^ start[node, PARENTS]) & differs:
                return -math.inf
            structure[node, PARENTS] ^= differs
    for slot in range(len(structure)):
        cause = start[slot, HIDDEN]
        if cause & piece and slot_of(end, cause) < 0:
            held = slot_of(structure, cause)
            if held < 0:
                return -math.inf
            structure[held, HIDDEN] = 0
            if slot_of(structure, cause) >= 0:
                return -math.inf
    for slot in range(len(structure)):
        cause = end[slot, HIDDEN]
        if cause & piece and slot_of(start, cause) < 0:
            if slot_of(structure, cause) >= 0 or count_hidden(structure) == prior.most_hidden:
                return -math.inf
            structure[free_slot(structure), HIDDEN] = cause
    return 0.0


@no_alloc_subroutine
def transplant(prior: Prior, structure: Ints, archive: Ints, piece: int, random: Ints) -> float:
    """Give some variables the parents, states and own hidden causes of an archived structure.

    It is an independence proposal for that piece, whose chances are the shares in the archive.
    """
    donor = archive[below(random, len(archive))]
    if _agree(structure, donor, piece):
        return -math.inf
    here = there = 0
    for other in archive:
        here += _agree(other, structure, piece)
        there += _agree(other, donor, piece)
    for row in range(len(structure)):
        if not structure[row, HIDDEN] & CHILDREN & ~piece:
            structure[row, HIDDEN] = 0
        for column in range(structure.shape[1] if piece >> row & 1 else 0):
            if column != HIDDEN:
                structure[row, column] = donor[row, column]
    for slot in range(len(structure)):
        if donor[slot, HIDDEN] and not donor[slot, HIDDEN] & CHILDREN & ~piece:
            if count_hidden(structure) == prior.most_hidden:
                return -math.inf
            structure[free_slot(structure), HIDDEN] = donor[slot, HIDDEN]
    return math.log(here / there)


@no_alloc_subroutine
def _agree(first: Ints, second: Ints, piece: int) -> bool:
    for node in range(len(first)):
        if piece >> node & 1 and (
            first[node, PARENTS] != second[node, PARENTS] or not same_states(first, second, node)
        ):
            return False
    balance = 0
    for slot in range(len(first)):
        if not first[slot, HIDDEN] & CHILDREN & ~piece:
            balance += scramble(first[slot, HIDDEN])
        if not second[slot, HIDDEN] & CHILDREN & ~piece:
            balance -= scramble(second[slot, HIDDEN])
    return balance == 0


@no_alloc_subroutine
def _tied(start: Ints, end: Ints, turn: int) -> int:
    """Return the variables of one difference: a family's, or a hidden cause of either side."""
    side, row = divmod(turn, len(start))
    if side == 0:
        change = start[row, PARENTS] ^ end[row, PARENTS]
        return int(change | 1 << row if change or not same_states(start, end, row) else 0)
    cause, other = (start[row, HIDDEN], end) if side == 1 else (end[row, HIDDEN], start)
    return int(cause & CHILDREN if cause and slot_of(other, cause) < 0 else 0)
