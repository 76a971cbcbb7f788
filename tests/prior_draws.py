"""Data drawn from the default model's own prior, for checks of calibration."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import reference
from scipy.special import softmax
from scipy.stats import binom, invgamma

import causalbayes as cb
from causalbayes.graphs.enumeration import dag_matrices


class World(NamedTuple):
    """A study, the controls' slopes, and whether each variable changed in each condition."""

    study: cb.Study
    slopes: np.ndarray
    changed: np.ndarray


def causal_order(dags):
    return np.argsort(np.linalg.inv(np.eye(dags.shape[-1]) - dags).round().astype(bool).sum(-2))


def draw_equations(rng, size, standardised):
    """Draw the controls' slopes and noise sds; if `standardised`, given that all variances are 1.

    The default score sees only standardised variables, so that is its prior. Given the slopes in
    noise sds, a variance of 1 fixes the noise; we weigh candidates by the prior density there.
    """
    dags, count = dag_matrices(size), 2000 if standardised else 1
    dags = dags[
        rng.choice(len(dags), count, p=softmax(reference.prior_log_weights(dags, "sparse")))
    ]
    ratios, freedom = dags * rng.normal(0, np.sqrt(2), dags.shape), 3 + dags.sum(axis=1)
    if not standardised:
        sd = np.sqrt(0.5 / rng.chisquare(freedom[0]))
        return ratios[0] * sd, sd
    sd, sources, each = np.ones((count, size)), np.zeros(dags.shape), np.arange(count)
    for child in causal_order(dags).T:
        signal = np.einsum("dp,dps->ds", ratios[each, :, child], sources) + np.eye(size)[child]
        sd[each, child] = 1 / np.linalg.norm(signal, axis=1)
        sources[each, child] = signal * sd[each, child, None]
    logs = (invgamma.logpdf(sd**2, freedom / 2, scale=0.25) + np.log(sd**2)).sum(axis=1)
    pick = rng.choice(count, p=softmax(logs))
    return ratios[pick] * sd[pick], sd[pick]


def draw_from_prior(rng, size, rows, treatments, standardised=False):
    """Draw a world.

    The model's wide offsets also grow with the observed mean, which no generative model can copy.
    """
    true_slopes, true_sd = draw_equations(rng, size, standardised)
    dag = true_slopes != 0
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
    for child in causal_order(dag):
        shared = true_sd[child], true_sd[child] * rng.normal(), true_slopes[:, child]
        common = rng.random() < 0.02 / 3
        for condition, (block, state) in enumerate(zip(values, states[:, child], strict=True)):
            if common and condition == 1:
                shared, changed[1:, child] = mechanism(dag[:, child]), True
            sd, level, slopes = shared if state < 2 else mechanism(dag[:, child] & (state == 2))
            offset = np.sqrt(tau + 10 * (state > 0)) * rng.normal()
            block[:, child] = level + block @ slopes + sd * (offset + rng.normal(size=rows))
    data = pd.DataFrame(np.vstack(values)).add_prefix("x")
    labels = np.repeat(np.arange(treatments + 1), rows)
    study = cb.Study(data, labels, {k + 1: f"x{aim}" for k, aim in enumerate(aims)})
    return World(study, true_slopes, changed)


def calibrate(draws, *, standardised, rows=15, treatments=3, **options):
    """Fit many worlds. Bin the probabilities of edges and changes; see if 90% intervals cover."""
    rng, pairs = np.random.default_rng(0), ~np.eye(4, dtype=bool)
    edges, changes, covered = [], [], []
    for _ in range(draws):
        study, slopes, changed = draw_from_prior(rng, 4, rows, treatments, standardised)
        post = cb.discover(study, threads=1, **options)
        edges.append((post.edge_probability.values[pairs], slopes[pairs] != 0))
        truth = np.linalg.inv(np.eye(4) - slopes).round(12)
        effects = cb.causal_effect(post, draws=400, random_seed=0)
        low, high = np.quantile(effects, [0.05, 0.95], axis=0)
        covered.extend(((low <= truth) & (truth <= high))[pairs & (truth != 0)])
        changes.append((post.mechanism_change.values[1:].ravel(), changed[1:].ravel()))
    bins = {"edges": edges, "changes": changes} if treatments else {"edges": edges}
    return {name: calibration_bins(*np.hstack(seen)) for name, seen in bins.items()}, covered


def assert_calibrated(bins):
    """Each bin's count of true cases lies in the central 99.7% of its binomial distribution."""
    low, high = binom.interval(0.997, bins["count"], bins.predicted)
    true = (bins.observed * bins["count"]).round()
    assert true.between(low, high).all(), bins


def calibration_bins(probabilities, outcomes, edges=(0, 0.05, 0.2, 0.4, 0.6, 0.8, 0.95, 1)):
    """Group probabilities, and give each group's size, mean and observed frequency."""
    frame = pd.DataFrame({"predicted": probabilities, "observed": np.asarray(outcomes, float)})
    groups = frame.groupby(pd.cut(frame.predicted.clip(0, 1), edges, include_lowest=True))
    return groups.mean().assign(count=groups.size())
