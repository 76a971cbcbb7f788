"""The files that a command writes."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

import causalbayes as cb
from causalbayes.common.arguments import listing
from causalbayes.common.files import (
    COMPRESSED,
    DELIMITED,
    FIGURES,
    NETCDF,
    PAGES,
    TABLES,
    check_suffix,
    replacing,
)
from causalbayes.errors import InputError, TooLargeError
from causalbayes.study.parquet import is_dataset

_PACKED = (".gz", ".bz2", ".xz", ".zip")
_TABLE = (*DELIMITED, ".xlsx", ".parquet", ".json")
_SUFFIXES = {
    "output": NETCDF,
    "table": _TABLE,
    "responses": _TABLE,
    "edges": _TABLE,
    "figure": FIGURES,
    "report": PAGES,
    "dot": (".dot", ".gv", ".txt"),
}
_FORMULA = r"^(?=[=+\-@\t\r])"
_NOT_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]")
_SHEET_ROWS = 2**20

type Write = Callable[[str, Callable[[Path], object]], None]


@contextmanager
def writing(inputs: Iterable[Path | None], **paths: Path | None) -> Iterator[Write]:
    """Refuse bad paths before the work, and yield a function that writes an output's file.

    It does nothing for an output that was not asked for. A failure leaves the earlier file whole.
    """
    wanted = {output: path.expanduser() for output, path in paths.items() if path is not None}
    for output, path in wanted.items():
        _check_format(path, _SUFFIXES[output])
    _protect([path.expanduser() for path in inputs if path is not None], wanted.values())

    def write(output: str, writer: Callable[[Path], object]) -> None:
        if output in wanted:
            with pending[output]:
                writer(scratch[output])

    with ExitStack() as stack:
        pending = {output: stack.enter_context(ExitStack()) for output in wanted}
        scratch = {
            output: pending[output].enter_context(replacing(wanted[output])) for output in wanted
        }
        yield write


def write_graph(write: Write, result: Any, edges: pd.DataFrame, dot: str) -> None:
    """Write whichever of the edge table, the DOT file and the figure are wanted."""
    write("edges", partial(write_table, edges))
    write("dot", lambda path: path.write_text(dot, encoding="utf-8"))
    write("figure", partial(draw_graph, result))


def write_table(table: pd.DataFrame, path: Path) -> None:
    """Write a table in the format that the name says, or else as CSV."""
    suffix = _unpacked(path).suffix.lower()
    if suffix == ".parquet":
        table.to_parquet(path, index=False)
    elif suffix == ".json":
        table.to_json(path, orient="records", double_precision=15)
    elif suffix == ".xlsx":
        _write_workbook(table, path)
    else:  # An apostrophe keeps a spreadsheet from running text as a formula.
        table = _substituted(table, _FORMULA, "'")
        table.to_csv(path, index=False, sep="\t" if suffix in (".tsv", ".tab") else ",")


def draw_graph(result: Any, path: Path, **options: Any) -> None:
    """Save a figure of a graph without opening a window."""
    cb.plots.graph(result, **options).figure.savefig(path, dpi=150)  # type: ignore[union-attr]


def _write_workbook(table: pd.DataFrame, path: Path) -> None:
    if len(table) >= _SHEET_ROWS:
        raise TooLargeError(f"A sheet cannot hold {len(table):,} rows. Write .csv or .parquet.")
    table = _substituted(table, _NOT_XML, lambda found: f"_x{ord(found[0]):04X}_")
    with path.open("wb") as file, pd.ExcelWriter(file, engine="openpyxl") as writer:
        table.to_excel(writer, index=False)
        for row in writer.book.active:
            for cell in row:
                if isinstance(cell.value, str):  # Or "=1+1" is a formula, and "#N/A" an error.
                    cell.data_type = "s"


def _substituted(table: pd.DataFrame, pattern: str | re.Pattern[str], new: Any) -> pd.DataFrame:
    text = table.select_dtypes(exclude=["number", "bool"]).astype(object)
    return table.assign(**{n: text[n].str.replace(pattern, new, regex=True) for n in text})


def _unpacked(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() in COMPRESSED else path


def _check_format(path: Path, suffixes: tuple[str, ...]) -> None:
    if suffixes is FIGURES and path.suffix.lower() not in FIGURES:
        raise InputError(f"--figure {path}: end the name in {listing(FIGURES)}.")
    if suffixes is _TABLE and path.suffix.lower() in _PACKED:
        path, suffixes = _unpacked(path), (*DELIMITED, ".json")
    check_suffix(path, suffixes)


def _protect(inputs: list[Path], outputs: Iterable[Path]) -> None:
    """Refuse an output that would replace a file in use, or be read as data by the next run."""
    folders = [path for path in inputs if path.is_dir()]
    in_use = {_identity(file) for path in inputs for file in _files_read(path)}
    for output in outputs:
        if output.exists() and not output.is_file():  # Pipes and devices hold nothing to lose.
            continue
        if _identity(output) in in_use:
            raise InputError(f"Writing {output} would overwrite a file that is in use. Rename it.")
        in_use.add(_identity(output))
        for folder in folders:
            if _would_read(folder, output.resolve()):
                raise InputError(
                    f"{output} is in the input folder {folder}, where the next run would read it "
                    "as data. Write it elsewhere."
                )


def _files_read(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    if is_dataset(path):
        return [top / name for top, _, names in path.walk(follow_symlinks=True) for name in names]
    return list(filter(_is_table, path.iterdir()))


def _would_read(folder: Path, file: Path) -> bool:
    if is_dataset(folder):
        return _identity(folder) in map(_identity, file.parents)
    return _is_table(file) and _identity(folder) == _identity(file.parent)


def _is_table(path: Path) -> bool:
    return _unpacked(path).suffix.lower() in TABLES


def _identity(path: Path) -> object:
    """Return what all names of a file share, through links and in any letter case."""
    return (path.stat().st_dev, path.stat().st_ino) if path.exists() else path.resolve()
