"""A score test of each variable's residual against bends in the variables that precede it."""

import numpy as np
from scipy.sparse.csgraph import shortest_path
from scipy.special import ndtri

from causalbayes.common.arrays import Bools, Floats, Ints
from causalbayes.posterior.posterior import GraphPosterior
from causalbayes.study.statistics import condition_rows
from causalbayes.study.study import Study

_MOST_ROWS = 20_000
_ALL_PAIRS = 50  # With more variables, only the parents are tried.
_CLIP = 3.0  # In standard deviations, so that an outlier is not a bend.
_FALSE_ALARMS = 0.02  # For the whole study.
_MATTERS = 0.02  # The share of the residual variance.
_FEWEST_ROWS = 20


def curved_share(posterior: GraphPosterior, study: Study) -> Floats:
    """Return by (cause, effect) the share of the residual that a bend in the cause explains.

    It is zero where the square and the cube explain little, or no more than chance. Residuals are
    those of the best DAG, within the conditions that share the controls' slopes. Non-parents are
    tried too, since a U shape leaves no correlation for the linear model to find.
    """
    dag, size = posterior.graphs.best(), len(study.variables)
    states = posterior.mechanism_states.sel(condition=list(study.conditions))
    shared = states.sel(state=["unchanged", "shifted"]).sum("state").to_numpy() > 0.5
    tried = ~_descends(dag).T if size <= _ALL_PAIRS else dag
    limit = -ndtri(_FALSE_ALARMS / (4 * max(int(tried.sum()), 1)))
    # Under a hidden cause or a loop, the DAG's regressions differ between conditions. Pooled, their
    # straight lines would make a bend.
    marginals = posterior.fit.marginals
    apart = max(marginals.hidden.max(), marginals.loop.max()) > 0.5
    shares = np.zeros((size, size))
    for child in np.flatnonzero(tried.any(axis=0)):
        rows = np.flatnonzero(shared[study.rows.codes, child])
        rows = rows[:: len(rows) // _MOST_ROWS + 1]
        causes = np.flatnonzero(tried[:, child])
        regressors = np.r_[np.flatnonzero(dag[:, child]), size : len(study.statistics.center)]
        codes = np.unique(study.rows.codes[rows], return_inverse=True)[1]
        if len(rows) - len(set(codes)) - len(regressors) < _FEWEST_ROWS:
            continue
        values = study.rows.standardised[0][np.ix_(rows, np.r_[child, causes, regressors])]
        own, straight, linear = np.split(values, [1, 1 + len(causes)], axis=1)
        inputs = straight - straight.mean(axis=0)
        inputs = np.clip(inputs / np.maximum(inputs.std(axis=0), 1e-12), -_CLIP, _CLIP)
        columns = _within(np.c_[own, straight, inputs**2, inputs**3], codes)
        linear = _within(np.c_[linear, straight] if apart else linear, codes)
        for part in condition_rows(codes * apart):
            columns[part] -= linear[part] @ np.linalg.lstsq(linear[part], columns[part])[0]
        residual, straight = columns[:, 0], np.tile(columns[:, 1 : 1 + len(causes)], 2)
        # A loop or a hidden cause leaves a straight link that the DAG lacks, and that is no bend.
        bends = columns[:, 1 + len(causes) :]
        lengths = (straight**2).sum(axis=0)
        bends -= (
            straight * (straight * bends).sum(axis=0) / np.where(lengths > 1e-9, lengths, np.inf)
        )
        squares = (residual @ bends) ** 2
        # The first denominator holds under any noise; the second turns the score into a share.
        real = squares > limit**2 * (residual**2 @ bends**2) + 1e-9
        share = squares / np.maximum((residual @ residual) * (bends**2).sum(axis=0), 1e-12)
        shares[causes, child] = (real * (share > _MATTERS) * share).reshape(2, -1).max(axis=0)
    return shares


def _descends(dag: Bools) -> Bools:
    """Mark by (ancestor, node) the directed paths, those of no length included."""
    return np.asarray(np.isfinite(shortest_path(dag, unweighted=True)))


def _within(values: Floats, codes: Ints) -> Floats:
    """Centre the columns within each condition."""
    sums = np.zeros((codes.max() + 1, values.shape[1]))
    np.add.at(sums, codes, values)
    return np.asarray(values - (sums / np.bincount(codes)[:, None])[codes])
