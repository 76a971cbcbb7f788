"""What one simulated experiment would teach: the posterior after it, against that before.

A family's posterior is a Gram matrix G over (intercept, parents, child) with nu degrees of freedom.
New rows add their own Gram matrix, and with G = L L' their log predictive density is the change in

    lgamma(nu / 2) - sum of log L[i, i] over the regressors - nu log L[-1, -1]

up to a term that all graphs share. Drawn graphs are reweighted by the product over their families.
All candidates share one set of simulated rows X: moving x_t by u moves X by u T[t], where T holds
the total effects, so each experiment is a rank-one change, and only families downstream need work.
"""

import math
from typing import NamedTuple

import numpy as np

from causalbayes.common.arrays import Bools, Floats, Ints
from causalbayes.kernels.jit import kernel, subroutine


class Pool(NamedTuple):
    """Drawn DAGs, cut into independent groups of variables.

    A choice gives a family to each member of one group. Arrays named `*_start` delimit ragged rows.

    Attributes
    ----------
    columns, column_start
        Each family's parents and then its child.
    grams, gram_start, freedom, constant
        Each family's G, flattened; its nu; and the predictive's part that ignores the rows.
    families, family_start
        Each choice's families, by the members' places in their group.
    log_weight, choice_start
        Each choice's log probability; and where each group's choices begin.
    group, place
        (p,): each variable's group, and its place there.
    """

    columns: Ints
    column_start: Ints
    grams: Floats
    gram_start: Ints
    freedom: Floats
    constant: Floats
    families: Ints
    family_start: Ints
    log_weight: Floats
    choice_start: Ints
    group: Ints
    place: Ints


class Experiments(NamedTuple):
    """K experiments on shared rows. The first intervenes on nothing.

    Attributes
    ----------
    rows, scatter, mean
        The untreated rows: their number, (p, p) and (p,).
    weight, target_weight
        What the mean counts for in a family: n / (1 + n tau), and the same for the target's own.
        A negative `target_weight` says that the target was cut from its causes.
    target, reach
        (K,) and (K, p): the target, or -1, and its total effects.
    cross, square, move
        (K, p), (K,) and (K,): the scatter of u with X and with itself, and its mean.
    partner
        A further target of all K, or -1. The shared rows are already treated with it.
    """

    rows: float
    scatter: Floats
    mean: Floats
    weight: float
    target_weight: float
    target: Ints
    reach: Floats
    cross: Floats
    square: Floats
    move: Floats
    partner: int


class Question(NamedTuple):
    """One total effect, as a choice among zero and the bins between `edges`.

    Attributes
    ----------
    on_path
        (p,): the variables that can lie on a path from cause to effect.
    uniform, normal
        (draws, p) random numbers, shared by the experiments. No draws asks about the graph alone.
    """

    cause: int
    effect: int
    on_path: Bools
    edges: Floats
    uniform: Floats
    normal: Floats


@kernel
def learn(pool: Pool, data: Experiments, question: Question, gains: Floats, counts: Floats) -> None:
    """Fill `gains` (K,) with the divergence of the graph's new posterior from its old, in nats.

    `counts` (K, bins + 1) receives a histogram of the effect's new posterior, with zero last.
    """
    family_count, group_count = len(pool.freedom), len(pool.choice_start) - 1
    # Row 0 keeps the first experiment's state; a later one overwrites in row 1 what it touches.
    factors, scores = np.empty((2, len(pool.grams))), np.empty((2, family_count))
    shares, divergence = np.empty((2, len(pool.log_weight))), np.empty((2, group_count))
    family_row, group_row = np.zeros(family_count, np.int64), np.zeros(group_count, np.int64)
    for k in range(len(data.target)):
        row, reach = min(k, 1), data.reach[k]
        for group in range(group_count):
            group_row[group] = 0
        for family in range(family_count):
            family_row[family] = 0
            end = pool.column_start[family + 1]
            for entry in range(pool.column_start[family], end):
                family_row[family] |= reach[pool.columns[entry]] != 0
            if family_row[family] == row:
                group_row[pool.group[pool.columns[end - 1]]] = row
                scores[row, family] = _log_predictive(pool, data, k, family, factors[row])
            else:
                scores[row, family] = scores[0, family]
        gains[k] = 0.0
        for group in range(group_count):
            if group_row[group] == row:
                divergence[row, group] = _reweigh(pool, group, scores[row], shares[row])
            gains[k] += divergence[group_row[group], group]
        _count_effects(pool, question, data, k, factors, family_row, shares, group_row, counts[k])


@subroutine
def _log_predictive(pool: Pool, data: Experiments, k: int, family: int, factors: Floats) -> float:
    """Add experiment k to a family's Gram matrix, leave its factor in `factors`, and score it."""
    first, start = pool.column_start[family] - 1, pool.gram_start[family]
    size = pool.column_start[family + 1] - first
    child = pool.columns[first + size - 1]
    is_target = child in (data.target[k], data.partner)
    weight = data.target_weight if is_target else data.weight
    reach, cross, log_det = data.reach[k], data.cross[k], 0.0
    for i in range(size):
        a = pool.columns[first + max(i, 1)]
        mean_a = data.mean[a] + data.move[k] * reach[a] if i else 1.0
        for j in range(i + 1):
            b = pool.columns[first + max(j, 1)]
            added = weight * mean_a
            if j:
                added *= data.mean[b] + data.move[k] * reach[b]
                added += data.scatter[a, b] + reach[a] * cross[b] + reach[b] * cross[a]
                added += data.square[k] * reach[a] * reach[b]
            value = pool.grams[start + i * size + j] + (added if weight >= 0 else 0.0)
            for m in range(j):
                value -= factors[start + i * size + m] * factors[start + j * size + m]
            if j < i:
                factors[start + i * size + j] = value / factors[start + j * size + j]
            else:
                factors[start + i * size + i] = math.sqrt(max(value, 1e-12))
        power = pool.freedom[family] + data.rows if i == size - 1 else 1.0
        log_det += power * math.log(factors[start + i * size + i])
    return float(pool.constant[family] - log_det) if weight >= 0 else 0.0


@subroutine
def _reweigh(pool: Pool, group: int, scores: Floats, shares: Floats) -> float:
    """Put a group's new cumulative probabilities in `shares`; return their divergence."""
    first, end = pool.choice_start[group], pool.choice_start[group + 1]
    top = -np.inf
    for choice in range(first, end):
        shares[choice] = pool.log_weight[choice]
        for entry in range(pool.family_start[choice], pool.family_start[choice + 1]):
            shares[choice] += scores[pool.families[entry]]
        top = max(top, shares[choice])
    total, weighed = 0.0, 0.0
    for choice in range(first, end):
        log_weight = shares[choice] - top
        weight = math.exp(log_weight) if log_weight > -40 else 0.0
        weighed += weight * (log_weight - pool.log_weight[choice])
        total += weight
        shares[choice] = total
    return weighed / total - math.log(total)


@subroutine
def _count_effects(
    pool: Pool,
    question: Question,
    data: Experiments,
    k: int,
    factors: Floats,
    family_row: Ints,
    shares: Floats,
    group_row: Ints,
    counts: Floats,
) -> None:
    """Draw graphs and slopes from the new posterior, by a search upwards from the effect."""
    size = len(pool.group)
    moves, white = np.empty(size), np.empty(size + 1)
    chosen, stack = np.empty(size, np.int64), np.empty(size, np.int64)
    for draw in range(len(question.uniform)):
        for node in range(size):
            moves[node], chosen[node] = node == question.cause, -1
        stack[0], height = question.effect, 1
        while height:
            node = stack[height - 1]
            if chosen[node] < 0:
                group = pool.group[node]
                choice = _choose(
                    pool, group, shares[group_row[group]], question.uniform[draw, group]
                )
                chosen[node] = pool.families[pool.family_start[choice] + pool.place[node]]
            family, waiting = chosen[node], -1
            first = pool.column_start[family]
            width = pool.column_start[family + 1] - first + 1
            for entry in range(first, first + width - 2):
                parent = pool.columns[entry]
                if question.on_path[parent] and chosen[parent] < 0 and parent != question.cause:
                    waiting = parent
            if waiting >= 0:
                stack[height], height = waiting, height + 1
                continue
            height -= 1
            # slopes . v has mean y . L[-1] and variance sigma^2 y . y, where L y = v.
            factor = factors[family_row[family], pool.gram_start[family] :]
            white[0], mean, length = 0.0, 0.0, 0.0
            for i in range(1, width - 1):
                value = moves[pool.columns[first + i - 1]]
                for m in range(i):
                    value -= factor[i * width + m] * white[m]
                white[i] = value / factor[i * width + i]
                mean += white[i] * factor[(width - 1) * width + i]
                length += white[i] ** 2
            unseen = node in (data.target[k], data.partner) and data.target_weight < 0
            freedom = pool.freedom[family] + (0.0 if unseen else data.rows)
            spread = factor[width * width - 1] * math.sqrt(length / (freedom - 2))
            moves[node] = mean + spread * question.normal[draw, node]
        slot = 0
        for edge in question.edges:
            slot += moves[question.effect] > edge
        counts[slot if moves[question.effect] else -1] += 1


@subroutine
def _choose(pool: Pool, group: int, shares: Floats, uniform: float) -> int:
    low, high = pool.choice_start[group], pool.choice_start[group + 1] - 1
    point = uniform * shares[high]
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if shares[middle] <= point else (low, middle)
    return int(low)
