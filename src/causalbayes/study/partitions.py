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
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from causalbayes.common.arguments import listing
from causalbayes.common.resources import progress, run_tasks
from causalbayes.errors import FileFormatError, InputError
from causalbayes.study.digest import Reduced, merge, reduce_rows
from causalbayes.study.intake import Plan
from causalbayes.study.reading.files import PARQUET, naming, visible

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
    """Consecutive row groups of one file, and the columns that its folder's name stands for."""

    number: int
    path: Path
    groups: list[int]
    first_row: int
    constants: dict[str, Any]


class _Parquet(Partitions):
    def __init__(self, path: Path) -> None:
        with naming(path):
            files = [path] if path.is_file() else sorted(_parquet_files(path))
            if not files:
                raise FileFormatError(f"it holds no file that ends in {listing(PARQUET)}.")
            dataset = ds.dataset(
                [file.resolve() for file in files],
                partitioning="hive",
                partition_base_dir=str((path if path.is_dir() else path.parent).resolve()),
            )
        self._files = {
            Path(fragment.path): ds.get_partition_keys(fragment.partition_expression)
            for fragment in dataset.get_fragments()
        }
        self.columns = [name for name in dataset.schema.names if not name.startswith(_SAVED_INDEX)]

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
        for path, constants in self._files.items():
            with naming(path), pq.ParquetFile(path) as file:
                if absent := set(plan.columns).difference(file.schema_arrow.names, constants):
                    raise FileFormatError(
                        f"it has no column {listing(sorted(absent))}. Give every file the same."
                    )
                sizes = [file.metadata.row_group(k).num_rows for k in range(file.num_row_groups)]
            row = 0
            for group, size in enumerate(sizes):
                if not group or (row - stretches[-1].first_row) * len(plan.columns) >= _TASK_CELLS:
                    stretches.append(_Stretch(len(stretches), path, [], row, constants))
                stretches[-1].groups.append(group)
                row += size
        return stretches


def _parquet_files(folder: Path) -> Iterator[Path]:
    for entry in visible(folder):
        if entry.is_dir():
            yield from _parquet_files(entry)
        elif entry.suffix.lower() in PARQUET:
            yield entry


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
        reduce_rows(frame, plan, (seed, stretch.number, batch), str(stretch.path))
        for batch, frame in enumerate(_frames(stretch, plan.columns))
    )


def _frames(stretch: _Stretch, columns: list[str]) -> Iterator[pd.DataFrame]:
    options = {"buffer_size": 1 << 16, "pre_buffer": False, "page_checksum_verification": True}
    with naming(stretch.path), pq.ParquetFile(stretch.path, **options) as file:
        stored = [name for name in columns if name not in stretch.constants]
        size, row = _batch_rows(len(columns)), stretch.first_row + 1
        for batch in file.iter_batches(size, stretch.groups, stored, use_threads=False):
            for name, value in stretch.constants.items():
                batch = batch.append_column(name, pa.repeat(value, len(batch)))
            frame = batch.to_pandas(ignore_metadata=True, use_threads=False)
            yield frame.set_axis(pd.RangeIndex(row, row + len(frame)))
            row += len(frame)
