from itertools import combinations

import matplotlib as mpl
import pytest
from matplotlib.text import Text

import causalbayes as cb


@pytest.fixture(autouse=True)
def global_style_is_left_alone():
    mpl.use("Agg")
    before = dict(mpl.rcParams)
    yield
    assert dict(mpl.rcParams) == before


@pytest.fixture(scope="session")
def odd_names():
    return ["$x_", "$\\bad{$", "_hidden", '<b>a"b', "phosphorylated extracellular kinase 1/2"]


@pytest.fixture(scope="session")
def odd_simulation(odd_names):
    treatments = {"$\\worse{$": cb.Perfect(odd_names[1]), "_drug": cb.Shift(odd_names[4])}
    return cb.datasets.simulate(odd_names, degree=2.5, interventions=treatments, random_seed=2)


@pytest.fixture(scope="session")
def odd_posterior(odd_simulation):
    return cb.discover(odd_simulation.study())


@pytest.fixture
def assert_legible():
    """Render a figure, and require that no text overlaps another or leaves the page."""

    def check(figure):
        drawn, draw = {}, Text.draw

        def record(text, renderer):
            draw(text, renderer)
            if text.get_visible() and text.get_text():
                drawn[text] = text.get_window_extent(renderer)

        figure.canvas.draw()
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Text, "draw", record)
            figure.canvas.draw()
        page = figure.bbox.padded(1)
        assert [
            t for t, box in drawn.items() if not all(page.contains(*p) for p in box.corners())
        ] == []
        level = [text for text in drawn if text.get_rotation() % 90 == 0]
        assert [
            (a, b)
            for a, b in combinations(level, 2)
            if drawn[a].padded(-1).overlaps(drawn[b].padded(-1))
        ] == []

    return check
