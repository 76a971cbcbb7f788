"""What all figures share: colours, sizes, and the handling of names as text."""

import math
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from matplotlib.legend import Legend
from matplotlib.textpath import text_to_path
from numpy.typing import NDArray

from causalbayes.common.arguments import check_count, check_type
from causalbayes.errors import InputError, TooLargeError

type AxesArray = NDArray[np.object_]

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
BLUE, ORANGE, GREEN, VERMILION = "#0072B2", "#E69F00", "#009E73", "#D55E00"
SKY, PURPLE, YELLOW = "#56B4E9", "#CC79A7", "#F0E442"
INK, GREY, PALE = "#262626", "#9A9A9A", "#F0F0F0"

FONT_SIZE = 10.0
POINTS = 72.0  # In an inch.
# Users' names are never mathematics or TeX, whatever dollar signs they hold.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}

_LONGEST_SIDE = 40.0  # Inches.
_MOST_PANELS = 64


def one_axes(ax: Axes | None, width: float, height: float) -> Axes:
    """Return the caller's axes, or those of a new figure with this size in inches."""
    if ax is None:
        return plt.subplots(figsize=_capped(width, height), layout="constrained")[1]
    check_type(ax, Axes, "ax")
    return ax


def panel_axes(
    axes: Iterable[Axes] | None,
    count: int,
    columns: int | None,
    size: tuple[float, float],
    margin: tuple[float, float] = (0.0, 0.0),
) -> AxesArray:
    """Return `count` axes in a flat array: the caller's, or a new grid of panels of this size."""
    if axes is not None:
        given = np.asarray(axes, dtype=object).ravel()
        if len(given) != count:
            raise InputError(f"axes: there are {count} panels to draw, but {len(given)} axes.")
        for ax in given:
            check_type(ax, Axes, "axes")
        return given
    require_legible(count, _MOST_PANELS, "panels", "Draw fewer at a time.")
    if columns is None:
        columns = count if count <= 3 else math.ceil(math.sqrt(count))
    columns = min(check_count(columns, "columns"), count)
    rows = math.ceil(count / columns)
    figsize = _capped(columns * size[0] + margin[0], rows * size[1] + margin[1])
    figure = plt.figure(figsize=figsize, layout="constrained")
    return np.array([figure.add_subplot(rows, columns, panel + 1) for panel in range(count)])


def require_legible(count: int, limit: int, things: str, remedy: str) -> None:
    """Refuse a figure that nobody could read."""
    if count > limit:
        raise TooLargeError(f"A figure holds at most {limit} {things}, not {count:,}. {remedy}")


def legend_below(axes: Sequence[Axes], entries: dict[str, Artist]) -> Legend:
    """Put one legend under one axes or under a figure of several, in as few rows as fit."""
    figure = axes[0].figure
    room = figure.bbox.width / figure.dpi * POINTS - FONT_SIZE
    if len(axes) == 1 and len(figure.axes) > 1:
        room *= axes[0].get_position(original=True).width
    widths = [0.9 * (text_size(label)[0] + 4.2 * FONT_SIZE) for label in entries]
    columns = len(widths)
    while columns > 1 and sum(map(max, np.array_split(widths, columns))) > room:
        columns -= 1
    rows = math.ceil(len(entries) / columns)
    options: dict[str, Any] = {
        "handles": list(entries.values()),
        "labels": list(entries),
        "ncols": math.ceil(len(entries) / rows),
        "frameon": False,
        "columnspacing": 1.2,
        "fontsize": 0.9 * FONT_SIZE,
    }
    if len(axes) == 1:
        return literal(axes[0].legend(loc="upper center", bbox_to_anchor=(0.5, 0), **options))
    return literal(figure.legend(loc="outside lower center", **options))


def literal(legend: Legend) -> Legend:
    """Keep a legend's labels as text."""
    for text in legend.get_texts():
        text.set(**LITERAL)
    return legend


def wrapped(text: str, width: int) -> str:
    """Break long lines."""
    return "\n".join(textwrap.fill(line, width) for line in text.splitlines())


def text_size(text: str, size: float = FONT_SIZE) -> tuple[float, float]:
    """Measure the width and height of a text in points."""
    font, lines = FontProperties(size=size), text.split("\n")
    widths = [text_to_path.get_text_width_height_descent(line, font, False)[0] for line in lines]
    return max(widths), 1.2 * size * len(lines)


def _capped(width: float, height: float) -> tuple[float, float]:
    shrink = min(_LONGEST_SIDE / max(width, height), 1.0)
    return width * shrink, height * shrink
