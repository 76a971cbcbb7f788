"""Free effects, and reported shifts, in systems where regression alone would mislead."""

import numpy as np
import pytest

import causalbayes as cb
from causalbayes.analysis.free_effects import free_effects
from causalbayes.graphs.draws import GraphDraws
from causalbayes.mechanisms.base import FamilyStates
from causalbayes.mechanisms.linear import LinearSystems

pytestmark = pytest.mark.filterwarnings("ignore::causalbayes.errors.ModelWarning")

NAMES = ["x", "y", "w", "d"]
ROWS = 20_000


def true_systems(sim, count):
    """Repeat the simulation's own equations."""
    slopes, loadings = sim.weights.to_numpy(), sim.loadings.to_numpy()
    sets = -np.sort(-np.where(slopes.T != 0, np.arange(len(slopes)), -1), axis=1)
    chosen = np.tile(np.arange(len(slopes)), (count, 1))
    graphs = GraphDraws(sets, chosen, np.tile(loadings != 0, (count, 1, 1)))
    links = graphs.links()
    children, parents = links.tocoo().coords
    links.data[:] = slopes[parents % len(slopes), children % len(slopes)]
    ones = np.ones(chosen.shape)
    return LinearSystems(graphs, links, 0 * ones, ones, np.tile(loadings, (count, 1, 1)))


@pytest.mark.parametrize("direct", [False, True])
@pytest.mark.parametrize(
    ("arrows", "hidden"),
    [
        ([("w", "x")], [["x", "y"]]),
        ([("d", "x")], [["x", "d"], ["d", "y"]]),
        ([("x", "d"), ("d", "x"), ("w", "d"), ("w", "y")], []),
    ],
)
def test_a_hidden_cause_or_a_loop_does_not_pass_for_an_effect(arrows, hidden, direct):
    graph = cb.Graph.from_edges(arrows, variables=NAMES)
    sim = cb.datasets.simulate(graph, hidden=hidden, rows=ROWS, random_seed=0)
    data = sim.data[NAMES].assign(y=sim.data.y + 0.05 * sim.data.x)  # An arrow that is missed.
    values, ends = np.zeros((500, 1, 1)), (np.array([0]), np.array([1]))
    systems, rng = true_systems(sim, 500), np.random.default_rng(0)
    free_effects(cb.discover(data).fit, systems, *ends, values, rng, direct=direct)
    assert 0 < values.std() < 0.015
    assert values.mean() == pytest.approx(0.05, abs=3 * values.std())


def test_a_system_that_is_drawn_twice_keeps_its_effects():
    sim, every = cb.datasets.simulate(4, degree=3, random_seed=0), np.arange(4)
    effects = true_systems(sim, 2)[np.array([1, 0, 1, 1])].effects(every, every)
    np.testing.assert_allclose(effects, np.tile(sim.total_effects, (4, 1, 1)), atol=1e-12)


def test_given_slopes_keep_a_hidden_cause_from_passing_for_a_shift():
    graph, done = cb.Graph.from_edges([("x", "y")]), {"drug": cb.Shift("x")}
    sim = cb.datasets.simulate(
        graph, hidden=[["x", "y"]], rows=2000, interventions=done, random_seed=0
    )
    bound, slope = cb.BGe().bind(sim.study()), sim.weights.sel(cause="x", effect="y").item()
    scale, unchanged = bound.statistics.scale, np.tile(np.eye(4)[0], (2, 1))
    family = FamilyStates(1, np.array([0]), 4, 1.0, unchanged)
    given = family._replace(slopes=np.full((5, 1), slope * scale[0] / scale[1]))
    assert bound.as_reported([family])[0].states[1, 1] > 0.99
    assert bound.as_reported([given])[0].states[1, 1] < 0.01
