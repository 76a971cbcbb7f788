"""Results on the Sachs cells, against least squares, which the priors hardly move at this size."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import optimize, stats
from scipy.linalg import expm

import causalbayes as cb
from causalbayes.errors import ConvergenceWarning, ModelWarning, UnavailableError

ORDER = ["pip3", "plc", "pip2", "pkc", "pka", "raf", "mek", "erk", "akt", "p38", "jnk"]
SEEDED = {"cores": 1, "random_seed": 1}
MEDIUM = SEEDED | {"draws": 500, "chains": 2}
SHORT = SEEDED | {"draws": 150, "tune": 250}


def regress(effect, causes):
    """Least squares with an intercept: slopes, their errors, and each row's exact LOO density.

    The density is the Student-t predictive under a flat prior, from the row's leverage.
    """
    design = np.column_stack([np.ones(len(effect)), causes])
    inverse, freedom = np.linalg.inv(design.T @ design), len(design) - design.shape[1]
    slopes = inverse @ design.T @ np.asarray(effect)
    residual = np.asarray(effect) - design @ slopes
    kept = 1 - ((design @ inverse) * design).sum(axis=1)
    variance = (residual @ residual - residual**2 / kept) / (freedom - 1)
    loo = stats.t.logpdf(residual / kept, freedom - 1, scale=np.sqrt(variance / kept))
    return slopes[1:], np.sqrt(inverse.diagonal() * (residual @ residual) / freedom)[1:], loo


def exact_loo(data, edges):
    return sum(regress(data[v], data[[a for a, b in edges if b == v]])[2] for v in data)


def in_order(data, order):
    """Standard slopes and their errors by (cause, effect), each variable on all earlier ones."""
    standard = (data - data.mean()) / data.std()
    slopes, errors = 0 * data.corr(), 0 * data.corr()
    for place, name in enumerate(order):
        fitted = regress(standard[name], standard[order[:place]])
        slopes.loc[order[:place], name], errors.loc[order[:place], name] = fitted[:2]
    return slopes, errors


def listed(marks):
    return {(a, b) for a in marks.index for b in marks if marks.loc[a, b]}


@pytest.fixture(scope="module")
def standard(cells):
    return (cells - cells.mean()) / cells.std()


@pytest.fixture(scope="module")
def observational(standard):
    return cb.models.compare_pair(standard, "pka", "erk", **MEDIUM)


@pytest.fixture(scope="module")
def orders(cells):
    return {
        name: cb.models.fit(cb.models.ordered(cells, order), **MEDIUM)
        for name, order in {"consensus": ORDER, "reversed": ORDER[::-1]}.items()
    }


def test_observations_cannot_orient_a_pair(observational, standard):
    assert observational.preferred is None
    for name, loo in observational.loo.items():
        expected = exact_loo(standard[["pka", "erk"]], [name.split(" -> ")])
        assert loo.elpd == pytest.approx(expected.sum(), abs=0.8)
        np.testing.assert_allclose(loo.elpd_i, expected, rtol=0.03)


@pytest.mark.parametrize("name", ["pka -> erk", "erk -> pka"])
def test_the_tied_models_disagree_under_do(observational, standard, name):
    forced = pm.do(observational.models[name], {"pka": np.full(853, 2.0)})
    predicted = pm.sample_posterior_predictive(
        observational.fits[name],
        forced,
        var_names=["erk"],
        random_seed=1,
        progressbar=False,
        compile_kwargs={"mode": "FAST_COMPILE"},
    )
    expected = 2 * standard["pka"].corr(standard["erk"]) if name == "pka -> erk" else 0
    assert float(predicted["posterior_predictive/erk"].mean()) == pytest.approx(expected, abs=0.015)


@pytest.mark.parametrize(
    ("condition", "target", "other"), [("b2camp", "pka", "erk"), ("cd3_cd28+u0126", "mek", "raf")]
)
def test_an_intervention_orients_a_pair(sachs, condition, target, other):
    data = sachs.data[::4]
    study = cb.Study(data, "condition", {condition: cb.Perfect(target)})
    conditions = ["cd3_cd28", condition]
    result = cb.models.compare_pair(
        study, target, other, conditions=conditions, intercepts="per_condition", **MEDIUM
    )
    assert result.preferred == f"{target} -> {other}"

    # The set rows of the target have one law in both models, so they leave the difference.
    data = data[data["condition"].isin(conditions)]
    treated = (data["condition"] == condition).to_numpy()
    gaps = regress(data[other], np.c_[data[target], treated])[2] - regress(data[other], treated)[2]
    control = data[~treated]
    gaps[~treated] += exact_loo(control[[target]], []) - regress(control[target], control[other])[2]
    assert result.difference == pytest.approx(gaps.sum(), abs=1.5)
    assert result.se == pytest.approx(np.sqrt(len(gaps)) * gaps.std(), rel=0.03)


def test_blocked_activity_restores_raf_to_mek(sachs):
    blocked = {"cd3_cd28+u0126": cb.Activity("mek", blocked=True)}
    study = cb.Study(sachs.data[::4], "condition", blocked)
    conditions = ["cd3_cd28", "cd3_cd28+u0126"]
    result = cb.models.compare_pair(study, "mek", "raf", conditions=conditions, **SHORT)
    assert result.preferred == "raf -> mek"


@pytest.mark.parametrize(("name", "order"), [("consensus", ORDER), ("reversed", ORDER[::-1])])
def test_a_fixed_order_keeps_large_slopes_and_shrinks_the_rest(orders, cells, name, order):
    slopes, errors = in_order(cells, order)
    found = listed(cb.models.edge_probability(orders[name]).to_pandas() > 0.5)
    assert listed(abs(slopes) > 0.1 + 2 * errors) <= found <= listed(abs(slopes) > 0.1)
    fitted = orders[name]["posterior/W_standard"].mean(("chain", "draw")).to_numpy()
    large, noise = (abs(slopes) > 6 * errors).to_numpy(), (abs(slopes) < 2 * errors).to_numpy()
    assert (abs(fitted - slopes) < 2 * errors).to_numpy()[large].all()
    assert abs(fitted[noise]).sum() < abs(slopes.to_numpy()[noise]).sum() / 2
    health = cb.models.diagnostics(orders[name])
    assert sum(health.divergences) <= 2
    assert health.converged


def test_fixed_orders_tie_and_predict_as_least_squares_on_their_edges(orders, cells):
    result = cb.models.compare(orders)
    assert result.preferred is None
    for name, loo in result.loo.items():
        edges = listed(cb.models.edge_probability(orders[name]).to_pandas() > 0.5)
        expected = exact_loo(cells, edges)
        assert abs(loo.elpd_i - expected).mean() < 0.15
        assert np.argmin(loo.elpd_i.to_numpy()) == expected.argmin()


@pytest.mark.parametrize("size", [15, 1e6])
def test_loo_reports_a_high_pareto_k(cells, size):
    spoilt = cells[["pka", "erk"]].head(60).copy()
    spoilt.iloc[7] += [size, -size]
    kept = cb.Study(spoilt, keep_rows=True)
    idata = cb.models.fit(cb.models.pair(kept, "pka", "erk"), **SEEDED)
    with pytest.warns(ModelWarning, match="Pareto k exceeds 0.70 in .* at position 7\\.") as caught:
        shape = cb.models.loo(idata).pareto_k.to_numpy()
    assert caught[0].message.code == "high_pareto_k"
    assert shape[7] > 1 > 0.5 > np.median(shape)
    findings = cb.models.compare({"one": idata, "same": idata}).findings
    assert [found.code for found in findings] == ["high_pareto_k"] * 2


def test_without_the_jacobian_a_mild_penalty_leaves_the_two_cycles_of_least_squares(cells):
    idata = cb.models.fit(cb.models.notears(cells, 100, jacobian=False), **MEDIUM)
    found = cb.models.chain_graphs(idata, cells)
    correlation = cells.corr().to_numpy()
    # The horseshoe silences the pairs whose partial correlation is within three errors of zero.
    precision = np.linalg.inv(correlation)
    partial = precision / np.sqrt(np.outer(precision.diagonal(), precision.diagonal()))
    free = (abs(partial) > 3 / np.sqrt(len(cells))) & ~np.eye(11, dtype=bool)
    best = np.zeros((11, 11))

    def loss(slopes):
        best[free] = slopes
        misfit = ((np.eye(11) - best).T @ correlation @ (np.eye(11) - best)).diagonal()
        return len(cells) / 2 * np.log(misfit).sum() + 100 * (np.trace(expm(best**2)) - 11)

    best[free] = optimize.minimize(loss, best[free], method="L-BFGS-B").x
    assert found.agree
    fitted = idata["posterior/W_standard"].mean(("chain", "draw"))
    np.testing.assert_allclose(fitted, best, atol=0.12)
    assert found.table["h"].to_numpy() == pytest.approx(np.trace(expm(best**2)) - 11, rel=0.03)
    weaker = np.triu(np.minimum(abs(best), abs(best.T)))
    assert found.table["two_cycles"].between((weaker > 0.15).sum(), (weaker > 0.05).sum()).all()
    assert found.table["log_score"].isna().all()
    assert [finding.code for finding in found.findings] == ["cyclic_graph"]
    assert not found.caution
    assert ("raf", "mek") in found.graphs[0].loops()
    with pytest.raises(UnavailableError, match="jacobian=True"):
        cb.models.loo(idata)


@pytest.mark.parametrize(("penalty", "jacobian"), [(100, True), (1e5, False)])
def test_acyclic_chains_disagree_and_are_not_pooled(cells, penalty, jacobian):
    with pytest.warns(ConvergenceWarning) as caught:
        idata = cb.models.fit(cb.models.notears(cells, penalty, jacobian=jacobian), **SHORT)
    assert "chain_graphs" in caught[0].message.remedy
    found = cb.models.chain_graphs(idata, cells)
    assert not found.agree
    assert "disagree" in found.caution
    assert len(set(found.graphs)) > 1
    # At a DAG, h is quadratic in each of the 55 slopes that would close a cycle, and each such
    # term costs at most 1/2 on average. Only without the Jacobian do the data push against it.
    assert (penalty * found.table["h"] < (5 if jacobian else 55 / 2)).all()
    assert jacobian or all(graph.is_dag for graph in found.graphs)
    rows = list(zip(found.graphs, found.table["log_score"], found.table["class"], strict=True))
    for graph, score, number in rows:
        assert score == cb.log_score(cells, graph) if graph.is_dag else score is pd.NA
        for other, _, other_number in rows:
            if graph.is_dag and other.is_dag:
                assert (number == other_number) == graph.is_equivalent(other)
    for pooling in (cb.models.edge_probability, cb.models.loo):
        with pytest.raises(UnavailableError, match="disagree"):
            pooling(idata)


@pytest.mark.parametrize(("small", "large"), [("raf", "mek"), ("mek", "raf")])
def test_a_shared_sigma_follows_the_variances(standard, small, large):
    data = standard[[small, large]][::4] / standard[[small, large]][::4].std() * [1, 2]
    fits = {
        name: cb.models.fit(
            cb.models.notears(data, shared_sigma=True, knowledge=cb.Knowledge(forbidden=[reverse])),
            **MEDIUM,
        )
        for name, reverse in {"rising": (large, small), "falling": (small, large)}.items()
    }
    for name, idata in fits.items():
        assert (cb.models.chain_graphs(idata, data).table["rising"] == (name == "rising")).all()
    result = cb.models.compare(fits)
    assert result.preferred == "rising"
    # The lead is the log ratio of the pooled residual variances, for each row.
    unexplained = 1 - data[small].corr(data[large]) ** 2
    expected = len(data) * np.log((4 + unexplained) / (1 + 4 * unexplained))
    assert result.difference == pytest.approx(expected, rel=0.04)


@pytest.mark.filterwarnings("ignore::causalbayes.errors.ConvergenceWarning")
@pytest.mark.parametrize("start", [ORDER, ORDER[::-1]])
def test_chains_keep_the_order_that_they_start_in(cells, start):
    idata = cb.models.fit(cb.models.notears(cells, start=start), chains=2, **SHORT)
    slopes, errors = in_order(cells, start)
    # A chain can reverse a faint arrow, by passing through a slope of zero.
    firm = listed(abs(slopes) > 8 * errors)
    assert len(firm) >= 4
    for graph in cb.models.chain_graphs(idata, cells).graphs:
        assert firm <= set(graph.directed_edges)
