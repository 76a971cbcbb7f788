"""Slips, batches, clusters and normalised tables: the right answer, or the cause of a refusal."""

import anndata
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import causalbayes as cb
from causalbayes.cli import main
from causalbayes.errors import DataError, ModelWarning
from causalbayes.posterior.refits import strata

pytestmark = pytest.mark.filterwarnings("ignore::causalbayes.errors.ModelWarning")
seeds = pytest.mark.parametrize("seed", range(3))

SLOPES = {("a", "b"): 0.8, ("a", "c"): 0.7, ("b", "d"): 0.6, ("c", "d"): -0.7, ("d", "e"): 0.9}
NAMES, TARGETS = list("abcdef"), {"ta": "a", "tb": "b", "td": "d"}
CONDITIONS = ["ctrl", *TARGETS]
LINKED = np.array([[(x, y) in SLOPES or (y, x) in SLOPES for y in NAMES] for x in NAMES])


def propagate(noise, condition, slopes=SLOPES):
    rows = pd.DataFrame(noise, columns=NAMES)
    if condition in TARGETS:
        rows[TARGETS[condition]] += 2
    for (cause, effect), slope in slopes.items():
        rows[effect] += slope * rows[cause]
    return (rows + 10).assign(condition=condition)


def table(seed, rows=200):
    rng = np.random.default_rng(seed)
    parts = [propagate(rng.normal(size=(rows, 6)), name) for name in CONDITIONS]
    return pd.concat(parts, ignore_index=True)


def mice(seed, *, count=4, rows=100, crossed=False, levels=0.7, slopes=0.0):
    """Give each mouse intercepts and slopes of its own, in one condition or in all."""
    rng, traits, parts = np.random.default_rng(seed), {}, []
    for condition in CONDITIONS:
        for number in range(count):
            mouse = f"m{number}" if crossed else f"{condition}{number}"
            own = {edge: slope + slopes * rng.normal() for edge, slope in SLOPES.items()}
            offset, own = traits.setdefault(mouse, (levels * rng.normal(size=6), own))
            noise = rng.normal(size=(rows, 6)) + offset
            parts.append(propagate(noise, condition, own).assign(mouse=mouse))
    return pd.concat(parts, ignore_index=True)


def study(data, **options):
    return cb.Study(data, "condition", TARGETS, **options)


def adjacency(post):
    edges = post.edge_probability.to_numpy()
    return edges + edges.T


def linkage(post):
    """Where treatments count for a few rows, an edge cannot be told from a hidden common cause."""
    return adjacency(post) + post.hidden_probability.to_numpy()


def assert_no_false_arrow(post):
    sure = post.edges(0.95)
    assert set(zip(sure["cause"], sure["effect"], strict=True)) <= set(SLOPES)
    assert adjacency(post)[~LINKED].max() < 0.95


def assert_same_rows(first, second):
    assert first.fingerprint.difference(second.fingerprint, tolerance=1e-9) is None


def codes(result):
    return {found.code for found in result.findings}


# Gross outliers


@seeds
@pytest.mark.parametrize("rows", [8, 200])
def test_a_typo_does_not_move_the_answer_and_is_named(seed, rows):
    data = table(seed, rows)
    expected = cb.discover(study(data.drop(index=5)))
    data.loc[5, "d"] *= 1000
    with pytest.warns(ModelWarning, match="column 'd', row 5"):
        post = cb.discover(study(data))
    np.testing.assert_allclose(post.edge_probability, expected.edge_probability, atol=1e-6)
    assert "column 'd', row 5" in repr(post)
    assert "column 'd', row 5" in repr(study(data))
    assert study(data, keep_rows=True).counts.sum() == len(data)


@seeds
@pytest.mark.parametrize("rows", [2, 3, 12, 200])
@pytest.mark.parametrize("transform", [None, "normal_scores"])
def test_several_bad_cells_are_found_in_conditions_of_any_size(seed, rows, transform):
    data = pd.concat([table(seed, rows), table(9, 30)[:30]], ignore_index=True)
    data["age"] = np.random.default_rng(seed).normal(40, 5, len(data))
    bad = {("b", rows): -999.0, ("b", len(data) - 1): -999.0, ("d", 2 * rows): 9e3}
    bad |= {("d", 3 * rows): -2e4, ("d", len(data) - 2): 1e4, ("age", 0): 4e4}
    clean = data.drop(index=[row for _, row in bad])
    for (column, row), value in bad.items():
        data.loc[row, column] = value
    found, expected = (study(d, covariates="age", transform=transform) for d in (data, clean))
    assert {(c, r): v for c, r, v in found.outliers.itertuples(index=False)} == bad
    assert_same_rows(found, expected)


@seeds
def test_a_code_is_found_however_common_and_a_slip_under_logarithms(seed):
    data = table(seed)
    coded = data.assign(c=data["c"].mask(data.index % 5 < 3, -999))
    assert_same_rows(study(coded), study(data[data.index % 5 >= 3]))
    data.loc[7, "a"] /= 1000
    (cell,) = study(data, transform="log").outliers.itertuples(index=False)
    assert cell == ("a", 7, pytest.approx(data.loc[7, "a"]))


@seeds
@pytest.mark.parametrize("factor", [1000, 0.001])
def test_logarithms_do_not_hide_a_slip_or_cut_a_tail(seed, factor):
    data = np.exp(table(seed, 25)[NAMES] / 2).assign(condition=np.repeat(CONDITIONS, 25))
    assert study(data.assign(f=data["f"] ** 6), transform="log").findings == ()
    data.loc[7, "a"] *= factor
    assert study(data, transform="log").outliers["row"].tolist() == [7]


def test_a_condition_is_never_lost_in_silence():
    data = table(0)
    data.loc[data["condition"] == "tb", "f"] = -999
    with pytest.raises(DataError, match=r"Every row of the condition 'tb'.*column 'f'"):
        study(data)


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, shape: rng.standard_t(3, shape),
        lambda rng, shape: rng.lognormal(0, 1.5, shape),
        lambda rng, shape: rng.negative_binomial(0.5, 0.05, shape) * (rng.random(shape) < 0.4),
        lambda rng, shape: rng.poisson(500, shape) * (rng.random(shape) < 0.9),
    ],
    ids=["t3", "log-normal", "sparse counts", "dropouts"],
)
@pytest.mark.parametrize("rows", [40, 1000])
def test_honest_tails_stay(draw, rows):
    rng = np.random.default_rng(0)
    studies = [cb.Study(draw(rng, (rows, 5)), np.arange(rows) % 4) for _ in range(60)]
    assert sum(each.outliers["column"].nunique() for each in studies) <= 0.015 * 5 * 60


@seeds
def test_strong_treatments_and_top_doses_stay(seed):
    rng, data = np.random.default_rng(seed), table(seed)
    data.loc[data["condition"] == "ta", "a"] -= 60 * (rng.random(200) < 0.93)  # Some escape.
    data.loc[[0, 1, 2], "condition"] = ["alone", "pair", "pair"]
    data.loc[[0, 1, 2], "f"] = [-300, 5000, 7000]
    data["dose"] = rng.choice([0.1, 0.2, 0.3, 100], len(data), p=[0.32, 0.32, 0.32, 0.04])
    assert study(data, covariates="dose").findings == ()


@pytest.mark.parametrize("transform", [None, "log"])
def test_the_sachs_cells_all_stay(transform):
    sachs = cb.datasets.sachs()
    assert cb.Study(sachs.raw, "condition", transform=transform).counts.sum() == 7466


def test_gies_and_the_pymc_models_name_the_cell_too():
    data = table(0)[NAMES][:200]
    expected = cb.gies(data.drop(index=5)).graph
    data.loc[5, "d"] *= 1000
    with pytest.warns(ModelWarning, match="column 'd', row 5"):
        assert cb.gies(data).graph == expected
    with pytest.warns(ModelWarning, match="column 'd', row 5"):
        cb.models.dag(data, cb.Graph.from_edges(SLOPES, variables=NAMES))


def test_out_of_core_a_slip_is_left_out_or_refused(tmp_path):
    data = table(0)
    data.loc[5, "d"] *= 1000
    data = pd.concat([data, data[790:]], ignore_index=True)
    data.to_parquet(path := tmp_path / "cells.parquet")
    for source in path, dd.from_pandas(data, npartitions=3):
        streamed = cb.Study.from_partitions(source, "condition", TARGETS)
        assert_same_rows(streamed, study(data))
        assert codes(streamed) == {"gross_outliers", "repeated_rows"}
        assert sum(len(block.codes) for block in streamed.blocks()) == 799
        assert streamed.dropped_rows == 0
    with pytest.raises(DataError, match=r"gross outlier .* column 'd'"):
        cb.Study.from_partitions(dd.from_pandas(data[:800], npartitions=20), "condition")
    twice = dd.concat([dd.from_pandas(table(0), npartitions=1)] * 2)
    with pytest.raises(DataError, match="exact repeats"):
        cb.Study.from_partitions(twice, "condition")
    assert cb.Study.from_partitions(twice, "condition", keep_rows=True).counts.sum() == 1600


# Numbered plates


@seeds
@pytest.mark.parametrize("dtype", [int, float])
def test_a_numbered_plate_gets_an_effect_for_each_level(seed, dtype):
    data, plate = table(seed), np.random.default_rng(seed).integers(0, 4, 800)
    data[NAMES] += np.array([0, 3, -2, 1.0])[plate, None]
    plated = study(data.assign(plate=(plate + 1).astype(dtype)), covariates="plate")
    assert_no_false_arrow(cb.discover(plated))
    assert "'plate' (4 levels)" in repr(plated)


def test_other_numbers_get_a_slope_in_memory_and_out_of_it():
    steps = np.arange(800)
    data = table(0).assign(plate=steps // 200, age=steps // 10, dose=steps % 4 / 2, day=steps % 3)
    options = {"covariates": ["plate", "age", "dose", "day"], "types": {"day": "continuous"}}
    parts = dd.from_pandas(data, npartitions=8)  # Each holds one plate, and only ten ages.
    for read in study(data, **options), cb.Study.from_partitions(parts, "condition", **options):
        assert read.regressors == (*(f"plate[{k}]" for k in range(4)), "age", "dose", "day")
        assert "'age' (a slope)" in repr(read)


# Rows that are not independent


@seeds
@pytest.mark.parametrize("crossed", [False, True])
@pytest.mark.parametrize("slopes", [0.0, 0.3])
def test_a_few_mice_give_no_false_arrow_or_side_effect(seed, crossed, slopes):
    clustered = study(mice(seed, crossed=crossed, slopes=slopes), cluster="mouse")
    post = cb.discover(clustered)
    assert_no_false_arrow(post)
    change = post.mechanism_change.to_pandas()
    for condition, target in TARGETS.items():
        assert change.loc[condition].drop(target).max() < 0.9
    if not slopes:
        # Treatments of four mice each are too weak to rule out loops and hidden causes.
        assert adjacency(post)[LINKED].min() > (0.95 if crossed else 0.5)
        assert adjacency(cb.discover(clustered, model="dag"))[LINKED].min() > 0.95
        assert cb.causal_effect(post, "d", "e", random_seed=1).mean() == pytest.approx(0.9, abs=0.1)
    if crossed:
        assert min(change.loc[pair] for pair in TARGETS.items()) > 0.5


@seeds
@pytest.mark.parametrize(
    "design", [{"rows": 3, "levels": 3}, {"rows": 1, "levels": 2, "crossed": True}], ids=str
)
def test_replicates_are_averaged_and_paired_readings_compared(seed, design):
    clustered = study(mice(seed, count=40, **design), cluster="mouse")
    assert clustered.statistics.counts.tolist() == [40] * 4
    post = cb.discover(clustered)
    assert_no_false_arrow(post)
    assert linkage(post)[LINKED].min() > 0.8


@seeds
def test_clusters_keep_the_size_of_a_shift_and_widen_its_error(seed):
    data = mice(seed)
    moments = study(data, cluster="mouse").statistics
    means = data.groupby(["condition", "mouse"])[NAMES].mean().groupby("condition")
    np.testing.assert_allclose(
        moments.center + moments.scale * moments.means, means.mean().loc[CONDITIONS]
    )
    noise = moments.spread(np.ones(4, dtype=bool), within=True) * moments.scale
    error = noise * np.sqrt(1 / moments.counts[0] + 1 / moments.counts[1])
    assert (error > 0.85 * np.sqrt(means.var().mean() * 2 / 4)).all()  # A t test of the mice.


@seeds
def test_gies_and_categories_get_clusters_too(seed):
    data = mice(seed, count=6, rows=200).query("condition == 'ctrl'").drop(columns="condition")
    alike = mice(seed, count=6, rows=200, levels=0)[:1200][NAMES]  # The same noise.
    assert cb.gies(cb.Study(data, cluster="mouse")).graph == cb.gies(alike).graph
    assert cb.gies(data[NAMES]).graph != cb.gies(alike).graph
    rng, mouse = np.random.default_rng(seed), np.arange(3000) // 500
    unrelated = pd.DataFrame(rng.random((3000, 5)) < rng.uniform(0.1, 0.9, (6, 5))[mouse])
    assert adjacency(cb.discover(unrelated)).max() > 0.99
    post = cb.discover(cb.Study(unrelated.assign(mouse=mouse), cluster="mouse"))
    assert adjacency(post).max() < 0.95


@pytest.mark.parametrize("crossed", [False, True])
def test_bag_and_check_resample_whole_clusters(crossed):
    clustered = study(mice(0, count=8, rows=30, crossed=crossed), cluster="mouse")
    groups = strata(clustered, pool_single_rows=False)
    assert list(map(len, groups)) == [8] * (1 if crossed else 4)
    twice = clustered.take_units(groups[0][[0, 0, 1]])
    assert np.bincount(twice.measured.clusters).tolist() == [120 if crossed else 30] * 3
    post = cb.discover(clustered)
    assert adjacency(cb.bag(post, clustered, resamples=6))[~LINKED].max() < 0.8
    assert "halves" not in cb.check(post, clustered).warnings
    with pytest.raises(ValueError, match="other rows"):
        cb.check(post, study(mice(0, count=8, rows=30, crossed=crossed), variables=NAMES))


def test_halves_deals_out_more_clusters_than_the_rows_are_worth():
    clustered = study(mice(0, count=10, rows=8, levels=20, slopes=2), cluster="mouse")
    assert clustered.statistics.counts.sum() < 40
    assert "halves" not in cb.check(cb.discover(clustered), clustered, checks="halves").warnings


def test_a_covariate_of_whole_clusters_is_taken_out_of_their_means():
    data = mice(0, count=6, levels=0.1)
    male = data["mouse"].str[-1].astype(int) < np.where(data["condition"] == "ctrl", 1, 5)
    data = data.assign(male=male, f=data["f"] + 5 * male)
    post = cb.discover(study(data, cluster="mouse", covariates="male"))
    assert post.mechanism_change.sel(variable="f").max() < 0.5
    assert linkage(post)[LINKED].min() > 0.95
    aligned = study(data.assign(male=data["condition"] == "ta"), cluster="mouse", covariates="male")
    assert "confounded_covariates" in codes(cb.discover(aligned))


def test_clusters_that_show_nothing_are_refused():
    with pytest.raises(DataError, match="only one 'mouse'"):
        study(mice(0, count=1), cluster="mouse")
    data = mice(0)
    with pytest.raises(DataError, match="'f' has one value for each 'mouse'"):
        study(data.assign(f=data.groupby("mouse")["f"].transform("first")), cluster="mouse")


@seeds
@pytest.mark.parametrize("decimals", [2, 12])
def test_repeats_of_fine_rows_count_once(seed, decimals):
    data = table(seed, 20).round(decimals)
    repeated = study(pd.concat([data] * 10, ignore_index=True))
    assert_same_rows(repeated, study(data))
    assert "720 exact repeats" in repr(cb.discover(repeated))
    assert repeated.take(np.arange(80).repeat(2)).counts.sum() == 160


@seeds
@pytest.mark.parametrize("columns", [2, 4, 30])
def test_counts_and_coarse_readings_repeat_by_chance(seed, columns):
    rng = np.random.default_rng(seed)
    z = rng.normal(size=(2000, 1)) + 0.3 * rng.normal(size=(2000, columns))
    hurdle = np.exp(z) * (z > 0)
    for values in rng.poisson(np.exp(z - 2)), rng.poisson(np.exp(z + 3)), z.round(1), hurdle:
        assert "repeated_rows" not in codes(cb.Study(values))


@seeds
def test_serial_dependence_is_named_and_its_remedy_works(seed):
    rng = np.random.default_rng(seed)
    series = lfilter([0.3], [1, -0.95], rng.normal(size=(4, 600, 6)), axis=1)
    data = pd.concat(map(propagate, series, CONDITIONS), ignore_index=True)
    with pytest.warns(ModelWarning, match="Neighbouring rows.*cluster="):
        cb.discover(study(data))
    assert_no_false_arrow(cb.discover(study(data.assign(run=data.index // 100), cluster="run")))
    for independent in table(seed), table(seed).sort_values("d"):
        assert "serial_dependence" not in codes(cb.discover(study(independent)))


# Columns that are no measurements


@seeds
@pytest.mark.parametrize("rows", [8, 200])
@pytest.mark.parametrize("form", ["{:.0f}", "{:.1f}", "{:.3f}", "{:.3g}"])
def test_rounded_percentages_are_refused(seed, rows, form):
    parts = np.exp(table(seed, rows)[NAMES] / 3)
    shares = (100 * parts.div(parts.sum(axis=1), axis=0)).map(lambda x: float(form.format(x)))
    shares["other"] = np.random.default_rng(seed).normal(size=len(shares))
    for data in shares, shares.astype("float32"):
        with pytest.raises(DataError, match="'f' are linear functions of each other"):
            cb.Study(data)
    with pytest.raises(DataError, match="up to rounding"):
        cb.Study.from_partitions(dd.from_pandas(shares, npartitions=2))


@seeds
def test_tight_links_and_agreeing_ratings_pass(seed):
    rng = np.random.default_rng(seed)
    chain = np.cumsum(rng.normal(size=(300, 5)) * [1, 0.045, 0.045, 0.045, 0.045], axis=1)
    assert np.corrcoef(chain.T)[0, 1] > 0.998
    for values in chain, chain.round(2), chain.round(0):
        assert len(cb.Study(values).variables) == 5


@seeds
@pytest.mark.parametrize("divided", [NAMES, ["d"]])
@pytest.mark.parametrize("transform", [None, "log"])
def test_controls_that_were_divided_by_themselves_are_refused(seed, divided, transform):
    data = table(seed, 20)
    data[divided] /= 10
    data.loc[data["condition"] == "ctrl", divided] = 1.0
    with pytest.raises(DataError, match=r"'ctrl' has one value of .*'d'.*fold changes"):
        study(data, transform=transform)
    with pytest.raises(DataError, match="fold changes"):
        cb.Study(data, "condition", transform=transform).with_interventions(TARGETS)


def test_a_variable_may_be_off_in_the_controls():
    data = table(0, 20)
    data.loc[data["condition"] == "ctrl", "f"] = 0.0
    assert study(data).counts.sum() == 80


@pytest.mark.parametrize(
    "route", ["cells.csv", "cells.csv --mask mask.csv", "cells.parquet --out-of-core", "cells.h5ad"]
)
@pytest.mark.parametrize("within", [False, True])
def test_a_running_number_is_refused_beside_exclude(tmp_path, monkeypatch, capsys, route, within):
    monkeypatch.chdir(tmp_path)
    data = table(0, 30)[:60].assign(number=np.arange(60) % (30 if within else 60)).rename(index=str)
    data.to_csv("cells.csv", index=False)
    data.to_parquet("cells.parquet", index=False)
    anndata.AnnData(data.drop(columns="condition"), data[["condition"]]).write_h5ad("cells.h5ad")
    pd.DataFrame({"a": np.arange(60) // 30, "b": 0}).to_csv("mask.csv", index=False)
    excluded = "f,condition" if "mask" in route else "f"
    assert main(["discover", *route.split(), "--exclude", excluded]) != 0
    assert "running number" in capsys.readouterr().err


def test_the_command_line_takes_clusters_slopes_and_all_rows(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    data = mice(0, rows=30).assign(day=lambda rows: rows.index % 3)
    data.loc[5, "d"] *= 1000
    data.to_csv("mice.csv", index=False)
    options = ["mice.csv", "--cluster", "Mouse", "--slopes", "day"]
    assert main(["discover", *options, "--target", "ta=a", "-o", "fit.nc"]) == 0
    assert "--keep-rows" in "".join(capsys.readouterr())
    read = {"covariates": "day", "types": {"day": "continuous"}, "cluster": "mouse"}
    expected = cb.Study(data, "condition", {"ta": "a"}, **read)
    np.testing.assert_allclose(
        cb.load("fit.nc").edge_probability, cb.discover(expected).edge_probability, atol=1e-6
    )
    assert main(["discover", *options, "--keep-rows"]) == 0
    assert "outlier" not in "".join(capsys.readouterr())
