import io
import itertools
import pickle
import sys
from types import SimpleNamespace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.patches import FancyBboxPatch, PathPatch

import causalbayes as cb
from causalbayes.errors import InputError, TooLargeError
from causalbayes.plots.arrows import Link, trace
from causalbayes.plots.layout import lay_out

CHAIN = cb.Graph.from_edges([("a", "b"), ("b", "c")])


def arrows(ax):
    return {patch.get_label(): patch for patch in ax.patches if isinstance(patch, PathPatch)}


def boxes(ax):
    return [patch for patch in ax.patches if isinstance(patch, FancyBboxPatch)]


def positions(ax):
    return {text.get_text(): text.get_position() for text in ax.texts}


def legend_labels(legend):
    return [text.get_text() for text in legend.get_texts()]


def matrix(values, names="abc"):
    return xr.DataArray(values, {"cause": list(names), "effect": list(names)})


def test_each_edge_is_judged_against_the_reference():
    found = cb.Graph.from_edges([("a", "b"), ("c", "b"), ("a", "d")], undirected=[("d", "e")])
    reference = [("a", "b"), ("b", "c"), ("e", "d"), ("e", "a")]
    drawn = arrows(cb.plots.graph(found, reference=reference))
    assert set(drawn) == {
        "a -> b (right)",
        "c -> b (reversed)",
        "a -> d (extra)",
        "d - e (undirected)",
        "e -> a (missed)",
    }
    assert len({patch.get_facecolor()[:3] for patch in drawn.values()}) == 5


def test_either_direction_of_an_undirected_reference_edge_is_right():
    reference = cb.Graph.from_edges(undirected=[("b", "a"), ("a", "c")])
    drawn = arrows(cb.plots.graph([("a", "b"), ("b", "c")], reference=reference))
    assert set(drawn) == {"a -> b (right)", "b -> c (extra)", "a - c (missed)"}


def test_a_reference_graph_may_hold_more_variables_but_a_misspelt_pair_is_refused():
    assert set(arrows(cb.plots.graph([("a", "b")], reference=CHAIN))) == {"a -> b (right)"}
    with pytest.raises(InputError, match="Did you mean 'b'"):
        cb.plots.graph(CHAIN, reference=[("a", "B")])


def test_likelier_arrows_are_darker_and_unlikely_ones_are_left_out():
    weights = matrix([[0, 0.9, 0.05], [0.1, 0, 0.4], [0, 0, 0]])
    drawn = arrows(cb.plots.graph(weights))
    assert sorted(drawn, key=lambda label: drawn[label].get_alpha()) == [
        "b -> a (edge)",
        "b -> c (edge)",
        "a -> b (edge)",
    ]
    assert len(arrows(cb.plots.graph(weights, threshold=0))) == 4


def test_matrices_are_read_by_label():
    weights = matrix([[0, 0.9, 0], [0, 0, 0.4], [0, 0, 0]])
    for source in weights.T, weights.sel(effect=["c", "a", "b"]), weights.to_pandas().iloc[::-1]:
        assert set(arrows(cb.plots.graph(source))) == {"a -> b (edge)", "b -> c (edge)"}


def test_certain_arrows_both_ways_are_a_cycle_in_probabilities_and_a_line_in_a_graph():
    both = matrix([[0, 1.0], [1.0, 0]], "ab")
    assert set(arrows(cb.plots.graph(both))) == {"a -> b (loop)", "b -> a (loop)"}
    assert set(arrows(cb.plots.graph(both > 0))) == {"a - b (edge)"}


def test_a_direction_that_cannot_be_identified_is_marked():
    pair = cb.Graph.from_edges([("x", "y")])
    for treatments, marked in (0, True), (2, False):
        study = cb.datasets.simulate(pair, interventions=treatments, random_seed=1).study()
        legend = cb.plots.graph(cb.discover(study), reference=pair).get_legend()
        assert ("direction not identifiable" in legend_labels(legend)) == marked


def test_gies_results_show_undirected_edges():
    data = cb.datasets.simulate(CHAIN, random_seed=1).study()
    assert set(arrows(cb.plots.graph(cb.gies(data)))) == {"a - b (edge)", "b - c (edge)"}


@given(
    names=st.lists(st.text("iW $_", min_size=1, max_size=40), min_size=1, max_size=30, unique=True),
    layout=st.sampled_from(["circular", "layered", "given"]),
    seed=st.integers(0, 1000),
)
def test_boxes_are_apart_and_arrows_end_just_outside_their_own(names, layout, seed):
    rng = np.random.default_rng(seed)
    weight = (rng.random((len(names),) * 2) < 2 / len(names)) * (1 - np.eye(len(names)))
    if layout == "given":
        layout = dict(zip(names, rng.normal(size=(len(names), 2)), strict=True))
    placed = lay_out(names, weight, layout)
    gaps = np.abs(placed.centres[:, None] - placed.centres) - placed.halves[:, None] - placed.halves
    assert (gaps.max(axis=2) + 1e9 * np.eye(len(names)) > 0).all()
    pairs = list(map(tuple, np.argwhere(weight).tolist()))
    curves = trace(placed, [Link(pair, "edge", "solid", 1.0) for pair in pairs])
    for pair, curve in zip(pairs, curves, strict=True):
        for node, tip in zip(pair, curve[[0, -1]], strict=True):
            outside = (np.abs(tip - placed.centres[node]) - placed.halves[node]).max()
            assert -1.1 < outside < 4  # A rounded corner lies inside its rectangle.
        assert np.hypot(*np.diff(curve, axis=0).T).sum() > 12


def test_an_edge_goes_round_a_node_in_its_way():
    line = {"a": (0, 0), "b": (1, 0), "c": (2, 0)}
    ax = cb.plots.graph(cb.Graph.from_edges([("a", "c")], list("abc")), layout=line)
    middle = boxes(ax)[1].get_path()
    assert not arrows(ax)["a -> c (edge)"].get_path().intersects_path(middle)


def test_layers_put_causes_above_effects():
    graph = cb.datasets.random_dag(20, random_seed=1)
    at = positions(cb.plots.graph(graph, layout="layered"))
    assert all(at[cause][1] > at[effect][1] for cause, effect in graph.directed_edges)


@pytest.mark.parametrize("fitted", [True, False])
def test_layers_follow_the_tiers_even_where_no_arrow_orders_them(fitted):
    tiers = [["a", "b"], ["c"], ["d", "e"]]
    truth = cb.Graph.from_edges([("a", "b"), ("a", "e"), ("free", "d")], [*"abcde", "free"])
    knowledge = cb.Knowledge(tiers=tiers)
    if fitted:
        post = cb.discover(cb.datasets.simulate(truth, random_seed=1).study(), knowledge=knowledge)
        at = positions(cb.plots.graph(post, layout="layered"))
    else:
        at = positions(cb.plots.graph(truth, layout="layered", knowledge=knowledge))
    for above, below in itertools.pairwise(tiers):
        assert min(at[name][1] for name in above) > max(at[name][1] for name in below)


def test_covariates_are_named(assert_legible):
    graph = cb.Graph.from_edges([("a", "b")])
    data = cb.datasets.simulate(graph, random_seed=1).data[["a", "b"]]
    data["$age_"] = np.random.default_rng(1).normal(size=len(data))
    ax = cb.plots.graph(cb.discover(cb.Study(data, covariates=["$age_"])), title="cohort")
    assert "All adjusted for $age_" in [" ".join(text.split()) for text in positions(ax)]
    assert_legible(ax.figure)


@pytest.mark.parametrize("engine", [None, "constrained"])
def test_a_legend_fits_a_narrow_panel(odd_posterior, odd_simulation, assert_legible, engine):
    figure, axes = plt.subplots(1, 3, figsize=(7, 3), layout=engine)
    for ax in axes:
        cb.plots.graph(odd_posterior, reference=odd_simulation.graph, ax=ax)
    assert_legible(figure)
    for ax in axes:
        legend = ax.get_legend().get_window_extent()
        assert not any(legend.overlaps(box.get_window_extent()) for box in boxes(ax))


@pytest.mark.parametrize("layout", ["circular", "layered"])
def test_a_hundred_names_can_be_read_at_the_width_of_a_page(layout):
    graph = cb.datasets.random_dag([f"GENE{n}" for n in range(100)], random_seed=1)
    ax = cb.plots.graph(graph, layout=layout)
    ax.figure.draw_without_rendering()
    assert ax.texts[0].get_fontsize() * min(7 / ax.figure.get_figwidth(), 1) > 6


def test_layers_name_the_extra_that_they_need(monkeypatch):
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    with pytest.raises(ImportError, match=r"causalbayes\[layout\]"):
        cb.plots.graph(CHAIN, layout="layered")


@pytest.mark.parametrize("size", [(2.5, 2.5), (6.4, 4.8), (14, 9)])
def test_names_stay_inside_their_boxes_on_any_axes(odd_posterior, size):
    figure, ax = plt.subplots(figsize=size)
    assert cb.plots.graph(odd_posterior, ax=ax, legend=False) is ax
    figure.canvas.draw()
    for text, box in zip(ax.texts, boxes(ax), strict=True):
        assert all(box.get_window_extent().contains(*p) for p in text.get_window_extent().corners())


@pytest.mark.parametrize("own_axes", [False, True])
def test_title_and_legend_fit(odd_posterior, odd_simulation, assert_legible, own_axes):
    ax = plt.subplots()[1] if own_axes else None
    ax = cb.plots.graph(odd_posterior, reference=odd_simulation.graph, title="$\\bad{$", ax=ax)
    assert_legible(ax.figure)


@pytest.mark.parametrize("layout", ["circular", "layered"])
def test_fifty_long_names_stay_legible(layout, assert_legible):
    graph = cb.datasets.random_dag([f"ENSG000001415{n}_product" for n in range(50)], random_seed=1)
    ax = cb.plots.graph(graph, layout=layout)
    assert_legible(ax.figure)
    assert min(text.get_fontsize() for text in ax.texts) > 8


def test_figures_survive_pickling_and_vector_formats(odd_posterior):
    figure = pickle.loads(pickle.dumps(cb.plots.graph(odd_posterior).figure))
    for kind, start in ("pdf", b"%PDF"), ("svg", b"<?xml"):
        figure.savefig(file := io.BytesIO(), format=kind)
        assert file.getvalue().startswith(start)


def test_panels_share_a_layout_and_a_legend(assert_legible):
    panels = {"$\\bad{$": CHAIN, "other": [("c", "b"), ("d", "a")]}
    first, second = cb.plots.graphs(panels, reference=CHAIN, layout="layered")
    assert positions(first) == positions(second)
    (legend,) = first.figure.legends
    assert legend_labels(legend) == [
        "as in the reference",
        "reversed",
        "not in the reference",
        "missed",
    ]
    assert_legible(first.figure)


def test_each_chain_gets_its_own_panel():
    edge = np.zeros((2, 10, 2, 2), dtype=np.int8)
    edge[0, :, 0, 1] = edge[1, :, 1, 0] = 1
    labels = {"chain": [0, 1], "draw": range(10), "cause": ["a", "b"], "effect": ["a", "b"]}
    tree = xr.DataTree.from_dict({"posterior": xr.Dataset({"edge": xr.DataArray(edge, labels)})})
    assert {ax.get_title(): list(arrows(ax)) for ax in cb.plots.chains(tree)} == {
        "chain 0": ["a -> b (edge)"],
        "chain 1": ["b -> a (edge)"],
    }


def test_variables_choose_what_is_drawn():
    ax = cb.plots.graph(CHAIN, variables=["c", "b"], reference=CHAIN)
    assert (list(positions(ax)), list(arrows(ax))) == (["c", "b"], ["b -> c (right)"])


@pytest.mark.parametrize(
    ("source", "options", "error", "message"),
    [
        (matrix([[0, -0.7], [0, 0]], "ab"), {}, InputError, "'a' -> 'b' has the value -0.7"),
        (matrix([[0, np.nan], [0, 0]], "ab"), {}, InputError, "value nan"),
        (xr.DataArray(np.zeros((2, 2))), {}, InputError, "cause and effect"),
        (pd.DataFrame({"x": [0.5]}), {}, InputError, "same labels"),
        (matrix(np.eye(3)).expand_dims("chain"), {}, InputError, r"plots\.chains"),
        (np.zeros((2, 3)), {}, InputError, "square"),
        (3, {}, TypeError, "not int"),
        ([], {}, InputError, "nothing to draw"),
        (CHAIN, {"layout": "spring"}, InputError, "'circular', 'layered'"),
        (CHAIN, {"layout": {"a": (0, 0)}}, InputError, "'b', 'c' has no position"),
        (CHAIN, {"layout": dict.fromkeys("abc", (0, 0))}, InputError, "share a position"),
        (CHAIN, {"layout": dict.fromkeys("abc", (0, np.inf))}, InputError, "two finite numbers"),
        (CHAIN, {"variables": ["A"]}, InputError, "Did you mean 'a'"),
        (CHAIN, {"threshold": 50}, InputError, "threshold"),
        (CHAIN, {"ax": "left"}, TypeError, "ax must be"),
        (np.zeros((1000, 1000)), {}, TooLargeError, "at most 300 nodes.*variables="),
        (np.full((100, 100), 0.3), {}, TooLargeError, "threshold="),
    ],
)
def test_bad_input_is_refused_before_a_figure_opens(source, options, error, message):
    with pytest.raises(error, match=message):
        cb.plots.graph(source, **options)
    assert plt.get_fignums() == []


def test_bad_panels_are_refused():
    with pytest.raises(InputError, match="2 panels to draw, but 3 axes"):
        cb.plots.graphs([CHAIN, CHAIN], axes=plt.subplots(3)[1])
    with pytest.raises(TypeError, match=r"plots\.graph for one"):
        cb.plots.graphs(CHAIN)
    with pytest.raises(TypeError, match="must hold chains"):
        cb.plots.chains(CHAIN)


@pytest.mark.parametrize("layout", ["circular", {name: (i, 0) for i, name in enumerate("abcde")}])
def test_loops_and_hidden_causes(layout):
    hidden = [("a", "b"), *itertools.combinations("bcde", 2)]
    graph = cb.Graph.from_edges([("a", "b"), ("b", "a"), ("b", "c")], bidirected=hidden)
    ax = cb.plots.graph(graph, layout=layout)
    spokes = {f"? -> {name} (hidden)" for name in "bcde"}
    marks = {"a -> b (loop)", "b -> a (loop)", "b -> c (edge)", "a <-> b (hidden)"}
    assert set(arrows(ax)) == marks | spokes
    assert legend_labels(ax.get_legend()) == ["feedback loop", "hidden common cause"]


def test_loops_and_hidden_causes_against_a_reference():
    arrow = cb.Graph.from_edges([("a", "b")])
    loop = cb.Graph.from_edges([("a", "b"), ("b", "a")], bidirected=[("a", "b")])
    missed = {"a -> b (right)", "b -> a (missed)", "a <-> b (hidden, missed)"}
    assert set(arrows(cb.plots.graph(arrow, reference=loop))) == missed
    extra = {"a -> b (right)", "b -> a (extra)", "a <-> b (hidden)"}
    assert set(arrows(cb.plots.graph(loop, reference=arrow))) == extra


def test_a_result_says_whether_opposite_arrows_coincide():
    chance = cb.Graph.from_edges(undirected=[("a", "b")]).adjacency * 0.6
    result = SimpleNamespace(edge_probability=chance, hidden_probability=chance / 10)
    assert set(arrows(cb.plots.graph(result))) == {"a -> b (edge)", "b -> a (edge)"}
    result.adjacency_probability = chance
    assert set(arrows(cb.plots.graph(result))) == {"a -> b (loop)", "b -> a (loop)"}
    assert "a <-> b (hidden)" in arrows(cb.plots.graph(result, threshold=0.05))


def test_an_inhibition_ends_in_a_bar():
    rng = np.random.default_rng(1)
    cause = rng.normal(size=200)
    data = pd.DataFrame({"x": cause, "up": cause, "down": -cause}) + rng.normal(size=(200, 3)) * [
        0,
        1,
        1,
    ]
    knowledge = cb.Knowledge(tiers=[["x"], cb.Tier(["up", "down"], edges_within=False)])
    line = {"up": (-1, 0), "x": (0, 0), "down": (1, 0)}
    ax = cb.plots.graph(cb.discover(data, knowledge=knowledge), layout=line)
    assert legend_labels(ax.get_legend()) == ["activation", "inhibition"]
    drawn = {label: patch.get_path().vertices for label, patch in arrows(ax).items()}
    assert set(drawn) == {"x -> up (edge)", "x -| down (edge)"}
    for points, is_wide in (-drawn["x -> up (edge)"], False), (drawn["x -| down (edge)"], True):
        tip = points[points[:, 0] > points[:, 0].max() - 1]
        assert (np.ptp(tip[:, 1]) > 8) == is_wide
