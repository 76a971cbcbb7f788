import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import causalbayes as cb
from causalbayes.cli import main
from causalbayes.cli.app import app
from causalbayes.errors import FileWarning, InputError

DONE = {name: cb.Shift(target) for name, target in [("a", "raf"), ("b", "mek"), ("a again", "raf")]}
SIM = cb.datasets.simulate([("raf", "mek"), ("mek", "erk")], interventions=DONE, random_seed=1)
TARGETS = "condition,target\na,raf\nb,mek\nA again,raf\nelsewhere,not measured here\n"
FIRST = "cells.csv --only control,a,b"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("run")
    SIM.data.to_csv(path / "cells.csv", index=False)
    (path / "targets.csv").write_text(TARGETS)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(path)
        more = "--targets targets.csv --model dag -o fit.nc --responses responses.csv"
        assert main(f"discover {FIRST} {more}".split()) == 0
    return path


@pytest.fixture
def run(folder, monkeypatch, capsys):
    def run(command, *more, status=0):
        capsys.readouterr()
        ended, (out, err) = main([*command.split(), *more]), capsys.readouterr()
        assert ended == status, err
        return err if status else json.loads(out) if "--json" in command else out

    monkeypatch.chdir(folder)
    return run


def same(records, table):
    pd.testing.assert_frame_equal(pd.DataFrame(records), table, check_dtype=False)


def test_one_targets_file_serves_a_subset(run):
    post = cb.load("fit.nc")
    assert post.design.conditions == ("control", "a", "b")
    same(pd.read_csv("responses.csv"), post.responses())


def test_a_row_that_may_be_misspelt_is_not_passed_over(tmp_path):
    study, path = cb.Study(SIM.data, "condition"), tmp_path / "targets.csv"
    path.write_text(TARGETS.replace("again", "agian"))
    with pytest.raises(InputError, match="Did you mean 'a again'"):
        cb.read_targets(path, study)
    path.write_text(TARGETS.replace("A again", "third"))
    with pytest.warns(FileWarning, match="'a again' have no row"):
        assert cb.read_targets(path, study) == {"a": ["raf"], "b": ["mek"]}


def test_predict(run):
    printed = run("predict fit.nc --treatment A --treatment b --shift ERK=-1 --means --json")
    options = {"conditions": ["a", "b"], "shift": {"erk": -1}, "noise": False, "random_seed": 0}
    same(printed["predictions"], cb.summarize(cb.predict(cb.load("fit.nc"), **options)))
    assert "Check the scale" in run("predict fit.nc --do mek=900 -o far.csv")
    assert pd.read_csv("far.csv")["mean"][1] == 900
    assert "a name and a number" in run("predict fit.nc --do mek=high", status=1)
    assert "Did you mean 'mek'" in run("predict fit.nc --do mec=1", status=1)


def test_rank(run):
    printed = run("rank fit.nc --candidates raf,erk --pairs --draws 20 --json")
    options = {"candidates": ["raf", "erk"], "pairs": True, "draws": 20}
    same(printed["experiments"], cb.rank_experiments(cb.load("fit.nc"), **options).table)
    assert "effect of raf on erk" in run("rank fit.nc --effect raf,erk --draws 4")


def test_bag(run):
    study = cb.Study(SIM.data[:600], "condition", {"a": "raf", "b": "mek"})
    printed = run(f"bag fit.nc {FIRST} --resamples 3 --json")
    same(printed["edges"], cb.bag(cb.load("fit.nc"), study, resamples=3).edges())


@pytest.mark.parametrize("how", [["--targets", "targets.csv"], ["--repeats", "a again=A"]])
def test_replication(run, how):
    printed = run("replication fit.nc cells.csv --json -o held.csv --only", "control,a again", *how)
    assert printed["conditions"] == {"a again": "a"}
    assert [row["verdict"] for row in printed["arrows"] + printed["responses"]] == ["holds"] * 5
    same(printed["arrows"], pd.read_csv("held.csv"))


def test_several_columns_make_the_condition(run):
    doses = np.repeat([np.nan, 10, 1, 0.5], 200)
    table = SIM.data.replace({"condition": {"a again": "a"}}).assign(dose=doses)
    table.to_csv("doses.csv", index=False)
    Path("drugs.csv").write_text("condition,target\nA,raf\nb,mek\n")
    options = "doses.csv --condition condition,Dose"
    printed = run(f"discover {options} --targets drugs.csv --model dag --json -o doses.nc")
    assert [row["condition"] for row in printed["treatments"]] == ["a, 0.5", "a, 10", "b, 1"]
    assert "bagged" in run(f"bag doses.nc {options} --resamples 2")


def test_the_help_speaks_no_python(run):
    for name in ["", *(command.callback.__name__ for command in app.registered_commands)]:
        assert not re.search(r"<\w|list\[", run(f"{name} --help"))
