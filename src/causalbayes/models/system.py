"""A study's rows and equations, reduced to the arrays that the models read."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from causalbayes.common.arrays import Bools, Floats, Ints
from causalbayes.common.findings import warn
from causalbayes.common.resources import require_memory
from causalbayes.errors import TooLargeError
from causalbayes.models.equations import EquationLayout, lay_out
from causalbayes.models.states import MechanismStates
from causalbayes.study.statistics import Statistics, condition_rows, summarise
from causalbayes.study.study import Study, Table, as_study

type Arrays = dict[str, Any]

_MOST_VARIABLES = 200  # Their default draws of W and W_standard fill 2.6 GB.
_FEWEST_FOR_A_SPREAD = 10
_NEGLIGIBLE = 1e-7
_CONSTANT_NOISE = 1e-3
_SLOPE_SCALE = 2.5
_LEVEL_SCALE = 10.0


@dataclass(frozen=True, eq=False)
class System:
    """The modelled variables, then the covariates, in the units that priors are stated in.

    Attributes
    ----------
    values, standard
        (rows, columns) in the data's units, and as (values - center) / unit.
    spread
        Each column's standard deviation; the unit, unless all variables share one.
    noise_of
        By (condition, variable): which noise scale applies.
    """

    study: Study
    variables: tuple[str, ...]
    equations: EquationLayout
    values: Floats
    standard: Floats
    center: Floats
    unit: Floats
    spread: Floats
    noise_of: Ints

    @cached_property
    def counts(self) -> Floats:
        """The rows of each condition."""
        return np.bincount(self.study.rows.codes).astype(float)

    @cached_property
    def means(self) -> Floats:
        """The standard means by (condition, column)."""
        return np.array([self.standard[rows].mean(axis=0) for rows in self._members])

    @cached_property
    def anchors(self) -> tuple[Floats, Floats]:
        """Means over the rows that share an intercept: of each variable, and of each term's cause.

        Equations are written about these points, which makes levels independent of slopes.
        """
        groups, terms = self.equations.intercept_of, self.equations
        pooled = groups[:, terms.effect] * len(terms.cause) + np.arange(len(terms.cause))
        own = self.means[:, : len(self.variables)]
        return self._pool(own, groups), self._pool(self.means[:, terms.cause], pooled)

    def stacked(self, *, compress: bool) -> tuple[Floats, Ints]:
        """Return the rows in blocks by condition, with a last column of ones, and their starts.

        Compressing swaps a block for its QR factor: at most a square, with the same products.
        """
        table = np.column_stack([self.standard, np.ones(len(self.standard))])
        blocks = [table[rows] for rows in self._members]
        if compress:
            blocks = [np.linalg.qr(block, mode="r") for block in blocks]
        return np.vstack(blocks), np.cumsum([0, *map(len, blocks)])

    @cached_property
    def gram(self) -> Floats:
        """Each equation's products of [causes, effect] about their anchors, padded."""
        terms, (effect_anchors, cause_anchors) = self.equations, self.anchors
        sizes = self.sizes
        width = int(sizes.max()) + 1
        shape = len(sizes), width, width
        require_memory(24.0 * len(sizes) * width**2, "These regressions", "Permit fewer parents.")
        table, starts = self.stacked(compress=True)
        codes, gram = np.repeat(np.arange(len(self.counts)), np.diff(starts)), np.zeros(shape)
        for equation, size in enumerate(sizes):
            conditions, effects = np.nonzero(terms.equation_of == equation)
            own, rows = np.flatnonzero(terms.equation == equation), np.isin(codes, conditions)
            block, cells = table[rows], np.ix_(codes[rows], own)
            causes = block[:, terms.cause[own]] - block[:, -1:] * cause_anchors[cells]
            effect = block[:, effects[0]] - block[:, -1] * effect_anchors[codes[rows], effects[0]]
            centred = np.column_stack([causes * terms.active[cells], effect])
            gram[equation, : size + 1, : size + 1] = centred.T @ centred
        return gram

    @property
    def sizes(self) -> Ints:
        """The number of terms in each equation."""
        return np.bincount(self.equations.equation, minlength=len(self.equations.equation_labels))

    def rows_of(self, groups: Ints) -> Floats:
        """Count the values in each group, given the group of each (condition, variable)."""
        return np.bincount(groups.ravel(), np.repeat(self.counts, groups.shape[1])).astype(float)

    def freedom(self, groups: Ints) -> Floats:
        """Count the values in each group, less one for each intercept."""
        intercepts = self.equations.intercept_of
        spent = self.counts[:, None] / self.rows_of(intercepts)[intercepts]
        return self.rows_of(groups) - np.bincount(groups.ravel(), spent.ravel()).round()

    def arrays(self, anchors: tuple[Floats, Floats] | None = None) -> Arrays:
        """Return what every model needs: indices, prior scales and the way back to data units."""
        terms, p = self.equations, len(self.variables)
        effect_anchors, cause_anchors = anchors or self.anchors
        noise_scale, noise_floor = self._noise()
        widest = np.where(terms.active, noise_scale[self.noise_of][:, terms.effect], 0).max(axis=0)
        ratio = self.spread / self.unit
        usual = terms.edge_terms[terms.equation[terms.edge_terms] < p]
        term_of = np.full((p, p), len(terms.cause))
        term_of[terms.cause[usual], terms.effect[usual]] = usual
        is_usual = terms.equation_of == np.arange(p)
        control = (is_usual * (1 + self.study.design.is_control[:, None])).argmax(axis=0)
        return {
            "cause": terms.cause,
            "effect": terms.effect,
            "active": terms.active.astype(float),
            "term_of": term_of,
            "intercept_of": terms.intercept_of,
            "noise_of": self.noise_of,
            "usual_noise": self.noise_of[control, np.arange(p)],
            "noise_scale": noise_scale,
            "noise_floor": noise_floor,
            "slope_scale": _SLOPE_SCALE * widest / ratio[terms.cause] * self._collinearity(),
            "level_scale": np.array(_LEVEL_SCALE * noise_scale.max()),
            "unit": self.unit[:p],
            "slope_unit": self.unit[terms.effect] / self.unit[terms.cause],
            "spread": self.spread[:p],
            "effect_anchors": effect_anchors,
            "cause_anchors": cause_anchors,
            "effect_anchor_values": self.center[:p] + self.unit[:p] * effect_anchors,
            "cause_anchor_values": (
                terms.active * (self.center[terms.cause] + self.unit[terms.cause] * cause_anchors)
            ).T,
        }

    def coords(self) -> dict[str, Sequence[object] | Ints]:
        """Label the dimensions that every model has."""
        return {
            "cause": self.variables,
            "effect": self.variables,
            "condition": self.study.conditions,
            "term": self.equations.term_labels,
            "noise_id": np.arange(self.noise_of.max() + 1),
            "level_id": np.arange(self.equations.intercept_of.max() + 1),
        }

    @cached_property
    def _members(self) -> list[Ints]:
        return condition_rows(self.study.rows.codes)

    def _pool(self, means: Floats, groups: Ints) -> Floats:
        weights = np.broadcast_to(self.counts[:, None], groups.shape).ravel()
        labels = np.unique(groups.ravel(), return_inverse=True)[1]
        pooled = np.bincount(labels, weights * means.ravel()) / np.bincount(labels, weights)
        return pooled[labels].reshape(groups.shape)

    def _collinearity(self) -> Floats:
        """Return each term's root variance inflation factor, by which its prior is widened.

        Causes that nearly cancel have slopes of many standard deviations. A prior that ignored
        this would trade the slopes for noise, however many rows there were.
        """
        factors = []
        for products, size in zip(self.gram, self.sizes, strict=True):
            lengths = np.sqrt(products.diagonal()[:size])
            lengths = np.where(lengths > _NEGLIGIBLE, lengths, np.inf)
            correlation = products[:size, :size] / np.outer(lengths, lengths)
            factors.append(np.linalg.pinv(correlation, rtol=1e-10, hermitian=True).diagonal())
        return np.asarray(np.sqrt(np.maximum(np.concatenate(factors), 1)))

    def _noise(self) -> tuple[Floats, Floats]:
        """Scale each noise prior to its rows, and give values that were set to a constant a floor.

        Without the floor, their likelihood would grow without bound as the noise vanishes.
        """
        codes, p = self.study.rows.codes, len(self.variables)
        squares = (self.standard[:, :p] - self.anchors[0][codes]) ** 2
        freedom = self.freedom(self.noise_of)
        total = np.bincount(self.noise_of[codes].ravel(), squares.ravel())
        spread = np.sqrt(total / np.maximum(freedom, 1))
        constant = (spread < _NEGLIGIBLE) & (freedom > 0)
        floor = np.where(constant, _CONSTANT_NOISE, 0.0)
        return np.where(constant, floor, np.maximum(spread, 1)), floor


def whole_study(data: Study | Table) -> Study:
    """Read a study all of whose variables are to be modelled."""
    study = as_study(data)
    study.require_measurements("A structural equation model")
    if len(study.variables) > _MOST_VARIABLES:
        raise TooLargeError(
            f"The PyMC models take at most {_MOST_VARIABLES} variables, not "
            f"{len(study.variables):,}. Choose some with Study(variables=...), or use cb.discover."
        )
    warn(study.findings)
    return study


def make_system(
    study: Study,
    nodes: Sequence[int],
    parents: Bools,
    states: MechanismStates,
    *,
    one_unit: bool = False,
) -> System:
    """Lay out the variables at `nodes`, with slopes on the (cause, effect) pairs in `parents`."""
    standard, center, scale = study.rows.standardised
    width, p = len(study.variables), len(nodes)
    kept = [*nodes, *(width + _independent(standard[:, width:]))]
    names = [(*study.variables, *study.regressors)[column] for column in kept]
    spread = np.ones(len(kept))
    moments = summarise(
        standard[:, nodes], study.rows.codes, center[list(nodes)], scale[list(nodes)]
    )
    spread[:p] = _within_spread(moments, study.design.is_control)
    spread *= scale[kept]
    unit = spread.copy()
    if one_unit:
        unit[:p] = np.exp(np.log(spread[:p]).mean())
    equations = lay_out(study.design, states, parents, names)
    return System(
        study=study,
        variables=tuple(names[:p]),
        equations=equations,
        values=np.hstack([study.rows.values, study.rows.covariates])[:, kept],
        standard=standard[:, kept] * (scale[kept] / unit),
        center=center[kept],
        unit=unit,
        spread=spread,
        noise_of=equations.equation_of,
    )


def _within_spread(moments: Statistics, is_control: Bools) -> Floats:
    """Return the standard deviation within the controls; failing that, within or across all."""
    spread = np.ones(len(moments.scale))
    for chosen in (np.ones_like(is_control), is_control):
        if (moments.counts[chosen] - 1).sum() >= _FEWEST_FOR_A_SPREAD:
            within = moments.spread(chosen, within=True)
            spread = np.where(within > _NEGLIGIBLE, within, spread)
    return spread


def _independent(centred: Floats) -> Ints:
    """Pick the covariates that earlier ones do not determine, as they do a last level."""
    rest, kept = centred.T / np.sqrt(len(centred)), []
    for column, vector in enumerate(rest):
        if (length := np.linalg.norm(vector)) > _NEGLIGIBLE:
            kept.append(column)
            rest[column + 1 :] -= np.outer(rest[column + 1 :] @ vector, vector / length**2)
    return np.array(kept, dtype=np.int64)
