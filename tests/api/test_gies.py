import itertools
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import causalbayes as cb
from causalbayes.engines.gies import search as engine
from causalbayes.errors import DataError, InputError, KnowledgeError, TooLargeError
from causalbayes.graphs.edges import find_cycle
from causalbayes.graphs.equivalence import class_members, essential_matrix

ORACLES = sorted((Path(__file__).parents[1] / "oracles/gies").glob("*.npz"))
CHAIN = cb.Graph.from_edges([("a", "b"), ("b", "c")])


def case(seed, size=6, rows=40, degree=3):
    rng = np.random.default_rng(seed)
    names = [f"x{node}" for node in range(size)]
    treatments = {
        f"t{number}": rng.choice(names, rng.integers(1, 3), replace=False).tolist()
        for number in range(seed % 3)
    }
    sim = cb.datasets.simulate(
        names, degree=degree, rows=rows, interventions=treatments, random_seed=rng
    )
    return sim.data[names], sim.mask.to_numpy()


def bic_of(data, mask, weight=1.0):
    values = np.asarray(data)

    @cache
    def local(child, parents):
        kept = values[~mask[:, child]]
        kept = kept - kept.mean(axis=0)
        left = (
            kept[:, child] - kept[:, parents] @ np.linalg.lstsq(kept[:, parents], kept[:, child])[0]
        )
        penalty = weight * np.log(len(values)) * len(parents)
        return len(kept) * np.log(left @ left / (len(kept) - 1)) + penalty

    return lambda dag: sum(local(v, tuple(np.flatnonzero(dag[:, v]))) for v in range(len(dag)))


def search_by_enumeration(data, mask, weight, knowledge):
    """GIES by its definition: try every one-edge change of every DAG in the class."""
    limits, bic = knowledge.constraints(list(data)), bic_of(data, mask, weight)

    def members(dag):
        return list(class_members(essential_matrix(dag, mask)))

    def obeying(dag):
        return [
            d
            for d in members(dag)
            if (limits.required <= d).all() and (d <= limits.permitted).all()
        ]

    def neighbours(dag, phase):
        for member, (u, v) in itertools.product(
            members(dag), np.argwhere(~np.eye(len(dag), dtype=bool))
        ):
            if (
                phase
                == {(0, 0): "insert", (1, 0): "delete", (0, 1): "turn"}[member[u, v], member[v, u]]
            ):
                moved = member.copy()
                moved[u, v], moved[v, u] = phase != "delete", False
                if (phase == "delete" or limits.permitted[u, v]) and bic(moved) < bic(dag) - 1e-8:
                    yield moved

    dag, changed = limits.required, True
    while changed:
        changed = False
        for phase in "insert", "delete", "turn":
            while True:
                ranked = sorted(neighbours(dag, phase), key=bic)
                better = next((d for d in ranked if not find_cycle(d) and obeying(d)), None)
                if better is None:
                    break
                dag, changed = better, changed or phase != "insert"
    return np.any(obeying(dag), axis=0), bic(dag)


@pytest.mark.parametrize("path", ORACLES, ids=lambda path: path.stem)
def test_graph_and_score_equal_pcalg_and_andrey(path):
    oracle = np.load(path)
    result = cb.gies(oracle["X"], oracle["mask"], lambda_value=1.0)
    np.testing.assert_array_equal(result.graph.matrix, oracle["pcalg_graph"])
    np.testing.assert_array_equal(result.graph.matrix, oracle["andrey_graph"])
    assert result.score == pytest.approx(oracle["andrey_score"], abs=1e-8)


@pytest.mark.parametrize("seed", range(48))
def test_search_equals_its_definition(seed):
    data, mask = case(seed, size=5 + seed % 2, degree=3.5)
    weight, rng = (1, 0.3)[seed % 4 == 0], np.random.default_rng(seed)
    pairs = rng.permutation(list(itertools.permutations(data, 2))).tolist()
    knowledge = (
        cb.Knowledge(required=pairs[:1], forbidden=pairs[1:6]) if seed > 23 else cb.Knowledge()
    )
    result = cb.gies(data, mask, lambda_value=weight, knowledge=knowledge)
    graph, score = search_by_enumeration(data, mask, weight, knowledge)
    np.testing.assert_array_equal(result.graph.matrix, graph)
    assert result.score == pytest.approx(score, abs=1e-8)


@given(st.integers(0, 10**6), st.booleans())
def test_order_names_and_units_do_not_matter(seed, coarse):
    data, mask = case(seed, size=12)
    data = np.sign(data + np.random.default_rng(seed).normal(size=data.shape)) if coarse else data
    rng = np.random.default_rng(seed)
    rows, columns = rng.permutation(len(data)), rng.permutation(12)
    names = dict(zip(data, map(str, rng.permutation(12)), strict=True))
    units = 10.0 ** rng.choice([-160, 0, 3, 160], 12)
    other = ((data + 1000) * units).iloc[rows, columns].rename(columns=names)
    found = cb.gies(other, mask[np.ix_(rows, columns)]).graph.subgraph(names.values())
    np.testing.assert_array_equal(found.matrix, cb.gies(data, mask).graph.matrix)


def test_a_tiny_cache_and_frequent_pauses_change_nothing(monkeypatch):
    data, _ = case(0, size=25, rows=150)
    mask = np.random.default_rng(0).random(data.shape) < np.linspace(0, 0.8, 25)
    result = cb.gies(data, mask, lambda_value=1)
    assert result.score == pytest.approx(bic_of(data, mask)(result.graph.consistent_dag().matrix))
    monkeypatch.setattr(engine, "_CACHED_ENTRIES", 0)
    monkeypatch.setattr(engine, "_CLIQUES_A_SLICE", 1)
    assert cb.gies(data, mask, lambda_value=1) == result


def test_a_huge_intervention_costs_no_digits():
    data, mask = case(1)
    data = data + 1e7 * mask * np.random.default_rng(0).normal(size=data.shape)
    result = cb.gies(data, mask)
    expected = bic_of(data, mask)(result.graph.consistent_dag().matrix)
    assert result.score == pytest.approx(expected, abs=1e-6)


def test_no_cap_on_parents():
    star = cb.Graph.from_edges([(f"p{number}", "child") for number in range(25)])
    sim = cb.datasets.simulate(star, rows=5000, random_seed=0)
    assert cb.gies(sim.study(), lambda_value=2).graph == star


@pytest.mark.parametrize("rows", [2, 3, 6])
def test_parents_that_would_fit_exactly_are_never_chosen(rows):
    result = cb.gies(np.random.default_rng(0).normal(size=(rows, 10)), lambda_value=0)
    assert result.graph.consistent_dag().matrix.sum(axis=0).max() == rows - 2
    assert np.isfinite(result.score)


def test_a_parent_that_is_a_copy_on_the_childs_rows_is_never_chosen():
    values = np.random.default_rng(0).normal(size=(60, 2))
    values[:40, 1] = 3 * values[:40, 0]
    mask = np.outer(np.arange(60) >= 40, [0, 1])
    assert cb.gies(values, mask).graph.directed_edges == [("x1", "x0")]
    with pytest.raises(KnowledgeError, match="'x1' fit it exactly"):
        cb.gies(values, mask, knowledge=cb.Knowledge(required=[("x0", "x1")]))


def test_a_hidden_cause_of_everything():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(20_000, 1)) + rng.normal(size=(20_000, 23))
    assert len(cb.gies(values[:, :12]).graph.undirected_edges) == 66
    with pytest.raises(TooLargeError, match="lambda_value"):
        cb.gies(values, lambda_value=0)


def test_knowledge_directs_edges_and_meeks_rules_follow():
    study = cb.datasets.simulate(CHAIN, random_seed=1).study()
    assert cb.gies(study).graph == CHAIN.essential_graph()
    for statements in {"tiers": [["a"], ["b"]]}, {"forbidden": [("b", "a")]}:
        assert cb.gies(study, knowledge=cb.Knowledge(**statements)).graph == CHAIN
    assert str(cb.gies(study, knowledge=cb.Knowledge(allowed=[("c", "a")])).graph) == "a - c"
    required = cb.Knowledge(required=[("c", "a")])
    assert str(cb.gies(study, lambda_value=1e308, knowledge=required).graph) == "c -> a"


def test_extreme_sizes_and_penalties():
    data, mask = case(1)
    assert cb.gies(data[["x0"]]).score == pytest.approx(80 * np.log(data["x0"].var()))
    empty = bic_of(data, mask)(np.zeros((6, 6)))
    assert cb.gies(data, mask, lambda_value=1e308).score == pytest.approx(empty)


def test_ways_to_give_the_interventions():
    sim = cb.datasets.simulate(CHAIN, interventions={"set": "c"}, random_seed=1)
    data = sim.data[["a", "b", "c"]]
    expected = cb.gies(sim.study(declared=True))
    assert (str(expected.graph), expected.targets) == ("b -> c, a - b", (("c",),))
    for mask in sim.mask, sim.mask[["c"]][::-1], sim.mask.to_numpy(int).tolist():
        assert cb.gies(data, mask) == expected
    assert cb.gies(data.to_numpy().tolist(), sim.mask.to_numpy()).score == pytest.approx(
        expected.score
    )
    assert "Read as perfect interventions: 'c'" in repr(cb.gies(sim.study()))
    assert cb.metrics.shd(expected, CHAIN, targets=sim.targets) == 0


def test_incomplete_rows():
    data, mask = case(1)
    holed = data.copy()
    holed.loc[0, "x2"] = np.nan
    with pytest.raises(DataError, match=r"'x2'.*row 0"):
        cb.gies(holed, mask)
    assert cb.gies(holed, mask, missing="drop") == cb.gies(data[1:], mask[1:])


FRAME = pd.DataFrame(np.random.default_rng(0).normal(size=(6, 3)), columns=["a", "b", "c"])
LABELLED = FRAME.assign(condition=list("uuuvvv"))


def setting_a(rows):
    return np.outer(np.arange(6) < rows, [1, 0, 0])


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"data": FRAME[:1]}, DataError, "at least two"),
        ({"data": np.ones(4)}, DataError, "2-D"),
        ({"data": [[1, 2], [3]]}, DataError, "2-D"),
        ({"data": FRAME.assign(d=1.0)}, DataError, "'d' is constant"),
        ({"data": FRAME.assign(d=np.inf)}, DataError, "'d'"),
        ({"data": FRAME.assign(d=2 * FRAME.a, e=1 - FRAME.b)}, DataError, "'a', 'd'.*'b', 'e'"),
        ({"data": FRAME.assign(d=FRAME.a + FRAME.b)}, DataError, "linear"),
        ({"data": FRAME.gt(0).astype("category")}, DataError, "categorical"),
        ({"interventions": np.zeros((6, 2))}, DataError, "shape"),
        ({"interventions": 2 * setting_a(1)}, DataError, "holds 2"),
        ({"interventions": setting_a(5)}, DataError, "'a' has 1 row"),
        ({"interventions": setting_a(6)}, DataError, "'a' has 0 rows"),
        (
            {"data": FRAME.assign(a=[1, 2, 3, 4, 0, 0]), "interventions": setting_a(4)},
            DataError,
            "one value",
        ),
        ({"interventions": {"drug": "a"}}, TypeError, "Study"),
        ({"lambda_value": -1}, InputError, "lambda_value"),
        ({"lambda_value": np.nan}, InputError, "lambda_value"),
        ({"lambda_value": np.inf}, InputError, "lambda_value"),
        ({"knowledge": {"required": []}}, TypeError, "Knowledge"),
        ({"knowledge": cb.Knowledge(required=[("a", "z")])}, InputError, "'z'"),
        ({"knowledge": cb.Knowledge(beliefs={("a", "b"): 0.9})}, InputError, "beliefs"),
        ({"data": cb.Study(FRAME), "interventions": setting_a(1)}, InputError, "its own"),
        ({"data": cb.Study(FRAME, covariates="c")}, InputError, "covariates 'c'"),
    ],
)
def test_bad_input(arguments, error, message):
    with pytest.raises(error, match=message):
        cb.gies(**{"data": FRAME} | arguments)


@pytest.mark.parametrize("kind", [cb.Shift("a"), cb.Soft("a"), cb.Activity("a"), cb.Unknown()])
def test_other_kinds_of_intervention_are_refused(kind):
    with pytest.raises(InputError, match=f"'v' is declared as {type(kind).__name__}"):
        cb.gies(cb.Study(LABELLED, "condition", {"v": [cb.Perfect("b"), kind]}))


def test_no_heavy_library_is_loaded():
    script = (
        "import sys, causalbayes as cb; cb.gies([[1, 2], [2, 1], [4, 4]]); "
        "assert not {'pymc', 'arviz', 'matplotlib', 'andrey'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_errors_name_the_arguments_of_gies():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(5, 2)), columns=["x", "y"])
    unset = data > 9
    for mask in (unset[:2], unset.to_numpy()[:2], unset + 2, unset.assign(z=False)):
        with pytest.raises(ValueError, match="mask of interventions"):
            cb.gies(data, mask)
    with pytest.raises(ValueError, match="holds 'False'"):
        cb.gies(data, unset.to_numpy().astype(str))
    with pytest.raises(ValueError, match=r"belong to cb\.Study"):
        cb.gies(pd.DataFrame({"row": range(20), "x": np.sin(np.arange(20))}))
    with pytest.raises(ValueError, match="'batch' is categorical"):
        cb.gies(data.assign(batch=list("uvuvu")))


def test_a_long_search_keeps_returning_to_python_so_that_ctrl_c_works(monkeypatch):
    rng, advance, statuses = np.random.default_rng(0), engine.advance, []

    def until_paused(*arguments):
        if engine.PAUSED in statuses:
            raise KeyboardInterrupt
        steps, status = advance(*arguments)
        statuses.append(status)
        return steps, status

    monkeypatch.setattr(engine, "advance", until_paused)
    with pytest.raises(KeyboardInterrupt):
        cb.gies(rng.normal(size=(20_000, 24)) + rng.normal(size=(20_000, 1)))
