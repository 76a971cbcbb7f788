"""One reader for text, Excel and Parquet files, and for one file or sheet for each condition."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from causalbayes.common.arguments import as_names, check_choice, check_count, listing, locate
from causalbayes.errors import FileFormatError, InputError
from causalbayes.study.columns import refuse_wide
from causalbayes.study.parquet import PARQUET, read_parquet
from causalbayes.study.reading.cells import read_text, sheet_cells, text_cells
from causalbayes.study.reading.clean import read_clean
from causalbayes.study.reading.files import WORKBOOKS, Source, list_parts, naming, suffix
from causalbayes.study.reading.labels import (
    folded,
    keep_apart,
    spelled_as,
    tidy,
    unify_labels,
    warn,
)
from causalbayes.study.reading.layout import find_table
from causalbayes.study.reading.numbers import Decimal, is_text, read_numbers, recurs
from causalbayes.study.reading.summaries import refuse_summary_rows

_UNNAMED = re.compile(r"|Unnamed: \d+(\.\d+)?|\.\.\.1|__index_level_0__")
_ROW_NUMBER = re.compile(r"index|level_0|id|row|row_?(id|names|number)|#", re.IGNORECASE)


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
    if separator is not None and (len(separator.encode()) != 1 or separator in '"\r\n'):
        raise InputError(f"separator must be one character, such as ';', not {separator!r}.")
    wanted = None if columns is None else as_names(columns, "columns")
    frames, spellings = {}, {}
    for label, path, chosen in list_parts(source, sheet):
        with naming(path, chosen):
            if suffix(path) in WORKBOOKS:
                text = find_table(sheet_cells(path, chosen), header_row)
                frame, spelled, labels = _convert(text, wanted, condition, decimal, None)
            elif chosen is not None:
                raise FileFormatError("it is not a workbook, and has no sheets. Name none.")
            elif suffix(path) in PARQUET or path.is_dir():
                frame = read_parquet(path).rename(columns=lambda name: tidy(str(name)))
                # Parquet comes without unnamed row labels; those of a symmetric table are plain.
                square = len(frame) == frame.shape[1] == frame.select_dtypes(float).shape[1]
                labels = frame.columns if square and np.allclose(frame, frame.T) else None
                frame.index = pd.RangeIndex(1, len(frame) + 1)
                frame = spelled = _select(frame, wanted, condition)
            else:
                content, mark = read_text(path, separator, encoding)
                text = None if decimal == "," else read_clean(content, mark, header_row)
                if text is None:
                    text = find_table(text_cells(content, mark, any_width=bool(wanted)), header_row)
                frame, spelled, labels = _convert(text, wanted, condition, decimal, mark)
        frames[label], spellings[label] = frame, spelled[frame.columns]
    if len(frames) > 1 or isinstance(source, Mapping):
        frame = _stacked(frames, condition, row_numbers, relabel=isinstance(source, Mapping))
        spelled, labels = _stacked(spellings, condition, False, relabel=False), None
    treatment = spelled_as(condition, frame.columns)
    for name, column in frame.items():
        if column.dtype in (int, float):
            if spelled[name].dtype not in (int, float) and (name == treatment or recurs(column)):
                frame[name] = keep_apart(column, spelled[name].set_axis(frame.index))
        elif getattr(column.dtype, "categories", column).dtype == "str":
            frame[name] = unify_labels(column, match_case=match_case)
    if labels is not None:
        return frame.set_axis(labels)
    return frame if row_numbers else frame.reset_index(drop=True)


def read_words(path: Path, known: Mapping[str, str]) -> pd.DataFrame:
    """Read a short table as text, with numbered rows. `known` maps names to the ones to use."""
    known = {**known, **{name.replace("_", " "): usual for name, usual in known.items()}}
    with naming(path):
        if suffix(path) in PARQUET:
            table = read_parquet(path).convert_dtypes()
            table.index = pd.RangeIndex(1, len(table) + 1)
        else:
            book = suffix(path) in WORKBOOKS
            cells = sheet_cells(path, None) if book else text_cells(*read_text(path, None, None))
            table = find_table(cells, None, known)
            table = _select(table.loc[:, table.columns != ""], None, "")
            table = read_numbers(table, None, cells.separator)[1]
        table = table.rename(columns=lambda name: known.get(folded(str(name)), name))
        return _select(table, None, "").astype("str").fillna("").map(tidy)


def _convert(
    text: pd.DataFrame,
    wanted: tuple[str, ...] | None,
    condition: str,
    decimal: Decimal | None,
    separator: str | None,
) -> tuple[pd.DataFrame, pd.DataFrame, list[str] | None]:
    """Return the chosen columns converted, and as they were spelled; and a matrix's row labels."""
    given = list(text.columns)
    first = [tidy(str(cell)) for cell in text.iloc[: len(given), 0]]
    labels = first if sorted(first) == sorted(given[1:]) else None
    if labels and _UNNAMED.fullmatch(given[0]):
        text, given = text.iloc[:, 1:], given[1:]
    text.columns = [name or f"column {place + 1}" for place, name in enumerate(given)]
    frame, spelled = read_numbers(_select(text, wanted, condition), decimal, separator)
    for name in given[:-1] if wanted is None else ():
        if frame.columns[0] == condition or not _is_saved_index(frame.iloc[:, 0], name):
            break
        frame = frame.iloc[:, 1:]
    # Columns that were not asked for still show which rows belong together.
    worded = text.loc[:, [is_text(str(cell).strip()) for cell in text.iloc[len(text) // 2]]]
    grouping = [column for _, column in worded.items() if recurs(column)][:3]
    grouping += [frame[condition]] if condition in frame and condition not in worded else []
    refuse_summary_rows(frame.select_dtypes("number"), grouping)
    return frame, spelled, labels


def _select(frame: pd.DataFrame, wanted: tuple[str, ...] | None, condition: str) -> pd.DataFrame:
    """Return the wanted columns and the condition, or all columns if they are within the limit."""
    names = chosen = list(frame.columns)
    if wanted is None:
        refuse_wide(len(names), "columns")
    else:
        chosen = [spelled_as(name, names) for name in wanted]
        chosen = [names[locate(name, names, "columns", "column")] for name in chosen]
        chosen += {spelled_as(condition, names)}.intersection(names)
    if repeated := set(frame.columns[frame.columns.duplicated()]).intersection(chosen):
        raise FileFormatError(
            f"more than one column is named {listing(sorted(repeated))}. Rename or drop them."
        )
    return frame[list(dict.fromkeys(chosen))]


def _is_saved_index(column: pd.Series, name: str) -> bool:
    """Whether a leading column holds row labels. Warn unless it merely counts, with no name."""
    whole = column.dtype == int
    if _UNNAMED.fullmatch(name):
        if whole and (np.diff(column) == 1).sum() >= 0.75 * (len(column) - 1):
            return True
        rising = whole and (np.diff(column) > 0).mean() > 0.75  # Filtered tables, joined.
        labelling = rising or (column.dtype != float and column.is_unique)
    else:
        labelling = bool(_ROW_NUMBER.fullmatch(name)) and whole and column.is_unique
    if labelling:
        warn(
            f"{column.name!r} ({listing(column.iloc[:3].tolist())}, ...) is taken for the labels "
            "of the rows, and left out. If it holds data, give it another name."
        )
    return bool(labelling)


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
