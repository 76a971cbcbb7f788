"""Fitted scales, and the transforms that a user names."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import check_grad
from worlds import World

import causalbayes as cb
from causalbayes.errors import DataError
from causalbayes.mechanisms.coding import scales

FORWARD = cb.Knowledge(tiers=[["x"], ["y"]])


def lognormal_pair(rows=2000, seed=0):
    z, noise = np.random.default_rng(seed).standard_normal((2, rows))
    return pd.DataFrame({"x": np.exp(0.6 * z), "y": np.exp(0.3 * z + 0.4 * noise)})


def test_the_gradient_matches_differences():
    rng, groups = np.random.default_rng(0), np.repeat([0, 1, 2], [40, 25, 3])
    table = np.exp(rng.standard_normal((len(groups), 3)) / 2)
    model, scale = scales._Within(groups, 3), scales._Scale(table[:, 0], np.ones(len(groups)))

    def fit(theta):
        return model.fit(np.c_[scale.apply(scale.rises(theta)), table[:, 1:]])

    def slope(theta):
        return scale.pull_back(fit(theta)[1][:, 0], scale.rises(theta))

    assert check_grad(lambda theta: fit(theta)[0], slope, rng.normal(size=4) / 4) < 1e-4


@pytest.mark.parametrize("seed", range(1, 5))
def test_distorted_readings_give_the_graph_of_the_true_values(seed):
    world = World("distorted", seed, rows=300)
    edge = cb.discover(world.study(), model="dag").edge_probability.to_numpy()
    assert world.arrows[edge > 0.95].all()
    assert (edge[world.arrows] > 0.95).mean() > 0.8


@pytest.mark.parametrize("seed", range(4))
def test_gaussian_tables_are_left_alone(seed):
    world = World("plain", seed)
    auto, plain = (cb.discover(world.study(transform=t), model="dag") for t in ("auto", None))
    np.testing.assert_array_equal(auto.edge_probability, plain.edge_probability)


def test_the_general_model_declines_scales_that_leave_most_of_the_misfit():
    """One sensor is a little bent, which carries a scale for the uniform inputs too."""
    rng, labels = np.random.default_rng(0), np.repeat(["control", "x", "u"], 1500)
    x, noise = rng.standard_normal((2, len(labels))) + np.outer([1, 0], labels == "x")
    u, v = rng.uniform(-1, 1, (2, len(labels))) * (1 + (labels == "u"))
    table = pd.DataFrame({"x": x, "y": np.exp((x + noise / 8) / 14), "u": u, "v": v})
    study = cb.Study(table, labels, {"x": "x", "u": ["u", "v"]})
    assert "Fitted scales" in repr(cb.discover(study, model="dag"))
    assert "Fitted scales" not in repr(cb.discover(study))


def test_effects_and_predictions_are_in_the_users_units():
    post = cb.discover(table := lognormal_pair(), knowledge=FORWARD)
    assert "Fitted scales straighten 'x', 'y'" in repr(post)
    # y = sqrt(x) exp(0.4 e), so its mean at x is sqrt(x) exp(0.08).
    step = min(1, table.x.std())
    true = np.exp(0.08) * np.mean(np.sqrt(table.x + step) - np.sqrt(table.x)) / step
    effect = cb.causal_effect(post, "x", "y", draws=300, random_seed=0)
    assert effect.scale == "data"
    assert float(effect.mean()) == pytest.approx(true, rel=0.07)
    assert post.edges().slope[0] == pytest.approx(true, rel=0.07)
    for x in 0.5, 3.0:
        mean = cb.predict(post, {"x": x}, variables="y", noise=False, draws=100, random_seed=0)
        assert float(mean.mean()) == pytest.approx(np.sqrt(x) * np.exp(0.08), rel=0.06)
    assert (cb.predict(post, {"x": 0.2}, random_seed=0) >= 0).all()
    would = cb.counterfactual(post, {"x": 1.0, "y": 1.5}, {"x": 2.0}, draws=200, random_seed=0)
    np.testing.assert_allclose(would.mean("draw"), [2, 1.5 * 2**0.5], rtol=0.08)


def test_units_and_the_order_of_rows_and_columns_do_not_matter():
    table = World("distorted", 1, size=5, treatments=0, rows=400).table
    other = (table * [1e-6, 3, 1e5, 1, 0.5] + [0, -40, 0, 7, 0]).iloc[::-1, ::-1]
    one, two = (cb.discover(t).edge_probability.sortby(["cause", "effect"]) for t in (table, other))
    np.testing.assert_allclose(one, two, atol=0.01)


def test_a_knockout_at_one_value_does_not_bend_its_scale():
    sim = cb.datasets.simulate(4, interventions={"off": cb.Perfect("x1")}, random_seed=2)
    table = sim.data.assign(x1=sim.data.x1.where(sim.data.condition != "off", -3.0))
    post = cb.discover(cb.Study(table, "condition", sim.targets), model="dag")
    assert post.fit.notes == ()


def test_more_variables_than_rows_are_scaled_in_groups():
    rng = np.random.default_rng(0)
    latent = rng.standard_normal((80, 10)).repeat(9, axis=1) + rng.standard_normal((80, 90)) / 2
    study = cb.Study(np.exp(latent), keep_rows=True)
    (coding,) = cb.mechanisms.coding.codings.codings(study)
    assert np.corrcoef(coding.tables[0].T, latent.T).diagonal(90).mean() > 0.97


def test_a_table_out_of_core_gets_the_same_scales(tmp_path):
    world = World("distorted", 1, size=5, treatments=2, rows=400)
    table, aims = world.table.assign(c=world.codes), world.study().interventions
    table.to_parquet(tmp_path / "rows.parquet", row_group_size=500)
    streamed = cb.Study.from_partitions(tmp_path / "rows.parquet", "c", aims)
    one, two = (cb.discover(study, model="dag") for study in (world.study(), streamed))
    assert "Fitted scales" in repr(two)
    np.testing.assert_allclose(one.edge_probability, two.edge_probability, atol=0.01)


@pytest.mark.parametrize("name", ["log", "log1p", "arcsinh"])
def test_a_named_transform_is_the_scale_of_the_results(name, tmp_path):
    table = lognormal_pair(300)
    study = cb.Study(table, transform={"x": name, "y": None})
    pd.testing.assert_frame_equal(study.data, table.assign(x=getattr(np, name)(table.x)))
    cb.discover(study).save(tmp_path / "fit.nc")
    post = cb.load(tmp_path / "fit.nc")
    assert post.transform == {"x": name, "y": None}
    assert cb.causal_effect(post, draws=10).scale == f"{name} of x"


def test_log1p_names_the_cell_that_is_too_low():
    with pytest.raises(DataError, match=r"above -1.*'y' holds -1 in row 2"):
        cb.Study(pd.DataFrame({"x": [1, 2, 5.0], "y": [0, 3, -1.0]}), transform="log1p")
