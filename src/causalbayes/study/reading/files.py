"""Which files to read, and errors that name them."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
from python_calamine import CalamineError

from causalbayes.common.arguments import as_names, listing
from causalbayes.common.files import TABLES, FilePath
from causalbayes.errors import FileFormatError, InputError
from causalbayes.study.parquet import is_dataset
from causalbayes.study.reading.labels import warn

type Source = FilePath | Iterable[FilePath] | Mapping[str, FilePath]

_COMPRESSED = (".gz", ".bz2", ".zst")


def list_parts(
    source: Source, sheet: str | Iterable[str] | None
) -> list[tuple[str, Path, str | None]]:
    """List what to read: a label, a file and a sheet."""
    if isinstance(source, Mapping):
        paths = [Path(path).expanduser() for path in source.values()]
        labels = list(map(str, source))
    else:
        given = [source] if isinstance(source, str | os.PathLike) else source
        paths = [file for path in given for file in _files(Path(path).expanduser())]
        labels = [_uncompressed(path).stem for path in paths]
    if not paths:
        raise InputError("There is no file to read. Give at least one.")
    sheets = (None,) if sheet is None else as_names(sheet, "sheet")
    if len(sheets) == 1:
        names = as_names(labels, "The file names, which label the conditions")
        return [(name, path, sheets[0]) for name, path in zip(names, paths, strict=True)]
    if len(paths) > 1 or not sheets:
        raise InputError("Give one file with one sheet or more, or several files with one each.")
    return [(str(name), paths[0], name) for name in sheets]


def _files(path: Path) -> list[Path]:
    if not path.is_dir() or is_dataset(path):
        return [path]
    entries = sorted(entry for entry in path.iterdir() if entry.name[0] not in ".~")  # Not locks.
    files = [entry for entry in entries if suffix(entry) in TABLES and entry.name[0] != "_"]
    if not files:
        raise FileFormatError(f"The folder {path} holds no file that ends in {listing(TABLES)}.")
    if others := [entry.name for entry in entries if entry not in files]:
        warn(
            f"{path}: {listing(others)} will not be read. If that leaves out data, list the files."
        )
    return files


def _uncompressed(path: Path) -> Path:
    return path.with_suffix("") if path.suffix in _COMPRESSED else path


def suffix(path: Path) -> str:
    """Return the ending that tells a file's format."""
    return _uncompressed(path).suffix.lower()


@contextmanager
def naming(path: Path, sheet: str | None = None) -> Iterator[None]:
    """Begin each error with the file that it is about."""
    where = str(path) if sheet is None else f"{path}, sheet {sheet!r}"
    if not path.exists():
        raise FileFormatError(f"{where}: there is no such file. Check the path.")
    try:
        yield
    except InputError as error:
        raise type(error)(f"{where}: {error.text}", code=error.code, remedy=error.remedy) from None
    except (CalamineError, pa.ArrowException, OSError) as error:
        raise FileFormatError(
            f"{where}: it cannot be read, or is not the kind of file that its name says "
            f"({' '.join(str(error).split())}). Export it again."
        ) from error
