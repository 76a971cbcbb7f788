"""A hash table from 64-bit keys to runs of numbers, which only grows."""

from typing import NamedTuple

from causalbayes.common.arrays import Floats, Ints
from causalbayes.kernels.jit import kernel, no_alloc_subroutine

# An entry is a log evidence, the length of what follows, and that. A length of 0 marks a block
# whose fit was given up, and whose evidence is at most as stated.
EVIDENCE, LENGTH, CONTENT = 0, 1, 2
ENTRIES, USED = 0, 1


class Memo(NamedTuple):
    """The table (2^k, 2) holds keys and positions in `values`; position 0 is never used.

    `counts` holds the number of entries, and the number of values that are in use.
    """

    table: Ints
    values: Floats
    counts: Ints


@no_alloc_subroutine
def find(memo: Memo, key: int) -> int:
    """Return the position of a key's entry, or 0."""
    return int(memo.table[_slot(memo, key), 1])


@no_alloc_subroutine
def reserve(memo: Memo, key: int, evidence: float, length: int) -> int:
    """Start a key's entry anew, and return its position. The caller has made sure of room."""
    slot, at = _slot(memo, key), memo.counts[USED]
    memo.counts[ENTRIES] += memo.table[slot, 1] == 0
    memo.counts[USED] += CONTENT + length
    memo.table[slot, 0], memo.table[slot, 1] = key, at
    memo.values[at + EVIDENCE], memo.values[at + LENGTH] = evidence, length
    return int(at)


@kernel
def merge(target: Memo, source: Memo, start: int) -> None:
    """Take in the entries from a position on: a fit before a bound, and the better of two fits."""
    for slot in range(len(source.table)):
        key, at = source.table[slot, 0], source.table[slot, 1]
        if at >= start:
            evidence, length = source.values[at + EVIDENCE], int(source.values[at + LENGTH])
            known = find(target, key)
            is_fitted = known and target.values[known + LENGTH]
            if is_fitted and (not length or evidence <= target.values[known + EVIDENCE]):
                continue
            place = reserve(target, key, evidence, length)
            for i in range(CONTENT, CONTENT + length):
                target.values[place + i] = source.values[at + i]


@kernel
def refill(memo: Memo, old_table: Ints) -> None:
    """Fill a new and larger table from the old one."""
    for old in range(len(old_table)):
        if old_table[old, 1]:
            slot = _slot(memo, old_table[old, 0])
            memo.table[slot, 0], memo.table[slot, 1] = old_table[old, 0], old_table[old, 1]


@no_alloc_subroutine
def _slot(memo: Memo, key: int) -> int:
    last = len(memo.table) - 1
    slot = key & last
    while memo.table[slot, 1] and memo.table[slot, 0] != key:
        slot = (slot + 1) & last
    return int(slot)
