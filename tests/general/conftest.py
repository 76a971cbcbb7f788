import pytest

import causalbayes as cb

# b and c lie on a loop, and a hidden cause drives d and e.
TRUTH = cb.Graph.from_edges(
    [("a", "b"), ("b", "c"), ("c", "b"), ("c", "d")], bidirected=[("d", "e")]
)


@pytest.fixture(scope="session")
def sim():
    return cb.datasets.simulate(TRUTH, interventions=5, rows=300, random_seed=1)


@pytest.fixture(scope="session")
def post(sim):
    return cb.discover(sim.study())


@pytest.fixture(scope="session")
def skewed():
    return cb.datasets.simulate(TRUTH, interventions=5, rows=300, noise="skewed", random_seed=1)


@pytest.fixture(scope="session")
def mixture(skewed):
    return cb.discover(skewed.study())
