"""Summaries of given draws, and the refusal of bad input. Nothing here is sampled."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import causalbayes as cb
from causalbayes.errors import (
    ConvergenceWarning,
    DataError,
    InputError,
    KnowledgeError,
    TooLargeError,
)
from causalbayes.models import names
from causalbayes.models.convergence import warn_unless_converged

RNG = np.random.default_rng(1)
DATA = pd.DataFrame(RNG.normal(size=(20, 3)), columns=["raf", "mek", "erk"])
ORDER = list(DATA)


def tree(weights, diverging=False):
    posterior = xr.Dataset({"W": (("chain", "draw", "entry"), weights)})
    flags = np.broadcast_to(diverging, weights.shape[:2])
    stats = xr.Dataset({"diverging": (("chain", "draw"), flags)})
    return xr.DataTree.from_dict({"posterior": posterior, "sample_stats": stats})


def test_diagnostics_ignore_constants_and_count_divergences_by_chain():
    weights = np.random.default_rng(1).normal(size=(2, 500, 3)) * [1, 0, 1e200]
    idata = tree(weights, np.arange(1000).reshape(2, 500) < 30)
    health = cb.models.diagnostics(idata)
    assert health.converged
    assert health.divergences == (30, 0)
    with pytest.warns(ConvergenceWarning, match="30 draws diverged"):
        warn_unless_converged(idata)


@pytest.mark.parametrize("shape", [(2, 500), (1, 1000)])
def test_one_stray_entry_among_many_is_noticed(shape):
    weights = np.random.default_rng(1).normal(size=(1000, 40))
    weights[:500, 17] += 2
    idata = tree(weights.reshape(*shape, 40))
    assert "not converged" in repr(cb.models.diagnostics(idata))
    with pytest.warns(ConvergenceWarning, match="disagree"):
        warn_unless_converged(idata)


def test_varsortability_counts_paths_or_edges(chain):
    data = pd.DataFrame(RNG.normal(size=(999, 3)) * [2, 1, 3], columns=["a", "b", "c"])
    assert cb.models.varsortability(data, chain) == pytest.approx(2 / 3)
    assert cb.models.varsortability(data, chain, paths=False) == 0.5
    assert cb.models.varsortability(data / data.std(), chain) == 0.5


@given(st.lists(st.text("W:/_a", max_size=4) | st.sampled_from(["W_node", "term"]), unique=True))
def test_node_names_are_distinct_and_legal(columns):
    nodes = cb.models.node_names(columns)
    assert len(set(nodes.values()) - names.RESERVED) == len(columns)
    with pm.Model() as model:
        assert [model.name_for(node) for node in nodes.values()] == list(nodes.values())
        for node in nodes.values():
            pm.Normal(node)
    assert nodes == cb.models.node_names(columns[::-1])


def test_every_name_that_a_generative_model_uses_is_reserved(every_kind, chain):
    model = cb.models.dag(every_kind.study(declared=True), chain, noise="student", shifts=True)
    assert {*model.named_vars, *model.coords} - names.RESERVED == {"a", "b", "c"}


def test_a_builder_leaves_an_open_model_alone():
    with pm.Model() as mine:
        cb.models.notears(DATA)
    assert not mine.named_vars


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda m: m.pair(DATA, "raf", "Mek"), InputError, "Did you mean 'mek'"),
        (lambda m: m.pair(DATA, "raf", "raf"), InputError, "two different"),
        (lambda m: m.pair(DATA, "raf", "mek", conditions="x"), InputError, "no condition 'x'"),
        (lambda m: m.pair(DATA, "raf", "mek", conditions=[]), InputError, "fewer than two rows"),
        (lambda m: m.pair(DATA, "raf", "mek", noise="t"), InputError, "'student'"),
        (lambda m: m.ordered(DATA, ORDER[:2]), InputError, "leaves out 'erk'"),
        (lambda m: m.ordered(DATA, [*ORDER, "raf"]), InputError, "more than once"),
        (lambda m: m.ordered(DATA, set(ORDER)), TypeError, "list of names"),
        (lambda m: m.ordered(DATA, ORDER, expected_parents=0), InputError, "expected_parents"),
        (
            lambda m: m.ordered(DATA, ORDER, knowledge=cb.Knowledge(required=[("mek", "raf")])),
            KnowledgeError,
            "puts the effect first",
        ),
        (lambda m: m.notears(DATA, -1), InputError, "penalty"),
        (lambda m: m.notears(DATA, start=[("raf", "mek"), ("mek", "raf")]), InputError, "DAG"),
        (lambda m: m.notears(RNG.normal(size=(9, 201))), TooLargeError, "at most 200"),
        (lambda m: m.notears((DATA > 0).astype("category")), DataError, "categorical"),
        (lambda m: m.dag(DATA, [], shifts=True), InputError, "treated"),
        (lambda m: m.do(m.dag(DATA, []), {"raf": np.nan}), InputError, "finite"),
        (lambda m: m.do(m.notears(DATA), {"raf": 1}), InputError, "dag or pair"),
        (lambda m: m.fit(DATA), TypeError, "model must be"),
        (lambda m: m.fit(m.dag(DATA, []), draws=10**12), TooLargeError, "fewer draws"),
        (lambda m: m.loo(tree(np.ones((1, 9, 1)))), InputError, "whole result"),
        (lambda m: m.changes(tree(np.ones((1, 9, 1)))), InputError, "shifts=True"),
        (lambda m: m.compare({}), InputError, "at least two"),
        (lambda m: m.varsortability(DATA, []), InputError, "no directed edge"),
    ],
)
def test_bad_input_is_refused_with_a_remedy(call, error, message):
    with pytest.raises(error, match=message):
        call(cb.models)
