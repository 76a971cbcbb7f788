"""The score for categorical variables, as users choose it and bound to a study."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from causalbayes.common.arguments import check_number, listing
from causalbayes.common.arrays import Floats, Ints
from causalbayes.errors import DataError, InputError
from causalbayes.kernels.scores.categories import Categories, category_score, category_states
from causalbayes.kernels.scores.mechanisms import PERFECT, SHIFTED, SOFT, UNCHANGED
from causalbayes.mechanisms.base import BoundScore, Score
from causalbayes.mechanisms.local import LocalScore
from causalbayes.mechanisms.states import activities, change_chances, log_state_prior
from causalbayes.study.columns import Column
from causalbayes.study.design import Design
from causalbayes.study.interventions import Perfect, Shift
from causalbayes.study.study import Study

_NO_PARENTS = np.empty(0, dtype=np.int64)
_SIDE_EFFECTS = 0.02


@dataclass(frozen=True, kw_only=True)
class BDeu(Score):
    """The score for categories: a table of probabilities for each variable given its parents.

    With conditions, it also averages over what each treatment did to each variable: nothing, a new
    table on the same parents (soft), or one on no parents (perfect). Categorical covariates act as
    parents of every variable.

    Parameters
    ----------
    equivalent_sample_size
        The weight of the uniform Dirichlet prior, in rows. A larger one tends to give more edges.
    target_change
        The prior chance that a treatment changed a target given by its bare name.
    side_effects
        The prior chance that it changed any other variable. None means 0.02, but 0 for a
        treatment described by `Perfect` alone, which is then the classical do().

    Examples
    --------
    >>> import pandas as pd
    >>> import causalbayes as cb
    >>> data = pd.DataFrame({"rain": ["yes", "no"] * 20, "grass": ["wet", "dry"] * 20})
    >>> print(cb.discover(data, score=cb.BDeu(equivalent_sample_size=10)).best_graph())
    rain - grass
    """

    fits = "categories"

    equivalent_sample_size: float = 1.0
    target_change: float = 0.75
    side_effects: float | None = None

    def __post_init__(self) -> None:
        check_number(self.equivalent_sample_size, "equivalent_sample_size", 1e-6, 1e9, closed=True)
        check_number(self.target_change, "target_change", 0, 1, closed=True)
        if self.side_effects is not None:
            check_number(self.side_effects, "side_effects", 0, 1, closed=True)

    def bind(self, study: Study) -> CategoricalScore:
        """Count the distinct rows of a study."""
        study.require_complete("BDeu")
        if not (study.levels and study.is_categorical):
            raise DataError(
                "BDeu needs categorical variables, but some are numbers. If they code levels, "
                'convert them with astype("category").'
            )
        if measured := [name for name in study.covariates if name in study.regressors]:
            raise DataError(
                f"The covariate {listing(measured)} holds numbers, and categorical variables can "
                "be adjusted for categories only.",
                code="numeric_covariate",
                remedy='Convert it with astype("category") or pd.qcut.',
            )
        rows = study.rows
        strata = _number_rows(rows.covariates) if study.covariates else np.zeros_like(rows.codes)
        table = np.column_stack([rows.values.astype(np.int64), strata, rows.codes])
        number = _number_rows(table)
        patterns = np.empty((number.max() + 1, table.shape[1]), dtype=np.int64)
        patterns[number] = table
        levels = np.array([*map(len, study.levels.values()), strata.max() + 1])
        columns = tuple(study.columns.values())
        return CategoricalScore(study.design, self, patterns, np.bincount(number), levels, columns)


@dataclass(frozen=True, eq=False)
class CategoricalScore(BoundScore):
    """`BDeu` bound to a study. It is never saved, as its counts would give away the rows.

    Attributes
    ----------
    patterns, counts
        Each distinct row (the variables' levels, the covariates' stratum, the condition), and how
        often it occurs.
    levels
        The number of levels of each variable, and then of strata.
    """

    design: Design
    options: BDeu
    patterns: Ints
    counts: Ints
    levels: Ints
    columns: tuple[Column, ...]
    log_priors: Floats = field(default_factory=lambda: np.zeros(1))

    def component(self, index: int) -> LocalScore:
        """Return the decomposable score."""
        return LocalScore(self._model, len(self.design.variables), 5e-6 + 3e-8 * len(self.counts))

    def state_probabilities(self, index: int, child: int, parents: Ints) -> Floats:
        """Return the probability of each state in each condition, given the parents."""
        return category_states(self._model, int(child), parents)[1][self._blocks]

    def with_design(self, design: Design) -> CategoricalScore:
        """Score the same counts under another description."""
        return replace(self, design=design)

    def pooled(self, design: Design, groups: Ints) -> CategoricalScore:
        """Merge the conditions into those of `design`, with no side effects."""
        patterns = np.column_stack([self.patterns[:, :-1], groups[self.patterns[:, -1]]])
        options = replace(self.options, side_effects=0.0)
        return replace(self, design=design, options=options, patterns=patterns)

    @cached_property
    def _blocks(self) -> Ints:
        """Each condition's block. The controls share the first, which may be empty."""
        treated = ~self.design.is_control
        return np.cumsum(treated) * treated

    @cached_property
    def _model(self) -> Categories:
        design, treated = self.design, ~self.design.is_control
        size = len(design.variables)
        prior = np.concatenate([_certain(UNCHANGED, 1, size), self._log_prior()[treated]])
        model = self._counted(self._blocks[self.patterns[:, -1]], prior)
        model.activity[:, 1:] = activities(design)[treated].T

        set_cells = design.targets(Perfect)[self.patterns[:, -1]] if design.masked else None
        for child in range(size):
            if set_cells is None:
                model.perfect[child] = [_marginal(model, child, b) for b in range(len(prior))]
            elif set_cells[:, child].any():  # All the set cells of a variable share one table.
                split = self._counted(set_cells[:, child].astype(np.int64), prior[:2])
                model.constant[child] = _marginal(split, child, 1)
        return model

    def _log_prior(self) -> Floats:
        """Return the log prior by (condition, variable, state)."""
        design, options = self.design, self.options
        if design.targets(Shift).any():
            raise InputError("A categorical variable has no level to shift. Use Soft for Shift.")

        side_effects = _SIDE_EFFECTS if options.side_effects is None else options.side_effects
        change = change_chances(design, options.target_change, side_effects)
        if options.side_effects is None:
            declared = design.interventions.values()
            change[[all(isinstance(item, Perfect) for item in items) for items in declared]] = 0.0
        prior = log_state_prior(design, change, np.ones(change.shape, dtype=bool))
        # A category cannot shift, so soft and perfect each take half of that state's prior.
        halves = prior[:, :, [SHIFTED]] - np.log(2)
        prior[:, :, [SOFT, PERFECT]] = np.logaddexp(prior[:, :, [SOFT, PERFECT]], halves)
        return prior

    def _counted(self, blocks: Ints, log_prior: Floats) -> Categories:
        """Sort the patterns into blocks; `log_prior` is by (block, variable, state)."""
        order, (count, size, _) = np.argsort(blocks, kind="stable"), log_prior.shape
        return Categories(
            codes=np.array(self.patterns[order, :-1].T, dtype=np.int32, order="C"),
            levels=self.levels.copy(),
            counts=self.counts[order],
            starts=np.append(0, np.cumsum(np.bincount(blocks, minlength=count))),
            log_prior=np.array(log_prior.transpose(1, 0, 2), order="C"),
            perfect=np.zeros((size, count)),
            constant=np.zeros(size),
            activity=np.zeros((size, count), dtype=np.int64),
            sample_size=float(self.options.equivalent_sample_size),
        )


def _marginal(model: Categories, child: int, block: int) -> float:
    """Score one block's rows with no parents."""
    size = len(model.constant)
    alone = model._replace(
        starts=model.starts[block : block + 2],
        log_prior=_certain(UNCHANGED, size, 1),
        constant=np.zeros(size),
    )
    return category_score(alone, child, _NO_PARENTS)


def _certain(state: int, *shape: int) -> Floats:
    return np.tile(np.where(np.arange(4) == state, 0.0, -np.inf), (*shape, 1))


def _number_rows(table: np.ndarray) -> Ints:
    """Give equal rows equal numbers, from 0."""
    frame = pd.DataFrame(table)
    return np.asarray(frame.groupby(list(frame.columns)).ngroup(), dtype=np.int64)
