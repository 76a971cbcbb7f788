import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import causalbayes as cb
from causalbayes.errors import InputError

NAMES = [*"abcd"]
GRAPH = cb.Graph.from_edges(
    [("a", "b"), ("b", "a"), ("b", "c"), ("c", "a"), ("c", "d")], bidirected=[("a", "d")]
)


@pytest.mark.parametrize(
    "graph", [GRAPH, cb.Graph.from_edges([("a", "b"), ("b", "c"), ("c", "d")])]
)
def test_rows_solve_the_equations_of_their_condition(graph):
    done = {"set": cb.Perfect("b"), "soft": cb.Soft("b"), "block": cb.Activity("b", blocked=True)}
    sim = cb.datasets.simulate(
        graph, hidden=[[*"abc"]], rows=40_000, interventions=done, random_seed=1
    )
    for name, into, out_of, spread, level in [
        ("control", 1, 1, 1, 0), ("set", 0, 1, 1, 2), ("soft", 0.5, 1, 2, 2), ("block", 1, 0, 1, 0),
    ]:  # fmt: skip
        slopes, loadings = sim.weights.to_numpy().copy(), sim.loadings.to_numpy().copy()
        slopes[:, 1] *= into
        slopes[1] *= out_of
        loadings[:, 1] *= into
        np.testing.assert_array_equal(sim.weights_in(name), slopes)
        rows = sim.data.loc[sim.data["condition"] == name, NAMES].to_numpy()
        noise = rows - rows @ slopes
        expected = np.diag([1, spread**2, 1, 1]) + loadings.T @ loadings
        np.testing.assert_allclose(np.cov(noise.T), expected, atol=0.12)
        np.testing.assert_allclose(noise.mean(axis=0), [0, level, 0, 0], atol=0.05)


def test_total_effects_are_what_setting_a_variable_does():
    done = {name: cb.Perfect(name) for name in NAMES}
    low, high = (
        cb.datasets.simulate(GRAPH, interventions=done, strength=level, random_seed=2)
        for level in (0, 1)
    )
    change = (high.data[NAMES] - low.data[NAMES]).groupby(low.data["condition"]).mean()
    np.testing.assert_allclose(low.total_effects, change.loc[NAMES], atol=1e-12)


@given(st.integers(0, 10**6))
def test_loops_are_stable_under_every_treatment(seed):
    dense = cb.Graph.from_matrices(NAMES, ~np.eye(4, dtype=bool))
    sim = cb.datasets.simulate(dense, rows=1, interventions=4, random_seed=seed)
    for name in "control", *sim.interventions:
        assert np.abs(np.linalg.eigvals(sim.weights_in(name))).max() <= 0.8 + 1e-12


def test_the_truth_holds_the_hidden_causes():
    sim = cb.datasets.simulate(GRAPH, hidden=[[*"abc"]], random_seed=1)
    assert (sim.loadings != 0).values.tolist() == [[1, 1, 1, 0], [1, 0, 0, 1]]
    assert sim.graph.bidirected_edges == [("a", "b"), ("a", "c"), ("a", "d"), ("b", "c")]
    assert sim.graph.directed_edges == GRAPH.directed_edges


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"hidden": ["a", "b"]}, "two variables or more"),
        ({"hidden": [["a", "z"]]}, "no variable 'z'"),
        ({"interventions": 1, "strength": {"drug": 1}}, "one number for each of 't0'"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(InputError, match=message):
        cb.datasets.simulate(GRAPH, **options)
