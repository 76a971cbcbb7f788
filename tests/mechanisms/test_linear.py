"""Effects and predictions of linear systems, with loops, against dense algebra."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from causalbayes.graphs.draws import GraphDraws
from causalbayes.mechanisms.linear import LinearSystems

SIZE, DRAWS = 5, 3


def random_systems(seed):
    rng = np.random.default_rng(seed)
    arrows = (rng.random((DRAWS, SIZE, SIZE)) < 0.3) & ~np.eye(SIZE, dtype=bool)
    dense = arrows * rng.uniform(-0.24, 0.24, arrows.shape)  # By (draw, child, parent).
    sets = -np.sort(-np.where(arrows, np.arange(SIZE), -1).reshape(-1, SIZE))
    graphs = GraphDraws.without_hidden(sets, np.arange(DRAWS * SIZE).reshape(DRAWS, SIZE))
    slopes = graphs.links()
    child, parent = slopes.tocoo().coords
    slopes.data[:] = dense[child // SIZE, child % SIZE, parent % SIZE]
    intercept, none = rng.normal(size=(DRAWS, SIZE)), np.zeros((DRAWS, 0, SIZE))
    return LinearSystems(graphs, slopes, intercept, np.ones_like(intercept), none), dense


@given(seed=st.integers(0, 2**32), cause=st.integers(0, SIZE - 1))
def test_an_effect_is_that_of_cutting_the_cause(seed, cause):
    systems, dense = random_systems(seed)
    dense[:, cause] = 0.0
    total, nodes = np.linalg.inv(np.eye(SIZE) - dense), np.array([cause])
    effects = systems.effects(nodes, np.arange(SIZE))[:, 0]
    np.testing.assert_allclose(effects, total[:, :, cause], atol=1e-12)
    np.testing.assert_array_equal(effects != 0, systems.graphs.descendants(nodes))

    inputs, added = systems.intercept.copy(), 2.0 * np.eye(SIZE)[cause]
    inputs[:, cause] = 2.0
    expected = np.einsum("dij,dj->di", total, inputs)
    np.testing.assert_allclose(systems.cut(nodes).simulate(added, None), expected, atol=1e-12)
