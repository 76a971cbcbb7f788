"""The screen model against simulated truth."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats

import causalbayes as cb
from causalbayes.engines.screen import run, sweep
from causalbayes.errors import ConvergenceWarning, InputError, ModelWarning
from causalbayes.graphs.independent import draw_arrows, independent_graphs, loop_shares
from causalbayes.kernels.screen.edges import SLAB_WIDTH, weigh_edges
from causalbayes.mechanisms.screen.responses import Totals


def panel(slopes, conditions, rows=200, seed=0, seen=1.0):
    """Measurements under shifts of -2; the targets' own readings show only the share `seen`."""
    rng, names = np.random.default_rng(seed), [f"g{k}" for k in range(len(slopes))]
    spread, parts = np.linalg.inv(np.eye(len(slopes)) - slopes), []
    for aims in [(), (), (), *conditions]:
        push = np.isin(np.arange(len(slopes)), aims) * -2.0
        values = (push + rng.normal(size=(rows, len(slopes)))) @ spread - push * (1 - seen)
        label = "+".join(names[k] for k in aims) or "control"
        parts.append(pd.DataFrame(values, columns=names).assign(condition=label))
    data = pd.concat(parts, ignore_index=True)
    return data, {label: label.split("+") for label in set(data["condition"]) - {"control"}}


def network(size, **edges):
    slopes = np.zeros((size, size))
    for name, slope in edges.items():
        slopes[int(name[1]), int(name[2])] = slope
    return slopes


def likely(post):
    return {(int(a[1:]), int(b[1:])) for a, b in post.edges(0.5)[["cause", "effect"]].to_numpy()}


def test_sure_edges_are_true_and_beat_the_z_score(sim, study, post):
    truth = sim.slopes.to_numpy() != 0
    stated = post.edge_probability.sel(cause=list(sim.slopes.index)).to_numpy()
    assert (post.model, post.converged) == ("screen", True)
    assert (stated > 0.95).sum() > 40
    assert truth[stated > 0.95].mean() >= 0.95
    shifts = study.screen.shifts
    scores = pd.DataFrame(shifts.shift / np.sqrt(shifts.variance), study.conditions)
    scores = abs(scores.groupby(lambda label: label.split("_")[0]).mean().loc[sim.slopes.index])
    scores = scores.to_numpy() * ~np.eye(*truth.shape, dtype=bool)
    hits = [truth.ravel()[np.argsort(-x.ravel())[:100]].mean() for x in (stated, scores)]
    assert hits[0] > hits[1] + 0.1


def test_intervals_cover_the_truth(sim, post):
    table = post.responses()
    truth = sim.response.stack()[zip(table["condition"], table["variable"], strict=True)].to_numpy()
    chosen = table[["probability_rise", "probability_fall"]].max(axis="columns") > 0.95
    assert chosen.sum() > 300
    assert 0.85 < ((table["lower"] < truth) & (truth < table["upper"]))[chosen].mean() < 0.97
    assert ((table["response"] - truth) ** 2).sum() < 0.1 * (truth**2).sum()
    edges = post.edges(0.95)
    slopes = sim.slopes.stack()[zip(edges["cause"], edges["effect"], strict=True)].to_numpy()
    assert ((edges["lower"] < slopes) & (slopes < edges["upper"])).mean() > 0.75


def test_failed_guides_are_found(sim, post):
    verdict = post.guides().set_index("condition")["verdict"][sim.efficacy.index]
    assert (verdict[sim.efficacy == 0] == "failed").mean() > 0.6
    assert (verdict[sim.efficacy > 0] == "failed").mean() < 0.02
    assert "Failed: " in repr(post)


def test_an_off_target_guide_makes_no_edge():
    data, targets = panel(network(8, e01=0.7), [(k,) for k in range(8)], rows=300)
    guide = data["condition"] + np.where(
        data.index % 3 == 0, "_a", np.where(data.index % 3 == 1, "_b", "_c")
    )
    data.loc[guide == "g2_a", "g5"] -= 2
    aims = {f"{name}_{k}": name for name in targets for k in "abc"}
    post = cb.discover(cb.Study(data.drop(columns="condition"), guide, aims), model="screen")
    assert likely(post) == {(0, 1)}
    assert post.guides().query("verdict == 'disagrees'")["condition"].tolist() == ["g2_a"]


def test_paths_and_loops_are_told_from_edges():
    slopes = network(8, e01=0.8, e12=0.7, e23=-0.6, e45=0.6, e54=-0.5)
    data, targets = panel(slopes, [(k,) for k in range(8)])
    post = cb.discover(cb.Study(data, "condition", targets), model="screen")
    assert likely(post) == set(map(tuple, np.argwhere(slopes)))
    assert post.loop_probability.loc["g4", "g5"] > 0.8 > 0.3 > post.loop_probability.loc["g0", "g1"]
    assert cb.causal_effect(post, "g0", "g2", random_seed=0).mean() == pytest.approx(0.56, abs=0.08)

    # The answer depends on no unit, and on no order of rows or columns.
    other = data.assign(g1=1e6 * data["g1"] + 1e9, g2=-1e-8 * data["g2"]).iloc[::-1, ::-1]
    again = cb.discover(cb.Study(other, "condition", targets, transform=None), model="screen")
    assert likely(again) == likely(post)
    new, old = (fit.edges().set_index(["cause", "effect"])["slope"] for fit in (again, post))
    assert (new / old)["g0", "g1"] == pytest.approx(1e6, rel=0.05)


def test_targets_that_come_only_in_pairs():
    pairs = [(0, 1), (0, 2), (1, 2), (3, 4)]
    data, targets = panel(network(9, e05=0.8, e16=-0.8, e37=0.8), pairs)
    post = cb.discover(cb.Study(data, "condition", targets), model="screen")
    assert likely(post) == {(0, 5), (1, 6)}  # Nothing tells g3 from g4.
    assert post.response.loc["g3+g4", "g7"] == pytest.approx(-1.6, abs=0.3)


def test_a_bare_name_tells_knockouts_from_knock_downs(post):
    sim = cb.datasets.simulate_screen(60, guides=1, cells=200, knockouts=True, random_seed=5)
    fit = cb.discover(
        cb.Study.from_counts(sim.data, "guide", size="total_counts", covariates="batch")
    )
    assert "60 knockouts" in repr(fit)
    assert "50 knock-downs" in repr(post)
    assert (sim.slopes.to_numpy() != 0)[fit.edge_probability.to_numpy() > 0.95].mean() > 0.9


def test_a_knockout_blocks_what_passes_through_it():
    data, targets = panel(network(4, e01=0.8, e12=0.8), [(0,), (1,)], rows=2000)

    def together(kind):
        study = cb.Study(data, "condition", {name: kind(name) for name in targets})
        post = cb.discover(study, model="screen")
        rows = cb.predict(post, conditions=["g0", "g1"], noise=False, random_seed=0)
        return float((rows - rows["baseline"]).sel(variable="g2").mean())

    assert together(cb.Shift) == pytest.approx(-1.6 - 1.28, abs=0.2)
    assert together(cb.Perfect) == pytest.approx(-1.6, abs=0.2)


@pytest.mark.parametrize("scale", [np.asarray, np.log1p])
def test_counting_noise_does_not_dilute_a_prediction(scale):
    rng, guide = np.random.default_rng(0), np.repeat(["ntc", "A_1", "A_2"], [1500, 200, 200])
    first = 0.5 * rng.normal(size=1900) - 1.6 * (guide != "ntc")
    logs = np.c_[first, 0.8 * first, np.zeros((1900, 3))] + rng.normal(
        0, [0, *[0.5] * 4], (1900, 5)
    )
    data = pd.DataFrame(scale(rng.poisson(3 * np.exp(logs))), columns=list("ABCDE"))
    post = cb.discover(cb.Study(data, guide, {"A_1": "A", "A_2": "A"}))
    treated, control = data[guide != "ntc"].mean(), data[guide == "ntc"].mean()
    rows = cb.predict(post, do={"A": treated["A"]}, variables="B", noise=False, random_seed=0)
    assert post.edge_probability.loc["A", "B"] > 0.95
    assert rows.mean() - control["B"] == pytest.approx(treated["B"] - control["B"], rel=0.1)


def test_shuffled_labels_give_no_edge(sim):
    labels = np.random.default_rng(0).permutation(sim.data["guide"])
    study = cb.Study.from_counts(
        sim.data.assign(guide=labels), "guide", size="total_counts", covariates="batch"
    )
    with pytest.warns(ModelWarning, match="measured targets moved"):
        assert cb.discover(study).edge_probability.max() < 0.5


def test_a_fit_that_does_not_settle_says_so(study, monkeypatch, tmp_path):
    monkeypatch.setattr(run, "MOST_SWEEPS", 13)
    monkeypatch.setattr(run, "_BURN_IN", 1)
    with pytest.warns(ConvergenceWarning, match="did not settle"):
        cb.discover(study).save(tmp_path / "fit.nc")
    loaded = cb.load(tmp_path / "fit.nc")
    assert not loaded.converged
    assert "did not settle" in loaded.edges().attrs["caution"]


def test_blocks_and_threads_change_nothing(study, post, monkeypatch):
    monkeypatch.setattr(sweep, "_BLOCK", 1100)
    again = cb.discover(study, threads=2)
    assert abs(again.edge_probability - post.edge_probability).max() < 0.05


def test_knowledge(study, post):
    cause, effect = post.edges().loc[0, ["cause", "effect"]]
    knowledge = cb.Knowledge(forbidden=[(cause, effect)], required=[("G3", "G59")])
    fit = cb.discover(study, knowledge=knowledge)
    assert fit.edge_probability.loc[cause, effect] == 0
    assert fit.edge_probability.loc["G3", "G59"] > 0.99
    assert fit.prior.required.sum() == 1


def test_auto_takes_a_panel_with_one_row_a_condition():
    data, targets = panel(network(10, e01=3.0, e23=-3.0), [(k,) for k in range(10)], rows=1)
    study = cb.Study(data, "condition", targets)
    assert "hardly any replicates" in cb.discover(study).reason
    with pytest.raises(InputError, match="takes no method"):
        cb.discover(study, model="screen", method="exact")
    with pytest.raises(InputError, match="name their targets"):
        cb.discover(data.drop(columns="condition"), model="screen")


def test_the_kernel_against_quadrature():
    precision, pull = np.float32([[30, 200, 5]]), np.float32([[12, -3, 0]])
    sizes, weights, rates = np.array([0.2, -0.5]), np.array([0.7, 0.3]), np.array([0.05, 0.8])
    chance, mean, variance = np.empty((3, 1, 3), np.float32)
    prior, outputs = (
        np.log([0.6, 0.4]),
        (chance, mean, variance, np.empty((1, 2)), np.zeros((1, 2))),
    )
    weigh_edges(precision, pull, 0 * pull, 0 * pull + 1, sizes, weights, rates, prior, *outputs)

    slope = np.linspace(-3, 3, 6001)[:, None]
    slab = stats.norm.pdf(slope, sizes, SLAB_WIDTH * abs(sizes)) @ weights
    joint = slab[:, None] * np.exp(pull * slope - precision * slope**2 / 2)
    factor, first = (integrate.trapezoid(joint * slope**k, slope, axis=0) for k in (0, 1))
    odds = rates[:, None] * factor
    rate = special.softmax(prior + np.log((1 + odds) / (1 + rates[:, None])).sum(axis=1))
    np.testing.assert_allclose(chance[0], rate @ (odds / (1 + odds)), rtol=1e-4)
    np.testing.assert_allclose(mean[0], first / factor, rtol=1e-3)


def test_quantiles_of_the_mixture_match_its_draws():
    totals = Totals(
        *np.float32([[0.3, 0.0, 0.97], [0, 1, 0], [0.01, 4, 0.01], [2, 9, -1], [0.25] * 3])
    )
    draws = totals.draw(100_000, np.random.default_rng(0))
    for share in 0.05, 0.95:
        np.testing.assert_allclose(
            totals.quantile(share), np.quantile(draws, share, axis=0), atol=0.04
        )
    np.testing.assert_allclose(totals.spread, draws.var(axis=0), rtol=0.03)


def test_independent_draws():
    chance, rng = np.array([[0, 0.5, 1], [0.4, 0, 0], [0, 0.02, 0]]), np.random.default_rng(0)
    graphs = independent_graphs(*draw_arrows(chance, 5000, rng), 5000, 3).matrices()
    np.testing.assert_allclose(graphs.mean(axis=0), chance, atol=0.025)
    assert loop_shares(chance, 5000, rng)[0, 1] == pytest.approx(0.4 * 0.51, abs=0.025)
