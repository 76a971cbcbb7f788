"""Saving and loading a posterior. docs/file-formats.md describes the layout."""

import hashlib
import json
import os
from dataclasses import asdict
from pathlib import Path
from typing import Any, BinaryIO

import xarray as xr

from causalbayes.common.files import FilePath, replacing
from causalbayes.engines.base import GraphDistribution
from causalbayes.engines.exact.result import ExactGraphs
from causalbayes.engines.mcmc.result import SampledGraphs
from causalbayes.errors import FileFormatError
from causalbayes.mechanisms.categorical.score import BDeu
from causalbayes.mechanisms.choice import Score
from causalbayes.mechanisms.gaussian.options import BGe
from causalbayes.mechanisms.gaussian.score import GaussianScore
from causalbayes.mechanisms.prior import StructurePrior
from causalbayes.posterior.posterior import GraphPosterior
from causalbayes.study import interventions
from causalbayes.study.design import Design

FORMAT = "causalbayes posterior"
FORMAT_VERSION = 1

_SEAL = b"\ncausalbayes sha256 "
_SEAL_BYTES = len(_SEAL) + 65
_CHUNK = 1 << 20
_ENGINES: dict[str, type[GraphDistribution]] = {"exact": ExactGraphs, "mcmc": SampledGraphs}
_SCORES: dict[str, type[Score]] = {"BGe": BGe, "BDeu": BDeu}
_KINDS: dict[str, type] = {
    name: getattr(interventions, name)
    for name in ("Aimed", "Perfect", "Shift", "Soft", "Activity", "Unknown")
}
_PRIOR_MATRICES = ("required", "permitted", "log_odds")


def save(posterior: GraphPosterior, path: FilePath) -> None:
    """Write a posterior."""
    prior, design = posterior.prior, posterior.design
    header = {
        "variables": design.variables,
        "interventions": {
            name: list(map(_tagged, declared)) for name, declared in design.interventions.items()
        },
        "masked": design.masked,
        "method": posterior.method,
        "score": posterior.score and _tagged(posterior.score),
        "count_orders": prior.count_orders,
        "transform": posterior.transform,
        "covariates": posterior.covariates,
        "cautions": posterior.cautions,
    }
    groups = {
        "prior": xr.Dataset(
            {name: (("cause", "effect"), getattr(prior, name)) for name in _PRIOR_MATRICES}
            | {"size_log_weights": ("size", prior.size_log_weights)}
        ),
        "graphs": posterior.graphs.to_dataset(),
    }
    # The statistics of categories are the rows themselves, and no result needs them.
    if isinstance(posterior.bound, GaussianScore):
        groups["score"] = posterior.bound.to_dataset()
    if posterior.score is not None:
        groups["mechanisms"] = posterior.mechanism_states.drop_vars(
            ["condition", "variable", "state"]
        ).to_dataset()
    text = json.dumps(header, default=lambda number: number.item()).encode()
    groups["header"] = xr.Dataset({"json": ("byte", memoryview(text))})
    root = xr.Dataset(attrs={"format": FORMAT, "format_version": FORMAT_VERSION})
    encoding = {
        f"/{group}": {
            name: {"zlib": True, "complevel": 1}
            for name, array in stored.items()
            if array.ndim and array.size
        }
        for group, stored in groups.items()
    }
    with replacing(path) as scratch:
        tree = xr.DataTree.from_dict({"/": root, **groups})
        tree.to_netcdf(scratch, engine="h5netcdf", encoding=encoding)
        with scratch.open("r+b") as file:  # HDF5 readers ignore what follows the data.
            file.write(_seal(file, scratch.stat().st_size))


def load(path: FilePath) -> GraphPosterior:
    """Read a posterior that `GraphPosterior.save` wrote. Nothing in the file is run as code.

    Examples
    --------
    >>> import tempfile
    >>> import causalbayes as cb
    >>> post = cb.discover(cb.datasets.simulate(3, random_seed=1).study())
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     post.save(f"{folder}/fit.nc")
    ...     cb.load(f"{folder}/fit.nc").variables
    ('x0', 'x1', 'x2')
    """
    with Path(path).expanduser().open("rb") as file:
        _check_seal(file, path)
        try:
            with xr.open_datatree(file, engine="h5netcdf") as tree:
                _check_version(tree.attrs["format_version"], path)
                return _read(
                    {name: group.to_dataset().load() for name, group in tree.children.items()}
                )
        except (FileFormatError, MemoryError):
            raise
        except Exception as error:  # HDF5 reports faults under many exception types.
            raise FileFormatError(
                f"{path} does not hold a valid posterior ({error!r}). Fit and save again."
            ) from error


def _seal(file: BinaryIO, length: int) -> bytes:
    """Return the line that follows a file's first bytes."""
    digest = hashlib.sha256()
    file.seek(0)
    for start in range(0, length, _CHUNK):
        digest.update(file.read(min(_CHUNK, length - start)))
    return _SEAL + digest.hexdigest().encode() + b"\n"


def _check_seal(file: BinaryIO, path: FilePath) -> None:
    """Refuse a damaged file before HDF5 reads it, since damage can hang or crash that library."""
    length = file.seek(max(file.seek(0, os.SEEK_END) - _SEAL_BYTES, 0))
    found = file.read()
    if not found.startswith(_SEAL):
        raise FileFormatError(
            f"{path} was not written by GraphPosterior.save, or has lost its end. Check the path, "
            "or copy the file again."
        )
    if found != _seal(file, length):
        raise FileFormatError(
            f"{path} is damaged: it has changed since it was saved. Restore it from a copy, or fit "
            "and save again."
        )
    file.seek(0)


def _check_version(version: int, path: FilePath) -> None:
    if version > FORMAT_VERSION:
        raise FileFormatError(
            f"{path} has format version {version}, newer than the {FORMAT_VERSION} that this "
            "release reads. Upgrade causalbayes."
        )


def _read(groups: dict[str, xr.Dataset]) -> GraphPosterior:
    header = json.loads(groups["header"]["json"].to_numpy().tobytes())
    declared = {
        name: tuple(_KINDS[item["type"]](**item["fields"]) for item in items)
        for name, items in header["interventions"].items()
    }
    design = Design(tuple(header["variables"]), declared, header["masked"])
    arrays = {str(name): array.to_numpy() for name, array in groups["prior"].items()}
    score = header["score"] and _SCORES[header["score"]["type"]](**header["score"]["fields"])
    bound = GaussianScore.from_dataset(groups["score"], design) if isinstance(score, BGe) else None
    posterior = GraphPosterior(
        design,
        StructurePrior(**arrays, count_orders=header["count_orders"]),
        _ENGINES[header["method"]].from_dataset(groups["graphs"]),
        score,
        bound,
        header["transform"],
        tuple(header["covariates"]),
        tuple(header["cautions"]),
    )
    if score is not None:
        vars(posterior)["_states"] = groups["mechanisms"]["mechanism_states"].to_numpy()
    return posterior


def _tagged(value: Any) -> dict[str, Any]:
    return {"type": type(value).__name__, "fields": asdict(value)}
