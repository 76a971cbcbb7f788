"""Family scores where each variable has one known mechanism: BGe, with or without a mask."""

import math
from typing import NamedTuple

import numpy as np

from causalbayes.common.arrays import Floats, Ints
from causalbayes.kernels.jit import kernel, subroutine
from causalbayes.kernels.scores.conjugate import Conjugate, fit_term, size_term

# A product of this many pivots cannot overflow, so one logarithm serves them all.
_PIVOTS_PER_LOG = 8


class Regressions(NamedTuple):
    """Variables that are scored on the same rows share a Gram matrix.

    Attributes
    ----------
    grams
        (groups, p, p), with t on the diagonal and the intercept and covariates eliminated.
    rows, size_terms
        (groups,) and (groups, p): each group's N, and its `size_term` by number of parents.
    group, constant
        (p,): each variable's group, and the part of its score that no parent changes.
    """

    grams: Floats
    rows: Floats
    size_terms: Floats
    group: Ints
    constant: Floats
    prior: Conjugate


@kernel
def size_terms(prior: Conjugate, rows: Floats, variables: int) -> Floats:
    """Tabulate `size_term` by group and number of parents."""
    table = np.empty((len(rows), variables))
    for group in range(len(rows)):
        for parents in range(variables):
            table[group, parents] = size_term(prior, rows[group], parents)
    return table


@kernel
def regression_score(model: Regressions, child: int, parents: Ints) -> float:
    """Score one family by an LDL' factorisation of its Gram matrix, in l^3 / 6 steps."""
    gram, size = model.grams[model.group[child]], len(parents)
    # L D is kept on and below the diagonal, and L' above it.
    factor = np.empty((size + 1, size + 1))
    log_det, product = 0.0, 1.0
    for i in range(size + 1):
        row = parents[i] if i < size else child
        for j in range(i + 1):
            entry = gram[row, parents[j] if j < size else child]
            for k in range(j):
                entry -= factor[i, k] * factor[k, j]
            if j < i:
                factor[i, j], factor[j, i] = entry, entry / factor[j, j]
            else:
                factor[i, i] = max(entry, model.prior.t)
        if i < size:
            product *= factor[i, i]
            if (i + 1) % _PIVOTS_PER_LOG == 0:
                log_det, product = log_det + math.log(product), 1.0
    return _score(model, child, size, log_det + math.log(product), factor[size, size])


@kernel
def all_regression_scores(model: Regressions, child: int, candidates: Ints) -> Floats:
    """Score every subset of the k candidates; bit i of a position selects ``candidates[i]``.

    A depth-first walk adds parents from the last candidate down, and keeps at each depth the Schur
    complement of the child and the candidates still to come. Half of all sets end in candidate 0,
    a quarter in candidate 1 and so on, so a set costs a constant on average: O(2^k) in all.
    """
    gram, count = model.grams[model.group[child]], len(candidates)
    schur = np.empty((count + 1, count + 1, count + 1))  # Position 0 is the child.
    for i in range(count + 1):
        for j in range(i + 1):
            schur[0, i, j] = gram[
                candidates[i - 1] if i else child, candidates[j - 1] if j else child
            ]
    log_det = np.zeros(count + 1)
    scores = np.empty(1 << count)
    scores[0] = _score(model, child, 0, 0.0, schur[0, 0, 0])
    size = 0
    for subset in range(1, 1 << count):
        added = 1
        while not subset >> (added - 1) & 1:
            added += 1
        size += 2 - added  # Counting up clears the bits below the one that it sets.
        above, below = schur[size - 1], schur[size]
        pivot = max(above[added, added], model.prior.t)
        for i in range(added):
            ratio = above[added, i] / pivot
            for j in range(i + 1):
                below[i, j] = above[i, j] - ratio * above[added, j]
        log_det[size] = log_det[size - 1] + math.log(pivot)
        scores[subset] = _score(model, child, size, log_det[size], below[0, 0])
    return scores


@subroutine
def _score(model: Regressions, child: int, size: int, log_det: float, residual: float) -> float:
    group = model.group[child]
    fit = fit_term(model.prior, model.rows[group], size, log_det, residual)
    return float(model.constant[child] + model.size_terms[group, size] + fit)
