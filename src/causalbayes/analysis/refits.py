"""Fitting a posterior's model again, to other rows."""

import numpy as np

from causalbayes.common.arguments import check_type, listing
from causalbayes.common.arrays import Floats, Ints
from causalbayes.errors import InputError, UnavailableError
from causalbayes.inference.fitting import refit
from causalbayes.posterior.posterior import GraphPosterior
from causalbayes.study.statistics import condition_rows
from causalbayes.study.study import Study, Table, as_study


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
) -> Floats:
    """Fit the study, or the part that `Study.take` selects, and return the edge probabilities."""
    part = study if rows is None else study.take(rows, codes)
    return refit(posterior, part, rng).graphs.edge_probability


def strata(study: Study, *, pool_single_rows: bool) -> list[Ints]:
    """List the row numbers of each condition; those with one row may form one group together."""
    codes = study.rows.codes
    if pool_single_rows:
        codes = np.unique(np.where(np.bincount(codes)[codes] > 1, codes, -1), return_inverse=True)[
            1
        ]
    return condition_rows(codes)
