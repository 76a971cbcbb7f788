"""What a study is made of, whether its rows are in memory or not."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from causalbayes.study.columns import Column
from causalbayes.study.design import Design
from causalbayes.study.intake import Intake
from causalbayes.study.recipe import Recipe
from causalbayes.study.redundancy import refuse_redundant
from causalbayes.study.rows import Regressor, Rows
from causalbayes.study.statistics import Statistics


@dataclass(frozen=True, eq=False)
class Stream:
    """A table that stays on disk: the moments from one pass over it, and a way to read it again."""

    statistics: Statistics
    blocks: Callable[[], Iterator[Rows]]


@dataclass(frozen=True, eq=False)
class Contents:
    """A checked table. `rows` holds all the rows; or, beside a `stream`, a random sample."""

    recipe: Recipe
    design: Design
    columns: dict[str, Column]
    regressors: tuple[Regressor, ...]
    missing: dict[str, int]
    dropped: int
    rows: Rows
    stream: Stream | None = None


def held_contents(intake: Intake, recipe: Recipe, design: Design) -> Contents:
    """Finish a table that is in memory."""
    rows, _, columns, regressors, missing, kept = intake
    standard = rows.standardised[0]
    correlation = standard.T @ standard / len(standard)
    if any(column.levels for column in columns.values()):
        # Level codes lie on no scale, so only a constant is redundant.
        correlation = np.diag(correlation.diagonal())
    refuse_redundant(correlation, len(standard), recipe.variables)
    return Contents(recipe, design, columns, regressors, missing, int((~kept).sum()), rows)
