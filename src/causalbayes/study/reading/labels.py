"""Labels that differ only in how they were typed."""

import re
import unicodedata
import warnings
from collections.abc import Iterable
from typing import NamedTuple

import pandas as pd

from causalbayes.common.arguments import listing, locate
from causalbayes.errors import FileWarning
from causalbayes.study.columns import refuse_wide
from causalbayes.study.reading.numbers import is_number

# Letter case is all that tells the genotypes AA, Aa and aa apart.
_GENOTYPE = re.compile(r"([a-z])|(([a-z])[/|]?\3[ ;]?)+", re.IGNORECASE)
_INVISIBLE = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1b\x7f\u200b\u2060\ufeff]")


class Wanted(NamedTuple):
    """The columns to read, and the one with condition labels, which is read if it is there."""

    columns: tuple[str, ...]
    condition: str


def tidy(label: str) -> str:
    """Compose accents, drop colour codes and unseen characters, and leave single spaces."""
    return " ".join(unicodedata.normalize("NFC", _INVISIBLE.sub("", label)).split())


def spelled_as(name: str, known: Iterable[str]) -> str:
    """Return the known name that differs from this one in form only; failing that, the name."""
    known = list(known)
    if name in known:
        return name
    key = _key(name)
    matches = [other for other in known if _key(other) == key]
    return matches[0] if len(matches) == 1 else name


def select(names: list[str], wanted: Wanted | None) -> list[int]:
    """Return the positions of the wanted columns, or of all if they are within the limit."""
    if wanted is None:
        refuse_wide(len(names), "columns")
        return list(range(len(names)))
    chosen = [spelled_as(name, names) for name in wanted.columns]
    chosen += {spelled_as(wanted.condition, names)}.intersection(names)
    return [locate(name, names, "columns", "column") for name in dict.fromkeys(chosen)]


def unify_labels(column: pd.Series, *, match_case: bool) -> pd.Series:
    """Give each label its commonest spelling, and warn of any merged across letter case."""
    counts = column.value_counts()
    counts = counts[counts > 0].sort_index().sort_values(ascending=False, kind="stable")
    spellings: dict[str, list[str]] = {}
    unified = {}
    for label in counts.index:
        text = tidy(label)
        group = spellings.setdefault(
            text if match_case or _GENOTYPE.fullmatch(text) else _folded(text), []
        )
        group += [] if text in group else [text]
        unified[label] = group[0]
    if merged := [" = ".join(group) for group in spellings.values() if len(group) > 1]:
        warnings.warn(
            f"Column {column.name!r} has labels that differ only in case or form, and each group "
            f"is read as its first: {listing(merged)}. Pass match_case=True to keep them apart.",
            FileWarning,
            stacklevel=4,
        )
    if all(label == text for label, text in unified.items()):
        return column
    return column.map(unified).astype("category" if column.dtype == "category" else "str")


def _folded(text: str) -> str:
    """Disregard letter case, full-width letters and a closing full stop."""
    return unicodedata.normalize("NFKC", text).casefold().removesuffix(".")


def _key(name: str) -> str | float:
    text = _folded(tidy(name))
    return float(text) if is_number(text) and re.fullmatch(r"[-+.\de]+", text) else text
