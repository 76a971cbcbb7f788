"""A figure as an image for a web page."""

import base64
import io
import re
import warnings
from collections.abc import Callable
from typing import NamedTuple

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from matplotlib.patches import FancyBboxPatch

_NOT_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


class Picture(NamedTuple):
    """An image. Inside an `img` element, whatever it holds is inert.

    Attributes
    ----------
    source, inches
        Its data URL, and its natural width.
    nodes
        For a graph, the left, bottom, width and height of each node, as shares of the image.
    """

    source: str
    inches: float
    nodes: list[tuple[float, ...]]


def picture(draw: Callable[[], Axes]) -> Picture:
    """Draw in the default style and without a window, and close the figure again."""
    # Names stay text, so the reader's fonts supply the letters that Matplotlib's lack.
    settings = {"svg.fonttype": "none", "svg.hashsalt": "causalbayes"}
    with plt.ioff(), plt.style.context(["default", settings]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        ax = draw()
        figure = ax.get_figure(root=True)
        assert figure is not None
        try:
            figure.savefig(text := io.StringIO(), format="svg", metadata={"Date": None})
        finally:
            plt.close(figure)
    shares = figure.transFigure.inverted()
    boxes = (patch for patch in ax.patches if isinstance(patch, FancyBboxPatch))
    nodes = [tuple(box.get_window_extent().transformed(shares).bounds) for box in boxes]
    content = base64.b64encode(_NOT_XML.sub("\ufffd", text.getvalue()).encode()).decode()
    return Picture(f"data:image/svg+xml;base64,{content}", figure.get_figwidth(), nodes)
