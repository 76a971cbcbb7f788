"""Which targets a screen has, and which conditions are siblings."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from causalbayes.common.arrays import Bools, Ints
from causalbayes.study.design import Design
from causalbayes.study.interventions import Perfect, Shift, Targeted


@dataclass(frozen=True, eq=False)
class Layout:
    """The model's rows: one for each target, and then one for each combination of targets.

    Attributes
    ----------
    targets, columns
        Each target's name, and its position among the variables, or -1 if it is not measured.
    members
        By (row, target): which targets a row is aimed at.
    rows
        Each condition's row, or -1 for a control.
    perfect, shifted
        Which targets were declared as such.
    """

    targets: tuple[str, ...]
    columns: Ints
    members: Bools
    rows: Ints
    perfect: Bools
    shifted: Bools

    @classmethod
    def of(cls, design: Design) -> Layout:
        """Read a design. An `Unknown()` with no name is a target of its own."""
        position = {name: column for column, name in enumerate(design.variables)}
        found: dict[tuple[str, int], int] = {}
        kinds: dict[type, list[int]] = {Perfect: [], Shift: []}
        aims = []
        for condition, declared in design.interventions.items():
            keys = [
                (i.target, position[i.target])
                if isinstance(i, Targeted)
                else (i.name or condition, -1)
                for i in declared
            ]
            numbers = [found.setdefault(key, len(found)) for key in keys]
            aims.append(frozenset(numbers))
            for item, number in zip(declared, numbers, strict=True):
                kinds.get(type(item), []).append(number)
        every = range(len(found))
        sets = dict.fromkeys([*(frozenset([number]) for number in every), *filter(None, aims)])
        members, row_of = np.zeros((len(sets), len(found)), dtype=bool), {}
        for row, aim in enumerate(sets):
            members[row, list(aim)], row_of[aim] = True, row
        rows = np.array([row_of.get(aim, -1) for aim in aims])
        names, columns = zip(*found, strict=True)
        perfect, shifted = (np.isin(every, kinds[kind]) for kind in (Perfect, Shift))
        return cls(names, np.array(columns), members, rows, perfect, shifted & ~perfect)

    def knockouts(self, *, counts: bool, undeclared: bool) -> Bools:
        """Mark the targets whose own shift understates their dose.

        A measurement that is set shows how far it was set. The mRNA of a disrupted gene does not.
        """
        return (self.perfect & counts) | (~self.shifted & undeclared)

    @property
    def row_names(self) -> list[str]:
        """Each row's targets, in words."""
        names = np.array(self.targets, dtype=object)
        return [" + ".join(names[members]) for members in self.members]

    @property
    def measured(self) -> Ints:
        """The targets that are among the variables."""
        return np.flatnonzero(self.columns >= 0)

    @property
    def own(self) -> tuple[Ints, Ints]:
        """The (row, variable) cells that hold a target's own shift."""
        rows, targets = np.nonzero(self.members & (self.columns >= 0))
        return rows, self.columns[targets]

    @property
    def separable(self) -> Bools:
        """Mark the targets that the conditions tell apart from those they were combined with."""
        alone = np.isin(np.arange(len(self.targets)), self.rows)
        combined = self.members[len(alone) :, ~alone].astype(float)
        alone[~alone] = (np.linalg.pinv(combined) * combined.T).sum(axis=1) > 0.999
        return alone
