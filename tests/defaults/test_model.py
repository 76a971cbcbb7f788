"""The default model gives the right answer on tight links, broad treatments and modest effects."""

import numpy as np
import pandas as pd
import pytest
from prior_draws import assert_calibrated, calibrate
from scipy import stats

import causalbayes as cb

pytestmark = pytest.mark.filterwarnings("ignore::causalbayes.errors.ModelWarning")

SEEDS = range(3)
IN_ORDER = cb.Knowledge(tiers=[["x"], ["m"], ["y"]])


def interval(draws, level=0.95):
    return np.quantile(draws, [(1 - level) / 2, (1 + level) / 2])


def tight_chain(rng, noise, rows=300, drawn_m=None):
    x = rng.normal(size=rows)
    m = x + noise * rng.normal(size=rows) if drawn_m is None else drawn_m
    return pd.DataFrame({"x": x, "m": m, "y": m + noise * rng.normal(size=rows)})


def joined(post, first, second):
    edges = post.edge_probability
    return float(edges.sel(cause=first, effect=second) + edges.sel(cause=second, effect=first))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("noise", [0.05, 0.03])
def test_a_tight_chain_has_no_shortcut_and_its_full_effect(noise, seed):
    post = cb.discover(tight_chain(np.random.default_rng(seed), noise), knowledge=IN_ORDER)
    assert joined(post, "x", "y") < 0.2
    assert cb.causal_effect(post, "m", "y", random_seed=0).mean() == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("rows", [80, 300])
def test_a_hundred_ordinary_variables_do_not_outvote_a_tight_chain(rows, seed):
    others = cb.datasets.simulate(100, rows=rows, random_seed=seed).data.drop(columns="condition")
    data = tight_chain(np.random.default_rng(seed + 10), 0.03, rows).join(others)
    found = cb.order_search(data, knowledge=IN_ORDER, progressbar=False).dag
    assert found.matrix[:3, :3].tolist() == np.eye(3, k=1, dtype=bool).tolist()


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("design", ["target", "unknown", "mask", "no controls", "covariate"])
def test_a_tight_link_is_found_where_a_treatment_or_a_covariate_loosens_it(design, seed):
    rng = np.random.default_rng(seed)
    blocks = tight_chain(rng, 0.02), tight_chain(rng, 0.02, drawn_m=rng.normal(2, 1, 300))
    data, labels = pd.concat(blocks, ignore_index=True), np.repeat(["first", "set"], 300)
    depth = rng.normal(size=300)
    study = {
        "target": lambda: cb.Study(data, labels, {"set": "m"}),
        "unknown": lambda: cb.Study(data, labels, {"set": cb.Unknown()}),
        "mask": lambda: cb.Study.from_mask(data, pd.DataFrame({"m": labels == "set"})),
        "no controls": lambda: cb.Study(data, labels, {"first": "x", "set": "m"}),
        "covariate": lambda: cb.Study(
            blocks[0].assign(y=blocks[0].y + depth, depth=depth), covariates="depth"
        ),
    }[design]()
    post = cb.discover(study, knowledge=IN_ORDER, random_seed=0)
    assert joined(post, "x", "y") < 0.3
    rows = cb.predict(post, {"x": 1.0}, variables="m", random_seed=0)
    assert rows.median() == pytest.approx(1, abs=0.01)
    assert np.diff(interval(rows, 0.68)) / 2 == pytest.approx(0.02, rel=0.2)


@pytest.mark.parametrize("seed", SEEDS)
def test_equivalent_dags_tie_on_tight_links_and_evidence_compares_across_t(seed):
    data = tight_chain(np.random.default_rng(seed), 0.02)
    dags = [("x", "m"), ("m", "y")], [("m", "x"), ("m", "y")], [("y", "m"), ("m", "x")]
    scores = [cb.log_score(data, dag) for dag in dags]
    np.testing.assert_allclose(scores, scores[0], rtol=0, atol=1e-6)
    best = max(cb.log_score(data, dags[0], score=cb.BGe(t=t)) for t in 0.5 * 0.1 ** np.arange(6))
    assert scores[0] == pytest.approx(best, abs=3)


@pytest.mark.parametrize("seed", SEEDS)
def test_ordinary_data_keep_the_classical_score(seed):
    sim = cb.datasets.simulate(8, interventions=2, random_seed=seed)
    classical = cb.log_score(sim.study(), sim.graph, score=cb.BGe(t=0.5))
    assert cb.log_score(sim.study(), sim.graph) == classical


def trial(seed, moved, plates=0.0):
    """Eight outcomes, of which a drug moves some by 0.4 sd and a placebo none; four controls."""
    rng, arms = np.random.default_rng(seed), [*"abcd", "placebo", "drug"]
    values = rng.normal(size=(6, 400, 8)) + plates * rng.normal(size=(6, 1, 8))
    values[-1, :, :moved] += 0.4
    data = pd.DataFrame(np.vstack(values)).add_prefix("y")
    return data.assign(arm=np.repeat(arms, 400))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("moved", [5, 8])
def test_a_treatment_that_moves_many_outcomes_is_reported_to(moved, seed):
    data = trial(seed, moved).query("arm != 'placebo'").replace({"arm": dict.fromkeys("bcd", "a")})
    post = cb.discover(cb.Study(data, "arm", {"drug": "y0"}), random_seed=0)
    assert post.treatments().no_effect.item() < 0.01
    changed = post.mechanism_change.sel(condition="drug") > 0.9
    assert changed.values.tolist() == [True] * moved + [False] * (8 - moved)


@pytest.mark.parametrize("seed", SEEDS)
def test_controls_that_agree_leave_the_shift_to_the_drug_and_none_to_the_placebo(seed):
    study = cb.Study(trial(seed, 8), "arm", {"drug": "y0", "placebo": "y1"})
    change = cb.discover(study, random_seed=0).mechanism_change
    assert change.sel(condition="drug").min() > 0.9
    assert change.sel(condition="placebo").max() < 0.5


@pytest.mark.parametrize("seed", SEEDS)
def test_offsets_that_the_controls_show_are_no_treatments_doing(seed):
    study = cb.Study(trial(seed, 0, plates=0.3), "arm", {"drug": "y0", "placebo": "y1"})
    change = cb.discover(study, random_seed=0).mechanism_change
    assert change.max() < 0.9
    assert change.mean() < 0.05


@pytest.mark.parametrize("seed", SEEDS)
def test_a_shift_that_offsets_could_explain_is_reported_but_directs_no_edge(seed, tmp_path):
    data = trial(seed, 0).query("arm in ('a', 'drug')")
    data.loc[data.arm == "drug", "y1":"y7"] += 0.5
    data["y1"] += data.y0  # So y1 shifts, and its cause does not.
    fitted = cb.discover(cb.Study(data, "arm", {"drug": cb.Unknown()}), method="exact")
    fitted.save(tmp_path / "fit.nc")
    for post in fitted, cb.load(tmp_path / "fit.nc"):
        assert post.mechanism_change.sel(condition="drug", variable="y1") > 0.95
        assert not post.edges(0.2).identifiable.any()
        assert post.best_graph().undirected_edges == [("y0", "y1")]


def confounded(rng, rows=1000):
    common = rng.normal(size=(rows, 3))
    data = pd.DataFrame(common).add_prefix("z").assign(x=rng.normal(0.3 * common.sum(axis=1)))
    return data, rng.normal(0.3 * common.sum(axis=1))


@pytest.mark.parametrize("kind", ["total", "direct"])
@pytest.mark.parametrize("slope", [0.03, 0.06, 0.1])
def test_intervals_cover_a_modest_slope_as_regression_does(slope, kind):
    covered, widths = [], []
    for seed in range(40):
        data, rest = confounded(np.random.default_rng(seed))
        order = cb.Knowledge(tiers=[["z0", "z1", "z2"], ["x"], ["y"]])
        post = cb.discover(data.assign(y=slope * data.x + rest), knowledge=order)
        low, high = interval(cb.causal_effect(post, "x", "y", kind=kind, draws=1000, random_seed=0))
        covered.append(low <= slope <= high)
        widths.append(high - low)
    assert np.mean(covered) >= 0.9
    assert np.mean(widths) == pytest.approx(2 * 1.96 / np.sqrt(1000), rel=0.05)


@pytest.mark.parametrize(("first", "second", "shortcut"), [(0.06, 1.0, 0.0), (0.3, 0.3, 0.06)])
def test_intervals_cover_a_modest_effect_that_runs_through_a_mediator(first, second, shortcut):
    covered = []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=1000)
        m = rng.normal(first * x)
        data = pd.DataFrame({"x": x, "m": m, "y": rng.normal(second * m + shortcut * x)})
        post = cb.discover(data, knowledge=IN_ORDER)
        low, high = interval(cb.causal_effect(post, "x", "y", draws=1000, random_seed=0))
        covered.append(low <= first * second + shortcut <= high)
    assert np.mean(covered) >= 0.9


@pytest.mark.parametrize("seed", SEEDS)
def test_a_free_effect_ignores_what_treatments_did_and_keeps_the_chance_of_no_path(seed):
    done = {"up": [cb.Shift("x"), cb.Shift("y")], "set": cb.Perfect("y"), "far": cb.Shift("x")}
    graph = cb.Graph.from_edges([("x", "m")], variables=["x", "m", "y"])
    sim = cb.datasets.simulate(graph, rows=500, interventions=done, strength=5, random_seed=seed)
    post = cb.discover(sim.study(), random_seed=0)
    draws = cb.causal_effect(post, ["x", "m"], ["x", "y"], random_seed=0)
    free, backwards = draws.sel(cause="x", effect="y"), draws.sel(cause="m", effect="x")
    assert abs(free.mean()) < 3 * free.std()
    assert free.std() == pytest.approx(1500**-0.5, rel=0.2)
    assert free.probability_zero > 0.9
    assert cb.summarize(free).probability_zero.item() == pytest.approx(free.probability_zero)
    assert (backwards == 0).mean() > 0.95


def test_knowledge_rules_an_effect_out_and_a_large_one_keeps_its_precision():
    rng = np.random.default_rng(0)
    x, other = rng.normal(size=(2, 1000))
    m = rng.normal(x)
    data = pd.DataFrame({"x": x, "other": other, "m": m, "y": rng.normal(m + 5 * other)})
    order = cb.Knowledge(tiers=[["x"], ["other"], ["m"], ["y"]])
    draws = cb.causal_effect(cb.discover(data, knowledge=order), random_seed=0)
    assert not draws.sel(cause="other", effect="x").any()
    assert draws.sel(cause="x", effect="y").std() < 0.4 * np.sqrt(27 / 1000)


@pytest.mark.parametrize("seed", SEEDS)
def test_with_few_rows_a_slope_has_students_interval(seed):
    data = tight_chain(np.random.default_rng(seed), 1.0, rows=12)[["x", "m"]]
    post = cb.discover(data, knowledge=cb.Knowledge(required=[("x", "m")]))
    width = 2 * stats.t.ppf(0.95, 10) * stats.linregress(data.x, data.m).stderr
    draws = cb.causal_effect(post, "x", "m", draws=20_000, random_seed=0)
    assert 0.95 < np.diff(interval(draws, 0.9)) / width < 1.2  # The prior adds a little noise.


@pytest.mark.parametrize(("treatments", "options"), [(0, {}), (3, {"method": "exact"})])
def test_the_default_is_calibrated_on_standardised_data(treatments, options):
    bins, covered = calibrate(150, standardised=True, treatments=treatments, **options)
    assert_calibrated(bins["edges"])
    assert 0.87 < np.mean(covered) < 0.95
