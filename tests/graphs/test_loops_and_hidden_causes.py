import pickle

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import causalbayes as cb
from causalbayes.errors import InputError
from causalbayes.graphs.graph import as_graph

NAMES = ["v", "R&D", 'a"b', "y\\z", "hidden(v, R&D)"]
LOOP = cb.Graph.from_edges([("a", "b"), ("b", "a")])
LINE = cb.Graph.from_edges(undirected=[("a", "b")])
SHARED = cb.Graph.from_edges([("a", "b")], bidirected=[("a", "b")])


def any_graph(seed):
    arrows, lines, hidden = (np.random.default_rng(seed).random((3, 5, 5)) < 0.25) & ~np.eye(
        5, dtype=bool
    )
    return cb.Graph.from_matrices(NAMES, arrows, lines & ~arrows & ~arrows.T, hidden, ["site"])


graphs = st.integers(0, 10**6).map(any_graph)


def test_the_kinds_of_edge_differ():
    assert len({LOOP, LINE, SHARED, cb.Graph.from_edges([("a", "b")])}) == 4
    assert [str(g) for g in (LOOP, SHARED)] == ["a -> b, b -> a", "a -> b, a <-> b"]
    assert (LOOP.parents("a"), LINE.parents("a"), SHARED.parents("a")) == (("b",), (), ())
    assert cb.Graph(LOOP.variables, LOOP.adjacency) == LINE
    assert SHARED.edges()["bidirected"].tolist() == [False, True]
    with pytest.raises(InputError, match="both an arrow and an undirected edge"):
        cb.Graph.from_edges([("a", "b")], undirected=[("b", "a")])


@pytest.mark.parametrize(("graph", "reason"), [(LOOP, "is a cycle"), (SHARED, "hidden cause")])
@pytest.mark.parametrize(
    "method", ["topological_order", "consistent_dag", "essential_graph", "equivalent_dags"]
)
def test_what_needs_a_dag_says_so(graph, reason, method):
    assert not graph.is_dag
    with pytest.raises(InputError, match=reason):
        getattr(graph, method)()


@given(graphs, st.permutations(NAMES))
def test_every_form_reads_back(graph, order):
    assert as_graph(graph.edges(), order) == graph
    copies = graph.subgraph(order), as_graph(graph, order), pickle.loads(pickle.dumps(graph))
    for twin in *copies, cb.Graph.from_networkx(graph.to_networkx()):
        assert (twin, hash(twin), twin.covariates) == (graph, hash(graph), ("site",))


@given(graphs)
def test_graphviz_reads_the_same_nodes_and_edges_as_networkx(graph):
    parsed = pytest.importorskip("pygraphviz").AGraph(string=graph.to_dot())
    exported = graph.to_networkx()
    lines = {tuple(edge) for edge in parsed.edges() if edge.attr["dir"] == "none"}
    assert lines == set(graph.undirected_edges)
    assert set(parsed.nodes()) == set(exported)
    assert set(parsed.edges()) | {edge[::-1] for edge in lines} == set(exported.edges)


def test_listed_dags_are_read_only_graphs_like_any_other():
    for dag in cb.all_dags(["a", "b", "c"]):
        assert dag == cb.Graph(dag.variables, dag.matrix) == pickle.loads(pickle.dumps(dag))
        with pytest.raises(ValueError, match="read-only"):
            dag.directed[0, 1] = True


@given(graphs)
def test_paths_and_loops_agree_with_networkx(graph):
    arrows = nx.DiGraph(graph.directed_edges)
    arrows.add_nodes_from(NAMES)
    closure = nx.transitive_closure(arrows, reflexive=False)
    for name in NAMES:
        assert set(graph.ancestors(name)) == set(closure.predecessors(name))
        assert set(graph.descendants(name)) == set(closure.successors(name))
    components = {frozenset(c) for c in nx.strongly_connected_components(arrows) if len(c) > 1}
    assert set(map(frozenset, graph.loops())) == components


def test_exports_show_other_tools_the_back_doors():
    for options in {"covariates": ["site"]}, {"bidirected": [("x", "y")]}:
        exported = cb.Graph.from_edges([("x", "y")], **options).to_networkx()
        exported.remove_edge("x", "y")
        assert not nx.is_d_separator(exported, "x", "y", set())
        assert nx.is_d_separator(exported, "x", "y", set(exported) - {"x", "y"})


def test_the_graphs_of_a_fit_keep_its_covariates():
    data = cb.datasets.simulate(2, random_seed=1).data.drop(columns="condition")
    study = cb.Study(data.assign(site=["A", "B"] * 100), covariates=["site"])
    found = cb.order_search(study, progressbar=False)
    post = cb.discover(study)
    exported = cb.Graph.from_networkx(post.to_networkx())
    assert (exported.variables, exported.covariates) == (("x0", "x1"), ("site",))
    for graph in (
        found.graph,
        found.dag,
        post.best_dag(),
        post.summary_graph(),
        cb.rank_dags(study)["graph"][0],
    ):
        assert graph.essential_graph().consistent_dag().covariates == ("site",)
        assert graph == cb.Graph(graph.variables, graph.matrix)


@pytest.mark.parametrize("ends", [("cause", "effect"), ("From", " To"), ("source", "target")])
def test_knowledge_from_a_table(ends):
    table = pd.DataFrame({ends[1]: ["b", "c"], ends[0]: ["a", "b"]})
    assert cb.Knowledge(required=table).required == (("a", "b"), ("b", "c"))
    with pytest.raises(InputError, match="this one has"):
        cb.Knowledge(forbidden=table.assign(keep=[True, False]))


def test_knowledge_rules_out_hidden_causes_or_loops():
    constraints = cb.Knowledge(feedback=False).constraints(["a", "b"])
    assert (constraints.hidden_causes, constraints.feedback) == (True, False)
    with pytest.raises(TypeError, match="True or False"):
        cb.Knowledge(hidden_causes="no")
