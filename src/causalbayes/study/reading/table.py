"""One reader for text, Excel and Parquet files, and for one file or sheet for each condition."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from causalbayes.common.arguments import as_names, check_choice, check_count, listing
from causalbayes.errors import FileFormatError, InputError
from causalbayes.study.reading.cells import Cells, sheet_cells, text_cells
from causalbayes.study.reading.files import PARQUET, WORKBOOKS, Source, list_parts, naming, suffix
from causalbayes.study.reading.labels import Wanted, select, spelled_as, tidy, unify_labels
from causalbayes.study.reading.layout import find_table, is_saved_index, refuse_summary_rows
from causalbayes.study.reading.numbers import Decimal, read_columns


def read_table(
    source: Source,
    *,
    columns: Iterable[str] | None = None,
    condition: str = "condition",
    sheet: str | Iterable[str] | None = None,
    header_row: int | None = None,
    separator: str | None = None,
    decimal: Decimal | None = None,
    encoding: str | None = None,
    match_case: bool = False,
    row_numbers: bool = False,
) -> pd.DataFrame:
    """Read a table from CSV, TSV, Excel or Parquet, however it was saved.

    Titles, blank rows, a saved index and stray spaces are left out. Where a file could be read in
    two ways, a `FileFormatError` names the cause and the option that settles it.

    Parameters
    ----------
    source
        A file; or, with one file for each condition, a folder, a list or {condition: file}.
    columns
        The only ones to read beside `condition`. They may be given in any letter case.
    condition
        The column that gets the name of each row's file or sheet, when there are several. Files in
        a list or folder that already have this column keep it.
    sheet
        The worksheet, or one for each condition. It is needed if more than one is in use.
    header_row
        The row with the column names, counted from 1.
    separator, decimal, encoding
        As in ";", "," and "cp1251". UTF-8, UTF-16 and Windows-1252 are recognised.
    match_case
        Keep apart labels that differ only in letter case, which are otherwise merged with a
        warning. Single letters and genotypes such as Aa are always kept apart.
    row_numbers
        Label the rows as the file numbers them, so that later errors point into the file.

    Examples
    --------
    >>> import tempfile
    >>> import causalbayes as cb
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     with open(f"{folder}/run.csv", "w") as file:
    ...         print("Plate 3", "", "dose;signal", "0,5;12,25", "1;14", sep=chr(10), file=file)
    ...     cb.read_table(f"{folder}/run.csv")
       dose  signal
    0   0.5   12.25
    1   1.0   14.00
    """
    check_choice(decimal, (None, ".", ","), "decimal")
    if header_row is not None:
        check_count(header_row, "header_row")
    if separator is not None and (len(separator) != 1 or separator in '"\r\n'):
        raise InputError(f"separator must be one character, such as ';', not {separator!r}.")
    wanted = None if columns is None else Wanted(as_names(columns, "columns"), condition)
    frames = {}
    for label, path, chosen in list_parts(source, sheet):
        with naming(path, chosen):
            if suffix(path) in PARQUET or path.is_dir():
                frame = _read_parquet(path, wanted)
            elif suffix(path) in WORKBOOKS:
                frame = _read_cells(sheet_cells(path, chosen), header_row, decimal, wanted)
            elif chosen is not None:
                raise FileFormatError("it is not a workbook. Leave out sheet=.")
            else:
                frame = _read_cells(
                    text_cells(path, separator, encoding), header_row, decimal, wanted
                )
        while not wanted and frame.shape[1] > 1 and is_saved_index(frame.iloc[:, 0]):
            frame = frame.iloc[:, 1:]
        frames[label] = frame
    if len(frames) > 1 or isinstance(source, Mapping):
        frame = _stacked(frames, condition, row_numbers, relabel=isinstance(source, Mapping))
    for name, column in frame.items():
        values = column.cat.categories if column.dtype == "category" else column
        if isinstance(values.dtype, pd.StringDtype):
            frame[name] = unify_labels(column, match_case=match_case)
    return frame if row_numbers else frame.reset_index(drop=True)


def _read_cells(
    cells: Cells, header_row: int | None, decimal: Decimal | None, wanted: Wanted | None
) -> pd.DataFrame:
    columns, rows = find_table(cells, header_row, wanted)
    frame = pa.table(read_columns(columns, rows, decimal, cells.separator)).to_pandas()
    frame.index = pd.Index(rows)
    refuse_summary_rows(frame)
    return frame


def _read_parquet(path: Path, wanted: Wanted | None) -> pd.DataFrame:
    try:
        frame = pd.read_parquet(path, page_checksum_verification=True)
    except (ValueError, LookupError, TypeError) as error:  # From pandas' notes in a damaged file.
        raise OSError(error) from error
    levels = [name for name in frame.index.names if name is not None and name not in frame]
    if levels and not frame.index.is_unique:  # Labels that repeat are data, such as conditions.
        frame = frame.reset_index(levels)
    frame.columns = as_names((tidy(str(name)) for name in frame.columns), "columns")
    return frame.iloc[:, select(list(frame.columns), wanted)].set_axis(np.arange(len(frame)) + 1)


def _stacked(
    frames: dict[str, pd.DataFrame], condition: str, row_numbers: bool, *, relabel: bool
) -> pd.DataFrame:
    """Join tables by their column names."""
    first, names = next((label, list(frame.columns)) for label, frame in frames.items())
    labelled = spelled_as(condition, names) in names
    if labelled and relabel:
        raise FileFormatError(
            f"The files already have a column {condition!r}. Name another with condition=."
        )
    parts = []
    for label, frame in frames.items():
        part = frame.set_axis([spelled_as(name, names) for name in frame.columns], axis="columns")
        if sorted(part.columns) != sorted(names):
            odd = sorted(set(part.columns) ^ set(names)) or part.columns[part.columns.duplicated()]
            raise FileFormatError(
                f"{label!r} and {first!r} do not have the same columns: they differ in "
                f"{listing(odd)}. Give every table the same ones."
            )
        if row_numbers:
            part.index = part.index.astype("str") + f" of {label}"
        parts.append(part if labelled else part.assign(**{condition: label}))
    frame = pd.concat(parts)
    # A column may be numbers in one file and labels in another.
    return frame.astype({name: "str" for name, kind in frame.dtypes.items() if kind == "object"})
