"""Draws of a whole system of linear equations, from which effects and predictions follow."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from causalbayes.common.arrays import Floats, Ints
from causalbayes.graphs.draws import GraphDraws, join_padded, reach

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_BLOCK_CELLS = 2_000_000  # Solved at once.


class Equation(NamedTuple):
    """Draws of child = intercept + slopes . parents + noise, for an average control.

    All is in the study's units, with the covariates at their mean in the controls.
    """

    intercept: Floats
    slopes: Floats
    noise_sd: Floats


class Levels(NamedTuple):
    """Where the variables lay, in the study's units.

    Attributes
    ----------
    by_condition
        The means by (condition, variable).
    mean, sd
        Those of the controls.
    """

    by_condition: Floats
    mean: Floats
    sd: Floats


@dataclass(frozen=True, eq=False)
class LinearSystems:
    """Draws of x = slopes x + intercept + noise_sd e + loadings' h, with e and h standard Normal.

    With a loop, x is the equilibrium.

    Attributes
    ----------
    slopes
        Laid out like `GraphDraws.links`.
    intercept, noise_sd, loadings
        By (draw, variable), and the last by (draw, hidden cause, variable).
    """

    graphs: GraphDraws
    slopes: csr_array
    intercept: Floats
    noise_sd: Floats
    loadings: Floats

    @classmethod
    def join(cls, parts: Sequence[LinearSystems]) -> LinearSystems:
        """Put draws end to end."""
        from scipy.sparse import block_diag

        return cls(
            GraphDraws.join([part.graphs for part in parts]),
            block_diag([part.slopes for part in parts], format="csr"),
            np.concatenate([part.intercept for part in parts]),
            np.concatenate([part.noise_sd for part in parts]),
            join_padded([part.loadings for part in parts]),
        )

    def __getitem__(self, draws: Ints) -> LinearSystems:
        from scipy.sparse import csr_array

        size = self.intercept.shape[1]
        cells = (draws[:, None] * size + np.arange(size)).ravel()
        # Selecting the columns too would join each copy of a repeated draw to all the others.
        picked = self.slopes[cells].tocoo()
        parents = picked.row - picked.row % size + picked.col % size
        slopes = csr_array((picked.data, (picked.row, parents)), shape=(len(cells), len(cells)))
        arrays = (array[draws] for array in (self.intercept, self.noise_sd, self.loadings))
        return LinearSystems(self.graphs[draws], slopes, *arrays)

    def cut(self, nodes: Ints) -> LinearSystems:
        """Hold these variables at zero, whatever their causes do."""
        from scipy.sparse import diags_array

        free = ~np.isin(np.arange(self.intercept.shape[1]), nodes)
        return replace(
            self,
            slopes=diags_array(np.tile(free, len(self.graphs)).astype(float)) @ self.slopes,
            intercept=self.intercept * free,
            noise_sd=self.noise_sd * free,
            loadings=self.loadings * free,
        )

    def effects(self, causes: Ints, effects: Ints, *, direct: bool = False) -> Floats:
        """Return by (draw, cause, effect) the change for each unit by which a cause is set higher.

        Where no path leads it is exactly zero.
        """
        count, size = self.intercept.shape
        values = np.empty((count, len(causes), len(effects)))
        step = max(_BLOCK_CELLS // (size * len(causes)), 1)
        for start in range(0, count, step):
            cells = slice(start * size, min(start + step, count) * size)
            block = self.slopes[cells, cells]
            nudges = np.tile(np.eye(size)[:, causes], (block.shape[0] // size, 1))
            moves = block @ nudges if direct else _equilibrium(block, nudges)
            moves = moves.reshape(-1, size, len(causes))
            if not direct:  # On a loop, a nudge comes back to the cause and moves it further.
                moves /= moves[:, None, causes, np.arange(len(causes))]
            values[start : start + step] = moves[:, effects].mT
        return values

    def dense(self, units: Floats) -> tuple[Floats, Floats]:
        """Return I - slopes, and the noise by (draw, source, variable), in these units."""
        (count, size), links = self.intercept.shape, self.slopes.tocoo()
        (draw, child), parent = np.divmod(links.row, size), links.col % size
        system = np.tile(np.eye(size), (count, 1, 1))
        system[draw, child, parent] -= links.data * (units[parent] / units[child])
        sources = np.concatenate([self.noise_sd[:, None] * np.eye(size), self.loadings], axis=1)
        return system, sources / units

    def covariances(self, units: Floats) -> Floats:
        """Return each system's covariance matrix, with the variables in these units."""
        system, sources = self.dense(units)
        spread = np.linalg.solve(system, sources.mT)
        return np.asarray(spread @ spread.mT)

    def simulate(self, added: Floats, rng: np.random.Generator | None) -> Floats:
        """Return one row of each system, with `added` to its equations. None gives no noise."""
        inputs = self.intercept.copy()
        if rng is not None:
            inputs += self.noise_sd * rng.standard_normal(inputs.shape)
            hidden = rng.standard_normal(self.loadings.shape[:2])
            inputs += np.einsum("dh,dhv->dv", hidden, self.loadings)
        inputs += added
        return _equilibrium(self.slopes, inputs.ravel()).reshape(inputs.shape)


def _equilibrium(slopes: csr_array, inputs: Floats) -> Floats:
    """Solve x = slopes x + inputs.

    Without loops, the sum over paths of each length ends, and is quicker than a factorisation.
    """
    from scipy.sparse import eye_array
    from scipy.sparse.csgraph import connected_components
    from scipy.sparse.linalg import splu

    if connected_components(slopes, connection="strong")[0] < len(inputs):
        solution = splu((eye_array(len(inputs)) - slopes).tocsc()).solve(inputs)
        return np.where(reach(abs(slopes), inputs != 0), solution, 0.0)
    total, term = inputs.copy(), inputs
    while (term := slopes @ term).any():
        total += term
    return total
