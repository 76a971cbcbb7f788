"""Turning the columns of a table into numbers, with an error that points at any bad cell."""

from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from pandas.api import types

from causalbayes.common.arguments import default_names, listing
from causalbayes.common.arrays import Bools, Floats
from causalbayes.common.resources import require_memory
from causalbayes.errors import DataError, TooLargeError

type VariableType = Literal["continuous", "ordinal", "nominal"]

MAX_VARIABLES = 5000
MAX_LEVELS = 30
MAX_COVARIATE_LEVELS = 500


class Covariates(NamedTuple):
    """Covariates as regressors: a number as it is, a category as one indicator for each level."""

    values: Floats
    names: tuple[str, ...]


def as_frame(data: object) -> pd.DataFrame:
    """Return a table with distinct string column names."""
    if isinstance(data, np.ndarray):
        if data.ndim != 2:
            raise DataError(
                f"data has shape {data.shape}. Give a 2-D array, with a row for each "
                "observation and a column for each variable."
            )
        data = pd.DataFrame(data, columns=default_names(data.shape[1]))
    if not isinstance(data, pd.DataFrame):
        lazy = hasattr(data, "to_delayed")
        kind = "a Dask collection" if lazy else type(data).__name__
        raise TypeError(
            f"data must be a pandas DataFrame or a 2-D NumPy array, not {kind}. For files, "
            "AnnData and Dask, see read_table, Study.from_anndata and Study.from_partitions."
        )
    names = list(map(str, data.columns))
    if len(set(names)) < len(names):
        repeated = pd.Index(names)[pd.Index(names).duplicated()].unique()
        raise DataError(f"More than one column is named {listing(repeated)}. Rename or drop them.")
    return data.set_axis(names, axis="columns")


def with_column(frame: pd.DataFrame, column: pd.Series) -> pd.DataFrame:
    """Add or replace a column, matching rows by position. Unlike `assign`, it takes any name."""
    frame = frame.copy(deep=False)
    frame[column.name] = column.array
    return frame


def refuse_wide(columns: int, option: str = "variables") -> None:
    """Refuse more columns than any engine can use."""
    if columns > MAX_VARIABLES:
        raise TooLargeError(
            f"The table has {columns:,} columns, and the limit is {MAX_VARIABLES:,}. Choose "
            f"those of interest with {option}=, or transpose the table if its rows are variables."
        )


def unusable_cells(frame: pd.DataFrame) -> Bools:
    """Mark the missing and infinite cells."""
    if all(dtype == np.float64 for dtype in frame.dtypes):
        return np.asarray(~np.isfinite(frame.to_numpy()))
    bad = np.empty(frame.shape, dtype=bool, order="F")
    for place, (_, column) in enumerate(frame.items()):
        if types.is_float_dtype(column.dtype):
            bad[:, place] = ~np.isfinite(column.to_numpy(dtype=float, na_value=np.nan))
        else:
            bad[:, place] = column.isna()
    return bad


def complete_rows(frame: pd.DataFrame, *, drop: bool, whole: bool = True) -> Bools:
    """Mark the rows with no missing or infinite cell; unless `drop`, such a cell is an error.

    An empty column is an error in any case, if the frame is the `whole` table.
    """
    bad = unusable_cells(frame)
    if not bad.any():
        return np.ones(len(frame), dtype=bool)
    if whole and (empty := list(frame.columns[bad.all(axis=0)])):
        raise DataError(f"Column {listing(empty)} has no usable value in any row. Drop it.")
    if not drop:
        row, column = np.argwhere(bad)[0]
        value = frame.iloc[row, column]
        fault = "a missing value (NaN)" if pd.isna(value) else f"an infinite value ({value})"
        raise DataError(
            f"Column {frame.columns[column]!r} has {fault} in row {frame.index[row]}. "
            f"{bad.any(axis=1).sum():,} of {len(frame):,} rows are incomplete, in "
            f"{listing(frame.columns[bad.any(axis=0)])}. Mend those cells, or pass "
            'missing="drop" to leave such rows out.'
        )
    return np.asarray(~bad.any(axis=1))


def with_types(frame: pd.DataFrame, stated: Mapping[str, VariableType]) -> pd.DataFrame:
    """Give columns the types that the user stated."""
    for name in stated.keys() & frame.columns:
        if stated[name] == "continuous":
            frame = with_column(frame, frame[name].astype(float))
        else:
            frame = with_column(frame, frame[name].astype("category"))
    return frame


def keep_labels(frame: pd.DataFrame, names: Iterable[str]) -> pd.DataFrame:
    """Make categories of these columns where they hold digits as text, as batches "1" to "4" do."""
    for name in names:
        cells = frame[name].dropna()
        if types.infer_dtype(cells) == "string" and cells.str.isdigit().all():
            frame = with_column(frame, frame[name].astype("category"))
    return frame


def parse_numbers(frame: pd.DataFrame) -> pd.DataFrame:
    """Convert the columns that hold numbers as text or as Python objects."""
    for name, dtype in frame.dtypes.items():
        if types.is_object_dtype(dtype) or isinstance(dtype, pd.StringDtype):
            column = frame[name]
            first = column.iloc[:100]  # Converting labels is slow, and a few show that they are.
            if pd.to_numeric(first, errors="coerce").count() < first.count():
                continue
            numbers = pd.to_numeric(column, errors="coerce")
            if numbers.count() == column.count():
                frame = with_column(frame, numbers)
    return frame


def read_variables(frame: pd.DataFrame) -> tuple[Floats, Mapping[str, tuple[str, ...]] | None]:
    """Return the measurements, or the level codes and levels if every column is categorical."""
    others = [name for name, dtype in frame.dtypes.items() if not is_measured(dtype)]
    if not others:
        return frame.to_numpy(dtype=float), None
    for name in others:
        _refuse_stray_text(frame[name])
    if len(others) < frame.shape[1]:
        column = frame[others[0]]
        raise DataError(
            f"Column {listing(others)} holds categories or text ({str(column.iloc[0])!r} in row "
            f"{column.index[0]}), while the others are measurements. Name it as condition= if it "
            "labels the treatments, adjust for it with covariates=, or drop it."
        )
    coded = {name: _levels(frame[name], MAX_LEVELS) for name in others}
    codes = np.column_stack([codes for codes, _ in coded.values()]).astype(float)
    return codes, {name: levels for name, (_, levels) in coded.items()}


def read_covariates(frame: pd.DataFrame) -> Covariates:
    """Expand the covariates into regressors."""
    blocks, names = [np.empty((len(frame), 0))], []
    for name, column in frame.items():
        if is_measured(column.dtype):
            blocks.append(column.to_numpy(dtype=float)[:, None])
            names.append(name)
        else:
            _refuse_stray_text(column)
            codes, levels = _levels(column, MAX_COVARIATE_LEVELS)
            require_memory(
                3 * 8 * len(frame) * (len(names) + len(levels)),
                f"Adjusting {len(frame):,} rows for the {len(levels):,} levels of {name!r}",
                "Merge levels, or stream the rows with Study.from_partitions.",
            )
            blocks.append(np.eye(len(levels))[codes])
            names += [regressor_name(name, level) for level in levels]
    return Covariates(np.hstack(blocks), tuple(names))


def regressor_name(covariate: str, level: object = None) -> str:
    """Name a numeric covariate, or one level of a categorical one."""
    return covariate if level is None else f"{covariate}[{level}]"


def is_measured(dtype: object) -> bool:
    """Whether a column of this type holds measurements rather than categories."""
    return bool(types.is_float_dtype(dtype) or types.is_integer_dtype(dtype))


def _refuse_stray_text(column: pd.Series) -> None:
    """Refuse a column of numbers that a few cells of text have turned into categories."""
    if types.is_complex_dtype(column.dtype):
        raise DataError(f"Column {column.name!r} holds complex numbers. Give real ones.")
    if not (types.is_object_dtype(column.dtype) or isinstance(column.dtype, pd.StringDtype)):
        return
    codes, distinct = pd.factorize(column.astype("str"))
    numbers = pd.to_numeric(pd.Series(distinct), errors="coerce").take(codes)
    if numbers.count() > len(column) / 2 and numbers.nunique() > min(MAX_LEVELS, len(column) / 2):
        row = int(numbers.isna().to_numpy().argmax())
        raise DataError(
            f"Column {column.name!r} holds the text {column.iloc[row]!r} in row "
            f"{column.index[row]}, among numbers. Mend such cells, or empty them and pass "
            'missing="drop".'
        )


def _levels(column: pd.Series, limit: int) -> tuple[np.ndarray, tuple[str, ...]]:
    codes, levels = pd.factorize(column, sort=True)
    if len(levels) > limit or len(levels) == len(column) > 2:
        raise DataError(
            f"Column {column.name!r} is not numeric ({str(column.iloc[0])!r} in row "
            f"{column.index[0]}), and its {len(levels):,} distinct values in {len(column):,} rows "
            f"are too many for categories (the limit is {limit}, and some must repeat). Convert "
            "it to numbers, merge levels, or drop it."
        )
    return codes, tuple(map(str, levels))
