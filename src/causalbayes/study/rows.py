"""The rows of a study, as checked numbers."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from causalbayes.common.arrays import Floats, Ints
from causalbayes.study.statistics import standardise


@dataclass(frozen=True, eq=False)
class Rows:
    """Complete, finite observations.

    Attributes
    ----------
    values
        (rows, variables), after any transform. Categorical variables hold level codes.
    covariates
        (rows, regressors): numbers as given, and an indicator for each level of a category.
    codes
        Each row's condition, as a position in the design.
    index
        Each row's label in the user's table.
    levels
        The levels of each variable if they are categorical, otherwise None.
    """

    values: Floats
    covariates: Floats
    codes: Ints
    index: pd.Index
    levels: Mapping[str, tuple[str, ...]] | None = None

    @cached_property
    def standardised(self) -> tuple[Floats, Floats, Floats]:
        """Variables and covariates side by side in standard units, with their centre and scale."""
        if not self.covariates.shape[1]:
            return standardise(self.values)
        return standardise(np.vstack([self.values.T, self.covariates.T]).T)

    def take(self, rows: Ints, codes: Ints) -> "Rows":
        """Select rows by position, and give them these conditions."""
        return Rows(self.values[rows], self.covariates[rows], codes, self.index[rows], self.levels)
