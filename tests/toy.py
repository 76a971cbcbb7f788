"""A third model, written against the seams alone: least squares with a penalty."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import xarray as xr

from causalbayes.common.findings import Finding
from causalbayes.kernels.jit import kernel
from causalbayes.kernels.scores.local import register_score
from causalbayes.mechanisms.base import BoundScore, Score
from causalbayes.mechanisms.linear import Equation, Levels
from causalbayes.mechanisms.local import LocalScore


class Correlations(NamedTuple):
    matrix: np.ndarray
    rows: float
    penalty: float


@kernel
def penalised_likelihood(model, child, parents):
    size = len(parents) + 1
    block = np.empty((size, size))
    for i in range(size):
        for j in range(size):
            row = child if i == size - 1 else parents[i]
            block[i, j] = model.matrix[row, child if j == size - 1 else parents[j]]
    for k in range(size - 1):
        for i in range(k + 1, size):
            for j in range(k + 1, size):
                block[i, j] -= block[i, k] * block[k, j] / block[k, k]
    return -model.rows / 2 * math.log(block[-1, -1]) - model.penalty * len(parents)


register_score(Correlations, penalised_likelihood)


@dataclass(frozen=True)
class LeastSquares(Score):
    weight: float = 0.5

    def bind(self, study):
        standard, mean, sd = study.rows.standardised
        moments = {
            "mean": ("variable", mean),
            "sd": ("variable", sd),
            "correlation": (("variable", "other"), standard.T @ standard / len(standard)),
        }
        return self.bind_stored(xr.Dataset(moments, attrs={"rows": len(standard)}), study.design)

    def bind_stored(self, stored, design):
        return BoundLeastSquares(design, stored, self.weight)


class BoundLeastSquares(BoundScore):
    log_priors = np.zeros(1)

    def __init__(self, design, moments, weight):
        self.design, self.moments, self.rows = design, moments, float(moments.attrs["rows"])
        mean, sd, matrix = (moments[name].to_numpy() for name in ("mean", "sd", "correlation"))
        self.levels = Levels(mean[None], mean, sd)
        self.model = Correlations(matrix, self.rows, weight * math.log(self.rows))

    def component(self, index):
        return LocalScore(self.model, len(self.design.variables), is_linear=True)

    def findings(self, study):
        if self.rows < 20:
            yield Finding("few_rows", "Least squares needs more rows.", "Add some.")

    def to_dataset(self):
        return self.moments

    @property
    def equations(self):
        return self

    def draw(self, component, child, parents, count, rng):
        matrix, mean, sd = self.model.matrix, self.levels.mean, self.levels.sd
        inverse = np.linalg.inv(matrix[np.ix_(parents, parents)])
        best = inverse @ matrix[parents, child]
        noise = math.sqrt(1 - best @ matrix[parents, child])
        errors = rng.standard_normal((count, len(parents))) @ np.linalg.cholesky(inverse).T
        slopes = (best + errors * noise / math.sqrt(self.rows)) * sd[child] / sd[parents]
        return Equation(
            mean[child] - slopes @ mean[parents], slopes, np.full(count, noise * sd[child])
        )
