"""Spike-and-slab posteriors for the edges out of each target, with its rate of edges summed out.

An edge's slope b has the likelihood exp(h b - p b^2 / 2). Under a slab component Normal(m, s^2),

    BF = (1 + p s^2)^(-1/2) exp[(h^2 s^2 + 2 h m - p m^2) / 2 (1 + p s^2)].

The prior odds of an edge are theta phi: theta is the row's rate, on a grid, and phi is the entry's
own factor. A row costs genes x (components + grid points) steps.
"""

import numpy as np

from causalbayes.common.arrays import Floats, Singles
from causalbayes.kernels.jit import reordering_kernel

SLAB_WIDTH = 0.3  # Each component's sd, as a share of its mean.
_SURE = 30.0  # A log Bayes factor past which no prior matters.
_FAINT = -12.0  # The log of a component's share below which it is left out.


@reordering_kernel
def weigh_edges(
    precision: Singles,
    pull: Singles,
    log_rival: Singles,
    odds: Singles,
    sizes: Floats,
    weights: Floats,
    rates: Floats,
    log_prior: Floats,
    chance: Singles,
    mean: Singles,
    variance: Singles,
    log_likelihood: Floats,
    used: Floats,
) -> None:
    """Fill in the last five arrays.

    Parameters
    ----------
    precision, pull, odds
        p, h and phi, by (row, gene).
    log_rival
        By (row, gene): how much better than Normal noise the absence of an edge fits, in logs.
    sizes, weights
        The slab's means and their weights.
    rates, log_prior
        The grid of theta, and its weights.
    chance, mean, variance
        By (row, gene): the probability of the edge, and the moments of its slope if it exists.
    log_likelihood
        By (row, rate), relative to a row with no edge.
    used
        By (row, component): the expected number of edges.
    """
    rows, genes = precision.shape
    shares, factor = np.empty((genes, len(sizes))), np.empty(genes)
    shrink, product = np.empty(len(sizes)), np.empty(len(rates))
    for row in range(rows):
        own = log_likelihood[row]
        own[:], product[:], beyond = 0.0, 1.0, 0.0
        for gene in range(genes):
            p, h, share, top = precision[row, gene], pull[row, gene], shares[gene], -np.inf
            for k in range(len(sizes)):
                spread = (SLAB_WIDTH * sizes[k]) ** 2
                shrink[k] = 1 / (1 + p * spread)
                share[k] = shrink[k] * (h * h * spread + (2 * h - p * sizes[k]) * sizes[k]) / 2
                top = max(top, share[k])
            total = first = second = 0.0
            for k in range(len(sizes)):
                if share[k] - top < _FAINT:
                    share[k] = 0.0
                    continue
                share[k] = weights[k] * np.sqrt(shrink[k]) * np.exp(share[k] - top)
                spread = (SLAB_WIDTH * sizes[k]) ** 2
                centre = (sizes[k] + h * spread) * shrink[k]
                total += share[k]
                first += share[k] * centre
                second += share[k] * (centre * centre + spread * shrink[k])
            for k in range(len(sizes)):
                share[k] /= total
            mean[row, gene] = first / total
            variance[row, gene] = max(second / total - (first / total) ** 2, 0.0)
            top -= log_rival[row, gene]
            phi = odds[row, gene]
            factor[gene] = phi * total * np.exp(min(top, _SURE))
            beyond += max(top - _SURE, 0.0) if phi > 0 else 0.0
            for t in range(len(rates)):
                product[t] *= (1 + rates[t] * factor[gene]) / (1 + rates[t] * phi)
            if gene % 8 == 7 or gene == genes - 1:  # One logarithm serves eight genes.
                for t in range(len(rates)):
                    own[t] += np.log(product[t])
                    product[t] = 1.0

        top, total = -np.inf, 0.0
        for t in range(len(rates)):
            own[t] += beyond
            top = max(top, own[t] + log_prior[t])
        for t in range(len(rates)):
            product[t] = np.exp(own[t] + log_prior[t] - top)
            total += product[t]
        for gene in range(genes):
            probability = 0.0
            for t in range(len(rates)):
                probability += product[t] * rates[t] * factor[gene] / (1 + rates[t] * factor[gene])
            chance[row, gene] = probability / total
            for k in range(len(sizes)):
                used[row, k] += probability / total * shares[gene, k]
