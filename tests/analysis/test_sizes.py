"""Slopes, responses and combinations, against the simulator's truth."""

import numpy as np
import pandas as pd
import pytest

import causalbayes as cb
from causalbayes.errors import InputError
from causalbayes.mechanisms.responses import ResponsePosterior

ARROWS = [("a", "b"), ("b", "c"), ("c", "d")]
SINGLES = {
    "shift a": cb.Shift("a"),
    "set b": cb.Perfect("b"),
    "soften c": cb.Soft("c"),
    "shift d": cb.Shift("d"),
    "block c": cb.Activity("c", blocked=True),
}


@pytest.fixture(scope="module", params=["exact", "mcmc", "general", "mixture", "loaded"])
def case(request, tmp_path_factory):
    """A simulation and its fit. The general model's has a loop and a hidden cause too."""
    kind, more = request.param, {}
    if kind == "general":
        more = {"graph": [*ARROWS, ("c", "b")], "hidden": [("a", "d")]}
    options = {"graph": ARROWS, "interventions": SINGLES, "rows": 1500, "random_seed": 3}
    sim = cb.datasets.simulate(**options | more)
    study = cb.Study(sim.data, "condition", sim.targets | {"block c": SINGLES["block c"]})
    if kind == "general":
        return sim, cb.discover(study, model="general", random_seed=1)
    post = cb.discover(study, method="mcmc" if kind == "mcmc" else "exact", random_seed=1)
    if kind == "mixture":
        post = cb.average([post, cb.discover(study, model="dag", prior="uniform")])
    if kind == "loaded":
        post.save(path := tmp_path_factory.mktemp("fit") / "fit.nc")
        post = cb.load(path)
    return sim, post


def true_moments(sim, names):
    """Solve the simulator's equations under several of its treatments."""
    variables = list(sim.graph.variables)
    slopes, loadings = sim.weights.values.copy(), sim.loadings.values.copy()
    inputs, noise = np.zeros(4), np.ones(4)
    for done in (SINGLES[name] for name in names):
        node = variables.index(done.target)
        if isinstance(done, cb.Activity):
            slopes[node] = 0
            continue
        factor, noise[node] = {cb.Shift: (1, 1), cb.Soft: (0.5, 2), cb.Perfect: (0, 1)}[type(done)]
        slopes[:, node] *= factor
        loadings[:, node] *= factor
        inputs[node] += 2
    total = np.linalg.inv(np.eye(4) - slopes)
    return inputs @ total, np.linalg.norm(np.vstack([np.diag(noise), loadings]) @ total, axis=0)


def test_slopes_match_the_true_weights(case):
    sim, post = case
    edges = post.edges(0.9)
    truth = [float(sim.weights.loc[e.cause, e.effect]) for e in edges.itertuples()]
    assert len(edges) == len(sim.graph.directed_edges)
    np.testing.assert_allclose(edges["slope"], truth, atol=0.07)
    assert ((edges["lower"] < edges["slope"]) & (edges["slope"] < edges["upper"])).all()
    assert (edges["upper"] - edges["lower"]).between(0.01, 0.2).all()
    pd.testing.assert_frame_equal(edges, post.edges(0.9))


def test_exports_carry_sign_and_size(case):
    sim, post = case
    graph = post.to_networkx(0.9)
    lines = [line for line in post.to_dot(0.9).splitlines() if "slope=" in line]
    assert sum('arrowhead="tee"' in line for line in lines) == (sim.weights < 0).sum() > 0
    for cause, effect in ARROWS:
        assert graph[cause][effect]["slope"] * sim.weights.loc[cause, effect] > 0


def test_responses_match_the_true_means(case):
    sim, post = case
    truth = np.array([true_moments(sim, [name])[0] for name in SINGLES])
    np.testing.assert_allclose(post.response.loc[list(SINGLES)], truth, atol=0.3)
    assert not post.response.loc["control"].any()
    table, truth = post.responses(), truth.ravel()
    assert (table["probability_rise"] > 0.95).tolist() == (truth > 1e-9).tolist()
    assert (table["probability_fall"] > 0.95).tolist() == (truth < -1e-9).tolist()
    sizes = post.treatments().set_index("condition")["response"]
    assert sizes["set b"] == post.response.loc["set b", "b"]


@pytest.mark.parametrize(
    "names",
    [
        ["soften c"],
        ["shift a", "shift d"],
        ["shift a", "set b"],
        ["shift a", "soften c"],
        ["set b", "block c"],
        ["shift a", "set b", "soften c"],
    ],
)
def test_combinations_match_the_simulator(case, names):
    sim, post = case
    mean, sd = true_moments(sim, names)
    rows = cb.predict(post, conditions=names, draws=3000, random_seed=1)
    np.testing.assert_allclose((rows.mean("draw") - mean) / sd, 0, atol=0.15)
    widening = rows.std("draw") / cb.predict(post, draws=3000, random_seed=1).std("draw")
    np.testing.assert_allclose(widening, sd / true_moments(sim, [])[1], rtol=0.1)


def test_do_overrides_a_treatment(case):
    _, post = case
    options = {"do": {"b": 1.0}, "variables": ["b", "c"], "noise": False, "random_seed": 1}
    both = cb.predict(post, conditions="shift a", draws=500, **options)
    np.testing.assert_allclose(
        both.mean("draw"), cb.predict(post, **options).mean("draw"), atol=0.2
    )
    with pytest.raises(InputError, match="Did you mean 'shift a'"):
        cb.predict(post, conditions=["shift_a"])


def test_response_intervals_cover_and_signs_are_calibrated():
    rng = np.random.default_rng(1)
    truth = rng.normal(size=(60, 5)) * (rng.random((60, 5)) < 0.4)
    truth[0], codes = 0, np.repeat(np.arange(60), [400] + [12] * 59)
    age = rng.normal(size=len(codes)) + codes % 2
    values = truth[codes] + age[:, None] + rng.normal(size=(len(codes), 5))
    frame = pd.DataFrame(values).assign(age=age)
    study = cb.Study(frame, codes, dict.fromkeys(range(1, 60), cb.Unknown()), covariates="age")
    table, truth = cb.discover(study, model="dag").responses(), truth[1:].ravel()
    assert 0.87 < ((table["lower"] <= truth) & (truth <= table["upper"])).mean() < 0.99
    assert (truth[table["probability_rise"] > 0.9] > 0).mean() > 0.9
    assert np.mean((table["response"] - truth) ** 2) < 1 / 12  # The error of the raw differences.


def test_several_columns_make_the_condition_with_doses_in_order():
    drug, dose = ["none", "b", "b", "a", "b"] * 30, [np.nan, 10, 0.1, 1, 2] * 30
    frame = pd.DataFrame(np.random.default_rng(1).normal(size=(150, 2)), columns=["x", "y"])
    frame = frame.assign(x=frame["x"] + np.nan_to_num(dose), drug=drug, dose=dose)
    study = cb.Study(frame, ["drug", "dose"], {"b": "x", ("b", 0.1): None, "a, 1": "y"})
    assert study.variables == ("x", "y")
    assert study.conditions == ("none", "b, 0.1", "b, 2", "b, 10", "a, 1")
    assert study.controls == ("none", "b, 0.1")
    post = cb.discover(study, model="dag")
    seen = frame.groupby("dose")["x"].mean()[[2, 10]] - frame["x"][~(frame["dose"] > 0.5)].mean()
    np.testing.assert_allclose(post.treatments()["response"][:2], seen, atol=0.1)
    rows = cb.predict(post, conditions=[("b", 10.0)], variables="x", random_seed=1)
    assert float(rows.mean()) == pytest.approx(10, abs=0.6)
    with pytest.raises(InputError, match="Did you mean 'dose'"):
        cb.Study(frame, ["drug", "dos"])


def test_the_parts_of_a_label_add_their_targets_and_a_dose_needs_its_drug():
    frame = pd.DataFrame(np.random.default_rng(1).normal(size=(40, 2)), columns=["x", "y"])
    frame = frame.assign(first=["none", "a", "b", "a"] * 10, second=[None, None, None, "b"] * 10)
    study = cb.Study(frame, ["first", "second"], {"a": "x", "b": "y"})
    assert [done.target for done in study.interventions["a, b"]] == ["x", "y"]
    with pytest.raises(InputError, match="'x' appears more than once"):
        cb.Study(frame, ["first", "second"], {"a": cb.Perfect("x"), "b": cb.Shift("x")})
    merged = frame.assign(first=["none", "a", None, None] * 10, second=[0, 1, 2, 3] * 10)
    with pytest.raises(InputError, match="merged cells"):
        cb.Study(merged, ["first", "second"], {"a": "x"})


def test_new_slopes_allow_for_the_loop_that_the_same_treatment_breaks():
    options = {"hidden": [("a", "d")], "interventions": SINGLES, "rows": 1500, "random_seed": 1}
    sim, names = cb.datasets.simulate([*ARROWS, ("c", "b")], **options), ["set b", "block c"]
    post = cb.discover(cb.Study(sim.data, "condition", sim.targets | {names[1]: SINGLES[names[1]]}))
    means = cb.predict(post, conditions=names, noise=False, draws=1000, random_seed=1)
    assert (abs(means.mean("draw") - true_moments(sim, names)[0]) < 2 * means.std("draw")).all()


def test_one_treatment_gives_its_response_even_from_one_row_a_condition():
    sim = cb.datasets.simulate(4, interventions=8, rows=1, random_seed=1)
    post = cb.discover(sim.study())
    name = post.design.conditions[1]
    means = cb.predict(post, conditions=name, noise=False, draws=200, random_seed=1)
    np.testing.assert_allclose(
        means.mean("draw") - means.baseline, post.response.loc[name], atol=1e-9
    )


def test_without_replicates_shared_patterns_lower_the_error_in_any_units():
    rng = np.random.default_rng(1)
    truth = rng.normal(size=(31, 2)) @ rng.normal(size=(2, 12)) + 6 * np.eye(31, 12, -1)
    truth[0], is_control = 0, np.arange(31) == 0
    rows, units = truth + rng.normal(size=truth.shape), np.logspace(-3, 3, 12)
    found = [
        ResponsePosterior.of(cb.Study(rows * unit, range(31)).statistics, 12, is_control)
        for unit in (1, units)
    ]
    plain, rescaled = (one.summary().mean for one in found)
    np.testing.assert_allclose(rescaled / units, plain, atol=1e-8)
    assert np.mean((plain - truth) ** 2) < 0.9 * np.mean((rows - rows[0] - truth) ** 2)
