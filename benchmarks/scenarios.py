"""Simulations that each break one assumption of the default model."""

from typing import NamedTuple

import numpy as np
import pandas as pd

import causalbayes as cb

SCENARIOS = (
    "as assumed",
    "heavy tails",
    "some heavy tails",
    "skewed noise",
    "curved effects",
    "distorted readings",
    "many side effects",
    "hidden cause",
    "feedback loop",
    "wrong targets",
)
VARIABLES, TREATMENTS = 8, 6


class Case(NamedTuple):
    data: pd.DataFrame
    targets: dict
    truth: np.ndarray

    def study(self, **options):
        return cb.Study(self.data, "condition", self.targets, **options)


def draw_case(scenario, rows, seed):
    """Six treatments on eight variables; each shifts, softens or sets its target, at random."""
    rng, size = np.random.default_rng(seed), VARIABLES
    names = [f"x{node}" for node in range(size)]
    truth = cb.datasets.random_dag(size, degree=2.5, random_seed=rng).matrix.copy()
    weights = truth * rng.uniform(0.5, 1.5, truth.shape) * rng.choice([-1, 1], truth.shape)
    if scenario == "feedback loop":
        cause, effect = rng.permutation(np.argwhere(truth))[0]
        total = np.linalg.inv(np.eye(size) - weights)[cause, effect]
        truth[effect, cause], weights[effect, cause] = True, -0.5 * np.sign(total)
    loadings = rng.permutation(np.arange(size) < 3) * (scenario == "hidden cause")
    heavy = rng.random(size) < {"heavy tails": 1.0, "some heavy tails": 0.4}.get(scenario, 0.0)

    aims = rng.permutation(size)[:TREATMENTS]
    blocks = []
    for aim in [None, *aims]:
        slopes, level, spread = weights.copy(), np.zeros(size), np.ones(size)
        side = np.flatnonzero(rng.random(size) < 0.3 * (scenario == "many side effects"))
        for node in [] if aim is None else {aim, *side}:
            kept, spread[node] = [(1, 1), (0.5, 2), (0, 1)][rng.integers(3)]
            slopes[:, node] *= kept
            level[node] = rng.choice([-1, 1]) * rng.uniform(0.5, 2.5)
        noise = np.where(
            heavy, rng.standard_t(3, (rows, size)) / np.sqrt(3), rng.normal(size=(rows, size))
        )
        if scenario == "skewed noise":
            noise = rng.exponential(size=(rows, size)) - 1
        values = drive = level + spread * noise + rng.normal(size=(rows, 1)) * loadings
        if scenario == "curved effects":
            for _ in range(size):
                values = drive + 2 * np.tanh(values / 1.5) @ slopes
        else:
            values = drive @ np.linalg.inv(np.eye(size) - slopes)
        blocks.append(values)

    data = pd.DataFrame(np.vstack(blocks), columns=names)
    if scenario == "distorted readings":
        data = np.exp(data / data.std() * rng.uniform(0.3, 1.0, size))
    data["condition"] = np.repeat(np.arange(TREATMENTS + 1), rows)
    if scenario == "wrong targets":
        aims[:3] = np.roll(aims[:3], 1)
    return Case(data, {k + 1: names[aim] for k, aim in enumerate(aims)}, truth)
