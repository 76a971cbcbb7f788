"""Checking a table once: what each column is for, which rows are usable, and their numbers."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from causalbayes.common.arguments import as_names, check_choice, locate
from causalbayes.common.arrays import Bools
from causalbayes.common.display import counted
from causalbayes.common.resources import require_memory
from causalbayes.errors import DataError, InputError
from causalbayes.study import columns
from causalbayes.study.redundancy import refuse_redundant
from causalbayes.study.rows import Rows
from causalbayes.study.transforms import TRANSFORMS, Transform, apply_transform

type Missing = Literal["error", "drop"]


class Plan(NamedTuple):
    """The role of each column, and how the cells are to be treated. `label` holds conditions."""

    variables: tuple[str, ...]
    covariates: tuple[str, ...]
    label: str | None
    types: dict[str, columns.VariableType]
    transform: Transform
    drop: bool

    @property
    def columns(self) -> list[str]:
        """The variables, the covariates, and then the labels."""
        return [*self.variables, *self.covariates, *([] if self.label is None else [self.label])]


class Intake(NamedTuple):
    """The usable rows, as one condition; the covariates' regressors; which rows were kept."""

    rows: Rows
    regressors: tuple[str, ...]
    kept: Bools


def make_plan(
    available: list[str],
    label: str | None,
    variables: Iterable[str] | None,
    covariates: Iterable[str] | str | None,
    types: Mapping[str, columns.VariableType] | None,
    transform: Transform,
    missing: Missing,
) -> Plan:
    """Check the options, and split the columns into variables and covariates."""
    check_choice(transform, TRANSFORMS, "transform")
    check_choice(missing, ("error", "drop"), "missing")
    adjusted = as_names(() if covariates is None else covariates, "covariates")
    if variables is None:
        taken = {label, *adjusted}
        names = tuple(name for name in available if name not in taken)
    else:
        names = as_names(variables, "variables")
    columns.refuse_wide(len(names))
    known = set(available)
    stated = {str(name): kind for name, kind in (types or {}).items()}
    for name, kind in stated.items():
        check_choice(kind, ("continuous", "ordinal", "nominal"), f"types[{name!r}]")
    for where, given in ("covariates", adjusted), ("variables", names), ("types", stated):
        for name in given:
            if name not in known:
                locate(name, available, where, "column")
    plan = Plan(names, adjusted, label, stated, transform, missing == "drop")
    as_names(plan.columns, "variables, covariates and condition")
    if not names:
        raise DataError("No column is left as a variable. Give a table with measurements.")
    return plan


def take_in(frame: pd.DataFrame, plan: Plan) -> Intake:
    """Check a whole table, and copy its rows."""
    require_rows(len(frame))
    size, used = len(plan.variables), [*plan.variables, *plan.covariates]
    require_memory(
        2 * 8 * len(frame) * len(used),
        f"Holding {len(frame):,} rows of {len(used):,} columns",
        "Write them to Parquet, and use Study.from_partitions.",
    )
    table = frame if used == list(frame.columns) else frame[used]
    table = columns.with_types(table, plan.types)
    table = columns.parse_numbers(columns.keep_labels(table, plan.covariates))
    labelled = table if plan.label is None else columns.with_column(table, frame[plan.label])
    if plan.label is not None and not plan.drop:
        _require_labels(frame[plan.label])
    kept = columns.complete_rows(labelled, drop=plan.drop)
    require_rows(int(kept.sum()))
    table = table if kept.all() else table[kept]

    values, levels = columns.read_variables(table.iloc[:, :size])
    if levels is not None and plan.transform is not None:
        raise DataError(f"transform={plan.transform!r} does not apply to categorical variables.")
    values = apply_transform(values, plan.transform, plan.variables, table.index)
    regressors, names = columns.read_covariates(table.iloc[:, size:])
    codes = np.zeros(len(table), np.int64)
    rows = Rows(np.array(values, order="F"), regressors, codes, table.index, levels)

    standard = rows.standardised[0]
    correlation = standard.T @ standard / len(table)
    if levels is not None:  # Level codes lie on no scale, so only a constant is redundant.
        correlation = np.diag(correlation.diagonal())
    refuse_redundant(correlation, len(table), plan.variables)
    return Intake(rows, names, kept)


def _require_labels(labels: pd.Series) -> None:
    """Refuse blank labels with a remedy of their own, as they are often those of the controls."""
    if (blank := labels.isna().to_numpy()).any():
        raise DataError(
            f"Column {labels.name!r} has a missing value (NaN) in row "
            f"{labels.index[blank.argmax()]}, so {blank.sum():,} of {len(labels):,} rows have no "
            'condition. If they are untreated, give them a label such as "control"; otherwise pass '
            'missing="drop" to leave them out.'
        )


def with_labels(frame: pd.DataFrame, condition: Any) -> tuple[pd.DataFrame, str | None]:
    """Return the table with the condition labels as one of its columns, and that column's name."""
    if condition is None or np.ndim(condition) == 0:
        return frame, label_column(list(frame.columns), condition)
    if np.ndim(condition) > 1 or len(condition) != len(frame):
        raise DataError(
            f"condition has shape {np.shape(condition)}, for {len(frame):,} rows. Give the name "
            "of one column, or one label for each row."
        )
    labels = condition if isinstance(condition, pd.Series) else pd.Series(condition)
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
    return columns.with_column(frame, labels.rename(label)), label


def label_column(available: list[str], condition: object) -> str | None:
    """Return the name of the column that `condition` refers to."""
    if condition is None:
        return None
    return available[locate(condition, available, "condition", "column")]


def require_condition(condition: object, interventions: object) -> None:
    """Refuse interventions with no labels to attach them to."""
    if condition is None and interventions:
        raise InputError(
            "interventions needs condition=, the column that says which treatment each row "
            "got. For a per-cell mask, use Study.from_mask."
        )


def require_rows(count: int) -> None:
    """Refuse a table with no spread to speak of."""
    if count < 2:
        raise DataError(f"The table has {counted(count, 'complete row')}. Give at least two.")
