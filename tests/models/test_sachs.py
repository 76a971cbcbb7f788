"""Results on the Sachs cells, against those of plain per-row PyMC models."""

import numpy as np
import pymc as pm
import pytest

import causalbayes as cb
from causalbayes.errors import ConvergenceWarning, ModelWarning, UnavailableError

ORDER = ["pip3", "plc", "pip2", "pkc", "pka", "raf", "mek", "erk", "akt", "p38", "jnk"]
SHORT = {"draws": 150, "tune": 250, "random_seed": 1}


@pytest.fixture(scope="module")
def observational(cells):
    return cb.models.compare_pair((cells - cells.mean()) / cells.std(), "pka", "erk", random_seed=1)


@pytest.fixture(scope="module")
def orders(cells):
    return {
        name: cb.models.fit(cb.models.ordered(cells, order), random_seed=1)
        for name, order in {"consensus": ORDER, "reversed": ORDER[::-1]}.items()
    }


def test_observations_cannot_orient_a_pair(observational):
    assert observational.preferred is None
    assert observational.difference < 0.5
    assert observational.table["elpd"].to_numpy() == pytest.approx(-2371, abs=1.5)


@pytest.mark.parametrize(("name", "expected"), [("pka -> erk", 0.71), ("erk -> pka", 0.0)])
def test_the_tied_models_disagree_under_do(observational, name, expected):
    forced = pm.do(observational.models[name], {"pka": np.full(853, 2.0)})
    predicted = pm.sample_posterior_predictive(
        observational.fits[name].isel(draw=slice(250)),
        forced,
        var_names=["erk"],
        random_seed=1,
        progressbar=False,
        compile_kwargs={"mode": "FAST_COMPILE"},
    )
    assert float(predicted["posterior_predictive/erk"].mean()) == pytest.approx(expected, abs=0.015)


@pytest.mark.parametrize(
    ("condition", "kind", "winner", "lead", "se"),
    [
        ("b2camp", cb.Perfect("pka"), ("pka", "erk"), 157, 17),
        ("cd3_cd28+u0126", cb.Perfect("mek"), ("mek", "raf"), 1395, 52),
    ],
)
def test_an_intervention_orients_a_pair(sachs, condition, kind, winner, lead, se):
    study = cb.Study(sachs.data, "condition", {condition: kind})
    result = cb.models.compare_pair(
        study, *winner, conditions=["cd3_cd28", condition], random_seed=1
    )
    assert result.preferred == " -> ".join(winner)
    assert (result.difference, result.se) == pytest.approx((lead, se), abs=1.5)


def test_blocked_activity_restores_raf_to_mek(sachs):
    study = cb.Study(sachs.data, "condition", {"cd3_cd28+u0126": cb.Activity("mek", blocked=True)})
    conditions = ["cd3_cd28", "cd3_cd28+u0126"]
    result = cb.models.compare_pair(study, "mek", "raf", conditions=conditions, **SHORT)
    assert result.preferred == "raf -> mek"


def test_fixed_orders_find_nine_and_six_edges(orders, sachs):
    reference = sachs.references["cmu20"].adjacency
    forward, backward = (cb.models.edge_probability(idata) > 0.5 for idata in orders.values())
    assert (forward.sum(), (forward & reference).sum()) == (9, 8)
    assert (backward.sum(), (backward & reference).sum()) == (6, 0)
    for health in map(cb.models.diagnostics, orders.values()):
        assert health.divergences == (0, 0, 0, 0)
        assert health.r_hat < 1.01


def test_fixed_orders_tie_and_one_cell_is_hard_to_leave_out(orders):
    result = cb.models.compare(orders)
    assert result.preferred is None
    assert result.difference < result.se
    assert result.se == pytest.approx(3.0, abs=0.6)
    # Its Pareto k is near 0.8, but that estimate is too noisy to test: 0.45 to 1.1 over seeds.
    assert np.argmin(result.loo["consensus"].elpd_i.to_numpy()) == 748


def test_loo_reports_a_high_pareto_k(cells):
    spoilt = cells[["pka", "erk"]].head(60).copy()
    spoilt.iloc[7] += [15, -15]
    idata = cb.models.fit(cb.models.pair(spoilt, "pka", "erk"), random_seed=1)
    with pytest.warns(ModelWarning, match="Pareto k exceeds 0.70 in .* at position 7\\."):
        cb.models.loo(idata)


def test_without_the_jacobian_a_mild_penalty_leaves_six_two_cycles(cells):
    idata = cb.models.fit(cb.models.notears(cells, 100, jacobian=False), chains=2, random_seed=1)
    found = cb.models.chain_graphs(idata, cells)
    assert found.agree
    assert found.table["two_cycles"].tolist() == [6, 6]
    assert found.table["h"].to_numpy() == pytest.approx(0.857, abs=0.01)
    assert found.table["log_score"].isna().all()
    assert "raf <-> mek" in repr(found)
    with pytest.raises(UnavailableError, match="jacobian=True"):
        cb.models.loo(idata)


@pytest.mark.parametrize(
    "options", [{"penalty": 100}, {"penalty": 1e5, "jacobian": False}], ids=str
)
def test_acyclic_chains_disagree_and_are_not_pooled(cells, options):
    with pytest.warns(ConvergenceWarning, match="chain_graphs"):
        idata = cb.models.fit(cb.models.notears(cells, **options), **SHORT)
    found = cb.models.chain_graphs(idata, cells)
    assert not found.agree
    assert len(set(found.graphs)) > 1
    assert found.table["h"].median() < 0.005
    # Under the mild penalty, a chain now and then keeps one faint two-cycle.
    dags = [graph for graph in found.graphs if graph.is_dag]
    table = found.table[[graph.is_dag for graph in found.graphs]]
    assert table["log_score"].tolist() == [cb.log_score(cells, dag) for dag in dags]
    same_class = table["class"] == table["class"].iloc[0]
    assert same_class.tolist() == [dags[0].is_equivalent(dag) for dag in dags]
    for pooling in (cb.models.edge_probability, cb.models.loo):
        with pytest.raises(UnavailableError, match="disagree"):
            pooling(idata)


@pytest.mark.filterwarnings("ignore::causalbayes.errors.ConvergenceWarning")
def test_a_shared_sigma_follows_the_variances(cells):
    shares = []  # Single chains range from 0.3 to 0.9, so it takes many. Chance gives 0.5.
    for factor in (1.0, -1.0):  # The second run turns the order of the variances upside down.
        data = cells / cells.std() * cells.std() ** factor
        idata = cb.models.fit(cb.models.notears(data, shared_sigma=True), chains=12, **SHORT)
        shares.append(cb.models.chain_graphs(idata, data).table["rising"].mean())
    assert min(shares) > 0.5
    assert np.mean(shares) > 0.62


@pytest.mark.filterwarnings("ignore::causalbayes.errors.ConvergenceWarning")
@pytest.mark.parametrize("start", [ORDER, ORDER[::-1]])
def test_chains_keep_the_order_that_they_start_in(cells, start):
    idata = cb.models.fit(cb.models.notears(cells, start=start), chains=2, **SHORT)
    for graph in cb.models.chain_graphs(idata, cells).graphs:
        assert len(graph.directed_edges) >= 6
        # This slope, about 0.1, is faint enough for a chain to pass through zero.
        firm = [edge for edge in graph.directed_edges if set(edge) != {"plc", "pip3"}]
        assert all(start.index(a) < start.index(b) for a, b in firm)
