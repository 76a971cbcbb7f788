"""Scores of variables, from a Gaussian score of their columns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import override

import numpy as np
import xarray as xr

from causalbayes.common.arrays import Bools, Floats, Ints
from causalbayes.kernels.scores.blocks import Blocks, RegressionBlocks
from causalbayes.kernels.scores.mechanisms import UNCHANGED
from causalbayes.kernels.scores.regressions import Regressions
from causalbayes.kernels.scores.witnesses import Witnessed
from causalbayes.mechanisms.base import BoundScore, FamilyStates
from causalbayes.mechanisms.gaussian.score import GaussianScore
from causalbayes.mechanisms.local import LocalScore
from causalbayes.study.design import Design
from causalbayes.study.statistics import Statistics


def members(owners: Ints, size: int) -> Ints:
    """List each variable's columns, as (size, most columns), padded with -1."""
    counts, order = np.bincount(owners, minlength=size), np.argsort(owners, kind="stable")
    listed = np.full((size, counts.max()), -1)
    listed[np.arange(counts.max()) < counts[:, None]] = order
    return listed


def columns_of(listed: Ints, variables: Ints) -> Ints:
    """Return all the columns of some variables."""
    return np.asarray(listed[variables][listed[variables] >= 0])


def by_variable(score: LocalScore, own: Ints, acting: Ints) -> LocalScore:
    """Score variables that have these columns as children, and those as parents."""
    width = (acting >= 0).mean() * acting.shape[1]
    if isinstance(score.model, Regressions):
        seconds = 2e-6 + 2e-10 * (width * min(len(own) / 2, 10)) ** 3
        return LocalScore(RegressionBlocks(score.model, own, acting), len(own), seconds, True)
    seconds = score.seconds_per_family * width**2
    return LocalScore(Blocks(score.model, own, acting), len(own), seconds, is_linear=True)


@dataclass(frozen=True, eq=False)
class ColumnScore(BoundScore):
    """A score in which each nominal variable is a block of contrasts, each with its own states."""

    design: Design
    columns: GaussianScore
    owners: Ints

    @property
    def log_priors(self) -> Floats:  # type: ignore[override]
        """Those of the columns' score."""
        return self.columns.log_priors

    @cached_property
    def _own(self) -> Ints:
        return members(self.owners, len(self.design.variables))

    @override
    def component(self, index: int) -> LocalScore:
        return by_variable(self.columns.component(index), self._own, self._own)

    @property
    @override
    def held_constant(self) -> Bools:
        return self.columns.held_constant[:, : len(self._own)]

    @override
    def state_probabilities(self, index: int, child: int, parents: Ints) -> Floats:
        """Return, for each condition, the states of the contrast that it changed most."""
        order = columns_of(self._own, np.append(parents, child))
        places = range(len(columns_of(self._own, parents)), len(order))
        each = np.array(
            [self.columns.state_probabilities(index, order[k], order[:k]) for k in places]
        )
        return np.asarray(each[each[:, :, UNCHANGED].argmin(axis=0), np.arange(each.shape[1])])

    @override
    def as_reported(self, families: Sequence[FamilyStates]) -> Sequence[FamilyStates]:
        return self.columns.as_reported(
            [family._replace(parents=columns_of(self._own, family.parents)) for family in families]
        )

    @override
    def with_design(self, design: Design) -> ColumnScore:
        return ColumnScore(
            design, self.columns.with_design(design.by_column(self.owners)), self.owners
        )

    @override
    def pooled(self, design: Design, groups: Ints) -> ColumnScore:
        pooled = self.columns.pooled(design.by_column(self.owners), groups)
        return ColumnScore(design, pooled, self.owners)

    @override
    def to_dataset(self) -> xr.Dataset:
        return self.columns.to_dataset().assign(owners=("variable", self.owners))


@dataclass(frozen=True, eq=False)
class WitnessedScore(BoundScore):
    """A score of the complete conditions, to which the others are witnesses; for an engine only.

    `witnesses` scores the controls and those others, whose columns are `measured` or not.
    """

    design: Design
    log_priors: Floats
    complete: GaussianScore
    witnesses: GaussianScore
    measured: Bools
    owners: Ints

    @classmethod
    def of(
        cls,
        score: GaussianScore,
        design: Design,
        statistics: Statistics,
        lacking: Bools,
        owners: Ints,
    ) -> WitnessedScore | None:
        """Take the whole design and its statistics. None means that no condition can testify."""
        partial = lacking.any(axis=1)
        kept, frame = partial != design.is_control, score.statistics
        if not ((kept & partial).any() and (kept & ~partial).any()):
            return None
        moments = statistics.select(kept, np.arange(len(frame.center))).rescaled(
            frame.center, frame.scale
        )
        witnesses = replace(
            score,
            design=design.keeping(kept).by_column(owners),
            statistics=moments,
            p_values=np.zeros((3, kept.sum(), len(owners))),
            _scatters={},
        )
        measured = ~lacking[kept][witnesses.treated][:, owners].T
        return cls(
            design.keeping(~partial), score.log_priors, score, witnesses, measured.copy(), owners
        )

    @override
    def component(self, index: int) -> LocalScore:
        complete = self.complete.component(index)
        model = self.witnesses.mechanisms(float(self.complete.offset_variances[index]))
        flat = model._replace(log_prior=np.zeros_like(model.log_prior))
        witnessed = Witnessed(complete.model, flat, np.exp(model.log_prior), self.measured)
        seconds = complete.seconds_per_family + 4e-6 + 1e-6 * self.measured.shape[1]
        score = LocalScore(witnessed, complete.size, seconds, is_linear=True)
        own = members(self.owners, len(self.design.variables))
        return score if own.shape[1] == 1 else by_variable(score, own, own)
