import html
import json
import re
from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import causalbayes as cb
from causalbayes.cli import main
from causalbayes.errors import InputError
from causalbayes.reporting import tables


def text(path, section):
    found = re.search(f'<section id="{section}".*?</section>', path.read_text("utf-8"), re.DOTALL)
    return " ".join(html.unescape(re.sub("<[^>]*>", "", found[0])).split())


def table(path, name):
    contents = re.search('id="contents">(.*?)</script>', path.read_text("utf-8"))[1]
    columns, rows, _ = json.loads(contents)["tables"][name]
    return pd.DataFrame(rows, columns=[key for key, *_ in columns])


def test_it_leads_with_the_true_arrows_and_their_signs(marked):
    found = text(marked.path, "found")
    assert "2 direct effects are more likely than not, 2 with a chance above 95%" in found
    assert f"{marked.first} raises {marked.second} >99%" in found
    assert f"{marked.second} lowers {marked.third} >99%" in found
    assert "acted on 2 of 2 stated targets" in found
    assert "2 checks found no problem" in text(marked.path, "trust")


def test_the_total_effect_is_the_product_of_the_slopes(marked):
    effects = table(marked.path, "effects").set_index(["cause", "effect"])
    row = effects.loc[marked.first, marked.third]
    assert float(row["mean"]) == pytest.approx(1.5 * -0.8, abs=0.1)
    assert row["direction"] == "decidable"


def test_the_effect_between_chosen_variables_enters_the_summary(marked, tmp_path):
    chosen = [marked.third, marked.first]
    cb.report(
        marked.post, marked.study, path := tmp_path / "r.html", checks=False, variables=chosen
    )
    assert f"{marked.first} would change {marked.third} by -1." in text(path, "found")
    assert text(path, "found").count("would change") == 1


def test_a_replication_says_which_arrows_held(marked, tmp_path):
    flipped = marked.data.assign(**{marked.third: -marked.data[marked.third]})
    other = cb.Study(flipped, "arm", marked.study.interventions, covariates=[marked.covariate])
    options = {"checks": False, "replication": cb.replication(marked.post, other)}
    cb.report(marked.post, marked.study, path := tmp_path / "report.html", **options)
    assert "In another study, 1 of 2 likely arrows held" in text(path, "trust")
    verdicts = table(path, "new_arrows").set_index("effect")["verdict"]
    assert verdicts.to_dict() == {marked.second: "holds", marked.third: "opposite sign"}


def test_a_loaded_fit_gives_the_same_file_with_the_seed_of_the_fit(marked, tmp_path):
    marked.post.save(tmp_path / "fit.nc")
    options = {"title": marked.title, "checks": ["targets", "duplicates"]}
    cb.report(cb.load(tmp_path / "fit.nc"), marked.study, tmp_path / "again.html", **options)
    assert (tmp_path / "again.html").read_bytes() == marked.path.read_bytes()
    assert plt.get_fignums() == []
    assert cb.load(tmp_path / "fit.nc").provenance["random_seed"] == "7"


def test_an_open_direction_is_not_told_as_a_cause(tmp_path):
    study = cb.datasets.simulate(cb.Graph.from_edges([("x", "y")]), random_seed=1).study()
    post = cb.discover(study, method="mcmc", random_seed=7)
    cb.report(post, study, path := tmp_path / "report.html", checks=False)
    assert "No direct effect is likely" in text(path, "found")
    assert "1 pair is probably linked, with the direction open" in text(path, "found")
    assert set(table(path, "effects")["direction"]) == {"open"}
    assert "No check was run" in text(path, "trust")
    assert "Its random seed was 7." in text(path, "methods")


def test_a_loop_is_named(tmp_path):
    loop = cb.Graph.from_edges([("x", "y"), ("y", "x")])
    study = cb.datasets.simulate(loop, interventions=2, random_seed=1).study()
    cb.report(cb.discover(study), study, path := tmp_path / "report.html", checks=False)
    assert re.search("Feedback probably runs through (x, y|y, x)", text(path, "found"))


def test_a_failed_check_and_a_caution_stand_at_the_top(tmp_path):
    sim = cb.datasets.simulate(
        cb.Graph.from_edges([("x", "y")]), interventions={"drug": "y"}, random_seed=1
    )
    study = cb.Study(sim.data, "condition", {"drug": "x"})
    post = replace(cb.discover(study), findings=(cb.Finding("odd", "The <b> plate melted."),))
    cb.report(post, study, path := tmp_path / "report.html", checks="targets")
    assert "The data do not show that for x under drug" in text(path, "found")
    assert "1 of 1 check found a problem" in text(path, "trust")
    assert "The <b> plate melted." in text(path, "trust")
    assert "with hidden common causes and with feedback loops" in text(path, "methods")


def test_categories_get_a_report_with_differences_in_probability(tmp_path):
    sim = cb.datasets.simulate(3, interventions=1, random_seed=1)
    data = (sim.data.drop(columns="condition") > 0).replace({True: "on", False: "off"})
    study = cb.Study(data, sim.data["condition"], sim.study().interventions)
    cb.report(cb.discover(study), study, path := tmp_path / "report.html", checks=False)
    assert set(table(path, "columns")["levels"]) == {"off, on"}
    assert table(path, "arrows")["slope"].astype(float).abs().between(0, 1).all()


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("report.pdf", {}, r"End the name in \.html"),
        ("absent/report.html", {}, "folder does not exist"),
        ("report.html", {"variables": ["__proto_"]}, "Did you mean"),
        ("report.html", {"checks": "halfs"}, "Did you mean 'halves'"),
        ("report.html", {"study": pd.DataFrame(np.eye(9)[:, :2])}, "fitted with the variables"),
    ],
)
def test_bad_input_leaves_the_earlier_file(marked, tmp_path, name, options, message):
    (tmp_path / "report.html").write_text("earlier")
    with pytest.raises(InputError, match=message):
        cb.report(marked.post, path=tmp_path / name, **{"study": marked.study} | options)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_a_large_network_shows_its_hub_and_lists_every_arrow(tmp_path):
    names = [f"g{number}" for number in range(40)]
    star = cb.Graph.from_edges([("g39", name) for name in names[30:39]], names)
    study = cb.datasets.simulate(star, random_seed=1).study()
    post = cb.discover(study, knowledge=cb.Knowledge(allowed=star.directed_edges))
    cb.report(post, study, path := tmp_path / "report.html", checks=False)
    assert "shows 10 of the 40 variables, the best connected" in text(path, "network")
    assert set(table(path, "effects")["effect"]) == set(names[30:])
    assert len(table(path, "arrows")) == len(post.edges())


def test_a_screen_is_told_in_fold_changes_and_stays_sparse(tmp_path):
    cells = cb.datasets.simulate_screen(40, targets=8, guides=2, controls=500, random_seed=1).data
    with pytest.warns(cb.errors.ModelWarning, match="not measured: G3"):
        study = cb.Study.from_counts(
            cells.drop(columns="G3"), "guide", size="total_counts", covariates="batch"
        )
    post = cb.discover(study)
    cb.report(post, study, path := tmp_path / "report.html", checks="guides")
    assert "of 16 treatments clearly worked" in text(path, "found")
    assert "log fold changes" in text(path, "treatments")
    assert set(table(path, "arrows")["cause"]) <= {f"G{number}" for number in range(9)}
    assert "treatment aimed at G3, which was not measured" in set(table(path, "conditions")["role"])
    assert "_contents" not in vars(study)
    ax = cb.plots.responses(post)
    guides = [label.get_text() for label in ax.get_yticklabels()]
    assert [name[:-1] for name in guides[::2]] == [name[:-1] for name in guides[1::2]]
    np.testing.assert_array_equal(ax.images[0].get_array(), post.response.sel(condition=guides))


def test_a_mixed_table_names_its_levels_and_its_gaps(tmp_path):
    rng = np.random.default_rng(1)
    smokes, site = rng.random(400) < 0.5, rng.integers(3, size=400)
    weight = 70 - 4 * smokes + 5 * (site == 1) + rng.normal(size=400)
    weight[:20] = np.nan
    habit, place = np.where(smokes, "smoker", "never"), np.array(["a", "b]", "c["])[site]
    study = cb.Study(pd.DataFrame({"habit": habit, "site": place, "weight": weight}))
    post = cb.discover(study, knowledge=cb.Knowledge(tiers=[["habit", "site"], ["weight"]]))
    cb.report(post, study, path := tmp_path / "report.html", checks=False)
    assert "habit = smoker lowers weight" in text(path, "found")
    assert "site affects weight" in text(path, "found")
    assert "20 missing cells" in text(path, "methods")
    assert list(table(path, "columns")["missing"]) == ["0", "0", "20"]
    effects = table(path, "effects").set_index(["cause", "effect"])
    assert float(effects.loc[("site[b]]", "weight"), "mean"]) == pytest.approx(5, abs=0.4)
    assert "no clear sign" in [t.get_text() for t in cb.plots.graph(post).get_legend().get_texts()]


def test_a_thinned_table_keeps_the_first_rows_of_every_name(monkeypatch):
    monkeypatch.setattr(tables, "MOST_ROWS", 40)
    pairs = [(f"c{cause}", f"e{effect}") for cause in range(20) for effect in range(20)]
    _, rows, omitted = tables.tabulate("arrows", pd.DataFrame(pairs, columns=["cause", "effect"]))
    assert (len(rows), omitted) == (40, 360)
    assert len({name for row in rows for name in row}) == 40


def test_the_command_names_the_data_file_and_will_not_overwrite_it(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    data = cb.datasets.simulate(3, random_seed=1).data
    data.to_csv(name := "R&D 'mice' &lt;.csv", index=False)
    assert main(["discover", name, "--output", "fit.nc"]) == 0
    assert main(["report", "fit.nc", name, "--checks", "residuals", "--show", "x0,X1"]) == 0
    page = (tmp_path / "report.html").read_text("utf-8")
    assert html.unescape(re.search("<h1>(.*)</h1>", page)[1]) == f"Causal analysis of {name}"
    assert "1 check found no problem" in page
    assert "shows 2 of the 3 variables" in page
    assert main(["report", "fit.nc", name, "--no-checks", "--replication", "fit.nc"]) == 0
    assert "holds the rows that were fitted" in text(tmp_path / "report.html", "trust")
    assert main(["report", "fit.nc", name, "--output", name]) == 1
    assert pd.read_csv(name).shape == data.shape
