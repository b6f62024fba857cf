"""Trace the outlines of labels along the cracks between pixels, and simplify them without losing a pixel.

A staircase of cracks is replaced by straight edges that leave every pixel's centre on its own side, found
by narrowing a cone of directions (Sklansky and Gonzalez, Pattern Recognition 12, 1980). So the polygons
give back the mask exactly, stay within a pixel of it, and cannot cross. A border between two labels is
simplified in the same direction for both, so they share it exactly.

Coordinates are in half pixels until the end, which keeps the arithmetic exact.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray
from skimage.measure import label as connected_components

from acsfcm.core.jit import F64x2, I32x1, I64x1, U8x1, exact_kernel

_OUTSIDE = -1

# What a point on a ring is. The last two are always kept, and cut the ring into arcs.
_CANDIDATE, _STAIR, _SEAM, _CORNER = range(4)
_MOST_DRIFT = 0.12  # an edge's mean distance to one side of its cracks, so that areas keep
_HAIR = 0.02  # pixels; enough to survive being divided by the width, in 32 bits
_FLAT_RUN = 5  # times the run before it: on a circle no run is longer, so the rest of this one is straight

# Within a column of pixels. A slit is far too thin to see, and misses the pixels' centres.
_SLIT_SIDES = 0.502, 0.506


class Rings(NamedTuple):
    """Closed paths with their component on the right. Each has a corner where it turns or meets another."""

    corners: NDArray[np.int32]
    """(corners, 2): x and y, ring after ring."""
    is_junction: NDArray[np.bool_]
    """Whether three or four cracks meet at the corner."""
    is_leading: NDArray[np.bool_]
    """Of the two rings along the side that starts at the corner, this holds for exactly one."""
    starts: NDArray[np.int64]
    """Each ring's first corner, and then the number of corners."""
    components: NDArray[np.int32]
    """Each ring's, from 0. A component's first ring is its outside, and any others are its holes."""
    labels: NDArray[Any]
    """Each ring's."""


@exact_kernel
def _follow(
    pixels: I32x1, width: int, tops: I64x1, places: I64x1, is_junction: U8x1, is_leading: U8x1, ends: I64x1
) -> None:
    """Go round from each of `tops` that is on no ring yet, and note in `ends` where that ring stops.

    A corner's place is that of the pixel above and to its left. Headings are east, south, west and north.
    """
    moves, on_right = (1, width, -1, -width), (width + 1, width, 0, 1)
    is_passed, count = np.zeros(len(pixels), np.uint8), 0
    for index in range(len(tops)):
        own, place = pixels[tops[index]], tops[index] - on_right[0]
        before, heading = -1, 0
        while heading or not is_passed[place]:
            is_passed[place] |= heading == 0
            a, b, c, d = pixels[place], pixels[place + 1], pixels[place + width + 1], pixels[place + width]
            cracks = int(a != b) + int(b != c) + int(c != d) + int(d != a)
            if heading != before or cracks > 2:
                places[count], is_junction[count] = place, cracks > 2
                is_leading[count] = own > pixels[place + on_right[(heading + 3) % 4]]
                count += 1
                ends[index] = count
            place, before = place + moves[heading], heading
            # Trying left first joins a component across a diagonal, so that no ring touches itself.
            if pixels[place + on_right[(heading + 3) % 4]] == own:
                heading = (heading + 3) % 4
            elif pixels[place + on_right[heading]] != own:
                heading = (heading + 1) % 4


def trace_rings(labels: NDArray[Any], connectivity: int = 1) -> Rings:
    """Around the components of every label but 0: 4-connected, or 8-connected with `connectivity` 2."""
    numbered = connected_components(labels, connectivity=connectivity).astype(np.int32, copy=False)
    padded = np.pad(numbered, 1, constant_values=_OUTSIDE)
    width, pixels = padded.shape[1], padded.ravel()
    is_crack = pixels[width:] != pixels[:-width]
    tops = np.flatnonzero(is_crack & (pixels[width:] > 0)) + width
    most = 2 * (np.count_nonzero(is_crack) + np.count_nonzero(pixels[1:] != pixels[:-1]))
    places, ends = np.empty(most, np.int64), np.zeros(len(tops), np.int64)
    is_junction, is_leading = np.empty((2, most), np.uint8)
    _follow(pixels, width, tops, places, is_junction, is_leading, ends)
    starts, tops = np.append(0, ends[ends > 0]), tops[ends > 0]
    used = slice(starts[-1])
    return Rings(
        np.stack(np.divmod(places[used], width)[::-1], axis=1, dtype=np.int32),
        is_junction[used].view(bool),
        is_leading[used].view(bool),
        starts,
        pixels[tops] - 1,
        labels[tops // width - 1, tops % width - 1],
    )


def neighbours_in_rings(starts: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The index before each, and the one after it, where rings begin at `starts`."""
    before, after = np.arange(starts[-1]) - 1, np.arange(starts[-1]) + 1
    before[starts[:-1]], after[starts[1:] - 1] = starts[1:] - 1, starts[:-1]
    return before, after


@dataclass(frozen=True)
class Outlines:
    """A polygon for each connected component of each label. Pixels' corners are whole numbers."""

    points: NDArray[np.float64]
    """(points, 2): x and y, ring after ring."""
    is_corner: NDArray[np.bool_]
    """Whether a point is a square corner or a junction of labels, rather than part of a curve."""
    starts: NDArray[np.int64]
    """Each ring's first point, and then the number of points. A ring has its label on the right."""
    ring_polygons: NDArray[np.int32]
    """The polygon that each ring bounds. A polygon's first ring is its outside, and any others are holes."""
    ring_labels: NDArray[Any]
    tops: NDArray[np.int32]
    """(rings, 2): the column and row of the first pixel within each ring."""

    @cached_property
    def labels(self) -> NDArray[Any]:
        """Each polygon's."""
        return self.ring_labels[np.unique(self.ring_polygons, return_index=True)[1]]

    def polygons(self) -> NDArray[Any]:
        """As shapely's."""
        lengths, order = np.diff(self.starts), np.argsort(self.ring_polygons, kind="stable")
        if not len(lengths):
            return np.empty(0, object)
        rings = shapely.linearrings(self.points, indices=np.repeat(np.arange(len(lengths)), lengths))
        return shapely.polygons(rings[order], indices=self.ring_polygons[order])


@exact_kernel
def _choose(xs: I32x1, ys: I32x1, kinds: U8x1, following: I64x1, arcs: I64x1, is_kept: U8x1) -> None:
    """Go along each arc from its first point, every time to the farthest point in sight."""
    for start in arcs:
        while True:
            x = y = left_x = left_y = right_x = right_y = area = 0
            point, reached = start, -1
            while reached < 0 or kinds[point] < _SEAM:
                point, last_x, last_y = following[point], x, y
                x, y = xs[point] - xs[start], ys[point] - ys[start]
                area += last_x * y - last_y * x
                # Of a straight run, only the cracks at its ends can hide anything.
                along_x, along_y = np.sign(x - last_x), np.sign(y - last_y)
                if kinds[point] in (_STAIR, _CORNER):
                    crack_x, crack_y = x - along_x, y - along_y
                else:
                    crack_x, crack_y = last_x + along_x, last_y + along_y
                if crack_x or crack_y:
                    if (crack_x + along_y) * left_y <= (crack_y - along_x) * left_x:
                        left_x, left_y = crack_x + along_y, crack_y - along_x
                    if (crack_x - along_y) * right_y >= (crack_y + along_x) * right_x:
                        right_x, right_y = crack_x - along_y, crack_y + along_x
                    if left_x * right_y <= left_y * right_x:
                        break
                is_in_sight = left_x * y > left_y * x and x * right_y > y * right_x
                is_balanced = area**2 <= (4 * _MOST_DRIFT) ** 2 * (x * x + y * y)
                if kinds[point] != _STAIR and (reached < 0 or (is_in_sight and is_balanced)):
                    reached = point
            start = reached
            is_kept[start] = 1
            if kinds[start] >= _SEAM:
                break


def _points_on(
    rings: Rings, shape: tuple[int, ...]
) -> tuple[NDArray[np.int32], NDArray[np.uint8], NDArray[Any]]:
    """Each corner, then one or two candidates on the run that follows it: (points, kinds, their corners).

    The middle of a run lies on the slope or curve that the stairs stand for.
    """
    corners, is_junction = rings.corners, rings.is_junction
    before, after = neighbours_in_rings(rings.starts)
    sides = corners[after] - corners
    lengths, along = np.abs(sides).sum(axis=1), np.sign(sides)
    is_riser = (lengths == 1) & (
        is_junction | is_junction[after] | (along[before] == along[after]).all(axis=1)
    )
    is_sharp = is_junction | ~(is_riser | is_riser[before]) | (corners % shape[::-1] == 0).all(axis=1)

    def inset(end: NDArray[np.int64], beyond: NDArray[np.int64], tread: NDArray[np.int64]) -> NDArray[Any]:
        return np.minimum(lengths, _FLAT_RUN * np.where(is_sharp[end] | is_sharp[beyond], 1, lengths[tread]))

    first = inset(np.arange(len(corners)), before, before[before])
    second = 2 * lengths - inset(after, after[after], after[after])
    owner, rank = np.nonzero(np.stack(np.broadcast_arrays(True, True, first < second), axis=1))
    distances = np.stack(np.broadcast_arrays(0, first, second), axis=1, dtype=np.int32)[owner, rank]
    kinds = np.where(rank > 0, _CANDIDATE, np.where(is_sharp[owner], _CORNER, _STAIR)).astype(np.uint8)
    return 2 * corners[owner] + distances[:, None] * along[owner], kinds, owner


def _reading_order(points: NDArray[np.int32]) -> NDArray[np.int64]:
    return points[:, 1].astype(np.int64) << 32 | points[:, 0]


def _outlines(
    rings: Rings, points: NDArray[Any], is_corner: NDArray[np.bool_], owner: NDArray[Any]
) -> Outlines:
    """`owner` is the corner of the rings that each point is on or after."""
    rows, columns = np.divmod(np.minimum.reduceat(_reading_order(rings.corners), rings.starts[:-1]), 1 << 32)
    starts = np.searchsorted(owner, rings.starts)
    return Outlines(
        points, is_corner, starts, rings.components, rings.labels, np.stack([columns, rows], axis=1)
    )


def trace_outlines(labels: NDArray[Any]) -> Outlines:
    """Of the 4-connected components of every label but 0 in a picture."""
    rings = trace_rings(labels)
    points, kinds, owner = _points_on(rings, labels.shape)
    starts, (xs, ys) = np.searchsorted(owner, rings.starts), np.ascontiguousarray(points.T)
    # A ring without a corner is cut at its topmost candidate, on which both of its sides agree.
    order = np.where(kinds == _CANDIDATE, _reading_order(points), np.iinfo(np.int64).max)
    order[kinds == _CORNER] = -1
    is_first = order == np.repeat(np.minimum.reduceat(order, starts[:-1]), np.diff(starts))
    kinds[is_first & (kinds == _CANDIDATE)] = _SEAM
    before, after = neighbours_in_rings(starts)
    is_kept, is_leading = kinds >= _SEAM, rings.is_leading[owner]
    ends = np.flatnonzero(is_kept)
    _choose(xs, ys, kinds, after, ends[is_leading[ends]], is_kept.view(np.uint8))
    _choose(xs, ys, kinds, before, ends[~is_leading[before[ends]]], is_kept.view(np.uint8))
    return _outlines(rings, points[is_kept] / 2, kinds[is_kept] == _CORNER, owner[is_kept])


def trace_for_painting(labels: NDArray[Any]) -> Outlines:
    """Outlines for readers that cut coordinates down to whole numbers, and paint the edges as well.

    Those readers get the mask back only if every point lies in a pixel of its own label and every edge is
    level, upright or diagonal. So these pass a hair inside the middle of every crack, which also
    keeps pixels that touch at a corner in one valid polygon.
    """
    rings = trace_rings(labels, connectivity=2)
    after = neighbours_in_rings(rings.starts)[1]
    sides = rings.corners[after] - rings.corners
    along = np.sign(sides)
    owner, is_last = np.nonzero(np.stack([np.ones(len(sides), bool), (sides != along).any(axis=1)], axis=1))
    points = (rings.corners + along / 2)[owner] + (sides - along)[owner] * is_last[:, None]
    before, after = neighbours_in_rings(np.searchsorted(owner, rings.starts))
    headings = np.sign(points[after] - points)
    is_bend = (headings != headings[before]).any(axis=1)
    points += along[owner, ::-1] * (-_HAIR, _HAIR)
    return _outlines(rings, points[is_bend], np.ones(is_bend.sum(), bool), owner[is_bend])


@exact_kernel
def _find_edges(points: F64x2, after: I64x1, cracks: I64x1, edges: I64x1) -> None:
    """Note the edge that passes each of the sorted `cracks`, which are as `_crack` numbers them."""
    for edge in range(len(after)):
        x, y, end_x, end_y = points[edge, 0], points[edge, 1], points[after[edge], 0], points[after[edge], 1]
        for column in range(math.ceil(min(x, end_x) - 0.5), math.ceil(max(x, end_x) - 0.5)):
            row = math.floor(y + (end_y - y) * (column + 0.5 - x) / (end_x - x) + 0.5)
            crack = row << 32 | column << 1 | (end_x < x)
            at = np.searchsorted(cracks, crack)
            if at < len(cracks) and cracks[at] == crack:
                edges[at] = edge


def _crack(rows: NDArray[Any], columns: NDArray[Any], is_westward: bool) -> NDArray[np.int64]:
    """A number for the crack above each pixel, as a ring passes it in one direction."""
    return rows.astype(np.int64) << 32 | columns << 1 | is_westward


@exact_kernel
def _walk(after: I64x1, order: I64x1, is_first: U8x1) -> None:
    """List the points of each cycle in turn. `after` is used up."""
    count = 0
    for start in range(len(after)):
        point = start
        while after[point] >= 0:
            order[count], is_first[count] = point, point == start
            after[point], point = -1, after[point]
            count += 1


def open_holes(outlines: Outlines, labels: NDArray[Any]) -> tuple[list[NDArray[np.float64]], NDArray[Any]]:
    """The points of valid polygons without holes, and which of the outlines' polygons each is from.

    A slit goes up from the top of a hole to the outside or to a higher hole, and is spliced into both rings.
    """
    if not len(outlines.points):
        return [], np.empty(0, np.intp)
    is_hole = np.ones(len(outlines.ring_polygons), bool)
    is_hole[np.unique(outlines.ring_polygons, return_index=True)[1]] = False
    points, (columns, rows), height = outlines.points, outlines.tops[is_hole].T, len(labels)
    slit_columns, places = np.unique(columns, return_inverse=True)
    run_starts = np.flatnonzero(np.diff(labels.T[slit_columns], axis=1, prepend=0))
    run_tops = run_starts[np.searchsorted(run_starts, places * height + rows) - 1] % height
    cracks = np.append(_crack(run_tops, columns, False), _crack(rows, columns, True))
    after, edges, by_crack = (
        neighbours_in_rings(outlines.starts)[1],
        np.empty_like(cracks),
        np.argsort(cracks),
    )
    _find_edges(points, after, cracks[by_crack], edges)

    # A slit's corners, by row: top left, bottom left, top right and bottom right.
    edges, xs = (
        np.tile(edges[np.argsort(by_crack)], 2),
        np.add.outer(_SLIT_SIDES, columns).repeat(2, 0).ravel(),
    )
    (x, y), (run, rise) = points[edges].T, (points[after[edges]] - points[edges]).T
    along = np.lexsort(((xs - x) / run, edges))
    points = np.insert(points, edges[along] + 1, np.c_[xs, y + rise * (xs - x) / run][along], axis=0)
    corners = (edges + 1 + np.argsort(along)).reshape(4, -1)
    starts = outlines.starts + np.searchsorted(edges[along], outlines.starts)
    after, owners = neighbours_in_rings(starts)[1], np.repeat(outlines.ring_polygons, np.diff(starts))
    after[corners[0]], after[corners[3]] = corners[1], corners[2]

    # Where two rings of a polygon touch, the slits have cut it in two.
    whole = np.flatnonzero((points == points.round()).all(axis=1))
    whole = whole[np.lexsort((_reading_order(points[whole].astype(np.int32)), owners[whole]))]
    is_touch = (np.diff(points[whole], axis=0) == 0).all(axis=1) & (np.diff(owners[whole]) == 0)
    one, other = whole[:-1][is_touch], whole[1:][is_touch]
    after[one], after[other] = after[other], after[one]
    order, is_first = np.empty_like(after), np.empty(len(after), np.uint8)
    _walk(after, order, is_first)
    firsts = np.flatnonzero(is_first)
    points, ends = points[order].round(4), [*firsts.tolist(), len(order)]
    return [points[start:end] for start, end in pairwise(ends)], owners[order[firsts]]
