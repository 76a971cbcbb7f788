"""One chain over structures, with the memory that its kernels need."""

from collections.abc import Callable
from concurrent.futures import CancelledError
from typing import NamedTuple

import numpy as np

from causalbayes.common.arrays import Floats, Ints
from causalbayes.engines.general.atlas import Atlas, Learned, with_room
from causalbayes.kernels.general.chain import BEST, Chain, advance
from causalbayes.kernels.general.evidence import WORK, Scorer
from causalbayes.kernels.general.memo import USED, Memo
from causalbayes.kernels.general.readout import Drawn, draw_equations, prepare
from causalbayes.kernels.general.structure import HIDDEN

_SLICE_WORK = 200_000_000  # Between looks at whether to stop: about a fifth of a second.


class Optimum(NamedTuple):
    """A structure and its log weight."""

    log_weight: float
    structure: Ints

    @property
    def key(self) -> bytes:
        """The same for equal structures, whatever the order of their slots."""
        ordered = self.structure.copy()
        ordered[:, HIDDEN].sort()
        return ordered.tobytes()


class Walker:
    """A chain with its own copy of an atlas's memo."""

    def __init__(self, atlas: Atlas, rng: np.random.Generator) -> None:
        self.atlas, self.rng, self._start = atlas, rng, int(atlas.memo.counts[USED])
        data, blank = atlas.data, atlas.blank_structure()
        (conditions, columns, _), size = data.grams.shape, len(blank)
        names = (size + 1) * conditions * (columns + 2 + size)
        self._margin = 32 * size, 3 * names  # The most entries and values that one step can add.
        table, values, counts = atlas.memo
        memo = Memo(table.copy(), values[: self._start], counts.copy())  # Copied as it grows.
        blocks, counters = np.zeros((2, size), np.int64), np.zeros(3, np.int64)
        self._scorer = Scorer(
            data, memo, blank, blocks[0], np.zeros(names), np.zeros(names, np.int64), counters
        )
        self._chain = Chain(
            self._scorer, blank.copy(), blocks[1], blank.copy(), np.zeros(2), blank[None][:0],
            blank[None][:0], atlas.record, atlas.blank_record(), rng.integers(1 << 62, size=1),
            np.zeros(size + conditions + 16),
        )  # fmt: skip

    @property
    def work(self) -> int:
        """The work so far, in about nanoseconds of one core."""
        return int(self._scorer.counts[WORK])

    def learned(self) -> Learned:
        """Return what the atlas should take in."""
        return Learned(self._scorer.memo, self._start, self._chain.tally, self.work)

    def weigh(
        self, structure: Ints, guessed: int, near: Ints, known: Memo, *, side_effects: bool
    ) -> Optimum:
        """Weigh a structure, after giving the variables in `guessed` their likeliest states.

        The parameters of the structure `near`, as `known` holds them, are the first guesses.
        """
        self._make_room()
        self._scorer.anchor[:], structure = near, structure.copy()
        weight = prepare(self.atlas.prior, self._scorer, structure, guessed, side_effects, known)
        return Optimum(weight, structure)

    def climb(self, start: Ints, steps: int, heat: float, work: float) -> Optimum:
        """Anneal from a heat down to 1, within a budget, and return the best structure met."""
        record = self.atlas.blank_record()
        chain = self._chain._replace(record=record, tally=record)
        return self._advance(chain, start, np.linspace(heat, 1.0, steps), 0, self.work + work)[2]

    def sample(
        self, start: Ints, draws: int, thinning: int, optima: Ints, archive: Ints
    ) -> tuple[Ints, Floats, Optimum]:
        """Return draws, their log weights, and the best structure met."""
        chain = self._chain._replace(optima=optima.copy(), archive=archive.copy())
        return self._advance(chain, start, np.ones(draws * thinning), draws, np.inf)

    def draw_equations(self, structures: Ints, jobs: Ints, draws: Ints) -> Drawn:
        """Run `kernels.general.readout.draw_equations` to its end."""
        (conditions, columns, _), (count, size, _) = self.atlas.data.grams.shape, structures.shape
        equations = np.zeros((count, size, columns + 2 + size))
        out, random = Drawn(equations, np.zeros((size, conditions - 1, 4))), self._chain.random

        def resume(done: int, room: Ints) -> int:
            left = jobs[done:]
            return done + draw_equations(self._scorer, structures, left, draws, random, out, room)

        self._in_slices(resume, len(jobs), np.inf)
        return out

    def _advance(
        self, chain: Chain, start: Ints, heats: Floats, draws: int, until: float
    ) -> tuple[Ints, Floats, Optimum]:
        kept, trace = np.empty((draws, *start.shape), np.int64), np.empty(draws)
        chain.scorer.anchor[:], chain.best[:], chain.log_weights[BEST] = start, start, -np.inf

        def resume(done: int, room: Ints) -> int:
            current = chain._replace(scorer=self._scorer)
            return advance(self.atlas.prior, current, heats, kept, trace, done, room)

        self._in_slices(resume, len(heats), until)
        return kept, trace, Optimum(float(chain.log_weights[BEST]), chain.best.copy())

    def _in_slices(self, resume: Callable[[int, Ints], int], total: int, until: float) -> None:
        done = -1
        while done < 0 or (done < total and self.work < until):
            if self.atlas.stop.is_set():
                raise CancelledError
            memo, (entries, values) = self._make_room(), self._margin
            work = min(self.work + _SLICE_WORK, until)
            room = [len(memo.table) // 2 - entries, len(memo.values) - values, work]
            done = resume(max(done, 0), np.array(room, dtype=np.int64))

    def _make_room(self) -> Memo:
        memo = with_room(self._scorer.memo, *(3 * room for room in self._margin))
        self._scorer = self._scorer._replace(memo=memo)
        return memo
