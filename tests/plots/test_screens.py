import matplotlib.pyplot as plt
import numpy as np
import pytest

import causalbayes as cb
from causalbayes.errors import UnavailableError


@pytest.fixture(scope="module")
def post():
    sim = cb.datasets.simulate_screen(80, targets=60, cells=40, failed=0.2, random_seed=3)
    cells = sim.data.rename(columns={"G1": "$x_"})
    cells["guide"] = cells["guide"].str.replace("G1_", "$x__")
    return cb.discover(
        cb.Study.from_counts(cells, "guide", size="total_counts", covariates="batch")
    )


@pytest.mark.parametrize("name", ["response_map", "regulators", "guides", "neighbourhood", "graph"])
def test_figures_are_legible(post, assert_legible, name):
    hub = [post.edges(0.5)["cause"].mode()[0]] * (name == "neighbourhood")
    ax = getattr(cb.plots, name)(post, *hub)
    assert_legible(ax.figure)
    plt.close(ax.figure)


def test_figures_show_the_fit(post):
    likely = post.edges(0.5)
    assert f"of {len(likely)} arrows" in cb.plots.graph(post).get_title()
    pairs = list(zip(likely["cause"], likely["effect"], strict=True))
    ax = cb.plots.graph(post, reference=pairs, knowledge=cb.Knowledge(tiers=[["G70"], ["G71"]]))
    assert "not in the reference" not in [text.get_text() for text in ax.get_legend().get_texts()]
    ax = cb.plots.regulators(post, most=1)
    name = ax.get_yticklabels()[0].get_text()
    assert ax.lines[0].get_xdata().tolist() == [(likely["cause"] == name).sum()]
    ax = cb.plots.response_map(post, most=200, variables=["G70"])
    assert np.ma.count(ax.images[0].get_array()) == 60
    texts = [text.get_text() for text in cb.plots.neighbourhood(post, "G70").texts]
    assert "its effects are not identified" in texts
    plt.close("all")


def test_other_models_are_refused(odd_posterior):
    with pytest.raises(UnavailableError, match="screen model"):
        cb.plots.guides(odd_posterior)
