import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats

import causalbayes as cb
from causalbayes.errors import InputError, UnavailableError

X, NOISE = np.random.default_rng(1).normal(size=(2, 40))
DATA = pd.DataFrame({"x": 10 * X, "y": 3 * X + NOISE})
ARROW = [("x", "y")]


def test_priors_and_likelihoods_enter_the_density_in_the_data_s_units():
    priors = {("x", "y"): pm.Normal.dist(0.5, 0.1), "y": pm.Normal.dist(2, 0.2)}
    model = cb.models.dag(DATA, ARROW, priors=priors, likelihoods={"y": pm.Laplace.dist})
    point = model.initial_point() | {"x -> y": np.array(0.4), "sigma of y": np.array(1.5)}
    reported = model.replace_rvs_by_values(
        [model[n] for n in ("W", "sigma", "condition_intercept")]
    )
    terms = model.logp([model["x -> y"], model["y"]], sum=False)
    slopes, sigma, intercept, prior, rows = model.compile_fn(
        [*reported, *terms], inputs=model.value_vars, on_unused_input="ignore", mode="FAST_COMPILE"
    )(point)
    assert (slopes[0, 1], sigma[1]) == pytest.approx((0.4, 1.5))
    assert prior == pytest.approx(stats.norm.logpdf(0.4, 0.5, 0.1))
    mean = intercept[0, 1] + 0.4 * DATA["x"]
    np.testing.assert_allclose(rows, stats.laplace.logpdf(DATA["y"], mean, 1.5))


def test_a_fit_uses_them_and_loo_does_not_assume_normal_rows():
    priors = {("x", "y"): pm.Normal.dist(0.1, 0.001)}
    model = cb.models.dag(DATA, ARROW, priors=priors, likelihoods={"y": pm.Laplace.dist})
    idata = cb.models.fit(model, draws=300, chains=2, cores=1, random_seed=1, progressbar=False)
    assert float(idata.posterior["W"][..., 0, 1].mean()) == pytest.approx(0.1, abs=0.003)
    with pytest.raises(UnavailableError, match="likelihood of your own"):
        cb.models.loo(idata)


def test_wrong_choices_are_named():
    with pytest.raises(InputError, match="no such arrow"):
        cb.models.dag(DATA, ARROW, priors={("y", "x"): pm.Normal.dist()})
    with pytest.raises(TypeError, match="must give a distribution"):
        cb.models.dag(DATA, ARROW, priors={"y": 1.0})
