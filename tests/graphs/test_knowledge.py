import itertools
import math
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import causalbayes as cb
from causalbayes.errors import InputError, KnowledgeError

NAMES = list("abcd")
PAIRS = list(itertools.permutations(NAMES, 2))


def arrows(matrix):
    return {NAMES[cause] + NAMES[effect] for cause, effect in np.argwhere(matrix)}


def barred(**statements):
    permitted = cb.Knowledge(**statements).constraints(NAMES).permitted
    return arrows(~permitted & ~np.eye(4, dtype=bool))


def test_each_statement_bars_what_it_says():
    assert barred() == set()
    assert barred(forbidden=[("a", "b")]) == {"ab"}
    assert barred(required=[("a", "b")]) == {"ba"}
    assert barred(tiers=[["a"], ["b", "c"]]) == {"ba", "ca"}
    assert barred(tiers=[cb.Tier("a"), cb.Tier(["b", "c"], edges_within=False)]) == {
        "ba", "ca", "bc", "cb",
    }  # fmt: skip
    assert len(barred(allowed=[])) == 12
    assert barred(allowed=[]) - barred(allowed=[("b", "a")]) == {"ab", "ba"}


def test_a_belief_multiplies_the_odds_of_one_arrow():
    log_odds = cb.Knowledge(beliefs={("b", "c"): 0.1}).constraints(NAMES).log_odds
    assert arrows(log_odds) == {"bc"}
    assert log_odds[1, 2] == pytest.approx(math.log(0.1 / 0.9))


@pytest.mark.parametrize(
    ("statements", "message"),
    [
        (
            {"required": [("a", "b"), ("b", "c"), ("c", "a")]},
            r"(\w) -> \w -> \w -> \1 form a cycle",
        ),
        ({"required": [("a", "b")], "forbidden": [("a", "b")]}, "'a' -> 'b' .* also forbidden"),
        ({"required": [("b", "a")], "tiers": [["a"], ["b"]]}, "'b' -> 'a' .* tiers"),
        ({"required": [("a", "b")], "allowed": [("a", "c")]}, "'a' -> 'b' .* allowed"),
        ({"required": [("a", "b")], "beliefs": {("a", "b"): 0.1}}, "believed unlikely"),
        ({"required": [("a", "b")], "beliefs": {("b", "a"): 0.9}}, "'b' -> 'a' is believed likely"),
        ({"forbidden": [("a", "b")], "beliefs": {("a", "b"): 0.9}}, "believed likely"),
        ({"tiers": [["a", "b"], ["b"]]}, "'b' is in two tiers"),
        ({"tiers": ["a", "b"]}, "list of names"),
    ],
)
def test_contradictions_are_refused_by_name(statements, message):
    with pytest.raises(KnowledgeError, match=message):
        cb.Knowledge(**statements)


@pytest.mark.parametrize(
    ("statements", "error", "message"),
    [
        ({"required": ("a", "b")}, InputError, "not a pair"),
        ({"forbidden": [("a", "a")]}, InputError, "to itself"),
        ({"beliefs": {("a", "b"): 1.0}}, InputError, "'a' -> 'b'.*required"),
        ({"beliefs": {("a", "b"): 0}}, InputError, "'a' -> 'b'.*forbidden"),
        ({"beliefs": {("a", "b"): math.nan}}, InputError, "'a' -> 'b'"),
        ({"beliefs": [("a", "b")]}, TypeError, "beliefs must be a Mapping"),
        ({"tiers": {frozenset("a"), frozenset("b")}}, TypeError, "tiers must be a list"),
        ({"tiers": {0: ["a"], 1: ["b"]}}, TypeError, "tiers must be a list"),
    ],
)
def test_malformed_statements_are_refused(statements, error, message):
    with pytest.raises(error, match=message):
        cb.Knowledge(**statements)


@pytest.mark.parametrize(
    "statements",
    [
        {"required": [("Raf", "mek")]},
        {"forbidden": [("mek", "rafs")]},
        {"allowed": [("rafs", "mek")]},
        {"tiers": [["Raf"], ["mek"]]},
        {"beliefs": {("Raf", "mek"): 0.7}},
    ],
)
def test_a_misspelt_name_gets_the_nearest(statements):
    with pytest.raises(InputError, match="Did you mean 'raf'"):
        cb.Knowledge(**statements).constraints(["raf", "mek"])


def test_knowledge_is_a_value():
    edges = [("a", "b")]
    knowledge = cb.Knowledge(required=iter(edges), tiers=iter([["a"], ["b"]]), allowed=edges)
    edges.clear()
    assert knowledge == cb.Knowledge(
        required=[("a", "b")], tiers=[["a"], ["b"]], allowed=[("a", "b")]
    )
    assert pickle.loads(pickle.dumps(knowledge)) == knowledge


@given(
    required=st.lists(st.sampled_from(PAIRS), max_size=3),
    forbidden=st.lists(st.sampled_from(PAIRS), max_size=3),
    stages=st.dictionaries(st.sampled_from(NAMES), st.integers(0, 2)),
)
def test_knowledge_is_refused_or_leaves_the_dags_that_obey_it(required, forbidden, stages):
    def obeys(dag):
        edges = set(dag.directed_edges)
        forwards = all(stages.get(cause, -1) <= stages.get(effect, 9) for cause, effect in edges)
        return forwards and edges >= set(required) and not edges & set(forbidden)

    expected = set(filter(obeys, cb.all_dags(NAMES)))
    tiers = [[name for name in stages if stages[name] == stage] for stage in range(3)]
    try:
        knowledge = cb.Knowledge(required=required, forbidden=forbidden, tiers=tiers)
    except KnowledgeError:
        assert not expected
    else:
        study = cb.datasets.simulate(NAMES, rows=10, random_seed=0).study()
        assert set(cb.rank_dags(study, knowledge=knowledge)["graph"]) == expected
