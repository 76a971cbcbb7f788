"""Fitting a posterior's model again, to other rows."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from causalbayes.common.arguments import check_type, listing
from causalbayes.common.arrays import Floats, Ints
from causalbayes.errors import InputError, UnavailableError
from causalbayes.mechanisms.categorical.score import CategoricalScore
from causalbayes.mechanisms.gaussian.score import GaussianScore
from causalbayes.posterior.fitting import refit
from causalbayes.posterior.posterior import GraphPosterior
from causalbayes.study.statistics import Statistics, condition_rows
from causalbayes.study.study import Study, Table, as_study

SURE = 0.95  # The probability above which an arrow counts as confident.
_ROUNDING = 1e-4  # In standard deviations: a table that went through a text file still matches.


class Refitted[T](NamedTuple):
    """What was wanted of one more fit, and whether its sampler, if it had one, converged."""

    result: T
    converged: bool


def fitted_study(posterior: GraphPosterior, data: Study | Table, purpose: str) -> Study:
    """Return the study, after making sure that it is the one that was fitted."""
    check_type(posterior, GraphPosterior, "posterior")
    if posterior.score is None:
        raise UnavailableError(
            f"{purpose} fits the rows again, but this posterior came from a ScoreTable, which has "
            "none. Fit a Study instead."
        )
    study = as_study(data)
    if study.variables != posterior.variables and {*study.variables} == {*posterior.variables}:
        raise InputError(
            "This study has the posterior's variables in another order. Build it with "
            "variables=posterior.variables."
        )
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
    if not _same_rows(posterior, study):
        raise InputError(
            f"This study holds other rows or values than the posterior was fitted to, so {purpose} "
            "would not describe that fit. Pass the study that discover was given, or fit this one."
        )
    return study


def _same_rows(posterior: GraphPosterior, study: Study) -> bool:
    """Compare what the fit kept of its rows, in a way that their order does not affect."""
    bound, size = posterior.bound, len(study.variables)
    if bound is None:  # A loaded fit to categories keeps nothing to compare.
        return True
    if isinstance(bound, CategoricalScore):
        return np.array_equal(np.sort(bound.counts), np.sort(bound.options.bind(study).counts))
    assert isinstance(bound, GaussianScore)
    places = pd.Index(posterior.design.conditions).get_indexer(pd.Index(study.conditions))
    given = _of_variables(study.statistics, size)
    fitted = _of_variables(bound.statistics, size).rescaled(given.center, given.scale)
    scatter_gap = (fitted.scatter.sum(axis=0) - given.scatter.sum(axis=0)) / given.counts.sum()
    return np.array_equal(fitted.counts[places], given.counts) and all(
        abs(gap).max() < _ROUNDING for gap in (fitted.means[places] - given.means, scatter_gap)
    )


def _of_variables(statistics: Statistics, size: int) -> Statistics:
    """Leave out the covariates, whose levels are numbered in the order of the rows."""
    return replace(
        statistics,
        means=statistics.means[:, :size],
        scatter=statistics.scatter[:, :size, :size],
        center=statistics.center[:size],
        scale=statistics.scale[:size],
    )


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


def strata(study: Study, *, pool_single_rows: bool) -> list[Ints]:
    """List the row numbers of each condition; those with one row may form one group together."""
    codes = study.rows.codes
    if pool_single_rows:
        pooled = np.where(np.bincount(codes)[codes] > 1, codes, -1)
        codes = np.unique(pooled, return_inverse=True)[1]
    return condition_rows(codes)
