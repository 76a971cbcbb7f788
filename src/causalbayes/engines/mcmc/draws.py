"""Drawn DAGs, held as rows of a table of the distinct families."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from causalbayes.common.arrays import Floats, Ints
from causalbayes.engines.mcmc.problem import Parents
from causalbayes.kernels.sampler.sweeps import Record
from causalbayes.kernels.scores.sets import stack_sets


@dataclass(frozen=True, eq=False)
class Draws:
    """The draws of one or more chains.

    Attributes
    ----------
    rows, log_weights
        (chains, draws, p) rows of the table, and (chains, draws).
    keys, child, component, sets
        The table: each family's fingerprint, and (families, largest size) parents padded with -1.
    """

    rows: NDArray[np.int32]
    log_weights: Floats
    keys: Ints
    child: Ints
    component: Ints
    sets: Ints

    @classmethod
    def read(cls, record: Record, flat: Ints) -> Draws:
        """Take up what `run_chain` wrote."""
        keys, first, rows = np.unique(record.keys, return_index=True, return_inverse=True)
        draw, child = np.divmod(first, record.keys.shape[1])
        starts = record.starts[draw, child, None]
        places = 1 + np.arange(flat[starts].max())
        sets = np.where(places <= flat[starts], flat.take(starts + places, mode="clip"), -1)
        table = keys, child, record.components[draw], sets
        return cls(rows[None].astype(np.int32), record.log_weights[None], *table)

    @classmethod
    def join(cls, parts: Sequence[Draws], axis: int) -> Draws:
        """Put chains side by side (axis 0), or runs end to end (axis 1)."""
        keys, first, merged = np.unique(
            np.concatenate([part.keys for part in parts]), return_index=True, return_inverse=True
        )
        places = np.split(merged.astype(np.int32), np.cumsum([len(part.keys) for part in parts]))
        return cls(
            np.concatenate(
                [new[part.rows] for new, part in zip(places, parts, strict=False)], axis
            ),
            np.concatenate([part.log_weights for part in parts], axis),
            keys,
            np.concatenate([part.child for part in parts])[first],
            np.concatenate([part.component for part in parts])[first],
            stack_sets([part.sets for part in parts])[first],
        )

    def __len__(self) -> int:
        return int(self.rows.shape[1])

    def __getitem__(self, draws: slice) -> Draws:
        """Select draws from each chain, and keep only their families."""
        rows = self.rows[:, draws]
        used = np.zeros(len(self.keys), dtype=bool)
        used[rows] = True
        table = (column[used] for column in (self.keys, self.child, self.component, self.sets))
        return Draws((used.cumsum(dtype=np.int32) - 1)[rows], self.log_weights[:, draws], *table)

    def shares(self) -> Floats:
        """Return the share of the draws that hold each family."""
        return np.bincount(self.rows.ravel(), minlength=len(self.keys)) / self.log_weights.size

    def parents(self, rows: NDArray[np.integer]) -> Iterator[Parents]:
        """Yield the parents in these rows of the table."""
        return (tuple(node for node in row if node >= 0) for row in self.sets[rows].tolist())
