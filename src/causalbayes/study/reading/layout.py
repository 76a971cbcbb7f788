"""Finding the table among the cells: its header, its rows, and what is neither."""

import re
from collections import Counter
from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from causalbayes.common.arguments import listing
from causalbayes.common.arrays import Bools, Ints
from causalbayes.common.display import counted
from causalbayes.errors import FileFormatError
from causalbayes.study.columns import refuse_wide
from causalbayes.study.reading.cells import Cells
from causalbayes.study.reading.labels import Wanted, select, tidy
from causalbayes.study.reading.numbers import is_number, is_text

_HEAD = 200  # The header is looked for in this many rows, or in as many as hold this many cells:
_HEAD_CELLS = 20_000
_REMARK = ("#", "```")
_UNNAMED = re.compile(r"|Unnamed: \d+(\.\d+)?|\.\.\.1|__index_level_0__")
_COUNTER = re.compile(r"index|level_0|id|row|row_?(id|names|number)|#", re.IGNORECASE)
_SUMMARY = re.compile(r"((grand )?totals?|sum|mean|average|median|sd|stdev|sem):?", re.IGNORECASE)
_FEWEST_SUMMED = 5


class Layout(NamedTuple):
    """A table's columns of text by name, and each row's number as a spreadsheet shows it."""

    columns: dict[str, pa.Array]
    rows: Ints


def find_table(cells: Cells, header_row: int | None, wanted: Wanted | None) -> Layout:
    """Cut the table out from titles, blank rows, remarks, a saved index and repeated headers."""
    filled = cells.filled()
    rows = np.flatnonzero(filled)
    if not len(rows):
        raise FileFormatError("it is empty. Export it again.")
    width = int(pd.Series(cells.lengths[rows]).mode().max())
    if wanted is None:
        refuse_wide(width, "columns")
    header = _find_header(cells, rows, width) if header_row is None else header_row - 1
    if header not in rows:
        raise FileFormatError(f"row {header_row} is empty. Give the row with the column names.")
    names, rows = _names(cells, header), rows[rows > header]
    if len(names) > 1:
        lone = rows[filled[rows] == 1]
        remarks = [row for row in lone.tolist() if cells.row(row)[0].startswith(_REMARK)]
        rows = np.setdiff1d(rows, remarks, assume_unique=True)
    rows = rows[~_repeats(cells, header, rows)]
    if not len(rows):
        raise FileFormatError(f"it has no data below the names in row {header + 1}. Check it.")
    if _has_row_names(cells, names, rows):
        names = ["", *names]
    names = names[: max(place + 1 for place, name in enumerate(names) if name or not place)]
    _refuse_ragged(cells, names, header, rows)
    names += [""] * (int(cells.lengths[rows].min()) - len(names))
    return Layout(_named_columns(cells, names, rows, wanted), rows + 1)


def is_saved_index(column: pd.Series) -> bool:
    """Whether a leading column holds the row labels that pandas or R wrote with the table."""
    name, whole = column.name, pd.api.types.is_integer_dtype(column.dtype)
    if _UNNAMED.fullmatch(name) or name == _placeholder(0):
        return bool(whole or (column.is_unique and not pd.api.types.is_float_dtype(column.dtype)))
    if name == "X":  # R's name for the row numbers of a file that it wrote before.
        return bool(whole and (column.to_numpy() == np.arange(len(column)) + 1).all())
    return bool(_COUNTER.fullmatch(name) and whole and column.is_unique)


def refuse_summary_rows(frame: pd.DataFrame) -> None:
    """Refuse totals or means below the data, which would pass for one extreme observation."""
    numbers = frame.select_dtypes("number")
    found = [
        (row, repr(label))
        for name in frame.columns.difference(numbers.columns)
        for row, label in frame[name].tail(3).items()
        if _SUMMARY.fullmatch(str(label)) and (frame[name] == label).sum() == 1
    ]
    if len(frame) > _FEWEST_SUMMED:
        last = numbers.iloc[-1].dropna()
        above = numbers[last.index].iloc[:-1]
        # Totals are rounded, and must stand out from the rows, as those of 0s and 1s may not.
        with np.errstate(all="ignore"):
            summed = np.isclose(above.sum(), last, rtol=1e-3, atol=0) & (
                abs(last) > above.abs().max()
            )
        if summed.sum() > len(last) / 2:
            found.append((frame.index[-1], "the sums of the rows above"))
    if found:
        row, sign = min(found)
        raise FileFormatError(f"row {row} is a summary ({sign}), not an observation. Delete it.")


def _find_header(cells: Cells, rows: Ints, width: int) -> int:
    """Take the first row that has a cell over every column in use, but perhaps the first."""
    head = rows[: min(_HEAD, max(_HEAD_CELLS // width, 10))].tolist()
    body = [cells.row(row) for row in head if cells.lengths[row] == width]
    body = body[(len(body) + 2) // 4 :] or [cells.row(rows[-1])]
    used = [
        place
        for place, column in enumerate(zip(*body, strict=True))
        if sum(map(bool, column)) > len(body) / 2
    ]
    needed = used[1:] or used

    def candidate(row: int) -> list[str] | None:
        names = cells.row(row)
        if names[0].startswith(_REMARK) and not any(names[1:]):
            return None
        if len(names) == width - 1 > 1 and used[-1:] == [width - 1]:
            names = ["", *names]
        return names if all(place < len(names) and names[place] for place in needed) else None

    for row, below in zip(head, [*head[1:], head[-1]], strict=True):
        if names := candidate(row):
            # A title may have as many commas as the header, but a blank row or # sets it apart.
            apart = below > row + 1 or cells.row(row)[0].partition(" ")[0] == "#"
            if apart and below > row and (later := candidate(below)) and not _is_data(later, body):
                continue
            _check_header(names, row, cells.row(below) if below > row else [], body)
            for rival in ";\t" if cells.separator == "," else "":
                if all(rival in "".join(line) for line in [names, *body]):
                    raise FileFormatError(
                        f"every row holds both commas and {rival!r}. Pass separator=."
                    )
            return int(row)
    raise FileFormatError(
        "no row near the top names every column. Name them, or pass header_row= or separator=."
    )


def _sampled_columns(names: list[str], body: list[list[str]]) -> dict[int, tuple[str, ...]]:
    """Return the cells that lie below each name, by position."""
    columns = zip(*(cells for cells in body if cells != names), strict=True)
    return {p: cells for p, (name, cells) in enumerate(zip(names, columns, strict=False)) if name}


def _numeric(columns: dict[int, tuple[str, ...]]) -> list[int]:
    first = islice(columns.items(), _HEAD)
    return [p for p, cells in first if sum(map(is_number, cells)) > len(cells) / 2]


def _is_data(names: list[str], body: list[list[str]]) -> bool:
    """Whether a row is like those below it: numbers over numbers, or labels that recur."""
    columns = _sampled_columns(names, body)
    if not (numeric := _numeric(columns)):
        return sum(names[place] in cells for place, cells in columns.items()) > len(columns) / 2
    # pandas names the columns of an array 0, 1, 2, ...
    counting = [name for name in names if name] == list(map(str, range(len(columns))))
    fractions = any(not cell.isdigit() for place in numeric for cell in columns[place])
    return not any(is_text(names[place]) for place in numeric) and not (counting and fractions)


def _check_header(names: list[str], row: int, below: list[str], body: list[list[str]]) -> None:
    if _is_data(names, body):
        raise FileFormatError(
            f"row {row + 1} ({listing(names[:4])}) is the first that fills every column, and it "
            f"looks like data. Name every column in a row above it, or pass header_row={row + 1} "
            "if these are the names."
        )
    second = [
        below[place] for place in _numeric(_sampled_columns(names, body)) if place < len(below)
    ]
    if below != names and not any(map(is_number, second)) and any(map(is_text, second)):
        raise FileFormatError(
            f"row {row + 1} and the next both hold text above the numbers ({listing(second[:4])}). "
            "Keep one row of names: delete a row of units, or pass header_row= to skip the first."
        )


def _names(cells: Cells, header: int) -> list[str]:
    names = [tidy(name) for name in cells.row(header)]
    if cells.separator == " " and names[0] == "#":
        return names[1:]
    return [re.sub(r"^# (?=.)", "", names[0]), *names[1:]]


def _repeats(cells: Cells, header: int, rows: Ints) -> Bools:
    """Mark the copies of the header that joining files leaves behind."""
    names = cells.row(header)
    same = cells.lengths[rows] == len(names)
    for place, name in enumerate(names):
        if not same.any():
            break
        same[same] = pc.equal(cells.column(place, rows[same]), name).to_numpy(zero_copy_only=False)
    return np.asarray(same & any(map(is_text, names)))


def _has_row_names(cells: Cells, names: list[str], rows: Ints) -> bool:
    """Whether each row starts with a label that the header has no cell for, as R writes."""
    if not (cells.lengths[rows] == len(names) + 1).all() or len(names) < 2:
        return False
    labels, last = cells.column(0, rows), cells.column(len(names), rows)
    measured = any(is_number(cell) and not cell.isdigit() for cell in labels[:_HEAD].to_pylist())
    return len(pc.unique(labels)) == len(rows) and _is_used(last) and not measured


def _refuse_ragged(cells: Cells, names: list[str], header: int, rows: Ints) -> None:
    lengths, width = cells.lengths[rows], max(len(names), int(cells.lengths[header]))
    wrong = lengths < len(names)
    for place in range(min(width, int(lengths.min())), int(lengths.max())):
        reach = np.flatnonzero(lengths > place)
        if place >= width or len(reach) < len(rows):
            used = pc.binary_length(cells.column(place, rows[reach])).to_numpy() > 0
            wrong[reach] |= used & (place >= len(names))
    if wrong.any():
        row = rows[wrong.argmax()]
        raise FileFormatError(
            f"row {row + 1} has {counted(cells.lengths[row], 'cell')} "
            f"({listing(cell[:40] for cell in cells.row(row)[:4])}), but the header in row "
            f"{header + 1} has {len(names)}. Mend or delete that row, quote cells that hold "
            f"{cells.separator!r}, or pass separator= or header_row=."
        )


def _named_columns(
    cells: Cells, names: list[str], rows: Ints, wanted: Wanted | None
) -> dict[str, pa.Array]:
    places = [
        place for place, name in enumerate(names) if name or _is_used(cells.column(place, rows))
    ]
    names = [names[place] or _placeholder(number) for number, place in enumerate(places)]
    chosen, counts = select(names, wanted), Counter(names)
    if repeated := {names[number] for number in chosen if counts[names[number]] > 1}:
        raise FileFormatError(
            f"more than one column is named {listing(sorted(repeated))}. Rename or drop them."
        )
    return {names[number]: cells.column(places[number], rows) for number in chosen}


def _is_used(column: pa.Array) -> bool:
    return bool(pc.max(pc.binary_length(column)).as_py())


def _placeholder(place: int) -> str:
    return f"column {place + 1}"
