"""Transforms that bring measurements closer to the linear Gaussian model."""

from typing import Literal

import numpy as np
import pandas as pd

from causalbayes.common.arrays import Floats
from causalbayes.errors import DataError

type Transform = Literal["log", "normal_scores"] | None

TRANSFORMS = (None, "log", "normal_scores")


def apply_transform(
    values: Floats, transform: Transform, variables: tuple[str, ...], index: pd.Index
) -> Floats:
    """Transform every column; `variables` and `index` name the cell that an error is about."""
    if transform == "normal_scores":
        return normal_scores(values)
    if transform == "log":
        if (values <= 0).any():
            row, column = np.argwhere(values <= 0)[0]
            raise DataError(
                f"The logarithm needs positive values, but column {variables[column]!r} holds "
                f"{values[row, column]:g} in row {index[row]}.",
                code="not_positive",
                remedy='Add a constant to the column, or use transform="normal_scores".',
            )
        return np.log(values)
    return values


def normal_scores(values: Floats) -> Floats:
    """Replace each value by the Normal quantile of its rank among all rows; ties share a rank."""
    from scipy.special import ndtri

    count, scores = len(values), np.empty(values.shape, order="F")
    quantiles = ndtri(np.arange(2 * count) / (2 * count))  # A shared rank may end in a half.
    for column, target in zip(values.T, scores.T, strict=True):
        order = np.argsort(column)
        ranked = column[order]
        bounds = np.flatnonzero(np.concatenate([[True], ranked[1:] != ranked[:-1], [True]]))
        target[order] = np.repeat(quantiles[bounds[:-1] + bounds[1:]], np.diff(bounds))
    return scores
