"""A long file whose start shows a clean table: Arrow converts the numbers as it reads."""

import re

import pandas as pd
import pyarrow as pa

from causalbayes.errors import FileFormatError
from causalbayes.study.reading.cells import first_lines, parse, swallowing_row, text_cells
from causalbayes.study.reading.layout import find_table
from causalbayes.study.reading.numbers import plain_numbers, recurs, shows_point

_START = 1 << 17  # Bytes.
_FEWEST_ROWS = 100
_LEADING_ZERO = re.compile(rb"0(?<![\w.]0)[0-9xX]")
_LABELS = pa.dictionary(pa.int32(), pa.string())


def read_clean(content: bytes, separator: str, header_row: int | None) -> pd.DataFrame | None:
    """Return what `find_table` would, with plain numbers converted; or None if in any doubt."""
    # The start must hold enough rows to show what each column is.
    if len(content) < 2 * _START or content.count(b"\n", 0, _START) < _FEWEST_ROWS:
        return None
    try:
        cells = text_cells(first_lines(content, _START), separator)
        start = find_table(cells, header_row)
        types = [_type(column) for _, column in start.items()]
        if pa.int64() in types and _LEADING_ZERO.search(content):  # 01 and 1 may be two labels.
            types = [_LABELS if kind == pa.int64() else kind for kind in types]
        table = parse(content, separator, types, skip=start.index[0] - 1)
    except (FileFormatError, pa.ArrowInvalid):
        return None
    table.index += start.index[0]
    blank = pd.Series(True, table.index)  # Or a remark, or the header again.
    for (_, column), name in zip(table.iloc[:, ::-1].items(), start.columns[::-1], strict=True):
        if column.dtype == "category":
            words = column.cat.categories
            blank &= column.isin(words[words.str.strip().isin(["", name])])
        else:
            blank &= column.isna()
        if column.name == 1 or not blank.any():
            break
    if blank.any() or len(types) != cells.grid.shape[1]:
        return None
    if swallowing_row(table, separator, len(types)):
        return None
    return table.set_axis(start.columns, axis="columns")


def _type(cells: pd.Series) -> pa.DataType:
    """Choose numbers unless a cell's spelling may matter: as a label, or for its decimal mark."""
    numbers = plain_numbers(cells[~cells.isin(["", "NA"])])
    if numbers is None or numbers.empty:
        return _LABELS
    if numbers.dtype == int:
        return pa.int64()
    return pa.float64() if not recurs(cells) and any(map(shows_point, cells)) else _LABELS
