"""The manual's recipes for DoWhy and pgmpy, and those tools' answers beside ours.

DoWhy holds SciPy back, so it cannot share the environment. .ci/run installs both into a folder, and
runs this file with that folder last on the path.
"""

import re
from pathlib import Path

import numpy as np
import pytest

import causalbayes as cb

PAGE = Path(__file__).parents[1] / "docs/other-tools.md"


@pytest.fixture(scope="module")
def page():
    names = {}
    for example in re.findall(r"^```py\w*\n(.*?)^```", PAGE.read_text("utf-8"), re.M | re.S):
        exec(example, names)
    return names


def test_dowhy_returns_our_effect(page):
    ours = cb.causal_effect(page["post"], "x", "y", random_seed=1)
    low, high = page["estimate"].get_confidence_intervals().ravel()
    assert low < ours.mean() < high
    assert high - low < 0.15
    assert set(page["estimate"].target_estimand.get_backdoor_variables()) == {"z"}


def test_pgmpy_returns_our_slopes(page):
    slopes, theirs = page["post"].edges().set_index(["cause", "effect"])["slope"], page["network"]
    equation = theirs.get_cpds("y")
    assert set(equation.evidence) == {"z", "m"}
    np.testing.assert_allclose(
        equation.beta[1:], [slopes[n, "y"] for n in equation.evidence], atol=0.05
    )


def test_dowhy_adjusts_for_a_covariate_and_agrees_on_the_same_rows(page):
    data = page["controls"][["z", "x", "y"]]
    post = cb.discover(cb.Study(data, covariates="z"), knowledge=cb.Knowledge(tiers=[["x"], ["y"]]))
    model = page["dowhy"].CausalModel(data, "x", "y", graph=post.summary_graph().to_networkx())
    theirs = model.estimate_effect(
        model.identify_effect(), method_name="backdoor.linear_regression"
    )
    ours = cb.causal_effect(post, "x", "y", random_seed=1)
    assert theirs.value == pytest.approx(float(ours.mean()), rel=0.005)


def test_dowhy_sees_a_hidden_cause(page):
    graph = cb.Graph.from_edges([("x", "y")], bidirected=[("x", "y")]).to_networkx()
    model = page["dowhy"].CausalModel(page["controls"][["x", "y"]], "x", "y", graph=graph)
    assert model.identify_effect(proceed_when_unidentifiable=True).estimands["backdoor"] is None
