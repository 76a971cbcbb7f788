"""Mixed tables with gaps in figures, reports, comparisons and commands."""

import json
import re

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import causalbayes as cb
from causalbayes.cli import main
from causalbayes.errors import DataError

pytestmark = pytest.mark.filterwarnings("ignore::causalbayes.errors.ModelWarning")

PAIN = ["none", "mild", "bad"]
TIERS = cb.Knowledge(tiers=[["dose", "site"], ["level"], ["pain", "cured"]])


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    dose, site = rng.uniform(0.1, 0.9, 400), rng.choice([10, 20, 30], 400)
    level = 25 * (dose - 0.5) ** 2 + 2.0 * (site == 20) + 0.5 * rng.standard_normal(400)
    pain = np.array(PAIN)[np.searchsorted([1.2, 2.8], level + rng.standard_normal(400))]
    cured = np.where(level + rng.standard_normal(400) > 2, "Yes", "no")
    frame = pd.DataFrame({"dose": dose, "site": site, "level": level, "pain": pain, "cured": cured})
    return frame.mask(rng.random(frame.shape) < [0, 0, 0.05, 0.05, 0.05])


@pytest.fixture(scope="module")
def study(table):
    ordered = pd.Categorical(table["pain"], PAIN, ordered=True)
    return cb.Study(table.assign(pain=ordered), types={"site": "nominal"})


@pytest.fixture(scope="module")
def post(study):
    return cb.discover(study, knowledge=TIERS)


@pytest.fixture
def run(capsys):
    def command(*words):
        status = main(list(map(str, words)))
        return status, *capsys.readouterr()

    return command


def test_a_dose_response_follows_the_curve_over_the_observed_range(table, post):
    dose, mean = cb.plots.dose_response(post, "dose", "level", draws=50).lines[0].get_data()
    assert (dose[0], dose[-1]) == (table["dose"].min(), table["dose"].max())
    np.testing.assert_allclose(mean, 25 * (dose - 0.5) ** 2 + 2 / 3, atol=0.5)


def test_levels_get_points(table, post):
    ax = cb.plots.dose_response(post, "site", "cured", draws=50)
    assert [label.get_text() for label in ax.get_xticklabels()] == ["10", "20", "30"]
    assert ax.get_ylabel() == "probability that cured is Yes"
    seen = table["cured"].map({"no": 0, "Yes": 1}).groupby(table["site"]).mean()
    np.testing.assert_allclose(ax.lines[0].get_ydata(), seen, atol=0.1)


def test_figures_name_any_transform():
    data = cb.datasets.simulate(cb.Graph.from_edges([("x", "y")]), random_seed=1).data[["x", "y"]]
    post = cb.discover(cb.Study(data, transform={"x": "arcsinh"}))
    draws = cb.causal_effect(post, "x", "y", draws=20)
    assert "arcsinh of x" in cb.plots.effect(draws).get_xlabel().replace("\n", " ")


def test_the_report_says_how_the_table_was_modelled(table, study, post, tmp_path):
    cb.report(post, study, tmp_path / "report.html", checks=False)
    page = " ".join(re.sub("<[^>]*>", "", (tmp_path / "report.html").read_text()).split())
    for words in [
        f"{table.isna().sum().sum()} missing cells were taken as missing at random",
        "Unordered categories (site)",
        "dose affects level, along a curve",
        "level raises pain",
        "The effect of dose on level is curved",
    ]:
        assert words in page


def test_the_report_of_a_loaded_fit_of_categories_has_effects(table, tmp_path):
    study = cb.Study(table[["pain", "cured"]].dropna())
    cb.discover(study).save(tmp_path / "fit.nc")
    cb.report(cb.load(tmp_path / "fit.nc"), study, tmp_path / "report.html", checks=False)
    page = (tmp_path / "report.html").read_text()
    assert 'id="effects-table"' in page
    assert "BDeu prior" in page


def test_a_saved_fit_gives_back_its_types_and_transforms(table, run, tmp_path):
    data, fit = tmp_path / "data.csv", tmp_path / "fit.nc"
    table.to_csv(data, index=False, na_rep="?")
    options = "--type site=nominal --order pain=none,mild,bad --transform dose=log"
    assert run("discover", data, *options.split(), "--tier", "site", "-o", fit)[0] == 0
    assert cb.load(fit).transform == {"dose": "log"}
    assert cb.load(fit).types["pain"] == ("ordinal", tuple(PAIN))
    assert run("check", fit, data, "--checks", "duplicates")[0] == 0
    asked = ["--do", "site=20", "--do", "pain=BAD", "--draws", "20"]
    rows = json.loads(run("predict", fit, *asked, "--json")[1])["predictions"]
    means = {row["variable"]: row["mean"] for row in rows}
    assert (means["site[20]"], means["pain"]) == (1, 2)
    assert "cured: 0 = no, 1 = Yes" in run("predict", fit, *asked)[1]
    assert "not one of its levels" in run("predict", fit, "--do", "pain=awful")[2]
    assert "with --do" in run("predict", fit, "--shift", "pain=1")[2]


@pytest.mark.parametrize(
    ("option", "words"),
    [
        ("--type pain=ordinal", "with --order"),
        ("--type pain=rating", "nominal"),
        ("--order pain=none,bad", "holds 'mild'"),
        ("--transform dose=sqrt", "arcsinh"),
        ("--transform cured=log", "categorical variable 'cured'"),
    ],
)
def test_bad_column_options_are_explained(table, run, tmp_path, option, words):
    table.to_csv(tmp_path / "data.csv", index=False)
    status, _, error = run("discover", tmp_path / "data.csv", *option.split())
    assert status
    assert words in error


@pytest.fixture(scope="module")
def shifted():
    chain = cb.Graph.from_edges([("x", "y"), ("y", "z")])
    data = cb.datasets.simulate(chain, interventions={"drug": cb.Shift("y")}, random_seed=1).data
    return data.assign(y=np.exp(data["y"] / data["y"].std()))


@pytest.mark.parametrize("trait", ["distorted", "gaps", "category"])
def test_rivals_share_one_reading_of_the_table(shifted, trait):
    data, rng = shifted.copy(), np.random.default_rng(0)
    if trait == "gaps":
        data["z"] = data["z"].mask(rng.random(len(data)) < 0.2)
    if trait == "category":
        data["z"] = pd.qcut(data["z"], 3, labels=[*"bac"]).astype(str)
    kinds = {"shift": cb.Shift("y"), "do": cb.Perfect("y"), "wrong": cb.Shift("x")}
    rivals = {name: cb.Study(data, "condition", {"drug": kinds[name]}) for name in kinds}
    result = cb.compare_interventions(rivals)
    assert result.best == "shift"
    best, alone = result.posteriors["shift"], cb.discover(rivals["shift"], model="dag")
    assert "Fitted scales" in repr(best)
    sizes = (
        cb.causal_effect(p, "x", "y", draws=100, random_seed=0).mean().item() for p in (best, alone)
    )
    assert next(sizes) == pytest.approx(next(sizes), rel=0.15)


def test_rivals_may_have_other_conditions_unless_there_are_gaps(shifted):
    def rivals(data):
        pooled = cb.Study(data.drop(columns="condition").iloc[::-1, ::-1])
        return {"pooled": pooled, "shift": cb.Study(data, "condition", {"drug": cb.Shift("y")})}

    assert cb.compare_interventions(rivals(shifted)).best == "shift"
    with pytest.raises(DataError, match="in one order"):
        cb.compare_interventions(rivals(shifted.assign(z=shifted["z"].iloc[5:])))


def test_replication_passes_over_responses_that_are_unknown(shifted):
    data = shifted.assign(kind=np.resize([*"abc"], len(shifted)))
    post = cb.discover(cb.Study(data, "condition", {"drug": "y"}), model="dag")
    assert cb.replication(post, post).correlation == pytest.approx(1)
