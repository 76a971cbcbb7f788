"""Where nodes stand and edges run. All lengths are in points, at the nominal font size."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Literal

import numpy as np
from scipy.spatial import KDTree

from causalbayes.common.arguments import check_choice, listing
from causalbayes.common.arrays import Bools, Floats, Ints
from causalbayes.errors import InputError
from causalbayes.plots.style import POINTS, text_size, wrapped
from causalbayes.posterior.summaries import surest_first

type LayoutChoice = Literal["circular", "layered"] | Mapping[str, Sequence[float]]

_PADDING = np.array([7.0, 5.0])  # Between a name and its box.
_GAP, _TIGHT_GAP = 34.0, 20.0  # Between boxes: room for an arrowhead and some shaft.
_MARGIN = 8.0
_LEAST_SCALE = 0.7  # Of names that are still easy to read.
_LINE_LENGTH, _SPOKE_LENGTH = 16, 30  # Characters of a name in a box, and outside a ring.
_SMALLEST_RADIUS, _LARGEST_RADIUS = 42.0, 220.0  # Of a circle of boxes.
_RING_RADIUS = 185.0  # With its names, such a ring is about as wide as a page.
_DOT, _DOT_SPACING, _LABEL_OFFSET = 7.0, 30.0, 12.0
_BENDS = (0.0, 0.12, -0.12, 0.24, -0.24, 0.4, -0.4, 0.6, -0.6)
_ARC_BENDS = (0.4, -0.4, 0.55, -0.55, 0.25, -0.25, 0.75, -0.75, 1.0, -1.0)
_HUB, _HUB_ROOM = 7.0, 30.0  # A hidden cause's radius, and the space that it seeks around it.
# `_ARC_BENDS` suit arcs of this length. Shorter ones bend more, to clear their pair's arrows.
_ARC_LENGTH = 150.0
_LEFT = np.array([[0, -1], [1, 0]])  # A quarter turn.
_STEPS = np.linspace(0, 1, 48)[:, None]


@dataclass(frozen=True, eq=False)
class Placement:
    """The nodes of a drawing, and a route from centre to centre for each joined pair.

    Attributes
    ----------
    centres, halves
        The centre of each node, and half its width and height.
    ring
        Whether the nodes are dots on a circle about the origin, with their names outside.
    arcs
        For each pair with a hidden cause, a route that bows away from that of their arrows.
    hubs
        For each larger group with a hidden cause, its node. These come after the labelled ones.
    """

    labels: tuple[str, ...]
    centres: Floats
    halves: Floats
    ring: bool = False
    routes: dict[tuple[int, ...], Floats] = field(default_factory=dict)
    arcs: dict[tuple[int, ...], Floats] = field(default_factory=dict)
    hubs: dict[tuple[int, ...], int] = field(default_factory=dict)

    def route(self, cause: int, effect: int) -> Floats:
        """Return the points from one node to another."""
        if (cause, effect) in self.routes:
            return self.routes[cause, effect]
        return self.routes[effect, cause][::-1]

    def anchors(self) -> Floats:
        """Return where each name is written."""
        centres = self.centres[: len(self.labels)]
        return centres + _LABEL_OFFSET * _unit(centres) if self.ring else centres

    def bounds(self) -> Floats:
        """Return the lower left and upper right corners of all that is drawn."""
        points = [self.centres - self.halves, self.centres + self.halves]
        points += [*self.routes.values(), *self.arcs.values()]
        if self.ring:
            sizes = np.array([text_size(label) for label in self.labels])
            tips = self.anchors() + sizes[:, :1] * _unit(self.anchors())
            points += [tips - sizes[:, 1:] / 2, tips + sizes[:, 1:] / 2]
        stacked = np.concatenate(points)
        return np.array([stacked.min(axis=0) - _MARGIN, stacked.max(axis=0) + _MARGIN])

    @property
    def width(self) -> float:
        """The width of all that is drawn."""
        return float(np.ptp(self.bounds()[:, 0]))

    def spread(self, factor: float | Floats) -> "Placement":
        """Move the nodes apart, and keep their size."""
        routes = {pair: factor * route for pair, route in self.routes.items()}
        arcs = {pair: factor * arc for pair, arc in self.arcs.items()}
        return replace(self, centres=factor * self.centres, routes=routes, arcs=arcs)

    def with_hidden(self, groups: Iterable[tuple[int, ...]]) -> "Placement":
        """Make room for hidden causes: an arc for each pair, and a node for each larger group."""
        layout, pairs = self, []
        for group in dict.fromkeys(groups):
            if len(group) == 2:
                pairs.append(group)
            else:
                layout = layout._with_hub(group)
        arcs: dict[tuple[int, ...], Floats] = {}
        for pair in pairs:
            # Outside a circle of boxes there is room; outside a ring of dots stand the names.
            start, end = layout.centres[list(pair)]
            outwards = np.dot(_LEFT @ (end - start), start + end - 2 * layout.centres.mean(axis=0))
            side = -1 if (outwards < 0) != layout.ring else 1
            size = np.sqrt(_ARC_LENGTH / np.hypot(*(end - start)))
            bends = side * size * np.array(_ARC_BENDS)
            arcs[pair] = _clearest_arc(layout.centres, layout.halves, pair, bends)
        return replace(layout, arcs=arcs)

    def _with_hub(self, group: tuple[int, ...]) -> "Placement":
        """Add a node near the middle of the group, clear of the other nodes and of the arrows."""
        low, high = self.bounds() + np.array([[-1], [1]]) * (_HUB_ROOM + _HUB)
        spots = np.linspace(low, high, 41).T
        spots = np.stack(np.meshgrid(*spots), axis=-1).reshape(-1, 2)
        gaps = np.maximum(np.abs(spots[:, None] - self.centres) - self.halves, 0)
        crowding = np.maximum(_HUB + _HUB_ROOM - np.linalg.norm(gaps, axis=2).min(axis=1), 0)
        if self.routes:
            to_arrows = KDTree(np.concatenate(list(self.routes.values()))).query(spots)[0]
            crowding += np.maximum(2 * _HUB - to_arrows, 0)
        away = np.linalg.norm(spots - self.centres[list(group)].mean(axis=0), axis=1)
        hub = len(self.centres)
        centres = np.vstack([self.centres, spots[np.argmin(away + 6 * crowding)]])
        halves = np.vstack([self.halves, [_HUB, _HUB]])
        spokes: dict[tuple[int, ...], Floats] = {
            (hub, n): _clearest_arc(centres, halves, (hub, n), _BENDS) for n in group
        }
        routes, hubs = self.routes | spokes, self.hubs | {group: hub}
        return replace(self, centres=centres, halves=halves, routes=routes, hubs=hubs)


def lay_out(
    names: Sequence[str],
    weight: Floats,
    layout: LayoutChoice,
    earlier: Bools | None = None,
    room: float = np.inf,
) -> Placement:
    """Place the nodes, and route an edge between each pair that has weight either way.

    Layers keep the order of the pairs in `earlier`. A drawing that is wider than `room` will be
    scaled down, so to keep the names legible it is packed more tightly, or else runs sideways.
    """
    tried = [_placed(names, weight, layout, earlier, _GAP)]
    if tried[-1].width > room:
        tried.append(_placed(names, weight, layout, earlier, _TIGHT_GAP))
    if tried[-1].width > room / _LEAST_SCALE and layout == "layered":
        placed = _placed(names, weight, layout, earlier, _TIGHT_GAP, sideways=True)
        # Spare width goes between the layers, where it makes a hub's arrows less steep.
        tried.append(placed.spread(np.array([np.clip(room / placed.width, 1, 2), 1])))
    return min(tried, key=lambda placed: placed.width)


def _placed(
    names: Sequence[str],
    weight: Floats,
    layout: LayoutChoice,
    earlier: Bools | None,
    gap: float,
    *,
    sideways: bool = False,
) -> Placement:
    labels = tuple(wrapped(name, _LINE_LENGTH) for name in names)
    halves = np.array([text_size(label) for label in labels]) / 2 + _PADDING
    halves[:, 0] = np.maximum(halves[:, 0], 14.0)
    joined = np.triu(weight + weight.T > 0)
    if isinstance(layout, Mapping):
        return _boxes(labels, _separated(_given(layout, names), halves, gap), halves, joined)
    check_choice(layout, ("circular", "layered"), "layout")
    if layout == "layered":
        return _layered(labels, halves, weight, earlier, gap, sideways)
    start = np.pi if len(names) == 2 else np.pi / 2
    angles = start - 2 * np.pi * np.arange(len(names)) / len(names)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    radius = max(float(np.hypot(*_separated(circle, halves, gap)[0])), _SMALLEST_RADIUS)
    if radius <= _LARGEST_RADIUS * gap / _GAP:
        return _boxes(labels, radius * circle, halves, joined)
    return _ring(names, circle, joined)


def _given(positions: Mapping[str, Sequence[float]], names: Sequence[str]) -> Floats:
    named = {str(name): position for name, position in positions.items()}
    if absent := [name for name in names if name not in named]:
        raise InputError(
            f"layout: {listing(absent)} has no position. Give each variable an (x, y)."
        )
    owners: dict[tuple[float, ...], str] = {}
    for name in names:
        point = np.asarray(named[name])
        if point.shape != (2,) or point.dtype.kind not in "iuf" or not np.isfinite(point).all():
            raise InputError(f"layout: give {name!r} two finite numbers, not {named[name]!r}.")
        if (owner := owners.setdefault(tuple(point), name)) != name:
            raise InputError(f"layout: {owner!r} and {name!r} share a position. Move one of them.")
    return np.array(list(owners), dtype=float)


def _separated(points: Floats, halves: Floats, gap: float) -> Floats:
    """Scale the points just enough to leave a gap between every two boxes."""
    first, second = np.triu_indices(len(points), 1)
    offset = np.abs(points[first] - points[second])
    with np.errstate(divide="ignore"):
        touching = ((halves[first] + halves[second]) / offset).min(axis=1)
    return np.asarray(points * (touching + gap / np.hypot(*offset.T)).max(initial=0))


def _boxes(labels: tuple[str, ...], centres: Floats, halves: Floats, joined: Bools) -> Placement:
    """Join the boxes by straight lines, or by the slightest arc that passes no other box."""
    pairs = map(tuple, np.argwhere(joined).tolist())
    routes = {pair: _clearest_arc(centres, halves, pair, _BENDS) for pair in pairs}
    return Placement(labels, centres, halves, routes=routes)


def _clearest_arc(
    centres: Floats, halves: Floats, pair: tuple[int, ...], bends: Iterable[float]
) -> Floats:
    """Join two nodes with the first bend that passes no other box, or else the least covered."""
    others = np.delete(np.arange(len(centres)), pair)
    (start, end), tried = centres[list(pair)], []
    for bend in bends:
        arc = _bezier(start, (start + end) / 2 + bend * _LEFT @ (end - start), end)
        covered = (np.abs(arc[:, None] - centres[others]) < halves[others] + 8).all(axis=2).sum()
        if not covered:
            return arc
        tried.append((covered, arc))
    return min(tried, key=lambda attempt: attempt[0])[1]


def _ring(names: Sequence[str], circle: Floats, joined: Bools) -> Placement:
    """Put dots on a circle. Chords dip inwards, so that those between neighbours show."""
    labels = tuple(wrapped(name, _SPOKE_LENGTH) for name in names)
    roomy = min(_DOT_SPACING, 2 * np.pi * _RING_RADIUS / len(names))
    spacing = max(roomy, *(text_size(label)[1] for label in labels))
    radius = max(len(names) * spacing / (2 * np.pi), 130.0)
    centres = radius * circle
    routes: dict[tuple[int, ...], Floats] = {}
    for first, second in np.argwhere(joined).tolist():
        start, end = centres[first], centres[second]
        middle = (start + end) / 2
        dip = min(40 + 0.15 * np.hypot(*(end - start)), 0.5 * np.hypot(*middle))
        routes[first, second] = _bezier(start, middle - dip * _unit(middle), end)
    halves = np.full((len(names), 2), min(_DOT, spacing / 4))
    return Placement(labels, centres, halves, ring=True, routes=routes)


def _layered(
    labels: tuple[str, ...],
    halves: Floats,
    weight: Floats,
    earlier: Bools | None,
    gap: float,
    sideways: bool,
) -> Placement:
    """Let Graphviz put causes above their effects, and route the edges between the boxes."""
    try:
        import pygraphviz
    except ImportError as error:
        raise ImportError(
            'layout="layered" needs pygraphviz. Install causalbayes[layout], or use '
            'layout="circular".'
        ) from error
    # Wide ranks need room for slanting edges.
    rank_gap = max(_GAP, (5 if sideways else 13 * gap / _GAP) * np.sqrt(len(labels)))
    dot = pygraphviz.AGraph(
        directed=True,
        ranksep=rank_gap / POINTS,
        nodesep=(gap - 14) / POINTS,
        rankdir="LR" if sideways else "TB",
    )
    for node, (width, height) in enumerate(2 * halves / POINTS):
        dot.add_node(node, label="", shape="box", fixedsize=True, width=width, height=height)
    likelier = (weight > weight.T) | np.triu((weight == weight.T) & (weight > 0))
    if earlier is not None and earlier.any():
        ranks = _ranks(weight * likelier + (weight.max() + 1) * earlier)
        likelier = (likelier | likelier.T) & (ranks[:, None] < ranks)
        layers = [np.flatnonzero(ranks == rank).tolist() for rank in range(ranks.max() + 1)]
        for layer in layers:
            dot.add_subgraph(layer, rank="same")
        for above, below in pairwise(layers):
            if not likelier[np.ix_(above, below)].any():  # An edge that is not drawn orders them.
                dot.add_edge(above[0], below[0], weight=0)
    elif not sideways:  # Keeps unconnected parts out of one long row.
        dot.graph_attr.update(pack=14, packmode="node")
    pairs = np.argwhere(likelier).tolist()
    dot.add_edges_from(pairs, dir="none")
    dot.layout("dot")
    centres = np.concatenate([_points(node.attr["pos"]) for node in dot.nodes()])
    routes: dict[tuple[int, ...], Floats] = {}
    for cause, effect in pairs:
        knots = _points(dot.get_edge(cause, effect).attr["pos"])
        pieces = [_bezier(*knots[knot : knot + 4]) for knot in range(0, len(knots) - 1, 3)]
        routes[cause, effect] = np.concatenate([centres[[cause]], *pieces, centres[[effect]]])
    return Placement(labels, centres, halves, routes=routes)


def _ranks(weight: Floats) -> Ints:
    """Give each node the length of the longest path to it, without the lightest arrow of a loop."""
    above = surest_first(weight, np.zeros(weight.shape, dtype=bool))
    ranks = np.zeros(len(weight), dtype=np.int64)
    while ((deeper := (above * (ranks[:, None] + 1)).max(axis=0)) > ranks).any():
        ranks = deeper
    return ranks


def _points(position: str) -> Floats:
    return np.array([pair.split(",") for pair in position.split()], dtype=float)


def _bezier(*controls: Floats) -> Floats:
    """Trace a Bezier curve by de Casteljau's recurrence."""
    if len(controls) == 1:
        return controls[0]
    return (1 - _STEPS) * _bezier(*controls[:-1]) + _STEPS * _bezier(*controls[1:])


def _unit(vectors: Floats) -> Floats:
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9))
