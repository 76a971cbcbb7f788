"""The cells of a text file or a worksheet, as text."""

import csv
import re
import statistics
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from causalbayes.common.arguments import listing, locate
from causalbayes.errors import FileFormatError
from causalbayes.study.columns import refuse_wide
from causalbayes.study.reading.numbers import unambiguous

_SAMPLE = 4000  # The bytes that show the separator,
_START = 1 << 20  # and those that show the encoding and the usual number of cells.
_BLOCK = 1 << 22  # Bytes that Arrow parses at a time, and so the longest row.


class Cells(NamedTuple):
    """A rectangle of text whose rows are numbered from 1, and how many cells each row came with."""

    grid: pd.DataFrame
    lengths: pd.Series
    separator: str | None = None


def read_text(path: Path, separator: str | None, encoding: str | None) -> tuple[bytes, str]:
    """Return a delimited file, which may be compressed, as UTF-8; and its separator."""
    import clevercsv
    import ftfy

    with pa.input_stream(path) as stream:
        content = stream.read()
    # The start of a long file shows its encoding. It must not end inside a character.
    end = next((at for at in range(_START, len(content), 2) if content[at - 1] < 128), None)
    try:
        encoding = encoding or ftfy.guess_bytes(content[:end])[1]
        if not (encoding == "utf-8" and content.isascii()):  # Or else nothing would change.
            content = content.decode(encoding).encode()
        sample = first_lines(content, _SAMPLE).decode()
    except (UnicodeError, LookupError) as error:
        raise _not_text(str(error)) from error
    if (at := content.find(b"\0")) >= 0:
        raise _not_text(f"row {content.count(b'\n', 0, at) + 1} holds a NUL character")
    sample = sample[: 10 * _SAMPLE]
    separator = separator or getattr(clevercsv.Detector().detect(sample), "delimiter", "") or ","
    if not separator.isascii():
        raise unclear_columns("it is unclear what separates its columns.")
    if separator == " ":  # Columns may be aligned.
        content = re.sub(rb"(?m)^ +| +(?= |\r|$)", b"", content)
    elif f'{separator} "' in sample:  # Arrow sees a quote only at the very start of a cell.
        content = re.sub(f'(?<={re.escape(separator)}) +(?="[^"])'.encode(), b"", content)
    return content, separator


def first_lines(content: bytes, size: int) -> bytes:
    """Return whole lines, of at least so many bytes."""
    return content[: content.find(b"\n", size) + 1 or None]


def text_cells(content: bytes, separator: str, *, any_width: bool = True) -> Cells:
    """Let Arrow read the rows of the usual width, and put the few others in their places."""
    others: dict[int, str] = {}

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        others[row.number] = row.text
        return "skip"

    def split(lines: list[str]) -> list[list[str]]:
        try:
            return [next(csv.reader([line], delimiter=separator), []) for line in lines]
        except csv.Error as error:
            raise FileFormatError("it has an unclosed quotation mark. Mend it.") from error

    first = split(first_lines(content, _START).decode().splitlines()[:1000])
    width = statistics.mode([*filter(None, map(len, first)), 1])
    if not any_width:
        refuse_wide(width, "columns")
    grid = parse(content or b"\n", separator, [pa.large_string()] * width, on_odd_row=set_aside)
    grid.index = pd.RangeIndex(1, len(grid) + len(others) + 1).difference(list(others))
    lengths = pd.Series(width, grid.index)
    if rows := split(list(others.values())):
        ragged = pd.DataFrame([dict(enumerate(row)) for row in rows], list(others), dtype="str")
        grid = pd.concat([grid, ragged]).sort_index().fillna("")
        lengths = pd.concat([lengths, pd.Series(list(map(len, rows)), list(others))]).sort_index()
    if b'"' in content and (row := swallowing_row(grid, separator, width)):
        raise FileFormatError(
            f"row {row} opens a quotation mark that takes in the next row. Close or delete it."
        )
    return Cells(grid, lengths, separator)


def parse(
    content: bytes,
    separator: str,
    types: list[pa.DataType],
    skip: int = 0,
    on_odd_row: Callable[[pyarrow.csv.InvalidRow], str] | None = None,
) -> pd.DataFrame:
    """Split text into numbered columns. Arrow numbers odd rows only if it uses one thread."""
    kinds = {str(place): kind for place, kind in enumerate(types)}
    table = pyarrow.csv.read_csv(
        pa.py_buffer(content),
        pyarrow.csv.ReadOptions(
            use_threads=on_odd_row is None,
            block_size=_BLOCK if on_odd_row else None,
            column_names=list(kinds),
            skip_rows_after_names=skip,
        ),
        pyarrow.csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=b'"' in content,
            ignore_empty_lines=False,
            invalid_row_handler=on_odd_row,
        ),
        pyarrow.csv.ConvertOptions(column_types=kinds, null_values=["", "NA"]),
    )
    return table.to_pandas(split_blocks=True).set_axis(range(len(types)), axis="columns")


def swallowing_row(grid: pd.DataFrame, separator: str, width: int) -> int | None:
    """Find a row with a cell that holds a line break and a whole row's separators."""
    for _, cells in grid.select_dtypes(exclude="number").items():
        broken = cells[cells.str.contains("\n", regex=False)]
        if (swallowed := broken.str.count(re.escape(separator)) >= width - 1).any():
            return int(swallowed.idxmax())
    return None


def sheet_cells(path: Path, sheet: str | None) -> Cells:
    """Read a worksheet: the named one, or the only visible one with several rows and columns."""
    import python_calamine as calamine

    with path.open("rb") as file, calamine.CalamineWorkbook.from_filelike(file) as book:
        if sheet is None:
            shown = calamine.SheetVisibleEnum.Visible
            names = [entry.name for entry in book.sheets_metadata if entry.visible == shown]
            pages = (book.get_sheet_by_name(name, load_merged_cells=False) for name in names)
            used = [page.name for page in pages if min(page.height, page.width) > 1]
            if len(used) > 1:
                raise FileFormatError(
                    f"it has the sheets {listing(used)}.",
                    code="several_sheets",
                    remedy="Choose one with sheet=, or several if each holds a condition.",
                )
            sheet = next(iter(used or book.sheet_names), "")
        locate(sheet, book.sheet_names, "sheet", "sheet")
        page = book.get_sheet_by_name(sheet, load_merged_cells=path.suffix.lower() != ".ods")
        rows = page.to_python(skip_empty_area=False)
    texts = [[unambiguous(v) if isinstance(v, float) else str(v) for v in row] for row in rows]
    for (top, left), (bottom, _) in page.merged_cell_ranges or ():
        for row in texts[top + 1 : bottom + 1]:  # A cell merged downwards holds for each row.
            row[left : left + 1] = texts[top][left : left + 1]
    grid = pd.DataFrame(texts, range(1, len(texts) + 1), dtype="str")
    return Cells(grid, pd.Series(grid.shape[1], grid.index))


def unclear_columns(text: str) -> FileFormatError:
    """Make the error for a fault that another header or separator may explain."""
    remedy = "If the file is right, pass header_row= or separator=."
    return FileFormatError(text, code="unclear_columns", remedy=remedy)


def _not_text(cause: str) -> FileFormatError:
    return FileFormatError(
        f"it is damaged, or is not text in a usual encoding ({cause}).",
        code="not_text",
        remedy="Save it as CSV in UTF-8, or pass encoding=.",
    )
