"""What the variables would be under an intervention."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from causalbayes.common.arguments import (
    as_names,
    check_count,
    check_number,
    check_type,
    listing,
    locate,
)
from causalbayes.common.arrays import Floats, Seed
from causalbayes.common.resources import require_memory
from causalbayes.errors import InputError, ModelWarning
from causalbayes.mechanisms.gaussian.score import GaussianScore
from causalbayes.posterior.convergence import fit_cautions, warn
from causalbayes.posterior.linear import (
    Names,
    arrows,
    control_moments,
    describe_draws,
    draw_models,
    linear_score,
    propagate,
    reached,
    scale_label,
    scale_name,
    select,
)
from causalbayes.posterior.posterior import GraphPosterior

_FAR = 10.0  # In the controls' standard deviations, beyond every condition's mean.


def predict(
    posterior: GraphPosterior,
    do: Mapping[str, Any] | None = None,
    *,
    shift: Mapping[str, float] | None = None,
    variables: Names = None,
    noise: bool = True,
    draws: int = 4000,
    random_seed: Seed = None,
) -> xr.DataArray:
    """Draw the variables as they would be in the controls under an intervention.

    The draws average over graphs, mechanism states and coefficients. Covariates stay at their mean
    in the controls. If the study has a transform, what goes in and comes out is on that scale.

    Parameters
    ----------
    posterior
        A fit to measurements, by any engine; a loaded one will do.
    do
        The variables to cut from their causes, and what to set each to: a number, an array of
        values to choose from at random, or a frozen ``scipy.stats`` distribution.
    shift
        Amounts to add to variables, which keep their causes.
    variables
        The variables to return. The default is all.
    noise
        True draws new rows. False leaves out their noise, and so draws the expected values.

    Returns
    -------
    xarray.DataArray
        By (draw, variable). Its coordinates give each variable's mean and sd in the controls
        (`baseline`, `baseline_sd`), whether it was `intervened` on, and the probability that no
        path leads to it from one that was (`probability_unaffected`).

    Examples
    --------
    >>> import causalbayes as cb
    >>> chain = cb.Graph.from_edges([("a", "b"), ("b", "c")])
    >>> sim = cb.datasets.simulate(chain, interventions=3, random_seed=1)
    >>> rows = cb.predict(cb.discover(sim.study()), do={"b": 2.0}, random_seed=1)
    >>> rows.probability_unaffected.round(1).values.tolist()
    [1.0, 0.0, 0.0]
    """
    score = linear_score(posterior, "predict")
    count, wanted = check_count(draws, "draws"), select(posterior, variables, "variables")
    check_type(noise, bool, "noise")
    require_memory(200 * count * score.size, f"Making {count:,} predictions", "Lower draws.")
    rng, names = np.random.default_rng(random_seed), posterior.variables
    settings = {
        node: _draw_setting(value, f"do[{names[node]!r}]", count, rng)
        for node, value in _by_position(do, names, "do").items()
    }
    shifts = {
        node: check_number(value, f"shift[{names[node]!r}]")
        for node, value in _by_position(shift, names, "shift").items()
    }
    if both := [names[node] for node in settings if node in shifts]:
        raise InputError(f"{listing(both)} is in both do and shift. Keep it in one.")
    (mean, sd), unit = control_moments(score), score.statistics.scale[: score.size]
    baseline = score.statistics.center[: score.size] + mean * unit
    levels = {node: float(np.median(values)) for node, values in settings.items()}
    levels |= {node: baseline[node] + amount for node, amount in shifts.items()}
    _warn_if_far(score, levels, sd * unit, scale_name(posterior))
    warn(fit_cautions(posterior))

    families, dags = posterior.graphs.families, posterior.graphs.draw(count, rng)
    cut, touched = np.array([*settings], np.int64), np.array([*settings, *shifts], np.int64)
    links = arrows(families, dags, cut)
    needed = reached(links.T, dags.shape, wanted)
    needed[:, cut] = False
    models = draw_models(score, families, dags, needed, rng)
    inputs = models.intercept + noise * models.noise_sd * rng.standard_normal(dags.shape)
    for node, added in (settings | shifts).items():
        inputs[:, node] += added
    values = propagate(models.slopes, inputs.ravel()).reshape(dags.shape)

    labels = {
        "variable": np.array(names),
        "baseline": baseline,
        "baseline_sd": sd * unit,
        "intervened": np.isin(np.arange(score.size), touched),
        "probability_unaffected": 1 - reached(links, dags.shape, touched).mean(axis=0),
    }
    return xr.DataArray(
        values[:, wanted],
        dims=("draw", "variable"),
        coords={label: ("variable", column[wanted]) for label, column in labels.items()},
        name="prediction",
        attrs=describe_draws(posterior, "new row" if noise else "expected value"),
    )


def _by_position(
    given: Mapping[str, Any] | None, names: tuple[str, ...], argument: str
) -> dict[int, Any]:
    if given is None:
        return {}
    check_type(given, Mapping, argument)
    nodes = [locate(name, names, argument) for name in as_names(given, argument)]
    return dict(zip(nodes, given.values(), strict=True))


def _draw_setting(value: Any, where: str, count: int, rng: np.random.Generator) -> Floats:
    """Draw the value that one variable is set to."""
    is_random = hasattr(value, "rvs")
    values = np.asarray(value.rvs(size=count, random_state=rng) if is_random else value)
    if values.dtype.kind not in "iuf" or values.ndim > 1:
        raise TypeError(
            f"{where} must be a number, a list of numbers or a frozen scipy.stats distribution, "
            f"not {value!r}. To move a variable and keep its causes, use shift=."
        )
    if not (values.size and np.isfinite(values).all()):
        raise InputError(f"{where} must hold at least one value, and only finite ones.")
    return np.asarray(values if is_random else rng.choice(values.ravel(), count), dtype=float)


def _warn_if_far(score: GaussianScore, levels: Mapping[int, float], sd: Floats, scale: str) -> None:
    """Catch a value in the wrong units, such as a raw intensity given to a fit of logs."""
    statistics = score.statistics
    for node, level in levels.items():
        seen = statistics.center[node] + statistics.scale[node] * statistics.means[:, node]
        if not seen.min() - _FAR * sd[node] <= level <= seen.max() + _FAR * sd[node]:
            warnings.warn(
                f"This takes {score.design.variables[node]!r} to {level:g}, but its mean in the "
                f"study's conditions lies between {seen.min():.3g} and {seen.max():.3g} "
                f"({scale_label(scale)}). Check the scale: the model is untested so far out.",
                ModelWarning,
                stacklevel=3,
            )
