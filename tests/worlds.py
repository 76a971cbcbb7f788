"""Tables with a known graph, as users have them: odd scales, curves, levels and gaps."""

import numpy as np
import pandas as pd
from scipy import special, stats

import causalbayes as cb

CURVES = {
    "straight": lambda x: x,
    "saturating": lambda x: 2 * np.tanh(x / 1.5),
    "U": lambda x: 2 * np.hypot(1, x) - 3,
}
DISTORTIONS = [
    lambda z: z,
    np.exp,
    lambda z: special.expit(2 * z),
    lambda z: np.sinh(1.5 * z),
    lambda z: np.logaddexp(0, 2 * z),
]
COLUMNS = {
    "coarse readings": ["number"] * 3 + ["yes/no"] * 2 + ["rating", "count", "floored"],
    "levels as causes": ["number"] * 3 + ["yes/no"] * 2 + ["rating", "count", "category"],
    "either": ["number"] * 3 + ["yes/no"] * 2 + ["rating", "count", "floored"],
    "ratings": ["rating"] * 8,
}


class World:
    """A random DAG of mean degree 2.5, with slopes of 0.5 to 1.5 in size.

    `traits` joins with "+" any of: distorted, saturating, U, skewed, a little skewed, hidden, a key
    of COLUMNS, and gaps, as in "0.2 missing", "0.3 missing by value" or "2 unmeasured".
    """

    def __init__(self, traits, seed, size=8, treatments=6, rows=100):
        self.traits, self.rng = traits.split("+"), np.random.default_rng(seed)
        rng, self.names = self.rng, [f"x{k}" for k in range(size)]
        self.arrows = cb.datasets.random_dag(size, degree=2.5, random_seed=rng).matrix.copy()
        signs = rng.choice([-1, 1], self.arrows.shape)
        self.slopes = self.arrows * signs * rng.uniform(0.5, 1.5, signs.shape)
        shapes = [*CURVES] if "U" in self.traits else [t for t in self.traits if t in CURVES]
        self.shapes = rng.choice(shapes or ["straight"], signs.shape)
        kinds = next((COLUMNS[t] for t in self.traits if t in COLUMNS), ["number"])
        self.kinds = rng.permutation(np.resize(kinds, size))
        self.targets = rng.permutation(size)[:treatments]
        self.codes = np.repeat(np.arange(treatments + 1), rows)
        self.table = self._with_gaps(self._draw())

    def study(self, **options):
        if not len(self.targets):
            return cb.Study(self.table, **options)
        aims = {k + 1: self.names[target] for k, target in enumerate(self.targets)}
        return cb.Study(self.table, self.codes, aims, **options)

    @property
    def total_effects(self):
        """By (cause, effect); true of a world with straight lines and plain numbers."""
        return np.linalg.inv(np.eye(len(self.names)) - self.slopes)

    def _draw(self):
        rng, size, count = self.rng, len(self.names), len(self.codes)
        kept, level, spread = (
            np.ones((count, size)),
            np.zeros((count, size)),
            np.ones((count, size)),
        )
        for number, target in enumerate(self.targets):
            cells = self.codes == number + 1, target
            kept[cells], spread[cells] = [(1, 1), (0.5, 2), (0, 1)][rng.integers(3)]
            level[cells] = rng.choice([-1, 1]) * rng.uniform(0.5, 2.5)
        pushes, table = np.zeros((size, count, 2)), {}
        if "hidden" in self.traits:  # One unmeasured cause of three variables.
            pushes[rng.permutation(size)[:3], :, 0] += rng.standard_normal(count)
        depth = np.linalg.matrix_power(np.eye(size) + self.arrows, size).astype(bool).sum(axis=0)
        for node in np.argsort(depth, kind="stable"):
            signal = kept[:, [node]] * pushes[node] + level[:, [node]]
            table[self.names[node]], acting = self._variable(node, signal, spread[:, node])
            for child in np.flatnonzero(self.arrows[node]):
                push = self.slopes[node, child] * CURVES[self.shapes[node, child]](acting())
                # A category listens to each parent along a direction of its own.
                angle = rng.uniform(0, np.pi) * (self.kinds[child] == "category")
                pushes[child] += np.outer(push, [np.cos(angle), np.sin(angle)])
        return pd.DataFrame(table)[self.names]

    def _variable(self, node, signal, spread):
        """Return the column, and a function that gives what acts on each child."""
        rng, kind, count = self.rng, self.kinds[node], len(signal)
        is_cause = (
            rng.random() < 0.5 if "either" in self.traits else "levels as causes" in self.traits
        )
        as_cause = is_cause and kind != "number"
        if kind == "category":
            corners = 2 * np.pi * np.arange(3) / 3
            utility = 1.4 * (signal - signal.mean(axis=0)) @ [np.cos(corners), np.sin(corners)]
            level = (utility + rng.gumbel(size=(count, 3))).argmax(axis=1)
            effect = lambda: 1.2 * stats.zscore(np.cos(corners + rng.uniform(0, 7))[level])  # noqa: E731
            return pd.Categorical.from_codes(level, ["red", "green", "blue"]), effect
        noise = rng.logistic(size=count) / 1.7 if as_cause else rng.standard_normal(count)
        noise = rng.exponential(size=count) - 1 if "skewed" in self.traits else noise
        noise = (
            (rng.gamma(6, size=count) - 6) / 6**0.5 if "a little skewed" in self.traits else noise
        )
        inner = signal[:, 0] + spread * noise
        column = self._reading(kind, inner, signal[:, 0] if as_cause else None)
        return column, lambda: 1.2 * stats.zscore(column * 1.0) if as_cause else inner

    def _reading(self, kind, inner, signal):
        rng, score = self.rng, stats.zscore(inner)
        if kind == "yes/no":
            return inner > np.quantile(inner, rng.uniform(0.2, 0.8))
        if kind == "rating":
            shares = rng.dirichlet(np.full(5, 5)).cumsum()[:-1]
            return 1 + np.searchsorted(np.quantile(inner, shares), inner)
        if kind == "floored":
            return (inner - np.quantile(inner, rng.uniform(0.2, 0.6))).clip(min=0)
        if kind == "count" and signal is None:
            return stats.poisson.ppf(special.ndtr(score.clip(-6, 6)), rng.uniform(1, 4))
        if kind == "count":
            return rng.poisson(
                rng.uniform(1, 4) * np.exp(0.7 * (signal - signal.mean()) / inner.std())
            )
        if "distorted" in self.traits:
            return DISTORTIONS[rng.integers(len(DISTORTIONS))](score * rng.uniform(0.3, 1))
        return inner

    def _with_gaps(self, table):
        rng, gaps = self.rng, np.zeros(table.shape, dtype=bool)
        for amount, _, how in (trait.partition(" ") for trait in self.traits):
            if how == "missing":
                gaps |= rng.random(table.shape) < float(amount)
            elif how == "missing by value":  # The first two variables decide for the others.
                urge = 2 * stats.zscore(table.iloc[:, :2].sum(axis=1).to_numpy())[:, None]
                urge = urge + rng.logistic(size=gaps[:, 2:].shape)
                gaps[:, 2:] = urge > np.quantile(urge, 1 - float(amount))
            elif how == "unmeasured":
                for code in range(1, self.codes.max() + 1):
                    gaps[
                        np.ix_(self.codes == code, rng.permutation(table.shape[1])[: int(amount)])
                    ] = True
        return table.mask(gaps) if gaps.any() else table
