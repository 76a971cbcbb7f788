"""Accuracy and calibration where the model's assumptions fail, beside GIES."""

import numpy as np
from harness import main
from scenarios import SCENARIOS, draw_case

import causalbayes as cb

SEEDS = range(200, 220)
CHECKED = 8  # `check` refits many times, so it runs on fewer seeds.


def sure_arrows(fits):
    """Give the share of true ones among the arrows above 0.95."""
    return 100 * np.concatenate([truth[edges > 0.95] for edges, truth in fits]).mean()


def measure(scenario, rows, transform=None):
    errors, fits, warned = [], [], []
    for seed in SEEDS:
        case = draw_case(scenario, rows, seed)
        study = case.study(transform=transform)
        post = cb.discover(study, model="dag", threads=1)
        perfect = study.with_interventions({c: cb.Perfect(t) for c, t in case.targets.items()})
        greedy = [cb.gies(perfect, lambda_value=penalty) for penalty in (1.0, 2.0)]
        errors.append(
            [
                cb.metrics.expected_shd(fit, case.graph, count_hidden=False)
                for fit in (post, *greedy)
            ]
        )
        fits.append((post.edge_probability.values, case.truth))
        if len(warned) < CHECKED:
            report = cb.check(post, study, random_seed=seed, threads=1, progressbar=False)
            warned.append([found.check for found in report.findings if found.status == "warning"])
    ours, *theirs = np.mean(errors, axis=0)
    names, counts = np.unique([name for names in warned for name in names], return_counts=True)
    return {
        "scenario": scenario + (f", {transform}" if transform else ""),
        "expected SHD": ours,
        "GIES, better penalty": min(theirs),
        "true among arrows above 0.95, %": sure_arrows(fits),
        f"check warns, of {CHECKED}": sum(map(bool, warned)),
        "most often": str(names[counts.argmax()]) if len(names) else None,
    }


def table(rows):
    for scenario in SCENARIOS:
        yield measure(scenario, rows)
    yield measure("distorted readings", rows, "normal_scores")


def small(options):
    """50 rows a condition."""
    return table(50)


def large(options):
    """500 rows a condition."""
    return table(500)


if __name__ == "__main__":
    main(small, large)
