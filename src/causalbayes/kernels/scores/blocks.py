"""Family scores for variables that span several columns, such as a category's contrasts.

A parent brings all the columns through which it acts. A child's own columns are scored in turn,
each given the parents and those before it. Under BGe that is a ratio of two sets' evidences, so
equivalent DAGs still tie (Andrews, Ramsey and Cooper 2019).
"""

import math
from typing import NamedTuple

import numpy as np

from causalbayes.common.arrays import Ints
from causalbayes.kernels.jit import kernel, subroutine
from causalbayes.kernels.scores.conjugate import fit_term
from causalbayes.kernels.scores.local import Model, local_score, register_score
from causalbayes.kernels.scores.regressions import Regressions


class Blocks(NamedTuple):
    """A model of columns; and each variable's own and acting ones, (p, width), padded with -1."""

    columns: Model
    own: Ints
    acting: Ints


class RegressionBlocks(NamedTuple):
    """The same, where one factorisation serves all of a child's columns."""

    columns: Regressions
    own: Ints
    acting: Ints


@kernel
def block_score(model: Blocks, child: int, parents: Ints) -> float:
    """Score one family."""
    members, first = _members(model.own, model.acting, child, parents)
    total = 0.0
    for place in range(first, len(members)):
        total += local_score(model.columns, members[place], members[:place])
    return total


@kernel
def regression_block_score(model: RegressionBlocks, child: int, parents: Ints) -> float:
    """Score one family, whose Cholesky pivots are its columns' residual sums of squares."""
    members, first = _members(model.own, model.acting, child, parents)
    each, group = model.columns, model.columns.group[child]
    gram = np.empty((len(members), len(members)))
    for i in range(len(members)):
        for j in range(len(members)):
            gram[i, j] = each.grams[group, members[i], members[j]]
    factor, total, log_det = np.linalg.cholesky(gram), 0.0, 0.0
    for place in range(len(members)):
        pivot = factor[place, place] ** 2
        if place >= first:
            total += each.constant[members[place]] + each.size_terms[group, place]
            total += fit_term(each.prior, each.rows[group], place, log_det, pivot)
        log_det += math.log(pivot)
    return total


@subroutine
def _members(own: Ints, acting: Ints, child: int, parents: Ints) -> tuple[Ints, int]:
    """List the parents' columns and then the child's; also say where the child's start."""
    members, count, first = np.empty(len(parents) * acting.shape[1] + own.shape[1], np.int64), 0, 0
    for place in range(len(parents) + 1):
        first = count
        for column in acting[parents[place]] if place < len(parents) else own[child]:
            if column >= 0:
                members[count], count = column, count + 1
    return members[:count], first


register_score(Blocks, block_score)
register_score(RegressionBlocks, regression_block_score)
