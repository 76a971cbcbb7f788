"""What all figures share: colours, sizes, and the handling of names as text."""

import math
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import FigureBase
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path
from numpy.typing import NDArray

from causalbayes.common.arguments import check_count, check_type
from causalbayes.common.arrays import Floats
from causalbayes.errors import InputError, TooLargeError

type AxesArray = NDArray[np.object_]
type Entries = Sequence[tuple[str, Artist]]  # Of a legend.

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
BLUE, ORANGE, GREEN, VERMILION = "#0072B2", "#E69F00", "#009E73", "#D55E00"
SKY, PURPLE = "#56B4E9", "#CC79A7"
INK, GREY, PALE = "#262626", "#9A9A9A", "#DDDDDD"

FONT_SIZE = 10.0
POINTS = 72.0  # In an inch.
# Users' names are never mathematics or TeX, whatever dollar signs they hold.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
TICKS: dict[str, Any] = {"fontsize": 0.9 * FONT_SIZE, **LITERAL}

_LONGEST_LINE = 60  # Characters.
_LEGEND_ROW = 13.5  # Points.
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


def legend_below(axes: Sequence[Axes], entries: Entries) -> None:
    """Put one legend under a drawing of equal aspect, or under a figure of several."""
    ax, figure = axes[0], axes[0].figure
    if len(axes) > 1:
        _legend(figure, entries, figure.bbox.width / figure.dpi, loc="outside lower center")
        return
    # The legend goes inside, on added space, where no layout of the caller's can cut it off.
    rows = _legend(ax, entries, _room(ax), loc="lower center", borderaxespad=0)
    needed, (width, height) = _LEGEND_ROW * rows + 10, POINTS * inches(ax)
    (left, right), (bottom, top) = ax.get_xlim(), ax.get_ylim()
    scale = min(width / (right - left), max(height - needed, height / 2) / (top - bottom))
    ax.set_ylim(bottom - needed / scale, top)


def inches(ax: Axes) -> Floats:
    """Return the width and height allotted to an axes, whatever its aspect makes of them."""
    figure = ax.figure
    return np.asarray(
        np.multiply(ax.get_position(original=True).size, figure.bbox.size) / figure.dpi
    )


def heading(ax: Axes, title: str | None, entries: Entries = ()) -> None:
    """Put a title and a legend above the axes, where they hide no data."""
    gap = 6.0
    if entries:
        place = {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "borderaxespad": 0.1}
        gap += _LEGEND_ROW * _legend(ax, entries, 0.85 * _room(ax), **place) + 4
    if title:
        text = wrapped(str(title), max(int(11 * _room(ax)), 12))
        ax.set_title(text, pad=gap, fontsize=FONT_SIZE + 1, **LITERAL)


def open_frame(ax: Axes) -> None:
    """Hide the top and right of the frame."""
    ax.spines[["top", "right"]].set_visible(False)


def tick_labels(names: Iterable[object], link: str = ": ") -> tuple[list[str], float]:
    """Put each name, or tuple of names, on one line; and measure the widest in inches."""
    groups = (name if isinstance(name, tuple) else (name,) for name in names)
    labels = [link.join(_one_line(str(name)) for name in group) for group in groups]
    return labels, max(text_size(label, TICKS["fontsize"])[0] for label in labels) / POINTS


def _one_line(name: str) -> str:
    """Cut the middle out of a name that is too long for a line; its ends usually tell it apart."""
    name, half = " ".join(name.splitlines()), _LONGEST_LINE // 2
    return name if len(name) <= _LONGEST_LINE else f"{name[:half]}\u2026{name[1 - half :]}"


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


def _room(ax: Axes) -> float:
    """Return the width in inches that an axes may fill, with its labels."""
    figure = ax.figure
    spec = ax.get_subplotspec()
    share = 1.0 if spec is None else len(spec.colspan) / spec.get_gridspec().ncols
    return float(share * figure.bbox.width / figure.dpi)


def _legend(owner: Axes | FigureBase, entries: Entries, room: float, **place: Any) -> int:
    """Make a legend in as few rows as fit this width in inches, and return their number."""
    labels, handles = zip(*entries, strict=True)
    widths = [0.9 * (text_size(label)[0] + 4.2 * FONT_SIZE) / POINTS for label in labels]
    columns = len(widths)
    while columns > 1 and sum(map(max, np.array_split(widths, columns))) > room - 0.1:
        columns -= 1
    rows = math.ceil(len(entries) / columns)
    legend = owner.legend(
        handles,
        labels,
        ncols=math.ceil(len(entries) / rows),
        frameon=False,
        columnspacing=1.2,
        fontsize=0.9 * FONT_SIZE,
        **place,
    )
    for text in legend.get_texts():
        text.set(**LITERAL)
    return rows
