"""How one variable's values, in the user's units, stand to the model's columns.

A variable has one *main* column, with about the mean and the spread of its own values. A nominal
one with K levels has K - 2 further contrasts.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from causalbayes.common.arrays import Floats


def through(x: Floats, knots: Floats, heights: Floats) -> Floats:
    """Follow the straight lines that join some points, and the outermost ones beyond them."""
    first, last = np.diff(heights)[[0, -1]] / np.diff(knots)[[0, -1]]
    beyond = first * np.minimum(x - knots[0], 0) + last * np.maximum(x - knots[-1], 0)
    return np.asarray(np.interp(x, knots, heights) + beyond)


@dataclass(frozen=True, eq=False)
class Reading:
    """A table from values to columns.

    Attributes
    ----------
    kind
        A "number" is on a monotone scale. A "level" is one of a few ordered values, and acts as
        recorded; a "latent" one is an interval of a Gaussian variable; a "category" has no order.
    values, columns
        (L,) increasing, and (L, own columns): a number's knots, or else the levels.
    cuts
        The main column's borders between levels. For a number, the least and greatest values that
        it can take.
    shares, baseline
        Each category's share of all rows, and of the controls.
    labels
        The names of levels that are not numbers.
    """

    kind: Literal["number", "level", "latent", "category"]
    values: Floats
    columns: Floats
    cuts: Floats
    shares: Floats = field(default_factory=lambda: np.empty(0))
    baseline: Floats = field(default_factory=lambda: np.empty(0))
    labels: tuple[str, ...] = ()

    @classmethod
    def identity(cls, low: float, high: float) -> Reading:
        """Take a number, which was seen in this range, as it is."""
        ends = np.array([low, high])
        return cls("number", ends, ends[:, None], np.array([-np.inf, np.inf]))

    @property
    def is_identity(self) -> bool:
        """Whether the main column is the value itself."""
        return self.kind == "number" and len(self.values) == 2

    @property
    def has_no_unit(self) -> bool:
        """Whether its values are names, or only two."""
        return bool(self.labels) or (self.kind != "number" and len(self.values) == 2)

    def to_columns(self, values: Floats) -> Floats:
        """Return the own columns, along a new last axis. NaN stays NaN."""
        if self.is_identity:
            return values[..., None]
        return np.stack([through(values, self.values, own) for own in self.columns.T], axis=-1)

    def to_values(self, main: Floats) -> Floats:
        """Read an ordered variable off its main column."""
        if self.kind != "number":
            return np.asarray(self.values[np.searchsorted(self.cuts, main)])
        if self.is_identity:
            return main
        return through(main, self.columns[:, 0], self.values).clip(*self.cuts)

    def chances(self, means: Floats) -> Floats:
        """Return the probability of each category, given the means of its first few columns.

        The columns are orthonormal and have mean 0, so each indicator is linear in them.
        """
        linear = self.shares * (1 + means @ self.columns[:, : means.shape[-1]].T)
        return np.asarray(linear.clip(min=0) / linear.clip(min=0).sum(axis=-1, keepdims=True))

    def to_json(self) -> dict[str, Any]:
        """Return plain values, for `json.dumps`. JSON has no infinity."""
        arrays = {name: np.nan_to_num(getattr(self, name)).tolist() for name in _ARRAYS}
        return {"kind": self.kind, "labels": self.labels} | arrays

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Reading:
        """Undo `to_json`."""
        arrays = {name: np.array(saved[name], dtype=float) for name in _ARRAYS}
        return cls(saved["kind"], labels=tuple(saved["labels"]), **arrays)


_ARRAYS = ("values", "columns", "cuts", "shares", "baseline")
