"""Data drawn from the default model's own prior, for checks of calibration."""

import numpy as np
import pandas as pd
import reference

import causalbayes as cb
from causalbayes.graphs.enumeration import dag_matrices


def draw_from_prior(rng, size, rows, treatments):
    """Return a study, the true DAG, and whether each variable changed in each condition.

    The model's wide offsets also grow with the observed mean, which no generative model can copy.
    """
    dags = dag_matrices(size)
    weights = np.exp(reference.prior_log_weights(dags, "sparse"))
    dag = dags[rng.choice(len(dags), p=weights / weights.sum())]
    tau = rng.choice([0, 0.001, 0.01, 0.1, 1, 10], p=[0.9] + [0.02] * 5)
    aims = rng.integers(size, size=treatments)
    chance = np.full((treatments + 1, size), 0.02)
    chance[0], chance[np.arange(1, treatments + 1), aims] = 0, 0.75
    states = (rng.random(chance.shape) < chance) * rng.integers(1, 4, chance.shape)

    changed = states > 0

    def mechanism(parents):
        sd = np.sqrt(0.5 / rng.chisquare(3 + parents.sum()))
        return sd, sd * rng.normal(), parents * rng.normal(size=size) * sd / np.sqrt(0.5)

    values = np.zeros((treatments + 1, rows, size))
    for child in np.argsort(np.linalg.inv(np.eye(size) - dag).round().astype(bool).sum(axis=0)):
        shared, common = mechanism(dag[:, child]), rng.random() < 0.02 / 3
        for condition, (block, state) in enumerate(zip(values, states[:, child], strict=True)):
            if common and condition == 1:
                shared, changed[1:, child] = mechanism(dag[:, child]), True
            sd, level, slopes = shared if state < 2 else mechanism(dag[:, child] & (state == 2))
            offset = np.sqrt(tau + 10 * (state > 0)) * rng.normal()
            block[:, child] = level + block @ slopes + sd * (offset + rng.normal(size=rows))
    data = pd.DataFrame(np.vstack(values)).add_prefix("x")
    labels = np.repeat(np.arange(treatments + 1), rows)
    study = cb.Study(data, labels, {k + 1: f"x{aim}" for k, aim in enumerate(aims)})
    return study, dag, changed


def calibrate(score, draws):
    """Bin the probabilities of edges and of changes, over many studies drawn from the prior."""
    rng, pairs = np.random.default_rng(0), ~np.eye(4, dtype=bool)
    edges, changes = [], []
    for _ in range(draws):
        study, dag, changed = draw_from_prior(rng, size=4, rows=15, treatments=3)
        post = cb.discover(study, score=score, threads=1)
        edges.append((post.edge_probability.values[pairs], dag[pairs]))
        changes.append((post.mechanism_change.values[1:].ravel(), changed[1:].ravel()))
    return {
        "edges": calibration_bins(*np.hstack(edges)),
        "changes": calibration_bins(*np.hstack(changes)),
    }


def calibration_bins(probabilities, outcomes, edges=(0, 0.05, 0.2, 0.4, 0.6, 0.8, 0.95, 1)):
    """Group probabilities, and give each group's size, mean and observed frequency."""
    frame = pd.DataFrame({"predicted": probabilities, "observed": np.asarray(outcomes, float)})
    groups = frame.groupby(pd.cut(frame.predicted.clip(0, 1), edges, include_lowest=True))
    return groups.mean().assign(count=groups.size())
