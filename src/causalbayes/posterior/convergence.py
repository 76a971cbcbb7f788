"""Passing on the news that a sampler stopped short, in the fit or in further fits."""

import warnings
from collections.abc import Iterable, Sequence

from causalbayes.errors import ConvergenceWarning
from causalbayes.posterior.posterior import GraphPosterior


def fit_cautions(posterior: GraphPosterior) -> tuple[str, ...]:
    """Say so if the posterior's own chains did not agree."""
    return () if posterior.converged else (posterior.diagnostics.caution,)


def refit_cautions(converged: Sequence[bool]) -> tuple[str, ...]:
    """Say so if the sampler stopped short in some of the further fits."""
    if all(converged):
        return ()
    return (
        f"The sampler did not converge in {converged.count(False)} of these {len(converged)} fits, "
        "so some of the differences between them are its own. Fit with a larger "
        "MCMC(max_sweeps=...).",
    )


def warn(cautions: Iterable[str]) -> None:
    """Warn at the line that called our caller."""
    for caution in cautions:
        warnings.warn(caution, ConvergenceWarning, stacklevel=3)
