"""Finding the table among the cells: its header, its rows, and what is neither."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from causalbayes.common.arguments import listing
from causalbayes.common.display import counted
from causalbayes.errors import FileFormatError
from causalbayes.study.reading.cells import Cells, unclear_columns
from causalbayes.study.reading.labels import folded, tidy
from causalbayes.study.reading.numbers import is_number, is_text

_HEAD = 200  # The header is looked for in this many rows and columns.
_REMARK = ("#", "```")


def find_table(cells: Cells, header_row: int | None, known: Collection[str] = ()) -> pd.DataFrame:
    """Cut the table out from titles, blank rows, remarks and repeated headers.

    The first row with two of the `known` names is the header. A column with no name gets "".
    """
    grid = cells.grid
    if grid.shape[1] > 1:
        lone = grid.loc[_rows_like(grid.iloc[:, :0:-1], [""] * (grid.shape[1] - 1)), 0].str.strip()
        grid = _without(grid, lone.index[lone.str.startswith(_REMARK)].difference([header_row]))
    grid = _without(grid, _rows_like(grid, [""] * grid.shape[1]))
    if grid.empty:
        raise FileFormatError("it is empty. Export it again.")
    head = grid.iloc[:_HEAD, :_HEAD].map(str.strip)
    if known and header_row is None:
        naming = head.index[head.map(folded).isin(list(known)).sum(axis="columns") > 1]
        header_row = naming[0] if len(naming) else None
    header = header_row or _find_header(head, cells)
    if header not in grid.index:
        raise FileFormatError(f"row {header} is empty. Give the row with the column names.")
    written = grid.loc[header].str.strip().tolist()
    body = grid.loc[header + 1 :]
    if any(map(is_text, written)):
        body = _without(body, _rows_like(body, written))
    if body.empty:
        raise FileFormatError(f"it has no data below the names in row {header}. Check it.")
    names = [tidy(name) for name in written[: cells.lengths[header]]]
    # NumPy writes "# " before the names.
    names = names[1:] if names[0] == "#" and cells.separator == " " else names
    names[:1] = [name.removeprefix("# ") for name in names[:1]]
    return _named(body, names, header, cells)


def _rows_like(grid: pd.DataFrame, wanted: list[str]) -> pd.Index:
    """Return the rows that hold these cells. Few are left to look at after the first column."""
    rows = grid.index
    for place, text in zip(grid, wanted, strict=True):
        if len(rows):
            column = grid[place] if len(rows) == len(grid) else grid[place].loc[rows]
            rows = rows[(column.str.strip() == text).to_numpy()]
    return rows


def _without(grid: pd.DataFrame, rows: pd.Index) -> pd.DataFrame:
    return grid.drop(rows) if len(rows) else grid  # Dropping nothing would still copy.


def _find_header(head: pd.DataFrame, cells: Cells) -> int:
    """Take the first row that has a cell over every column in use, but perhaps the first."""
    body = head.iloc[(len(head) + 2) // 4 :]
    used = head.columns[(body != "").mean() > 0.5]
    numeric = head.columns[body.iloc[-40:].map(is_number).mean() > 0.5]
    full = (head[used[1:] if len(used) > 1 else used] != "").all(axis="columns")
    # R leaves out the header's cell over its row names.
    short = (cells.lengths[head.index] == len(used) - 1) & (len(used) > 2)
    short &= (head[used[:-1]] != "").all(axis="columns")

    def is_data(row: int) -> bool:
        """Whether a row is like those below it: numbers over numbers, or labels that recur."""
        names, below = head.loc[row], head.loc[row + 1 :]
        over_numbers = [name for name in names[numeric] if name]
        if not over_numbers:
            return bool((below == names)[used][(below != names).any(axis=1)].any().mean() > 0.5)
        # pandas names the columns of an array 0, 1, 2, ...
        counting = all(name == str(place) for place, name in enumerate(filter(None, names)))
        counting = counting and not body[numeric].map(str.isdigit).all(axis=None)
        return not (short[row] or any(map(is_text, over_numbers)) or counting)

    for row, below in zip(head.index, [*head.index[1:], head.index[-1]], strict=True):
        if not (full[row] or short[row]):
            continue
        # A title may have as many commas as the header, but a blank row or # sets it apart.
        apart = below > row + 1 or short[row] or head.loc[row, 0].partition(" ")[0] == "#"
        if apart and below > row and full[below] and not is_data(below):
            continue
        if is_data(row):
            raise unclear_columns(
                f"row {row} ({listing(head.loc[row].iloc[:4])}) is the first that fills every "
                "column, and it looks like data. Name every column in a row above it."
            )
        second = head.loc[below, numeric]
        repeated = head.loc[below].equals(head.loc[row])
        if not repeated and not any(map(is_number, second)) and any(map(is_text, second)):
            raise unclear_columns(
                f"row {row} and the next both hold text above the numbers "
                f"({listing(second.iloc[:4])}). Keep one row of names, and no row of units."
            )
        for rival in ";\t" if cells.separator == "," else "":
            if all(rival in "".join(line) for line in head.loc[row:].to_numpy()):
                raise unclear_columns(f"every row holds both commas and {rival!r}.")
        return int(row)
    split = f", when split at {cells.separator!r}" if cells.separator else ""
    raise unclear_columns(f"no row near the top names every column{split}. Name them.")


def _named(body: pd.DataFrame, names: list[str], header: int, cells: Cells) -> pd.DataFrame:
    """Name the columns that are in use, and refuse rows with too few or too many cells."""
    lengths, width = cells.lengths.loc[header + 1 :].reindex(body.index), len(names)
    if width > 1 and (lengths == width + 1).all() and (body[width].str.strip() != "").any():
        measured = body[0].iloc[:_HEAD].str.fullmatch(r"[-+]?\d*[.,]\d+").any()
        if body[0].is_unique and not measured:
            names, width = ["", *names], width + 1
    named = max((place + 1 for place, name in enumerate(names) if name), default=0)
    names = [*names, *[""] * (body.shape[1] - width)]
    filled = {p: (body[p].str.strip() != "").to_numpy() for p, n in enumerate(names) if not n}
    complete = min(width, lengths.min())
    spilling = [cells for place, cells in filled.items() if place >= max(named, complete)]
    if (wrong := np.any([(lengths < named).to_numpy(), *spilling], axis=0)).any():
        row = body.index[wrong.argmax()]
        shown = listing(cell[:40] for cell in body.loc[row].iloc[:4] if cell)
        split = f", or quote cells that hold {cells.separator!r}" if cells.separator else ""
        raise unclear_columns(
            f"row {row} has {counted(lengths[row], 'cell')} ({shown}), but the header in row "
            f"{header} has {named}. Mend or delete that row{split}."
        )
    kept = [place for place, name in enumerate(names) if name or filled[place].any()]
    return body[kept].set_axis([names[place] for place in kept], axis="columns")
