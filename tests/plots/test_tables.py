import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import causalbayes as cb
from causalbayes.errors import InputError, TooLargeError


def texts(labels):
    return [label.get_text() for label in labels]


def shades(ax):
    values = ax.images[0].get_array().filled(np.nan)
    return pd.DataFrame(values, texts(ax.get_yticklabels()), texts(ax.get_xticklabels()))


def outlined(ax):
    rows, columns = shades(ax).axes
    return {(rows[round(y)], columns[round(x)]) for x, y in (p.get_center() for p in ax.patches)}


def test_the_edge_matrix_has_causes_in_rows(odd_posterior, odd_simulation, assert_legible):
    order = odd_posterior.variables[::-1]
    ax = cb.plots.edge_matrix(odd_posterior, reference=odd_simulation.graph, variables=order)
    expected = odd_posterior.edge_probability.sel(cause=list(order), effect=list(order))
    np.testing.assert_allclose(shades(ax).fillna(0), expected)
    assert outlined(ax) == set(odd_simulation.graph.directed_edges)
    assert_legible(ax.figure)


def test_an_undirected_edge_is_half_each_way():
    table = shades(cb.plots.edge_matrix(cb.Graph.from_edges(undirected=[("a", "b")])))
    assert table.loc["a", "b"] == table.loc["b", "a"] == 0.5


def test_a_matrix_of_fifty_stays_legible(assert_legible):
    assert_legible(cb.plots.edge_matrix(cb.datasets.random_dag(50, random_seed=1)).figure)


def test_changes_are_shaded_and_targets_outlined(odd_posterior, odd_simulation, assert_legible):
    ax = cb.plots.mechanism_change(odd_posterior, title="$\\bad{$")
    expected = odd_posterior.mechanism_change.drop_sel(condition="control")
    np.testing.assert_allclose(shades(ax), expected)
    assert outlined(ax) == {(name, aims[0]) for name, aims in odd_simulation.targets.items()}
    assert_legible(ax.figure)


def test_treatments_show_their_table(odd_posterior, assert_legible):
    ax = cb.plots.treatments(odd_posterior)
    np.testing.assert_allclose(shades(ax), odd_posterior.treatments().loc[:, "no_effect":"perfect"])
    assert list(shades(ax).idxmax(axis=1)) == ["perfect", "shift"]
    assert len(shades(cb.plots.treatments(odd_posterior, conditions="_drug"))) == 1
    assert_legible(ax.figure)


@pytest.mark.parametrize("plot", [cb.plots.mechanism_change, cb.plots.treatments])
def test_heat_maps_of_treatments_need_some(plot, odd_posterior):
    with pytest.raises(InputError, match="no treatments"):
        plot(cb.discover(cb.datasets.simulate(2, random_seed=1).study()))
    with pytest.raises(InputError, match="Did you mean '_drug'"):
        plot(odd_posterior, conditions=["drug"])


def test_scatter_shows_each_condition_and_its_line(odd_simulation, odd_names, assert_legible):
    x, y = odd_names[1], odd_names[4]
    ax = cb.plots.scatter(odd_simulation.study(), x, y, title="$\\bad{$")
    groups = odd_simulation.data.groupby("condition", sort=False)
    labels = texts(ax.get_legend().get_texts())
    for (name, rows), dots, line, label in zip(
        groups, ax.collections, ax.lines, labels, strict=True
    ):
        np.testing.assert_allclose(dots.get_offsets(), rows[[x, y]])
        fitted = np.polyval(np.polyfit(rows[x], rows[y], 1), line.get_xdata())
        np.testing.assert_allclose(line.get_ydata(), fitted)
        assert label == f"{name} (r = {rows[x].corr(rows[y]):.2f})"
    assert_legible(ax.figure)


def test_scatter_draws_no_line_through_a_value_that_was_fixed():
    data = cb.datasets.simulate(2, interventions={"set": "x0"}, random_seed=1).data
    data.loc[data["condition"] == "set", "x0"] = 0.0
    ax = cb.plots.scatter(cb.Study(data, "condition", {"set": "x0"}), "x0", "x1")
    assert (len(ax.lines), texts(ax.get_legend().get_texts())[1]) == (1, "set")


def test_scatter_thins_large_conditions_and_limits_their_number(assert_legible):
    ax = cb.plots.scatter(np.random.default_rng(1).normal(size=(20_000, 2)), "x0", "x1")
    assert len(ax.collections[0].get_offsets()) == 5000
    study = cb.datasets.simulate(2, rows=20, interventions=20, random_seed=1).study()
    assert_legible(cb.plots.scatter(study, "x0", "x1", conditions=study.conditions[:20]).figure)
    with pytest.raises(TooLargeError, match="conditions="):
        cb.plots.scatter(study, "x0", "x1")


def test_responses_have_their_sign_and_size_and_doses_are_in_order(assert_legible):
    rng = np.random.default_rng(1)
    dose = np.repeat([0, 10, 0.5, 2], 300)
    noise = rng.normal(size=(2, len(dose)))
    data = pd.DataFrame({"a": 50 * (noise[0] - 0.3 * dose), "b": noise[1], "dose": dose})
    data["drug"] = np.where(dose > 0, "$x_", "none")
    study = cb.Study(data, ["drug", "dose"], {"$x_": "a"})
    ax = cb.plots.responses(cb.discover(study, model="dag"))
    assert [label.get_text() for label in ax.get_yticklabels()] == ["$x_, 0.5", "$x_, 2", "$x_, 10"]
    np.testing.assert_allclose(ax.images[0].get_array(), [[-0.15, 0], [-0.6, 0], [-3, 0]], atol=0.3)
    assert_legible(ax.figure)


def test_a_legend_stays_on_a_narrow_figure(odd_posterior):
    figure, ax = plt.subplots(figsize=(3.3, 3), layout="constrained")
    draws = cb.predict(odd_posterior, do={"$x_": 1.0}, variables=["$x_", "_hidden"], random_seed=1)
    cb.plots.prediction(draws, ax=ax)
    figure.draw_without_rendering()
    assert all(figure.bbox.contains(*p) for p in ax.get_legend().get_window_extent().corners())
