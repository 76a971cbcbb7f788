import json
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from reference import dag_log_scores, prior_log_weights
from scipy.special import logsumexp, softmax
from scipy.stats import chisquare

import causalbayes as cb
from causalbayes.errors import InputError, ModelWarning, TooLargeError
from causalbayes.graphs.enumeration import dag_matrices

pytestmark = pytest.mark.filterwarnings("ignore::causalbayes.errors.ModelWarning")

ORACLES = Path(__file__).parents[1] / "oracles"
PRIORS = ["sparse", "fair", "uniform", "order"]
KNOWLEDGE = cb.Knowledge(
    required=[("x1", "x2")],
    forbidden=[("x0", "x1")],
    tiers=[["x0"], ["x2"]],
    beliefs={("x0", "x2"): 0.2, ("x1", "x0"): 0.9},
)


@cache
def small_study(size, design):
    treatments = 0 if design == "plain" else 2
    sim = cb.datasets.simulate(size, rows=12, interventions=treatments, random_seed=size)
    if design == "mask":
        return cb.Study.from_mask(sim.data.drop(columns="condition"), sim.mask)
    return sim.study()


@cache
def every_dag(size, design):
    """Every DAG's log score under each value of tau, the prior of tau included."""
    bound = cb.BGe().bind(small_study(size, design))
    return np.array(
        [
            weight + dag_log_scores(size, bound.component(index).log_score)[1]
            for index, weight in enumerate(bound.log_priors)
        ]
    )


@cache
def every_prior(size, prior, cap):
    dags = dag_matrices(size)
    if cap is None:
        return prior_log_weights(dags, prior)
    return np.where(dags.sum(axis=1).max(axis=1) <= cap, every_prior(size, prior, None), -np.inf)


def with_knowledge(dags, log_priors):
    obeys = dags[:, 1, 2] & ~dags[:, 0, 1] & ~dags[:, 2, 0]
    odds = dags[:, 0, 2] * np.log(0.2 / 0.8) + dags[:, 1, 0] * np.log(0.9 / 0.1)
    return np.where(obeys, log_priors + odds, -np.inf)


def codes(dags):
    return dags.reshape(len(dags), -1) @ (1 << np.arange(dags[0].size))


def assert_draws_follow(post, dags, probability, count=4000):
    order = np.argsort(codes(dags))
    drawn = codes(post.sample_graphs(count, random_seed=0).to_numpy())
    index = order[codes(dags)[order].searchsorted(drawn)]
    np.testing.assert_array_equal(codes(dags)[index], drawn)
    assert probability[index].min() > 0
    # Neighbouring DAGs are pooled until each cell expects enough draws.
    expected = count * probability
    cell = np.unique((expected.cumsum() - expected / 2) // 40, return_inverse=True)[1]
    seen, due = np.bincount(cell[index], minlength=cell[-1] + 1), np.bincount(cell, expected)
    if (due > 5).sum() > 1:
        assert chisquare(seen[due > 5], due[due > 5], sum_check=False).pvalue > 1e-4


@pytest.mark.parametrize("prior", PRIORS)
@pytest.mark.parametrize(
    ("size", "design", "informed", "cap"),
    [
        *((size, "plain", False, None) for size in (1, 2, 3, 4, 5)),
        (2, "mask", False, None),
        (3, "mask", True, 1),
        (4, "plain", False, 0),
        (4, "plain", True, None),
        (5, "mask", False, 2),
        (5, "mask", True, None),
        (4, "labels", False, None),
        (4, "labels", True, 2),
    ],
)
def test_discover_matches_enumeration(size, design, informed, cap, prior):
    dags, log_priors = dag_matrices(size), every_prior(size, prior, cap)
    if informed:
        log_priors = with_knowledge(dags, log_priors)
    by_tau = every_dag(size, design)
    logs = logsumexp(by_tau, axis=0) + log_priors
    post = cb.discover(
        small_study(size, design),
        model="dag",
        prior=prior,
        max_parents=cap,
        knowledge=KNOWLEDGE if informed else None,
    )
    # Minor values of tau are summed over the likely parent sets only.
    tolerance = 1e-4 if design == "labels" else 1e-10
    edges = np.tensordot(softmax(logs), dags, 1)
    np.testing.assert_allclose(post.edge_probability, edges, atol=tolerance, rtol=0)
    evidence = logsumexp(logs) - logsumexp(log_priors)
    assert post.log_evidence == pytest.approx(evidence, abs=tolerance)
    assert_draws_follow(post, dags, softmax(logs))

    # The best DAG does not count orders.
    once = every_prior(size, "fair" if prior == "order" else prior, cap)
    weights = by_tau[logsumexp(by_tau + log_priors, axis=1).argmax()]
    weights = weights + (with_knowledge(dags, once) if informed else once)
    best = (dags == post.best_dag().matrix).all(axis=(1, 2))
    assert weights[best].item() == pytest.approx(weights.max(), abs=1e-9)


@pytest.mark.parametrize("prior", PRIORS)
@pytest.mark.parametrize(("design", "informed"), [("plain", False), ("labels", True)])
def test_rank_dags_matches_enumeration(design, informed, prior):
    dags, log_priors = dag_matrices(4), every_prior(4, prior, None)
    if informed:
        log_priors = with_knowledge(dags, log_priors)
    scores, study = logsumexp(every_dag(4, design), axis=0), small_study(4, design)
    table = cb.rank_dags(study, prior=prior, knowledge=KNOWLEDGE if informed else None)
    row = pd.Index(codes(dags)).get_indexer(codes(np.array([g.matrix for g in table["graph"]])))
    assert sorted(row) == np.flatnonzero(np.isfinite(log_priors)).tolist()
    np.testing.assert_allclose(table["log_score"], scores[row], rtol=1e-12)
    np.testing.assert_allclose(table["probability"], softmax(scores + log_priors)[row], rtol=1e-9)
    assert (np.diff(np.log(table["probability"])) < 1e-6).all()
    assert table["log_score"][0] == pytest.approx(cb.log_score(study, table["graph"][0]))


@pytest.mark.parametrize("prior", ["uniform", "order"])
@pytest.mark.parametrize("weights", ["unif", "fair"])
def test_a_table_matches_aps(weights, prior):
    oracle = np.load(ORACLES / "exact" / "p8.npz")
    table = cb.ScoreTable(
        {
            str(child): [
                ([str(node) for node in range(8) if mask >> node & 1], weight)
                for mask, weight in zip(masks, oracle[f"log_weights_{weights}"][child], strict=True)
            ]
            for child, masks in enumerate(oracle["parent_masks"].tolist())
        }
    )
    post = cb.discover(table, prior=prior)
    key = f"{'ordermodular' if prior == 'order' else 'modular'}_{weights}"
    np.testing.assert_allclose(post.edge_probability, oracle[f"edges_{key}"], atol=1e-10, rtol=0)
    assert post.log_evidence == pytest.approx(oracle[f"logZ_{key}"], abs=1e-9)


@cache
def sachs_recipe():
    """The source's preparation: four decimals, on the scale of the unperturbed cells."""
    sachs = cb.datasets.sachs()
    condition, values = sachs.data["condition"], sachs.data.drop(columns="condition").round(4)
    z = (values - values.groupby(condition).transform("mean")) / values[:853].std(ddof=0)
    return sachs, z, json.loads((ORACLES / "sachs_recipe.json").read_text())


@pytest.mark.parametrize(
    ("name", "rows", "kinds"),
    [
        ("853 unperturbed cells", 853, ()),
        ("7466 cells, no targets", 7466, ()),
        ("7466 cells, activators as do()", 7466, ("activator",)),
        ("7466 cells, all 7 reagents as do()", 7466, ("activator", "inhibitor")),
    ],
)
def test_the_recipe_on_sachs(name, rows, kinds):
    sachs, z, oracle = sachs_recipe()
    targets = {key: target for key, target in sachs.targets.items() if sachs.kinds[key] in kinds}
    mask = pd.DataFrame({node: sachs.data["condition"].map(targets) == node for node in z})
    study = cb.Study.from_mask(z[:rows], mask[:rows])
    post = cb.discover(study, score=cb.BGe(standardize=False), prior="order", max_parents=3)
    assert list(post.variables) == oracle["variables"]
    expected = oracle["edge_posteriors"][name]
    np.testing.assert_allclose(post.edge_probability, expected, atol=1e-8, rtol=0)


def test_the_25_dags_of_the_pkc_triangle():
    _, z, oracle = sachs_recipe()
    triple, names = oracle["triple"], oracle["triple"]["nodes"]
    table = cb.rank_dags(z[names][:853], score=cb.BGe(standardize=False), prior="uniform")
    graphs = [
        cb.Graph.from_edges([(names[k], names[j]) for j in range(3) for k in sets[j]], names)
        for sets in triple["parents"]
    ]
    found = table.iloc[[table["graph"].tolist().index(graph) for graph in graphs]]
    np.testing.assert_allclose(found["log_score"], triple["log_scores"], atol=1e-8, rtol=0)
    assert pd.factorize(found["class"])[0].tolist() == triple["classes"]
    assert set(table["graph"][0].parents("pkc")) == {"p38", "jnk"}
    assert table["probability"][0] == pytest.approx(0.43, abs=0.005)


def test_a_cap_is_reported_only_when_it_binds():
    star = cb.Graph.from_edges([(cause, "hub") for cause in "abc"])
    study = cb.datasets.simulate(star, random_seed=0).study()
    with pytest.warns(ModelWarning, match="cap of 2 parents binds for .*'hub'"):
        cb.discover(study, max_parents=2)
    assert cb.discover(study, max_parents=3).cautions == ()


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"prior": "flat"}, InputError, "prior='flat' is not known"),
        ({"max_parents": -1}, InputError, "max_parents must be at least 0"),
        ({"max_parents": 1.5}, TypeError, "max_parents must be a whole number"),
        ({"threads": 0}, InputError, "threads"),
        ({"knowledge": [("x0", "x1")]}, TypeError, "knowledge must be a Knowledge"),
        ({"knowledge": KNOWLEDGE, "max_parents": 0}, InputError, "'x2' has 1 required parent"),
    ],
)
def test_bad_options_are_named(options, error, message):
    with pytest.raises(error, match=message):
        cb.discover(small_study(3, "plain"), **options)


def test_too_many_variables_are_refused():
    values = np.random.default_rng(0).normal(size=(44, 17_000))
    with pytest.raises(TooLargeError, match="17,000"):
        cb.discover(values)
    with pytest.raises(TooLargeError, match=r"at most 26 variables.*mcmc"):
        cb.discover(values[:, :27], method="exact")
    with pytest.raises(TooLargeError, match="at most 5 variables"):
        cb.rank_dags(values[:, :6])
