"""Which equation, slopes and intercept each variable has in each condition."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from causalbayes.common.arrays import Bools, Ints
from causalbayes.models.states import MechanismStates
from causalbayes.study.design import Design

# An equation belongs to one condition, or to all untouched ones, or to all masked values.
_SHARED, _SET = -1, -2


@dataclass(frozen=True, eq=False)
class EquationLayout:
    """The regressions of a model. Equation j < p is variable j's in the controls: W reports it.

    Attributes
    ----------
    equation_of, intercept_of
        By (condition, variable): its equation, and its intercept. An intercept serves one equation.
    equation, cause, effect
        By term, that is by slope: its equation (ascending), its column, and the variable that it
        acts on. Columns from p on are covariates.
    active
        By (condition, term): whether the term applies.
    equation_labels, term_labels
        Such as "erk | u0126" and "pka -> erk | u0126".
    """

    equation_of: Ints
    intercept_of: Ints
    equation: Ints
    cause: Ints
    effect: Ints
    active: Bools
    equation_labels: list[str]
    term_labels: list[str]

    @property
    def edge_terms(self) -> Ints:
        """The terms whose cause is a variable."""
        return np.flatnonzero(self.cause < self.equation_of.shape[1])


def lay_out(
    design: Design, states: MechanismStates, parents: Bools, columns: Sequence[str]
) -> EquationLayout:
    """List the equations, given the (cause, effect) pairs that may have a slope."""
    count, p = states.perfect.shape
    own = states.soft | states.altered @ parents
    condition = np.arange(count)[:, None]
    # A mask says only that a value was set, so all the set values of a variable share one law.
    owner = np.where(own | states.perfect, condition, _SHARED)
    owner[states.perfect & design.masked] = _SET
    # With no untouched condition, W reports the first equation that keeps its parents.
    usual = ((owner != _SHARED).astype(int) + states.perfect).argmin(axis=0)
    number = {(j, owner[usual[j], j]): j for j in range(p)}
    equation_of = np.array(
        [[number.setdefault((j, row[j]), len(number)) for j in range(p)] for row in owner]
    )

    covariates = np.ones((count, len(columns) - p), dtype=bool)
    causes, actives, labels, terms = [], [], [], []
    for (j, source), equation in number.items():
        listens = parents[:, j] & ~states.blocked & ~states.perfect[:, [j]]
        applies = np.hstack([listens, covariates]) & (equation_of[:, [j]] == equation)
        causes.append(np.flatnonzero(applies.any(axis=0)))
        actives.append(applies[:, causes[-1]])
        where = "set" if source == _SET else design.conditions[source]
        labels.append(columns[j] if equation < p else f"{columns[j]} | {where}")
        terms += [f"{columns[cause]} -> {labels[-1]}" for cause in causes[-1].tolist()]

    sizes = [len(cause) for cause in causes]
    # Switching a slope off moves the child by an amount that depends on the parent's origin.
    moved = states.moved | (states.blocked @ parents)
    keys = (equation_of * (count + 1) + moved * (condition + 1)).ravel()
    return EquationLayout(
        equation_of=equation_of,
        intercept_of=pd.factorize(keys)[0].reshape(count, p),
        equation=np.repeat(np.arange(len(sizes)), sizes),
        cause=np.concatenate(causes),
        effect=np.repeat([j for j, _ in number], sizes),
        active=np.hstack(actives),
        equation_labels=labels,
        term_labels=terms,
    )
