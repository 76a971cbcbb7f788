"""The course and the outline of arrows.

An arrow is one filled shape in data coordinates. It therefore scales with its drawing, always ends
at its node's border, and is no darker where a translucent head meets the shaft.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from matplotlib.path import Path
from scipy.optimize import isotonic_regression

from causalbayes.common.arrays import Floats
from causalbayes.plots.layout import Placement

type Head = Literal["solid", "hollow", "none", "both"]
type Shape = Literal["point", "bar", "diamond"]

ROUNDING = 7.0  # The radius of a node's corners.
_CLEARANCE = 1.5  # Between an arrow and a node.
_DASH, _PERIOD = 4.0, 7.0
_SAMPLING = 0.5
_SWERVE, _LOOP_SWERVE = 4.5, 14.0  # How far opposite arrows part: as alternatives, and in a loop.
_HEAD_ROOM, _BAR_ROOM, _TAIL_ROOM = 9.5, 14.0, 4.5  # Along a node's border.
_BAR_GAP = 1.5  # A bar that touched its node would pass for the node's border.
_EASING = 70.0  # The length over which an end that was moved rejoins its route.


class Link(NamedTuple):
    """One stroke of a drawing. With the head "both" it is the arc of a hidden cause."""

    ends: tuple[int, ...]
    kind: str
    head: Head
    weight: float
    looped: bool = False
    shape: Shape = "point"


def trace(layout: Placement, links: Sequence[Link]) -> list[Floats]:
    """Run each link from border to border, with the ends at a node kept apart."""
    curves, arrows = [], {link.ends for link in links if link.head != "both"}
    tips: dict[int, list[tuple[int, int, float]]] = {}  # By node: (link, its end, room needed).
    for number, link in enumerate(links):
        is_arc = link.head == "both"
        route = layout.arcs[link.ends] if is_arc else layout.route(*link.ends)
        curve = _resampled(route, 0, _lengths(route)[-1], _SAMPLING)
        if not is_arc and link.ends[::-1] in arrows:  # Opposite arrows each keep to their left.
            bow = np.sin(np.pi * np.linspace(0, 1, len(curve)))[:, None]
            curve += (_LOOP_SWERVE * bow if link.looped else _SWERVE * bow**0.4) * _left(curve)
        curves.append(_trimmed(curve, layout, link.ends))
        room = _BAR_ROOM if link.shape == "bar" else _HEAD_ROOM
        for node, end, has_head in zip(
            link.ends, (0, -1), (is_arc, link.head != "none"), strict=True
        ):
            tips.setdefault(node, []).append((number, end, room if has_head else _TAIL_ROOM))
    for node, ends in sorted(tips.items()):
        points = np.array([curves[number][end] for number, end, _ in ends]) - layout.centres[node]
        moves = _fanned(points, np.array(ends)[:, 2], layout.halves[node]) - points
        for (number, end, _), move in zip(ends, moves, strict=True):
            lengths = _lengths(curves[number])
            away = np.abs(lengths - lengths[end]) / min(lengths[-1], _EASING)
            curves[number] += np.maximum(1 - away, 0)[:, None] ** 1.5 * move
    return [_trimmed(curve, layout, link.ends) for link, curve in zip(links, curves, strict=True)]


def outline(
    curve: Floats, width: float, head: Head, shape: Shape = "point", *, dashed: bool = False
) -> Path:
    """Return the shape of an arrow with a shaft of this width."""
    length = _lengths(curve)[-1]
    pointed = {"none": [], "both": [curve, curve[::-1]]}.get(head, [curve])
    size = min(6.5 + 1.5 * width, 0.6 * length / len(pointed)) if pointed else 0.0
    corners, hole = _head(shape, size, hollow=head == "hollow")
    head_length = -corners[:, 0].min()
    overlap = 0.3 + width * (shape == "diamond" and head != "hollow")
    tail, neck = head_length if head == "both" else 0.0, length - head_length
    if dashed:
        spans = [
            (start, min(start + _DASH, neck)) for start in np.arange(tail, neck - 0.1, _PERIOD)
        ]
    else:
        spans = [(tail, neck + (overlap if pointed else 0.0))]
    rings = [_band(_resampled(curve, start, end, 3.0), width) for start, end in spans]
    for course in pointed:
        base, tip = _resampled(course, neck, length, head_length)[[0, -1]]
        along = (tip - base) / np.hypot(*(tip - base))
        frame = np.array([along, [-along[1], along[0]]])
        rings.append(tip + corners @ frame)
        if head == "hollow":  # A ring that winds the other way is a hole.
            rings.append(tip + hole[::-1] @ frame)
    return Path.make_compound_path(*(Path([*ring, ring[0]], closed=True) for ring in rings))


def _head(shape: Shape, size: float, *, hollow: bool) -> tuple[Floats, Floats]:
    """Return the corners of a head that points right and ends at the origin, and of its hole."""
    if shape == "bar":
        half = size * np.array([0.22 if hollow else 0.13, 0.58])
        centre, signs = (-_BAR_GAP - half[0], 0), np.array([[-1, 1], [1, 1], [1, -1], [-1, -1]])
        return centre + signs * half, centre + signs * (half - 0.11 * size)
    if shape == "diamond":
        corners = size * np.array([[-1, 0], [-0.5, 0.4], [0, 0], [-0.5, -0.4]])
    else:
        corners = size * np.array([[-1, 0.42], [0, 0], [-1, -0.42]])
    centre = (-size * (0.5 if shape == "diamond" else 0.72), 0)
    return corners, centre + 0.62 * (corners - centre)


def _fanned(tips: Floats, room: Floats, half: Floats) -> Floats:
    """Slide points along the border of a box, as little as gives each its room."""
    radius = min(ROUNDING, *half)
    angles = np.linspace(0, 2 * np.pi, 200)
    turn = np.column_stack([np.cos(angles), np.sin(angles)])
    corners = np.where(turn < 0, -1, 1) * (half - radius) + (radius + _CLEARANCE + 0.2) * turn
    perimeter = _lengths(np.vstack([corners, corners[:1]]))[-1]
    border = _resampled(np.vstack([corners, corners[:1]]), 0, perimeter, _SAMPLING)[:-1]
    step = perimeter / len(border)
    at = step * np.linalg.norm(tips[:, None] - border, axis=2).argmin(axis=1)
    # Cut the border open at its widest gap, so that the points lie on a line. The least moves
    # that keep them apart are then an isotonic regression.
    order = np.argsort(at, kind="stable")
    order = np.roll(order, -1 - np.diff(at[order], append=at.min() + perimeter).argmax())
    line = at[order[0]] + (at[order] - at[order[0]]) % perimeter
    packed = (room[order].cumsum() - room[order] / 2) * min(0.9 * perimeter / room.sum(), 1.0)
    slide = isotonic_regression(line - packed).x + packed - line
    at[order] += slide.clip(-0.16 * perimeter, 0.16 * perimeter)
    return np.asarray(border[np.rint(at / step).astype(int) % len(border)])


def _trimmed(curve: Floats, layout: Placement, pair: tuple[int, ...]) -> Floats:
    """Cut off what lies inside the boxes at the two ends."""
    clear = [_distance(curve - layout.centres[node], layout.halves[node]) for node in pair]
    first, last = np.flatnonzero(np.minimum(*clear) > _CLEARANCE)[[0, -1]]
    return curve[first : last + 1]


def _band(points: Floats, width: float) -> Floats:
    side = width / 2 * _left(points)
    return np.concatenate([points + side, (points - side)[::-1]])


def _left(points: Floats) -> Floats:
    tangent = np.gradient(points, axis=0)
    return np.asarray(tangent[:, ::-1] * (-1, 1) / np.hypot(*tangent.T)[:, None])


def _distance(offsets: Floats, half: Floats) -> Floats:
    """Measure how far points lie outside a rounded box at the origin."""
    radius = min(ROUNDING, *half)
    return np.asarray(np.hypot(*np.maximum(np.abs(offsets) - half + radius, 0).T) - radius)


def _lengths(points: Floats) -> Floats:
    return np.concatenate([[0], np.hypot(*np.diff(points, axis=0).T).cumsum()])


def _resampled(points: Floats, start: float, end: float, step: float) -> Floats:
    """Take evenly spaced points between two distances along a curve."""
    at = np.linspace(start, end, min(int((end - start) / step) + 2, 4000))
    lengths = _lengths(points)
    return np.column_stack([np.interp(at, lengths, axis) for axis in points.T])
