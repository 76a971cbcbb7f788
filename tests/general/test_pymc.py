"""`models.dag` with a loop and a hidden cause."""

import numpy as np
import pytest
import xarray as xr
from scipy import stats

import causalbayes as cb
from causalbayes.errors import InputError


@pytest.fixture(scope="module")
def model(sim, post):
    return cb.models.dag(sim.study(), post)


@pytest.fixture(scope="module")
def idata(model):
    return cb.models.fit(model, draws=300, chains=2, random_seed=1)


def row_densities(sim, draw):
    """Each row's multivariate Normal density under one draw."""
    densities = []
    for condition, rows in sim.data.groupby("condition", sort=False):
        own, slopes = draw.sel(condition=condition), np.zeros((5, 5))
        for term, slope in draw["term_slope"].to_series().items():
            cause, effect = ("abcde".index(name) for name in term.split(" -> "))
            slopes[effect, cause] = slope * (sim.weights_in(condition)[cause, effect] != 0)
        total, loadings = np.linalg.inv(np.eye(5) - slopes), own["condition_loading"].to_numpy()
        noise = np.diag(own["condition_sigma"] ** 2) + loadings.T @ loadings
        law = total @ own["condition_intercept"].to_numpy(), total @ noise @ total.T
        densities.append(stats.multivariate_normal.logpdf(rows[list("abcde")], *law))
    return np.concatenate(densities)


def test_slopes_and_the_hidden_covariance_are_recovered(sim, idata):
    assert cb.models.diagnostics(idata).converged
    np.testing.assert_allclose(idata.posterior["W"].mean(["chain", "draw"]), sim.weights, atol=0.1)
    loadings = idata.posterior["condition_loading"].sel(condition="control", effect=["d", "e"])
    truth = sim.loadings.sel(variable=["d", "e"]).prod()
    assert loadings.prod("effect").mean() == pytest.approx(float(truth), abs=0.2)


def test_densities_are_those_of_the_multivariate_normal(sim, idata):
    draw = idata.posterior.to_dataset().isel(chain=0, draw=0)
    joint = idata.log_likelihood["joint"].isel(chain=0, draw=0)
    np.testing.assert_allclose(joint, row_densities(sim, draw))


def test_the_likelihood_is_their_sum_under_hidden_causes_that_overlap(sim):
    shared = [("a", "d"), ("a", "e"), ("d", "e"), ("c", "d")]
    graph = cb.Graph.from_edges(sim.graph.directed_edges, bidirected=shared)
    model, rng = cb.models.dag(sim.study(declared=True), graph), np.random.default_rng(0)
    outputs = [sum(model.potentials[1:]), *model.deterministics]
    evaluate = model.compile_fn(outputs, inputs=model.free_RVs, mode="FAST_COMPILE")
    dims, gaps = model.named_vars_to_dims, []
    for _ in range(3):
        sizes = {v.name: len(model.coords[dims[v.name][0]]) for v in model.free_RVs}
        total, *values = evaluate({name: rng.uniform(0.5, 2, n) for name, n in sizes.items()})
        named = {
            v.name: (dims[v.name], x) for v, x in zip(model.deterministics, values, strict=True)
        }
        draw = xr.Dataset(named, {dim: list(model.coords[dim]) for dim in ("term", "condition")})
        gaps.append(row_densities(sim, draw).sum() - total)
    assert model.coords["hidden"] == ("a, d, e", "c, d")
    assert np.ptp(gaps) < 1e-6


def test_what_the_model_lacks_is_refused(sim, model):
    with pytest.raises(InputError, match=r"cb\.predict"):
        cb.models.do(model, {"a": 1.0})
    with pytest.raises(InputError, match="loops or hidden causes"):
        cb.models.dag(sim.study(), sim.graph, noise="student")
    with pytest.raises(InputError, match="no direction"):
        cb.models.dag(sim.study(), cb.Graph.from_edges([], undirected=[("a", "b")]))
