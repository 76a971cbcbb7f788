import re
import warnings

import numpy as np
import pandas as pd
import pytest

import causalbayes as cb
from causalbayes.checks.assertions import judge_fit
from causalbayes.errors import ModelWarning

CHAIN = cb.Graph.from_edges([("a", "b"), ("b", "c")])


def simulate(kind, **options):
    return cb.datasets.simulate(CHAIN, interventions={"drug": kind}, random_seed=0, **options)


@pytest.mark.parametrize(
    ("done", "declared", "finding"),
    [
        (
            cb.Shift("b"),
            cb.Perfect("b"),
            r"Perfect\(b\) in 'drug', .* factor of \d.*a shift",
        ),
        (cb.Soft("b"), cb.Shift("b"), r"Shift\(b\) in 'drug', by a Bayes factor of \d"),
        (cb.Shift("b"), cb.Activity("b", blocked=True), r"Activity\(b, blocked=True\) in 'drug'"),
    ],
)
def test_a_wrong_kind_is_reported_with_its_bayes_factor(done, declared, finding):
    study = simulate(done).study().with_interventions({"drug": declared})
    with pytest.warns(ModelWarning, match=finding) as caught:
        post = cb.discover(study)
    assert caught[0].filename == __file__
    assert re.search(finding, repr(post))


def test_the_bayes_factor_is_that_of_the_two_full_fits():
    bare = simulate(cb.Shift("b"), rows=30).study()
    study, score = bare.with_interventions({"drug": cb.Perfect("b")}), cb.BGe(offset_variance=0)
    with warnings.catch_warnings(action="ignore", category=ModelWarning):
        post = cb.discover(study, model="dag", score=score)
    (verdict,) = judge_fit(post.fit, study)
    expected = cb.discover(bare, model="dag", score=score).log_evidence - post.log_evidence
    assert verdict.log_bayes_factor == pytest.approx(expected, abs=1e-6)


def test_a_mask_over_untreated_rows_is_reported():
    data = cb.datasets.simulate(CHAIN, rows=400, random_seed=0).data.drop(columns="condition")
    mask = np.outer(np.arange(400) < 200, [0, 1, 0])
    with pytest.warns(ModelWarning, match=r"contradict the mask: Perfect\(b\).*no effect"):
        cb.discover(cb.Study.from_mask(data, mask))


@pytest.mark.parametrize("noise", ["normal", "student"])
@pytest.mark.parametrize("kind", ["perfect", "shift", "soft"])
@pytest.mark.parametrize(("model", "seeds"), [("dag", 6), ("auto", 1)])
def test_true_kinds_and_masks_are_not_contradicted(kind, noise, model, seeds):
    cautions = []
    for seed in range(seeds):
        sim = cb.datasets.simulate(
            5, rows=1000, interventions=5, kind=kind, noise=noise, random_seed=seed
        )
        studies = [sim.study(declared=True)]
        if kind == "perfect":
            studies.append(cb.Study.from_mask(sim.data.drop(columns="condition"), sim.mask))
        with warnings.catch_warnings(action="ignore", category=ModelWarning):
            for study in studies:
                cautions += cb.discover(study, model=model).cautions
    assert [text for text in cautions if "contradict" in text or noise == "normal"] == []


@pytest.mark.parametrize(
    ("distort", "remedy"), [(np.exp, "log"), (lambda values: values**3, "normal_scores")]
)
def test_misshapen_noise_is_reported_with_the_transform_that_mends_it(distort, remedy):
    data = distort(cb.datasets.simulate(4, rows=500, random_seed=0).data.drop(columns="condition"))
    with pytest.warns(ModelWarning, match=f'far from Gaussian.*transform="{remedy}"'):
        post = cb.discover(cb.Study(data, transform=None))
    assert remedy in post._repr_html_()
    assert cb.discover(data).cautions == ()
    assert cb.discover(cb.Study(data, transform=remedy)).cautions == ()


def held(levels):
    """a -> b -> c, with b held at each level in turn; None leaves it alone."""
    rng, blocks = np.random.default_rng(0), []
    for level in levels:
        a = rng.normal(size=300)
        b = a + rng.normal(size=300) if level is None else np.full(300, float(level))
        blocks.append(pd.DataFrame({"a": a, "b": b, "c": b + rng.normal(size=300)}))
    return pd.concat(blocks, ignore_index=True), np.repeat(list(map(str, levels)), 300)


def cautions_of(study):
    with warnings.catch_warnings(action="ignore", category=ModelWarning):
        return " ".join(cb.discover(study).cautions)


@pytest.mark.parametrize("levels", [(None, -5), (None, 0), (0, 1, 2, 4)])
def test_a_target_held_constant_does_not_contradict_perfect(levels):
    data, labels = held(levels)
    declared = {str(level): cb.Perfect("b") for level in levels if level is not None}
    assert cautions_of(cb.Study(data, labels, declared)) == ""
    assert cautions_of(cb.Study.from_mask(data, pd.DataFrame({"b": labels != "None"}))) == ""


def test_a_contradicted_activity_suggests_no_state_of_the_target():
    study = simulate(cb.Shift("b")).study()
    text = cautions_of(study.with_interventions({"drug": cb.Activity("b", blocked=True)}))
    assert "contradict" in text
    assert "suggest" not in text


def test_normal_scores_of_a_target_held_constant_are_reported():
    data, labels = held([None, -5])
    study = cb.Study(data, labels, {"-5": "b"})
    assert cautions_of(study) == ""
    assert "holds 'b' at one value" in cautions_of(study.transformed("normal_scores"))


def test_a_design_with_no_control_is_reported():
    study = simulate(cb.Shift("b")).study()
    assert "No condition is a control" in cautions_of(
        study.with_interventions({"control": "a", "drug": "b"})
    )


@pytest.mark.parametrize(
    ("covariate", "confounded"),
    [
        (np.repeat(["p", "q", "q"], 200), "'one', 'two'"),
        (np.repeat(["p", "p", "q"], 200), "'two'"),
        (np.repeat([0.0, 1e-9, 0.0], 200), "'one'"),
        (np.repeat(list("pqpqqq"), 100), None),
        (np.repeat(list("pppqqq"), 100), None),  # The first treatment links the batches.
        (np.arange(600.0) % 250, None),
        (np.ones(600), None),
    ],
)
def test_covariates_that_follow_the_treatments_are_reported(covariate, confounded):
    done = {"one": cb.Shift("b"), "two": cb.Shift("c")}
    sim = cb.datasets.simulate(CHAIN, interventions=done, random_seed=0)
    study = cb.Study(sim.data.assign(w=covariate), "condition", sim.targets, covariates="w")
    assert re.findall("set (.*) apart", cautions_of(study)) == [confounded] * bool(confounded)


@pytest.mark.parametrize("kind", [cb.Perfect("b"), cb.Soft("b")])
def test_a_treatment_that_is_declared_a_control_stays_one_and_is_reported(kind):
    study = simulate(kind, rows=300, treated_rows=200).study().with_interventions({"drug": None})
    with pytest.warns(
        ModelWarning, match="controls are not alike: .* in 'drug' differ .* in 'control'"
    ):
        assert cb.discover(study).design.is_control.all()


@pytest.mark.parametrize("noise", ["normal", "student"])
def test_plates_with_offsets_are_alike(noise):
    for seed in range(5):
        data = cb.datasets.simulate(4, rows=800, noise=noise, random_seed=seed).data
        plate, offsets = np.arange(800) % 4, np.random.default_rng(seed).normal(0, 0.5, (4, 4))
        with warnings.catch_warnings(action="ignore", category=ModelWarning):
            post = cb.discover(cb.Study(data.drop(columns="condition") + offsets[plate], plate))
        assert not any("not alike" in caution for caution in post.cautions)


def test_a_knockout_of_a_root_is_not_contradicted_by_sharing_the_batch_effects():
    sim = simulate(cb.Perfect("a"), rows=1000)
    batch = np.arange(len(sim.data)) % 8
    data = sim.data.assign(a=sim.data.a + batch, batch=batch.astype(str))
    assert (
        cb.discover(cb.Study(data, "condition", sim.interventions, covariates="batch")).cautions
        == ()
    )
