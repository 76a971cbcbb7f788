"""One graph on one axes."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.lines import Line2D
from matplotlib.patches import Circle, FancyBboxPatch, PathPatch, Rectangle
from matplotlib.text import Text

from causalbayes.common.arrays import Floats
from causalbayes.common.display import some
from causalbayes.graphs.graph import Graph
from causalbayes.plots import style
from causalbayes.plots.arrows import ROUNDING, Head, Link, Shape, outline, trace
from causalbayes.plots.layout import Placement
from causalbayes.plots.sources import Edges, hidden_groups

# Each kind of edge, with its colour and its entry in the legend.
_KINDS = {
    "right": (style.BLUE, "as in the reference"),
    "reversed": (style.ORANGE, "reversed"),
    "undirected": (style.GREEN, "found, undirected"),
    "extra": (style.INK, "not in the reference"),
    "missed": (style.GREY, "missed"),
    "edge": (style.BLUE, None),
    "loop": (style.VERMILION, "feedback loop"),
    "hidden": (style.PURPLE, "hidden common cause"),
    "hidden, missed": (style.GREY, "hidden cause, missed"),
}
_DASHED = ("missed", "hidden", "hidden, missed")
_SIGNS = {"none": "-", "both": "<->", "bar": "-|"}
_SHAPES: dict[float, Shape] = {-1: "bar", 0: "diamond"}
# The legend's entry for each mark that tells a sign, or a doubt about the direction.
_HEADS: dict[str, tuple[str, Head, Shape]] = {
    "activation": ("activation", "solid", "point"),
    "bar": ("inhibition", "solid", "bar"),
    "diamond": ("no clear sign", "solid", "diamond"),
    "hollow": ("direction not identifiable", "hollow", "point"),
}
_SAMPLE_COURSE = np.array([[-8.0, 0.0], [8.0, 0.0]])
_BANNER_PADDING = 4.0
_ARC_HUB = 6.5  # The radius of the node on a hidden cause's arc, in points.
_SAMPLE_WEIGHTS = (0.25, 0.5, 1.0)


class _Name(Text):
    """Text whose size is in data units, so that it stays inside its box at any figure size."""

    def draw(self, renderer: RendererBase) -> None:
        origin, unit = self.get_transform().transform([(0, 0), (0, style.FONT_SIZE)])
        size = abs(unit[1] - origin[1]) / renderer.points_to_pixels(1.0)
        if size != self.get_fontsize():
            self.set_fontsize(size)
        super().draw(renderer)


def hidden_causes(edges: Edges, reference: Graph | None) -> dict[tuple[int, ...], str]:
    """Give the kind of each group of variables that gets a mark for a hidden cause."""
    found = edges.hidden > 0
    missed = [] if reference is None else hidden_groups(reference.bidirected & ~found)
    return dict.fromkeys(missed, "hidden, missed") | dict.fromkeys(hidden_groups(found), "hidden")


def draw(ax: Axes, layout: Placement, edges: Edges, reference: Graph | None) -> set[str]:
    """Draw the nodes, the edges and those missed; return the kinds drawn."""
    links = _arrows(edges, reference)
    for group, kind in hidden_causes(edges, reference).items():
        # A spoke is as strong as the best evidence that its variable belongs to the group.
        weights = edges.hidden[np.ix_(group, group)].max(axis=1)
        if (hub := layout.hubs.get(group)) is None:
            links.append(Link(group, kind, "both", weights[0]))
        else:
            links += [Link((hub, n), kind, "solid", w) for n, w in zip(group, weights, strict=True)]
            _hub(ax, layout.centres[hub], layout.halves[hub, 0], _KINDS[kind][0])
    names = dict(enumerate(edges.variables))
    for link, curve in zip(links, trace(layout, links), strict=True):
        missed = link.kind.endswith("missed")
        sign = _SIGNS.get(link.head) or _SIGNS.get(link.shape, "->")
        width = 0.8 if missed else _width(link.weight) * (0.7 if link.kind == "hidden" else 1)
        cause, effect = (names.get(node, "?") for node in link.ends)
        patch = PathPatch(
            outline(curve, width, link.head, link.shape, dashed=link.kind in _DASHED),
            facecolor=_KINDS[link.kind][0],
            linewidth=0,
            alpha=0.75 if missed else _opacity(link.weight),
            zorder=1 if link.kind in _DASHED else 2 + link.weight,
            label=f"{cause} {sign} {effect} ({link.kind})",
            in_layout=False,
        )
        ax.add_artist(patch)  # add_patch would spend most of the time on limits, set below.
        # A bare arc with two heads would read as mutual influence. A faint one is to stay faint.
        if link.head == "both" and link.weight > 0.5:
            _hub(ax, curve[len(curve) // 2], _ARC_HUB, _KINDS[link.kind][0])
    _nodes(ax, layout)
    (left, bottom), (right, top) = layout.bounds()
    if edges.covariates:
        top = _banner(ax, edges.covariates, layout)
    ax.set(xlim=(left, right), ylim=(bottom, top), aspect="equal")
    ax.set_axis_off()
    found = {"graded": edges.graded, "activation": (edges.sign[edges.weight > 0] > 0).any()}
    marks = {mark for link in links for mark in (link.kind, link.head, link.shape)}
    return marks | {mark for mark in found if found[mark]}


def banner_text(covariates: tuple[str, ...], layout: Placement) -> str:
    """Name the covariates, in lines no wider than the drawing."""
    room = np.ptp(layout.bounds()[:, 0]) - 6 * _BANNER_PADDING
    text = f"All adjusted for {some(style.tick_labels(covariates)[0])}"
    lines = (style.wrapped(text, width) for width in range(len(text), 0, -1))
    return next((line for line in lines if style.text_size(line)[0] <= room), text)


def legend_entries(drawn: set[str]) -> style.Entries:
    """Explain the colours, heads and widths that were drawn."""
    entries: dict[str, Artist] = {}
    for kind, (colour, label) in _KINDS.items():
        if label and kind in drawn:
            width = 1 if kind.endswith("missed") else _width(0.6 if kind == "hidden" else 1)
            entries[label] = Line2D(
                [], [], color=colour, lw=width, ls="--" if kind in _DASHED else "-"
            )
    neutral = style.BLUE if "edge" in drawn else "#666666"
    for mark, (label, head, shape) in _HEADS.items():
        if mark in drawn:
            sample = outline(_SAMPLE_COURSE, 1.4, head, shape)
            entries[label] = Line2D([], [], color=neutral, ls="", marker=sample, ms=16, mew=0)
    for weight in _SAMPLE_WEIGHTS if "graded" in drawn else ():
        entries[f"probability {weight:g}"] = Line2D(
            [], [], color=neutral, linewidth=_width(weight), alpha=_opacity(weight)
        )
    return list(entries.items())


def _arrows(edges: Edges, reference: Graph | None) -> list[Link]:
    """Give each edge its kind and head. An undirected edge appears once."""
    shown, looped, links = edges.weight > 0, edges.looped, []
    if reference is not None:
        two_cycles = reference.directed & reference.directed.T
        looped = looped | two_cycles
        # The opposite arrow stands in for a missed one, unless the reference has both.
        covered = shown | shown.T & ~two_cycles
        missed = reference.matrix & ~covered & ~np.tril(reference.undirected)
        for ends in map(tuple, np.argwhere(missed).tolist()):
            head: Head = "none" if reference.undirected[ends] else "solid"
            links.append(Link(ends, "missed", head, 0.0, looped[ends]))
    for ends in map(tuple, np.argwhere(shown & ~np.tril(edges.undirected)).tolist()):
        head = "hollow" if edges.unidentified[ends] else "solid"
        if edges.undirected[ends]:
            head = "none"
        kind = "loop" if looped[ends] else "edge"
        if reference is not None:
            kind = _verdict(edges, reference, ends)
        shape = _SHAPES.get(edges.sign[ends], "point")
        links.append(Link(ends, kind, head, edges.weight[ends], looped[ends], shape))
    return links


def _verdict(edges: Edges, reference: Graph, ends: tuple[int, ...]) -> str:
    forward, backward = reference.matrix[ends], reference.matrix.T[ends]
    if not (forward or backward):
        return "extra"
    if edges.undirected[ends] and not reference.undirected[ends]:
        return "undirected"
    if forward:
        return "right"
    # In a loop of two, this arrow adds to the true one and does not replace it.
    return "extra" if edges.looped[ends] and edges.weight.T[ends] > 0.5 else "reversed"


def _banner(ax: Axes, covariates: tuple[str, ...], layout: Placement) -> float:
    """Frame the drawing, with the covariates on its top edge; return how high that reaches.

    They act on every variable, and so many arrows would hide the graph.
    """
    (left, bottom), (right, top) = layout.bounds() + np.array([[1], [-1]])
    text = banner_text(covariates, layout)
    height = style.text_size(text)[1] + 2 * _BANNER_PADDING
    frame: dict[str, Any] = {"edgecolor": style.GREY, "linewidth": 0.6, "in_layout": False}
    ax.add_artist(Rectangle((left, bottom), right - left, top - bottom, fill=False, **frame))
    ax.add_artist(Rectangle((left, top), right - left, height, facecolor="#F0F0F0", **frame))
    place: dict[str, Any] = {"ha": "center", "va": "center", "in_layout": False, **style.LITERAL}
    ax.add_artist(_Name((left + right) / 2, top + height / 2, text, color=style.INK, **place))
    return float(top + height + 1)


def _hub(ax: Axes, centre: Floats, radius: float, colour: str) -> None:
    x, y = centre
    ax.add_artist(Circle((x, y), radius, fc=style.PALE, ec=colour, zorder=4, in_layout=False))
    ax.add_artist(_Name(x, y, "?", ha="center", va="center_baseline", zorder=5, in_layout=False))


def _nodes(ax: Axes, layout: Placement) -> None:
    for node, (label, anchor) in enumerate(zip(layout.labels, layout.anchors(), strict=True)):
        centre, half = layout.centres[node], layout.halves[node]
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
