import numpy as np
import pandas as pd
import pytest
from scipy import stats

import causalbayes as cb
from causalbayes.datasets import random_dag, simulate
from causalbayes.errors import InputError, TooLargeError

CHAIN = cb.Graph.from_edges([("a", "b"), ("b", "c")])


def regression(rows, cause, effect):
    slope, intercept = np.polyfit(rows[cause], rows[effect], 1)
    return slope, intercept, np.std(rows[effect] - slope * rows[cause])


def test_random_dags_have_the_degree_and_no_telling_order():
    dags = [random_dag(60, degree=3, random_seed=seed) for seed in range(20)]
    assert all(dag.is_dag for dag in dags)
    total = np.sum([dag.matrix for dag in dags], axis=0)
    assert 2 * total.sum() / 60 / 20 == pytest.approx(3, abs=0.2)
    assert np.triu(total).sum() / total.sum() == pytest.approx(0.5, abs=0.05)
    assert random_dag(4, degree=9).matrix.sum() == 6
    assert not random_dag(4, degree=0).matrix.any()


def test_controls_have_the_covariance_of_the_weights():
    sim = simulate(6, degree=3, rows=50_000, random_seed=1)
    weights = sim.weights.to_numpy()
    np.testing.assert_array_equal((abs(weights) >= 0.5) & (abs(weights) <= 1.5), sim.graph.matrix)
    noise = sim.data.drop(columns="condition").to_numpy() @ (np.eye(6) - weights)
    np.testing.assert_allclose(np.cov(noise.T), np.eye(6), atol=0.03)


@pytest.mark.parametrize(
    ("done", "incoming", "intercept", "spread", "outgoing"),
    [
        (None, 1, 0, 1, 1),
        ("b", 0, 3, 1, 1),
        (cb.Perfect("b"), 0, 3, 1, 1),
        (cb.Shift("b"), 1, 3, 1, 1),
        (cb.Soft("b"), 0.5, 3, 2, 1),
        (cb.Activity("b"), 1, 0, 1, 0.5),
        ([cb.Shift("b"), cb.Activity("b", blocked=True)], 1, 3, 1, 0),
    ],
)
def test_each_kind_changes_what_it_says(done, incoming, intercept, spread, outgoing):
    sim = simulate(CHAIN, rows=20_000, interventions={"t": done}, strength=3, random_seed=1)
    first, second = sim.weights.values[[0, 1], [1, 2]]
    control, treated = (rows for _, rows in sim.data.groupby("condition"))
    expected = [(first, 0, 1), (incoming * first, intercept, spread), (outgoing * second, 0, 1)]
    found = [regression(control, *"ab"), regression(treated, *"ab"), regression(treated, *"bc")]
    np.testing.assert_allclose(found, expected, atol=0.05)
    assert sim.mask.sum().tolist() == [0, 20_000 * (incoming == 0), 0]
    assert sim.study().conditions == sim.study(declared=True).conditions == ("control", "t")
    assert sim.targets == {"t": ["b"] if done else []}


@pytest.mark.parametrize(
    ("noise", "law"),
    [("normal", stats.norm()), ("student", stats.t(3, scale=3**-0.5)), ("skewed", stats.expon(-1))],
)
def test_noise(noise, law):
    values = simulate(1, rows=5000, noise=noise, random_seed=1).data["x0"]
    assert stats.kstest(values, law.cdf).pvalue > 0.01


def test_a_number_of_treatments_goes_through_the_variables():
    sim = simulate(3, rows=0, interventions=6, treated_rows=2, kind="soft", random_seed=1)
    assert sorted(done[0].target for done in sim.interventions.values()) == sorted(
        ["x0", "x1", "x2"] * 2
    )
    assert len(sim.data) == 12
    assert "Soft(x0)" in repr(sim)


def test_the_mask_needs_no_valid_study():
    assert simulate(2, rows=0, interventions=1, treated_rows=1).mask.to_numpy().sum() == 1


def test_seeds():
    first, again, other = (simulate(5, interventions=2, random_seed=seed) for seed in (1, 1, 2))
    pd.testing.assert_frame_equal(first.data, again.data)
    assert not first.data.equals(other.data)


def test_a_graph_as_a_list_of_edges():
    assert simulate([("a", "b"), ("b", "c")]).graph == simulate(CHAIN.adjacency).graph == CHAIN


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"graph": CHAIN.essential_graph()}, "no direction"),
        ({"graph": ["a", "condition"]}, "'condition'"),
        ({"graph": 0}, "at least 1"),
        ({"graph": []}, "at least 1"),
        ({"rows": -1}, "rows"),
        ({"rows": 0}, "rows"),
        ({"degree": -1}, "degree"),
        ({"noise": "cauchy"}, "noise"),
        ({"kind": "hard"}, "kind"),
        ({"strength": np.nan}, "strength"),
        ({"interventions": {"control": "x0"}}, "'control'"),
        ({"interventions": {"t": "y"}}, "no variable 'y'"),
        ({"interventions": {"t": cb.Unknown()}}, "each target"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(InputError, match=message):
        simulate(**arguments)


@pytest.mark.parametrize("arguments", [{"graph": 10**6}, {"rows": 10**12}])
def test_too_large(arguments):
    with pytest.raises(TooLargeError, match="memory"):
        simulate(**arguments)
