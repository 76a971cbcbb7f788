import json
import subprocess
import sys
from collections import defaultdict
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest

import causalbayes as cb
from causalbayes.errors import InputError, KnowledgeError, TooLargeError
from causalbayes.graphs.enumeration import dag_matrices
from causalbayes.graphs.equivalence import (
    class_members,
    consistent_extension,
    essential_given,
    essential_matrix,
)

PCALG = json.loads((Path(__file__).parents[1] / "oracles/essgraph/essgraph.json").read_text())
CHAIN = cb.Graph.from_edges([("a", "b"), ("b", "c")])


def marks(sets, size):
    return np.array([[node in chosen for node in range(size)] for chosen in sets])


def v_structures(graph):
    arrows, apart = graph & ~graph.T, ~(graph | graph.T | np.eye(len(graph), dtype=bool))
    return arrows[:, None, :] & arrows[None, :, :] & apart[:, :, None]


def independences(dag, targets):
    """What each experiment shows: the skeleton and v-structures once its targets are cut off."""
    cut = [dag & ~target for target in targets]
    return b"".join((graph | graph.T).tobytes() + v_structures(graph).tobytes() for graph in cut)


def unions(dags, targets):
    classes = defaultdict(list)
    for number, dag in enumerate(dags):
        classes[independences(dag, targets)].append(number)
    expected = np.empty_like(dags)
    for members in classes.values():
        expected[members] = dags[members].any(axis=0)
    return expected


@pytest.mark.parametrize("case", PCALG)
def test_essential_graphs_equal_pcalg(case):
    dag = np.array(case["dag"], dtype=bool)
    assert (essential_matrix(dag, marks(case["targets"], len(dag))) == case["essgraph"]).all()


@pytest.mark.parametrize(
    "sets",
    [[[]], [[], [0]], [[], [0, 1], [1, 2]], [[0], [1]], [[0, 1], [2, 3]], [[0, 1, 2], [3]]],
    ids=str,
)
def test_essential_graph_is_the_union_of_its_class(sets):
    dags, targets = dag_matrices(4), marks(sets, 4)
    assert (essential_matrix(dags, targets) == unions(dags, targets)).all()


@pytest.mark.parametrize("forbidden", [[], [(0, 1)], [(0, 1), (1, 2)], [(0, 1), (2, 3), (4, 0)]])
def test_knowledge_narrows_each_class_on_five_nodes(forbidden):
    constraints = cb.Knowledge(forbidden=forbidden).constraints(list("01234"))
    dags = dag_matrices(5)
    dags = dags[~(dags & ~constraints.permitted).any(axis=(1, 2))]
    assert (essential_matrix(dags, None, constraints) == unions(dags, marks([[]], 5))).all()


def test_extensions_of_every_partly_directed_graph_on_four_nodes():
    dags, pairs = dag_matrices(4), list(combinations(range(4), 2))
    colliders = np.array([v_structures(dag) for dag in dags])
    for code in range(4 ** len(pairs)):
        graph = np.zeros((4, 4), dtype=bool)
        for place, (i, j) in enumerate(pairs):
            graph[i, j], graph[j, i] = divmod(code >> 2 * place & 3, 2)
        fits = ((dags | dags.mT) == (graph | graph.T)) & (dags <= graph)
        same = (colliders == v_structures(graph)).all(axis=(1, 2, 3))
        expected = sorted(dag.tobytes() for dag in dags[fits.all(axis=(1, 2)) & same])
        found = consistent_extension(graph)
        assert found.tobytes() in expected if expected else found is None
        if code % 5 == 0:
            assert sorted(dag.tobytes() for dag in class_members(graph)) == expected


def test_a_direction_travels_down_a_long_chain():
    order = np.random.default_rng(0).permutation(500)
    dag, fixed = np.zeros((2, 500, 500), dtype=bool)
    dag[order[:-1], order[1:]] = fixed[order[0], order[1]] = True
    assert (essential_given(dag, fixed) == dag).all()


def test_empty_stack():
    assert essential_matrix(np.zeros((0, 3, 3), dtype=bool)).shape == (0, 3, 3)


@pytest.mark.parametrize(
    ("targets", "expected"),
    [
        ((), "a - b, b - c"),
        ("a", "a -> b, b -> c"),
        ({"drug": "c", "control": []}, "b -> c, a - b"),
        ([["a", "b"]], "b -> c, a - b"),
        (["a", "b"], "a -> b, b -> c"),
    ],
)
def test_ways_to_name_targets(targets, expected):
    assert str(CHAIN.essential_graph(targets)) == expected


def test_misspelt_target():
    with pytest.raises(InputError, match="Did you mean 'a'"):
        CHAIN.essential_graph(["A"])


def test_knowledge_may_pick_another_member_of_the_class():
    knowledge = cb.Knowledge(required=[("c", "b")])
    assert str(CHAIN.essential_graph(knowledge=knowledge)) == "b -> a, c -> b"


@pytest.mark.parametrize(
    "statements",
    [
        {"required": [("a", "b"), ("c", "b")]},
        {"required": [("a", "c")]},
        {"forbidden": [("a", "b"), ("b", "a")]},
    ],
)
def test_knowledge_that_no_member_obeys(statements):
    with pytest.raises(KnowledgeError, match="No DAG"):
        CHAIN.essential_graph(knowledge=cb.Knowledge(**statements))


def test_graphs_that_stand_for_no_dag():
    ring = [("a", "b"), ("b", "c"), ("c", "d"), ("d", "a")]
    with pytest.raises(InputError, match="a -> b -> c -> d -> a is a cycle"):
        cb.Graph.from_edges(ring).essential_graph()
    with pytest.raises(InputError, match="stands for no DAG"):
        cb.Graph.from_edges(undirected=ring).consistent_dag()


def test_equivalence_is_by_name():
    assert CHAIN.is_equivalent(cb.Graph.from_edges([("c", "b"), ("b", "a")]))
    assert CHAIN.is_equivalent(CHAIN.essential_graph())
    assert not CHAIN.is_equivalent([("a", "b"), ("c", "b")])


def test_listing_a_class():
    complete = cb.Graph.from_edges(combinations("abcd", 2))
    assert len(set(complete.equivalent_dags(limit=24))) == 24
    assert len(complete.equivalent_dags(["a"])) == 6
    assert set(complete.essential_graph(["a"]).equivalent_dags()) == set(
        complete.equivalent_dags(["a"])
    )
    with pytest.raises(TooLargeError, match="more than 23"):
        complete.equivalent_dags(limit=23)
    with pytest.raises(InputError, match="class already"):
        complete.essential_graph().equivalent_dags(["a"])


def test_graphs_do_not_load_numba():
    script = "import sys, causalbayes as cb; cb.Graph; sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
