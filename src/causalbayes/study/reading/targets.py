"""What each treatment was aimed at, as people write it in a table or on a command line."""

import csv
import re
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from causalbayes.common.arguments import listing, locate
from causalbayes.common.files import FilePath
from causalbayes.errors import FileFormatError, InputError
from causalbayes.study.interventions import Activity, Intervention, Perfect, Shift, Soft, Unknown
from causalbayes.study.reading.labels import spelled_as, warn
from causalbayes.study.reading.table import read_words
from causalbayes.study.study import Study

KINDS: dict[str, Callable[[str], Intervention]] = {
    "perfect": Perfect,
    "shift": Shift,
    "soft": Soft,
    "activity": Activity,
    "blocked": partial(Activity, blocked=True),
}
_UNKNOWN = ("unknown", "?")
_NO_TARGET = ("", "none", "control", "-")
_COLUMNS = {"treatment": "condition", "targets": "target"}
_COLUMNS |= {name: name for name in ("condition", "target", "kind")}


class Aim(NamedTuple):
    """One statement: a condition, its targets as a list in text, and their kind or ""."""

    condition: str
    targets: str
    kind: str


def read_targets(path: FilePath, study: Study) -> dict[str, list[str | Intervention]]:
    """Read a table with the columns condition, target and perhaps kind.

    A target is a variable, several joined by "+", "unknown", or blank for a control. A kind is
    "perfect", "shift", "soft", "activity" or "blocked"; with none, the data decide.

    Parameters
    ----------
    path
        A file of any form that `read_table` takes.
    study
        Its conditions and variables may be written in any letter case.

    Examples
    --------
    >>> import tempfile
    >>> import causalbayes as cb
    >>> study = cb.Study(cb.datasets.sachs().data, "condition")
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     with open(f"{folder}/targets.csv", "w") as file:
    ...         print("Condition,Target", "PMA,PKC", sep=chr(10), file=file)
    ...     targets = cb.read_targets(f"{folder}/targets.csv", study)
    >>> targets
    {'pma': ['pkc']}
    >>> study = study.with_interventions(targets)
    """
    return describe(read_aims(Path(path).expanduser()), study)


def read_aims(path: Path) -> list[Aim]:
    """Read the rows of a table of targets."""
    table = read_words(path, _COLUMNS)
    if not {"condition", "target"} <= set(table.columns):
        raise FileFormatError(
            f"{path} has the columns {listing(table.columns)}. A table of targets needs condition "
            "and target, and may have kind."
        )
    if more := [name for name in table if re.fullmatch(r"(?i)target.?\d+", name)]:
        raise FileFormatError(
            f"{path} has targets in {listing(more)} too. Join them with + in the column target, "
            "or give each a row."
        )
    kinds = table.reindex(columns=["kind"], fill_value="")["kind"].str.casefold()
    kinds = kinds.mask(kinds.str.startswith("unknown"), "unknown")
    aimed = ~table["target"].str.casefold().isin(_NO_TARGET)
    if others := sorted(set(kinds[aimed]) - {*KINDS, *_UNKNOWN, *_NO_TARGET}):
        warn(
            f"{path}: the kind {listing(others)} is none of {listing(KINDS)}, so the data decide "
            "what those treatments did."
        )
    return list(map(Aim, table["condition"], table["target"], kinds))


def describe(aims: Iterable[Aim], study: Study) -> dict[str, list[str | Intervention]]:
    """Turn statements into the `interventions` of a study."""
    described: dict[str, list[Any]] = {}
    for written, targets, kind in aims:
        condition = spelled_as(written, study.conditions)
        locate(condition, study.conditions, "The targets", "condition")
        items = described.setdefault(condition, [])
        if spelled_as(targets, study.variables) not in study.variables:
            if targets.casefold() in _UNKNOWN or kind in _UNKNOWN:
                items.append(Unknown())
            if targets.casefold() in _UNKNOWN + _NO_TARGET:
                if kind in KINDS or not (targets or kind in _UNKNOWN + _NO_TARGET):
                    raise InputError(
                        f"The condition {written!r} has the kind {kind!r}, but names no target. "
                        "Give its target; or, with no kind, unknown for a treatment and none for "
                        "a control."
                    )
                continue
            targets = targets.replace("+", ",").replace(";", ",")
        names = split_names([targets], study.variables, f"The target of {written!r}")
        items += map(KINDS.get(kind, str), names)
    return described


def split_names(texts: Iterable[str] | None, known: Iterable[str], where: str) -> list[str]:
    """Find the names in comma-separated lists, in any letter case."""
    known = list(known)
    names = []
    for text in texts or ():
        parts = [text] if spelled_as(text, known) in known else split_list(text)
        names += [known[locate(spelled_as(part, known), known, where, "name")] for part in parts]
    return names


def split_list(text: str) -> list[str]:
    """Split at commas; a name that holds one is put in double quotes."""
    return next(csv.reader([" ".join(text.split())], skipinitialspace=True))
