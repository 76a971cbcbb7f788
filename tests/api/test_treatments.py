"""The default model on inputs whose right answer is known."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
import reference
from prior_draws import assert_calibrated, calibrate
from scipy.special import softmax

import causalbayes as cb
from causalbayes.graphs.enumeration import dag_matrices

pytestmark = pytest.mark.filterwarnings("ignore::causalbayes.errors.ModelWarning")

SEEDS = range(5)
ON_THE_EFFECT = [{"y": 2}, {"y": 25}, {"y": 1e4}, {"slope": 0, "y": 2}, {"slope": 0, "y": -20}]


def pair(seed, rows=300, **conditions):
    """x -> y with slope 1; each condition overrides parts of the equations or of the readings."""
    rng, blocks = np.random.default_rng(seed), []
    for name, changes in {"control": {}, **conditions}.items():
        part = {"slope": 1.0, "x": 0.0, "y": 0.0, "x_reading": 0.0} | changes
        x = part["x"] + rng.normal(size=rows)
        y = part["y"] + part["slope"] * x + rng.normal(size=rows)
        blocks.append(pd.DataFrame({"x": x + part["x_reading"], "y": y, "condition": name}))
    return pd.concat(blocks, ignore_index=True)


def arrow(data, interventions=None, **options):
    post = cb.discover(cb.Study(data, "condition", interventions), **options)
    return float(post.edge_probability.sel(cause="x", effect="y"))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_treatment_of_the_cause_gives_the_true_arrow(seed):
    assert arrow(pair(seed, drug={"x": 2}), {"drug": "x"}) > 0.95


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("change", ON_THE_EFFECT, ids=str)
def test_a_treatment_of_the_effect_gives_the_true_arrow_if_nothing_is_hidden(change, seed):
    assert arrow(pair(seed, drug=change), {"drug": "y"}, model="dag") > 0.95


@pytest.mark.parametrize("seed", SEEDS[:2])
@pytest.mark.parametrize("change", ON_THE_EFFECT, ids=str)
def test_a_treatment_of_the_effect_leaves_the_true_arrow_or_a_hidden_cause(change, seed):
    post = cb.discover(cb.Study(pair(seed, drug=change), "condition", {"drug": "y"}))
    true, hidden = post.edge_probability.loc["x", "y"], post.hidden_probability.loc["x", "y"]
    assert post.edge_probability.loc["y", "x"] < 0.05
    assert 0.05 < true < 0.95 < true + hidden
    assert not post.edges().identifiable.any()


@pytest.mark.parametrize("seed", SEEDS)
def test_a_dud_reagent_leaves_the_direction_open(seed):
    post = cb.discover(cb.Study(pair(seed, drug={}), "condition", {"drug": "y"}))
    assert post.edge_probability.sel(cause="x", effect="y") == pytest.approx(0.5, abs=0.1)
    assert post.treatments().no_effect.item() > 0.8
    assert not post.edges().identifiable.any()


@pytest.mark.parametrize("seed", SEEDS)
def test_an_offset_between_plates_leaves_the_direction_open(seed):
    offsets = np.random.default_rng(seed).normal(size=3)
    plates = {f"plate {k}": {"x_reading": offset} for k, offset in enumerate(offsets)}
    assert arrow(pair(seed, **plates)) == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_batch_effect_is_no_edge(seed):
    rng, batch = np.random.default_rng(seed), np.repeat(range(4), 200)
    data = pd.DataFrame(rng.normal(size=(800, 2)) + batch[:, None] % 3, columns=["x", "y"])
    as_condition = cb.Study(data, batch)
    as_covariate = cb.Study(data.assign(batch=batch.astype(str)), covariates="batch")
    assert cb.discover(data).edge_probability.sum() > 0.99
    assert cb.discover(as_condition).edge_probability.sum() < 0.1
    assert cb.discover(as_covariate).edge_probability.sum() < 0.1


@pytest.mark.parametrize("replicates", [3, 10, 40])
def test_replicates_do_not_outvote_the_control(replicates):
    drugs = {f"drug {k}": {"slope": 0.3} for k in range(replicates)}
    post = cb.discover(cb.Study(pair(0, **drugs), "condition", dict.fromkeys(drugs, "y")))
    change = post.mechanism_change.sel(variable="y")
    assert change.sel(condition="control") == 0
    assert change.sel(condition=list(drugs)).min() > 0.99
    assert post.treatments().no_effect.max() < 0.01
    assert cb.causal_effect(post, "x", "y", random_seed=0).mean() == pytest.approx(1, abs=0.15)


def test_one_row_conditions_of_noise_give_no_confident_edge():
    values = np.random.default_rng(0).normal(size=(600, 5))
    labels = np.r_[np.zeros(100, int), 1:501]
    study = cb.Study(values, labels, {k: f"x{k % 5}" for k in range(1, 501)})
    assert cb.discover(study).edge_probability.max() < 0.5


@pytest.mark.parametrize("kind", ["perfect", "shift", "soft"])
def test_the_table_names_the_kind_and_the_side_effect(kind):
    graph = cb.Graph.from_edges([("a", "b"), ("b", "c"), ("c", "d")])
    done = {"drug": ["b", cb.Shift("d")], "knockout": cb.Perfect("c")}
    sim = cb.datasets.simulate(graph, rows=500, interventions=done, kind=kind, random_seed=0)
    post = cb.discover(sim.study().with_interventions({"drug": "b", "knockout": cb.Unknown()}))
    table = post.treatments().set_index("condition")
    assert table.loc["drug", kind] > 0.8
    assert table.also_changed.to_dict() == {"drug": "d", "knockout": ""}
    assert table.loc["knockout", "target"] == "c"


@pytest.mark.parametrize(("model", "seeds"), [("dag", 9), ("auto", 3)])
def test_unknown_targets_are_named(model, seeds):
    named, truth = [], []
    for seed in range(seeds):
        kind = ["perfect", "shift", "soft"][seed % 3]
        sim = cb.datasets.simulate(8, interventions=5, kind=kind, random_seed=seed)
        study = sim.study().with_interventions(dict.fromkeys(sim.targets, cb.Unknown()))
        named.append(cb.discover(study, model=model).mechanism_change.values > 0.5)
        truth.append(sim.study().design.targets())
    named, truth = np.array(named), np.array(truth)
    assert named[truth].mean() >= 0.95
    assert named[~truth].mean() <= 0.02


def test_invented_labels_move_no_edge_under_heavy_tails():
    ways = {"default": {}, "not robust": {"model": "dag", "score": cb.BGe(robust=False)}}
    moves = {name: [] for name in ways}
    for seed in range(7):
        sim = cb.datasets.simulate(6, rows=1000, noise="student", random_seed=seed)
        data = sim.data.drop(columns="condition")
        study = cb.Study(data, np.arange(1000) % 5, {k: f"x{k}" for k in range(1, 5)})
        for name, found in moves.items():
            post = cb.discover(study, **ways[name])
            found.append(abs(post.edge_probability - cb.discover(data).edge_probability).max())
    assert np.median(moves["default"]) < 0.05 < np.median(moves["not robust"])


@pytest.mark.parametrize(("model", "seed"), [*product(["dag"], SEEDS), ("auto", 0), ("auto", 1)])
def test_real_treatments_still_orient_under_heavy_tails(model, seed):
    sim = cb.datasets.simulate(
        6, degree=3, rows=600, interventions=6, kind="soft", noise="student", random_seed=seed
    )
    post = cb.discover(sim.study(), model=model)
    assert cb.metrics.expected_shd(post, sim.graph) < 0.5
    assert post.treatments()[["soft", "perfect"]].sum(axis=1).min() > 0.9


def test_probabilities_are_calibrated_on_data_from_the_prior():
    calibrated, _ = calibrate(150, standardised=False, model="dag", score=cb.BGe(standardize=False))
    for bins in calibrated.values():
        assert_calibrated(bins)


def test_the_whole_posterior_matches_enumeration_over_dags_states_and_offsets():
    sim = cb.datasets.simulate(3, rows=12, interventions=3, strength=1.0, random_seed=4)
    offsets = np.random.default_rng(0).normal(0, 0.4, (4, 3)).repeat(12, axis=0)
    sim.data.iloc[:, :3] += offsets
    study, dags = sim.study(), dag_matrices(3)
    log_prior = reference.prior_log_weights(dags, "sparse")
    joint = np.array(
        [
            np.log(0.02 if tau else 0.9) + log_prior + reference.enumerated_dag_scores(study, tau)
            for tau in (0, 0.001, 0.01, 0.1, 1, 10)
        ]
    )
    post = cb.discover(study, model="dag")
    evidence = np.logaddexp.reduce(joint, axis=None) - np.logaddexp.reduce(log_prior)
    assert post.log_evidence == pytest.approx(evidence, abs=0.02)
    edges = np.tensordot(softmax(joint).sum(axis=0), dags, 1)
    np.testing.assert_allclose(post.edge_probability, edges, atol=0.005)
