"""Whatever is made from a fit carries that fit's findings."""

import numpy as np
import pytest

import causalbayes as cb
from causalbayes.errors import ModelWarning


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    sim = cb.datasets.simulate(3, interventions=2, random_seed=1)
    study = cb.Study(sim.data.query("condition != 'control'"), "condition", sim.targets)
    with pytest.warns(ModelWarning, match="No condition is a control") as caught:
        post = cb.discover(study)
    assert caught[0].filename == __file__
    post.save(path := tmp_path_factory.mktemp("fit") / "fit.nc")
    return post, cb.load(path), study


def test_a_finding_has_a_code_a_text_and_a_remedy(fitted):
    post, loaded, _ = fitted
    (found,) = post.findings
    assert (found.code, found.advice[:18]) == ("no_controls", "Add untreated rows")
    assert post.cautions == (f"{found.finding} {found.advice}",)
    assert loaded.findings == post.findings


@pytest.mark.parametrize(
    "make",
    [
        lambda post: cb.causal_effect(post, draws=10),
        lambda post: cb.summarize(cb.causal_effect(post, draws=10)),
        lambda post: cb.predict(post, draws=10),
        lambda post: post.edges(),
        lambda post: post.treatments(),
        lambda post: post.edge_probability,
        lambda post: post.mechanism_change,
        lambda post: post.sample_graphs(2),
        lambda post: post.ancestor_probability(10),
        lambda post: post.to_datatree(2)["posterior"],
    ],
)
def test_arrays_and_tables_carry_them(fitted, make):
    assert make(fitted[1]).attrs["caution"] == fitted[0].cautions[0]


def test_results_carry_and_show_them(fitted):
    post, loaded, study = fitted
    bagged, ranking = cb.bag(loaded, study, resamples=2), cb.rank_experiments(loaded, draws=2)
    report = cb.check(loaded, study, checks="targets")
    assert bagged.findings == ranking.findings == report.fit_findings == post.findings
    assert all(post.cautions[0] in repr(result) for result in (bagged, ranking, report))
    assert loaded.to_networkx().graph["caution"] == post.cautions[0]


def test_the_exports_hold_the_covariates():
    data = cb.datasets.simulate(2, random_seed=1).data.drop(columns="condition")
    post = cb.discover(
        cb.Study(data.assign(site=np.resize(["a", "b"], len(data))), covariates="site")
    )
    for source in post, post.best_dag(), post.best_graph(), post.summary_graph():
        assert set(source.to_networkx().successors("site")) == {"x0", "x1"}
        assert '"site" -> "x1"' in source.to_dot()
