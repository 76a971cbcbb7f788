"""The ways in which a fit may mislead, each as one sentence with a remedy."""

from collections.abc import Iterator

import numpy as np

from causalbayes.common.arguments import listing
from causalbayes.posterior.posterior import GraphPosterior
from causalbayes.study.study import Study

_AT_CAP = 0.25  # The probability of a full parent set at which a cap counts as binding.


def find_cautions(posterior: GraphPosterior, study: Study | None) -> Iterator[str]:
    """Check a fit against its assumptions; `study` is None for a score table."""
    yield from _binding_cap(posterior)


def _binding_cap(posterior: GraphPosterior) -> Iterator[str]:
    prior = posterior.prior
    could_grow = prior.permitted.sum(axis=0) > prior.max_parents
    if could_grow.any():
        families = posterior.graphs.families
        full = (families.sets >= 0).sum(axis=1) == prior.max_parents
        at_cap = np.bincount(families.child, families.probability * full, prior.size)
        if capped := [
            posterior.variables[j] for j in np.flatnonzero(could_grow & (at_cap > _AT_CAP))
        ]:
            yield (
                f"The cap max_parents={prior.max_parents} binds for {listing(capped)}. A cap below "
                "the true number of parents reverses arrows with certainty: raise or remove it."
            )
