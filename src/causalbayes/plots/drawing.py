"""One graph on one axes."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.lines import Line2D
from matplotlib.patches import FancyBboxPatch, PathPatch
from matplotlib.text import Text

from causalbayes.common.arrays import Bools
from causalbayes.plots import style
from causalbayes.plots.arrows import ROUNDING, Head, outline, trace
from causalbayes.plots.edges import Edges
from causalbayes.plots.layout import Layout

# Each kind of edge, with its colour and its entry in the legend.
_KINDS = {
    "right": (style.BLUE, "as in the reference"),
    "reversed": (style.ORANGE, "reversed"),
    "undirected": (style.GREEN, "found, undirected"),
    "extra": (style.INK, "not in the reference"),
    "missed": (style.GREY, "missed"),
    "edge": (style.BLUE, None),
}
_SAMPLE_WEIGHTS = (0.25, 0.5, 1.0)


class _Name(Text):
    """Text whose size is in data units, so that it stays inside its box at any figure size."""

    def draw(self, renderer: RendererBase) -> None:
        origin, unit = self.get_transform().transform([(0, 0), (0, style.FONT_SIZE)])
        size = abs(unit[1] - origin[1]) / renderer.points_to_pixels(1.0)
        if size != self.get_fontsize():
            self.set_fontsize(size)
        super().draw(renderer)


def draw(ax: Axes, layout: Layout, edges: Edges, shown: Bools, reference: Bools | None) -> set[str]:
    """Draw the nodes, the edges that are `shown` and those missed; return the kinds drawn."""
    arrows = _arrows(edges, shown, reference)
    curves = trace(layout, {pair: head for pair, (_, head) in arrows.items()})
    for (cause, effect), (kind, head) in arrows.items():
        weight, curve = edges.weight[cause, effect], curves[cause, effect]
        missed = kind == "missed"
        link = "-" if head == "none" else "->"
        patch = PathPatch(
            outline(curve, 0.8 if missed else _width(weight), head, dashed=missed),
            facecolor=_KINDS[kind][0],
            linewidth=0,
            alpha=0.75 if missed else _opacity(weight),
            zorder=1 if missed else 2 + weight,
            label=f"{edges.variables[cause]} {link} {edges.variables[effect]} ({kind})",
            in_layout=False,
        )
        ax.add_artist(patch)  # add_patch would spend most of the time on limits, set below.
    _nodes(ax, layout)
    (left, bottom), (right, top) = layout.bounds()
    ax.set(xlim=(left, right), ylim=(bottom, top), aspect="equal")
    ax.set_axis_off()
    graded = {"graded"} if edges.graded(shown) else set()
    return graded | {mark for marks in arrows.values() for mark in marks}


def legend_entries(drawn: set[str]) -> style.Entries:
    """Explain the colours, heads and widths that were drawn."""
    entries: dict[str, Artist] = {}
    for kind, (colour, label) in _KINDS.items():
        if label and kind in drawn:
            line: dict[str, Any] = {"lw": 1, "ls": "--"} if kind == "missed" else {"lw": _width(1)}
            entries[label] = Line2D([], [], color=colour, **line)
    neutral = style.BLUE if "edge" in drawn else "#666666"
    if "hollow" in drawn:
        entries["direction not identifiable"] = Line2D(
            [], [], color=neutral, linestyle="", marker=">", markersize=7, markerfacecolor="none"
        )
    for weight in _SAMPLE_WEIGHTS if "graded" in drawn else ():
        entries[f"probability {weight:g}"] = Line2D(
            [], [], color=neutral, linewidth=_width(weight), alpha=_opacity(weight)
        )
    return list(entries.items())


def _arrows(
    edges: Edges, shown: Bools, reference: Bools | None
) -> dict[tuple[int, int], tuple[str, Head]]:
    """Give each edge its kind and head. An undirected edge appears once."""
    arrows: dict[tuple[int, int], tuple[str, Head]] = {}
    if reference is not None:
        lines = reference & reference.T
        for cause, effect in np.argwhere(reference & ~shown & ~shown.T & ~np.tril(lines)).tolist():
            arrows[cause, effect] = "missed", "none" if lines[cause, effect] else "solid"
    for cause, effect in np.argwhere(shown & ~np.tril(edges.undirected)).tolist():
        head: Head = "hollow" if edges.unidentified[cause, effect] else "solid"
        if edges.undirected[cause, effect]:
            head = "none"
        if reference is None:
            kind = "edge"
        elif not (reference[cause, effect] or reference[effect, cause]):
            kind = "extra"
        elif head == "none" and reference[cause, effect] != reference[effect, cause]:
            kind = "undirected"
        else:
            kind = "right" if reference[cause, effect] else "reversed"
        arrows[cause, effect] = kind, head
    return arrows


def _nodes(ax: Axes, layout: Layout) -> None:
    for label, centre, half, anchor in zip(
        layout.labels, layout.centres, layout.halves, layout.anchors(), strict=True
    ):
        box = FancyBboxPatch(
            tuple(centre - half),
            2 * half[0],
            2 * half[1],
            boxstyle=f"round,pad=0,rounding_size={min(ROUNDING, *half)}",
            facecolor="white",
            edgecolor=style.INK,
            linewidth=0.8,
            zorder=4,
            in_layout=False,
        )
        ax.add_artist(box)
        place: dict[str, Any] = {"ha": "center", "color": style.INK}
        if layout.ring:  # Names radiate from the circle, and none is upside down.
            flipped = centre[0] < -1e-9
            angle = np.degrees(np.arctan2(centre[1], centre[0])) + 180 * flipped
            place = {"ha": "right" if flipped else "left", "rotation": angle}
        options = {"rotation_mode": "anchor", "zorder": 5, "in_layout": False, **style.LITERAL}
        ax.add_artist(_Name(anchor[0], anchor[1], label, va="center_baseline", **place, **options))


def _width(weight: float) -> float:
    return 0.4 + 2.1 * weight


def _opacity(weight: float) -> float:
    return 0.4 + 0.6 * weight
