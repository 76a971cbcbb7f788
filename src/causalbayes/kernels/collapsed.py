"""Regressions whose Normal weights are integrated out, and draws of those weights.

An equation regresses y on k columns X with noise sigma, and weight i has prior Normal(0, s_i).
With S = diag(s), everything follows from one Cholesky factor:

    L L' = I + S X'X S / sigma^2        u = L^-1 S X'y / sigma^2

This matrix has no eigenvalue below 1, so it stays well conditioned as scales vanish and when there
are fewer rows than columns. Each kernel costs O(k^3) an equation, whatever the number of rows.

Shapes: `scales` (terms,) lists the equations' weights one after another, `sizes` (equations,)
gives each k, and `gram[e, :k + 1, :k + 1]` holds the products of the columns [X, y].
"""

import math

import numpy as np

from causalbayes.common.arrays import Floats, Ints
from causalbayes.kernels.jit import reordering_kernel, subroutine


@reordering_kernel
def collapsed_density(
    scales: Floats, sigma: Floats, gram: Floats, sizes: Ints, freedom: Floats
) -> tuple[Floats, Floats, Floats]:
    """Return the log marginal likelihood, less a constant, and its gradient in scales and sigma.

    An equation with n degrees of freedom adds -n log sigma - log det L - (y'y / sigma^2 - u'u) / 2.
    With m = L^-T u, its derivative in log s_i is m_i^2 + (L L')^-1_ii - 1.
    """
    width = gram.shape[1]
    root, inverse, u = np.empty((width, width)), np.empty((width, width)), np.empty(width)
    by_scale, by_sigma = np.empty(len(scales)), np.empty(len(sigma))
    total, first = 0.0, 0
    for e in range(len(sizes)):
        k = sizes[e]
        _factorise(scales[first : first + k], sigma[e], gram[e], root, u)
        _invert(root, k, inverse)
        misfit = gram[e, k, k] / sigma[e] ** 2
        for i in range(k):
            misfit -= u[i] * u[i]
            total += math.log(root[i, i])
        total -= freedom[e] * math.log(sigma[e]) + misfit / 2
        slope = misfit - freedom[e]
        for i in range(k):
            mean, variance = 0.0, 0.0
            for j in range(i, k):
                mean += inverse[i, j] * u[j]
                variance += inverse[i, j] * inverse[i, j]
            gain = mean * mean + variance - 1
            by_scale[first + i] = gain / scales[first + i]
            slope -= gain
        by_sigma[e] = slope / sigma[e]
        first += k
    return np.array(total), by_scale, by_sigma


@reordering_kernel
def conditional_weights(
    scales: Floats, sigma: Floats, normals: Floats, gram: Floats, sizes: Ints
) -> tuple[Floats]:
    """Turn standard Normal values z into a draw of the weights given the scales: S L^-T (u + z)."""
    width = gram.shape[1]
    root, u, weights = np.empty((width, width)), np.empty(width), np.empty(len(scales))
    first = 0
    for e in range(len(sizes)):
        k = sizes[e]
        _factorise(scales[first : first + k], sigma[e], gram[e], root, u)
        for i in range(k - 1, -1, -1):
            solved = (u[i] + normals[first + i]) * root[i, i]
            weights[first + i] = scales[first + i] * solved
            for j in range(i):
                u[j] -= root[i, j] * solved
        first += k
    return (weights,)


@reordering_kernel
def conditional_weights_pullback(
    scales: Floats, sigma: Floats, normals: Floats, gram: Floats, sizes: Ints, upstream: Floats
) -> tuple[Floats, Floats, Floats]:
    """Carry a gradient g in the weights back to the scales, sigma and the Normal values.

    With v = L^-1 S g, the gradient in L L' is -L^-T (v u' + F) L^-1, where F is the lower triangle
    of z v' with its diagonal halved.
    """
    width = gram.shape[1]
    root, inverse, u = np.empty((width, width)), np.empty((width, width)), np.empty(width)
    by_scale, by_normal = np.zeros(len(scales)), np.zeros(len(scales))
    by_sigma, half, first = np.zeros(len(sigma)), np.empty(width), 0
    for e in range(len(sizes)):
        k = sizes[e]
        s, z, v = scales[first : first + k], normals[first : first + k], by_normal[first:]
        _factorise(s, sigma[e], gram[e], root, u)
        _invert(root, k, inverse)
        for i in range(k):
            for j in range(i, k):
                v[j] += inverse[i, j] * s[i] * upstream[first + i]
        for i in range(k):
            for b in range(k):
                half[b] = 0.0
                for a in range(i, k):
                    share = 1.0 if a > b else 0.5 if a == b else 0.0
                    half[b] += inverse[i, a] * (v[a] * u[b] + share * z[a] * v[b])
            for j in range(k):
                term = 0.0
                for b in range(j, k):
                    term -= half[b] * inverse[j, b] * gram[e, i, j] / sigma[e] ** 2
                by_scale[first + i] += term * s[j]
                by_scale[first + j] += term * s[i]
                by_sigma[e] -= 2 * term * s[i] * s[j] / sigma[e]
            for j in range(i, k):
                term = inverse[i, j] * v[j] * gram[e, k, i] / sigma[e] ** 2
                by_scale[first + i] += term + upstream[first + i] * inverse[i, j] * (u[j] + z[j])
                by_sigma[e] -= 2 * term * s[i] / sigma[e]
        first += k
    return by_scale, by_sigma, by_normal


@subroutine
def _factorise(scales: Floats, sigma: float, gram: Floats, root: Floats, u: Floats) -> None:
    """Fill `root` with L, its diagonal inverted to save divisions, and `u` with u."""
    k, precision = len(scales), 1 / sigma**2
    for j in range(k):
        weight = scales[j] * precision
        pivot, target = 1 + scales[j] * weight * gram[j, j], weight * gram[j, k]
        for m in range(j):
            pivot -= root[j, m] * root[j, m]
            target -= root[j, m] * u[m]
        root[j, j] = reciprocal = 1 / math.sqrt(pivot)
        u[j] = target * reciprocal
        for i in range(j + 1, k):
            entry = scales[i] * weight * gram[j, i]
            for m in range(j):
                entry -= root[i, m] * root[j, m]
            root[i, j] = entry * reciprocal


@subroutine
def _invert(root: Floats, k: int, inverse: Floats) -> None:
    """Fill the upper triangle of `inverse` with L^-T."""
    for j in range(k):
        inverse[j, j] = root[j, j]
        for i in range(j):
            entry = 0.0
            for m in range(np.uint64(i), np.uint64(j)):
                entry -= root[j, m] * inverse[i, m]
            inverse[i, j] = entry * root[j, j]
