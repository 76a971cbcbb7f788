"""What every model owes its users on every engine: invariances, and the answers to known cases.

A test says what it `needs`, and runs on each pairing that has it.
"""

from dataclasses import replace
from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from toy import LeastSquares

import causalbayes as cb
from causalbayes.engines.exact import listing
from causalbayes.mechanisms.prior import structure_prior

pytestmark = pytest.mark.filterwarnings("ignore::causalbayes.errors.ModelWarning")

# How far two of an engine's answers to one problem may lie apart, and what it can do.
ENGINES = {
    "exact": (1e-8, {"posterior", "beliefs", "bayes"}),
    "grown": (2e-3, {"posterior", "beliefs", "bayes"}),
    "mcmc": (0.06, {"posterior", "beliefs", "bayes"}),
    "general": (0.15, {"posterior", "beliefs", "bayes", "loops"}),
    "order_search": (0.0, {"beliefs", "bayes"}),
    "gies": (0.0, set()),
}
# What each model can take. "wide" is more variables than rows.
MODELS = {
    "BGe": {"treatments", "units", "wide"},
    "BDeu": {"treatments", "wide"},
    "table": {"units"},
    "toy": {"units"},
}
PAIRINGS = [
    (model, engine)
    for model in MODELS
    for engine in ENGINES
    if (engine not in ("gies", "general") or model == "BGe")
    and (model, engine) != ("table", "grown")
]

seeds = st.integers(0, 2**32)
designs = st.sampled_from(["plain", "mask", "labels"])
few = settings(max_examples=6)


def needs(*abilities, but=None):
    chosen = [
        (m, e) for m, e in PAIRINGS if set(abilities) <= MODELS[m] | ENGINES[e][1] and e != but
    ]
    return pytest.mark.parametrize("engine", chosen, indirect=True, ids="-".join)


def as_table(data):
    """List the default score and prior of every parent set."""
    local, prior = cb.BGe().bind(cb.Study(data)).component(0), structure_prior(data.columns)
    nodes, names = range(data.shape[1]), data.columns
    sets = [list(chosen) for size in nodes for chosen in combinations(nodes, size)]
    return cb.ScoreTable({
        names[child]: {
            tuple(names[parents]): local.log_score(child, parents)
            + prior.size_log_weights[len(parents)]
            for parents in sets
            if child not in parents
        }
        for child in nodes
    })  # fmt: skip


class Engine:
    def __init__(self, model, name):
        self.model, self.name, (self.tolerance, can) = model, name, ENGINES[name]
        self.can = can | MODELS[model]

    def numbers(self, data):
        """Put a table in the form that the model takes."""
        return data > 0 if self.model == "BDeu" else data

    def fit(self, study, **options):
        study = study if isinstance(study, cb.Study) else cb.Study(self.numbers(study))
        if self.model == "table":
            study = as_table(study.data)
        if self.model == "toy":
            options["score"] = LeastSquares()
        if "posterior" not in self.can:
            return getattr(cb, self.name)(study, **options)
        if self.name == "general":
            # A hidden cause explains any pair, so the known answers hold only without one.
            hidden = options.pop("hidden_causes", False)
            known = replace(options.pop("knowledge", cb.Knowledge()), hidden_causes=hidden)
            return cb.discover(study, model="general", knowledge=known, **options)
        return cb.discover(study, method=self.name.replace("grown", "exact"), **options)

    def edges(self, study, **options):
        """Return the probabilities; from a search, with a half each way for an open direction."""
        result = self.fit(study, **options)
        if "posterior" in self.can:
            return result.edge_probability.to_pandas()
        return result.graph.adjacency.to_pandas() - result.graph.undirected / 2

    def assert_same(self, first, second):
        pd.testing.assert_frame_equal(
            first, second, check_like=True, check_exact=False, atol=self.tolerance, rtol=0
        )


@pytest.fixture(scope="module")
def engine(request):
    with pytest.MonkeyPatch.context() as patch:
        if request.param[1] == "grown":
            patch.setattr(listing, "_MOST_FAMILIES", 0)
        yield Engine(*request.param)


class Experiment:
    """A small simulation, which can be described as a study after any change of its table."""

    def __init__(self, engine, seed, design):
        design, self.numbers = design if "treatments" in engine.can else "plain", engine.numbers
        treatments = 0 if design == "plain" else 2
        sim = cb.datasets.simulate(5, rows=25, interventions=treatments, random_seed=seed)
        self.design, self.targets, self.mask = design, sim.targets, sim.mask
        self.data, self.labels = sim.data.drop(columns="condition"), sim.data["condition"]
        self.rng = np.random.default_rng(seed)

    def study(self, data=None, rename=lambda name: name):
        data = self.numbers(self.data if data is None else data).rename(columns=rename)
        if self.design == "plain":
            return cb.Study(data)
        if self.design == "mask":
            return cb.Study.from_mask(data, self.mask.rename(columns=rename))
        targets = {label: list(map(rename, names)) for label, names in self.targets.items()}
        return cb.Study(data, self.labels[data.index], targets)


@needs(but="general")
@few
@given(seed=seeds, design=designs)
def test_the_order_of_rows_does_not_matter(engine, seed, design):
    case = Experiment(engine, seed, design)
    shuffled = case.data.sample(frac=1, random_state=case.rng)
    engine.assert_same(engine.edges(case.study()), engine.edges(case.study(shuffled)))


@needs(but="general")
@few
@given(seed=seeds, design=designs, prior=st.sampled_from(["sparse", "uniform", "order"]))
def test_the_order_of_columns_does_not_matter(engine, seed, design, prior):
    case = Experiment(engine, seed, design)
    shuffled = case.data.sample(frac=1, axis=1, random_state=case.rng)
    beliefs = {("x3", "x2"): 0.8} if "beliefs" in engine.can else {}
    edges = partial(engine.edges, knowledge=cb.Knowledge(forbidden=[("x0", "x1")], beliefs=beliefs))
    edges = partial(edges, prior=prior) if "bayes" in engine.can else edges
    engine.assert_same(edges(case.study()), edges(case.study(shuffled)))


@needs(but="general")
@few
@given(
    seed=seeds,
    design=designs,
    names=st.permutations(["=1+1", "<b>", "$x_", 'a"b', "β 2", "x1", "cause", "0"]),
)
def test_names_do_not_matter(engine, seed, design, names):
    case = Experiment(engine, seed, design)
    rename = dict(zip(case.data, names, strict=False))
    expected = engine.edges(case.study()).rename(index=rename, columns=rename)
    engine.assert_same(expected, engine.edges(case.study(rename=rename.get)))


@needs("units", but="general")
@few
@given(seed=seeds, design=designs, largest=st.sampled_from([3, 160]))
def test_units_do_not_matter(engine, seed, design, largest):
    case = Experiment(engine, seed, design)
    scale = case.rng.choice([-1, 1], 5) * 10.0 ** np.linspace(-largest, largest, 5)
    rescaled = (case.data + case.rng.uniform(-1000, 1000, 5)) * scale
    engine.assert_same(engine.edges(case.study()), engine.edges(case.study(rescaled)))


@needs("loops")
@pytest.mark.parametrize("design", ["plain", "mask", "labels"])
def test_order_names_and_units_together_do_not_matter(engine, design):
    """The four tests above in two fits, for a model that is too slow for their dozens."""
    case = Experiment(engine, 0, design)
    rename = dict(zip(case.data, ["=1+1", "<b>", 'a"b', "cause", "0"], strict=True))
    changed = (case.data + 1000) * 10.0 ** np.linspace(-160, 160, 5) * [1, -1, 1, -1, 1]
    changed = changed.sample(frac=1, random_state=0).sample(frac=1, axis=1, random_state=0)
    edges = partial(engine.edges, hidden_causes=True)
    expected = edges(case.study()).rename(index=rename, columns=rename)
    engine.assert_same(expected, edges(case.study(changed, rename.get)))


@needs("posterior", but="general")
@few
@given(seed=seeds, design=designs)
def test_probabilities_are_those_of_dags(engine, seed, design):
    post = engine.fit(Experiment(engine, seed, design).study())
    edges, draws = post.edge_probability.to_numpy(), post.sample_graphs(300, random_seed=0)
    assert edges.min() >= 0
    assert (edges + edges.T).max() <= 1 + 1e-12
    assert not edges.diagonal().any()
    assert not np.linalg.matrix_power(draws.to_numpy(), 5).any()
    np.testing.assert_allclose(draws.mean("draw"), edges, atol=0.15)


def noise(rows, names, seed=0):
    return pd.DataFrame(np.random.default_rng(seed).normal(size=(rows, len(names))), columns=names)


def pair(rows, slope=1.0):
    data = noise(rows, ["x", "y"])
    data[:] = np.linalg.qr(data - data.mean())[0] * np.sqrt(rows)  # The sample slope is exact.
    return data.assign(y=data["y"] + slope * data["x"])


@needs("treatments")
def test_rows_that_set_the_effect_orient_a_pair(engine):
    data, is_set = pair(400), np.arange(400) >= 200
    data.loc[is_set, "y"] = noise(200, ["y"], 1)["y"].to_numpy()
    masked = cb.Study.from_mask(engine.numbers(data), pd.DataFrame({"y": is_set}))
    labelled = cb.Study(engine.numbers(data), np.where(is_set, "set", "control"), {"set": "y"})
    assert engine.edges(masked).loc["x", "y"] > 0.95
    assert engine.edges(labelled).loc["x", "y"] > 0.95
    pooled = engine.edges(data)
    assert pooled.loc["x", "y"] == pytest.approx(pooled.to_numpy().sum() / 2, abs=engine.tolerance)
    assert pooled.to_numpy().sum() > 0.999


@needs("treatments", "bayes")
def test_a_variable_randomised_in_every_row_has_no_parents(engine):
    data = pair(200)
    edges = engine.edges(
        cb.Study.from_mask(engine.numbers(data), pd.DataFrame({"x": np.ones(200, int)}))
    )
    assert edges.loc["x", "y"] > 0.99
    independent = engine.numbers(noise(200, ["x", "y", "z"]))
    mask = pd.DataFrame({"x": np.ones(200, bool)})
    assert engine.edges(cb.Study.from_mask(independent, mask))["x"].max() == 0
    labelled = cb.Study(independent, ["all"] * 200, {"all": cb.Perfect("x")})
    assert engine.edges(labelled)["x"].max() == 0


@needs("posterior")
def test_a_gaussian_pair_is_not_identifiable(engine):
    table = engine.fit(pair(200)).edges()
    np.testing.assert_allclose(table["probability"], [0.5, 0.5], atol=engine.tolerance)
    assert not table["identifiable"].any()


@needs()
def test_a_forbidden_arrow_leaves_its_reverse(engine):
    edges = engine.edges(pair(200), knowledge=cb.Knowledge(forbidden=[("x", "y")]))
    assert edges.loc["x", "y"] == 0
    assert edges.loc["y", "x"] > 0.99


@needs()
def test_a_required_arrow_joins_independent_columns(engine):
    edges = engine.edges(noise(500, list("xyz")), knowledge=cb.Knowledge(required=[("x", "y")]))
    assert (edges.loc["x", "y"], edges.loc["y", "x"]) == (1, 0)


@needs("beliefs")
def test_a_belief_wins_on_few_rows_and_loses_on_many(engine):
    doubt = cb.Knowledge(beliefs={("x", "y"): 0.01, ("y", "x"): 0.01})
    assert engine.edges(pair(20, 0.3), knowledge=doubt).to_numpy().sum() < 0.1
    assert engine.edges(pair(2000, 0.3), knowledge=doubt).to_numpy().sum() > 0.99


@needs("posterior", "wide")
def test_five_rows_of_noise_give_no_confident_edge(engine):
    assert engine.edges(noise(5, list("abcdefghijk"))).to_numpy().max() < 0.6


@needs("treatments", "bayes", but="general")  # It takes at most 500 conditions.
def test_one_row_conditions_of_noise_give_no_confident_edge(engine):
    labels = ["control"] * 100 + [f"t{number}" for number in range(500)]
    targets = {label: "abcd"[number % 4] for number, label in enumerate(labels[100:])}
    edges = engine.edges(
        cb.Study(engine.numbers(noise(600, list("abcd"))), labels, targets)
    ).to_numpy()
    assert (edges + edges.T).max() < 0.5


@needs()
def test_all_six_parents_are_found(engine):
    # A table over six parents has 64 cells to fill.
    data = noise(50_000 if engine.model == "BDeu" else 500, list("abcdefgy"))
    data["y"] += data[list("abcdef")].sum(axis=1)
    into = engine.edges(data)["y"]
    assert into[list("abcdef")].min() > 0.95
    assert into["g"] < 0.5
