import math

import numpy as np
import pandas as pd
import pytest

import causalbayes as cb
from causalbayes.engines.exact import growth, listing
from causalbayes.engines.exact.normaliser import log_prior_total
from causalbayes.engines.exact.solve import solve
from causalbayes.errors import TooLargeError
from causalbayes.mechanisms.prior import structure_prior

NAMES = [f"x{node}" for node in range(40)]
KNOWLEDGE = cb.Knowledge(
    required=[("x0", "x3")],
    forbidden=[("x2", "x1"), ("x4", "x3")],
    tiers=[["x0"], ["x4", "x5"]],
    beliefs={("x1", "x5"): 0.9},
)


def score_of(data):
    study = data if isinstance(data, cb.Study) else cb.Study(pd.DataFrame(data).add_prefix("x"))
    return cb.BGe().bind(study).component(0)


def simulated(size=11, **options):
    return cb.datasets.simulate(size, random_seed=3, **options).study()


def noise(rows, size=11):
    return np.random.default_rng(0).normal(size=(rows, size))


def hub():
    values = noise(400)
    values[:, 0] += values[:, 1:].sum(axis=1)
    return values


def cancelling():
    """x0 depends on a contrast of four near copies; no fewer than two say anything of it."""
    values = noise(500)
    values[:, 0] += values[:, 1:5] @ [1, -1, 1, -1] + 2 * values[:, 6]
    values[:, 1:5] += 30 * values[:, [5]]
    return values


def unfaithful():
    """The direct and the indirect effect cancel, in each of three triangles."""
    values = noise(2000)
    for top in (0, 3, 6):
        values[:, top + 1] += values[:, top]
        values[:, top + 2] += values[:, top + 1] - values[:, top]
    return values


@pytest.mark.parametrize("treatments", [0, 2])
@pytest.mark.parametrize("knowledge", [None, KNOWLEDGE])
@pytest.mark.parametrize("cap", [None, 1, 2, 6])
def test_full_lists_hold_just_the_allowed_sets(cap, knowledge, treatments):
    score = score_of(simulated(8, interventions=treatments))
    prior = structure_prior(NAMES[:8], "sparse", knowledge, cap)
    families = listing.list_families(score, prior, 1)
    assert list(map(len, families.masks)) == prior.set_counts
    for child, masks in enumerate(families.masks):
        weights = prior.log_weights(child, np.arange(256))
        np.testing.assert_array_equal(masks, np.flatnonzero(np.isfinite(weights)))
        expected = weights[masks] + score.log_scores(child, masks)
        np.testing.assert_allclose(families.log_weights[child], expected, rtol=1e-11)


def test_a_cap_never_visits_all_sets():
    prior = structure_prior(NAMES, max_parents=2)
    families = listing.list_families(score_of(noise(50, 40)), prior, 1)
    assert {len(masks) for masks in families.masks} == {1 + 39 + math.comb(39, 2)}


def assert_growth_matches_full_lists(score, prior):
    options = {"count_orders": prior.count_orders}
    whole = solve(listing.list_families(score, prior, 1), **options)
    families, grown = growth.grow(score, prior, 1)
    np.testing.assert_allclose(grown.edge_probability, whole.edge_probability, atol=2e-3, rtol=0)
    assert -1e-8 < whole.log_total - grown.log_total < 5e-3
    return sum(map(len, families.masks)) / sum(prior.set_counts)


@pytest.mark.parametrize("prior", ["sparse", "uniform", "order"])
@pytest.mark.parametrize(
    "build",
    [
        hub,
        cancelling,
        unfaithful,
        lambda: noise(5),
        lambda: noise(200),
        lambda: simulated(degree=7, rows=3000),
        lambda: simulated(degree=4, rows=30),
        lambda: simulated(9, degree=4, interventions=4, kind="shift"),
    ],
)
def test_grown_lists_give_the_full_answer(build, prior):
    score = score_of(build())
    assert_growth_matches_full_lists(score, structure_prior(NAMES[: score.size], prior))


@pytest.mark.parametrize(("knowledge", "cap"), [(KNOWLEDGE, None), (None, 3), (KNOWLEDGE, 1)])
@pytest.mark.parametrize("build", [hub, cancelling, lambda: simulated(degree=6)])
def test_grown_lists_obey_knowledge_and_caps(build, knowledge, cap):
    prior = structure_prior(NAMES[:11], "sparse", knowledge, cap)
    assert_growth_matches_full_lists(score_of(build()), prior)


def test_grown_lists_find_a_parity_of_three_categories():
    cells = np.random.default_rng(0).integers(2, size=(150, 12))
    cells[:, 0] = cells[:, 1:4].sum(axis=1) % 2
    study = cb.Study(pd.DataFrame(cells).add_prefix("x").astype("category"))
    assert_growth_matches_full_lists(
        cb.BDeu().bind(study).component(0), structure_prior(study.variables)
    )


def test_a_sparse_graph_needs_few_sets():
    score, prior = score_of(simulated(15)), structure_prior(NAMES[:15])
    assert assert_growth_matches_full_lists(score, prior) < 0.1


@pytest.mark.parametrize("prior", ["sparse", "fair", "uniform", "order", cb.Sparse(1e-6)])
@pytest.mark.parametrize(("size", "cap"), [(1, None), (2, 0), (7, None), (12, 2), (12, None)])
def test_the_closed_normaliser_matches_the_engine(prior, size, cap):
    weights = structure_prior(NAMES[:size], prior, None, cap)
    summed = solve(listing.list_families(None, weights, 1), count_orders=weights.count_orders)
    assert log_prior_total(weights) == pytest.approx(summed.log_total, abs=1e-9)


def test_the_normaliser_counts_dags_and_forests():
    assert math.exp(log_prior_total(structure_prior(NAMES[:5], "uniform"))) == pytest.approx(29_281)
    forests = structure_prior(NAMES[:26], "uniform", None, 1)
    assert log_prior_total(forests) == pytest.approx(25 * math.log(27), abs=1e-12)


def test_the_cost_estimate_rises_with_size_and_ends_in_refusal():
    seconds = [
        listing.exact_seconds(score_of(noise(50, size)), structure_prior(NAMES[:size]), 1)
        for size in (5, 12, 20, 30)
    ]
    assert seconds == sorted(seconds)
    assert seconds[0] < 0.1 < seconds[2] < seconds[3] == math.inf


def test_too_little_memory_is_refused_before_any_scoring(monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: type("Memory", (), {"available": 1e8}))
    monkeypatch.setattr(listing, "list_families", None)
    monkeypatch.setattr(listing, "grow", None)
    with pytest.raises(TooLargeError, match=r"22 variables needs about .* GB"):
        cb.discover(noise(50, 22), method="exact")
