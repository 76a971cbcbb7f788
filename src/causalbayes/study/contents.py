"""What a study is made of, whether its rows are in memory or not."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from causalbayes.study.clusters import require_replication
from causalbayes.study.columns import Column
from causalbayes.study.design import Design
from causalbayes.study.intake import Intake
from causalbayes.study.lookalikes import refuse_constant_controls, refuse_running_numbers
from causalbayes.study.recipe import Recipe
from causalbayes.study.redundancy import refuse_redundant
from causalbayes.study.rows import Regressor, Rows
from causalbayes.study.screening import LeftOut
from causalbayes.study.statistics import Statistics
from causalbayes.study.transforms import normal_scores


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
    left_out: LeftOut
    rows: Rows
    stream: Stream | None = None

    def described(self, design: Design) -> "Contents":
        """Give the rows a design, unless those of its controls cannot serve as such."""
        if not any(column.levels for column in self.columns.values()):
            refuse_constant_controls(self.rows, design, logged=self.recipe.transform == "log")
        return replace(self, design=design)


def held_contents(intake: Intake, recipe: Recipe, design: Design) -> Contents:
    """Finish a table that is in memory."""
    categorical = any(column.levels for column in intake.columns.values())
    if not recipe.named and not categorical and (design.masked or recipe.cluster):
        refuse_running_numbers(
            dict(zip(recipe.variables, intake.rows.values.T, strict=True)), intake.rows.groups
        )
    rows, _, columns, regressors, missing, kept, left_out = intake.screened(recipe)
    if recipe.cluster is not None:
        require_replication(rows, recipe.cluster, () if categorical else recipe.variables)
    if recipe.transform == "normal_scores":
        rows = replace(rows, values=normal_scores(rows.values))
    standard, _, scale = rows.standardised
    correlation = standard.T @ standard
    correlation /= len(standard)
    if categorical:  # Level codes lie on no scale, so only a constant is redundant.
        correlation = np.diag(correlation.diagonal())
    refuse_redundant(correlation, len(standard), recipe.variables, rows.values, scale)
    dropped = int((~kept).sum())
    contents = Contents(recipe, design, columns, regressors, missing, dropped, left_out, rows)
    return contents.described(design)
