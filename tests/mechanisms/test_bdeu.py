import itertools
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from reference import dag_log_scores, prior_log_weights
from scipy.special import gammaln, logsumexp, softmax

import causalbayes as cb
from causalbayes.errors import DataError, InputError, ModelWarning, UnavailableError

ORACLE = json.loads((Path(__file__).parents[1] / "oracles/bdeu/pgmpy.json").read_text())
PRIORS = {"control": (1, 0, 0), "aimed": (0.25, 0.375, 0.375), "other": (0.98, 0.01, 0.01)}


def chain(rows, random, change=None):
    """x -> y -> z with three levels; `change` says what is done to y."""

    def follow(parent, step=0):
        return np.where(
            random.random(rows) < 0.7, (parent + step) % 3, random.integers(3, size=rows)
        )

    x = random.choice(3, rows, p=[0.5, 0.3, 0.2])
    y = follow(x, step=change == "soft")
    if change == "perfect":
        y = random.choice(3, rows, p=[0.1, 0.1, 0.8])
    return pd.DataFrame({"x": x, "y": y, "z": follow(y)})


def experiment(changes, rows=300, seed=0):
    random = np.random.default_rng(seed)
    parts = [chain(rows, random, how).assign(c=name) for name, how in changes.items()]
    return pd.concat(parts, ignore_index=True).astype("category")


def bdeu(rows, child, parents, levels=3):
    cells = np.zeros((levels,) * (len(parents) + 1))
    np.add.at(cells, tuple(rows[:, [*parents, child]].T), 1)
    cells = cells.reshape(-1, levels)
    cell, total = 1 / cells.size, 1 / len(cells)
    return (gammaln(cells + cell) - gammaln(cell)).sum() - (
        gammaln(cells.sum(axis=1) + total) - gammaln(total)
    ).sum()


def blocks_of(data):
    return [data[data.c == name].iloc[:, :-1].to_numpy(int) for name in data.c.unique()]


def enumerated(blocks, priors, child, parents):
    """The log sum over every condition's state, and the chance that each is unchanged."""
    with np.errstate(divide="ignore"):
        shared, soft, perfect = np.log(priors).T
    own = np.logaddexp(
        soft + [bdeu(block, child, parents) for block in blocks],
        perfect + [bdeu(block, child, []) for block in blocks],
    )
    choices = np.array(list(itertools.product([True], *[[True, False]] * (len(blocks) - 1))))
    weights = [
        np.where(joins, shared, own).sum()
        + bdeu(np.vstack(list(itertools.compress(blocks, joins))), child, parents)
        for joins in choices
    ]
    return logsumexp(weights), softmax(weights) @ choices


@pytest.mark.parametrize("sample_size", ORACLE["log_scores"])
def test_matches_pgmpy(sample_size):
    data = pd.DataFrame({k: list(v) for k, v in ORACLE["columns"].items()}).astype("category")
    score = cb.BDeu(equivalent_sample_size=int(sample_size)).bind(cb.Study(data)).component(0)
    families = [["abcde".index(name) for name in f.replace("|", "")] for f in ORACLE["families"]]
    ours = [score.log_score(child, parents) for child, *parents in families]
    np.testing.assert_allclose(ours, ORACLE["log_scores"][sample_size], rtol=1e-12)


@pytest.mark.parametrize(("treated", "tolerance"), [(3, 1e-9), (7, 1e-9), (10, 0.02)])
@pytest.mark.parametrize("rows", [4, 150])
def test_sum_over_states_matches_enumeration(treated, tolerance, rows):
    kinds = itertools.cycle([None, "soft", "perfect"])
    data = experiment({f"c{k}": next(kinds) for k in range(treated + 1)}, rows)
    bound = cb.BDeu().bind(cb.Study(data, "c", {f"c{k + 1}": "y" for k in range(treated)}))
    for child, parents in (1, [0]), (1, [2, 0]), (0, [1]), (2, []):
        priors = [PRIORS["control"]] + [PRIORS["aimed" if child == 1 else "other"]] * treated
        total, unchanged = enumerated(blocks_of(data), priors, child, parents)
        states = bound.state_probabilities(0, child, np.array(parents, dtype=np.int64))
        assert bound.component(0).log_score(child, parents) == pytest.approx(total, abs=tolerance)
        np.testing.assert_allclose(states[:, 0], unchanged, atol=2 * tolerance)
        np.testing.assert_allclose(states.sum(axis=1), 1)


def test_posterior_matches_enumeration_of_dags():
    data = experiment({"control": None, "drug": "perfect"}, rows=20)

    def family(child, parents):
        priors = [PRIORS["control"], PRIORS["aimed" if child == 1 else "other"]]
        return enumerated(blocks_of(data), priors, child, parents)[0]

    dags, scores = dag_log_scores(3, family)
    expected = np.tensordot(softmax(scores + prior_log_weights(dags, "sparse")), dags, 1)
    post = cb.discover(cb.Study(data, "c", {"drug": "y"}))
    assert post.score == cb.BDeu()
    np.testing.assert_allclose(post.edge_probability, expected, atol=1e-8)


def test_a_mask_scores_the_set_cells_with_no_parents():
    data = experiment({"control": None, "a": "perfect", "b": "perfect"}, rows=40)
    mask = pd.DataFrame({"y": data.c != "control", "x": data.c == "b"})
    control, a, b = blocks_of(data)
    expected = (
        bdeu(np.vstack([control, a]), 0, []) + bdeu(b, 0, [])
        + bdeu(control, 1, [0]) + bdeu(np.vstack([a, b]), 1, [])
        + bdeu(np.vstack([control, a, b]), 2, [1])
    )  # fmt: skip
    study = cb.Study.from_mask(data.drop(columns="c"), mask)
    assert cb.log_score(study, [("x", "y"), ("y", "z")]) == pytest.approx(expected)


@pytest.mark.parametrize(("blocked", "heard"), [(False, [0, 1]), (True, [1])])
def test_activity_gives_each_child_its_own_table(blocked, heard):
    data = experiment({"control": None, "drug": "soft"}, rows=40)
    study = cb.Study(data, "c", {"drug": cb.Activity("x", blocked=blocked)})
    control, drug = blocks_of(data)
    score = cb.BDeu(side_effects=0).bind(study).component(0)
    assert score.log_score(2, [0, 1]) == pytest.approx(
        bdeu(control, 2, [0, 1]) + bdeu(drug, 2, heard)
    )
    assert score.log_score(2, [1]) == pytest.approx(bdeu(np.vstack([control, drug]), 2, [1]))


@pytest.mark.parametrize("described", ["y", cb.Unknown()])
@pytest.mark.parametrize("change", ["soft", "perfect"])
def test_the_data_decide_what_a_treatment_did(change, described):
    data = experiment({"control": None, "drug": change}, rows=1000)
    post = cb.discover(cb.Study(data, "c", {"drug": described}))
    assert post.edge_probability.loc["x", "y"] > 0.95
    assert post.edge_probability.loc["y", "z"] > 0.95
    assert post.mechanism_states.loc["drug", "y", change] > 0.9


def test_the_sampler_agrees_with_the_exact_engine():
    study = cb.Study(experiment({"control": None, "drug": "soft"}, rows=30), "c", {"drug": "y"})
    sampled = cb.discover(study, method="mcmc", random_seed=1)
    assert abs(sampled.edge_probability - cb.discover(study).edge_probability).max() < 0.04


def test_a_dud_orients_nothing():
    data = experiment({"control": None, "drug": None}).drop(columns="z")
    post = cb.discover(cb.Study(data, "c", {"drug": "y"}))
    assert post.edge_probability.loc["x", "y"] == pytest.approx(0.5, abs=0.05)


def test_a_wrong_assertion_is_reported():
    data = experiment({"control": None, "drug": "soft"})
    with pytest.warns(ModelWarning, match="contradict.*Perfect"):
        cb.discover(cb.Study(data, "c", {"drug": cb.Perfect("y")}))


def test_a_covariate_explains_away_a_batch_effect():
    random = np.random.default_rng(1)
    batch = random.integers(2, size=600)
    data = pd.DataFrame({name: random.random(600) < 0.2 + 0.6 * batch for name in "xy"})
    assert cb.discover(data).edge_probability.sum() > 0.99
    study = cb.Study(data.assign(batch=np.array(["a", "b"])[batch]), covariates="batch")
    assert cb.discover(study).edge_probability.sum() < 0.05
    with pytest.raises(DataError, match="'batch' holds numbers"):
        cb.discover(cb.Study(data.assign(batch=batch / 2), covariates="batch"))


@given(st.integers(0, 1000), st.permutations(["x", "y", "z"]), st.permutations("abc"))
def test_order_and_names_do_not_matter(seed, columns, levels):
    data = experiment({"control": None, "drug": "soft"}, rows=30, seed=seed)
    other = data.sample(frac=1, random_state=seed)[[*columns, "c"]]
    other["y"] = other["y"].map(levels.__getitem__).astype(str)
    first, second = (cb.discover(cb.Study(d, "c", {"drug": "y"})) for d in (data, other))
    assert abs(first.edge_probability - second.edge_probability).max() < 1e-9


def test_many_parents_with_many_levels():
    data = pd.DataFrame(np.random.default_rng(0).integers(30, size=(400, 20))).astype("category")
    score = cb.BDeu().bind(cb.Study(data)).component(0)
    # Every row has a configuration of its own, so each is predicted by the prior alone.
    assert score.log_score(0, range(1, 20)) == pytest.approx(-400 * np.log(30))


@pytest.mark.parametrize("score", [cb.BDeu(), cb.BDeu(side_effects=0.1)])
def test_save_and_load(tmp_path, score):
    study = cb.Study(experiment({"control": None, "drug": "soft"}), "c", {"drug": "y"})
    post = cb.discover(study, score=score)
    post.save(tmp_path / "fit.nc")
    loaded = cb.load(tmp_path / "fit.nc")
    assert loaded.score == score
    assert loaded.edges().equals(post.edges())
    assert loaded.treatments().equals(post.treatments())
    assert loaded.log_evidence == post.log_evidence
    with pytest.raises(UnavailableError, match="holds no counts"):
        cb.causal_effect(loaded, "x", "y")


def test_a_saved_fit_holds_no_rows_and_can_still_be_checked(tmp_path):
    data = experiment({"control": None, "drug": "soft"})
    study = cb.Study(data, "c", {"drug": cb.Perfect("y")})
    with pytest.warns(ModelWarning):
        post = cb.discover(study)
    post.save(tmp_path / "fit.nc")
    with xr.open_datatree(tmp_path / "fit.nc", engine="h5netcdf") as tree:
        assert set(tree.children) == {"header", "prior", "graphs", "mechanisms"}
    reports = [cb.check(fit, study).to_frame() for fit in (post, cb.load(tmp_path / "fit.nc"))]
    assert reports[0].equals(reports[1])
    assert "contradict" in reports[1].set_index("check").finding["kinds"]


def test_the_wrong_kind_of_data_is_refused():
    data = experiment({"control": None, "drug": "soft"}, rows=30)
    with pytest.raises(DataError, match=r"BDeu needs categorical.*astype"):
        cb.discover(data.drop(columns="c").astype(int), score=cb.BDeu())
    with pytest.raises(DataError, match="BDeu needs complete rows"):
        cb.discover(data.mask(np.eye(*data.shape, dtype=bool)), score=cb.BDeu())
    with pytest.raises(InputError, match="Use Soft"):
        cb.discover(cb.Study(data, "c", {"drug": cb.Shift("y")}))
    with pytest.raises(TypeError, match="BDeu"):
        cb.discover(data, score="bdeu")
