"""Numbers as people write them: with a decimal point or comma, and with grouped digits."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from causalbayes.common.arrays import Ints
from causalbayes.errors import FileFormatError

type Decimal = Literal[".", ","]

_OTHER: dict[Decimal, Decimal] = {".": ",", ",": "."}
_GROUPING = "'\u2019 \u00a0\u202f"
_MINUS = "\u2212"
_NO_LABEL = "^(|NA|N/A|n/a|NaN|nan|<NA>|#N/A|#(DIV/0|VALUE|NUM|REF|NULL)!|#NAME\\?)$"
# As labels these mean something: "None" is often the control.
_NO_NUMBER = f"{_NO_LABEL}|^(?i:na|nan|null|none|[-.?])$"
_EITHER = f"^[-+{_MINUS}]?[1-9][0-9]{{0,2}}[.,][0-9]{{3}}$"  # 1,234 is 1.234 or 1234.


def _pattern(mark: Decimal) -> str:
    whole = f"[0-9]+|[1-9][0-9]{{0,2}}([{_OTHER[mark]}{_GROUPING}][0-9]{{3}})+"
    digits = f"({whole})([{mark}][0-9]*)?|[{mark}][0-9]+"
    return f"^[-+{_MINUS}]?(({digits})([eE][-+]?[0-9]+)?|(?i:inf|infinity))$"


_NUMBER = {mark: _pattern(mark) for mark in _OTHER}
_ANY_NUMBER = "|".join(_NUMBER.values())


def is_number(cell: str) -> bool:
    """Whether a cell is a number under either decimal mark."""
    return re.match(_ANY_NUMBER, cell) is not None


def is_text(cell: str) -> bool:
    """Whether a cell is neither a number nor a way to write that one is missing."""
    return not (is_number(cell) or re.match(_NO_NUMBER, cell))


def unambiguous(value: float) -> str:
    """Write a number so that its point cannot be taken for a thousands separator."""
    text = repr(value).removesuffix(".0")
    return f"{text}0" if re.match(_EITHER, text) else text


def read_columns(
    columns: Mapping[str, pa.Array], rows: Ints, decimal: Decimal | None, separator: str | None
) -> dict[str, pa.Array]:
    """Convert the columns of numbers, and leave the others as text; missing cells become null.

    A column's decimal mark is the one that its cells show, or else the one that the file shows.
    `rows` holds the row numbers for messages.
    """
    plain = {name: _plain(cells) for name, cells in columns.items()}
    others = {
        name: _marks_shown(columns[name]) for name, numbers in plain.items() if numbers is None
    }
    usual = separator != ";" and not any("," in shown for shown in others.values())
    if decimal == "." or (decimal is None and usual):
        settled = {name: numbers for name, numbers in plain.items() if numbers is not None}
    else:
        settled = {}
    shown = others | {n: _marks_shown(columns[n]) for n in plain.keys() - others - settled.keys()}
    # Commas that had to be quoted, beside points that did not, group digits.
    in_file: set[Decimal] = {"."} if any(map(_has_fraction, settled.values())) else set()
    in_file = in_file.union(*shown.values())
    for name, marks in shown.items():
        mark = decimal or _choose_mark(name, columns[name], rows, marks, in_file, usual)
        settled[name] = _convert(columns[name], mark)
    return {name: settled[name] for name in columns}


def _matches(cells: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(cells, pattern)


def _plain(cells: pa.Array) -> pa.Array | None:
    """Convert a column that needs no interpretation, as most do."""
    for kind in pa.int64(), pa.float64():
        with suppress(pa.ArrowInvalid):
            cells[:100].cast(kind)  # A cast reads every cell before it fails.
            if not pc.any(pc.match_substring(cells[:100], "x", ignore_case=True)).as_py():  # Hex.
                return cells.cast(kind)
    return None


def _has_fraction(numbers: pa.Array) -> bool:
    return bool(pa.types.is_floating(numbers.type))


def _showing(cells: pa.Array, mark: Decimal) -> pa.Array:
    """Keep the cells that are numbers under this decimal mark only."""
    cells = cells.filter(_matches(cells, _NUMBER[mark]))
    return cells.filter(pc.invert(_matches(cells, _NUMBER[_OTHER[mark]])))


def _marks_shown(cells: pa.Array) -> set[Decimal]:
    return {mark for mark in _OTHER if len(_showing(pc.unique(cells), mark))}


def _choose_mark(
    name: str, cells: pa.Array, rows: Ints, own: set[Decimal], in_file: set[Decimal], usual: bool
) -> Decimal:
    def example(among: pa.Array) -> str:
        return f"{among[0].as_py()!r} in row {rows[pc.index(cells, among[0]).as_py()]}"

    if len(own) == 2:
        raise FileFormatError(
            f"column {name!r} mixes decimal points ({example(_showing(cells, '.'))}) and decimal "
            f"commas ({example(_showing(cells, ','))}). Write them alike."
        )
    if len(marks := own or in_file) == 1:
        return min(marks)
    doubtful = cells.filter(_matches(cells, _EITHER))
    if usual:
        doubtful = doubtful.filter(pc.match_substring(doubtful, ","))
    if len(doubtful):
        raise FileFormatError(
            f"column {name!r} holds {example(doubtful)}, which may have a decimal mark or a "
            'thousands separator. Pass decimal="." or decimal=",".'
        )
    return "."


def _convert(cells: pa.Array, mark: Decimal) -> pa.Array:
    """Read each distinct cell once. Numbers among labels stay text, written with a point."""
    coded = cells.dictionary_encode()
    distinct, absent = coded.dictionary, pa.scalar(None, cells.type)
    numeric = _matches(distinct, _NUMBER[mark])
    written = pc.replace_substring_regex(distinct, f"^[+]|[{_OTHER[mark]}{_GROUPING}]", "")
    written = pc.replace_substring(pc.replace_substring(written, mark, "."), _MINUS, "-")
    numbers = pc.if_else(numeric, written, absent)
    if pc.any(numeric).as_py() and pc.all(pc.or_(numeric, _matches(distinct, _NO_NUMBER))).as_py():
        return _plain(numbers).take(coded.indices)  # type: ignore[union-attr]
    labels = pc.if_else(_matches(distinct, _NO_LABEL), absent, pc.coalesce(numbers, distinct))
    return labels.take(coded.indices)
