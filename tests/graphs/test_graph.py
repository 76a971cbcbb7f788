import copy
import pickle
from itertools import pairwise
from xml.etree import ElementTree

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import causalbayes as cb
from causalbayes.errors import InputError, TooLargeError
from causalbayes.graphs.edges import find_cycle, unpack_masks
from causalbayes.graphs.equivalence import class_members
from causalbayes.graphs.graph import as_graph

MIXED = cb.Graph.from_edges([("a", "b")], [*"abcd"], undirected=[("b", "c")])
graphs = arrays(bool, (5, 5), fill=st.just(False)).map(
    lambda matrix: cb.Graph([*"vwxyz"], matrix & ~np.eye(5, dtype=bool))
)


def test_what_a_graph_tells():
    assert (MIXED.directed_edges, MIXED.undirected_edges) == ([("a", "b")], [("b", "c")])
    assert (MIXED.parents("b"), MIXED.children("b"), MIXED.children("a")) == (("a",), (), ("b",))
    assert MIXED.edges().to_numpy().tolist() == [["a", "b", True], ["b", "c", False]]
    assert MIXED.adjacency.sel(cause="a", effect="b")
    assert not MIXED.adjacency.sel(cause="b", effect="a")
    assert str(MIXED.subgraph(["c", "b"])) == "c - b"
    assert "1 directed and 1 undirected" in repr(MIXED)


def test_a_graph_without_edges():
    for graph in cb.Graph.from_edges(), cb.Graph.from_edges([], ["a"]):
        assert (str(graph), graph.is_dag) == ("(no edges)", True)
        assert graph.essential_graph() == graph
        assert graph.equivalent_dags() == [graph]
        table = graph.edges()
        assert table[table["directed"]].columns.tolist() == ["cause", "effect", "directed"]


def test_a_graph_cannot_be_changed():
    source = MIXED.matrix.copy()
    graph = cb.Graph(MIXED.variables, source)
    source[:] = graph.adjacency.values[:] = False
    for twin in graph, pickle.loads(pickle.dumps(graph)), copy.deepcopy(graph):
        assert twin == MIXED
        with pytest.raises(ValueError, match="read-only"):
            twin.matrix[0, 3] = True


@given(graphs, st.permutations([*"vwxyz"]))
def test_every_form_reads_back_by_name(graph, order):
    shuffled = graph.subgraph(order)
    assert (shuffled, hash(shuffled)) == (graph, hash(graph))
    frame = graph.adjacency.to_pandas()[order]
    for form in shuffled, shuffled.adjacency.T, frame, shuffled.edges(), shuffled.to_networkx():
        np.testing.assert_array_equal(as_graph(form, graph.variables).matrix, graph.matrix)
    assert cb.Graph(graph.variables, frame) == cb.Graph(order, graph.adjacency.T) == graph


def test_other_forms():
    assert as_graph(np.array([[0, 1], [0, 0]])).directed_edges == [("x0", "x1")]
    assert as_graph(nx.Graph([(1, 2)])).undirected_edges == [("1", "2")]
    assert as_graph(nx.MultiDiGraph([(1, 2), (1, 2)])).directed_edges == [("1", "2")]
    assert as_graph(pd.DataFrame({"effect": ["b"], "cause": ["a"]})).directed_edges == [("a", "b")]
    assert as_graph(pd.DataFrame([[0, 1], [0, 0]], [1, 2], ["1", "2"])).parents("2") == ("1",)


@given(graphs)
def test_cycles_and_orders_agree_with_networkx(graph):
    assert graph.is_dag == nx.is_directed_acyclic_graph(graph.to_networkx())
    if graph.is_dag:
        assert not np.tril(graph.subgraph(graph.topological_order()).matrix).any()
    else:
        cycle = find_cycle(graph.matrix)
        assert cycle[0] == cycle[-1]
        assert graph.matrix[cycle[:-1], cycle[1:]].all()
        with pytest.raises(InputError, match="needs a DAG"):
            graph.topological_order()


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: cb.Graph(["a", "a"], np.zeros((2, 2))), "more than once"),
        (lambda: cb.Graph(["a", "b"], np.zeros((2, 3))), "shape"),
        (lambda: cb.Graph(["a", "b"], [[0, 0.7], [0, 0]]), "threshold"),
        (lambda: cb.Graph(["a", "b"], [[0, np.nan], [0, 0]]), "only 0 and 1"),
        (lambda: cb.Graph(["a", "b"], np.eye(2)), "itself"),
        (lambda: cb.Graph([*"abcz"], MIXED.adjacency), "'z'"),
        (lambda: cb.Graph.from_edges(("ab", "cd")), "not a pair"),
        (lambda: cb.Graph.from_edges([("a", "a")]), "itself"),
        (lambda: cb.Graph.from_edges([{"a", "b"}]), "not a pair"),
        (lambda: cb.Graph.from_edges([("a", None)]), "missing"),
        (lambda: cb.Graph.from_edges([("Raf", "b")], ["raf", "b"]), "Did you mean 'raf'"),
        (lambda: MIXED.parents("z"), "no variable 'z'"),
        (lambda: as_graph(xr.DataArray(np.eye(2))), "cause and effect"),
        (lambda: as_graph(pd.DataFrame({"one": ["a"], "two": ["b"]})), "cause and effect"),
        (lambda: as_graph(pd.DataFrame({"cause": ["a"], "effect": [np.nan]})), "missing"),
        (lambda: as_graph(MIXED.edges().assign(directed="no")), "True and False"),
    ],
)
def test_bad_graphs(build, message):
    with pytest.raises(InputError, match=message):
        build()


def test_a_set_may_name_an_undirected_edge():
    assert cb.Knowledge(allowed=[{"b", "a"}]).allowed == (("a", "b"),)
    assert str(cb.Graph.from_edges(undirected=[{"b", "a"}])) == "a - b"


def test_targets_as_a_study_takes_them():
    pair = cb.Graph.from_edges([("a", "b")])
    assert pair.essential_graph({"control": None, "drug": cb.Perfect("a")}) == pair
    assert pair.essential_graph({"drug": [cb.Shift("a"), "b"]}) == pair.essential_graph()
    for kind in cb.Unknown(), cb.Activity("a"):
        with pytest.raises(InputError, match="targets"):
            pair.essential_graph({"drug": kind})


def test_targets_pick_no_direction_for_an_undirected_edge():
    with pytest.raises(InputError, match="several classes"):
        MIXED.essential_graph(["c"])
    with pytest.raises(InputError, match="several classes"):
        MIXED.consistent_dag().is_equivalent(MIXED, ["c"])


@given(st.integers(0, 10**6))
@settings(max_examples=100)
def test_a_class_is_the_product_of_its_parts(seed):
    rng = np.random.default_rng(seed)
    dag = cb.datasets.random_dag(7, degree=rng.uniform(1, 6), random_seed=rng)
    matrix = dag.essential_graph().matrix & ~(dag.matrix.T & (rng.random((7, 7)) < 0.3))
    if (matrix & matrix.T).any():
        listed = cb.Graph(dag.variables, matrix).equivalent_dags()
        expected = sorted(member.tobytes() for member in class_members(matrix))
        assert sorted(member.matrix.tobytes() for member in listed) == expected


def test_masks_unpack_by_column():
    assert np.argwhere(unpack_masks(np.array([0, 1, 3]))).tolist() == [[0, 1], [0, 2], [1, 2]]


@pytest.mark.parametrize(("size", "count"), list(enumerate([1, 1, 3, 25, 543, 29_281])))
def test_all_dags_are_as_many_as_robinson_counted(size, count):
    dags = np.array([dag.matrix for dag in cb.all_dags([*"abcde"][:size])])
    assert len(dags) == len({dag.tobytes() for dag in dags}) == count
    assert not any(map(find_cycle, dags[::23]))
    assert (np.diff(dags.sum(axis=(1, 2))) >= 0).all()


def test_too_many_dags():
    with pytest.raises(TooLargeError, match="at most 5"):
        cb.all_dags([*"abcdef"])


def test_dot():
    assert MIXED.to_dot().splitlines() == [
        "digraph {",
        *(f'  "{name}";' for name in "abcd"),
        '  "a" -> "b";',
        '  "b" -> "c" [dir="none"];',
        "}",
    ]


def test_odd_names_stay_text():
    names = ['a"b', "<b>", "x\\", "\\N", "&lt;", "node", "a:b", "é -> ;", "$x_"]
    graph = cb.Graph.from_edges(pairwise(names))
    assert "<b>" not in graph._repr_html_()
    pygraphviz = pytest.importorskip("pygraphviz")
    drawn = pygraphviz.AGraph(string=graph.to_dot())
    assert drawn.number_of_edges() == len(names) - 1
    svg = ElementTree.fromstring(drawn.draw(format="svg", prog="dot"))
    assert sorted(text.text for text in svg.iterfind(".//{*}text")) == sorted(names)
