"""Large inputs: refusals that come before the work, and shortcuts that change no result."""

import signal
from types import SimpleNamespace

import numpy as np
import pandas as pd
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.stats import norm, rankdata

import causalbayes as cb
from causalbayes.analysis.metrics import estimates
from causalbayes.errors import TooLargeError
from causalbayes.graphs import members
from causalbayes.study.transforms import normal_scores


@pytest.fixture(scope="module")
def sim():
    return cb.datasets.simulate(5, rows=20, random_seed=1)


@pytest.fixture(scope="module")
def post(sim):
    return cb.discover(sim.study())


@pytest.fixture
def little_memory(monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=2e7))


def complete(size):
    return cb.Graph([f"x{node}" for node in range(size)], ~np.eye(size, dtype=bool))


@given(
    arrays(float, st.tuples(st.integers(1, 30), st.just(3)), elements=st.floats(-2, 2, width=16))
)
def test_normal_scores_are_the_quantiles_of_mid_ranks(values):
    expected = norm.ppf((rankdata(values, axis=0) - 0.5) / len(values))
    np.testing.assert_allclose(normal_scores(values), expected, atol=1e-14)


def test_too_many_draws_are_refused(sim, post):
    with pytest.raises(TooLargeError, match="Draw fewer"):
        post.ancestor_probability(10**12)
    with pytest.raises(TooLargeError, match="Draw fewer"):
        cb.metrics.expected_shd(post, sim.graph, essential=True, draws=10**12)


def test_metrics_do_not_depend_on_how_draws_are_stacked(sim, post, monkeypatch):
    whole = cb.metrics.expected_shd(post, sim.graph, essential=True, draws=50)
    monkeypatch.setattr(estimates, "_STACK_CELLS", 7 * 25)
    assert cb.metrics.expected_shd(post, sim.graph, essential=True, draws=50) == whole > 0


def test_a_table_that_would_not_fit_is_refused(little_memory):
    with pytest.raises(TooLargeError, match="from_partitions"):
        cb.Study(np.zeros((200_000, 10)))


def test_a_search_for_copies_that_would_not_fit_is_skipped(little_memory):
    study = cb.datasets.simulate(3, rows=100_000, random_seed=1).study()
    finding = cb.check(cb.discover(study), study, checks=["duplicates"])["duplicates"]
    assert finding.status == "skipped"
    assert "GB" in finding.finding


def test_indicators_that_would_not_fit_are_refused(little_memory):
    data = pd.DataFrame({"x": np.arange(10_000) / 7, "plate": [f"p{n}" for n in range(400)] * 25})
    with pytest.raises(TooLargeError, match="400 levels and slopes of 'plate'"):
        cb.Study(data, covariates="plate")


def test_a_large_clique_is_refused_without_listing(monkeypatch):
    assert len(complete(4).equivalent_dags(limit=24)) == 24
    monkeypatch.delattr(members, "class_members")
    with pytest.raises(TooLargeError, match="more than 23 DAGs"):
        complete(4).equivalent_dags(limit=23)


def test_the_exact_engine_refuses_before_scoring(monkeypatch):
    monkeypatch.delattr(cb.BGe, "bind")
    with pytest.raises(TooLargeError, match="at most 26"):
        cb.discover(cb.datasets.simulate(27, random_seed=1).study(), method="exact")


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer signal")
def test_ctrl_c_stops_the_order_search(sim):
    cb.order_search(sim.study())
    study = cb.datasets.simulate(60, degree=4, random_seed=1).study()
    previous = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.2)
        with pytest.raises(KeyboardInterrupt):
            cb.order_search(study, kicks=10**9, progressbar=False)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)
