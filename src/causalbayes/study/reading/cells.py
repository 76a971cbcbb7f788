"""The cells of a text file or a worksheet, as text, row by row."""

import csv
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import batched
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from causalbayes.common.arguments import listing, locate
from causalbayes.common.arrays import Ints
from causalbayes.errors import FileFormatError
from causalbayes.study.reading.numbers import unambiguous

# Detectors cannot tell one legacy code page from another by a few names among many digits.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
_SEPARATORS = (",", ";", "\t", "|", " ")
_SNIFFED = 4000  # Characters.
_ROWS = pa.list_(pa.large_string())


@dataclass(frozen=True, eq=False)
class Cells:
    """Rows of text of any lengths, with no space around a cell.

    Attributes
    ----------
    text, starts, lengths
        All cells in one array, and each row's stretch of it.
    separator
        None for a worksheet.
    """

    text: pa.Array
    starts: Ints
    lengths: Ints
    separator: str | None

    @classmethod
    def from_rows(cls, rows: pa.ListArray, separator: str | None) -> "Cells":
        """Trim and index a list of lists."""
        offsets = rows.offsets.to_numpy().astype(np.int64)
        return cls(pc.utf8_trim_whitespace(rows.values), offsets[:-1], np.diff(offsets), separator)

    def row(self, row: int) -> list[str]:
        """Return the cells of one row."""
        return list(self.text.slice(self.starts[row], self.lengths[row]).to_pylist())

    def column(self, column: int, rows: Ints) -> pa.Array:
        """Return one cell of each of these rows, which all reach that column."""
        return self.text.take(self.starts[rows] + column)

    def filled(self) -> Ints:
        """Count the cells of each row that are not empty."""
        before = np.append(0, np.cumsum(pc.binary_length(self.text).to_numpy() > 0))
        return np.asarray(before[self.starts + self.lengths] - before[self.starts])


def text_cells(path: Path, separator: str | None, encoding: str | None) -> Cells:
    """Split a delimited text file, which may be compressed."""
    with pa.input_stream(path) as stream:
        text = _decode(stream.read(), encoding)
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    separator = separator or _sniff(text)
    lines = pc.split_pattern(pa.array([text], pa.large_string()), "\n").values
    if separator != " ":  # Splitting is many times faster, and right unless quotes hide something.
        cells = Cells.from_rows(pc.split_pattern(lines, separator), separator)
        if '"' not in text:
            return cells
        quoted = cells.text.filter(pc.match_substring(cells.text, '"'))
        if pc.all(pc.match_substring_regex(quoted, '^"[^"]*"$')).as_py():
            return replace(cells, text=pc.utf8_trim_whitespace(pc.ascii_trim(cells.text, '"')))
    return Cells.from_rows(_as_lists(_unquoted(lines, separator)), separator)


def sheet_cells(path: Path, sheet: str | None) -> Cells:
    """Read a worksheet: the named one, or the only visible one with several rows and columns."""
    import python_calamine as calamine

    with path.open("rb") as file, calamine.CalamineWorkbook.from_filelike(file) as book:
        open_sheet = partial(book.get_sheet_by_name, load_merged_cells=False)
        if sheet is None:
            used = [
                entry.name
                for entry in book.sheets_metadata
                if entry.visible == calamine.SheetVisibleEnum.Visible
                and len(page := open_sheet(entry.name).to_python()) > 1
                and len(page[0]) > 1
            ]
            if len(used) > 1:
                raise FileFormatError(
                    f"it has the sheets {listing(used)}. Choose one with sheet=, or several if "
                    "each holds a condition."
                )
            sheet = next(iter(used or book.sheet_names), "")
        locate(sheet, book.sheet_names, "sheet", "sheet")
        rows = open_sheet(sheet).to_python(skip_empty_area=False)
    return Cells.from_rows(_as_lists(list(map(_as_text, row)) for row in rows), None)


def _decode(content: bytes, encoding: str | None) -> str:
    import chardet

    detected = encoding or chardet.detect(
        content, include_encodings=_ENCODINGS, max_bytes=len(content) + 1
    ).get("encoding")
    try:
        text = content.decode(detected or "utf-8")
    except (UnicodeError, LookupError) as error:
        raise FileFormatError(
            f"it is not text that can be decoded ({error}). Save it as CSV in UTF-8, or pass "
            "encoding=."
        ) from error
    if (at := text.find("\0")) >= 0:
        line = text.count("\n", 0, at) + 1
        raise FileFormatError(
            f"row {line} holds a NUL character, so it is damaged or is not text. Export it again."
        )
    return text.removeprefix("\ufeff")


def _sniff(text: str) -> str:
    import clevercsv

    sample = text[: max(text.find("\n", _SNIFFED), 0) or None][: 4 * _SNIFFED]
    sample = re.sub(r" ?([,;\t|]) ?", r"\1", re.sub(" +", " ", sample))  # Padding misleads it.
    dialect = clevercsv.Detector().detect(sample, delimiters=list(_SEPARATORS))
    if dialect is None:
        raise FileFormatError("it is unclear what separates its columns. Pass separator=.")
    return dialect.delimiter or ","


def _unquoted(lines: pa.Array, separator: str) -> Iterator[list[str]]:
    if separator == " ":
        lines = pc.utf8_trim_whitespace(lines)
    ended = (f"{line}\n" for line in lines.to_pylist())
    # Spaces after a closing quote are harmless, and the strict reader would refuse them.
    if separator != " ":
        padded = re.compile(f'(?<=[^"{re.escape(separator)}]") +(?=[{re.escape(separator)}\n])')
        ended = (padded.sub("", line) if '" ' in line else line for line in ended)
    row = 0
    try:
        for cells in csv.reader(ended, delimiter=separator, skipinitialspace=True, strict=True):
            row += 1
            yield cells
    except csv.Error as error:
        raise FileFormatError(
            f"row {row + 1} has a misplaced or unclosed quotation mark ({error}). Mend it."
        ) from error


def _as_lists(rows: Iterable[list[str]]) -> pa.ListArray:
    batches = [pa.array(batch, _ROWS) for batch in batched(rows, 1000)]
    return pa.concat_arrays([pa.array([], _ROWS), *batches])


def _as_text(value: object) -> str:
    return unambiguous(value) if isinstance(value, float) else str(value)
