"""The DAG model at its defaults, beside the classical score (an explicit t = 0.5)."""

import itertools
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from harness import main, timed

import causalbayes as cb
from causalbayes.graphs.edges import topological_order

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from prior_draws import calibrate

SCORES = {"Classical": cb.BGe(t=0.5), "Default": cb.BGe()}


def fit(study, score, **options):
    return cb.discover(study, score=score, method="exact", threads=1, **options)


def tight_study(seed, noise, targets):
    """Seven variables, where most children have this noise; knockouts of the targets."""
    rng, dag = np.random.default_rng(seed), cb.datasets.random_dag(7, degree=2.5, random_seed=seed)
    slopes = dag.matrix * rng.uniform(0.5, 1.5, (7, 7)) * rng.choice([-1, 1], (7, 7))
    sd = np.where(dag.matrix.any(axis=0) & (rng.random(7) < 0.6), noise, 1.0)
    labels = np.repeat(np.arange(-1, targets), 200)
    values = np.zeros((len(labels), 7))
    for node in topological_order(dag.matrix):
        natural = rng.normal(values @ slopes[:, node], sd[node])
        values[:, node] = np.where(labels == node, rng.normal(2, 1, len(labels)), natural)
    study = cb.Study(values, labels, {node: f"x{node}" for node in range(targets)})
    return study, dag.matrix | dag.matrix.T


def tight_links(options):
    """False adjacencies above 0.95, and true ones below 0.5, in 20 graphs."""
    for targets, noise in itertools.product((0, 3), (0.03, 0.002)):
        row = {"Knockouts": targets, "Noise": noise}
        for name, score in SCORES.items():
            counts = np.zeros(2, int)
            for study, true in (tight_study(seed, noise, targets) for seed in range(20)):
                found = fit(study, score).adjacency_probability.to_numpy()
                counts += (found[~true] > 0.95).sum() // 2, (found[true] < 0.5).sum() // 2
            row |= {f"{name}: false": counts[0], f"{name}: missed": counts[1]}
        yield row


def broad_treatments(options):
    """Median P(no effect) on the target, when some of 8 outcomes move by 0.4 sd; 20 seeds."""
    arms = np.repeat(["placebo", "drug"], [1100, 400])
    for moved in (0, 1, 3, 5, 8):
        shift = 0.4 * np.outer(arms == "drug", np.arange(8) < moved)
        tables = [np.random.default_rng(seed).normal(shift) for seed in range(20)]
        studies = [cb.Study(table, arms, {"drug": "x0"}) for table in tables]
        yield {"Moved": moved} | {
            name: round(np.median([fit(s, score).treatments().no_effect for s in studies]), 2)
            for name, score in SCORES.items()
        }


def modest_effects(options):
    """How often 95% intervals cover a slope, in 300 runs of 1,000 rows with three confounders."""
    order = cb.Knowledge(tiers=[[f"z{k}" for k in range(8)], ["x"], ["y"]])
    for slope in (0.03, 0.06, 0.1, 0.2):
        covered = {name: [] for name in SCORES}
        for rng in map(np.random.default_rng, range(300)):
            data = pd.DataFrame(rng.normal(size=(1000, 8))).add_prefix("z")
            common = 0.3 * data.iloc[:, :3].sum(axis=1)
            data["x"] = rng.normal(common)
            data["y"] = rng.normal(common + slope * data.x)
            for name, score in SCORES.items():
                post = fit(data, score, knowledge=order)
                draws = cb.causal_effect(post, "x", "y", draws=1000, random_seed=rng)
                low, high = np.quantile(draws, [0.025, 0.975])
                covered[name].append(low <= slope <= high)
        yield {"Slope": slope} | {name: f"{np.mean(seen):.0%}" for name, seen in covered.items()}


def calibration(options):
    """Stated and observed shares of edges, and coverage; 1,000 studies, 15 rows a condition."""
    for standardised, treatments in itertools.product((True, False), (0, 3)):
        bins, covered = calibrate(
            1000, standardised=standardised, treatments=treatments, method="exact"
        )
        cells = {
            f"To {row.Index.right}": f"{row.predicted:.2f}, {row.observed:.2f}"
            for row in bins["edges"].itertuples()
        }
        label = {"Standardised prior": standardised, "Treatments": treatments}
        yield label | cells | {"90% intervals": f"{np.mean(covered):.0%}"}


def clean(options):
    """Mean expected SHD and CPU seconds on 20 simulations with 200 rows a condition."""
    for size, degree, treatments in [(6, 2, 0), (10, 2, 0), (10, 2, 4), (10, 4, 0), (16, 2, 0)]:
        row = {"Variables": size, "Degree": degree, "Treatments": treatments}
        sims = [
            cb.datasets.simulate(size, degree=degree, interventions=treatments, random_seed=seed)
            for seed in range(20)
        ]
        for name, score in SCORES.items():
            runs = [timed(lambda sim=sim, score=score: fit(sim.study(), score)) for sim in sims]
            errors = map(cb.metrics.expected_shd, (r.result for r in runs), (s.graph for s in sims))
            row[f"{name}: SHD"] = float(np.mean(list(errors)))
            row[f"{name}: seconds"] = float(np.median([run.cpu_seconds for run in runs]))
        yield row


if __name__ == "__main__":
    main(tight_links, broad_treatments, modest_effects, calibration, clean)
