import json
import os
from functools import partial
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

import causalbayes as cb
from causalbayes.cli import main
from causalbayes.cli.outputs import write_table, writing
from causalbayes.common.files import TABLES
from causalbayes.errors import InputError

DATA = cb.datasets.simulate(3, rows=40, random_seed=1).data[["x0", "x1", "x2"]]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("runs/results").mkdir(parents=True)
    DATA[:20].to_csv("runs/ctrl.csv", index=False)
    DATA[20:].to_csv("outside.csv", index=False)
    Path("runs/drug.csv").symlink_to("../outside.csv")
    Path("soft.csv").symlink_to("runs/ctrl.csv")
    Path("soft.nc").symlink_to("runs/ctrl.csv")
    Path("alias").symlink_to("runs")
    Path("hard.csv").hardlink_to("runs/ctrl.csv")
    DATA.assign(c=["a", "b"] * 20).to_parquet(
        "parts", partition_cols="c", basename_template="{i}.parquet"
    )
    Path("side.csv").write_text("never read")


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("discover runs --edges runs/ctrl.csv", "would overwrite"),
        ("gies runs --edges alias/ctrl.csv", "would overwrite"),
        ("discover runs --edges soft.csv", "would overwrite"),
        ("discover runs -o soft.nc", "would overwrite"),
        ("discover runs --edges hard.csv", "would overwrite"),
        ("discover runs --edges outside.csv", "would overwrite"),
        ("discover hard.csv --edges runs/ctrl.csv", "would overwrite"),
        ("discover parts --edges parts/c=a/0.parquet", "would overwrite"),
        ("discover runs --targets side.csv --edges side.csv", "would overwrite"),
        ("discover runs --mask side.csv --edges side.csv", "would overwrite"),
        ("gies runs --knowledge side.csv --edges side.csv", "would overwrite"),
        ("effect side.csv -o side.csv", "would overwrite"),
        ("discover runs --edges same.txt --dot same.txt", "would overwrite"),
        ("discover runs --edges runs/edges.csv", "next run would read it"),
        ("discover alias --edges runs/edges.csv.gz", "next run would read it"),
        ("discover parts -o parts/c=a/fit.nc", "next run would read it"),
        ("discover runs -o r.html", "no .html form"),
        ("discover runs --dot g.png", "no .png form"),
        ("discover runs --edges e.xls", "no .xls form"),
        ("discover runs --edges e.xlsx.gz", "no .xlsx form"),
        ("effect fit.nc -o effects.nc", "no .nc form"),
    ],
)
def test_a_harmful_output_is_refused_before_the_work(command, message, capsys, monkeypatch):
    monkeypatch.setattr(cb, "read_table", None)
    before = contents()
    assert main(command.split()) == 1
    assert message in capsys.readouterr().err
    assert contents() == before


@pytest.mark.parametrize(
    "suffix", [*TABLES, ".csv.gz", ".tsv.bz2", ".csv.zip", ".json", ".dat", ""]
)
def test_no_output_changes_what_a_folder_reads_as(suffix):
    before = cb.read_table("runs")
    try:
        with writing([Path("runs")], edges=Path(f"runs/edges{suffix}")) as write:
            write("edges", partial(write_table, DATA))
    except InputError:
        assert not list(Path("runs").glob("edges*"))
    pd.testing.assert_frame_equal(cb.read_table("runs"), before)


def test_other_results_may_stay_beside_the_data():
    command = "discover runs -o runs/fit.nc --dot runs/g.dot --edges runs/results/edges.csv"
    assert [main(command.split()), main(command.split())] == [0, 0]


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("e", pd.read_csv),
        ("e.csv.gz", partial(pd.read_csv, compression="gzip")),
        ("e.TSV", pd.read_table),
        ("e.tsv.bz2", partial(pd.read_table, compression="bz2")),
        ("e.XLSX", partial(pd.read_excel, engine="calamine")),
        ("e.parquet", pd.read_parquet),
        ("e.json", lambda name: pd.DataFrame(json.loads(Path(name).read_text()))),
    ],
)
def test_a_table_has_the_format_that_its_name_says(name, read):
    assert main(["discover", "outside.csv", "-o", "fit.nc", "--edges", name]) == 0
    post = cb.load("fit.nc")
    pd.testing.assert_frame_equal(read(name), post.edges(), check_dtype=False)
    assert main(["effect", "fit.nc", "x0", "x1", "-o", name]) == 0
    expected = cb.summarize(cb.causal_effect(post, "x0", "x1", random_seed=0))
    np.testing.assert_allclose(read(name)["mean"], expected["mean"])


def test_text_stays_text_in_a_workbook():
    names = ["=1+1", "{=A1}", "#N/A", "-x", "SEPT2", "007", "1e5", "größe"]
    write_table(pd.DataFrame({"cause": [*names, "a\x07b"], "probability": 0.5}), Path("e.xlsx"))
    assert {cell.data_type for cell in openpyxl.load_workbook("e.xlsx").active["A"]} == {"s"}
    read = pd.read_excel("e.xlsx", engine="calamine", keep_default_na=False)
    assert read["cause"].tolist() == [*names, "a\x07b"]


@pytest.mark.skipif(os.name != "posix", reason="Needs a named pipe.")
def test_two_outputs_may_share_a_pipe():
    os.mkfifo("pipe")
    reader = os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)
    assert main(["discover", "outside.csv", "--edges", "pipe", "--dot", "pipe"]) == 0
    text = os.read(reader, 10_000).decode()
    os.close(reader)
    assert text.startswith("cause,effect")
    assert "digraph" in text
