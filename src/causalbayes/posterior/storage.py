"""Saving and loading a posterior. docs/file-formats.md describes the layout."""

import json
from dataclasses import asdict
from typing import Any

import xarray as xr

from causalbayes.common.files import FilePath
from causalbayes.engines.base import GraphDistribution
from causalbayes.engines.exact.result import ExactGraphs
from causalbayes.engines.mcmc.result import SampledGraphs
from causalbayes.mechanisms.categorical.score import BDeu
from causalbayes.mechanisms.choice import Score
from causalbayes.mechanisms.gaussian.options import BGe
from causalbayes.mechanisms.gaussian.score import GaussianScore
from causalbayes.mechanisms.prior import StructurePrior
from causalbayes.posterior import container
from causalbayes.posterior.posterior import GraphPosterior
from causalbayes.study import interventions
from causalbayes.study.design import Design

FORMAT_VERSION = 1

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
    container.write(path, groups, FORMAT_VERSION)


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
    _, groups = container.read(path, FORMAT_VERSION)
    with container.interpreting(path):
        return _read(groups)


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
