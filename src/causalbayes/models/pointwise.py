"""Each row's joint density under each draw, and leave-one-out cross-validation from it."""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr
from arviz_stats.utils import ELPDDataLOO
from scipy.special import gammaln
from xarray.backends import BackendArray
from xarray.core import indexing

from causalbayes.common.arrays import Floats, Ints
from causalbayes.common.display import counted
from causalbayes.common.resources import require_memory
from causalbayes.errors import InputError, ModelWarning, UnavailableError
from causalbayes.models import psis
from causalbayes.models.convergence import efficiency, require_agreement
from causalbayes.models.names import node_names
from causalbayes.models.results import group, warn
from causalbayes.study.statistics import condition_rows

_CELLS = 1 << 18  # Densities in a chunk: few enough to stay in the processor's cache.
_MOST_BYTES_UNASKED = 250e6  # Saving a fit writes its densities too.
_PARAMETERS = ("term_slope", "condition_intercept", "condition_sigma")


def loo(idata: xr.DataTree) -> ELPDDataLOO:
    """Estimate the log density of each row, all variables jointly, had it been left out.

    It warns of rows whose Pareto k is too high for the estimate to be trusted. Densities are in the
    units of the data, after any transform, and are never all held in memory.

    Returns
    -------
    arviz_stats.utils.ELPDDataLOO
        With `elpd`, `se`, `p`, and `elpd_i` and `pareto_k` by row. `az.compare` accepts it.

    Examples
    --------
    >>> import causalbayes as cb
    >>> cells = cb.datasets.sachs().data.iloc[:853, :11]
    >>> idata = cb.models.fit(cb.models.pair(cells, "raf", "mek"), random_seed=1)
    >>> round(cb.models.loo(idata).elpd, -1)
    -800.0
    """
    result = quiet_loo(idata)
    if caution := pareto_caution(result):
        warn(caution, ModelWarning)
    return result


def with_log_likelihood(idata: xr.DataTree) -> xr.DataTree:
    """Return the fit with each row's joint log density, which `az.loo` and its kin need.

    `fit` does this itself, unless the model was changed or the table would exceed 250 MB.

    Examples
    --------
    >>> import causalbayes as cb
    >>> cells = cb.datasets.sachs().data.iloc[:100, :11]
    >>> idata = cb.models.fit(cb.models.pair(cells, "raf", "mek"), random_seed=1)
    >>> cb.models.with_log_likelihood(idata).log_likelihood["joint"].shape
    (4, 1000, 100)
    """
    _require_densities(idata)
    posterior, rows = group(idata, "posterior"), _rows(idata)
    labels = {"chain": posterior["chain"], "draw": posterior["draw"], "obs_id": rows}
    shape = posterior.sizes["chain"], posterior.sizes["draw"], len(rows)
    joint = indexing.LazilyIndexedArray(_Table(idata.copy(), shape))
    extended = idata.copy()
    extended["log_likelihood"] = xr.Dataset({"joint": (tuple(labels), joint)}, labels)
    return extended


def ready_for_arviz(idata: xr.DataTree) -> xr.DataTree:
    """Add the log likelihood to a fit, if `loo` would take it and the table is small enough."""
    with suppress(UnavailableError):
        require_agreement(group(idata, "posterior"))
        extended = with_log_likelihood(idata)
        if extended["log_likelihood/joint"].nbytes <= _MOST_BYTES_UNASKED:
            return extended
    return idata


def quiet_loo(idata: xr.DataTree) -> ELPDDataLOO:
    """Compute `loo` without its warning."""
    posterior, rows = group(idata, "posterior", *_PARAMETERS), _rows(idata)
    require_agreement(posterior)
    _require_densities(idata)
    draws = posterior.sizes["chain"] * posterior.sizes["draw"]
    if draws < psis.FEWEST_DRAWS:
        raise InputError(f"LOO needs at least {psis.FEWEST_DRAWS} draws, not {draws}. Draw more.")
    estimates, relative = np.empty((3, len(rows))), efficiency(posterior)
    for chunk, density in _densities(idata):
        estimates[:, chunk] = psis.leave_one_out(density, relative)
    left_out, left_in, shape = estimates
    good_k = min(1 - 1 / math.log10(draws), 0.7)
    return ELPDDataLOO(
        elpd=float(left_out.sum()),
        se=math.sqrt(len(rows) * left_out.var(ddof=1)),
        p=float((left_in - left_out).sum()),
        n_samples=draws,
        n_data_points=len(rows),
        scale="log",
        warning=bool((shape > good_k).any()),
        good_k=good_k,
        elpd_i=xr.DataArray(left_out, {"obs_id": rows}, name="elpd_i"),
        pareto_k=xr.DataArray(shape, {"obs_id": rows}, name="pareto_k"),
    )


def pareto_caution(result: ELPDDataLOO) -> str:
    """Describe the rows whose estimates are unreliable; empty if there are none."""
    shape = result.pareto_k.to_numpy()
    if not (high := int((shape > result.good_k).sum())):
        return ""
    return (
        f"Pareto k exceeds {result.good_k:.2f} in {counted(high, 'row')}, and is {shape.max():.2f} "
        f"at position {shape.argmax()}. Such rows sway the fit, so their LOO estimates are "
        "unreliable. Check them, or try a transform or Student-t noise."
    )


class _Table(BackendArray):
    """Log densities by (chain, draw, row), computed when first read, since they outcost a fit."""

    def __init__(self, idata: xr.DataTree, shape: tuple[int, ...]) -> None:
        self._idata, self.shape, self.dtype = idata, shape, np.dtype(float)

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Any:
        support = indexing.IndexingSupport.BASIC
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._all.__getitem__)

    @cached_property
    def _all(self) -> Floats:
        require_memory(8 * math.prod(self.shape), "The table of densities", "Use cb.models.loo.")
        table = np.empty((self.shape[-1], math.prod(self.shape[:-1])))
        for chunk, density in _densities(self._idata):
            table[chunk] = density
        return table.T.reshape(self.shape)


def _require_densities(idata: xr.DataTree) -> None:
    """Refuse a fit whose likelihood was not the joint density of the study's rows."""
    posterior = group(idata, "posterior", *_PARAMETERS)
    record = group(idata, "constant_data", "obs_values")
    if not record.get("has_jacobian", True):
        raise UnavailableError("With jacobian=False, rows have no density. Fit with jacobian=True.")
    if "slope_standard" in posterior and "observed_data" in idata.children:
        observed, nodes = idata["observed_data"], node_names(posterior["effect"].to_numpy())
        for (column, node), values in zip(nodes.items(), record["obs_values"].T, strict=False):
            if not np.array_equal(observed.get(node, ()), values):  # type: ignore[arg-type]
                raise UnavailableError(
                    f"{column!r} was set or given other values before this fit, so the fit does "
                    "not describe the study's rows. Build a model from a Study of the new rows, "
                    "or use pm.compute_log_likelihood."
                )


def _rows(idata: xr.DataTree) -> Ints:
    return group(idata, "constant_data", "obs_values")["obs_id"].to_numpy()


def _densities(idata: xr.DataTree) -> Iterator[tuple[Ints, Floats]]:
    """Yield row positions, and their log densities by (row, draw)."""
    posterior, record = group(idata, "posterior", *_PARAMETERS), group(idata, "constant_data")
    slopes, intercepts, sigmas = (_stacked(posterior[name]) for name in _PARAMETERS)
    tails = _stacked(posterior["tail_df"]) if "tail_df" in posterior else None
    values, cause, effect = (
        record[name].to_numpy() for name in ("obs_values", "term_cause", "term_effect")
    )
    values = np.column_stack([values, np.ones(len(values))])
    _, p, draws = sigmas.shape
    for c, members in enumerate(condition_rows(record["obs_condition"].to_numpy())):
        active = record["term_active"].to_numpy()[c].astype(bool)
        # Each variable's standardised residual is a product of some columns with these weights.
        equations = []
        for j in range(p):
            own = np.flatnonzero(active & (effect == j))
            weights = np.vstack([np.ones(draws), -slopes[own], -intercepts[c, j]]) / sigmas[c, j]
            equations.append(([j, *cause[own], -1], weights))
        base = _normaliser(tails, p) - np.log(sigmas[c]).sum(axis=0)
        if "has_jacobian" in record:
            edges, system = active & (cause < p), np.tile(np.eye(p), (draws, 1, 1))
            system[:, cause[edges], effect[edges]] -= slopes[edges].T
            base += np.linalg.slogdet(system).logabsdet
        for chunk in np.array_split(members, min(len(members), len(members) * draws // _CELLS + 1)):
            misfit = np.zeros((len(chunk), draws))
            for j, (columns, weights) in enumerate(equations):
                squares = values[np.ix_(chunk, columns)] @ weights
                squares *= squares
                misfit += (
                    squares if tails is None else (tails[j] + 1) * np.log1p(squares / tails[j])
                )
            yield chunk, base - misfit / 2


def _normaliser(tails: Floats | None, p: int) -> Floats | float:
    if tails is None:
        return -p / 2 * math.log(2 * math.pi)
    terms = gammaln((tails + 1) / 2) - gammaln(tails / 2) - np.log(math.pi * tails) / 2
    return np.asarray(terms.sum(axis=0))


def _stacked(variable: xr.DataArray) -> Floats:
    """Move chains and draws onto one last axis."""
    values = variable.transpose(..., "chain", "draw").to_numpy()
    return values.reshape(*values.shape[:-2], math.prod(values.shape[-2:]))
