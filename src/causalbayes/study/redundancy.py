"""Columns that carry nothing of their own: constants, copies and exact combinations."""

import numpy as np

from causalbayes.common.arguments import listing
from causalbayes.common.arrays import Floats, Ints
from causalbayes.errors import DataError
from causalbayes.study.statistics import covariate_slopes

# The share of a column's variance that must be its own; rounding alone leaves about 1e-15.
_OWN_VARIANCE = 1e-12
_BEYOND_COVARIATES = 1e-10  # The same, after a regression on up to hundreds of indicators.
_RIDGE = 1e-14


def refuse_redundant(correlation: Floats, rows: int, variables: tuple[str, ...]) -> None:
    """Raise one error that names every redundant group.

    `correlation` covers the variables and then the covariates. A constant has a zero diagonal.
    """

    def named(nodes: Ints) -> str:
        return listing(variables[node] for node in np.sort(nodes))

    size = len(variables)
    kept = correlation.diagonal()[:size] > 0
    faults = [f"{variables[node]!r} is constant" for node in np.flatnonzero(~kept)]
    if size < len(correlation) < size + rows - 1:
        cross = correlation[size:, :size]
        slopes = covariate_slopes(correlation, size, _RIDGE)
        explained = (slopes * cross).sum(axis=0) > 1 - _BEYOND_COVARIATES
        faults += [
            f"{variables[node]!r} is a linear function of the covariates"
            for node in np.flatnonzero(explained)
        ]
        kept &= ~explained
    correlation = correlation[:size, :size]
    # Any two columns are copies on two rows, and any `rows` columns are dependent.
    if rows > 2:
        alike = correlation**2 >= 1 - _OWN_VARIANCE
        for node in np.flatnonzero(alike.sum(axis=1) > 1):
            if kept[node]:
                group = np.flatnonzero(alike[node])
                faults.append(f"{named(group)} are copies up to scale and shift")
                kept[group[group != node]] = False
    nodes = np.flatnonzero(kept)
    if rows > len(nodes):
        for group in _dependent_groups(correlation[np.ix_(nodes, nodes)]):
            faults.append(f"{named(nodes[group])} are linear functions of each other")
    if faults:
        raise DataError(
            f"Some columns carry no information of their own: {'; '.join(faults)}. Drop each "
            "constant, keep one column of each group of copies, and drop one of each other group."
        )


def _dependent_groups(correlation: Floats) -> list[Ints]:
    """For each column that earlier ones determine, list it with those that it needs."""
    size = len(correlation)
    try:
        if (np.linalg.cholesky(correlation).diagonal() ** 2 > _OWN_VARIANCE).all():
            return []
    except np.linalg.LinAlgError:
        pass  # Some column is dependent; the loop finds which.
    groups = []
    whitener = np.zeros((size, size))
    for node in range(size):
        loadings = whitener[:node, :node] @ correlation[:node, node]
        slopes = loadings @ whitener[:node, :node]
        own = correlation[node, node] - loadings @ loadings
        if own > _OWN_VARIANCE:
            whitener[node, : node + 1] = np.append(-slopes, 1.0) / np.sqrt(own)
        else:
            groups.append(np.append(np.flatnonzero(slopes**2 > _OWN_VARIANCE), node))
    return groups
