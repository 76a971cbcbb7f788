"""Writing a file so that a failure leaves the earlier one whole."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from causalbayes.errors import InputError

type FilePath = str | os.PathLike[str]


@contextmanager
def replacing(path: FilePath) -> Iterator[Path]:
    """Yield a scratch path with the same name, and move it onto `path` once it is written."""
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {path}: its folder does not exist. Create the folder.")
    if target.is_dir():
        raise InputError(f"Cannot write {path}: it is a folder. Give a file name.")
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".writing-") as folder:
        scratch = Path(folder) / target.name
        yield scratch
        if target.exists():
            shutil.copymode(target, scratch)
        scratch.replace(target)
