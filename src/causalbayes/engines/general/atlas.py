"""What all chains know under one setting: memoised evidence, and how each edit has fared."""

from __future__ import annotations

import threading
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from causalbayes.common.arrays import Floats, Ints
from causalbayes.kernels.general.chain import TOP_GAIN, TRIES
from causalbayes.kernels.general.layout import Data
from causalbayes.kernels.general.memo import ENTRIES, USED, Memo, merge, refill
from causalbayes.kernels.general.structure import STATES, STATES_PER_WORD, Prior

_EDITS_PER_PAIR = 128  # Room in the record of edits.


class Learned(NamedTuple):
    """What a chain adds to its atlas: memo entries from `start` on, a tally of edits, and work."""

    memo: Memo
    start: int
    tally: Floats
    work: int


class Stop(threading.Event):
    """Ends the tasks of this process. Another process gets a new one."""

    def __reduce__(self) -> tuple[type[Stop], tuple[Any, ...]]:
        return Stop, ()


@dataclass(eq=False)
class Atlas:
    """Tasks read it, and it grows only between rounds. So where a task runs changes nothing."""

    prior: Prior
    data: Data
    stop: Stop
    memo: Memo = field(init=False)
    record: Floats = field(init=False)

    def __post_init__(self) -> None:
        self.memo = Memo(np.zeros((2, 2), np.int64), np.empty(2), np.array([0, 1]))
        self.record = self.blank_record()

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A cluster may deliver read-only arrays, which are of another type to the kernels.
        vars(self).update(deepcopy(state))

    def blank_structure(self) -> Ints:
        """Return the structure with no arrows, hidden causes or changes."""
        size, treated = self.prior.aimed.shape
        return np.zeros((size, STATES + -(-treated // STATES_PER_WORD)), np.int64)

    def blank_record(self) -> Floats:
        """Return a record in which no edit has been tried."""
        return np.zeros((1 << (_EDITS_PER_PAIR * len(self.data.wide) ** 2).bit_length(), 2))

    def take_in(self, learned: Learned) -> None:
        """Add what a chain has learned."""
        memo, start, tally, _ = learned
        entries = int(np.count_nonzero(memo.table[:, 1] >= start))
        self.memo = with_room(self.memo, entries, int(memo.counts[USED]) - start)
        merge(self.memo, memo, start)
        tried = np.flatnonzero(tally[:, TRIES])
        known = np.where(self.record[tried, TRIES], self.record[tried, TOP_GAIN], -np.inf)
        self.record[tried, TOP_GAIN] = np.maximum(known, tally[tried, TOP_GAIN])
        self.record[tried, TRIES] += tally[tried, TRIES]


def with_room(memo: Memo, entries: int, values: int) -> Memo:
    """Grow a memo, if need be, so that it can take this much more and stay half empty."""
    used = int(memo.counts[USED])
    if used + values > len(memo.values):
        larger = np.empty(3 * (used + values) // 2)
        larger[:used] = memo.values[:used]
        memo = memo._replace(values=larger)
    if (slots := 2 * (int(memo.counts[ENTRIES]) + entries)) > len(memo.table):
        old, memo = memo.table, memo._replace(table=np.zeros((1 << slots.bit_length(), 2), int))
        refill(memo, old)
    return memo
