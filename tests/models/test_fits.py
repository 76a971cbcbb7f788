"""Fits of simulated data, whose answers are known."""

import pickle
from unittest.mock import Mock

import arviz as az
import cloudpickle
import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
import xarray as xr
from scipy import stats

import causalbayes as cb
from causalbayes.errors import InputError, UnavailableError
from causalbayes.models import compiled, pointwise
from causalbayes.models.blueprint import blueprint_of

pytestmark = pytest.mark.filterwarnings("error::causalbayes.errors.ConvergenceWarning")
UNCOMPILED = {"progressbar": False, "random_seed": 1, "compile_kwargs": {"mode": "FAST_COMPILE"}}


def fit(model, **options):
    return cb.models.fit(
        model, **{"draws": 400, "chains": 2, "cores": 1, "random_seed": 1} | options
    )


def mean(idata, name):
    return idata["posterior"][name].mean(("chain", "draw"))


def assert_covers(idata, name, truth):
    draws = idata["posterior"][name]
    assert (abs(mean(idata, name) - truth) <= 4 * draws.std(("chain", "draw"))).all()


@pytest.fixture(scope="module")
def plain(chain):
    sim = cb.datasets.simulate(chain, rows=300, random_seed=2)
    return sim.data[["a", "b", "c"]], sim.weights


@pytest.fixture(scope="module")
def fitted(plain, chain):
    return fit(cb.models.dag(plain[0], chain))


@pytest.mark.parametrize("intercepts", ["auto", "shared"])
@pytest.mark.parametrize("kind", ["dag", "ordered", "notears"])
def test_known_weights_are_recovered_under_every_kind(every_kind, chain, kind, intercepts):
    study, order = every_kind.study(declared=True), chain.topological_order()
    if kind == "notears":
        model = cb.models.notears(study, start=chain, intercepts=intercepts)
    else:
        model = getattr(cb.models, kind)(
            study, chain if kind == "dag" else order, intercepts=intercepts
        )
    idata, truth = fit(model), every_kind.weights
    assert abs(mean(idata, "W") - truth).max() < 0.07
    assert ((cb.models.edge_probability(idata) > 0.5) == chain.adjacency).all()
    halved = mean(idata, "term_slope").sel(term=["a -> b | activity", "b -> c | soft"])
    np.testing.assert_allclose(halved, np.diag(truth, 1) / 2, atol=0.2)
    noise = xr.ones_like(mean(idata, "condition_sigma"))
    noise.loc["soft", "c"] = 2
    assert_covers(idata, "condition_sigma", noise)


def test_a_sparse_graph_is_recovered_in_its_order():
    sim = cb.datasets.simulate(12, rows=500, random_seed=3)
    idata = fit(cb.models.ordered(sim.study(declared=True), sim.graph.topological_order()))
    assert abs(mean(idata, "W") - sim.weights).max() < 0.15
    assert ((cb.models.edge_probability(idata) > 0.5) == sim.graph.adjacency).all()


@pytest.mark.parametrize("p", [1, 2, 3])
def test_the_smallest_orders_work(plain, p):
    data, weights = plain[0].iloc[:, :p], plain[1][:p, :p]
    assert abs(mean(fit(cb.models.ordered(data, data.columns)), "W") - weights).max() < 0.15


def test_fewer_rows_than_variables_give_no_edge_and_honest_noise():
    noise = cb.Study(np.random.default_rng(1).normal(size=(8, 14)))
    idata = fit(cb.models.ordered(noise, noise.variables))
    assert cb.models.edge_probability(idata).max() < 0.8
    assert mean(idata, "sigma").min() > 0.3


def test_knowledge_excludes_frees_and_weighs_edges():
    data = pd.DataFrame(np.random.default_rng(1).normal(size=(30, 4)), columns=list("abcd"))
    knowledge = cb.Knowledge(
        forbidden=[("a", "b")], required=[("a", "c")], beliefs={("a", "d"): 0.001}
    )
    free, bound = (
        fit(cb.models.ordered(data, list("abcd"), knowledge=k))["posterior/W"].std(
            ("chain", "draw")
        )
        for k in (None, knowledge)
    )
    assert bound.loc["a", "b"] == 0
    assert bound.loc["a", "c"] > 1.3 * free.loc["a", "c"]
    assert bound.loc["a", "d"] < free.loc["a", "d"] / 3


@pytest.mark.parametrize("factor", [1000.0, 1e160, 1e-160])
def test_units_change_only_the_weights(plain, factor):
    data, order = plain[0], ["a", "b", "c"]
    rescaled = data.assign(b=(data["b"] + 1000) * factor)
    first, second = (fit(cb.models.ordered(table, order)) for table in (data, rescaled))
    ratio = mean(second, "W") / mean(first, "W")
    assert (ratio.loc["a", "b"] / factor, ratio.loc["b", "c"] * factor) == pytest.approx(
        (1, 1), 0.02
    )
    assert abs(cb.models.edge_probability(first) - cb.models.edge_probability(second)).max() < 0.05
    gap = cb.models.loo(first).elpd - cb.models.loo(second).elpd
    assert gap == pytest.approx(300 * np.log(factor), abs=1)


@pytest.mark.parametrize("kind", ["normal", "student", "required", "shrunk"])
def test_causes_that_nearly_cancel_keep_their_large_slopes(kind):
    a, gap, noise = np.random.default_rng(1).normal(size=(3, 300))
    data = pd.DataFrame({"a": a, "b": a + gap / 100, "c": gap + noise / 10})
    edges = [("a", "b"), ("a", "c"), ("b", "c")]
    if kind in ("normal", "student"):
        model = cb.models.dag(data, edges, noise=kind)
    else:
        knowledge = cb.Knowledge(required=edges if kind == "required" else [])
        model = cb.models.ordered(data, list(data), knowledge=knowledge)
    np.testing.assert_allclose(mean(fit(model), "term_slope"), [1, -100, 100], rtol=0.03)


def test_a_covariate_removes_a_confounded_edge():
    depth, x, y = np.random.default_rng(1).normal(size=(3, 400))
    data = pd.DataFrame({"x": x + depth, "y": y + depth, "depth": 50 * depth})
    idata = fit(cb.models.pair(cb.Study(data, covariates="depth"), "x", "y"))
    assert_covers(idata, "term_slope", [0.02, 0, 0.02])


def test_a_knockout_to_a_constant_orients_the_pair(plain):
    data, rng = plain[0][["a", "b"]].copy(), np.random.default_rng(1)
    mask = pd.DataFrame({"b": rng.random(300) < 0.3})
    data.loc[mask["b"], "b"] = 0.0
    result = cb.models.compare_pair(
        cb.Study.from_mask(data, mask), "b", "a", draws=300, random_seed=1
    )
    assert result.preferred == "a -> b"
    assert_covers(result.fits["a -> b"].sel(cause="a", effect="b"), "W", plain[1].loc["a", "b"])


def test_a_shift_orients_a_pair_only_with_shared_intercepts():
    graph = cb.Graph.from_edges([("a", "b")])
    study = cb.datasets.simulate(graph, interventions={"up": cb.Shift("b")}, random_seed=1).study(
        declared=True
    )
    for intercepts, winner in {"shared": "a -> b", "per_condition": None}.items():
        result = cb.models.compare_pair(study, "a", "b", intercepts=intercepts, random_seed=1)
        assert result.preferred == winner


def test_a_bare_target_that_did_nothing_orients_nothing(plain):
    study = cb.Study(plain[0], ["control", "drug"] * 150, {"drug": "b"})
    assert cb.models.compare_pair(study, "a", "b", draws=300, random_seed=1).preferred is None


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("kind", ["dag", "ordered"])
def test_a_dose_panel_gives_the_slopes_that_discover_gives(chain, kind, seed):
    # The readings are noisy, so the slopes within conditions are about half of the true ones.
    rng, doses = np.random.default_rng(seed), [-0.1, -0.5, -1.5, -2.0]
    shifts = {"control": np.zeros(3)}
    shifts |= {f"{v} {dose}": dose * np.eye(3)[j] for j, v in enumerate("abc") for dose in doses}
    labels = np.repeat(list(shifts), 4)
    inputs = np.array([shifts[label] for label in labels]) + rng.normal(0, 0.15, (len(labels), 3))
    values = inputs @ np.linalg.inv(np.eye(3) - 0.9 * np.eye(3, k=1))
    data = pd.DataFrame(values + rng.normal(0, 0.15, values.shape), columns=list("abc"))
    study = cb.Study(data, labels, {label: label[0] for label in list(shifts)[1:]})
    model = getattr(cb.models, kind)(study, chain if kind == "dag" else list("abc"))
    slope = float(mean(fit(model), "W").loc["a", "b"])
    post = cb.discover(study, knowledge=cb.Knowledge(required=chain.directed_edges))
    assert slope == pytest.approx(0.9, abs=0.17)
    effect = cb.causal_effect(post, "a", "b", random_seed=1)
    assert slope == pytest.approx(float(effect.mean()), abs=0.1)


@pytest.mark.parametrize("seed", range(3))
def test_the_data_decide_what_a_bare_target_means(chain, seed):
    truth = {"set": cb.Perfect("b"), "shift": cb.Shift("b"), "soft": cb.Soft("b")}
    data = cb.datasets.simulate(chain, rows=400, interventions=truth, random_seed=seed).data
    data["condition"] = data["condition"].astype(str)
    data.loc[data.index[data["condition"] == "control"][::2], "condition"] = "idle"
    bare, declared = (
        blueprint_of(cb.models.dag(cb.Study(data, "condition", kinds), chain, intercepts=how))
        for kinds, how in [(dict.fromkeys([*truth, "idle"], "b"), "auto"), (truth, "shared")]
    )
    assert bare.coords["term"] == declared.coords["term"]
    for name in ("intercept_of", "noise_of"):
        np.testing.assert_array_equal(bare.arrays[name], declared.arrays[name])


@pytest.mark.parametrize("seed", range(3))
def test_batch_effects_do_not_pose_as_a_cause(seed):
    rng, batch = np.random.default_rng(seed), np.repeat(np.arange(8), 40)
    values = rng.normal(size=(320, 2)) + rng.normal(size=(8, 1))[batch]
    study = cb.Study(pd.DataFrame(values, columns=["a", "b"]), batch.astype(str))
    assert_covers(fit(cb.models.pair(study, "a", "b")), "term_slope", 0)


def test_student_noise_finds_the_tails_and_predicts_better(chain):
    sim = cb.datasets.simulate(chain, rows=600, noise="student", random_seed=1)
    fits = {
        n: fit(cb.models.dag(sim.study(declared=True), chain, noise=n))
        for n in ("normal", "student")
    }
    assert_covers(fits["student"], "W", sim.weights)
    assert_covers(fits["student"], "tail_df", 3)
    assert cb.models.compare(fits).preferred == "student"


def test_shifts_name_what_each_treatment_changed(chain):
    truth = {"up": cb.Shift("a"), "soft": cb.Soft("a"), "late": cb.Shift("c")}
    data = cb.datasets.simulate(chain, rows=400, interventions=truth, random_seed=1).data[::-1]
    study = cb.Study(data, "condition", dict.fromkeys(truth, cb.Unknown()))
    idata = fit(cb.models.dag(study, chain, shifts=True))
    table = cb.models.changes(idata).set_index(["condition", "variable"])
    changed = [(name, kind.target) for name, kind in truth.items()]
    assert table.loc[changed, "probability"].min() > 0.99
    assert table.drop(changed)["probability"].max() < 0.01
    np.testing.assert_allclose(table.loc[changed, "noise_ratio"], [1, 2, 1], rtol=0.15)
    assert_covers(idata.sel(treated="late"), "condition_shift", [0, 0, 2])
    usual = mean(idata, "condition_sigma").sel(condition="control")
    np.testing.assert_allclose(mean(idata, "sigma"), usual)


@pytest.mark.parametrize(
    "names", [("a", "b", "c"), ("p44/42", "W", "effect"), ("x::", "a__", "<b>")]
)
def test_do_carries_through_a_mediator_under_any_names(plain, names):
    data, (a, b, c) = plain[0].set_axis(names, axis=1), names
    model = cb.models.dag(data, [(a, b), (b, c)])
    idata, node = fit(model, draws=200), cb.models.node_names(names)[c]
    low, high = (
        pm.sample_posterior_predictive(
            idata, cb.models.do(model, {a: value}), var_names=[node], **UNCOMPILED
        )["posterior_predictive"][node].mean()
        for value in (0, 1)
    )
    slopes = mean(idata, "W")
    assert float(high - low) == pytest.approx(float(slopes.loc[a, b] * slopes.loc[b, c]), abs=0.01)
    assert len(model.observed_RVs) == 3


def test_an_extended_model_is_sampled_as_it_stands(plain):
    with cb.models.ordered(plain[0], ["a", "b", "c"]) as model:
        pm.Normal("assay", model["W"][0, 2], 0.01, observed=0.1)
    idata = fit(model, progressbar=False)
    assert float(mean(idata, "W").loc["a", "c"]) == pytest.approx(0.1, abs=0.01)
    assert np.isfinite(cb.models.loo(idata).elpd)
    assert "log_likelihood" not in idata.children  # It would leave out the assay.


def test_pymc_finds_the_same_posterior_in_the_plain_model(every_kind, chain):
    study = every_kind.study(declared=True).take(np.arange(0, 2400, 30))
    model = cb.models.dag(study, chain)
    fast, slow = (
        fit(model, draws=2000),
        pm.sample(2000, chains=2, model=model, random_seed=1, quiet=True),
    )
    assert set(fast["posterior"]) == set(slow["posterior"])
    for group in ("constant_data", "observed_data"):
        assert fast[group].to_dataset().equals(slow[group].to_dataset())
    for name in ("term_slope", "condition_intercept", "condition_sigma"):
        ours, theirs = (idata["posterior"][name].std(("chain", "draw")) for idata in (fast, slow))
        assert (abs(mean(fast, name) - mean(slow, name)) < 0.15 * ours).all()
        np.testing.assert_allclose(ours, theirs, rtol=0.12)
    assert cb.models.compare({"fast": fast, "slow": slow}).difference < 1


def test_other_shapes_and_penalties_reuse_the_compilation(plain):
    fit(cb.models.notears(plain[0], start=["a", "b", "c"]))
    before = compiled._compile.cache_info()
    model = cb.models.notears(plain[0][["a", "b"]], jacobian=False)
    pm.set_data({"penalty": 1.0}, model)
    assert mean(fit(model), "h") > 0.01
    after = compiled._compile.cache_info()
    assert (after.hits, after.misses) == (before.hits + 1, before.misses)


def test_any_other_change_forgoes_the_stored_form(plain, chain):
    model = cb.models.dag(plain[0], chain)
    assert blueprint_of(pickle.loads(cloudpickle.dumps(model))) is not None
    assert blueprint_of(cb.models.do(model, {"a": 1})) is None
    model.set_initval(model["sigma_standard"], np.ones(3))
    assert blueprint_of(model) is None


def test_a_seed_fixes_the_draws_on_any_number_of_cores(plain, chain, fitted):
    model = cb.models.dag(plain[0], chain)
    assert fit(model, cores=2)["posterior/W"].equals(fitted["posterior/W"])
    assert not fit(model, random_seed=2)["posterior/W"].equals(fitted["posterior/W"])


def test_fits_of_different_rows_are_not_compared(plain, chain, fitted):
    other = fit(cb.models.dag(plain[0] * 2, chain))
    with pytest.raises(InputError, match="different rows"):
        cb.models.compare({"first": fitted, "doubled": other})


def test_arviz_accepts_the_results_and_they_survive_a_file(fitted, tmp_path):
    ours, theirs = cb.models.loo(fitted), az.loo(fitted)
    assert (ours.elpd, ours.se, ours.p) == pytest.approx(
        (theirs.elpd, theirs.se, theirs.p), abs=0.02
    )
    assert list(az.compare({"ours": ours, "theirs": fitted}).columns).count("elpd") == 1
    health = cb.models.diagnostics(fitted, "sigma")
    assert health.r_hat == pytest.approx(
        float(az.rhat(fitted, var_names="sigma")["sigma"].max()), abs=1e-3
    )
    assert health.ess == round(float(az.ess(fitted, var_names="sigma")["sigma"].min()))
    fitted.to_netcdf(tmp_path / "fit.nc")
    loaded = xr.load_datatree(tmp_path / "fit.nc")
    assert cb.models.loo(loaded).elpd == ours.elpd
    assert loaded["log_likelihood"].equals(fitted["log_likelihood"])
    assert cb.models.diagnostics(loaded).divergences == (0, 0)


def test_loo_smooths_few_rows_and_gives_arviz_values_for_all(cells, monkeypatch):
    idata = cb.models.fit(cb.models.pair(cells, "pka", "erk"), random_seed=1, progressbar=False)
    smooth = Mock(wraps=pointwise.array_stats.loo)
    with monkeypatch.context() as patch:
        patch.setattr(pointwise.array_stats, "loo", smooth)
        ours = cb.models.compare({"one": idata, "same": idata}).loo["one"]
    assert 0 < sum(len(call.args[0]) for call in smooth.call_args_list) < 0.1 * len(cells)
    relative = pointwise.efficiency(idata["posterior"].to_dataset())
    theirs = az.loo(idata, pointwise=True, reff=relative)
    np.testing.assert_allclose(ours.elpd_i, theirs.elpd_i, atol=1e-3)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(ours)).pareto_k, theirs.pareto_k)
    assert ours.p == pytest.approx(theirs.p, abs=0.02)


def test_a_fit_computes_no_density_until_one_is_read(plain, chain, monkeypatch):
    densities = Mock(wraps=pointwise._densities)
    monkeypatch.setattr(pointwise, "_densities", densities)
    idata = fit(cb.models.dag(plain[0], chain))
    assert "joint" in repr(idata.isel(draw=slice(10)))
    assert not densities.called
    az.loo(idata)
    assert densities.call_count == 1


def test_densities_are_pymcs_and_left_out_when_large(plain, chain, fitted, monkeypatch):
    model, part = cb.models.dag(plain[0], chain), fitted.isel(draw=slice(20))
    ours = part["log_likelihood"].to_dataset()
    options = {"progressbar": False, "compile_kwargs": {"mode": "FAST_COMPILE"}}
    by_node = pm.compute_log_likelihood(part, model=model, extend_inferencedata=False, **options)
    for node in "abc":
        np.testing.assert_allclose(ours[node], by_node[node])
    np.testing.assert_allclose(ours["joint"], sum(by_node.data_vars.values()))
    size = fitted["log_likelihood/joint"].nbytes
    monkeypatch.setattr(pointwise, "_MOST_BYTES_UNASKED", size)
    assert "a" not in fit(model)["log_likelihood"].coords
    monkeypatch.setattr(pointwise, "_MOST_BYTES_UNASKED", size - 1)
    assert "log_likelihood" not in fit(model).children


def test_loo_pit_takes_a_fit_as_it_is(plain):
    data = plain[0].head(60)
    model = cb.models.pair(data, "a", "b")
    idata = fit(model)
    pm.sample_posterior_predictive(idata, model, extend_inferencedata=True, **UNCOMPILED)
    pit = az.loo_pit(idata)
    for node in "ab":
        np.testing.assert_allclose(pit[node], stats.norm.cdf(stats.zscore(data[node])), atol=0.1)


@pytest.mark.parametrize("name", ["W", "W_standard", "sigma"])
def test_do_on_a_reported_parameter_reaches_the_nodes(plain, chain, fitted, name):
    model = cb.models.do(cb.models.dag(plain[0], chain), {"a": 3.0})
    idata, value = fitted.isel(draw=slice(20)), np.full(3, 9.0)
    if name != "sigma":
        value = np.array([[0, 0, 0], [0, 0, 0.5], [0, 0, 0]])
    b = pm.sample_posterior_predictive(
        idata, pm.do(model, {name: value}), var_names=["b"], **UNCOMPILED
    )["posterior_predictive/b"]
    if name == "sigma":
        assert float(b.std()) == pytest.approx(9, rel=0.05)
    else:
        intercept = mean(idata, "condition_intercept").sel(effect="b").item()
        assert float(b.mean()) == pytest.approx(intercept, abs=0.05)


def test_do_on_w_cannot_add_an_edge(plain, chain, fitted):
    model = pm.do(cb.models.dag(plain[0], chain), {"W": np.eye(3, k=2)})
    with pytest.raises(InputError, match="no edge"):
        pm.sample_posterior_predictive(fitted, model, var_names=["c"], **UNCOMPILED)


def test_single_precision_in_pytensor_changes_nothing(plain, chain, fitted):
    compiled._compile.cache_clear()
    with pytensor.config.change_flags(floatX="float32"):
        idata = fit(cb.models.dag(plain[0], chain))
    np.testing.assert_allclose(mean(idata, "W"), mean(fitted, "W"), atol=0.015)


@pytest.mark.parametrize("function", [cb.models.loo, cb.models.with_log_likelihood])
def test_loo_refuses_rows_that_do_or_observe_replaced(fitted, function):
    observed = fitted["observed_data"].to_dataset()
    for replaced in (observed.drop_vars("b"), observed.assign(b=observed["b"] + 1)):
        idata = fitted.copy()
        idata["observed_data"] = replaced
        with pytest.raises(UnavailableError, match="'b' was set or given other values"):
            function(idata)


def test_a_variable_of_the_users_named_h_does_not_pass_for_notears(fitted):
    idata = fitted.copy()
    idata["posterior/h"] = idata["posterior/sigma"].isel(effect=0, drop=True)
    assert cb.models.loo(idata).elpd == cb.models.loo(fitted).elpd


@pytest.mark.parametrize("settled_by", [None, "intervention", "knowledge", "shared_sigma"])
def test_notears_chains_that_agree_do_not_orient_an_open_edge(settled_by):
    treatments = {"set": cb.Perfect("b")} if settled_by == "intervention" else {}
    sim = cb.datasets.simulate([("a", "b")], interventions=treatments, random_seed=1)
    study = sim.study(declared=True)
    knowledge = cb.Knowledge(forbidden=[("b", "a")] if settled_by == "knowledge" else [])
    shared = settled_by == "shared_sigma"
    model = cb.models.notears(study, start=sim.graph, knowledge=knowledge, shared_sigma=shared)
    idata = fit(model, target_accept=0.99)  # The penalty's steep wall takes small steps.
    chains = cb.models.chain_graphs(idata, study)
    assert chains.agree
    if settled_by:
        assert cb.models.edge_probability(idata).loc["a", "b"] == 1
        assert cb.metrics.shd(chains, sim.graph) == 0
    else:
        assert "keep 'a -> b'" in repr(chains)
        with pytest.raises(UnavailableError, match="no evidence of direction"):
            cb.models.edge_probability(idata)
        with pytest.raises(InputError, match="no evidence of direction"):
            cb.metrics.shd(chains, sim.graph)


def test_a_fit_is_not_taken_for_a_graph(fitted, chain):
    with pytest.raises(TypeError, match="edge_probability"):
        cb.metrics.shd(fitted, chain)
