"""Fitting a posterior's model again, to other rows."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from causalbayes.common.arguments import check_type, listing
from causalbayes.common.arrays import Floats, Ints
from causalbayes.errors import InputError, UnavailableError
from causalbayes.inference.fitting import refit
from causalbayes.posterior.posterior import GraphPosterior
from causalbayes.study.statistics import condition_rows
from causalbayes.study.study import Study, Table, as_study


class Refitted[T](NamedTuple):
    """What was wanted of one more fit, and whether its sampler, if it had one, converged."""

    result: T
    converged: bool


def fitted_study(posterior: GraphPosterior, data: Study | Table, purpose: str) -> Study:
    """Return the study, after making sure that it is described as the one that was fitted."""
    check_type(posterior, GraphPosterior, "posterior")
    if posterior.score is None:
        raise UnavailableError(
            f"{purpose} fits the rows again, but this posterior came from a ScoreTable, which has "
            "none. Fit a Study instead."
        )
    study = as_study(data)
    for what, fitted, given in [
        ("variables", posterior.variables, study.variables),
        ("conditions", sorted(posterior.design.conditions), sorted(study.conditions)),
        ("covariates", sorted(posterior.covariates), sorted(study.covariates)),
        ("transform", [posterior.transform], [study.transform]),
    ]:
        if fitted != given:
            raise InputError(
                f"The posterior was fitted with the {what} {listing(fitted) or 'none'}, but this "
                f"study has {listing(given) or 'none'}. Pass the study that discover was given."
            )
    if study.design != posterior.design:
        raise InputError(
            "This study declares other interventions than the posterior was fitted with. Pass the "
            "study that discover was given."
        )
    return study


def refitted_edges(
    posterior: GraphPosterior,
    study: Study,
    rng: np.random.Generator,
    rows: Ints | None = None,
    codes: Ints | None = None,
) -> Refitted[Floats]:
    """Fit the study, or the part that `Study.take` selects, and return the edge probabilities."""
    fit = refit(posterior, study if rows is None else study.take(rows, codes), rng)
    return Refitted(fit.graphs.edge_probability, fit.converged)


def convergence_cautions(fits: Sequence[Refitted[Any]]) -> list[str]:
    """Say so if the sampler stopped short in some of the fits."""
    stopped = sum(not fit.converged for fit in fits)
    caution = (
        f"The sampler did not converge in {stopped} of these {len(fits)} fits, so some of the "
        "differences between them are its own. Fit with a larger MCMC(max_sweeps=...)."
    )
    return [caution] if stopped else []


def strata(study: Study, *, pool_single_rows: bool) -> list[Ints]:
    """List the row numbers of each condition; those with one row may form one group together."""
    codes = study.rows.codes
    if pool_single_rows:
        codes = np.unique(np.where(np.bincount(codes)[codes] > 1, codes, -1), return_inverse=True)[
            1
        ]
    return condition_rows(codes)
