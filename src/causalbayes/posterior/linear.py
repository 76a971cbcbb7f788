"""Draws of the whole linear model: a DAG, and then each variable's equation."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from causalbayes.common.arguments import as_names, check_type, locate
from causalbayes.common.arrays import Bools, Floats, Ints
from causalbayes.engines.base import FamilyPosterior
from causalbayes.errors import DataError, InputError, UnavailableError
from causalbayes.mechanisms.gaussian.coefficients import Coefficients
from causalbayes.mechanisms.gaussian.score import GaussianScore
from causalbayes.posterior.posterior import GraphPosterior

type Names = str | Iterable[str] | None


class Models(NamedTuple):
    """Many linear models as one: entry draw * p + j stands for variable j in that draw.

    Attributes
    ----------
    slopes
        (draws p, draws p) by (child, parent), block diagonal.
    intercept, noise_sd
        (draws, p).
    """

    slopes: csr_array
    intercept: Floats
    noise_sd: Floats


def linear_score(posterior: GraphPosterior, purpose: str) -> GaussianScore:
    """Return the posterior's score, or refuse a fit that has no slopes."""
    check_type(posterior, GraphPosterior, "posterior")
    if isinstance(posterior.bound, GaussianScore):
        return posterior.bound
    fitted = "a ScoreTable, which holds no data" if posterior.score is None else "categories"
    raise UnavailableError(
        f"{purpose} needs a linear model of measurements, but this posterior was fitted to "
        f"{fitted}. Fit a Study of numbers, or use ancestor_probability() to see what affects what."
    )


def select(posterior: GraphPosterior, names: Names, argument: str) -> Ints:
    """Return the positions of one variable, of several, or of all for None."""
    if names is None:
        return np.arange(len(posterior.variables))
    listed = as_names(names if isinstance(names, Iterable) else [names], argument)
    if not listed:
        raise InputError(f"{argument} is empty. Name a variable, or pass None for all.")
    return np.array([locate(name, posterior.variables, argument) for name in listed])


def scale_name(posterior: GraphPosterior) -> str:
    """Name the scale of all values: "data", or the study's transform."""
    return posterior.transform or "data"


def describe_draws(posterior: GraphPosterior, what: str) -> dict[str, str]:
    """Return the attributes of an array of draws; "caution" is there if the fit stopped short."""
    scale = scale_name(posterior)
    attrs = {"scale": scale, "long_name": f"{what} ({scale_label(scale)})"}
    return attrs if posterior.converged else attrs | {"caution": posterior.diagnostics.caution}


def scale_label(scale: str) -> str:
    """Describe a scale, for an axis or a message."""
    return {"data": "the data's units", "log": "log scale"}.get(scale, "normal scores")


def control_moments(score: GaussianScore) -> tuple[Floats, Floats]:
    """Return each variable's mean and sd in the controls, on the model's scale.

    With no controls they are those of all rows; so is the sd where the controls do not vary.
    """
    statistics, size = score.statistics, score.size
    squares = np.zeros((len(statistics.counts), size))
    squares[statistics.counts > 1] = statistics.scatter.diagonal(axis1=1, axis2=2)[:, :size]

    def moments(conditions: Bools) -> tuple[Floats, Floats]:
        counts, means = statistics.counts[conditions], statistics.means[conditions, :size]
        mean = counts @ means / counts.sum()
        total = squares[conditions].sum(axis=0) + counts @ (means - mean) ** 2
        return mean, np.sqrt(total / max(int(counts.sum()) - 1, 1))

    control, overall = score.design.is_control, moments(statistics.counts > 0)
    mean, sd = moments(control) if control.any() else overall
    return mean, np.where(sd > 1e-9 * overall[1], sd, overall[1])


def arrows(families: FamilyPosterior, dags: Ints, cut: Ints | None = None) -> csr_array:
    """Lay out DAGs like `Models.slopes`, with ones; the variables in `cut` lose their parents."""
    size = dags.shape[1]
    sizes = (families.sets >= 0).sum(axis=1)[dags]
    if cut is not None:
        sizes[:, cut] = 0
    starts = np.append(0, np.cumsum(sizes))
    child = np.repeat(np.arange(dags.size), sizes.ravel())
    parent = families.sets[dags.ravel()[child], np.arange(len(child)) - starts[child]]
    columns = child - child % size + parent
    return csr_array((np.ones(len(child)), columns, starts), shape=(dags.size, dags.size))


def propagate(slopes: csr_array, inputs: Floats) -> Floats:
    """Solve x = slopes x + inputs, by summing over paths of each length.

    The slopes are acyclic, so the sum ends; and where no path leads, it is exactly zero.
    """
    total, term = inputs.copy(), inputs
    while (term := slopes @ term).any():
        total += term
    return total


def reached(links: csr_array, shape: tuple[int, ...], starts: Ints) -> Bools:
    """Mark by (draw, variable) the starts and their descendants; for `links.T`, ancestors."""
    inputs = np.zeros(shape)
    inputs[:, starts] = 1.0
    return propagate(links, inputs.ravel()).reshape(shape) > 0


def on_paths(families: FamilyPosterior, dags: Ints, causes: Ints, effects: Ints) -> Bools:
    """Mark by (draw, variable) what lies on a path from one of the causes to one of the effects."""
    links = arrows(families, dags)
    return reached(links, dags.shape, causes) & reached(links.T, dags.shape, effects)


def draw_models(
    score: GaussianScore,
    families: FamilyPosterior,
    dags: Ints,
    needed: Bools,
    rng: np.random.Generator,
) -> Models:
    """Draw the equations that are `needed`, by (draw, variable); the others are all zeros."""
    slopes = arrows(families, dags)
    slopes.data[:] = 0.0
    intercept, noise_sd = np.zeros((2, dags.size))
    components = [Coefficients(score, index) for index in range(len(score.log_priors))]
    cells = np.flatnonzero(needed)
    cells = cells[np.argsort(dags.ravel()[cells], kind="stable")]
    rows, starts, counts = np.unique(dags.ravel()[cells], return_index=True, return_counts=True)
    for row, start, count in zip(rows, starts, counts, strict=True):
        parents, members = families.parents(row), cells[start : start + count]
        equation = components[families.component[row]].draw(
            int(families.child[row]), parents, count, rng
        )
        intercept[members], noise_sd[members] = equation.intercept, equation.noise_sd
        slopes.data[slopes.indptr[members, None] + np.arange(len(parents))] = equation.slopes
    if not np.isfinite(slopes.data).all():
        raise DataError(
            "A slope overflows, as the variables' units are so far apart. Rescale them."
        )
    slopes.eliminate_zeros()
    return Models(slopes, intercept.reshape(dags.shape), noise_sd.reshape(dags.shape))
