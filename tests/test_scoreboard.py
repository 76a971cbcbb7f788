"""The scoreboard's measures, where the answer is known."""

import importlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import causalbayes as cb


@pytest.fixture
def board(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent.parent / "benchmarks")
    return importlib.import_module("scoreboard")


@pytest.fixture
def sets(board):
    return importlib.import_module("scoreboard_sets")


@pytest.fixture
def chain(sets):
    graph = cb.Graph.from_edges([("a", "b"), ("b", "c")])
    actions = {name: cb.Perfect(name) for name in graph.variables}
    sim = cb.datasets.simulate(graph, rows=2000, interventions=actions, random_seed=1)
    return sim, sets.Experiment(sim.data, {name: [name] for name in actions})


def test_halves_share_no_row_and_no_treatment(chain):
    _, whole = chain
    one, other = whole.halves()
    assert sorted([*one.table.index, *other.table.index]) == list(whole.table.index)
    assert (set(one.targets), set(other.targets)) == ({"a", "c"}, {"b"})


def test_sure_arrows_are_counted_against_the_reference(board, sets, chain):
    sim, whole = chain
    data = sets.DataSet([(whole, sets.graph_reference(whole, sim.graph.directed_edges))], ())
    stated = np.array([[0, 1, 1], [0, 0, 0.5], [0, 1, 0]])
    assert board.arrow_scores(data, [board.Answer(stated, None)]) == (3, 1, 2, 1, "2.2")


def test_the_true_graph_predicts_and_the_empty_one_does_not(board, chain):
    sim, whole = chain
    true = board.Answer(None, lambda _: board.least_squares(whole, sim.graph))
    missed, moved = board.squared_errors(true, whole)
    assert missed < 0.01 * moved
    assert board.squared_errors(board.answer(whole, "empty"), whole) == (moved, moved)


def test_a_rare_gene_has_no_shift_just_because_its_condition_is_small(board):
    cells = pd.DataFrame({"condition": ["control"] * 990 + ["a"] * 10, "size": 100, "rare": 0})
    cells.loc[0, "rare"] = 1
    screen = importlib.import_module("screen_sets").RealScreen(cells, {}, "size")
    assert abs(screen.shifts(cells)[0].loc["a", "rare"]) < 0.05
