"""The defaults of `discover`, `gies` and `check` give the right answer, over several seeds."""

import numpy as np
import pandas as pd
import pytest

import causalbayes as cb

pytestmark = pytest.mark.filterwarnings("ignore::causalbayes.errors.ModelWarning")

SEEDS = range(3)
CHAIN = cb.Graph.from_edges([("a", "b"), ("b", "c"), ("c", "d"), ("d", "e"), ("e", "f")])


def codes(result):
    return {found.code for found in result.findings}


def treated(post):
    return {name for name, done in post.design.interventions.items() if done}


def forgotten(kind, seed, **options):
    """Simulate a chain whose labels give nothing away: "m" is the control, and "z" is unlisted."""
    done = {"on_a": cb.Shift("a"), "on_f": cb.Shift("f"), "z": kind}
    settings = {"rows": 400, "treated_rows": 500} | options
    sim = cb.datasets.simulate(CHAIN, interventions=done, random_seed=seed, **settings)
    return sim.data.replace({"control": "m"}), {"on_a": "a", "on_f": "f"}


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kind", [cb.Perfect("c"), cb.Soft("c"), cb.Shift("c")], ids=str)
def test_an_unlisted_treatment_is_fitted_as_one_though_it_has_the_most_rows(kind, seed):
    data, listed = forgotten(kind, seed, strength=4.0 if kind == cb.Shift("c") else 2.0)
    post = cb.discover(cb.Study(data, "condition", listed))
    told = cb.discover(cb.Study(data, "condition", listed | {"z": cb.Unknown()}))
    assert post.design == told.design
    np.testing.assert_allclose(post.edge_probability, told.edge_probability)
    assert post.treatments().set_index("condition").loc["z", "target"] == "c"
    assert codes(post) - codes(told) == {"control_as_treatment"}


@pytest.mark.parametrize("seed", SEEDS)
def test_a_majority_of_small_controls_outweighs_a_large_one(seed):
    data, _ = forgotten(cb.Perfect("c"), seed, rows=600)
    data = data[data["condition"].isin(["m", "z"])].copy()
    data.loc[data["condition"] == "m", "condition"] = np.resize(["p", "q", "r"], 600)
    assert treated(cb.discover(cb.Study(data, "condition"))) == {"z"}


@pytest.mark.parametrize("seed", SEEDS)
def test_an_unlisted_treatment_of_categories(seed):
    data, listed = forgotten(cb.Perfect("c"), seed)
    data[list("abcdef")] = data[list("abcdef")].apply(pd.qcut, q=2, labels=["lo", "hi"])
    data = data.replace({"m": "control"})
    assert "z" in treated(cb.discover(cb.Study(data, "condition", listed)))


def test_declared_controls_stay_controls_and_are_cautioned():
    data, listed = forgotten(cb.Perfect("c"), 0)
    post = cb.discover(cb.Study(data, "condition", listed | {"m": None, "z": None}))
    assert treated(post) == set(listed)
    assert "unlike_controls" in codes(post)


@pytest.mark.parametrize("noise", ["normal", "student", "skewed"])
@pytest.mark.parametrize("scale", [np.asarray, np.exp])
def test_plates_with_offsets_or_gains_stay_controls(noise, scale):
    for seed in range(8):
        values = cb.datasets.simulate(5, rows=1200, noise=noise, random_seed=seed).data.iloc[:, :5]
        plate = np.arange(1200) % (2 + seed % 3)
        offsets = np.random.default_rng(seed).normal(0, 0.5, (4, 5))
        study = cb.Study(scale((values + offsets[plate]).to_numpy() / 4), plate)
        assert treated(cb.discover(study)) == set()


def test_a_difference_that_a_covariate_explains_is_none():
    for seed in SEEDS:
        rng, plate = np.random.default_rng(seed), np.arange(800) % 2
        data = cb.datasets.simulate(CHAIN, rows=800, random_seed=seed).data.iloc[:, :6]
        data["depth"] = rng.normal(3 * plate, 1 + 2 * plate)
        data["f"] += 2 * data["depth"]
        assert treated(cb.discover(cb.Study(data, plate, covariates="depth"))) == set()


def test_the_users_own_study_is_still_the_fitted_one(tmp_path):
    data, listed = forgotten(cb.Perfect("c"), 0)
    study = cb.Study(data, "condition", listed)
    cb.discover(study).save(tmp_path / "fit.nc")
    post = cb.load(tmp_path / "fit.nc")
    assert "z" in treated(post)
    assert study.controls == ("m", "z")
    assert cb.check(post, study, checks=["targets", "duplicates"]).passed
    assert (
        cb.bag(post, study, resamples=2, random_seed=0).edge_probability.sel(cause="b", effect="c")
        > 0.9
    )
