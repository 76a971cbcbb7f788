import decimal
import itertools
import math
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import chisquare

from causalbayes.engines.exact import solve as exact
from causalbayes.engines.exact.families import Families
from causalbayes.errors import InputError, KnowledgeError, TooLargeError

ORACLES = Path(__file__).parents[1] / "oracles" / "exact"
both_priors = pytest.mark.parametrize("count_orders", [False, True])


@cache
def all_dags(size):
    """Every DAG as a row of parent masks, and its number of topological orders."""
    found = []
    for order in itertools.permutations(range(size)):
        choices = [None] * size
        for place, child in enumerate(order):
            before = sum(1 << parent for parent in order[:place])
            choices[child] = [mask for mask in range(1 << size) if not mask & ~before]
        found.extend(itertools.product(*choices))
    return np.unique(found, axis=0, return_counts=True)


def enumerate_weights(families, count_orders):
    size = len(families.masks)
    dags, orders = all_dags(size)
    table = np.full((size, 1 << size), -np.inf)
    for child in range(size):
        table[child, families.masks[child]] = families.log_weights[child]
    return dags, table[np.arange(size), dags].sum(axis=1) + count_orders * np.log(orders)


def random_families(size, seed, *, spread=2.0, keep=1.0, cap=99):
    """Shuffled lists that admit a DAG, though they may lack the empty set."""
    rng = np.random.default_rng(seed)
    sets, order, masks = np.arange(1 << size), rng.permutation(size), [None] * size
    sets = sets[np.bitwise_count(sets) <= cap]
    for place, child in enumerate(order):
        own = sets[sets >> child & 1 == 0]
        fitting = rng.choice(own[own & ~np.sum(1 << order[:place]) == 0])
        masks[child] = rng.permutation(own[(rng.random(len(own)) < keep) | (own == fitting)])
    return Families(tuple(masks), tuple(spread * rng.normal(size=len(own)) for own in masks))


def equivalent_families(size, seed, rows):
    """Gaussian scores, under which many DAGs tie however far apart the scores lie."""
    rng = np.random.default_rng(seed)
    slopes = np.tril(rng.uniform(0.5, 1.5, (size, size)) * (rng.random((size, size)) < 0.4), -1)
    mixing = np.linalg.inv(np.eye(size) - slopes)[rng.permutation(size)]
    members = (np.arange(1 << size)[:, None] >> np.arange(size) & 1).astype(bool)
    logdet = np.array([np.linalg.slogdet(mixing[own] @ mixing[own].T)[1] for own in members])
    masks = tuple(np.flatnonzero(~members[:, child]) for child in range(size))
    scores = tuple(
        -rows / 2 * (logdet[own | 1 << child] - logdet[own]) - 2.0 * np.bitwise_count(own)
        for child, own in enumerate(masks)
    )
    return Families(masks, scores)


def forests(size, weight):
    masks = tuple(
        np.array([0, *(1 << parent for parent in range(size) if parent != child)])
        for child in range(size)
    )
    return Families(masks, tuple(np.where(own, math.log(weight), 0.0) for own in masks))


def edge_indicators(dags):
    return dags[:, None, :] >> np.arange(dags.shape[1])[:, None] & 1


CASES = {
    "flat": lambda size: random_families(size, 1, spread=0.0),
    "mild": lambda size: random_families(size, 2),
    "gaps": lambda size: random_families(size, 3, keep=0.4),
    "few sets": lambda size: random_families(size, 4, keep=0.1),
    "steep": lambda size: random_families(size, 5, spread=40.0),
    "a million nats": lambda size: random_families(size, 6, spread=1e6),
    "ties": lambda size: equivalent_families(size, 7, 100),
    "distant ties": lambda size: equivalent_families(size, 8, 1e6),
}


@both_priors
@pytest.mark.parametrize("size", [1, 2, 3, 4, 5])
@pytest.mark.parametrize("case", CASES)
def test_solution_matches_enumeration(case, size, count_orders):
    families = CASES[case](size)
    dags, logs = enumerate_weights(families, count_orders)
    posterior = np.exp(logs - logsumexp(logs))
    solution = exact.solve(families, count_orders=count_orders)
    assert solution.log_total == pytest.approx(logsumexp(logs), abs=1e-8)
    edges = np.tensordot(posterior, edge_indicators(dags), 1)
    np.testing.assert_allclose(solution.edge_probability, edges, atol=1e-9, rtol=0)
    for child, masks in enumerate(families.masks):
        expected = np.bincount(dags[:, child], posterior, 1 << size)[masks]
        np.testing.assert_allclose(solution.family_probability[child], expected, atol=1e-9, rtol=0)


@pytest.mark.parametrize("size", [1, 3, 5])
@pytest.mark.parametrize("case", CASES)
def test_best_dag_matches_enumeration(case, size):
    families = CASES[case](size)
    dags, logs = enumerate_weights(families, False)
    found = (dags == exact.best_dag(families)).all(axis=1)
    assert logs[found].item() == pytest.approx(logs.max(), abs=1e-8)


@both_priors
@pytest.mark.parametrize("size", [1, 4, 5])
@pytest.mark.parametrize("case", CASES)
def test_draws_follow_the_posterior(case, size, count_orders):
    families, count = CASES[case](size), 20_000
    dags, logs = enumerate_weights(families, count_orders)
    drawn = exact.draw_dags(families, count, np.random.default_rng(0), count_orders=count_orders)
    digits = (1 << size) ** np.arange(size)[::-1]
    index = np.searchsorted(dags @ digits, drawn @ digits)
    np.testing.assert_array_equal(dags[index], drawn)
    expected = count * np.exp(logs - logsumexp(logs))
    assert expected[index].min() > 1e-7
    # Neighbouring DAGs are pooled until each cell expects enough draws.
    cell = np.unique((expected.cumsum() - expected / 2) // 50, return_inverse=True)[1]
    seen, due = np.bincount(cell[index], minlength=cell[-1] + 1), np.bincount(cell, expected)
    large = due > 5
    if large.sum() > 1:
        assert chisquare(seen[large], due[large], sum_check=False).pvalue > 1e-4


@both_priors
@pytest.mark.parametrize("prior", ["unif", "fair"])
@pytest.mark.parametrize("name", ["p4", "p8"])
def test_solution_matches_aps(name, prior, count_orders):
    oracle = np.load(ORACLES / f"{name}.npz")
    masks = tuple(oracle["parent_masks"].astype(np.int64))
    solution = exact.solve(
        Families(masks, tuple(oracle[f"log_weights_{prior}"])), count_orders=count_orders
    )
    key = f"{'ordermodular' if count_orders else 'modular'}_{prior}"
    assert solution.log_total == pytest.approx(oracle[f"logZ_{key}"], abs=1e-9)
    np.testing.assert_allclose(solution.edge_probability, oracle[f"edges_{key}"], atol=1e-10)


@pytest.mark.parametrize(("size", "weight"), [(12, 1e-6), (12, 50.0), (16, 0.3), (20, 0.01)])
def test_forests_have_the_closed_form(size, weight):
    solution = exact.solve(forests(size, weight), count_orders=False, threads=2)
    expected = weight / (1 + size * weight) * (1 - np.eye(size))
    np.testing.assert_allclose(solution.edge_probability, expected, atol=1e-9, rtol=0)
    assert solution.log_total == pytest.approx((size - 1) * math.log1p(size * weight), abs=1e-8)


def precise_log_total(families):
    """The sum over DAGs by Tian and He's recursion, with every term and 50 digits."""
    size = len(families.masks)
    with decimal.localcontext(prec=50):
        alpha = np.full((size, 1 << size), decimal.Decimal(0))
        for child, masks in enumerate(families.masks):
            alpha[child, masks] = [decimal.Decimal(w).exp() for w in families.log_weights[child]]
        for bit in range(size):
            halves = alpha.reshape(size, -1, 2, 1 << bit)
            halves[:, :, 1] += halves[:, :, 0]
        inside = [decimal.Decimal(int(not base)) for base in range(1 << size)]
        for base in range(1 << size):
            terms = [(base, -inside[base])]
            for sink in (node for node in range(size) if not base >> node & 1):
                terms += [(grown | 1 << sink, -term * alpha[sink, base]) for grown, term in terms]
            for grown, term in terms[1:]:
                inside[grown] += term
        return float(inside[-1].ln())


@pytest.mark.parametrize("keep", [1.0, 0.3])
@pytest.mark.parametrize("spread", [0.5, 15.0, 40.0, 3000.0])
def test_several_groups_match_high_precision(spread, keep):
    families = random_families(10, 1, spread=spread, keep=keep, cap=4)
    solution = exact.solve(families, count_orders=False)
    log_total = precise_log_total(families)
    assert solution.log_total == pytest.approx(log_total, abs=1e-9)
    for child in (0, 9):
        dropped = solution.family_probability[child].argmax()
        weights = [logs.copy() for logs in families.log_weights]
        weights[child][dropped] = -np.inf
        rest = math.exp(precise_log_total(Families(families.masks, weights)) - log_total)
        assert solution.family_probability[child][dropped] == pytest.approx(1 - rest, abs=1e-9)


@pytest.mark.parametrize("rows", [30, 300, 1e5])
def test_leaving_out_small_terms_changes_nothing(rows, monkeypatch):
    families = equivalent_families(13, 1, rows)
    pruned = exact.solve(families, count_orders=False)
    monkeypatch.setattr("causalbayes.engines.exact.dag_sums._CUT", 1e-300)
    monkeypatch.setattr("causalbayes.engines.exact.dag_sums._FLAT_SPAN", 0)
    whole = exact.solve(families, count_orders=False)
    assert pruned.log_total == pytest.approx(whole.log_total, abs=1e-9)
    np.testing.assert_allclose(pruned.edge_probability, whole.edge_probability, atol=1e-10, rtol=0)


@both_priors
@pytest.mark.parametrize(
    "build",
    [
        lambda: random_families(15, 1, cap=2),
        lambda: forests(15, 0.5),
        lambda: equivalent_families(12, 2, 200),
    ],
)
def test_larger_draws_match_edges_on_any_number_of_threads(build, count_orders):
    families, count = build(), 4000
    one, three = (exact.solve(families, count_orders=count_orders, threads=n) for n in (1, 3))
    np.testing.assert_allclose(one.edge_probability, three.edge_probability, atol=1e-11, rtol=0)
    first, second = (
        exact.draw_dags(
            families, count, np.random.default_rng(1), count_orders=count_orders, threads=n
        )
        for n in (1, 3)
    )
    np.testing.assert_array_equal(first, second)
    edges = one.edge_probability
    error = abs(edge_indicators(first).mean(axis=0) - edges)
    assert (error <= 4.5 * np.sqrt(edges * (1 - edges) / count) + 2 / count).all()


@both_priors
def test_required_and_absent_edges_are_exact(count_orders):
    families = random_families(7, 1)
    kept = families.masks[3] & 0b11 == 0b01
    masks, logs = list(families.masks), list(families.log_weights)
    masks[3], logs[3] = masks[3][kept], logs[3][kept]
    edges = exact.solve(Families(tuple(masks), tuple(logs)), count_orders=count_orders)
    edges = edges.edge_probability
    assert (edges[0, 3], edges[1, 3], edges[3, 0]) == (1.0, 0.0, 0.0)
    assert ((edges >= 0) & (edges <= 1)).all()


@both_priors
def test_a_hopeless_score_acts_as_a_missing_set(count_orders):
    families = Families(
        (np.array([0, 2]), np.array([0, 1])), (np.array([0.0, -1e300]), np.zeros(2))
    )
    solution = exact.solve(families, count_orders=count_orders)
    assert solution.edge_probability[1, 0] == 0.0
    assert solution.edge_probability[0, 1] == pytest.approx(1 / 3 if count_orders else 1 / 2)


@pytest.mark.parametrize("first", [[2], []])
@pytest.mark.parametrize(
    "call",
    [
        lambda families: exact.solve(families, count_orders=False),
        lambda families: exact.solve(families, count_orders=True),
        lambda families: exact.draw_dags(families, 1, np.random.default_rng(), count_orders=False),
        exact.best_dag,
    ],
)
def test_lists_without_a_dag_are_refused(call, first):
    masks = (np.array(first, np.int64), np.array([1]))
    with pytest.raises(KnowledgeError, match="No acyclic graph"):
        call(Families(masks, (np.zeros(len(first)), np.zeros(1))))


def test_scores_past_the_number_range_are_refused():
    families = Families((np.array([0, 2]), np.array([0, 1])), (np.array([0.0, 1e10]),) * 2)
    with pytest.raises(InputError, match="range"):
        exact.solve(families, count_orders=False)


def test_large_problems_are_refused_before_any_work():
    with pytest.raises(TooLargeError, match="at most 26 variables"):
        exact.require_feasible(17_000, count_orders=True)
    with pytest.raises(TooLargeError, match="GB of memory"):
        exact.require_feasible(20, 1e15, count_orders=True)
    assert exact.estimated_seconds(17_000, count_orders=False) == math.inf
