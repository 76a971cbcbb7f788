"""One pass over a table that lies in parts: Parquet files, or a Dask DataFrame."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator
from concurrent.futures import Executor
from functools import partial
from itertools import batched
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from causalbayes.common.resources import progress, run_tasks
from causalbayes.errors import InputError
from causalbayes.study.digest import Reduced, merge, reduce_rows
from causalbayes.study.intake import Plan
from causalbayes.study.parquet import ParquetPart, all_columns, open_parquet
from causalbayes.study.reading.files import naming

_BATCH_CELLS = 2_000_000  # What a task holds at a time.
_TASK_CELLS = 20_000_000
_WAVE = 16  # Tasks whose results wait to be merged; each holds a sample of up to 16 MB.
_FAN_IN = 8
_SAVED_INDEX = ("__index_level_", "__null_dask_index__")


class Partitions(ABC):
    """A table that is read part by part."""

    columns: list[str]

    @abstractmethod
    def reduce(
        self, plan: Plan, seed: int, executor: Executor | None, threads: int | None, show: bool
    ) -> Reduced:
        """Read every part once. The result does not depend on where the parts are read."""


def open_partitions(source: Any) -> Partitions:
    """Look at a source's columns, without reading its rows."""
    if isinstance(source, str | os.PathLike):
        return _Parquet(Path(source).expanduser())
    if hasattr(source, "to_delayed") and hasattr(source, "columns"):
        return _Dask(source)
    raise TypeError(
        "source must be a Dask DataFrame or the path of a Parquet file or folder, not "
        f"{type(source).__name__}. Pass a table that is in memory to Study itself."
    )


class _Dask(Partitions):
    def __init__(self, frame: Any) -> None:
        self._frame, self.columns = frame, list(map(str, frame.columns))

    def reduce(
        self, plan: Plan, seed: int, executor: Executor | None, threads: int | None, show: bool
    ) -> Reduced:
        import dask

        if executor is not None:
            raise InputError(
                "A Dask DataFrame runs on Dask's current scheduler or client. Leave out executor=."
            )
        used = [self._frame.columns[self.columns.index(name)] for name in plan.columns]
        parts = [
            dask.delayed(partial(_reduce_partition, plan, seed, number))(part)
            for number, part in enumerate(self._frame[used].to_delayed())
        ]
        while len(parts) > 1:
            parts = [dask.delayed(merge)(list(group)) for group in batched(parts, _FAN_IN)]
        reduced: Reduced = parts[0].compute(**({} if threads is None else {"num_workers": threads}))
        return reduced


class _Stretch(NamedTuple):
    """Consecutive row groups of one file: the work of one task."""

    number: int
    part: ParquetPart
    groups: list[int]
    first_row: int


class _Parquet(Partitions):
    def __init__(self, path: Path) -> None:
        with naming(path):
            self._parts = open_parquet(path.resolve())
        self.columns = all_columns(self._parts)

    def reduce(
        self, plan: Plan, seed: int, executor: Executor | None, threads: int | None, show: bool
    ) -> Reduced:
        stretches, task = self._stretches(plan), partial(_reduce_stretch, plan, seed)

        def reductions() -> Iterator[Reduced]:
            with progress("Reading", len(stretches), show=show) as advance:
                for wave in batched(stretches, _WAVE):
                    yield from run_tasks(
                        task, wave, "Reading", executor=executor, threads=threads, show=False
                    )
                    advance(len(wave))

        return merge(reductions())

    def _stretches(self, plan: Plan) -> list[_Stretch]:
        stretches: list[_Stretch] = []
        for part in self._parts:
            row = 0
            for group, size in enumerate(part.sizes):
                if not group or (row - stretches[-1].first_row) * len(plan.columns) >= _TASK_CELLS:
                    stretches.append(_Stretch(len(stretches), part, [], row))
                stretches[-1].groups.append(group)
                row += size
        return stretches


def _batch_rows(columns: int) -> int:
    return max(_BATCH_CELLS // columns, 1)


def _reduce_partition(plan: Plan, seed: int, number: int, frame: pd.DataFrame) -> Reduced:
    size = _batch_rows(frame.shape[1])
    return merge(
        reduce_rows(frame.iloc[row : row + size], plan, (seed, number, row), f"Partition {number}")
        for row in range(0, len(frame), size)
    )


def _reduce_stretch(plan: Plan, seed: int, stretch: _Stretch) -> Reduced:
    return merge(
        reduce_rows(frame, plan, (seed, stretch.number, batch), str(stretch.part.path))
        for batch, frame in enumerate(_frames(stretch, plan.columns))
    )


def _frames(stretch: _Stretch, columns: list[str]) -> Iterator[pd.DataFrame]:
    part, row = stretch.part, stretch.first_row + 1
    with naming(part.path):
        for batch in part.batches(columns, stretch.groups, _batch_rows(len(columns))):
            yield part.to_frame(batch).set_axis(pd.RangeIndex(row, row + len(batch)))
            row += len(batch)
