"""The files that a command writes."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

import causalbayes as cb
from causalbayes.common.arguments import listing
from causalbayes.common.files import replacing
from causalbayes.errors import InputError

_FIGURES = (".png", ".svg", ".pdf")
_FORMULA = r"^(?=[=+\-@\t\r])"


type Write = Callable[[str, Callable[[Path], object]], None]


@contextmanager
def writing(inputs: Iterable[Path | None], **paths: Path | None) -> Iterator[Write]:
    """Refuse bad paths before the work, and yield a function that writes an option's file.

    It does nothing for an option that was not given. A failure leaves the earlier file whole.
    """
    wanted = {option: path for option, path in paths.items() if path is not None}
    if "figure" in wanted and wanted["figure"].suffix.lower() not in _FIGURES:
        raise InputError(f"--figure {wanted['figure']}: end the name in {listing(_FIGURES)}.")
    taken = {path.expanduser().resolve() for path in inputs if path is not None}
    for option, path in wanted.items():
        if path.expanduser().resolve() in taken:
            raise InputError(f"--{option} would overwrite {path}, which is in use. Rename it.")
        taken.add(path.expanduser().resolve())

    def write(option: str, writer: Callable[[Path], object]) -> None:
        if option in wanted:
            with pending[option]:
                writer(scratch[option])

    with ExitStack() as stack:
        pending = {option: stack.enter_context(ExitStack()) for option in wanted}
        scratch = {
            option: pending[option].enter_context(replacing(wanted[option])) for option in wanted
        }
        yield write


def write_graph(write: Write, result: Any, edges: pd.DataFrame, dot: str) -> None:
    """Write whichever of the edge table, the DOT file and the figure are wanted."""
    write("edges", partial(write_csv, edges))
    write("dot", lambda path: path.write_text(dot, encoding="utf-8"))
    write("figure", partial(draw_graph, result))


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write a table, with an apostrophe before any text that a spreadsheet would run."""
    table = table.copy()
    for name in table.select_dtypes(exclude=["number", "bool"]):
        table[name] = table[name].astype(object).str.replace(_FORMULA, "'", regex=True)
    table.to_csv(path, index=False, sep="\t" if path.suffix.lower() == ".tsv" else ",")


def draw_graph(result: Any, path: Path, **options: Any) -> None:
    """Save a figure of a graph without opening a window."""
    cb.plots.graph(result, **options).figure.savefig(path, dpi=150)  # type: ignore[union-attr]
