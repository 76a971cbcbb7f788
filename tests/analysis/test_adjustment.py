from itertools import product

import numpy as np
import pytest

import causalbayes as cb
from causalbayes.errors import ModelWarning
from causalbayes.graphs.adjustment import Adjustment
from causalbayes.graphs.draws import GraphDraws


def test_a_set_is_valid_just_where_regression_gives_the_effect():
    """On random graphs with loops and hidden causes, against their exact covariances."""
    rng, count, size = np.random.default_rng(1), 600, 5
    arrows = (rng.random((count, size, size)) < 0.22) & ~np.eye(size, dtype=bool)
    hidden = rng.random((count, 2, size)) < 0.2
    sets = -np.sort(-np.where(arrows.mT, np.arange(size), -1).reshape(-1, size), axis=1)
    graphs = Adjustment(GraphDraws(sets, np.arange(count * size).reshape(-1, size), hidden), 0, 1)
    total = np.linalg.inv(np.eye(size) - arrows * rng.uniform(0.2, 0.6, arrows.shape))
    loadings = hidden * rng.uniform(0.5, 1.5, hidden.shape)
    covariance = total.mT @ (np.eye(size) + loadings.mT @ loadings) @ total
    any_valid = np.zeros(count, dtype=bool)
    for others in product([False, True], repeat=size - 2):
        members = np.array([False, False, *others])
        columns = np.append(0, np.flatnonzero(members))
        slope = np.linalg.solve(covariance[:, columns][:, :, columns], covariance[:, columns, 1:2])
        unbiased = abs(slope[:, 0, 0] - total[:, 0, 1] / total[:, 0, 0]) < 1e-10
        np.testing.assert_array_equal(graphs.is_valid(members), unbiased)
        any_valid |= unbiased
    np.testing.assert_array_equal(graphs.is_valid(graphs.ancestors), any_valid)
    assert 0.2 < any_valid.mean() < 0.8


def test_confounders_and_covariates_are_in_and_mediators_are_out():
    arrows = [("z", "x"), ("z", "y"), ("x", "m"), ("m", "y"), ("i", "x"), ("y", "after")]
    sim = cb.datasets.simulate(arrows, interventions=6, random_seed=1)
    data = sim.data.assign(age=np.random.default_rng(1).normal(size=len(sim.data)))
    post = cb.discover(cb.Study(data, "condition", sim.targets, covariates="age"), model="dag")
    table = cb.adjustment_set(post, "x", "y")
    chances = dict(zip(table["set"], table["probability"], strict=True))
    assert table["set"][table["optimal"].idxmax()] == ("z", "age")
    assert chances["z", "age"] > 0.95
    assert chances["age",] < 0.05


def test_an_open_direction_lowers_the_probability():
    post = cb.discover(cb.datasets.simulate([("x", "y"), ("y", "z")], random_seed=1).study())
    with pytest.warns(ModelWarning, match="No set is likely"):
        table = cb.adjustment_set(post, "x", "y")
    assert table["probability"][0] == pytest.approx(1 / 3, abs=0.05)


def test_a_hidden_cause_leaves_no_set():
    options = {"hidden": [("x", "y")], "interventions": 4, "rows": 1000, "random_seed": 1}
    post = cb.discover(cb.datasets.simulate([("a", "x"), ("b", "y")], **options).study())
    with pytest.warns(ModelWarning, match="hidden cause"):
        assert cb.adjustment_set(post, "x", "y").attrs["probability_any"] < 0.05
