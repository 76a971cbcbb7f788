"""A model that the package has never seen goes through every analysis."""

import numpy as np
import pytest
from toy import LeastSquares

import causalbayes as cb
from causalbayes.errors import ModelWarning

TRUTH = cb.Graph.from_edges([("a", "c"), ("b", "c"), ("c", "d")])


@pytest.fixture(scope="module")
def sim():
    return cb.datasets.simulate(TRUTH, rows=2000, random_seed=1)


@pytest.mark.parametrize("method", ["exact", "mcmc"])
def test_fit_effect_save_load_and_bag(sim, method, tmp_path):
    study, score = sim.study(), LeastSquares(weight=1.0)
    post = cb.discover(study, score=score, method=method)
    assert post.best_graph() == post.summary_graph() == TRUTH

    total = (sim.weights.sel(cause="a", effect="c") * sim.weights.sel(cause="c", effect="d")).item()
    effect = cb.causal_effect(post, "a", "d", random_seed=1)
    assert float(effect.mean()) == pytest.approx(total, abs=3 * float(effect.std()))
    assert 0 < effect.std() < 0.1
    rows = cb.predict(post, {"a": 2.0}, variables="d", random_seed=1)
    assert float(rows.mean()) == pytest.approx(2 * total, abs=0.3)

    post.save(tmp_path / "fit.nc")
    loaded = cb.load(tmp_path / "fit.nc")
    assert loaded.score == score
    assert cb.causal_effect(loaded, "a", "d", random_seed=1).equals(effect)

    bagged = cb.bag(loaded, study, resamples=3)
    np.testing.assert_allclose(bagged.edge_probability, TRUTH.matrix, atol=0.2)
    assert cb.check(loaded, study).passed


def test_its_own_findings_reach_the_user(sim):
    with pytest.warns(ModelWarning, match="needs more rows"):
        post = cb.discover(sim.data.iloc[:10, :4], score=LeastSquares())
    assert [found.code for found in post.findings] == ["few_rows"]
