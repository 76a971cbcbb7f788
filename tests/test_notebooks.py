"""The saved notebooks are clean, and their runner tells a good run from a bad one."""

import re
import runpy
import tomllib
from pathlib import Path

import nbformat
import pytest

FOLDER = Path(__file__).parent.parent / "notebooks"
NOTEBOOKS = sorted(FOLDER.glob("*.ipynb"))
TABLE = 'import pandas as pd\nsummary = pd.DataFrame({"here": {"answer": 0.5}})\nsummary'


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_saved_notebook_is_whole_small_and_portable(path):
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in code] == list(range(1, len(code) + 1))
    assert path.stat().st_size < 400_000
    for output in (output for cell in code for output in cell.outputs):
        text = output.get("text") or output.get("data", {}).get("text/plain", "")
        assert output.output_type != "error"
        assert not re.search(r"\.py:\d|site-packages|ipykernel|ipywidgets|\x1b|━", text)
    prose = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    assert all((FOLDER / link).exists() for link in re.findall(r"\]\(([^)]+)\)", prose))


def test_every_notebook_is_listed_and_has_headlines():
    headlines = tomllib.loads((FOLDER / "headlines.toml").read_text("utf-8"))
    assert list(headlines) == [path.stem for path in NOTEBOOKS]
    listed = re.findall(r"\((\w+\.ipynb)\)", (FOLDER / "README.md").read_text("utf-8"))
    assert sorted(listed) == [path.name for path in NOTEBOOKS]


@pytest.mark.parametrize(
    ("source", "ranges", "flags", "status", "saved", "said"),
    [
        (TABLE, "answer = [0, 1]", [], 0, True, "ok"),
        (TABLE, "answer = [0, 1]", ["--check"], 0, False, "ok"),
        (TABLE, "answer = [0.6, 1]", [], 1, False, "'answer' is 0.5, outside [0.6, 1]"),
        (TABLE, "other = [0, 1]", [], 1, False, "'answer' has no range"),
        ("1 / 0", "", [], 1, False, "division by zero"),
    ],
    ids=["saves", "checks", "out of range", "renamed", "crashes"],
)
def test_the_runner_saves_only_a_run_that_passes(
    tmp_path, capsys, source, ranges, flags, status, saved, said
):
    path, headlines = tmp_path / "tiny.ipynb", tmp_path / "headlines.toml"
    nbformat.write(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source)]), path)
    headlines.write_text(f"[tiny]\n{ranges}\n")
    main = runpy.run_path(str(FOLDER / "run.py"))["main"]
    assert main([str(path), "--headlines", str(headlines), *flags]) == status
    assert said in capsys.readouterr().out
    (cell,) = nbformat.read(path, as_version=4).cells
    assert (cell.execution_count, bool(cell.outputs)) == ((1, True) if saved else (None, False))
