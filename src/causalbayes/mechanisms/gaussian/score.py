"""The Gaussian score bound to one study: its Gram matrices, and the states given parents."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self, cast

import numpy as np
import xarray as xr

from causalbayes.common.arrays import Bools, Floats, Ints, softmax
from causalbayes.common.resources import require_memory
from causalbayes.kernels.scores.conjugate import Conjugate
from causalbayes.kernels.scores.mechanisms import (
    OWN,
    PERFECT,
    SHIFTED,
    SOFT,
    UNCHANGED,
    Mechanisms,
    gather,
)
from causalbayes.kernels.scores.regressions import (
    Regressions,
    all_regression_scores,
    regression_score,
    size_terms,
)
from causalbayes.kernels.scores.states import split_states
from causalbayes.mechanisms.base import BoundScore
from causalbayes.mechanisms.gaussian.surrogate import fixed_states
from causalbayes.mechanisms.local import LocalScore
from causalbayes.mechanisms.states import (
    activities,
    change_chances,
    common_change,
    confirmed,
    log_state_prior,
)
from causalbayes.study.design import Design
from causalbayes.study.interventions import Perfect
from causalbayes.study.statistics import Statistics

# A changed variable's offset has prior variance tau + WIDE + its squared mean in that condition.
WIDE = 10.0

_NO_PARENTS = np.empty(0, dtype=np.int64)
_ARRAYS = {
    "precisions": ("regressor",),
    "offset_variances": ("component",),
    "log_priors": ("component",),
    "p_values": ("test", "condition", "variable"),
}


@dataclass(frozen=True, eq=False)
class GaussianScore(BoundScore):
    """`BGe` bound to a study.

    Gram matrices have the intercept first, then the covariates, then the variables.

    Attributes
    ----------
    statistics
        On the model's scale, where one t suits every variable.
    precisions
        The prior precisions of the intercept and of the covariates' slopes.
    offset_variances, log_priors
        The values of tau, one for each component, and their weights.
    p_values
        From `change_tests.change_p_values` under heavy tails, and otherwise all 0.
    classical
        Whether effects and states are the posterior under the prior as it stands, with no freed
        effects, widened intervals or credited shifts.
    strict
        Whether each side effect on slope or noise needs a small p-value of its own.
    """

    design: Design
    statistics: Statistics
    conjugate: Conjugate
    precisions: Floats
    offset_variances: Floats
    log_priors: Floats
    target_change: float
    side_effects: float
    p_values: Floats
    classical: bool = False
    strict: bool = False
    _scatters: dict[bytes, Floats] = field(default_factory=dict, repr=False)  # Shared by copies.
    _components: dict[int, LocalScore] = field(default_factory=dict, init=False, repr=False)

    @property
    def size(self) -> int:
        """The number of variables."""
        return len(self.design.variables)

    @cached_property
    def ridge(self) -> Floats:
        """The prior precision of each column of a Gram matrix."""
        return np.append(self.precisions, np.full(self.size, self.conjugate.t))

    @cached_property
    def means(self) -> Floats:
        """Each condition's means, in the columns of a Gram matrix."""
        means = self.statistics.means
        return np.hstack([np.ones((len(means), 1)), means[:, self.size :], means[:, : self.size]])

    @cached_property
    def treated(self) -> Ints:
        """The conditions whose states the kernel sums over, those with several rows first."""
        treated = np.flatnonzero(~self.design.is_control & (not self.design.masked))
        return treated.take(np.argsort(self.statistics.counts[treated] == 1, kind="stable"))

    def component(self, index: int) -> LocalScore:
        """Return the decomposable score for one value of tau."""
        if index not in self._components:
            tau = float(self.offset_variances[index])
            if count := len(self.treated):
                seconds = 4e-6 + count * (1e-6 + 1e-9 * (len(self.ridge) - self.size / 2) ** 3)
                score = LocalScore(
                    self.mechanisms(tau), self.size, seconds, is_linear=True, surrogate=fixed_states
                )
            else:
                model = self._known_mechanisms(tau)
                score = LocalScore(model, self.size, is_linear=True, score_subsets=score_subsets)
            self._components[index] = score
        return self._components[index]

    @property
    def held_constant(self) -> Bools:
        """By (condition, variable), where a variable has one value in all rows."""
        return self.statistics.constant[:, : self.size]

    def with_design(self, design: Design) -> Self:
        """Score the same statistics, on the same scale, under another description."""
        return replace(self, design=design)

    def pooled(self, design: Design, groups: Ints) -> Self:
        """Merge the conditions into those of `design`, with no offsets or side effects."""
        return replace(
            self,
            design=design,
            statistics=self.statistics.merged(groups),
            side_effects=0.0,
            _scatters={},
            p_values=np.zeros((3, len(design.conditions), self.size)),
        )

    def state_probabilities(self, index: int, child: int, parents: Ints) -> Floats:
        """Return the probability of each state in each condition, given the parents."""
        weights, regions = self._reporter.state_regions(index, child, parents)
        return np.tensordot(weights, regions, 1)

    def state_regions(self, index: int, child: int, parents: Ints) -> tuple[Floats, Floats]:
        """Return a mixture with independent conditions: weights, and (regions, conditions, 4)."""
        known = np.exp(self.log_state_prior[:, child])
        if not len(self.treated):
            return np.ones(1), known[None]
        model = cast(Mechanisms, self.component(index).model)
        log_weights, shared, soft_share = split_states(model, int(child), parents)
        regions = np.repeat(known[None], len(log_weights), axis=0)
        regions[:, self.treated, UNCHANGED] = shared[:, UNCHANGED]
        regions[:, self.treated, SHIFTED] = shared[:, SHIFTED]
        regions[:, self.treated, SOFT] = shared[:, OWN] * soft_share
        regions[:, self.treated, PERFECT] = shared[:, OWN] * (1 - soft_share)
        return softmax(log_weights), regions

    @cached_property
    def wide(self) -> Floats:
        """What a change adds to the variance of an offset, by (variable, condition)."""
        return WIDE + self.statistics.means[:, : self.size].T ** 2

    def offsets(self, tau: float) -> tuple[Floats, Floats]:
        """Return w and -log(1 + n tau) / 2, by (variable, ordinary or wide offset, condition)."""
        variances = np.full((self.size, 2, len(self.means)), tau)
        variances[:, SHIFTED] += self.wide
        spread = self.statistics.counts * variances
        return self.statistics.counts / (1 + spread), -np.log1p(spread) / 2

    def columns(self, variables: Ints) -> Ints:
        """Return the Gram columns of the intercept, the covariates and these variables."""
        fixed = len(self.precisions)
        return np.append(np.arange(fixed), fixed + variables)

    def scatter(self, columns: Ints) -> Floats:
        """Return these Gram columns of the scatter of each condition with several rows."""
        covariates = len(self.precisions) - 1
        source = np.where(columns > covariates, columns - covariates - 1, columns - 1 + self.size)
        source[columns == 0] = 0
        scatter = self.statistics.scatter[:, source[:, None], source]
        scatter[:, columns == 0] = scatter[:, :, columns == 0] = 0.0
        return scatter

    def grams(self, members: Floats | Bools, weights: Floats, columns: Ints) -> Floats:
        """Sum W + w z z' over the members of each group; both arrays are (groups, conditions)."""
        means, several = self.means[:, columns], self.statistics.counts > 1
        grams = np.tensordot(members[:, several].astype(float), self.scatter(columns), 1)
        for gram, weight in zip(grams, members * weights, strict=True):
            gram += (means.T * weight) @ means
        return grams

    def pooled_gram(
        self, shares: Floats | Bools, variances: Floats, columns: Ints
    ) -> tuple[Floats, float]:
        """Pool conditions with these shares and offset variances; return the ridge Gram and rows.

        A condition's mean counts as a row only as far as its offset is known.
        """
        counts = self.statistics.counts
        known = 1 / (1 + counts * variances)
        gram = self.grams(shares[None], (counts * known)[None], columns)[0]
        return gram + np.diag(self.ridge[columns]), float(shares @ (counts - 1 + known))

    def regressions(
        self, grams: Floats, rows: Floats, group: Ints, constant: Floats
    ) -> Regressions:
        """Add the prior to Gram matrices, and integrate out the intercept and the covariates."""
        fixed, width = len(self.precisions), grams.shape[1]
        grams[:, np.arange(width), np.arange(width)] += self.ridge[:width]
        nuisance, cross = grams[:, :fixed, :fixed], grams[:, :fixed, fixed:]
        reduced = cross.transpose(0, 2, 1) @ -np.linalg.solve(nuisance, cross)
        reduced += grams[:, fixed:, fixed:]
        occam = (np.log(self.precisions).sum() - np.linalg.slogdet(nuisance)[1]) / 2
        terms = size_terms(self.conjugate, rows, width - fixed)
        return Regressions(reduced, rows, terms, group, constant + occam[group], self.conjugate)

    @cached_property
    def log_state_prior(self) -> Floats:
        """By (condition, variable, state)."""
        change = change_chances(self.design, self.target_change, self.side_effects)
        may_differ = confirmed(self.design, self.p_values, each_variable=self.strict)
        return log_state_prior(self.design, change, may_differ)

    @cached_property
    def _reporter(self) -> Self:
        """The score from which states are reported: outliers may not pass for side effects."""
        return replace(self, strict=True) if self.p_values.any() else self

    def _known_mechanisms(self, tau: float) -> Regressions:
        """Score a study with no doubt about states: controls only, or a mask."""
        counts, masked = self.statistics.counts, self.design.targets(Perfect).T
        groups: dict[bytes, int] = {}
        group = np.array([groups.setdefault(row.tobytes(), len(groups)) for row in masked])
        members = ~masked[np.unique(group, return_index=True)[1]]
        self._require_memory(3 * len(members))
        weights, offset_term = counts / (1 + counts * tau), -np.log1p(counts * tau).sum() / 2
        grams = self.grams(members, weights, np.arange(len(self.ridge)))
        constant = offset_term + self._masked_cell_scores(masked)
        return self.regressions(grams, members @ counts.astype(float), group, constant)

    def _masked_cell_scores(self, masked: Bools) -> Floats:
        """Score each variable's set cells with no parents, so that every model covers all rows."""
        scores, targets = np.zeros(self.size), np.flatnonzero(masked.any(axis=1))
        if len(targets):
            counts = self.statistics.counts.astype(float)
            grams = [
                self.grams(masked[node], counts, self.columns(node))[0] for node in targets[:, None]
            ]
            group = np.arange(len(targets))
            cells = self.regressions(
                np.array(grams), masked[targets] @ counts, group, np.zeros(len(group))
            )
            for number, node in enumerate(targets):
                alone = cells._replace(group=group[number:], constant=cells.constant[number:])
                scores[node] = regression_score(alone, 0, _NO_PARENTS)
        return scores

    def _treated_scatter(self) -> Floats:
        if (key := self.treated.tobytes()) not in self._scatters:
            self._require_memory(2 * len(self.statistics.scatter))
            slots = self.statistics.slots[self.treated]
            scatter = self.scatter(np.arange(len(self.ridge)))[slots[slots >= 0]]
            self._scatters[key] = np.ascontiguousarray(scatter.transpose(1, 2, 0))
        return self._scatters[key]

    def mechanisms(self, tau: float) -> Mechanisms:
        """Lay out a study with treatments for the kernels, under any tau."""
        counts, control, treated = self.statistics.counts, self.design.is_control, self.treated
        (weights, terms), every_column = self.offsets(tau), np.arange(len(self.ridge))
        model = Mechanisms(
            controls=self.grams(control[None], weights[0, UNCHANGED], every_column)[0],
            control_rows=float(counts[control].sum()),
            constant=float(terms[0, UNCHANGED, control].sum()),
            ridge=self.ridge,
            counts=counts[treated].astype(float),
            means=self.means.T.take(treated, axis=1),
            scatter=self._treated_scatter(),
            weights=weights.take(treated, axis=2),
            offset_terms=terms.take(treated, axis=2),
            log_prior=self.log_state_prior.transpose(1, 2, 0).take(treated, axis=2),
            perfect=np.zeros((self.size, len(treated))),
            activity=activities(self.design).T.take(treated, axis=1),
            common_change=common_change(
                self.design, self.log_state_prior, counts, self.side_effects
            ),
            prior=self.conjugate,
        )
        for child in range(self.size):
            model.perfect[child] = gather(model, child, _NO_PARENTS).own
        return model

    def _require_memory(self, matrices: int) -> None:
        require_memory(
            8 * matrices * len(self.ridge) ** 2,
            f"Scoring {self.size:,} variables in {len(self.means):,} conditions",
            "Use fewer variables or conditions.",
        )

    def to_dataset(self) -> xr.Dataset:
        """Lay out for storage all but the design."""
        arrays = {name: (dims, getattr(self, name)) for name, dims in _ARRAYS.items()}
        arrays |= self.statistics.to_arrays()
        chances = {"target_change": self.target_change, "side_effects": self.side_effects}
        attrs = self.conjugate._asdict() | chances | {"classical": int(self.classical)}
        return xr.Dataset(arrays, attrs=attrs)

    @classmethod
    def from_dataset(cls, stored: xr.Dataset, design: Design) -> Self:
        """Undo `to_dataset`."""
        return cls(
            design,
            Statistics.from_arrays(stored),
            Conjugate(float(stored.attrs["a"]), float(stored.attrs["t"])),
            target_change=float(stored.attrs["target_change"]),
            side_effects=float(stored.attrs["side_effects"]),
            classical=bool(stored.attrs.get("classical", True)),  # Format 1 had no other score.
            strict=False,
            _scatters={},
            **{name: stored[name].to_numpy() for name in _ARRAYS},
        )


def score_subsets(model: Regressions, child: int, candidates: Ints) -> Floats:
    """Wrap the kernel, which would be compiled afresh in a process that unpickles it."""
    return all_regression_scores(model, child, candidates)
