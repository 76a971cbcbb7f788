import numpy as np
import pytest

import causalbayes as cb
from causalbayes.errors import InputError

CHAIN = cb.Graph.from_edges([("a", "b"), ("b", "c")])


@pytest.fixture(scope="module")
def observed():
    return cb.discover(cb.datasets.simulate(CHAIN, random_seed=1).study())


def rows(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def test_the_two_parts_of_an_effect_are_as_tall_as_they_are_probable(observed):
    draws = cb.causal_effect(observed, "a", "b", random_seed=1)
    zero = float((draws == 0).mean())
    ax = cb.plots.effect(draws)
    heights, borders, _ = ax.patches[0].get_data()
    assert 0.5 < zero < 0.8
    assert (max(ax.lines[0].get_ydata()), heights.max()) == pytest.approx((zero, 1 - zero))
    assert (borders[0], borders[-1]) == (draws[draws != 0].min(), draws[draws != 0].max())


def test_an_effect_that_is_always_zero_is_a_stem_alone(observed):
    ax = cb.plots.effect(0 * cb.causal_effect(observed, "a", "b", random_seed=1))
    assert (len(ax.patches), max(ax.lines[0].get_ydata())) == (0, 1)


def test_effects_are_ordered_and_match_their_summary(observed):
    draws = cb.causal_effect(observed, random_seed=1)
    ax = cb.plots.effects(draws, interval=0.8, threshold=0.5)
    table = cb.summarize(draws, interval=0.8).query("probability_zero <= 0.5")
    table = table.sort_values("mean", ascending=False)
    assert rows(ax) == list(table["cause"] + " -> " + table["effect"])
    assert set(rows(ax)) == {"b -> a", "b -> c"}
    ends = np.array(ax.collections[0].get_segments())[:, :, 0]
    np.testing.assert_allclose(ends, table[["lower", "upper"]])


def test_predictions_are_in_standard_deviations_of_the_controls(observed):
    draws = cb.predict(observed, do={"b": 3.0}, random_seed=1)
    ax = cb.plots.prediction(draws)
    _, free, fixed = ax.lines
    expected = (draws.mean("draw") - draws["baseline"]) / draws["baseline_sd"]
    assert rows(ax) == ["a", "b", "c"]
    np.testing.assert_allclose(free.get_xydata(), [(expected[0], 0), (expected[2], 2)])
    np.testing.assert_allclose(fixed.get_xydata(), [(expected[1], 1)])


def test_experiments_are_shown_best_first(observed):
    ranking = cb.rank_experiments(observed, draws=40, random_seed=1, progressbar=False)
    ax = cb.plots.experiments(ranking, top=2)
    assert rows(ax) == list(ranking.table["target"][:2])
    assert [bar.get_width() for bar in ax.patches] == pytest.approx(ranking.table["gain"][:2])


def test_odd_names_stay_text_and_fit(odd_posterior, odd_names, assert_legible):
    cause, effect = odd_names[1], odd_names[4]
    ranking = cb.rank_experiments(odd_posterior, draws=10, random_seed=1, progressbar=False)
    for plot, result in (
        (cb.plots.effect, cb.causal_effect(odd_posterior, cause, effect, random_seed=1)),
        (cb.plots.effects, cb.causal_effect(odd_posterior, random_seed=1)),
        (cb.plots.prediction, cb.predict(odd_posterior, do={cause: 1.0}, random_seed=1)),
        (cb.plots.experiments, ranking),
    ):
        assert_legible(plot(result, title="$\\bad{$").figure)


def test_the_wrong_kind_of_result_is_refused(observed):
    every = cb.causal_effect(observed, random_seed=1)
    with pytest.raises(InputError, match=r"plots\.effects"):
        cb.plots.effect(every)
    with pytest.raises(InputError, match=r"cb\.predict"):
        cb.plots.prediction(every)
    with pytest.raises(InputError, match="Lower threshold"):
        cb.plots.effects(every, threshold=1)
    with pytest.raises(TypeError, match="not GraphPosterior"):
        cb.plots.experiments(observed)
