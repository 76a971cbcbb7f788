"""The report's tables: their headings in plain words, and their cells as text."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

type Kind = Literal["text", "variable", "number", "count", "chance"]

MOST_ROWS = 20_000


class Table(NamedTuple):
    """Columns as (key, heading, kind); the rows as text; and how many were left out."""

    columns: list[tuple[str, str, Kind]]
    rows: list[tuple[str, ...]]
    omitted: int


_LINK: dict[str, tuple[str, Kind]] = {
    "cause": ("Cause", "variable"),
    "effect": ("Effect", "variable"),
}
_INTERVAL: dict[str, tuple[str, Kind]] = {"lower": ("From", "number"), "upper": ("To", "number")}
# A column that a model does not give, or leaves blank, is left out.
HEADINGS: dict[str, dict[str, tuple[str, Kind]]] = {
    "arrows": {
        **_LINK,
        "sign": ("Action", "text"),
        "probability": ("Chance", "chance"),
        "reverse": ("Chance of the reverse", "chance"),
        "direction": ("Direction", "text"),
        "slope": ("Slope", "number"),
        **_INTERVAL,
    },
    "hidden": {
        "variable": ("Variable", "variable"),
        "other": ("Other variable", "variable"),
        "probability": ("Chance", "chance"),
    },
    "treatments": {
        "condition": ("Treatment", "text"),
        "target": ("Target", "variable"),
        "changed": ("Chance that it acted on it", "chance"),
        "verdict": ("Verdict", "text"),
        "action": ("Likeliest action", "text"),
        "response": ("Target moved by", "number"),
        "also_changed": ("Also acted on", "text"),
    },
    "responses": {
        "condition": ("Treatment", "text"),
        "variable": ("Variable", "variable"),
        "mean": ("Moved by", "number"),
        **_INTERVAL,
        "rise": ("Chance of a rise", "chance"),
        "fall": ("Chance of a fall", "chance"),
    },
    "effects": {
        **_LINK,
        "path": ("Chance of a path", "chance"),
        "direction": ("Direction", "text"),
        "mean": ("Change", "number"),
        **_INTERVAL,
        "mean_if_nonzero": ("Change, if there is a path", "number"),
    },
    "new_arrows": {
        **_LINK,
        "verdict": ("In the other study", "text"),
        "probability": ("Chance here", "chance"),
        "new_probability": ("Chance there", "chance"),
        "slope": ("Slope here", "number"),
        "new_slope": ("Slope there", "number"),
    },
    "new_responses": {
        "condition": ("Treatment", "text"),
        "new_condition": ("Compared with", "text"),
        "variable": ("Variable", "variable"),
        "verdict": ("In the other study", "text"),
        "response": ("Moved here", "number"),
        "new_response": ("Moved there", "number"),
    },
    "columns": {
        "column": ("Column", "variable"),
        "role": ("Used as", "text"),
        "type": ("Read as", "text"),
        "levels": ("Levels", "text"),
        "missing": ("Missing cells", "count"),
    },
    "conditions": {
        "condition": ("Label", "text"),
        "rows": ("Rows", "count"),
        "role": ("Read as", "text"),
    },
}


def tabulate(name: str, frame: pd.DataFrame) -> Table:
    """Write out a frame whose first rows matter most."""
    filled = [key for key in frame if frame.empty or (frame[key].dropna() != "").any()]
    columns = [(key, *about) for key, about in HEADINGS[name].items() if key in filled]
    kept = _thinned(
        frame, [key for key in frame if key in ("cause", "effect", "variable", "condition")]
    )
    cells = (
        kept[key].map(_FORMATS[kind], na_action="ignore").fillna("") for key, _, kind in columns
    )
    return Table(columns, list(zip(*cells, strict=True)), len(frame) - len(kept))


def chance(probability: float) -> str:
    """Write a probability as a percentage that never claims certainty."""
    return ">99%" if probability > 0.99 else "<1%" if probability < 0.01 else f"{probability:.0%}"


def number(value: float) -> str:
    """Write three significant digits, with an exponent only for extreme sizes."""
    if value and not 1e-4 <= abs(value) < 1e9:
        return f"{value:.2e}"
    return np.format_float_positional(value + 0.0, 3, fractional=False, trim="-")


_FORMATS: dict[Kind, Callable[[Any], str]] = {
    "text": str,
    "variable": str,
    "number": number,
    "count": "{:,.0f}".format,
    "chance": chance,
}


def _thinned(frame: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """Cut a long table down evenly, so that each name in these columns keeps its first rows."""
    if len(frame) <= MOST_ROWS or not names:
        return frame.head(MOST_ROWS)
    ranks = np.min([frame.groupby(key).cumcount() for key in names], axis=0)
    return frame.iloc[np.sort(np.argsort(ranks, kind="stable")[:MOST_ROWS])]
