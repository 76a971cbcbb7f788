"""Slow, direct implementations that the fast code is checked against."""

import itertools
import math

import numpy as np
from scipy.special import logsumexp
from scipy.stats import multivariate_t

from causalbayes.graphs.enumeration import dag_matrices


def mechanism_log_ml(blocks, taus, covariate_precisions=(), a=2.0, t=0.5, alpha_mu=1.0):
    """The density of one regression as a multivariate t over its rows.

    Each block is one condition's rows: the covariates, the parents, and last the child.
    """
    if not blocks:
        return 0.0
    rows = np.vstack(blocks)
    covariates = len(covariate_precisions)
    parents = rows.shape[1] - 1 - covariates
    precisions = np.r_[covariate_precisions, np.full(parents, t)]
    condition = np.repeat(np.arange(len(blocks)), [len(block) for block in blocks])
    shape = np.eye(len(rows)) + 1 / alpha_mu + rows[:, :-1] / precisions @ rows[:, :-1].T
    shape += (condition[:, None] == condition) * np.asarray(taus)[condition]
    freedom = a + parents + 1
    return multivariate_t(np.zeros(len(rows)), shape * t / freedom, freedom).logpdf(rows[:, -1])


def fast_mechanism_log_ml(blocks, taus, a=2.0, t=0.5):
    """The same from sufficient statistics, without covariates, for sums over many states."""
    if not blocks:
        return 0.0
    counts = np.array([len(block) for block in blocks])
    means = np.array([block.mean(axis=0) for block in blocks])
    weights = counts / (1 + counts * np.asarray(taus))
    total, rows, size = 1 + weights.sum(), counts.sum(), means.shape[1]
    matrix = t * np.eye(size) + (means.T * weights) @ means
    matrix -= np.outer(weights @ means, weights @ means) / total
    matrix += sum((b - m).T @ (b - m) for b, m in zip(blocks, means, strict=True))
    return (
        -rows / 2 * math.log(math.pi)
        - (math.log(total) + np.log(counts / weights).sum()) / 2
        + math.lgamma((rows + a + size) / 2)
        - math.lgamma((a + size) / 2)
        + (a + 2 * size - 1) / 2 * math.log(t)
        - (rows + a + size) / 2 * np.linalg.slogdet(matrix)[1]
        + (rows + a + size - 1) / 2 * np.linalg.slogdet(matrix[:-1, :-1])[1]
    )


def scaled_blocks(study):
    """Each condition's rows, centred on the controls and scaled by the spread within conditions."""
    values, codes = study.rows.values, study.rows.codes
    blocks = [values[codes == code] for code in range(len(study.conditions))]
    within = sum(len(block) * block.var(axis=0) for block in blocks)
    scale = np.sqrt((within + values.var(axis=0)) / (len(values) - len(blocks) + 1))
    center = values[study.design.is_control[codes]].mean(axis=0)
    return [(block - center) / scale for block in blocks]


def summed_over_states(blocks, priors, child, parents, tau, log_ml=fast_mechanism_log_ml):
    """Enumerate the four states of each condition; return the log sum and their probabilities."""
    family = [block[:, [*parents, child]] for block in blocks]
    wide = [tau + 10 + block[:, -1].mean() ** 2 for block in family]
    own = [
        (0.0, 0.0, log_ml([block], [offset]), log_ml([block[:, -1:]], [offset]))
        for block, offset in zip(family, wide, strict=True)
    ]
    choices = np.array(list(itertools.product(*(np.flatnonzero(prior) for prior in priors))))
    patterns, which = np.unique(np.minimum(choices, 2), axis=0, return_inverse=True)

    def shared(among):
        """Score, for each choice, the mechanism of those among these conditions that share it."""
        members, taus = (patterns < 2) & among, np.where(patterns, wide, tau)
        scores = [
            log_ml(list(itertools.compress(family, inside)), offsets[inside])
            for inside, offsets in zip(members, taus, strict=True)
        ]
        return np.array(scores)[which]

    picked, treated = (np.arange(len(blocks)), choices), np.array(priors)[:, 0] < 1
    rest = (np.log(np.array(priors)[picked]) + np.array(own)[picked]).sum(axis=1)
    weights = rest + shared(True)
    if treated.sum() > 1:  # The common change: all treated conditions differ from the controls.
        common = math.log(0.02 / 3) + rest + shared(treated) + shared(~treated)
        weights = np.r_[weights + math.log1p(-0.02 / 3), common]
        choices = np.r_[choices, np.maximum(choices, 2 * treated)]
    total = logsumexp(weights)
    return total, np.tensordot(np.exp(weights - total), np.eye(4)[choices], 1)


def topological_orders(dag):
    places = np.array(list(itertools.permutations(range(len(dag)))))
    return (~(dag & (places[:, :, None] > places[:, None, :])).any(axis=(1, 2))).sum()


def prior_log_weights(dags, prior, max_parents=None):
    """The unnormalised log prior of each DAG in a stack."""
    others, sizes = dags.shape[1] - 1, dags.sum(axis=1)
    fair = -np.log([math.comb(others, size) for size in range(others + 1)])[sizes]
    by_family = {"sparse": fair - sizes * math.log(4), "uniform": 0.0 * fair}.get(prior, fair)
    weights = by_family.sum(axis=1)
    if prior == "order":
        weights += np.log([topological_orders(dag) for dag in dags])
    if max_parents is not None:
        weights[sizes.max(axis=1) > max_parents] = -np.inf
    return weights


def dag_log_scores(size, family_score):
    """Every DAG on `size` nodes, with the sum of family_score(child, parents) over its nodes."""
    dags = dag_matrices(size)
    masks = (dags * (1 << np.arange(size))[:, None]).sum(axis=1)
    table = np.zeros((size, 1 << size))
    for child in range(size):
        for mask in np.unique(masks[:, child]):
            table[child, mask] = family_score(child, [k for k in range(size) if mask >> k & 1])
    return dags, table[np.arange(size), masks].sum(axis=1)


def enumerated_dag_scores(study, tau):
    """Score every DAG of a study with bare targets, summing over all states."""
    blocks, aimed = scaled_blocks(study), study.design.targets()
    change = np.where(aimed, 0.75, 0.02) * ~study.design.is_control[:, None]
    priors = np.stack([1 - change, *[change / 3] * 3], axis=2)
    return dag_log_scores(
        len(study.variables),
        lambda child, parents: summed_over_states(blocks, priors[:, child], child, parents, tau)[0],
    )[1]
