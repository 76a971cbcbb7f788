"""The file that holds a fit: netCDF groups, then a line with their checksum (the seal)."""

import hashlib
import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import xarray as xr

from causalbayes.common.files import NETCDF, FilePath, check_suffix, replacing
from causalbayes.errors import FileFormatError

FORMAT = "causalbayes posterior"

_SEAL = b"\ncausalbayes sha256 "
_SEAL_BYTES = len(_SEAL) + 65


def write(path: FilePath, groups: dict[str, xr.Dataset], version: int) -> None:
    """Write the groups. Names may nest ("parts/0/graphs"); a group shares its parents' axes."""
    check_suffix(path, NETCDF)
    root = xr.Dataset(attrs={"format": FORMAT, "format_version": version})
    encoding = {
        f"/{group}": {
            name: {"zlib": True, "complevel": 1}
            for name, array in stored.items()
            if array.ndim and array.size
        }
        for group, stored in groups.items()
    }
    # HDF5 crashes the process when a write fails, so it writes to memory and never to a disk.
    tree = xr.DataTree.from_dict({"/": root, **groups})
    content = tree.to_netcdf(engine="h5netcdf", encoding=encoding)
    with replacing(path) as scratch, scratch.open("wb") as file:
        file.write(content)
        file.write(_seal(content))  # HDF5 readers ignore what follows the data.


def read(path: FilePath, newest: int) -> tuple[int, dict[str, xr.Dataset]]:
    """Return a file's format version and its groups, refusing a version past `newest`."""
    content = Path(path).expanduser().read_bytes()
    _check_seal(memoryview(content), path)
    with interpreting(path), xr.open_datatree(io.BytesIO(content), engine="h5netcdf") as tree:
        version = int(tree.attrs["format_version"])
        if version > newest:
            raise FileFormatError(
                f"{path} has format version {version}, newer than the {newest} that this "
                "release reads. Upgrade causalbayes."
            )
        return version, {
            group.path.removeprefix("/"): group.to_dataset(inherit=False).load()
            for group in tree.descendants
            if group.is_leaf or not group.is_empty
        }


@contextmanager
def interpreting(path: FilePath) -> Iterator[None]:
    """Report any failure to make sense of a file's content as a fault of that file."""
    try:
        yield
    except (FileFormatError, MemoryError):
        raise
    except Exception as error:  # HDF5 reports faults under many exception types.
        raise FileFormatError(
            f"{path} does not hold a valid posterior ({error!r}). Fit and save again."
        ) from error


def _seal(content: memoryview) -> bytes:
    return _SEAL + hashlib.sha256(content).hexdigest().encode() + b"\n"


def _check_seal(sealed: memoryview, path: FilePath) -> None:
    """Refuse a damaged file before HDF5 reads it, since damage can hang or crash that library."""
    found = bytes(sealed[-_SEAL_BYTES:])
    if not found.startswith(_SEAL):
        raise FileFormatError(
            f"{path} was not written by GraphPosterior.save, or has lost its end. Check the path, "
            "or copy the file again."
        )
    if found != _seal(sealed[:-_SEAL_BYTES]):
        raise FileFormatError(
            f"{path} is damaged: it has changed since it was saved. Restore it from a copy, or fit "
            "and save again."
        )
