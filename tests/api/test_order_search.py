from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import causalbayes as cb
from causalbayes.engines.mcmc.problem import Problem, Scorers, as_packed
from causalbayes.errors import InputError
from causalbayes.kernels.sampler.additions import addition_gains
from causalbayes.kernels.sampler.search import weigh_dag
from causalbayes.mechanisms.prior import structure_prior

pytestmark = pytest.mark.filterwarnings("ignore::causalbayes.errors.ModelWarning")


def log_weight(study, dag, **options):
    prior = structure_prior(study.variables, **options)
    sets = [np.flatnonzero(column)[None] for column in dag.matrix.T]
    return cb.log_score(study, dag) + sum(prior.set_log_weights(*s)[0] for s in enumerate(sets))


@given(st.integers(0, 1000), st.sampled_from([None, 1, 2]), st.sampled_from([0, 3]))
@example(1000, 2, 3)  # Two parents of x1 help only together.
@example(20, 2, 3)  # The best DAG needs offsets, and the best DAG without them does not.
@example(18, 1, 3)
def test_finds_the_best_dag_of_a_small_problem(seed, cap, interventions):
    sim = cb.datasets.simulate(6, degree=3, rows=80, interventions=interventions, random_seed=seed)
    study = sim.study()
    found = cb.order_search(study, max_parents=cap, kicks=200)
    best = cb.discover(study, method="exact", max_parents=cap).best_dag()
    assert found.score == pytest.approx(log_weight(study, found.dag, max_parents=cap))
    assert found.score > log_weight(study, best, max_parents=cap) - 0.5
    place = [found.order.index(name) for name in study.variables]
    assert all(place[cause] < place[effect] for cause, effect in np.argwhere(found.dag.matrix))


def test_recovers_a_large_graph():
    sim = cb.datasets.simulate(80, degree=4, rows=2000, random_seed=3)
    found = cb.order_search(sim.study())
    assert found.score >= log_weight(sim.study(), sim.graph) - 1e-6
    assert cb.metrics.shd(found.graph, sim.graph, essential=True) <= 4


def test_a_mask_and_a_treatment_direct_a_pair():
    pair = cb.Graph.from_edges([("x", "y")])
    sim = cb.datasets.simulate(pair, interventions={"set": "y"}, random_seed=1)
    data = sim.data[["x", "y"]]
    assert cb.order_search(sim.study()).graph == pair
    assert cb.order_search(cb.Study.from_mask(data, sim.mask)).graph == pair
    assert cb.order_search(data[:200]).graph.matrix.sum() == 2


@given(st.integers(0, 1000))
def test_obeys_knowledge_that_contradicts_the_data(seed):
    sim = cb.datasets.simulate(8, degree=4, random_seed=seed)
    names = sim.graph.variables
    edges = [(names[cause], names[effect]) for cause, effect in np.argwhere(sim.graph.matrix)]
    knowledge = cb.Knowledge(required=[edge[::-1] for edge in edges[::3]], forbidden=edges[1::3])
    found = cb.order_search(sim.study(), knowledge=knowledge, random_seed=seed)
    assert found.dag.is_dag
    assert np.isfinite(log_weight(sim.study(), found.dag, knowledge=knowledge))


def test_takes_categories_and_tables():
    rng = np.random.default_rng(0)
    a, b = rng.random((2, 500)) < 0.5
    data = pd.DataFrame({"a": a, "b": b, "c": (a | b) ^ (rng.random(500) < 0.05)}).astype(
        "category"
    )
    assert cb.order_search(data).graph == cb.Graph.from_edges(
        [("a", "c"), ("b", "c")], data.columns
    )
    table = cb.ScoreTable({"a": {("b", "c"): 1.0, (): 0.0}, "b": {("c",): 0.0}, "c": {(): 0.5}})
    found = cb.order_search(table)
    assert (found.order, found.score) == (("c", "b", "a"), 1.5)


def test_a_target_outlives_the_call_that_made_it_and_a_memo_changes_nothing():
    study = cb.datasets.simulate(5, interventions=2, rows=30, random_seed=1).study()
    bound, prior = cb.BGe().bind(study), structure_prior(study.variables)
    scorers, dag = Scorers(Problem.of_score(bound, prior)), [(), (0,), (0, 1), (), (1, 2, 3)]
    first, again = (weigh_dag(scorers.addresses, as_packed(dag)) for _ in range(2))
    sizes = prior.size_log_weights[list(map(len, dag))].sum()
    scores = [sum(map(bound.component(k).log_score, range(5), dag)) for k in range(len(first))]
    np.testing.assert_allclose(first, sizes + np.array(scores))
    assert np.array_equal(first, again)


@pytest.mark.parametrize("treatments", [0, 2])
def test_estimates_of_dropping_a_parent_and_the_surrogate_follow_the_score(treatments):
    sim = cb.datasets.simulate(6, degree=3, interventions=treatments, kind="shift", random_seed=2)
    prior = structure_prior(sim.study().variables)
    problem = Problem.of_score(cb.BGe().bind(sim.study()), prior)
    score, scorers = problem.scores[0], Scorers(problem)
    dag = [tuple(np.flatnonzero(column).tolist()) for column in sim.graph.matrix.T]
    rough = replace(score, model=score.surrogate(score.model, dag)) if treatments else score
    gains = addition_gains(scorers.addresses[0], as_packed(dag))
    for parent, child in np.argwhere(sim.graph.matrix):
        sets = dag[child], tuple(set(dag[child]) - {parent})
        odds = np.diff(prior.size_log_weights[list(map(len, sets))])
        exact, held = (np.diff([s.log_score(child, p) for p in sets]) for s in (score, rough))
        assert gains[child, parent] == pytest.approx(held + odds + 2 * bool(treatments), abs=0.01)
        assert held - 0.1 < exact < 0  # Free states can only make up for some of the loss.


def test_result_displays_names_as_text_and_checks_kicks():
    data = cb.datasets.simulate(cb.Graph.from_edges([("<b>", "y")]), random_seed=1).study()
    assert "&lt;b&gt;" in cb.order_search(data)._repr_html_()
    with pytest.raises(InputError, match="kicks"):
        cb.order_search(data, kicks=-1)
