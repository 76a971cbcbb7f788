import pytest

import causalbayes as cb


@pytest.fixture(scope="session")
def sachs():
    return cb.datasets.sachs()


@pytest.fixture(scope="session")
def cells(sachs):
    """The 853 unperturbed cells."""
    return sachs.data.iloc[:853, :11]


@pytest.fixture(scope="session")
def chain():
    return cb.Graph.from_edges([("a", "b"), ("b", "c")])


@pytest.fixture(scope="session")
def every_kind(chain):
    """A simulation with one treatment of each kind."""
    interventions = {
        "set": cb.Perfect("b"),
        "shift": cb.Shift("b"),
        "soft": cb.Soft("c"),
        "activity": cb.Activity("a"),
        "block": cb.Activity("b", blocked=True),
    }
    return cb.datasets.simulate(chain, rows=400, interventions=interventions, random_seed=1)
