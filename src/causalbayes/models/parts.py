"""The priors, likelihoods and reported quantities that the models share.

Parameters are in standard units, and `report` converts them to the data's. Each function adds to
the open model and reads its constants from `data`, by the names that `System.arrays` gives them.
"""

from collections.abc import Mapping

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from causalbayes.common.arguments import check_number
from causalbayes.common.arrays import Floats
from causalbayes.graphs.knowledge import Constraints
from causalbayes.models import ops
from causalbayes.models.ops import Tensor
from causalbayes.models.system import Arrays, System

type Data = Mapping[str, Tensor]


def horseshoe(base: Tensor, dims: str) -> Tensor:
    """Add a regularised horseshoe (Piironen and Vehtari 2017), and return its Normal scales.

    `base` is the prior median of the global scale, for each entry.
    """
    wide = base * pm.HalfCauchy("global_scale", 1.0) * pm.HalfCauchy("local_scale", 1.0, dims=dims)
    return wide / pt.sqrt(1 + wide**2 / pm.InverseGamma("slab_variance", 2.0, 2.0))


def shrinkage_base(expected: float, candidates: int, rows: Floats) -> Floats:
    """Return the horseshoe's base in units of the noise, if some candidates are expected to matter.

    At most half are expected to, which keeps the base finite and positive in the smallest models.
    """
    share = min(expected / max(candidates, 1), 0.5)
    return share / (1 - share) / np.sqrt(rows)


def sparse_arrays(system: System, constraints: Constraints, expected_parents: float) -> Arrays:
    """Say which terms the horseshoe shrinks, and how hard. Required edges are left alone."""
    terms, p = system.equations, len(system.variables)
    edges = terms.edge_terms
    shrunk = edges[~constraints.required[terms.cause[edges], terms.effect[edges]]]
    cause, effect = terms.cause[shrunk], terms.effect[shrunk]
    rows = system.counts @ terms.active
    expected = check_number(expected_parents, "expected_parents", 0) * p
    base = shrinkage_base(expected, int((terms.equation[shrunk] < p).sum()), rows[shrunk])
    return {
        "shrunk": shrunk,
        # The base is proportional to the prior odds of an edge, which is what a belief multiplies.
        "shrunk_base": base * np.exp(constraints.log_odds[cause, effect]),
        "shrunk_noise": system.noise_of[terms.active[:, shrunk].argmax(axis=0), effect],
        "slope_error": 1 / np.sqrt(rows),
    }


def slope_scales(data: Data, sigma: Tensor) -> Tensor:
    """Add the horseshoe, and return the prior scale of every slope."""
    shrunk = horseshoe(data["shrunk_base"] * sigma[data["shrunk_noise"]], "shrunk_term")
    return data["slope_scale"][data["shrunk"]].set(shrunk)


def scaled_normal(name: str, scale: Tensor, error: Tensor, dims: str) -> Tensor:
    """Add values with the prior Normal(0, scale), which the data pin down to about `error`.

    The sampled variable is the value over min(scale, error), smoothed. It is thus non-centred
    where the prior dominates and centred where the data do, and neither case forms a funnel.
    """
    stretch = pt.sqrt(1 + (scale / error) ** 2)
    return pm.Normal(name, 0.0, stretch, dims=dims) * scale / stretch


def whitening_arrays(system: System, scales: Floats) -> Arrays:
    """Return, for `whitened_slopes`, a square root of each equation's covariance of slopes."""
    shape = len(scales), int(system.sizes.max())
    whitening, equation_terms = np.zeros(shape), np.zeros(shape, dtype=np.int64)
    for equation, size in enumerate(system.sizes):
        own = np.flatnonzero(system.equations.equation == equation)
        precision = system.gram[equation, :size, :size] + np.diag(scales[own] ** -2.0)
        whitening[own, :size] = np.linalg.inv(np.linalg.cholesky(precision)).T
        equation_terms[own, :size] = own
    return {"whitening": whitening, "equation_terms": equation_terms}


def whitened_slopes(data: Data) -> Tensor:
    """Add slopes with Normal priors, sampled along axes on which their causes are uncorrelated."""
    slopes = (data["whitening"] * pm.Flat("slope_white", dims="term")[data["equation_terms"]]).sum(
        axis=1
    )
    pm.Potential("slope_prior", -((slopes / data["slope_scale"]) ** 2).sum() / 2)
    return slopes


def noise_scales(data: Data) -> Tensor:
    """Add the noise scales."""
    return (
        pm.HalfNormal("sigma_standard", data["noise_scale"], dims="noise_id") + data["noise_floor"]
    )


def free_levels(data: Data) -> Tensor:
    """Add each intercept, as the distance of its equation from the mean of its rows."""
    return pm.Normal("level_standard", 0.0, data["level_scale"], dims="level_id")


def collapsed_arrays(system: System) -> Arrays:
    """Return the sufficient statistics for `collapsed_likelihood`."""
    terms = system.equations
    intercept_noise = np.empty(terms.intercept_of.max() + 1, dtype=np.int64)
    intercept_noise[terms.intercept_of] = terms.equation_of
    return {
        "gram": system.gram,
        "sizes": system.sizes,
        "freedom": system.freedom(terms.equation_of),
        "intercept_noise": intercept_noise,
        "intercept_rows": system.rows_of(terms.intercept_of),
    }


def collapsed_likelihood(data: Data, scales: Tensor, sigma: Tensor) -> tuple[Tensor, Tensor]:
    """Add the likelihood with slopes and levels integrated out, and return draws of both.

    The draws are functions of standard Normal variables, so the joint posterior is the plain
    model's, and whatever a user adds may depend on them.
    """
    statistics = data["gram"], data["sizes"]
    normals = pm.Normal("slope_normal", dims="term")
    variance = sigma[data["intercept_noise"]] ** 2 / data["intercept_rows"]
    inflation = 1 + variance / data["level_scale"] ** 2
    density = ops.collapsed_density(scales, sigma, *statistics, data["freedom"])
    pm.Potential("log_density", density - pt.log(inflation).sum() / 2)
    levels = pm.Normal("level_normal", dims="level_id") * pt.sqrt(variance / inflation)
    return ops.conditional_weights(scales, sigma, normals, *statistics), levels


def structural_arrays(system: System, *, student: bool = False) -> Arrays:
    """Return the rows for `structural_likelihood`, as sufficient statistics if noise is Normal."""
    table, starts = system.stacked(compress=not student)
    return {"columns": table.T, "starts": starts, "counts": system.counts}


def structural_likelihood(
    data: Data, slopes: Tensor, levels: Tensor, sigma: Tensor, tails: Tensor | None = None
) -> None:
    """Add the likelihood of explicit slopes, with `levels` by (condition, variable)."""
    constants = ("columns", "starts", "counts", "cause", "effect", "active", "cause_anchors")
    density = ops.structural_density(
        slopes,
        data["effect_anchors"] + levels,
        sigma[data["noise_of"]],
        np.zeros(0) if tails is None else tails,
        *(data[name] for name in constants),
    )
    if tails is not None:
        normaliser = pt.gammaln((tails + 1) / 2) - pt.gammaln(tails / 2) - pt.log(tails) / 2
        density += data["counts"].sum() * normaliser.sum()
    pm.Potential("log_density", density)


def jacobian_arrays(system: System, jacobian: bool = True) -> Arrays:
    """Merge the conditions in which the same terms apply, since they share a Jacobian."""
    regimes, labels = np.unique(system.equations.active, axis=0, return_inverse=True)
    kept = slice(None if jacobian else 0)
    rows = np.bincount(labels, system.counts)
    return {"regimes": regimes[kept].astype(float), "regime_rows": rows[kept]}


def report(data: Data, slopes: Tensor, levels: Tensor, sigma: Tensor) -> None:
    """Add the parameters in the data's units, given `levels` by (condition, variable)."""
    edge, cell, zero = ("cause", "effect"), ("condition", "effect"), np.zeros(1)
    converted = pm.Deterministic("term_slope", slopes * data["slope_unit"], dims="term")
    # Each of these follows from the one before, so that pm.do on any reaches the observed nodes.
    spread = data["spread"]
    standard = pt.concatenate([converted, zero])[data["term_of"]] * spread[:, None] / spread
    standard = pm.Deterministic("W_standard", standard, dims=edge)
    pm.Deterministic("W", standard * spread / spread[:, None], dims=edge)
    usual = pm.Deterministic("sigma", sigma[data["usual_noise"]] * data["unit"], dims="effect")
    is_usual = pt.eq(data["noise_of"], data["usual_noise"])
    scales = pt.switch(is_usual, usual, sigma[data["noise_of"]] * data["unit"])
    pm.Deterministic("condition_sigma", scales, dims=cell)
    height = (data["effect_anchor_values"] + levels * data["unit"]).T
    intercept = height[data["effect"]].inc(-converted[:, None] * data["cause_anchor_values"]).T
    pm.Deterministic("condition_intercept", intercept, dims=cell)
