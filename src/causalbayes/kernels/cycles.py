"""What cycles among the slopes add to a structural equation model.

Term t is the edge `cause[t]` -> `effect[t]`; one whose cause is a covariate lies on no cycle.
"""

import math

import numpy as np

from causalbayes.common.arrays import Floats, Ints
from causalbayes.kernels.jit import reordering_kernel, subroutine

# The series of exp(A) is cut after this power, once the norm of A is at most _REACH. The first
# term left out is below 1e-15 of the first one kept.
_POWERS = 11
_REACH = 0.25


@reordering_kernel
def acyclicity(slopes: Floats, cause: Ints, effect: Ints, size: Ints) -> tuple[Floats, Floats]:
    """Return h = tr exp(A) - p of Zheng et al. (2018), and its gradient, for p = `size[0]`.

    A sums the squared slopes of each edge, and dh/dA = exp(A)'. E = exp(A) - I comes from scaling
    and squaring, E <- 2 E + E E. Every term is positive, so a tiny h keeps all its digits. Costs
    O(p^3) a product.
    """
    p = size[0]
    squares, sums, norm = np.zeros((p, p)), np.zeros(p), 0.0
    for t in range(len(slopes)):
        if cause[t] < p:
            squares[cause[t], effect[t]] += slopes[t] ** 2
            sums[effect[t]] += slopes[t] ** 2
            norm = max(norm, sums[effect[t]])
    halvings, shrink = 0, 1.0
    while norm * shrink > _REACH:
        halvings, shrink = halvings + 1, shrink / 2

    walks, spare = np.zeros((p, p)), np.empty((p, p))
    for power in range(_POWERS, 0, -1):
        _extend(squares, walks, 1.0, shrink / power, spare)
        walks, spare = spare, walks
    for _ in range(halvings):
        _extend(walks, walks, 2.0, 1.0, spare)
        walks, spare = spare, walks

    trace, gradient = 0.0, np.zeros(len(slopes))
    for j in range(p):
        trace += walks[j, j]
    for t in range(len(slopes)):
        if cause[t] < p:
            gradient[t] = 2 * slopes[t] * (walks[effect[t], cause[t]] + (cause[t] == effect[t]))
    return np.array(trace), gradient


@reordering_kernel
def log_jacobian(
    slopes: Floats, cause: Ints, effect: Ints, size: Ints, active: Floats, counts: Floats
) -> tuple[Floats, Floats]:
    """Return the sum of counts[r] log |det(I - W_r)|, and its gradient.

    W_r holds the slopes that `active` (regimes, terms) marks in regime r. The derivative in W_ij
    is -(I - W)^-1_ji. Costs O(p^3) a regime.
    """
    p = size[0]
    total, gradient, system = 0.0, np.zeros(len(slopes)), np.empty((p, 2 * p))
    for r in range(len(counts)):
        for i in range(p):
            for j in range(2 * p):
                system[i, j] = 1.0 if j == i or j == i + p else 0.0
        for t in range(len(slopes)):
            if cause[t] < p:
                system[cause[t], effect[t]] -= active[r, t] * slopes[t]
        total += counts[r] * _eliminate(system)
        for t in range(len(slopes)):
            if cause[t] < p:
                gradient[t] -= counts[r] * active[r, t] * system[effect[t], p + cause[t]]
    return np.array(total), gradient


@subroutine
def _extend(left: Floats, right: Floats, diagonal: float, factor: float, out: Floats) -> None:
    """Set `out` to factor x left (diagonal x I + right)."""
    p = len(left)
    for i in range(p):
        for j in range(p):
            entry = diagonal * left[i, j]
            for k in range(p):
                entry += left[i, k] * right[k, j]
            out[i, j] = factor * entry


@subroutine
def _eliminate(system: Floats) -> float:
    """Reduce [M, I] to [I, M^-1] by Gauss-Jordan with row pivots, and return log |det M|."""
    p, width = system.shape
    total = 0.0
    for column in range(p):
        best = column
        for row in range(column + 1, p):
            if abs(system[row, column]) > abs(system[best, column]):
                best = row
        total += math.log(abs(system[best, column]))
        reciprocal = 1 / system[best, column]
        for j in range(width):
            entry = system[best, j] * reciprocal
            system[best, j] = system[column, j]
            system[column, j] = entry
        for row in range(p):
            if row != column:
                factor = system[row, column]
                for j in range(width):
                    system[row, j] -= factor * system[column, j]
    return total
