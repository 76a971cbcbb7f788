"""Numbers as people write them: with a decimal point or comma, and with grouped digits."""

import re
from contextlib import suppress
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from causalbayes.common.arrays import Ints
from causalbayes.errors import FileFormatError

type Decimal = Literal[".", ","]

_OTHER: dict[Decimal, Decimal] = {".": ",", ",": "."}
_GROUPING = "'\u2019 \u00a0\u202f"
_SIGN = "[-+\u2212]?"
_NO_LABEL = r"|NA|N/A|n/a|NaN|nan|<NA>|#N/A|#(?:DIV/0|VALUE|NUM|REF|NULL)!|#NAME\?"
# As labels these mean something: "None" is often the control.
_NO_NUMBER = f"(?:{_NO_LABEL}|(?i:na|nan|null|none|[-.?]))"
_EITHER = f"{_SIGN}[1-9][0-9]{{0,2}}[.,][0-9]{{3}}"  # 1,234 is 1.234 or 1234.
_NUMBER = {
    mark: f"{_SIGN}(?:(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{other}{_GROUPING}][0-9]{{3}})+)"
    f"(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][-+]?[0-9]+)?|(?i:inf|infinity))"
    for mark, other in _OTHER.items()
}
_ANY_NUMBER = re.compile("|".join(_NUMBER.values()))


def is_number(cell: str) -> bool:
    """Whether a cell is a number under either decimal mark."""
    return _ANY_NUMBER.fullmatch(cell) is not None


def is_text(cell: str) -> bool:
    """Whether a cell is neither a number nor a way to write that one is missing."""
    return not (is_number(cell) or re.fullmatch(_NO_NUMBER, cell))


def shows_point(number: str) -> bool:
    """Whether a number has a point that cannot be a thousands separator."""
    return "." in number and not re.fullmatch(_EITHER, number)


def unambiguous(value: float) -> str:
    """Write a number so that its point cannot be taken for a thousands separator."""
    text = repr(value).removesuffix(".0")
    return f"{text}0" if re.fullmatch(_EITHER, text) else text


def recurs(column: pd.Series) -> bool:
    """Whether a column's values recur as labels do, judged by some thousands of them."""
    sample = column.iloc[:: len(column) // 4000 + 1]
    return bool(sample.nunique() <= len(sample) / 2)


def read_numbers(
    text: pd.DataFrame, decimal: Decimal | None, separator: str | None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the table with its numbers converted, and the table as it was spelled.

    A column's decimal mark is the one that its cells show, or else the one that the file shows.
    """
    spelled = {name: _whole(cells) for name, cells in text.items()}
    frame = {name: cells for name, cells in spelled.items() if cells.dtype.kind in "if"}
    varied = [name for name, cells in spelled.items() if cells.dtype == "str" and not recurs(cells)]
    plain = {name: found for name in varied if (found := plain_numbers(spelled[name])) is not None}
    coded = {n: _distinct(spelled[n]) for n in text if n not in plain and n not in frame}
    commas = separator == ";" or any("," in _shown_marks(cells) for cells, _ in coded.values())
    if decimal == "," or (decimal is None and commas):  # Then 1.234 may be a whole number.
        coded |= {name: _distinct(spelled[name]) for name in plain}
    else:
        frame |= plain
    shown = {name: _shown_marks(cells) for name, (cells, _) in coded.items()}
    in_file: set[Decimal] = {mark for marks in shown.values() for mark in marks}
    in_file.update("." for numbers in frame.values() if numbers.dtype == float)
    for name, (cells, codes) in coded.items():
        cells = _respell(cells, decimal or _choose_mark(name, cells, shown[name], in_file, commas))
        numbers = plain_numbers(cells) if cells.notna().any() else None
        values = cells if numbers is None else numbers
        frame[name] = pd.Series(values.array.take(codes), text.index, copy=False)
        spelled[name] = pd.Series(pd.Categorical(cells).take(codes), text.index, copy=False)
    return pd.DataFrame({n: frame[n] for n in text}, copy=False), pd.DataFrame(spelled, copy=False)


def _whole(cells: pd.Series) -> pd.Series:
    """Convert a column of counts, whose spelling cannot matter."""
    if cells.dtype == "str" and cells.iloc[0].isdigit():
        counts = pc.match_substring_regex(text := pa.array(cells), "^(0|[1-9][0-9]{0,17})$")
        if pc.all(counts).as_py():
            return pd.Series(text.cast(pa.int64()).to_numpy(), cells.index)
    return cells


def _respell(cells: pd.Series, mark: Decimal) -> pd.Series:
    """Write numbers with a point and no grouping, and leave out what marks a missing cell."""
    numeric = cells.str.fullmatch(_NUMBER[mark])
    numbers = cells[numeric].str.replace(f"^[+]|[{_OTHER[mark]}{_GROUPING}]", "", regex=True)
    numbers = numbers.str.replace(mark, ".").str.replace("\u2212", "-").reindex(cells.index)
    if numeric.any() and cells[~numeric].str.fullmatch(_NO_NUMBER).all():
        return numbers
    return numbers.fillna(cells).mask(cells.str.fullmatch(f"(?:{_NO_LABEL})"))


def plain_numbers(cells: pd.Series) -> pd.Series | None:
    """Convert a column that needs no interpretation, as most do."""
    if cells.iloc[:100].str.contains("[xX]").any():  # Arrow would read 0x10 as 16.
        return None
    for kind in pa.int64(), pa.float64():
        with suppress(pa.ArrowInvalid):
            pa.array(cells.iloc[:100]).cast(kind)  # A cast reads every cell before it fails.
            numbers = pa.array(cells).cast(kind).to_numpy(zero_copy_only=False)
            return pd.Series(numbers, cells.index, copy=False)
    return None


def _distinct(column: pd.Series) -> tuple[pd.Series, Ints]:
    """Return each distinct cell under the number of its first row, and each row's place there."""
    coded = column.cat if column.dtype == "category" else None
    codes, cells = (coded.codes.to_numpy(), coded.categories) if coded else column.factorize()
    first = np.maximum.accumulate(codes).searchsorted(np.arange(len(cells), dtype=codes.dtype))
    return pd.Series(cells.str.strip(), column.index[first]), codes


def _shown_marks(cells: pd.Series) -> dict[Decimal, str]:
    """Quote, for each decimal mark, a cell that is a number under that mark alone."""
    if (cells := cells[cells.str.contains("[0-9][.,]|[.,][0-9]")]).empty:
        return {}
    fits = {mark: cells.str.fullmatch(pattern) for mark, pattern in _NUMBER.items()}
    only = {mark: cells[fits[mark] & ~fits[other]] for mark, other in _OTHER.items()}
    return {mark: _example(found) for mark, found in only.items() if len(found)}


def _example(cells: pd.Series) -> str:
    return f"{cells.iloc[0]!r} in row {cells.index[0]}"


def _choose_mark(
    name: str, cells: pd.Series, own: dict[Decimal, str], in_file: set[Decimal], commas: bool
) -> Decimal:
    if len(own) == 2:
        raise FileFormatError(
            f"column {name!r} mixes decimal points ({own['.']}) and decimal commas ({own[',']}). "
            "Write them alike."
        )
    if len(marks := set(own) or in_file) == 1:
        return min(marks)
    if len(doubtful := cells[cells.str.fullmatch(_EITHER) & (commas | cells.str.contains(","))]):
        raise FileFormatError(
            f"column {name!r} holds {_example(doubtful)}, which may have a decimal mark or a "
            "thousands separator.",
            code="unclear_decimal",
            remedy='Pass decimal="." or decimal=",".',
        )
    return "."
