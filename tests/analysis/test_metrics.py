import itertools
import math
import sys

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import causalbayes as cb
from causalbayes import metrics
from causalbayes.errors import InputError, TooLargeError

CHAIN = cb.Graph.from_edges([("a", "b"), ("b", "c")])
CYCLE = cb.Graph.from_edges([("a", "b"), ("b", "c"), ("c", "a")])
LINE = cb.Graph.from_edges(undirected=[("a", "b")])
seeds = st.integers(0, 10**6)


def any_graph(seed, size=5):
    matrix = np.random.default_rng(seed).random((size, size)) < 0.35
    return cb.Graph([f"x{i}" for i in range(size)], matrix & ~np.eye(size, dtype=bool))


@pytest.fixture(scope="module")
def fit():
    sim = cb.datasets.simulate(4, rows=12, random_seed=3)
    return sim, cb.discover(sim.data.drop(columns="condition"))


@given(seeds, seeds)
def test_shd_counts_the_pairs_that_differ(first, second):
    a, b = any_graph(first), any_graph(second)
    expected = sum(
        (a.matrix[i, j], a.matrix[j, i]) != (b.matrix[i, j], b.matrix[j, i])
        for i, j in itertools.combinations(range(5), 2)
    )
    assert metrics.shd(a, b) == metrics.shd(b, a) == expected
    assert metrics.shd(a, b.subgraph(b.variables[::-1])) == expected


@pytest.mark.parametrize("targets", [[], ["a"], [["a", "b"]]])
def test_essential_shd_is_zero_just_for_equivalent_dags(targets):
    for dag in cb.all_dags(["a", "b", "c"]):
        same = dag.is_equivalent(CHAIN, targets)
        for guess in dag, dag.essential_graph(targets):
            assert (metrics.shd(guess, CHAIN, targets=targets) == 0) == same


def test_targets_do_not_direct_what_the_estimate_left_open():
    assert metrics.shd(CHAIN.essential_graph(), CHAIN, targets=["a"]) == 2
    assert metrics.shd(CHAIN, CHAIN.essential_graph(["a"]), essential=True) == 0


@given(seeds, seeds)
def test_expectations_are_means_over_dags(seed, other):
    dags = [cb.datasets.random_dag(5, random_seed=seed + draw) for draw in range(4)]
    chance, reference = np.mean([dag.matrix for dag in dags], axis=0), any_graph(other)
    assert metrics.expected_shd(chance, reference) == pytest.approx(
        np.mean([metrics.shd(dag, reference) for dag in dags])
    )
    mean = sum(metrics.expected_counts(dag, reference) for dag in dags) / 4
    pd.testing.assert_series_equal(metrics.expected_counts(chance, reference), mean)


def test_counts_by_hand():
    chance = pd.DataFrame([[0, 0.6, 0.1], [0.3, 0, 0], [0.15, 0.5, 0]], [*"abc"], [*"abc"])
    counts = metrics.expected_counts(chance[[*"cab"]], CHAIN).to_dict()
    assert counts == pytest.approx(
        {"found": 1.4, "right": 0.6, "reversed": 0.8, "extra": 0.25, "missing": 0.6}
    )
    assert metrics.shd(chance, CHAIN) == 1
    assert metrics.shd(chance, CHAIN, threshold=0.2) == 2


def test_an_undirected_edge_is_half_an_arrow():
    assert metrics.precision_recall(LINE, [("a", "b")]).tolist() == [1, 1, 0.5, 0.5]
    assert metrics.precision_recall(LINE, LINE).tolist() == [1, 1, 1, 1]


@given(seeds, seeds)
def test_rates_stay_within_0_and_1_with_cycles_and_undirected_edges(first, second):
    row = metrics.compare({"m": any_graph(first, 7)}, any_graph(second, 7)).loc["m"]
    assert row.filter(regex="precision|recall|au").between(0, 1).sum() == 6


def test_rates_without_edges():
    assert metrics.precision_recall([], CHAIN).isna().tolist() == [True, False, True, False]
    assert math.isnan(metrics.auroc(CHAIN, []))
    assert math.isnan(metrics.aupr(CHAIN, []))
    assert metrics.shd([], []) == 0


@given(seeds, st.booleans())
def test_areas_equal_their_definitions(seed, skeleton):
    scores = np.random.default_rng(seed).integers(0, 7, (7, 7))
    truth, cells, ranked = any_graph(seed, 7).matrix, ~np.eye(7, dtype=bool), scores
    if skeleton:
        truth, cells, ranked = truth | truth.T, np.triu(cells), np.maximum(scores, scores.T)
    edges, others = ranked[cells & truth], ranked[cells & ~truth]
    wins = (np.sign(edges[:, None] - others) + 1) / 2
    precisions = [(edges >= s).sum() / (ranked[cells] >= s).sum() for s in edges]
    assert metrics.auroc(scores, truth, skeleton=skeleton) == pytest.approx(wins.mean())
    assert metrics.aupr(scores, truth, skeleton=skeleton) == pytest.approx(np.mean(precisions))


def test_rounding_breaks_no_tie_but_tiny_probabilities_keep_their_order():
    assert metrics.auroc(np.array([[0, 0.5 - 1e-15], [0.5, 0]]), [("x0", "x1")]) == 0.5
    assert metrics.auroc(np.array([[0, 1e-40], [1e-50, 0]]), [("x0", "x1")]) == 1


def test_a_posterior(fit):
    sim, post = fit
    draws = post.sample_graphs(4000, random_seed=1)
    exact = metrics.expected_shd(post, sim.graph)
    assert metrics.expected_shd(post.edge_probability.T, sim.graph) == pytest.approx(exact)
    assert metrics.expected_shd(draws, sim.graph) == pytest.approx(exact, abs=0.1)
    assert metrics.shd(post, sim.graph) == metrics.shd(post.summary_graph(), sim.graph)
    few = post.sample_graphs(20, random_seed=0)
    assert metrics.expected_shd(post, sim.graph, essential=True, draws=20) == pytest.approx(
        np.mean([metrics.shd(dag, sim.graph, essential=True) for dag in few])
    )


def test_ways_to_give_a_graph():
    forms = [
        CHAIN.matrix,
        CHAIN.adjacency.T,
        CHAIN.adjacency.to_pandas(),
        CHAIN.edges(),
        CHAIN.directed_edges,
        CHAIN.to_networkx(),
    ]
    for form in forms:
        assert metrics.shd(form, CHAIN) == metrics.shd(CHAIN, form) == 0
    assert metrics.shd([("a", "b")], [("c", "d")]) == 2
    backwards = [("x2", "x1"), ("x1", "x0")]
    assert metrics.shd(CHAIN.matrix.T, backwards) == metrics.shd(backwards, CHAIN.matrix.T) == 0
    assert metrics.shd(LINE, CHAIN) == metrics.shd(CHAIN, LINE) == 2


@pytest.mark.parametrize(
    ("estimate", "message"),
    [
        (cb.Graph.from_edges([("a", "b"), ("b", "C")]), "reference has 'c'"),
        ([("a", "b"), ("b", "C")], "reference has 'c'"),
        (LINE.adjacency, "subgraph"),
        (np.zeros((2, 2)), "shape"),
        (np.full((3, 3), np.nan), "NaN"),
        (np.full((3, 3), 2.0), "threshold"),
    ],
)
def test_bad_estimates(estimate, message):
    with pytest.raises(InputError, match=message):
        metrics.shd(estimate, CHAIN)


def test_compare(fit):
    sim, post = fit
    scores = abs(sim.weights) * 10
    table = metrics.compare({"scores": scores, "post": post, "truth": sim.graph}, sim.graph)
    assert table.columns[0] == "shd"
    assert table.loc["scores"].dropna().to_dict() == {"auroc": 1, "aupr": 1}
    assert table.loc["truth", ["shd", "essential_shd", "expected_shd", "extra"]].sum() == 0
    assert table.loc["post", "aupr"] == metrics.aupr(post, sim.graph)
    cyclic = metrics.compare({"chain": CHAIN}, CYCLE).loc["chain"]
    assert cyclic["shd"] == 1
    assert cyclic.index[cyclic.isna()].tolist() == ["essential_shd"]
    with pytest.raises(InputError, match=r"'chain'.*no variable 'z'"):
        metrics.compare({"chain": CHAIN}, CHAIN, targets=["z"])


def test_compare_edges(fit):
    table = metrics.compare_edges({"line": LINE, "other": [("c", "b"), ("c", "a")]}, CHAIN)
    assert table.T.to_dict("list") == {
        "a -> b": [True, 0.5, 0.5, 0, 0],
        "b -> c": [True, 0, 0, 0, 1],
        "c -> a": [False, 0, 0, 1, 0],
    }
    assert table["in_reference"].sum() == 2
    post = fit[1]
    table = metrics.compare_edges({"post": post, "bare": post.edge_probability.values}, threshold=0)
    assert len(table) == 6
    assert table["post"].equals(table["bare"])
    assert table["post"].to_numpy().sum() == pytest.approx(post.edge_probability.sum())


def wrong_effects(guess, truth):
    """Count the effects that regression on the guess's parents gets wrong in a generic model."""
    size = len(truth)
    weights = truth * np.random.default_rng(0).uniform(0.5, 1.5, truth.shape)
    total = np.linalg.inv(np.eye(size) - weights)
    covariance, wrong = total.T @ total, 0
    for cause, effect in itertools.permutations(range(size), 2):
        given = [cause, *np.flatnonzero(guess[:, cause])]
        slope = np.linalg.solve(covariance[np.ix_(given, given)], covariance[given, effect])[0]
        wrong += abs(slope - total[cause, effect]) > 1e-9
    return wrong


class TestDistances:
    @pytest.fixture(autouse=True)
    def _needs_gadjid(self):
        pytest.importorskip("gadjid")

    @pytest.mark.parametrize("seed", range(10))
    def test_sid_counts_wrong_regressions(self, seed):
        guess, truth = (cb.datasets.random_dag(6, random_seed=s) for s in (seed, seed + 50))
        expected = wrong_effects(guess.matrix, truth.matrix)
        assert metrics.sid(guess, truth) == expected
        assert metrics.aid(guess, truth, adjustment="parent") == expected

    @pytest.mark.parametrize("seed", range(10))
    def test_aid_of_an_interventional_class_counts_the_effects_that_it_leaves_open(self, seed):
        truth = cb.datasets.random_dag(6, degree=2.5, random_seed=seed)
        graph = truth.essential_graph(["x0"])
        paths = graph.to_networkx()
        open_effects = {
            (cause, effect)
            for cause, first in paths.edges
            if paths.has_edge(first, cause)
            for effect in {first, *nx.descendants(nx.restricted_view(paths, [cause], []), first)}
        }
        assert metrics.aid(graph, truth) == len(open_effects)
        assert metrics.aid(graph, graph) == 0

    def test_a_posterior_gets_the_mean(self, fit):
        sim, post = fit
        dags = post.sample_graphs(200, random_seed=0).to_numpy()
        table = metrics.compare({"post": post}, sim.graph, distances=True)
        assert table.sid.item() == np.mean([wrong_effects(dag, sim.graph.matrix) for dag in dags])

    def test_sid_of_a_class_too_large_to_list(self):
        pairs = cb.Graph.from_edges([(f"a{i}", f"b{i}") for i in range(70)])
        assert metrics.sid(pairs.essential_graph(), pairs) == pytest.approx(70, abs=2)
        with pytest.raises(TooLargeError, match="limit"):
            pairs.equivalent_dags()

    def test_graphs_that_are_refused(self):
        for measure in metrics.aid, metrics.sid:
            for pair in (CYCLE, CHAIN), (CHAIN, CYCLE):
                with pytest.raises(InputError, match="cycle"):
                    measure(*pair)
        with pytest.raises(InputError, match="different parents"):
            metrics.aid(cb.Graph.from_edges([("a", "b")], undirected=[("b", "c")]), CHAIN)


def test_without_gadjid(monkeypatch):
    monkeypatch.setitem(sys.modules, "gadjid", None)
    with pytest.raises(ImportError, match="distances"):
        metrics.sid(CHAIN, CHAIN)


def test_any_result_that_holds_a_graph_or_probabilities_can_be_scored():
    sim = cb.datasets.simulate(4, interventions=4, random_seed=1)
    search = cb.order_search(sim.study(), random_seed=1)
    assert cb.metrics.shd(search, sim.graph) == cb.metrics.shd(search.graph, sim.graph)
    kinds = cb.compare_interventions(sim.study())
    assert cb.metrics.auroc(kinds, sim.graph) == cb.metrics.auroc(kinds.edge_probability, sim.graph)


def test_a_mask_gives_the_targets_that_its_rows_mark():
    truth, guess = [("a", "b"), ("b", "c")], [("b", "a"), ("b", "c")]
    mask = pd.DataFrame({"b": [0, 0, 0], "a": [0, 0, 0], "c": [0, 1, 1]})
    assert cb.metrics.shd(guess, truth, targets=mask) == 0
    assert cb.metrics.shd(guess, truth, targets=mask.assign(a=[True, False, False])) == 1
    with pytest.raises(InputError, match="only True and False"):
        cb.metrics.shd(guess, truth, targets=mask * 2)
    for unlabelled in (mask.to_numpy(), cb.datasets.simulate(3, random_seed=1).study()):
        with pytest.raises(TypeError, match="mask as a DataFrame"):
            cb.metrics.shd(guess, truth, targets=unlabelled)
