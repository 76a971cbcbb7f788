"""The defaults on odd scales, curves, mixed tables and gaps, on simulations."""

import sys
import warnings
from pathlib import Path

import numpy as np
from harness import main, timed

import causalbayes as cb
from causalbayes.errors import ConvergenceWarning

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from worlds import World

FIRST_SEED = 500  # The design was settled on seeds below 20.
TRAITS = (
    "distorted", "saturating", "skewed", "U", "coarse readings", "levels as causes",
    "0.2 missing", "0.4 missing", "2 unmeasured",
)  # fmt: skip

warnings.simplefilter("ignore", ConvergenceWarning)


def worlds(traits, count, **design):
    """Alternate between 100 and 500 rows a condition."""
    return [
        World(traits, FIRST_SEED + k, **{"rows": (100, 500)[k % 2]} | design) for k in range(count)
    ]


def accuracy(cases, model, **options):
    runs = [
        timed(lambda w=w: cb.discover(w.study(**options), model=model, threads=1)) for w in cases
    ]
    edge, true = (
        np.array([r.result.edge_probability for r in runs]),
        np.array([w.arrows for w in cases]),
    )
    sure = edge > 0.95
    return {
        "sure and right": f"{true[sure].sum()} of {sure.sum()}",
        "%": 100 * true[sure].mean(),
        "true arrows that are sure, %": 100 * sure[true].mean(),
        "expected SHD": ((1 - edge) * true + edge * ~(true | true.mT)).sum() / len(cases),
        "median CPU s": np.median([run.cpu_seconds for run in runs]),
    }


def default(options):
    """Eight variables and six treatments, at the defaults; 12 graphs."""
    for traits in *TRAITS, "either", "either+hidden":
        yield {"table": traits} | accuracy(worlds(traits, 12), "auto")


def dag(options):
    """The same under the DAG model, beside transform=None; 20 graphs."""
    for traits in ("plain", *TRAITS):
        cases = worlds(traits, 20)
        plain = accuracy(cases, "dag", transform=None)
        beside = {f"{name}, None": plain[name] for name in ("%", "expected SHD")}
        yield {"table": traits} | accuracy(cases, "dag") | beside


def gaps(options):
    """With 20% of cells missing: total effects, and a second run of the chain; 12 graphs."""
    for treatments in 0, 6:
        covered, differences = [], []
        for world in worlds("0.2 missing", 12, treatments=treatments):
            post, truth = cb.discover(study := world.study(), threads=1), world.total_effects
            low, high = np.quantile(cb.causal_effect(post, random_seed=0), [0.05, 0.95], axis=0)
            real = (abs(truth) > 1e-9) & ~np.eye(len(truth), dtype=bool)
            covered += [*((low <= truth) & (truth <= high))[real]]
            # The chain's seed is fixed, so only another order of the rows makes it differ.
            again = cb.discover(study.take(np.arange(study.counts.sum())[::-1]), random_seed=1)
            differences.append(float(abs(post.edge_probability - again.edge_probability).max()))
        yield {
            "treatments": treatments,
            "90% intervals cover, %": 100 * np.mean(covered),
            "largest gap between runs: median": np.median(differences),
            "worst": max(differences),
        }


def speed(options):
    """CPU seconds from a table to a DAG fit, on one thread."""
    for traits, size, treatments, rows in [
        ("plain", 8, 0, 500), ("plain", 8, 6, 500), ("plain", 12, 0, 20_000),
        ("plain", 40, 0, 1000), ("0.2 missing", 8, 0, 500), ("0.1 missing", 100, 0, 2000),
    ]:  # fmt: skip
        world, repeats = World(traits, FIRST_SEED, size, treatments, rows), 9 if size < 20 else 1
        row = {"table": traits, "variables": size, "treatments": treatments, "rows each": rows}
        for transform in ("auto", None)[: 1 + (traits == "plain")]:

            def fit(world=world, transform=transform):
                return cb.discover(world.study(transform=transform), model="dag", threads=1)

            row[f"transform={transform!r}"] = timed(
                fit, repeats=repeats, warm_up=size < 50
            ).cpu_seconds
        yield row | {"transform=None": row.get("transform=None")}


if __name__ == "__main__":
    main(default, dag, gaps, speed)
