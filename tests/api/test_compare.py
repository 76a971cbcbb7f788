import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy.special import softmax

import causalbayes as cb
from causalbayes.errors import DataError, InputError, TooLargeError

pytestmark = pytest.mark.filterwarnings("ignore::causalbayes.errors.ModelWarning")

CHAIN = cb.Graph.from_edges([("a", "b"), ("b", "c")])
KINDS = {
    "shift": cb.Shift("b"),
    "soft": cb.Soft("b"),
    "perfect": cb.Perfect("b"),
    "activity": cb.Activity("b"),
    "blocked": cb.Activity("b", blocked=True),
}


def simulate(kind, **options):
    return cb.datasets.simulate(CHAIN, interventions={"drug": kind}, random_seed=2, **options)


def rivals(study):
    return {name: study.with_interventions({"drug": kind}) for name, kind in KINDS.items()}


@pytest.mark.parametrize("truth", KINDS)
def test_the_true_kind_wins_among_rivals_and_in_a_search(truth):
    # A knockout of the root settles the arrows, without which some kinds mimic others.
    done = {"drug": KINDS[truth], "knockout": cb.Perfect("a")}
    study = cb.datasets.simulate(CHAIN, rows=500, interventions=done, random_seed=2).study()
    named = {k: study.with_interventions(done | {"drug": kind}) for k, kind in KINDS.items()}
    assert cb.compare_interventions(named).weights[truth] > 0.8
    kinds = cb.compare_interventions(study).kinds.set_index("condition")
    assert kinds.loc["drug", truth] > 0.8


def test_evidence_weights_and_edges_follow_from_the_separate_fits():
    named = rivals(simulate(cb.Soft("b"), rows=8).study())
    result = cb.compare_interventions(named)
    fits = [cb.discover(study, model="dag") for study in named.values()]
    evidence = [fit.log_evidence for fit in fits]
    np.testing.assert_allclose(result.log_evidence[list(named)], evidence)
    np.testing.assert_allclose(result.weights[list(named)], softmax(evidence))
    mean = np.average([fit.edge_probability for fit in fits], axis=0, weights=softmax(evidence))
    np.testing.assert_allclose(result.edge_probability, mean, atol=1e-12)
    assert result.weights.is_monotonic_decreasing


def test_a_search_agrees_with_fitting_every_description():
    done = {"one": cb.Activity("a"), "two": cb.Shift("c")}
    study = cb.datasets.simulate(CHAIN, rows=25, interventions=done, random_seed=1).study()
    forms = {t: [t, cb.Activity(t), cb.Activity(t, blocked=True)] for t in "ac"}
    joint, graphs = [], []
    for one, two in itertools.product(forms["a"], forms["c"]):
        rival = study.with_interventions({"one": one, "two": two})
        active = rival.design.targets(cb.Activity).any(axis=0)
        ranked = cb.rank_dags(rival)
        graphs.append([graph.matrix for graph in ranked.graph])
        held = np.array(graphs[-1])[:, active].any(axis=2).all(axis=1)
        prior = 4.0 ** (2 - active.sum())
        joint.append(
            prior * np.exp(cb.discover(rival, model="dag").log_evidence) * ranked.probability * held
        )
    weights = np.array(joint) / np.sum(joint)
    result = cb.compare_interventions(study)
    np.testing.assert_allclose(result.edge_probability, np.tensordot(weights, graphs), atol=0.02)
    expected = weights.reshape(3, -1).sum(axis=1)[1:]
    np.testing.assert_allclose(result.kinds.loc[0, ["activity", "blocked"]], expected, atol=0.02)


@pytest.mark.parametrize("categorical", [False, True])
def test_a_search_reads_neither_activity_nor_a_direction_into_a_dud(categorical):
    pair = cb.Graph.from_edges([("x", "y")])
    data = cb.datasets.simulate(pair, rows=2000, random_seed=0).data[["x", "y"]]
    study = cb.Study(data > 0 if categorical else data, np.arange(2000) % 2, {1: "y"})
    result = cb.compare_interventions(study)
    assert result.kinds.no_effect.item() > 0.8
    assert result.edge_probability.loc["x", "y"] == pytest.approx(0.5, abs=0.1)


def test_rivals_with_other_conditions_share_a_scale_in_any_order():
    sim = simulate(cb.Perfect("b"), strength=20)
    values = sim.data.drop(columns="condition")
    named = {
        "pooled": cb.Study(values.iloc[::-1, ::-1]),
        "mask": cb.Study.from_mask(values, sim.mask),
        "bare": sim.study(),
    }
    result = cb.compare_interventions(named)
    scales = [
        dict(zip(fit.variables, fit.bound.statistics.scale, strict=True))
        for fit in result.posteriors.values()
    ]
    assert scales[0] == scales[1] == scales[2]
    assert result.weights["pooled"] < 1e-6
    assert result.edge_probability.sel(cause="a", effect="b") > 0.95
    with ThreadPoolExecutor(2) as pool:
        again = cb.compare_interventions(dict(reversed(named.items())), executor=pool)
    np.testing.assert_allclose(again.table, result.table)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: data.iloc[1:], "number 400 and 399"),
        (lambda data: data.drop(columns="c"), "only one has 'c'"),
        (lambda data: data.assign(b=data.b * 2), "other values of 'b'"),
        (lambda data: data.assign(c=data.c.to_numpy()[::-1]), "other values of .*'c'"),
    ],
)
def test_other_rows_are_refused(spoil, message):
    sim = simulate(cb.Shift("b"))
    other = cb.Study(spoil(sim.data), "condition", sim.targets)
    with pytest.raises(DataError, match=message):
        cb.compare_interventions({"one": sim.study(), "other": other})


def test_bad_arguments_are_named():
    sim = simulate(cb.Shift("b"))
    with pytest.raises(InputError, match="at least two"):
        cb.compare_interventions({"one": sim.study()})
    with pytest.raises(TypeError, match=r"studies\['raw'\]"):
        cb.compare_interventions({"one": sim.study(), "raw": sim.data})
    with pytest.raises(InputError, match="name targets"):
        cb.compare_interventions(cb.Study(sim.data, "condition"))
    with pytest.raises(TooLargeError, match="at most 30 targets"):
        cb.compare_interventions(cb.datasets.simulate(3, rows=5, interventions=31).study())
    with pytest.raises(TooLargeError, match="exact evidence"):
        cb.compare_interventions(cb.datasets.simulate(40, interventions=1).study())


def test_the_likeliest_fit_passes_its_findings_on():
    result = cb.compare_interventions(rivals(simulate(cb.Shift("b"), noise="skewed").study()))
    best = result.posteriors[result.best]
    assert best.findings == result.findings != ()
    assert result.cautions[0] in cb.causal_effect(best, "a", "b", random_seed=1).attrs["caution"]
