"""The screen model: accuracy on two simulators and DREAM4, real screens, and cost."""

import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from harness import isolated, main, timed
from scipy.stats import mannwhitneyu
from screen_sets import SCREENS, papalexi
from screen_simulators import Size, kinetic_screen, write_large_screen

import causalbayes as cb
from causalbayes.errors import ConvergenceWarning

SURE = 0.95
SEEDS = range(200, 204)  # The constants were chosen on seeds below 10.
_LINEAR = partial(cb.datasets.simulate_screen, 200, guides=1, cells=175, controls=3000)
_HARD = {
    "programmes": 3,
    "saturating": True,
    "failed": 0.15,
    "off_target": 0.1,
    "guide_noise": 0.03,
}
SCENARIOS = {
    "plain": _LINEAR,
    "stress": partial(_LINEAR, programmes=3),
    "hard": partial(_LINEAR, **_HARD),
    "hard, 3 guides": partial(_LINEAR, **_HARD, guides=3, cells=60, batches=3),
    "knockouts": partial(_LINEAR, programmes=3, knockouts=True),
    "shallow": partial(_LINEAR, programmes=3, depth=0.4),
    "part": partial(
        cb.datasets.simulate_screen, 400, targets=160, guides=1, cells=175, programmes=3
    ),
    "kinetic": kinetic_screen,
}
SIZES = Size(1000, 1000, 100_000), Size(2000, 2000, 1_000_000), Size(5000, 8000, 500_000)


def fit(study):
    return cb.discover(study, threads=1, progressbar=False)


def ranking(scores, truth):
    """Return the AUROC and the average precision, over the pairs of two different genes."""
    others = truth.index.to_numpy()[:, None] != truth.columns.to_numpy()
    scores, truth = (
        scores.reindex_like(truth).fillna(0).to_numpy()[others],
        truth.to_numpy()[others],
    )
    hits = truth[np.argsort(-scores, kind="stable")]
    area = mannwhitneyu(scores[truth], scores[~truth]).statistic / (truth.sum() * (~truth).sum())
    return area, (np.cumsum(hits) / np.arange(1, len(hits) + 1))[hits].mean()


def simulations(options):
    """Simulated screens, four seeds each."""
    for name, simulate in SCENARIOS.items():
        runs = pd.DataFrame(_scored(simulate(random_seed=seed)) for seed in SEEDS)
        total, mean = runs.sum(), runs.mean()
        yield {
            "Scenario": name,
            "Average precision": f"{mean['precision']:.2f}",
            "The z score's": f"{mean['z_precision']:.2f}",
            "Sure edges": int(total["sure"]),
            "True": f"{total['true'] / total['sure']:.1%}",
            "Error of responses": f"{mean['error']:.2f}",
            "90% intervals cover": f"{total['covered'] / total['selected']:.0%}",
            "Settled": f"{int(total['converged'])} of {len(runs)}",
            "CPU s": f"{mean['seconds']:.1f}",
        }


def _scored(sim):
    study = sim.study()
    post, _, seconds = timed(lambda: fit(study))
    shifts, stated = study.screen.shifts, post.edge_probability.to_pandas()
    scores = pd.DataFrame(
        shifts.shift / np.sqrt(shifts.variance), study.conditions, study.variables
    )
    scores = scores.groupby(lambda label: label.split("_")[0]).mean().abs()
    linked, sure = sim.slopes.abs() > 0.05, stated.reindex_like(sim.slopes) > SURE
    table = post.responses()
    table["truth"] = (
        sim.response.stack().reindex(pd.MultiIndex.from_frame(table.iloc[:, :2])).to_numpy()
    )
    table = table[table["condition"].str.split("_").str[0] != table["variable"]]
    selected = table[table[["probability_rise", "probability_fall"]].max(axis="columns") > SURE]
    return {
        "precision": ranking(stated, linked)[1],
        "z_precision": ranking(scores, linked)[1],
        "sure": sure.sum(axis=None),
        "true": (sure & (sim.slopes != 0)).sum(axis=None),
        "error": ((table["response"] - table["truth"]) ** 2).sum() / (table["truth"] ** 2).sum(),
        "selected": len(selected),
        "covered": selected["truth"].between(selected["lower"], selected["upper"]).sum(),
        "converged": post.converged,
        "seconds": seconds,
    }


def dream4(options):
    """DREAM4, with one row a condition; means over the networks."""
    for name in "dream4_10", "dream4_100":
        rows, edges = (
            pd.read_csv(Path(options.data, name, f"{n}.csv")) for n in ("data", "reference_edges")
        )
        for kinds in ("ko",), ("ko", "kd"):
            runs = []
            for number, data in rows.groupby("network"):
                data = data[data["condition"].str.startswith((*kinds, "wildtype"))].drop(
                    columns="network"
                )
                targets = {label: label[3:] for label in data["condition"] if label != "wildtype"}
                post, _, seconds = timed(lambda d=data, t=targets: fit(cb.Study(d, "condition", t)))
                known, names = edges[edges["network"] == number], list(post.variables)
                truth = (
                    pd.crosstab(known["source"], known["target"]).reindex(
                        index=names, columns=names
                    )
                    > 0
                )
                lost = (
                    data[data["condition"].str.startswith("ko")]
                    .set_index("condition")
                    .rename(index=lambda label: label[3:])
                )
                stated = post.edge_probability.to_pandas()
                ranks = (
                    *ranking(stated, truth),
                    *ranking(((lost - lost.mean()) / lost.std()).abs(), truth),
                )
                runs.append(
                    [
                        *ranks,
                        seconds,
                        (stated > SURE).sum(axis=None),
                        (truth & (stated > SURE)).sum(axis=None),
                        post.converged,
                    ]
                )
            mean, total = np.mean(runs, axis=0), np.sum(runs, axis=0)
            yield {
                "Data": name,
                "Rows": " and ".join({"ko": "knockouts", "kd": "knock-downs"}[k] for k in kinds),
                "AUROC, average precision": f"{mean[0]:.3f}, {mean[1]:.3f}",
                "The z score's": f"{mean[2]:.3f}, {mean[3]:.3f}",
                "Sure edges, true": f"{total[5]:.0f}, {total[6]:.0f}",
                "Settled": f"{total[7]:.0f} of {len(runs)}",
                "CPU s": f"{mean[4]:.1f}",
            }


def nulls(options):
    """Real cells with nothing to find."""
    root, rng = Path(options.data), np.random.default_rng(0)
    screen = papalexi(root)
    controls = screen.cells[screen.cells["condition"] == "control"]
    genes, guides = controls.iloc[:, 4:].sum().nlargest(100).index, controls["guide"].unique()
    for kind in str, cb.Perfect:
        tops = []
        for _ in range(5):  # Six control guides pass for guides against well-expressed genes.
            aims = dict(
                zip(
                    rng.choice(guides, 6, False),
                    map(kind, rng.choice(genes, 6, False)),
                    strict=True,
                )
            )
            null = screen._replace(targets=aims)
            tops.append(fit(null.study(controls.assign(condition=controls["guide"]))))
        yield _null_row(
            f"papalexi299, control guides as {'bare names' if kind is str else 'knockouts'}", tops
        )
    for name, load in SCREENS.items():
        screen = load(root)
        labels = (rng.permutation(screen.cells["condition"]) for _ in range(5))
        fits = [fit(screen.study(screen.cells.assign(condition=dealt))) for dealt in labels]
        yield _null_row(f"{name}, shuffled labels", fits)


def _null_row(name, fits):
    stated = [post.edge_probability.to_numpy() for post in fits]
    sure, top = sum((x > SURE).sum() for x in stated), max(x.max() for x in stated)
    return {
        "Data": name,
        "Fits": len(fits),
        "Sure edges": sure,
        "Highest probability": f"{top:.2f}",
    }


def counting_noise(options):
    """A knock-down's effect on its child, as predicted over as observed; ten seeds."""
    for depth in 0.5, 3, 20:
        row = {"Counts a cell": depth}
        for name, scale in ("Raw counts", np.asarray), ("Their log1p", np.log1p):
            effects = np.mean([_child_effect(depth, scale, seed) for seed in range(10)], axis=0)
            row[name] = f"{effects[0] / effects[1]:.2f}"
        yield row


def _child_effect(depth, scale, seed):
    rng = np.random.default_rng(seed)
    guide = np.repeat(["control", "A_1", "A_2", "A_3"], [1500, 100, 100, 100])
    logs, treated = rng.normal(0, 0.5, (len(guide), 5)), guide != "control"
    logs[:, 0] -= 1.6 * treated
    logs[:, 1] += 0.8 * logs[:, 0]
    data = pd.DataFrame(scale(rng.poisson(depth * np.exp(logs))), columns=list("ABCDE"))
    post = fit(cb.Study(data, guide, dict.fromkeys(guide[treated], "A")))
    after, before = data[treated].mean(), data[~treated].mean()
    rows = cb.predict(post, do={"A": after["A"]}, variables="B", noise=False, random_seed=0)
    return float(rows.mean()) - before["B"], after["B"] - before["B"]


def cost(options, sizes=SIZES[:1]):
    """From a sparse .h5ad file to the table of edges, on all cores."""
    for size in sizes:
        with tempfile.TemporaryDirectory() as folder:
            truth = write_large_screen(path := Path(folder, "screen.h5ad"), size)
            (times, sweeps, sure), peak = isolated(_from_file, path)
            row = {name.capitalize(): f"{count:,}" for name, count in size._asdict().items()}
            row["File GB"] = path.stat().st_size / 1e9
        row |= dict(zip(["Reading s", "In all s", "CPU s"], times, strict=True))
        found = f"{len(sure):,}, {len(sure & truth):,}"
        yield row | {"Peak GB": peak / 1e3, "Sweeps": sweeps, "Sure edges, true": found}


def cost_large(options):
    """The same, for a million cells and for 5,000 targets. It writes files of up to 12 GB."""
    yield from cost(options, SIZES[1:])


def _from_file(path):
    import anndata

    fit(cb.datasets.simulate_screen(3, random_seed=0).study())
    wall, cpu = time.perf_counter(), time.process_time()
    adata = anndata.read_h5ad(path, backed="r")
    study = cb.Study.from_anndata(adata, "guide", control="non-targeting*", covariates="batch")
    reading = time.perf_counter() - wall
    post = cb.discover(study, progressbar=False)
    edges = post.edges()
    times = reading, time.perf_counter() - wall, time.process_time() - cpu
    sure = edges.loc[edges["probability"] > SURE, ["cause", "effect"]]
    sweeps = f"{post.fit.outcome.sweeps}{'' if post.converged else ', not settled'}"
    return times, sweeps, set(map(tuple, sure.to_numpy()))


if __name__ == "__main__":
    warnings.simplefilter("ignore", ConvergenceWarning)
    main(simulations, dream4, nulls, counting_noise, cost, cost_large)
