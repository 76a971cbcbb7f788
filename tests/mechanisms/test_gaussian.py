import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import reference
from scipy.integrate import trapezoid
from scipy.stats import invgamma, norm

import causalbayes as cb

ORACLE = json.loads((Path(__file__).parents[1] / "oracles/bge/bge.json").read_text())


def chances(change):
    return [1 - change, change / 3, change / 3, change / 3]


@pytest.mark.parametrize("setting", ORACLE["settings"])
def test_bge_matches_bidag(setting):
    score = cb.BGe(standardize=False, alpha_mu=setting["am"], alpha_w=setting["aw"], t=setting["t"])
    local = score.bind(cb.Study(np.array(ORACLE["X"]))).component(0)
    ours = [local.log_score(family["child"], family["parents"]) for family in ORACLE["families"]]
    np.testing.assert_allclose(ours, setting["log_scores"], rtol=0, atol=1e-9)


def test_all_subsets_at_once_equal_single_families():
    local = cb.BGe().bind(cb.datasets.simulate(12, degree=4, random_seed=1).study()).component(0)
    masks = np.arange(1 << 11)
    np.testing.assert_allclose(
        local.all_log_scores(11, np.arange(11)), local.log_scores(11, masks), rtol=0, atol=1e-8
    )


def test_a_mask_scores_set_cells_without_parents():
    rng = np.random.default_rng(0)
    values, mask = rng.normal(size=(30, 3)).cumsum(axis=1), rng.random((30, 3)) < 0.3
    standard = (values - values.mean(axis=0)) / values.std(axis=0)
    expected = sum(
        reference.mechanism_log_ml([standard[~mask[:, child], : child + 1]], [0.0])
        + reference.mechanism_log_ml([standard[mask[:, child], child : child + 1]], [0.0])
        for child in range(3)
    )
    complete = np.triu(np.ones((3, 3), dtype=bool), 1)
    assert cb.log_score(cb.Study.from_mask(values, mask), complete) == pytest.approx(expected)


@pytest.mark.parametrize("tau", [0.0, 0.1])
def test_each_asserted_kind_matches_the_density_of_the_rows(tau):
    kinds = {
        "shift": cb.Shift("x2"), "soft": cb.Soft("x2"), "set": cb.Perfect("x2"),
        "active": cb.Activity("x0"), "blocked": cb.Activity("x0", blocked=True),
        "elsewhere": cb.Perfect("x1"),
    }  # fmt: skip
    data = cb.datasets.simulate(3, rows=6, interventions=kinds, random_seed=2).data
    data["depth"] = np.random.default_rng(0).normal(size=len(data))
    study = cb.Study(data, "condition", kinds, covariates="depth")
    bound = cb.BGe(side_effects=0, offset_variance=tau).bind(study)
    rows = (data[["x0", "x1", "x2", "depth"]] - bound.statistics.center) / bound.statistics.scale

    def mechanism(conditions, parents):
        blocks = [rows.loc[data.condition == c, ["depth", *parents, "x2"]] for c in conditions]
        taus = [
            tau if c in {"control", "elsewhere"} else tau + 10 + block.x2.mean() ** 2
            for c, block in zip(conditions, blocks, strict=True)
        ]
        return reference.mechanism_log_ml(
            [b.to_numpy() for b in blocks], taus, bound.precisions[1:]
        )

    expected = (
        mechanism(["control", "shift", "elsewhere"], ["x0", "x1"])
        + mechanism(["soft"], ["x0", "x1"])
        + mechanism(["set"], [])
        + mechanism(["active"], ["x0", "x1"])
        + mechanism(["blocked"], ["x1"])
    )
    assert bound.component(0).log_score(2, [0, 1]) == pytest.approx(expected, abs=1e-8)


def test_evidence_matches_numerical_integration():
    data = pd.DataFrame({"y": [0.3, -0.9, 1.1, 2.4, 3.0], "condition": list("cccdd")})
    study = cb.Study(data, "condition", {"d": "y"})
    control, treated = (block[:, 0] for block in reference.scaled_blocks(study))
    log_variance = np.linspace(-6, 10, 49)
    unit = np.linspace(-6, 6, 241)

    def integrate(groups):
        """Integrate out the noise, the intercept, and the offset of each (rows, variance) group."""
        inner = []
        for sd in np.exp(log_variance / 2):
            density = norm.pdf(unit)
            for values, variance in groups:
                level = sd * (unit[:, None] + np.sqrt(variance) * unit[:: 1 if variance else 241])
                squares = ((values - level[..., None]) ** 2).sum(axis=2) / sd**2
                fit = np.exp(-squares / 2) / (2 * np.pi * sd**2) ** (len(values) / 2)
                density = density * (
                    trapezoid(fit * norm.pdf(unit), unit) if variance else fit[:, 0]
                )
            inner.append(trapezoid(density, unit))
        prior = invgamma.pdf(np.exp(log_variance), 1.5, scale=0.25) * np.exp(log_variance)
        return trapezoid(prior * inner, log_variance)

    wide = 10 + treated.mean() ** 2
    expected = (
        0.25 * integrate([(control, 0), (treated, 0)])
        + 0.25 * integrate([(control, 0), (treated, wide)])
        + 0.5 * integrate([(control, 0)]) * integrate([(treated, wide)])
    )
    score = cb.BGe(offset_variance=0)
    assert cb.log_score(study, [], score=score) == pytest.approx(np.log(expected), abs=1e-4)


@pytest.mark.parametrize(
    ("rows", "treated_rows", "kind", "strength"),
    [
        (50, 50, "shift", 0.6),
        (8, 8, "soft", 1.0),
        (5, 1, "perfect", 3.0),
        (200, 20, "perfect", 0.5),
    ],
)
def test_the_sum_over_states_matches_enumeration(rows, treated_rows, kind, strength):
    study = cb.datasets.simulate(
        3, rows=rows, treated_rows=treated_rows, interventions=6, kind=kind, strength=strength,
        random_seed=3,
    ).study()  # fmt: skip
    bound = cb.BGe(offset_variance=0.01, robust=False).bind(study)
    blocks, aimed = reference.scaled_blocks(study), study.design.targets()
    for child, parents in [(0, []), (1, [0]), (2, [0, 1]), (0, [2])]:
        priors = [chances(0)] + [chances(0.75 if hit else 0.02) for hit in aimed[1:, child]]
        total, states = reference.summed_over_states(blocks, priors, child, parents, 0.01)
        assert bound.component(0).log_score(child, parents) == pytest.approx(total, abs=0.02)
        ours = bound.state_probabilities(0, child, np.array(parents, dtype=np.int64))
        np.testing.assert_allclose(ours, states, atol=0.02)


@pytest.mark.parametrize("slope", [0.2, 0.5, 0.7])
def test_a_common_change_matches_enumeration(slope):
    rng, labels = np.random.default_rng(0), np.repeat(range(6), 40)
    x = rng.normal(size=240)
    y = np.where(labels, slope, 1.0) * x + rng.normal(size=240)
    study = cb.Study(np.c_[x, y], labels, dict.fromkeys(range(1, 6), "x0"))
    bound, priors = cb.BGe(offset_variance=0).bind(study), [chances(0)] + 5 * [chances(0.02)]
    total, states = reference.summed_over_states(reference.scaled_blocks(study), priors, 1, [0], 0)
    assert bound.component(0).log_score(1, [0]) == pytest.approx(total, abs=0.01)
    np.testing.assert_allclose(bound.state_probabilities(0, 1, np.array([0])), states, atol=0.01)


@pytest.mark.parametrize("controls", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_no_score_depends_on_the_order_of_rows_conditions_or_columns(seed, controls):
    # Most mechanisms differ between these conditions, so the sum over states meets exact ties.
    sachs, rng = cb.datasets.sachs(), np.random.default_rng(seed)
    data = sachs.data.astype({"condition": str})
    data = data if controls else data[data.condition.isin(list(sachs.targets))]
    names = data.columns.drop("condition")
    labels = {label: f"c{rng.random()}" for label in data.condition.unique()}
    mixed = data.sample(frac=1, random_state=seed)[[*rng.permutation(names), "condition"]]
    targets = {labels[key]: sachs.targets[key] for key in rng.permutation(list(sachs.targets))}
    studies = (
        cb.Study(data, "condition", sachs.targets, transform="normal_scores"),
        cb.Study(
            mixed.replace({"condition": labels}), "condition", targets, transform="normal_scores"
        ),
    )
    scores = []
    for study in studies:
        score, places = cb.BGe().bind(study).component(0), names.map(study.variables.index)
        scores.append(
            [score.all_log_scores(child, places.drop(child).to_numpy()) for child in places]
        )
    np.testing.assert_allclose(*scores, rtol=0, atol=1e-6)


def test_equivalent_dags_tie_under_offsets_and_covariates():
    data = cb.datasets.simulate(3, rows=60, random_seed=1).data
    data = data.assign(condition=np.arange(60) % 4, batch=np.repeat(list("abc"), 20))
    study = cb.Study(data, "condition", covariates="batch")
    chains = (
        [("x0", "x1"), ("x1", "x2")],
        [("x2", "x1"), ("x1", "x0")],
        [("x1", "x0"), ("x1", "x2")],
    )
    assert np.ptp([cb.log_score(study, chain) for chain in chains]) < 1e-9


@pytest.mark.parametrize(
    "options", [{"alpha_mu": 0}, {"t": -1}, {"side_effects": 2}, {"offset_variance": np.nan}]
)
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        cb.BGe(**options)
