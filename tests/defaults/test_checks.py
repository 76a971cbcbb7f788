"""The defaults of `discover`, `gies` and `check` give the right answer, over several seeds."""

import numpy as np
import pandas as pd
import pytest

import causalbayes as cb
from causalbayes.cli.app import main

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


@pytest.mark.parametrize(("base", "other"), [("m", "z"), ("z", "m")])
def test_the_control_is_the_one_to_which_the_treatments_were_added(base, other):
    data, listed = forgotten(cb.Perfect("c"), 0)
    labels = {name: f"{base}+{name}" for name in listed}
    targets = {labels[name]: target for name, target in listed.items()}
    post = cb.discover(cb.Study(data.replace(labels), "condition", targets), model="dag")
    assert treated(post) == {other, *targets}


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


def test_the_command_line_checks_the_files_that_it_fitted(tmp_path, capsys):
    rows, fit = str(tmp_path / "rows.csv"), str(tmp_path / "fit.nc")
    forgotten(cb.Perfect("c"), 0)[0].to_csv(rows, index=False)
    targets = ["--target", "on_a=a", "--target", "on_f=f"]
    assert main(["discover", rows, *targets, "--output", fit]) == 0
    assert "'z' as treated" in capsys.readouterr().out
    for again in [], targets:
        assert main(["check", fit, rows, *again, "--checks", "duplicates"]) == 0
    assert main(["discover", rows, *targets, "--target", "m=none", "--target", "z=none"]) == 0
    assert "passes for a control" in capsys.readouterr().out


def test_order_search_fits_an_unlisted_treatment_as_one():
    for seed in SEEDS:
        data, listed = forgotten(cb.Perfect("c"), seed)
        with pytest.warns(cb.errors.ModelWarning, match="'z' as treated"):
            found = cb.order_search(cb.Study(data, "condition", listed))
        told = cb.order_search(cb.Study(data, "condition", listed | {"z": cb.Unknown()}))
        assert (found.graph, found.score) == (told.graph, told.score)
        assert "Caution: The controls are not alike" in repr(found)


@pytest.mark.parametrize("seed", SEEDS)
def test_order_search_names_a_wrong_kind_and_a_binding_cap(seed):
    sim = cb.datasets.simulate(CHAIN, interventions={"t": cb.Soft("c")}, random_seed=seed)
    assert codes(cb.order_search(sim.study())) == set()
    assert "wrong_kind" in codes(
        cb.order_search(sim.study().with_interventions({"t": cb.Shift("c")}))
    )
    assert "binding_cap" in codes(cb.order_search(sim.study(), max_parents=1))


@pytest.mark.parametrize("seed", SEEDS)
def test_gies_says_when_treatments_are_not_perfect_or_the_noise_is_skewed(seed):
    def found(**options):
        sim = cb.datasets.simulate(CHAIN, rows=500, interventions=3, random_seed=seed, **options)
        return sim, codes(cb.gies(sim.study()))

    sim, clean = found()
    assert clean == set()
    assert found(noise="skewed")[1] == {"noise_in_search"}
    sim.data.loc[sim.data["condition"] != "control", list("abcdef")] += 3.0
    with pytest.warns(cb.errors.ModelWarning, match="An equation changes") as caught:
        assert "Caution: An equation changes" in repr(cb.gies(sim.study()))
    assert caught[0].filename == __file__


@pytest.mark.parametrize(("size", "seed"), [(100, 0), (100, 1), (100, 2), (500, 0)])
def test_gies_finds_most_of_a_large_graph(size, seed):
    sim = cb.datasets.simulate(size, rows=5 * size, interventions=20, random_seed=seed)
    found = cb.gies(sim.study())
    assert cb.metrics.shd(found, sim.graph, targets=sim.targets) < 0.2 * sim.graph.matrix.sum()
    assert f"lambda = {found.lambda_value:g}" in repr(found)
    assert cb.gies(sim.study(), lambda_value=found.lambda_value) == found


@pytest.mark.parametrize("shape", [(20, 3), (100, 10), (5000, 10)])
def test_gies_uses_the_bic_on_small_tables(shape):
    assert cb.gies(np.random.default_rng(0).normal(size=shape)).lambda_value == 1


def finding(study, name, model="auto", **options):
    return cb.check(cb.discover(study, model=model), study, checks=name, **options)[name]


@pytest.mark.parametrize("seed", SEEDS)
def test_held_out_warns_when_it_beats_no_effect_but_its_intervals_miss(seed):
    done = {f"dose {k}": cb.Shift("a") for k in range(3)}
    chain = CHAIN.subgraph(["a", "b", "c"])
    sim = cb.datasets.simulate(chain, rows=2000, interventions=done, strength=6, random_seed=seed)
    assert finding(sim.study(), "held_out").status == "ok"
    sim.data.loc[sim.data["condition"] == "dose 0", ["b", "c"]] += 1.0  # A side effect.
    found = finding(sim.study(), "held_out")
    assert (found.status, found.code) == ("warning", "intervals_miss")
    assert "in 'dose 0'" in found.finding


# The check takes eight fits, so the general model gets one small study.
@pytest.mark.parametrize(
    ("model", "size", "seed"), [*(("dag", 8, seed) for seed in SEEDS), ("auto", 4, 0)]
)
def test_halves_depends_on_neither_the_seed_nor_the_order_of_the_rows(model, size, seed):
    rng = np.random.default_rng(seed)
    sim = cb.datasets.simulate(
        size, rows=30, interventions=3 * size // 4, treated_rows=10, random_seed=seed
    )
    first, second = (finding(sim.study(), "halves", model, random_seed=n) for n in (0, 7))
    pd.testing.assert_frame_equal(second.table, first.table)
    shuffled = cb.Study(sim.data.iloc[rng.permutation(len(sim.data))], "condition", sim.targets)
    assert finding(shuffled, "halves", model).status == first.status


def normalised_counts(seed, genes):
    """Draw independent counts, and divide each cell's by its total over 300 genes."""
    rng = np.random.default_rng(seed)
    counts = rng.poisson(3 * np.exp(0.35 * rng.normal(size=(3000, 1))), (3000, 300))
    totals = counts.sum(axis=1, keepdims=True)
    return np.log1p(counts / totals * np.median(totals))[:, :genes], totals.ravel()


def duplicates(values):
    # The check reads no fit, so any will do.
    study = cb.Study(values, keep_rows=True)
    return cb.check(cb.discover(study, max_parents=0), study, checks="duplicates")["duplicates"]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("genes", [4, 6, 16])
def test_normalised_counts_are_no_copies_even_when_sorted_by_depth(genes, seed):
    values, totals = normalised_counts(seed, genes)
    assert duplicates(values).status == "ok"
    assert duplicates(values[np.argsort(totals)]).status == "ok"


@pytest.mark.parametrize("seed", SEEDS)
def test_real_copies_show_among_normalised_counts(seed):
    values, _ = normalised_counts(seed, 16)
    values[2000:2030, 3], values[500:540, 7], values[2500] = (
        values[100:130, 3],
        values[500:540, 2],
        values[9],
    )
    table = duplicates(values).table
    assert table["variables"].tolist() == ["all", "x7", "x3"]
    assert (table["rows"] >= [1, 40, 30]).all()


@pytest.mark.parametrize("seed", SEEDS)
def test_targets_are_judged_from_four_wells(seed):
    strength = {"on_a": 5.0, "on_c": 5.0, "idle": 0.0}
    done = {"on_a": cb.Shift("a"), "on_c": cb.Shift("c"), "idle": cb.Shift("e")}
    sim = cb.datasets.simulate(
        CHAIN, rows=48, interventions=done, treated_rows=4, strength=strength, random_seed=seed
    )
    found = finding(sim.study(), "targets")
    assert (found.table["no_effect"] < 0.05).tolist() == [True, True, False]
    assert "e in 'idle'" in found.finding
