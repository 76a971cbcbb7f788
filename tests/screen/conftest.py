import pytest

import causalbayes as cb


@pytest.fixture(scope="session")
def sim():
    """Sixty genes, of which the last ten are never perturbed."""
    return cb.datasets.simulate_screen(
        60, targets=50, cells=80, batches=2, failed=0.2, random_seed=11
    )


@pytest.fixture(scope="session")
def study(sim):
    return sim.study()


@pytest.fixture(scope="session")
def post(study):
    return cb.discover(study)
