"""A cheap stand-in for the score under treatments, with the states held as they are in one DAG."""

from collections.abc import Sequence

import numpy as np

from causalbayes.common.arrays import softmax
from causalbayes.kernels.scores.mechanisms import OWN, Mechanisms
from causalbayes.kernels.scores.regressions import Regressions, size_terms
from causalbayes.kernels.scores.states import split_states

_MOST_VARIABLES = 250  # Each has a Gram matrix of its own, and these then take 125 MB.


def fixed_states(model: Mechanisms, dag: Sequence[Sequence[int]]) -> Regressions | None:
    """Pool, for each variable, the conditions that share its mechanism, by their chance of it.

    Only differences between a variable's parent sets mean anything.
    """
    size, several = len(dag), model.scatter.shape[2]
    if size > _MOST_VARIABLES:
        return None
    fixed, grams, rows = len(model.ridge) - size, np.empty((size,) * 3), np.empty(size)
    for child, parents in enumerate(dag):
        regions = split_states(model, child, np.array(parents, dtype=np.int64))
        chances = np.tensordot(softmax(regions.log_weights), regions.probabilities[:, :OWN], 1)
        inside, weights = chances.sum(axis=0), (chances * model.weights[child]).sum(axis=0)
        gram = model.controls + np.diag(model.ridge) + model.scatter @ inside[:several]
        gram += (model.means * weights) @ model.means.T
        cross = gram[:fixed, fixed:]
        grams[child] = gram[fixed:, fixed:] - cross.T @ np.linalg.solve(gram[:fixed, :fixed], cross)
        rows[child] = model.control_rows + inside @ model.counts
    terms = size_terms(model.prior, rows, size)
    return Regressions(grams, rows, terms, np.arange(size), np.zeros(size), model.prior)
