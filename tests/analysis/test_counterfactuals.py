import numpy as np
import pytest

import causalbayes as cb
from causalbayes.errors import InputError, ModelWarning

ARROWS = [("a", "b"), ("b", "c"), ("c", "d")]
DONE = {"up": cb.Shift("a"), "set": cb.Perfect("b"), "soft": cb.Soft("c"), "last": cb.Shift("d")}


@pytest.fixture(scope="module", params=["dag", "general"])
def case(request):
    more = ([("c", "b")], [("a", "d")]) if request.param == "general" else ([], [])
    options = {"hidden": more[1], "interventions": DONE, "rows": 1500, "random_seed": 3}
    sim = cb.datasets.simulate(ARROWS + more[0], **options)
    return sim, cb.discover(sim.study(), model=request.param)


def replayed(sim, row, node, value):
    """Take the row's noise from the true equations, and solve them again with one replaced."""
    slopes, seen = sim.weights_in(row["condition"]).values.copy(), row.iloc[:4].to_numpy(float)
    noise = seen - seen @ slopes
    slopes[:, node], noise[node] = 0, value
    return noise @ np.linalg.inv(np.eye(4) - slopes)


@pytest.mark.parametrize("condition", ["control", "set", "soft"])
@pytest.mark.parametrize("node", [0, 1, 2])
def test_counterfactuals_match_the_simulator(case, condition, node):
    sim, post = case
    row, name = sim.data[sim.data["condition"] == condition].iloc[0], post.variables[node]
    drawn = cb.counterfactual(post, row, do={name: row[name] + 2}, draws=500, random_seed=1)
    assert drawn.dims == ("draw", "variable")
    np.testing.assert_allclose(
        drawn.mean("draw"), replayed(sim, row, node, row[name] + 2), atol=0.15
    )


def test_setting_what_was_seen_changes_nothing(case):
    sim, post = case
    row = sim.data.iloc[7]
    drawn = cb.counterfactual(post, row, do={"b": row["b"]}, draws=50)
    assert (drawn == row.iloc[:4].to_numpy(float)).all()


def test_the_condition_may_be_stated(case):
    sim, post = case
    row = sim.data.iloc[0].drop("condition").to_dict()
    options = {"shift": {"a": 1.0}, "variables": "b", "draws": 200, "random_seed": 1}
    assert cb.counterfactual(post, row, **options).probability_unaffected == 0
    assert cb.counterfactual(post, row, condition="set", **options).probability_unaffected > 0.9


def test_bad_rows_are_named(case):
    sim, post = case
    row = sim.data.iloc[0]
    with pytest.raises(InputError, match="no value for 'c'"):
        cb.counterfactual(post, row.drop("c"), do={"a": 0})
    with pytest.raises(InputError, match="condition="):
        cb.counterfactual(post, {**row, "note": "set"}, do={"a": 0})
    with pytest.raises(TypeError, match="one row"):
        cb.counterfactual(post, sim.data, do={"a": 0})
    with pytest.warns(ModelWarning, match="Check the scale"):
        cb.counterfactual(post, {**row, "d": 500.0}, do={"a": 0}, draws=10)
