"""A table of measurements with its experimental design."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from causalbayes.common.arguments import as_names, check_choice, listing, locate
from causalbayes.common.arrays import Bools, Ints
from causalbayes.common.display import Displayed, Summary, counted
from causalbayes.errors import DataError, InputError
from causalbayes.study import columns
from causalbayes.study.design import OBSERVED, Design, labelled_design, masked_design, read_mask
from causalbayes.study.interventions import Description, Intervention, Perfect, describe
from causalbayes.study.redundancy import refuse_redundant
from causalbayes.study.residuals import Shape, residual_shape
from causalbayes.study.rows import Rows
from causalbayes.study.statistics import Statistics, summarise
from causalbayes.study.transforms import TRANSFORMS, Transform, apply_transform

type Table = pd.DataFrame | np.ndarray


class Study(Displayed):
    """Measurements, the conditions under which they were taken, and what was done in each.

    The input is checked here, once, and copied.

    Parameters
    ----------
    data
        One row for each observation. The columns of an array are named x0, x1, ...
    condition
        The column that labels each row's condition, or the labels themselves.
    interventions
        For each treated condition: the name of its target, so that the data decide what it did;
        `Perfect`, `Shift`, `Soft` or `Activity`, which assert it; `Unknown()`; or a list of these.
        Conditions that are not listed are the controls.
    variables
        The columns to use as nodes. The default is all but the condition and the covariates.
    covariates
        Columns to adjust for, which are not nodes. Text and categorical ones get an effect for
        each level; convert a batch number with ``astype("category")``.
    transform
        "log" or "normal_scores" (the Normal quantiles of the ranks), applied to each variable.
    missing
        "drop" leaves out rows with a missing or infinite cell, which are otherwise an error.

    Examples
    --------
    >>> import causalbayes as cb
    >>> sachs = cb.datasets.sachs()
    >>> study = cb.Study(sachs.data, condition="condition", interventions=sachs.targets)
    >>> study.controls
    ('cd3_cd28', 'cd3_cd28+icam2')
    """

    design: Design
    rows: Rows
    covariates: tuple[str, ...]
    regressors: tuple[str, ...]
    transform: Transform
    dropped_rows: int

    def __init__(
        self,
        data: Table,
        condition: str | Sequence[object] | pd.Series | None = None,
        interventions: Mapping[Any, Description] | None = None,
        *,
        variables: Iterable[str] | None = None,
        covariates: Iterable[str] | str | None = None,
        transform: Transform = None,
        missing: Literal["error", "drop"] = "error",
    ) -> None:
        frame = columns.as_frame(data)
        if condition is None and interventions:
            raise InputError(
                "interventions needs condition=, the column that says which treatment each row "
                "got. For a per-cell mask, use Study.from_mask."
            )
        frame, label = _with_labels(frame, condition)
        names, kept = self._read(frame, label, variables, covariates, transform, missing)
        if label is None:
            self.design = Design(names, {OBSERVED: ()})
        else:
            codes, labels = pd.factorize(frame[label][kept])
            self.design = labelled_design(names, labels.tolist(), interventions)
            self.rows = self._relabelled(codes)

    @classmethod
    def from_mask(
        cls,
        data: Table,
        mask: Table,
        *,
        variables: Iterable[str] | None = None,
        covariates: Iterable[str] | str | None = None,
        transform: Transform = None,
        missing: Literal["error", "drop"] = "error",
    ) -> Study:
        """Describe perfect interventions cell by cell, and assume that nothing else differs.

        Parameters
        ----------
        mask
            True or 1 where a value was set from outside. A DataFrame is matched to the data by
            its labels, and may leave out the variables that were never set.

        Examples
        --------
        >>> import causalbayes as cb
        >>> sim = cb.datasets.simulate(3, interventions={"set": cb.Perfect("x1")}, random_seed=1)
        >>> cb.Study.from_mask(sim.data.drop(columns="condition"), sim.mask).conditions
        ('observed', 'do(x1)')
        """
        frame, study = columns.as_frame(data), cls.__new__(cls)
        names, kept = study._read(frame, None, variables, covariates, transform, missing)
        study.design, codes = masked_design(names, read_mask(mask, frame.index, names)[kept])
        study.rows = study._relabelled(codes)
        return study

    @property
    def variables(self) -> tuple[str, ...]:
        """The names of the nodes."""
        return self.design.variables

    @property
    def conditions(self) -> tuple[str, ...]:
        """The names of the conditions, in order of first appearance."""
        return self.design.conditions

    @property
    def controls(self) -> tuple[str, ...]:
        """The conditions with no intervention."""
        return tuple(name for name, declared in self.design.interventions.items() if not declared)

    @property
    def interventions(self) -> dict[str, tuple[Intervention, ...]]:
        """The interventions of each treated condition."""
        return {name: declared for name, declared in self.design.interventions.items() if declared}

    @property
    def data(self) -> pd.DataFrame:
        """A copy of the variables as they are analysed, after any transform."""
        return pd.DataFrame(self.rows.values.copy(), self.rows.index, list(self.variables))

    @property
    def mask(self) -> Bools:
        """Which cells, by (row, variable), are declared to be set by a perfect intervention."""
        return self.design.targets(Perfect)[self.rows.codes]

    @cached_property
    def statistics(self) -> Statistics:
        """The count, mean and scatter of each condition."""
        standard, center, scale = self.rows.standardised
        return summarise(standard, self.rows.codes, center, scale)

    @cached_property
    def shape(self) -> Shape:
        """The skewness and kurtosis of each variable's noise."""
        return residual_shape(self.rows, self.statistics)

    def with_interventions(self, interventions: Mapping[Any, Description] | None) -> Study:
        """Describe the same rows and conditions in another way."""
        study = copy.copy(self)
        study.design = labelled_design(self.variables, self.conditions, interventions)
        return study

    def take(self, rows: Ints, codes: Ints | None = None) -> Study:
        """Select rows by position, with repeats if wished; conditions left empty disappear.

        `codes` reassigns the selected rows to conditions, by position in `conditions`.
        """
        present, codes = np.unique(
            self.rows.codes[rows] if codes is None else codes, return_inverse=True
        )
        declared = list(self.design.interventions.items())
        study = self._with_rows(self.rows.take(rows, codes))
        study.design = replace(self.design, interventions=dict(declared[c] for c in present))
        return study

    def transformed(self, transform: Transform) -> Study:
        """Apply a transform to the variables as they now stand."""
        check_choice(transform, TRANSFORMS, "transform")
        self.require_measurements("A transform")
        values = apply_transform(self.rows.values, transform, self.variables, self.rows.index)
        study = self._with_rows(replace(self.rows, values=values))
        study.transform = transform or self.transform
        return study

    def require_measurements(self, purpose: str) -> None:
        """Refuse categorical variables, for an analysis that rests on a linear model."""
        if self.rows.levels is not None:
            raise DataError(
                f"{purpose} needs a linear model of measurements, but these variables are "
                "categorical. Convert them to numbers if their levels lie on a scale."
            )

    def _read(
        self,
        frame: pd.DataFrame,
        label: str | None,
        variables: Iterable[str] | None,
        covariates: Iterable[str] | str | None,
        transform: Transform,
        missing: str,
    ) -> tuple[tuple[str, ...], Bools]:
        """Check the table and keep its rows; return the variables and which rows were kept."""
        check_choice(transform, TRANSFORMS, "transform")
        check_choice(missing, ("error", "drop"), "missing")
        names, self.covariates = _roles(list(frame.columns), label, variables, covariates)
        _require_rows(len(frame))
        used = [*names, *self.covariates]
        table = columns.parse_numbers(frame if used == list(frame.columns) else frame[used])
        labelled = table if label is None else table.assign(**{label: frame[label].array})
        kept = columns.complete_rows(labelled, drop=missing == "drop")
        _require_rows(int(kept.sum()))
        table = table if kept.all() else table[kept]

        values, levels = columns.read_variables(table.iloc[:, : len(names)])
        if levels is not None and transform is not None:
            raise DataError(f"transform={transform!r} does not apply to categorical variables.")
        values = np.array(apply_transform(values, transform, names, table.index), order="F")
        regressors, self.regressors = columns.read_covariates(table.iloc[:, len(names) :])
        self.rows = Rows(values, regressors, np.zeros(len(table), np.int64), table.index, levels)
        self.transform, self.dropped_rows = transform, len(frame) - len(table)

        standard = self.rows.standardised[0][:, : len(names)]
        correlation = standard.T @ standard / len(table)
        if levels is not None:  # Level codes lie on no scale, so only a constant is redundant.
            correlation = np.diag(correlation.diagonal())
        refuse_redundant(correlation, len(table), names)
        return names, kept

    def _with_rows(self, rows: Rows) -> Study:
        study = copy.copy(self)
        for derived in ("statistics", "shape"):
            vars(study).pop(derived, None)
        study.rows = rows
        return study

    def _relabelled(self, codes: Ints) -> Rows:
        rows = replace(self.rows, codes=codes.astype(np.int64))
        vars(rows)["standardised"] = self.rows.standardised
        return rows

    def _summary(self) -> Summary:
        title = (
            f"Study of {counted(len(self.variables), 'variable')} in "
            f"{counted(len(self.conditions), 'condition')}, with {len(self.rows.codes):,} rows"
        )
        lines = [f"Variables: {listing(self.variables)}"]
        if self.covariates:
            lines.append(f"Covariates: {listing(self.covariates)}")
        if self.transform:
            lines.append(f"Transform: {self.transform}")
        if self.dropped_rows:
            lines.append(f"Left out: {counted(self.dropped_rows, 'incomplete row')}")
        table = {
            "condition": self.conditions,
            "rows": np.bincount(self.rows.codes),
            "intervention": [describe(i) or "control" for i in self.design.interventions.values()],
        }
        return Summary(title, lines, table=pd.DataFrame(table))


def as_study(data: Study | Table) -> Study:
    """Take a study as it is, and a bare table as observations under one condition."""
    return data if isinstance(data, Study) else Study(data)


def _with_labels(frame: pd.DataFrame, condition: Any) -> tuple[pd.DataFrame, str | None]:
    """Return the table with the condition labels as one of its columns, and that column's name."""
    if condition is None:
        return frame, None
    if np.ndim(condition) == 0:
        names = list(frame.columns)
        return frame, names[locate(condition, names, "condition", "column")]
    labels = condition if isinstance(condition, pd.Series) else pd.Series(condition)
    if len(labels) != len(frame):
        raise DataError(
            f"condition has {len(labels):,} labels for {len(frame):,} rows. Give the name of one "
            "column, or one label for each row."
        )
    if labels is condition and not labels.index.equals(frame.index):
        if not (labels.index.is_unique and frame.index.isin(labels.index).all()):
            raise DataError(
                "condition: its row labels are not those of the data. Give both the same index, "
                "or pass condition.to_numpy() to match rows by position."
            )
        labels = labels.loc[frame.index]
    label = "condition" if labels.name is None else str(labels.name)
    while label in frame.columns and not frame[label].array.equals(labels.array):
        label += "_"
    return frame.assign(**{label: labels.array}), label


def _roles(
    available: list[str],
    label: str | None,
    variables: Iterable[str] | None,
    covariates: Iterable[str] | str | None,
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Split the columns into variables and covariates."""
    adjusted = as_names(() if covariates is None else covariates, "covariates")
    for name in adjusted:
        locate(name, available, "covariates", "column")
    if variables is None:
        names = tuple(name for name in available if name != label and name not in adjusted)
    else:
        names = as_names(variables, "variables")
        for name in names:
            locate(name, available, "variables", "column")
    as_names([*names, *adjusted, *filter(None, [label])], "variables, covariates and condition")
    if not names:
        raise DataError("No column is left as a variable. Give a table with measurements.")
    return names, adjusted


def _require_rows(count: int) -> None:
    if count < 2:
        raise DataError(f"The table has {counted(count, 'complete row')}. Give at least two.")
