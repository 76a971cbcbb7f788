"""What every engine owes its users: invariances, and the right answer on small known cases."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import causalbayes as cb
from causalbayes.engines.exact import listing

pytestmark = pytest.mark.filterwarnings("ignore::causalbayes.errors.ModelWarning")

# Each engine's method, and how far two of its answers to one problem may lie apart.
ENGINES = {"exact": ("exact", 1e-8), "grown": ("exact", 2e-3), "mcmc": ("mcmc", 0.06)}

seeds = st.integers(0, 2**32)
designs = st.sampled_from(["plain", "mask", "labels"])
few = settings(max_examples=6)


class Engine:
    def __init__(self, method, tolerance):
        self.fit, self.tolerance = partial(cb.discover, method=method, random_seed=0), tolerance

    def edges(self, study, **options):
        return self.fit(study, **options).edge_probability.to_pandas()

    def assert_same(self, first, second):
        pd.testing.assert_frame_equal(
            first, second, check_like=True, check_exact=False, atol=self.tolerance, rtol=0
        )


@pytest.fixture(scope="module", params=ENGINES)
def engine(request):
    with pytest.MonkeyPatch.context() as patch:
        if request.param == "grown":
            patch.setattr(listing, "_MOST_FAMILIES", 0)
        yield Engine(*ENGINES[request.param])


class Experiment:
    """A small simulation, which can be described as a study after any change of its table."""

    def __init__(self, seed, design):
        treatments = 0 if design == "plain" else 2
        sim = cb.datasets.simulate(5, rows=25, interventions=treatments, random_seed=seed)
        self.design, self.targets, self.mask = design, sim.targets, sim.mask
        self.data, self.labels = sim.data.drop(columns="condition"), sim.data["condition"]
        self.rng = np.random.default_rng(seed)

    def study(self, data=None, rename=lambda name: name):
        data = (self.data if data is None else data).rename(columns=rename)
        if self.design == "plain":
            return cb.Study(data)
        if self.design == "mask":
            return cb.Study.from_mask(data, self.mask.rename(columns=rename))
        targets = {label: list(map(rename, names)) for label, names in self.targets.items()}
        return cb.Study(data, self.labels[data.index], targets)


@few
@given(seed=seeds, design=designs)
def test_the_order_of_rows_does_not_matter(engine, seed, design):
    case = Experiment(seed, design)
    shuffled = case.data.sample(frac=1, random_state=case.rng)
    engine.assert_same(engine.edges(case.study()), engine.edges(case.study(shuffled)))


@few
@given(seed=seeds, design=designs, prior=st.sampled_from(["sparse", "uniform", "order"]))
def test_the_order_of_columns_does_not_matter(engine, seed, design, prior):
    case = Experiment(seed, design)
    shuffled = case.data.sample(frac=1, axis=1, random_state=case.rng)
    knowledge = cb.Knowledge(forbidden=[("x0", "x1")], beliefs={("x3", "x2"): 0.8})
    edges = partial(engine.edges, prior=prior, knowledge=knowledge)
    engine.assert_same(edges(case.study()), edges(case.study(shuffled)))


@few
@given(
    seed=seeds,
    design=designs,
    names=st.permutations(["=1+1", "<b>", "$x_", 'a"b', "β 2", "x1", "cause", "0"]),
)
def test_names_do_not_matter(engine, seed, design, names):
    case = Experiment(seed, design)
    rename = dict(zip(case.data, names, strict=False))
    expected = engine.edges(case.study()).rename(index=rename, columns=rename)
    engine.assert_same(expected, engine.edges(case.study(rename=rename.get)))


@few
@given(seed=seeds, design=designs, largest=st.sampled_from([3, 160]))
def test_units_do_not_matter(engine, seed, design, largest):
    case = Experiment(seed, design)
    scale = case.rng.choice([-1, 1], 5) * 10.0 ** np.linspace(-largest, largest, 5)
    rescaled = (case.data + case.rng.uniform(-1000, 1000, 5)) * scale
    engine.assert_same(engine.edges(case.study()), engine.edges(case.study(rescaled)))


@few
@given(seed=seeds, design=designs)
def test_probabilities_are_those_of_dags(engine, seed, design):
    post = engine.fit(Experiment(seed, design).study())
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


def test_rows_that_set_the_effect_orient_a_pair(engine):
    data, is_set = pair(400), np.arange(400) >= 200
    data.loc[is_set, "y"] = noise(200, ["y"], 1)["y"].to_numpy()
    masked = cb.Study.from_mask(data, pd.DataFrame({"y": is_set}))
    labelled = cb.Study(data, np.where(is_set, "set", "control"), {"set": "y"})
    assert engine.edges(masked).loc["x", "y"] > 0.95
    assert engine.edges(labelled).loc["x", "y"] > 0.95
    assert engine.edges(data).loc["x", "y"] == pytest.approx(0.5, abs=engine.tolerance)


def test_a_variable_randomised_in_every_row_has_no_parents(engine):
    data = pair(200)
    edges = engine.edges(cb.Study.from_mask(data, pd.DataFrame({"x": np.ones(200, int)})))
    assert edges.loc["x", "y"] > 0.99
    independent = noise(200, ["x", "y", "z"])
    mask = pd.DataFrame({"x": np.ones(200, bool)})
    assert engine.edges(cb.Study.from_mask(independent, mask))["x"].max() == 0
    labelled = cb.Study(independent, ["all"] * 200, {"all": cb.Perfect("x")})
    assert engine.edges(labelled)["x"].max() == 0


def test_a_gaussian_pair_is_not_identifiable(engine):
    table = engine.fit(pair(200)).edges()
    np.testing.assert_allclose(table["probability"], [0.5, 0.5], atol=engine.tolerance)
    assert not table["identifiable"].any()


def test_a_forbidden_arrow_leaves_its_reverse(engine):
    edges = engine.edges(pair(200), knowledge=cb.Knowledge(forbidden=[("x", "y")]))
    assert edges.loc["x", "y"] == 0
    assert edges.loc["y", "x"] > 0.99


def test_a_required_arrow_joins_independent_columns(engine):
    edges = engine.edges(noise(500, list("xyz")), knowledge=cb.Knowledge(required=[("x", "y")]))
    assert (edges.loc["x", "y"], edges.loc["y", "x"]) == (1, 0)


def test_a_belief_wins_on_few_rows_and_loses_on_many(engine):
    doubt = cb.Knowledge(beliefs={("x", "y"): 0.01, ("y", "x"): 0.01})
    assert engine.edges(pair(20, 0.3), knowledge=doubt).to_numpy().sum() < 0.1
    assert engine.edges(pair(2000, 0.3), knowledge=doubt).to_numpy().sum() > 0.99


def test_five_rows_of_noise_give_no_confident_edge(engine):
    assert engine.edges(noise(5, list("abcdefghijk"))).to_numpy().max() < 0.6


def test_one_row_conditions_of_noise_give_no_confident_edge(engine):
    labels = ["control"] * 100 + [f"t{number}" for number in range(500)]
    targets = {label: "abcd"[number % 4] for number, label in enumerate(labels[100:])}
    edges = engine.edges(cb.Study(noise(600, list("abcd")), labels, targets)).to_numpy()
    assert (edges + edges.T).max() < 0.5


def test_all_six_parents_are_found(engine):
    data = noise(500, list("abcdefgy"))
    data["y"] += data[list("abcdef")].sum(axis=1)
    into = engine.edges(data)["y"]
    assert into[list("abcdef")].min() > 0.95
    assert into["g"] < 0.5
