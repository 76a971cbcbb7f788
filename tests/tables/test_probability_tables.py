"""Effects and predictions of all-categorical fits, against enumeration."""

import itertools

import numpy as np
import pandas as pd
import pytest

import causalbayes as cb
from causalbayes.errors import InputError, UnavailableError

pytestmark = pytest.mark.filterwarnings("ignore::causalbayes.errors.ModelWarning")

LEVELS = {
    "u": [False, True],
    "colour": ["blue", "green", "red"],
    "x": ["no", "yes"],
    "y": [False, True],
    "grade": ["low", "mid", "high"],
}
PARENTS = {"u": [], "colour": ["u"], "x": ["u"], "y": ["x", "colour"], "grade": ["y", "u"]}
KNOWN = cb.Knowledge(
    required=[(p, child) for child in PARENTS for p in PARENTS[child]],
    forbidden=[(p, c) for p, c in itertools.permutations(PARENTS, 2) if p not in PARENTS[c]],
)


@pytest.fixture(scope="module")
def table():
    rng, codes = np.random.default_rng(0), {}
    for name, parents in PARENTS.items():
        chances = rng.dirichlet(np.full(len(LEVELS[name]), 2), [len(LEVELS[p]) for p in parents])
        bounds = chances.cumsum(axis=-1)[tuple(codes[p] for p in parents)]
        codes[name] = (rng.random((600, 1)) > bounds).sum(axis=1)
    return pd.DataFrame(
        {k: pd.Categorical.from_codes(codes[k], LEVELS[k], ordered=k == "grade") for k in codes}
    )


@pytest.fixture(scope="module")
def post(table):
    return cb.discover(table, knowledge=KNOWN)


def enumerated(table, do):
    """Each row's probability. The tables are independent, so their means can stand for them."""
    rows = pd.DataFrame(itertools.product(*LEVELS.values()), columns=list(LEVELS))
    weight = np.ones(len(rows))
    for name, parents in PARENTS.items():
        if name in do:
            weight *= rows[name] == do[name]
            continue
        alpha = 1 / np.prod([len(LEVELS[k]) for k in [*parents, name]])
        for place, row in enumerate(rows.to_dict("records")):
            alike = table[name][(table[parents] == [row[p] for p in parents]).all(axis=1)]
            count = (alike == row[name]).sum()
            weight[place] *= (count + alpha) / (len(alike) + alpha * len(LEVELS[name]))
    outcomes = {"u": rows["u"], "x": rows["x"] == "yes", "y": rows["y"]}
    outcomes |= {f"colour[{level}]": rows["colour"] == level for level in LEVELS["colour"]}
    outcomes["grade"] = rows["grade"].map(LEVELS["grade"].index)
    return pd.DataFrame(outcomes).astype(float).T @ weight


@pytest.mark.parametrize(
    ("cause", "low", "high"), [("u", False, True), ("x", "no", "yes"), ("colour", "blue", "red")]
)
def test_total_effects_match_enumeration(table, post, cause, low, high):
    draws = cb.causal_effect(post, [cause], random_seed=0).isel(cause=-1)
    exact = enumerated(table, {cause: high}) - enumerated(table, {cause: low})
    assert draws["cause"] == ("colour[red]" if cause == "colour" else cause)
    np.testing.assert_allclose(draws.mean("draw"), exact[draws["effect"].values], atol=0.004)


@pytest.mark.parametrize(("noise", "tolerance"), [(False, 0.004), (True, 0.04)])
def test_predictions_match_enumeration(table, post, noise, tolerance):
    do = {"x": "yes", "colour": "green"}
    rows = cb.predict(post, do, noise=noise, random_seed=0)
    exact = enumerated(table, do)[rows["variable"].values]
    np.testing.assert_allclose(rows.mean("draw"), exact, atol=tolerance)
    assert rows.sel(variable="u").probability_unaffected == 1
    assert rows.sel(variable="y").baseline == pytest.approx(table["y"].astype(float).mean())


def test_the_interval_of_a_direct_effect_is_that_of_two_proportions(table, post):
    groups = (table["x"] == "yes").groupby(table["u"])
    share, sd = groups.mean(), np.sqrt((groups.var() / groups.size()).sum())
    arrow = post.edges().set_index(["cause", "effect"]).loc["u", "x"]
    assert arrow["slope"] == pytest.approx(share.iloc[1] - share.iloc[0], abs=0.01)
    assert arrow["upper"] - arrow["lower"] == pytest.approx(2 * 1.645 * sd, rel=0.15)
    direct = cb.causal_effect(post, "u", ["x", "y"], kind="direct", random_seed=0).mean("draw")
    np.testing.assert_allclose(direct, [arrow["slope"], 0], atol=0.01)


def test_an_interaction_is_followed_and_other_mechanisms_are_left_out():
    rng = np.random.default_rng(1)
    a, b, slip = rng.random((3, 3000)) < [[0.5], [0.5], [0.05]]
    condition = np.repeat(["control", "drug"], 1500)
    y = np.where(condition == "drug", rng.random(3000) < 0.9, a ^ b ^ slip)
    study = cb.Study(pd.DataFrame({"a": a, "b": b, "y": y}), condition, {"drug": "y"})
    post = cb.discover(study, knowledge=cb.Knowledge(tiers=[["a", "b"], ["y"]]))
    for first, second in itertools.product([False, True], repeat=2):
        rows = cb.predict(post, {"a": first, "b": second}, noise=False, draws=200, random_seed=0)
        assert rows.sel(variable="y").mean() == pytest.approx(
            abs((first ^ second) - 0.05), abs=0.03
        )
    assert abs(cb.causal_effect(post, "a", "y", random_seed=0).mean()) < 0.05


def test_a_covariate_is_adjusted_for():
    rng = np.random.default_rng(2)
    site = rng.random(4000) < 0.3
    x = rng.random(4000) < 0.2 + 0.6 * site
    y = rng.random(4000) < 0.1 + 0.4 * site + x * (0.1 + 0.3 * site)
    study = cb.Study(pd.DataFrame({"site": site, "x": x, "y": y}), covariates="site")
    post = cb.discover(study, knowledge=cb.Knowledge(tiers=[["x"], ["y"]]))
    for kind in "total", "direct":
        found = cb.causal_effect(post, "x", "y", kind=kind, random_seed=0).mean()
        assert found == pytest.approx(0.1 + 0.3 * 0.3, abs=0.04)


def test_a_loaded_fit_keeps_its_slopes_and_says_why_it_has_no_effects(post, tmp_path):
    post.save(tmp_path / "fit.nc")
    loaded = cb.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(loaded.edges(), post.edges())
    with pytest.raises(UnavailableError, match="holds no counts"):
        cb.causal_effect(loaded)


def test_what_tables_cannot_say_is_refused(table, post):
    with pytest.raises(InputError, match="not one of its levels"):
        cb.predict(post, {"colour": "pink"})
    with pytest.raises(InputError, match="cannot be shifted"):
        cb.predict(post, shift={"grade": 1})
    with pytest.raises(UnavailableError, match="categories"):
        cb.counterfactual(post, table.iloc[0], {"x": "yes"})
