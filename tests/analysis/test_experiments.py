import numpy as np
import pandas as pd
import pytest
from scipy.special import rel_entr

import causalbayes as cb
from causalbayes.errors import InputError

CHAIN = cb.Graph.from_edges([("a", "b"), ("b", "c")])


def fit(graph, **options):
    return cb.discover(cb.datasets.simulate(graph, random_seed=1, **options).study())


def gains(post, **options):
    table = cb.rank_experiments(post, random_seed=1, **options).table
    return table.set_index("target")["gain"].sort_index()


@pytest.fixture(scope="module")
def chain():
    study = cb.datasets.simulate(CHAIN, rows=5000, random_seed=1).study()
    return cb.discover(study, knowledge=cb.Knowledge(allowed=[("a", "b"), ("b", "c")]))


@pytest.mark.parametrize("kind", ["perfect", "shift"])
def test_a_large_experiment_gains_the_entropy_of_the_classes_that_it_separates(chain, kind):
    end = np.log2(3) - 2 / 3
    np.testing.assert_allclose(
        gains(chain, kind=kind, draws=3000), [end, np.log2(3), end], atol=0.03
    )


def test_a_small_experiment_matches_simulating_rows_and_fitting_again():
    data = cb.datasets.simulate(CHAIN, rows=12, random_seed=2).data[["a", "b"]]
    score = cb.BGe(standardize=False)
    post, rng = cb.discover(data, score=score), np.random.default_rng(0)

    def graphs(fitted):
        arrows = fitted.edge_probability.to_numpy()[[0, 1], [1, 0]]
        return np.append(arrows, 1 - arrows.sum())

    bits, mask = [], pd.DataFrame({"a": np.arange(13) == 12})
    settings = rng.normal(data["a"].mean() + 2 * data["a"].std(), data["a"].std(), 600)
    for value in settings:
        row = cb.predict(post, {"a": value}, draws=1, random_seed=rng).to_pandas()
        study = cb.Study.from_mask(pd.concat([data, row], ignore_index=True), mask)
        after = cb.GraphPosterior(post.fit.refit(study, None))
        bits.append(rel_entr(graphs(after), graphs(post)).sum() / np.log(2))
    (ranked,) = cb.rank_experiments(
        post, rows=1, candidates="a", draws=3000, random_seed=1
    ).table.itertuples()
    error = np.hypot(ranked.error, np.std(bits) / np.sqrt(len(bits)))
    assert error < 0.1 * ranked.gain
    assert ranked.gain == pytest.approx(np.mean(bits), abs=3 * error)


def test_each_separate_pair_is_worth_one_bit():
    pairs = [(f"x{k}", f"y{k}") for k in range(4)]
    post = fit(cb.Graph.from_edges(pairs), rows=5000)
    np.testing.assert_allclose(gains(post), 1, atol=0.1)


def test_more_rows_teach_more(chain):
    few, some, many = (gains(chain, rows=rows, candidates="b")["b"] for rows in (1, 5, 100))
    assert 0 < few < some < many


def test_the_error_is_the_spread_between_seeds(chain):
    runs = pd.concat(
        cb.rank_experiments(chain, rows=2, candidates="a", draws=50, random_seed=seed).table
        for seed in range(30)
    )
    assert runs["gain"].std() == pytest.approx(runs["error"].mean(), rel=0.35)


def test_it_says_so_when_nothing_would_help():
    ranking = cb.rank_experiments(fit(CHAIN, interventions=3), random_seed=1)
    assert ranking.best is None
    assert "No experiment of this size" in repr(ranking)


def test_an_effect_needs_an_experiment_on_its_own_pair():
    post = fit(cb.Graph.from_edges([("a", "b"), ("c", "d")]), rows=5000)
    np.testing.assert_allclose(gains(post, effect=("c", "d")), [0, 0, 1, 1], atol=0.1)


def test_the_gain_about_a_slope_is_that_of_a_normal_mean():
    data = cb.datasets.simulate(CHAIN, rows=500, random_seed=1).data[["a", "b"]]
    post = cb.discover(data, knowledge=cb.Knowledge(required=[("a", "b")]))
    ranking = cb.rank_experiments(post, rows=500, effect=("a", "b"), random_seed=1)
    # Information about the slope doubles with control rows. Under do(a) the two means add 2 more.
    assert ranking.control_gain == pytest.approx(np.log2(2) / 2, abs=0.07)
    np.testing.assert_allclose(ranking.table["gain"], [np.log2(4) / 2, 0], atol=0.12)
    assert ranking.best == "a"


def test_units_threads_and_saving_change_nothing(tmp_path):
    data = cb.datasets.simulate(CHAIN, rows=50, random_seed=1).data.iloc[:, :3]
    cb.discover(data * [1000, 1, 1e-6] + 1).save(tmp_path / "fit.nc")
    np.testing.assert_allclose(
        gains(cb.load(tmp_path / "fit.nc"), draws=40, threads=2),
        gains(cb.discover(data), draws=40, threads=1),
        rtol=1e-4,
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rows": 0}, "at least 1"),
        ({"candidates": ["A"]}, "Did you mean 'a'"),
        ({"effect": "ab"}, "pair"),
        ({"effect": ("a", "a")}, "more than once"),
        ({"kind": "soft"}, "shift"),
    ],
)
def test_bad_arguments(chain, options, message):
    with pytest.raises(InputError, match=message):
        cb.rank_experiments(chain, **options)


@pytest.mark.parametrize("kind", ["perfect", "shift"])
def test_a_pair_of_targets_settles_two_separate_edges_but_not_the_one_between_them(kind):
    post = cb.discover(
        cb.datasets.simulate([("a", "b"), ("c", "d")], rows=2000, random_seed=1).study()
    )
    options = {"kind": kind, "rows": 200, "draws": 100}
    ranking = cb.rank_experiments(post, candidates=["a", "b", "c"], pairs=True, **options)
    gains = ranking.table.set_index("target")["over_control"]
    expected = {"a": 1, "b": 1, "c": 1, "a + b": 0, "a + c": 2, "b + c": 2}
    assert gains.to_dict() == pytest.approx(expected, abs=0.25)
    alone = cb.rank_experiments(post, candidates=[("c", "a")], **options)
    assert alone.table["over_control"][0] == pytest.approx(gains["a + c"])
    assert alone.best == "a + c"


def test_the_general_model_ranks_pairs():
    sim = cb.datasets.simulate([("a", "b"), ("c", "d")], rows=500, random_seed=1)
    post = cb.discover(sim.study(), model="general")
    table = cb.rank_experiments(post, candidates=["a", "c", ["a", "c"]], draws=100).table
    gains = table.set_index("target")["over_control"]
    assert gains["a + c"] == pytest.approx(gains["a"] + gains["c"], rel=0.25)
    assert gains.min() > 0.5
