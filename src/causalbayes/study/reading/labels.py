"""Labels that differ only in how they were typed."""

import re
import unicodedata
import warnings
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from causalbayes.common.arguments import listing
from causalbayes.errors import FileWarning
from causalbayes.study.reading.numbers import is_number

# Letter case is all that tells the genotypes AA, Aa and aa apart.
_GENOTYPE = re.compile(r"([a-z])|(([a-z])[/|]?\3[ ;]?)+", re.IGNORECASE)
_INVISIBLE = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1b\x7f\u200b\u2060\ufeff]")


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


def unify_labels(column: pd.Series, *, match_case: bool) -> pd.Series:
    """Give each label its commonest spelling, and warn of any merged across letter case."""
    counts = column.value_counts()
    counts = counts[counts > 0].sort_index().sort_values(ascending=False, kind="stable")
    spellings: dict[str, list[str]] = {}
    unified = {}
    for label in counts.index:
        text = tidy(label)
        group = spellings.setdefault(
            text if match_case or _GENOTYPE.fullmatch(text) else folded(text), []
        )
        group += [] if text in group else [text]
        unified[label] = group[0]
    if merged := [" = ".join(group) for group in spellings.values() if len(group) > 1]:
        warn(
            f"Column {column.name!r} has labels that differ only in case or form, and each group "
            f"is read as its first: {listing(merged)}.",
            code="labels_merged",
            remedy="Pass match_case=True to keep them apart.",
        )
    if all(label == text for label, text in unified.items()):
        return column
    return column.map(unified).astype("category" if column.dtype == "category" else "str")


def keep_apart(numbers: pd.Series, spelled: pd.Series) -> pd.Series:
    """Return the text instead of the numbers if it has labels like 1.1 and 1.10, or 01 and 1."""
    labels = pd.Series(spelled.astype("category").cat.categories, dtype="str")
    labels = labels[labels.str.fullmatch(r"[0-9]*\.?[0-9]+")]  # Not -0.0 and 0.0.
    equal = labels[labels.astype(numbers.dtype).duplicated(keep=False)]
    if equal.empty:
        return numbers
    warn(
        f"Column {numbers.name!r} is read as text, since {listing(equal.sort_values())} would "
        "merge as numbers. If they mean the same, write them alike."
    )
    return spelled.astype("str")


def warn(text: str, *, code: str = "", remedy: str = "") -> None:
    """Tell the user, at their own line, how a file was read."""
    package = str(Path(__file__).parents[2])
    warning = FileWarning(text, code=code, remedy=remedy)
    warnings.warn(warning, stacklevel=1, skip_file_prefixes=(package,))


def folded(text: str) -> str:
    """Disregard spacing, letter case, full-width letters and a closing full stop."""
    return unicodedata.normalize("NFKC", tidy(text)).casefold().removesuffix(".")


def _key(name: str) -> str | float:
    text = folded(name)
    return float(text) if is_number(text) and re.fullmatch(r"[-+.\de]+", text) else text
