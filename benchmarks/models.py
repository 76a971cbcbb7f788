"""The PyMC models: their results on the Sachs cells, and their speed against per-row models."""

import os
import tempfile
import warnings
from functools import partial
from itertools import pairwise
from unittest.mock import patch

import arviz as az
import numpy as np
import nutpie
import pymc as pm
import pytensor.tensor as pt
from harness import isolated, main, timed

import causalbayes as cb
from causalbayes.errors import ConvergenceWarning
from causalbayes.models.blueprint import blueprint_of

SACHS = cb.datasets.sachs()
CELLS = SACHS.data.iloc[:853, :11]
STANDARD = (CELLS - CELLS.mean()) / CELLS.std(ddof=0)
ORDER = ["pip3", "plc", "pip2", "pkc", "pka", "raf", "mek", "erk", "akt", "p38", "jnk"]
PERFECT = cb.Study(SACHS.data, "condition", {c: cb.Perfect(t) for c, t in SACHS.targets.items()})


def fit(builder, *arguments, random_seed=1, **options):
    model = builder(*arguments, **options)
    return cb.models.fit(model, random_seed=random_seed, progressbar=False)


def compare_pair(study, first, second, treated=None):
    conditions = treated and ["cd3_cd28", treated]
    return cb.models.compare_pair(
        study, first, second, conditions=conditions, random_seed=1, progressbar=False
    )


def per_row_horseshoe(allowed, penalty=None):
    """A non-centred horseshoe on a full masked matrix, and one Normal term for each cell."""
    rows, p = STANDARD.shape
    with pm.Model() as model:
        overall = pm.HalfCauchy("overall", 1) * 2 / (p - 3) / np.sqrt(rows)
        scale = overall * pm.HalfCauchy("local", 1, shape=(p, p))
        slab = pm.InverseGamma("slab", 2, 2)
        raw = pm.Normal("raw", shape=(p, p))
        weights = pm.Deterministic("W", allowed * raw * scale / pt.sqrt(1 + scale**2 / slab))
        if penalty:
            pm.Potential("acyclic", penalty * (p - pt.trace(pt.linalg.expm(weights**2))))
        values = STANDARD.to_numpy()
        pm.Normal("cells", values @ weights, pm.HalfNormal("sigma", 1, shape=p), observed=values)
    return model


def per_row_pair(cause, effect):
    """The LOO estimate of cause -> effect on the controls and b2camp, where pka is set."""
    data = SACHS.data[SACHS.data["condition"].isin(["cd3_cd28", "b2camp"])]
    treated = (data["condition"] == "b2camp").to_numpy(int)
    values = (data[ORDER] - CELLS.mean()) / CELLS.std(ddof=0)
    with pm.Model(coords={"cell": data.index}):
        pull = {cause: 0, effect: pm.Normal("slope") * values[cause].to_numpy()}
        for name in (cause, effect):
            is_set = treated * (name == "pka")
            mean = pm.Normal(f"level_{name}", 0, 2, shape=2)[treated] + (1 - is_set) * pull[name]
            sigma = pm.HalfNormal(f"sigma_{name}", 1, shape=2)[is_set]
            pm.Normal(name, mean, sigma, observed=values[name].to_numpy(), dims="cell")
        idata = pm.sample(chains=4, random_seed=1, quiet=True, compute_convergence_checks=False)
        pm.compute_log_likelihood(idata, progressbar=False)
    densities = idata["log_likelihood"]
    densities["both"] = densities[cause] + densities[effect]
    return az.loo(idata, var_name="both")


def speed(label, timing):
    health = cb.models.diagnostics(timing.result, "W")
    return {
        "Model": label,
        "Wall s": timing.seconds,
        "CPU s": timing.cpu_seconds,
        "Divergences": sum(health.divergences),
        "Least ESS": health.ess,
        "ESS per CPU s": health.ess / timing.cpu_seconds,
    }


def ours(label, builder, *arguments, repeats=1, **options):
    cb.models.fit(builder(*arguments, **options), draws=4, tune=1, chains=1)
    return speed(label, timed(partial(fit, builder, *arguments, **options), repeats=repeats))


def baseline(model, target_accept):
    compiled = nutpie.compile_pymc_model(model)
    settings = {"chains": 2, "seed": 1, "target_accept": target_accept, "progress_bar": False}
    return speed("Per-row model, two chains", timed(lambda: nutpie.sample(compiled, **settings)))


def results(options):
    """Results on the Sachs cells."""

    def verdict(comparison):
        return f"{comparison.preferred or 'tie'}: {comparison.difference:.1f} ± {comparison.se:.1f}"

    def row(analysis, result):
        return {"Analysis": analysis, "Result": result}

    tie = compare_pair(STANDARD, "pka", "erk")
    yield row("pka and erk, observed", verdict(tie))
    for name, model in tie.models.items():
        forced, settings = cb.models.do(model, {"pka": 2}), {"random_seed": 1, "progressbar": False}
        draws = pm.sample_posterior_predictive(
            tie.fits[name], forced, var_names=["erk"], **settings
        )
        mean = float(draws["posterior_predictive/erk"].mean())
        yield row(f"erk under do(pka = 2), {name}", f"{mean:+.2f}")
    yield row("b2camp sets pka", verdict(compare_pair(PERFECT, "pka", "erk", "b2camp")))
    yield row("u0126 sets mek", verdict(compare_pair(PERFECT, "raf", "mek", "cd3_cd28+u0126")))
    blocked = PERFECT.with_interventions({"cd3_cd28+u0126": cb.Activity("mek", blocked=True)})
    yield row("u0126 blocks mek", verdict(compare_pair(blocked, "raf", "mek", "cd3_cd28+u0126")))

    orders = {"consensus": ORDER, "reversed": ORDER[::-1]}
    fits = {name: fit(cb.models.ordered, CELLS, order) for name, order in orders.items()}
    for name, idata in fits.items():
        yield row(f"Edges, {name} order", int((cb.models.edge_probability(idata) > 0.5).sum()))
    yield row("The two orders", verdict(cb.models.compare(fits)))
    for settings in (
        {"penalty": 100, "jacobian": False},
        {"penalty": 100},
        {"penalty": 1e5, "jacobian": False},
        {"penalty": 1e5, "jacobian": False, "shared_sigma": True},
    ):
        found = cb.models.chain_graphs(fit(cb.models.notears, CELLS, **settings), CELLS)
        table = found.table
        yield row(
            "NOTEARS, " + ", ".join(f"{name}={value}" for name, value in settings.items()),
            f"{len(set(found.graphs))} distinct, R-hat {found.r_hat:.2f}, "
            f"{table['two_cycles'].max()} two-cycles, h {table['h'].mean():.3f}, "
            f"rising {table['rising'].min():.2f} to {table['rising'].max():.2f}",
        )


def fixed_order(options):
    """Fixed order."""
    place = np.array([ORDER.index(name) for name in STANDARD])
    yield baseline(per_row_horseshoe(place[:, None] < place), 0.99)
    studies = {
        "853 cells": CELLS,
        "7,466 cells, pooled": SACHS.data[ORDER],
        "7,466 cells, seven perfect interventions": PERFECT,
        "7,466 cells, seven bare targets": PERFECT.with_interventions(SACHS.targets),
    }
    for label, study in studies.items():
        yield ours(label, cb.models.ordered, study, ORDER, repeats=2)
    for p, rows in [(20, 10), (30, 1000)]:
        sim = cb.datasets.simulate(p, rows=rows, random_seed=7)
        order = sim.graph.topological_order()
        yield ours(f"{p} variables, {rows:,} rows", cb.models.ordered, sim.study(), order)


def divergences(options):
    """Fixed order on 853 cells, over ten seeds."""
    for label, order in {"consensus": ORDER, "reversed": ORDER[::-1]}.items():
        fits = (fit(cb.models.ordered, CELLS, order, random_seed=seed) for seed in range(10))
        healths = [cb.models.diagnostics(idata, "W") for idata in fits]
        yield {
            "Order": label,
            "Divergences in 40,000 draws": sum(sum(health.divergences) for health in healths),
            "Least ESS": min(health.ess for health in healths),
        }


def notears(options):
    """NOTEARS at a penalty of 100, without the Jacobian."""
    yield baseline(per_row_horseshoe(1 - np.eye(11), 100), 0.95)
    yield ours("853 cells", cb.models.notears, CELLS, 100, jacobian=False)


def pairs(options):
    """Both directions of pka and erk on 1,560 cells, with LOO."""
    calls = {
        "Per-row models and `az.loo`": lambda: (
            per_row_pair("pka", "erk"),
            per_row_pair("erk", "pka"),
        ),
        "`compare_pair`": lambda: compare_pair(PERFECT, "pka", "erk", "b2camp"),
    }
    for label, call in calls.items():
        timing = timed(call, warm_up=True)
        yield {"Method": label, "Wall s": timing.seconds, "CPU s": timing.cpu_seconds}


def generative(options):
    """The 20-edge graph on all 7,466 cells."""
    graph = SACHS.references["cmu20"]
    yield ours("Normal noise", cb.models.dag, PERFECT, graph)
    yield ours("Student-t noise", cb.models.dag, PERFECT, graph, noise="student")
    yield ours(
        "Shifts", cb.models.dag, PERFECT.with_interventions(SACHS.targets), graph, shifts=True
    )


def first_fits(kind):
    """Time a fit that is the first of its process, and then one of another shape."""
    warnings.simplefilter("ignore", ConvergenceWarning)

    def call(names):
        arguments = {"pair": names[:2], "ordered": [names], "notears": []}[kind]
        return timed(partial(fit, getattr(cb.models, kind), CELLS[names], *arguments)).seconds

    return call(ORDER), call(ORDER[1:])


def compilation(options):
    """Wall seconds of a first fit on 853 cells, compilation included."""
    for kind in ("pair", "ordered", "notears"):
        with tempfile.TemporaryDirectory() as folder:
            caches = {"PYTENSOR_FLAGS": f"base_compiledir={folder}", "NUMBA_CACHE_DIR": folder}
            with patch.dict(os.environ, caches):
                (cold, _), _ = isolated(first_fits, kind)
                (cached, second), _ = isolated(first_fits, kind)
        yield {
            "Model": kind,
            "Empty caches": cold,
            "New process": cached,
            "Same process, another shape": second,
        }


def start_ups(kind, by_nutpie):
    """CPU seconds to build, compile and start: first in a process, and then for another shape."""
    warnings.simplefilter("ignore", ConvergenceWarning)
    build, settings = getattr(cb.models, kind), {"draws": 4, "tune": 1, "chains": 1}

    def call(names):
        chain = list(pairwise(names))
        arguments = {"pair": names[:2], "ordered": [names], "notears": [], "dag": [chain]}[kind]
        model = build(CELLS[names], *arguments)
        if not by_nutpie:
            return cb.models.fit(model, progressbar=False, **settings)
        blueprint = blueprint_of(model)
        with pm.Model(coords=blueprint.coords, check_bounds=False) as same:
            blueprint.define({k: pt.constant(v.copy()) for k, v in blueprint.arrays.items()})
        return nutpie.sample(nutpie.compile_pymc_model(same), progress_bar=False, **settings)

    return [timed(partial(call, names)).cpu_seconds for names in (ORDER, ORDER[1:])]


def nutpie_compiler(options):
    """CPU seconds before sampling starts, with warm disk caches."""
    for kind in ("pair", "ordered", "notears", "dag"):
        row = {"Model": kind}
        for label, by_nutpie in {"`fit`": False, "nutpie's compiler": True}.items():
            isolated(start_ups, kind, by_nutpie)
            (row[f"{label}, first"], row[f"{label}, later"]), _ = isolated(
                start_ups, kind, by_nutpie
            )
        yield row


if __name__ == "__main__":
    warnings.simplefilter("ignore", ConvergenceWarning)
    main(
        results, fixed_order, divergences, notears, pairs, generative, compilation, nutpie_compiler
    )
