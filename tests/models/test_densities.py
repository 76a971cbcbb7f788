"""The fast likelihoods equal plain sums over rows, and their gradients match finite differences.

Graphs are evaluated without compiling them, except where the compiled form is the subject.
"""

import ctypes
import dataclasses
import warnings

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from numba.extending import is_jitted
from nutpie.compile_pymc import CompiledPyMCModel
from pytensor.compile.mode import Mode
from scipy import stats
from scipy.linalg import expm

import causalbayes as cb
from causalbayes.models import ops
from causalbayes.models.blueprint import blueprint_of, build
from causalbayes.models.compiled import CompiledPosterior

PYTHON = Mode("py", optimizer=None)
FULL = [("a", "b"), ("b", "c"), ("a", "c")]
BUILDERS = {
    "dag": lambda study, **options: cb.models.dag(study, FULL, **options),
    "student": lambda study, **options: cb.models.dag(study, FULL, noise="student", **options),
    "shifts": lambda study: cb.models.dag(study, FULL, shifts=True),
    "ordered": lambda study, **options: cb.models.ordered(study, ["a", "b", "c"], **options),
    "notears": lambda study, **options: cb.models.notears(study, 3.0, **options),
    "source": lambda study: cb.models.notears(study, 3.0, jacobian=False, shared_sigma=True),
}
CASES = [(kind, "labelled", {}) for kind in BUILDERS] + [
    (kind, design, options)
    for kind in ("dag", "ordered", "notears")
    for design, options in [
        ("labelled", {"intercepts": "shared"}),
        ("labelled", {"intercepts": "per_condition"}),
        ("masked", {}),
        ("tiny", {}),
    ]
]


@pytest.fixture(scope="module")
def studies(every_kind):
    rng = np.random.default_rng(1)
    data = every_kind.data.iloc[::40].copy()
    data[["a", "b", "c"]] = data[["a", "b", "c"]] * [30, 1, 0.1] + [500, 0, -3]
    data["depth"], data["plate"] = rng.normal(9, 4, 60), rng.choice(list("xyz"), 60)
    bare, covariates = data[["a", "b", "c"]], ["depth", "plate"]
    return {
        "labelled": cb.Study(data, "condition", every_kind.interventions, covariates=covariates),
        "masked": cb.Study.from_mask(bare, rng.random((60, 3)) < 0.3),
        "tiny": cb.Study(bare.iloc[:3]),
    }


@pytest.fixture(params=CASES, ids=str)
def model(request, studies):
    kind, design, options = request.param
    return BUILDERS[kind](studies[design], **options)


def fast_form(model, monkeypatch):
    """The form of a model that `fit` samples."""
    monkeypatch.setattr("causalbayes.models.blueprint._record", lambda *_: None)
    return build(None, blueprint_of(model))


def evaluator(model, outputs):
    """Return a function from a flat unconstrained point to the named outputs, and its size."""
    values = [model.rvs_to_values[variable] for variable in model.free_RVs]
    function = pytensor.function(values, [*outputs.values()], mode=PYTHON, on_unused_input="ignore")
    dims = [model.named_vars_to_dims.get(variable.name, ()) for variable in model.free_RVs]
    shapes = [[len(model.coords[dim]) for dim in own] for own in dims]
    ends = np.cumsum([np.prod(shape, dtype=int) for shape in shapes])

    def evaluate(point):
        parts = map(np.reshape, np.split(point, ends[:-1]), shapes)
        return dict(zip(outputs, function(*parts), strict=True))

    return evaluate, ends[-1]


def named(model):
    variables = model.free_RVs + model.deterministics + model.potentials
    outputs = model.replace_rvs_by_values(variables)
    return {variable.name: output for variable, output in zip(variables, outputs, strict=True)}


def points(size, count=3):
    return np.random.default_rng(size).normal(0, 0.7, (count, size))


def row_densities(model, found):
    """Each row's log density in the data's units, one term at a time."""
    values, codes = model["obs_values"].data, model["obs_condition"].data
    terms = zip(model["term_cause"].data, model["term_effect"].data, strict=True)
    mean = found["condition_intercept"][codes]
    p = mean.shape[1]
    systems = np.tile(np.eye(p), (len(values), 1, 1))
    for term, (cause, effect) in enumerate(terms):
        slope = found["term_slope"][term] * model["term_active"].data[codes, term]
        mean[:, effect] += slope * values[:, cause]
        if cause < p:
            systems[:, cause, effect] -= slope
    noise = stats.t(found["tail_df"]) if "tail_df" in found else stats.norm()
    sigma = found["condition_sigma"][codes]
    density = (noise.logpdf((values[:, :p] - mean) / sigma) - np.log(sigma)).sum(axis=1)
    if "has_jacobian" in model.named_vars and not model["has_jacobian"].data:
        return density
    return density + np.log(np.abs(np.linalg.det(systems)))


def integrated_out(model, fast, evaluate, point):
    """Return what turns the collapsed potential into a likelihood: priors and a Jacobian."""
    arrays, found = blueprint_of(model).arrays, evaluate(point)
    scales = arrays["slope_scale"].copy()
    if "local_scale" in found:
        wide = found["global_scale"] * found["local_scale"] * arrays["shrunk_base"]
        wide *= found["sigma_standard"][arrays["shrunk_noise"]]
        scales[arrays["shrunk"]] = (wide**-2 + 1 / found["slab_variance"]) ** -0.5

    def explicit(point):
        found, levels = evaluate(point), np.empty(len(fast.coords["level_id"]))
        height = found["condition_intercept"].copy()
        np.add.at(
            height.T, arrays["effect"], found["term_slope"][:, None] * arrays["cause_anchor_values"]
        )
        levels[arrays["intercept_of"]] = (height - arrays["effect_anchor_values"]) / arrays["unit"]
        return np.r_[found["term_slope"] / arrays["slope_unit"], levels]

    # The Normal variables come last, and the slopes and levels are linear in them.
    normals, drawn = np.r_[found["slope_normal"], found["level_normal"]], explicit(point)
    jacobian = [explicit(point + step) - drawn for step in np.eye(len(point))[-len(normals) :]]
    scales = np.r_[scales, np.full(len(found["level_normal"]), arrays["level_scale"])]
    prior = stats.norm.logpdf(drawn, scale=scales).sum() + np.linalg.slogdet(jacobian).logabsdet
    return stats.norm.logpdf(normals).sum() - prior


def test_fast_likelihood_equals_the_sum_over_rows(model, monkeypatch):
    fast = fast_form(model, monkeypatch)
    evaluate, size = evaluator(fast, named(fast))
    gaps = []
    for point in points(size):
        found = evaluate(point)
        total = found["log_density"] + found.get("jacobian", 0)
        if "slope_normal" in found:
            total += integrated_out(model, fast, evaluate, point)
        gaps.append(total - row_densities(model, found).sum())
    assert np.ptp(gaps) < 1e-6


@pytest.mark.parametrize("kind", ["dag", "student", "shifts"])
def test_observed_nodes_have_the_same_likelihood(kind, studies):
    model = BUILDERS[kind](studies["labelled"])
    evaluate, size = evaluator(model, named(model) | {"nodes": model.observedlogp})
    found = evaluate(points(size)[0])
    assert found["nodes"] == pytest.approx(row_densities(model, found).sum())


def test_whitened_slopes_keep_their_prior(studies, monkeypatch):
    model = BUILDERS["student"](studies["labelled"])
    fast = fast_form(model, monkeypatch)
    evaluate, size = evaluator(fast, named(fast))
    gaps = [
        pm.logp(model["slope_standard"], found["slope_standard"]).sum().eval(mode=PYTHON)
        - found["slope_prior"]
        for found in map(evaluate, points(size))
    ]
    assert np.ptp(gaps) < 1e-9


@pytest.mark.parametrize("kind", ["dag", "student", "shifts", "ordered", "notears"])
def test_pointwise_densities_equal_the_plain_ones(kind, studies):
    model = BUILDERS[kind](studies["labelled"])
    evaluate, size = evaluator(model, named(model))
    draws = [evaluate(point) for point in points(size)]
    dims = model.named_vars_to_dims
    posterior = {
        name: (("chain", "draw", *dims.get(name, ())), [[found[name] for found in draws]])
        for name in draws[0]
    }
    record = {v.name: (dims.get(v.name, ()), v.eval(mode=PYTHON)) for v in model.data_vars}
    groups = {"posterior": xr.Dataset(posterior), "constant_data": xr.Dataset(record)}
    joint = cb.models.with_log_likelihood(xr.DataTree.from_dict(groups))["log_likelihood/joint"]
    np.testing.assert_allclose(joint[0], [row_densities(model, found) for found in draws])


def assert_gradient(evaluate, size):
    point, *directions = points(size, 4)
    gradient = evaluate(point)["gradient"]
    for step in np.multiply(directions, 1e-6):
        change = evaluate(point + step)["value"] - evaluate(point - step)["value"]
        assert change / 2 == pytest.approx(gradient @ step, rel=1e-5)


def with_gradient(model, value):
    slopes = pt.grad(value, [model.rvs_to_values[variable] for variable in model.free_RVs])
    gradient = pt.concatenate([slope.ravel() for slope in slopes])
    return evaluator(model, {"value": value, "gradient": gradient})


@pytest.mark.parametrize("kind", BUILDERS)
def test_gradient_matches_finite_differences(kind, studies, monkeypatch):
    fast = fast_form(BUILDERS[kind](studies["labelled"]), monkeypatch)
    assert_gradient(*with_gradient(fast, fast.logp()))


def test_gradient_flows_through_integrated_slopes(studies):
    model = BUILDERS["ordered"](studies["labelled"])
    outputs = named(model)
    value = pt.sin(outputs["term_slope"]).sum() + outputs["condition_intercept"].sum()
    assert_gradient(*with_gradient(model, value))


@pytest.mark.parametrize("kind", ["dag", "ordered", "notears", "source"])
def test_compiled_density_is_the_models(kind, studies, monkeypatch):
    model = BUILDERS[kind](studies["labelled"])
    fast, compiled = (
        fast_form(model, monkeypatch),
        CompiledPosterior(blueprint_of(model)).for_nutpie(),
    )
    evaluate, size = with_gradient(fast, fast.logp())
    point, gradient, value = points(size)[0], np.empty(size), np.empty(1)
    vectors = [a.ctypes.data_as(ctypes.POINTER(ctypes.c_double)) for a in (point, gradient, value)]
    assert compiled.compiled_logp_func.ctypes(size, *vectors, compiled.user_data.ctypes.data) == 0
    assert value[0] == pytest.approx(evaluate(point)["value"])
    np.testing.assert_allclose(gradient, evaluate(point)["gradient"], rtol=1e-7, atol=1e-9)


def test_the_private_parts_of_nutpie_and_pytensor_are_where_we_use_them():
    assert {field.name for field in dataclasses.fields(CompiledPyMCModel)} == {
        "dims", "compiled_logp_func", "compiled_expand_func", "initial_point_func", "shared_data",
        "shared_var_keys", "user_data", "n_expanded", "shape_info", "logp_func", "expand_func",
        "_n_dim", "_shapes", "_coords", "reparameterized_names", "_transform_adapt_args",
    }  # fmt: skip
    # Only a kernel that is registered for Numba, and not run as a Python object, can be called
    # from inside other compiled code, as nutpie's callback does.
    slopes = pt.dvector()
    value = ops.acyclicity(slopes, np.array([0, 1]), np.array([1, 0]), np.array([2]))
    with warnings.catch_warnings(action="error"):
        jitted = pytensor.function([slopes], value, mode="NUMBA").vm.jit_fn
    assert is_jitted(jitted)
    assert jitted(np.ones(2))[0] == pytest.approx(2 * np.cosh(1) - 2)


@pytest.fixture(scope="module")
def h():
    matrix = pt.dmatrix()
    value = cb.models.acyclicity(matrix)
    return pytensor.function([matrix], [value, pt.grad(value, matrix)], mode=PYTHON)


@given(st.integers(1, 8), st.sampled_from([0.05, 0.5, 1.5]), st.integers(0, 99))
def test_acyclicity_is_the_trace_of_the_exponential(h, p, scale, seed):
    weights, direction = np.random.default_rng(seed).normal(0, scale, (2, p, p))
    value, gradient = h(weights)
    exponential = expm(weights**2)
    assert value == pytest.approx(np.trace(exponential) - p)
    np.testing.assert_allclose(gradient, 2 * weights * exponential.T, rtol=1e-9, atol=1e-12)
    step = 1e-6 * direction
    change = h(weights + step)[0] - h(weights - step)[0]
    assert change / 2 == pytest.approx((gradient * step).sum(), rel=1e-5)
    assert h(np.triu(weights, 1))[0] == 0


def test_a_faint_cycle_keeps_its_digits(h):
    assert h([[0, 1], [1e-10, 0]])[0] == pytest.approx(1e-20, rel=1e-12, abs=0)


def test_acyclicity_refuses_other_shapes():
    with pytest.raises(cb.errors.InputError, match="square"):
        cb.models.acyclicity(np.ones((2, 3)))


def test_a_second_derivative_is_refused_not_wrong():
    slopes = pt.dvector()
    value = ops.acyclicity(slopes, np.array([0, 1]), np.array([1, 0]), np.array([2]))
    with pytest.raises(pytensor.gradient.NullTypeGradError):
        pt.grad(pt.grad(value, slopes).sum(), slopes)
