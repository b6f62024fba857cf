"""Trace the outlines of labels along the cracks between pixels, and simplify them without losing a pixel.

A staircase of cracks is replaced by straight edges that leave every pixel's centre on its own side, found
by narrowing a cone of directions (Sklansky and Gonzalez, Pattern Recognition 12, 1980). So the polygons
give back the mask exactly, stay within a pixel of it, and cannot cross. A border between two labels is
simplified in the same direction for both, so they share it exactly.

Coordinates are in half pixels until the end, which keeps the arithmetic exact.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray

from acsfcm.core.jit import F64x2, I32x1, I32x2, I64x1, U8x1, U8x2, exact_kernel, subroutine
from acsfcm.measure.connected import Runs, renumbering

_OUTSIDE = -1
_EAST, _ALONG = 0, np.array([(1, 0), (0, 1), (-1, 0), (0, -1)], np.int32)  # headings, clockwise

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
    turns: NDArray[np.uint8]
    """(corners, 3): the heading from there; whether three or four cracks meet there; and whether the ring
    leads, which of the two rings along a side exactly one does."""
    starts: NDArray[np.int64]
    """Each ring's first corner, and then the number of corners."""
    polygons: NDArray[np.int32]
    """Each ring's component, from 0. A component's first ring is its outside, and any others are holes."""
    labels: NDArray[Any]
    """Each ring's."""
    tops: NDArray[np.int32]
    """(rings, 3): the column and row of the first pixel within each ring, and the row to which its
    component reaches up from there. The two rows differ for a hole."""


@exact_kernel
def _follow(pixels: I32x1, width: int, corners: I32x2, turns: U8x2, starts: I64x1, about: I32x2) -> int:
    """Go round every ring of the components above 0, and return how many there are.

    A corner's place is that of the pixel above and to its left. `about` takes each ring's component and top.
    """
    moves, on_right = (1, width, -1, -width), (width + 1, width, 0, 1)
    is_passed, count, ring = np.zeros(len(pixels), np.uint8), 0, 0
    above, below = pixels[1:], pixels[width + 1 :]
    for first in range(len(below)):
        own = below[first]
        if own == above[first] or own <= 0 or is_passed[first]:
            continue
        place, top, before, heading = first, first, -1, _EAST
        while heading != _EAST or not is_passed[place]:
            is_passed[place] |= heading == _EAST
            a, b, c, d = pixels[place], pixels[place + 1], pixels[place + width + 1], pixels[place + width]
            is_junction = int(a != b) + int(b != c) + int(c != d) + int(d != a) > 2
            left, right = (heading + 3) & 3, (heading + 1) & 3
            if heading != before or is_junction:
                corners[count, 1], corners[count, 0] = divmod(place, width)
                turns[count, 0], turns[count, 1] = heading, is_junction
                turns[count, 2] = own > pixels[place + on_right[left]]
                count, top = count + 1, min(top, place)
            place, before = place + moves[heading], heading
            # Trying left first joins a component across a diagonal, so that no ring touches itself.
            if pixels[place + on_right[left]] == own:
                heading = left
            elif pixels[place + on_right[heading]] != own:
                heading = right
        about[ring, 0], about[ring, 1], about[ring, 2] = own, top % width, top // width
        while above[top] == own:
            top -= width
        about[ring, 3], starts[ring + 1], ring = top // width, count, ring + 1
    return ring


def trace_rings(labels: NDArray[Any], corners_join: bool = False) -> Rings:
    """Around the components of every label but 0: 4-connected, or 8-connected where `corners_join`."""
    runs = Runs.of(np.pad(labels, 1))
    component, count = runs.components(runs.neighbours(corners_join))
    of_component = runs.component_values(component, count)
    pixels = replace(runs, values=renumbering(of_component != 0)[1:].astype(np.int32)[component]).painted()
    pixels[[0, -1]] = pixels[:, [0, -1]] = _OUTSIDE
    most = len(runs.starts) + 2 * len(pixels)
    corners, turns = np.empty((6 * most, 2), np.int32), np.empty((6 * most, 3), np.uint8)
    starts, about = np.zeros(most, np.int64), np.empty((most, 4), np.int32)
    rings = _follow(pixels.ravel(), runs.width, corners, turns, starts, about)
    used, polygons = starts[rings], about[:rings, 0] - 1
    ring_labels = of_component[of_component != 0][polygons]
    return Rings(corners[:used], turns[:used], starts[: rings + 1], polygons, ring_labels, about[:rings, 1:])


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
    """As in `Rings`."""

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


@subroutine
def _choose(xs: I32x1, ys: I32x1, kinds: U8x1, start: int, step: int, is_kept: U8x1) -> None:
    """Go along one arc of a ring from its first point, every time to the farthest point in sight."""
    while True:
        x = y = left_x = left_y = right_x = right_y = area = 0
        point, reached = start, -1
        while reached < 0 or kinds[point] < _SEAM:
            point, last_x, last_y = point + step, x, y
            point += len(xs) * (int(point < 0) - int(point == len(xs)))
            x, y = xs[point] - xs[start], ys[point] - ys[start]
            area += last_x * y - last_y * x
            # Of a straight run, only the cracks at its ends can hide anything.
            along_x, along_y = np.sign(x - last_x), np.sign(y - last_y)
            if kinds[point] == _STAIR or kinds[point] == _CORNER:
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
            return


@subroutine
def _list_points(corners: I32x2, turns: U8x2, width: int, height: int, work: I32x2, flags: U8x2) -> int:
    """Each corner of a ring, then one or two candidates on the run that follows it. Returns how many.

    The middle of a run lies on the slope or curve that the stairs stand for. The first two rows of `work`
    take the points, and those of `flags` their kinds and whether they lead.
    """
    n, count, lengths, is_sharp, is_riser = len(corners), 0, work[2], flags[2], flags[3]
    lengths, is_sharp, is_riser = lengths[:n], is_sharp[:n], is_riser[:n]  # negative indices go round
    for i in range(-n, 0):
        lengths[i] = abs(corners[i + 1, 0] - corners[i, 0]) + abs(corners[i + 1, 1] - corners[i, 1])
    for i in range(-1, n - 1):
        is_step = turns[i - 1, 0] == turns[i + 1, 0]
        is_riser[i] = (lengths[i] == 1) & (is_step | (turns[i, 1] | turns[i + 1, 1] > 0))
    for i in range(n):
        x, y = corners[i, 0], corners[i, 1]
        is_of_frame = ((x == 0) | (x == width)) & ((y == 0) | (y == height))
        is_sharp[i] = (turns[i, 1] > 0) | (is_riser[i] + is_riser[i - 1] == 0) | is_of_frame
    for i in range(n):
        after, heading, length = i + 1 - n, turns[i, 0], lengths[i]
        first = min(length, _FLAT_RUN * (1 if is_sharp[i] | is_sharp[i - 1] else lengths[i - 2]))
        last = min(length, _FLAT_RUN * (1 if is_sharp[after] | is_sharp[after + 1] else lengths[after + 1]))
        for rank in range(3 if first < 2 * length - last else 2):
            distance = 0 if rank == 0 else first if rank == 1 else 2 * length - last
            work[0, count] = 2 * corners[i, 0] + distance * _ALONG[heading, 0]
            work[1, count] = 2 * corners[i, 1] + distance * _ALONG[heading, 1]
            flags[0, count] = _CANDIDATE if rank else _CORNER if is_sharp[i] else _STAIR
            flags[1, count], count = turns[i, 2], count + 1
    return count


@exact_kernel
def _simplify(
    corners: I32x2,
    turns: U8x2,
    starts: I64x1,
    width: int,
    height: int,
    longest: int,
    points: F64x2,
    is_corner: U8x1,
) -> None:
    """Write the points that each ring keeps. `starts` comes as the corners' and ends as the points'."""
    work, flags = np.empty((3, longest), np.int32), np.empty((5, longest), np.uint8)
    start = written = 0
    for ring in range(1, len(starts)):
        stop = starts[ring]
        count = _list_points(corners[start:stop], turns[start:stop], width, height, work, flags)
        xs, ys, kinds, is_leading, is_kept = work[0, :count], work[1], flags[0], flags[1, :count], flags[4]
        # A ring without a corner is cut at its topmost candidate, on which both of its sides agree.
        seam, has_corner = 1, False
        for i in range(count):
            is_kept[i], has_corner = 0, has_corner | (kinds[i] == _CORNER)
            if kinds[i] == _CANDIDATE and ys[i] * 4 * width + xs[i] < ys[seam] * 4 * width + xs[seam]:
                seam = i
        if not has_corner:
            kinds[seam] = _SEAM
        for i in range(count):
            for step, is_ours in (1, is_leading[i] > 0), (-1, is_leading[i - 1] == 0):
                if is_ours and kinds[i] >= _SEAM:
                    _choose(xs, ys, kinds, i, step, is_kept)
        for i in range(count):
            points[written, 0], points[written, 1] = xs[i] / 2, ys[i] / 2
            is_corner[written] = kinds[i] == _CORNER
            written += is_kept[i] | (kinds[i] >= _SEAM)
        start, starts[ring] = stop, written


def trace_outlines(labels: NDArray[Any]) -> Outlines:
    """Of the 4-connected components of every label but 0 in a picture."""
    corners, turns, starts, *about = trace_rings(labels)
    points, is_corner = np.empty((3 * len(corners), 2)), np.empty(3 * len(corners), np.uint8)
    longest = 3 * int(np.diff(starts).max(initial=0))
    _simplify(corners, turns, starts, labels.shape[1], len(labels), longest, points, is_corner)
    return Outlines(points[: starts[-1]], is_corner[: starts[-1]].view(bool), starts, *about)


def trace_for_painting(labels: NDArray[Any]) -> Outlines:
    """Outlines for readers that cut coordinates down to whole numbers, and paint the edges as well.

    Those readers get the mask back only if every point lies in a pixel of its own label and every edge is
    level, upright or diagonal. So these pass a hair inside the middle of every crack, which also
    keeps pixels that touch at a corner in one valid polygon.
    """
    corners, turns, starts, *about = trace_rings(labels, corners_join=True)
    (before, after), headings = neighbours_in_rings(starts), turns[:, 0].copy()
    sides = corners.take(after, axis=0) - corners
    is_long = np.abs(sides[:, 0] + sides[:, 1]) > 1
    # The first and the last crack of each side, where the outline bends there.
    is_first_kept = headings[before] != np.where(is_long, headings, headings[after])
    is_kept = np.column_stack([is_first_kept, is_long & (headings != headings[after])])
    owners, is_last = np.nonzero(is_kept)
    del before, sides
    inward = _ALONG[:, ::-1] * (-_HAIR, _HAIR)
    offsets = np.vstack([inward + _ALONG / 2, inward - _ALONG / 2])
    points = offsets.take(headings[owners] + 4 * is_last, axis=0)
    points += corners.take(np.where(is_last, after[owners], owners), axis=0)
    return Outlines(points, np.ones(len(points), bool), np.searchsorted(owners, starts), *about)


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


def open_holes(outlines: Outlines) -> tuple[list[NDArray[np.float64]], NDArray[Any]]:
    """The points of valid polygons without holes, and which of the outlines' polygons each is from.

    A slit goes up from the top of a hole to the outside or to a higher hole, and is spliced into both rings.
    """
    if not len(outlines.points):
        return [], np.empty(0, np.intp)
    columns, rows, run_tops = outlines.tops[outlines.tops[:, 1] != outlines.tops[:, 2]].T
    cracks = np.append(_crack(run_tops, columns, False), _crack(rows, columns, True))
    points, after = outlines.points, neighbours_in_rings(outlines.starts)[1]
    edges, by_crack = np.empty_like(cracks), np.argsort(cracks)
    _find_edges(points, after, cracks[by_crack], edges)

    # A slit's corners, by row: top left, bottom left, top right and bottom right.
    edges = np.tile(edges[np.argsort(by_crack)], 2)
    xs = np.add.outer(_SLIT_SIDES, columns).repeat(2, 0).ravel()
    (x, y), (run, rise) = points[edges].T, (points[after[edges]] - points[edges]).T
    along = np.lexsort(((xs - x) / run, edges))
    points = np.insert(points, edges[along] + 1, np.c_[xs, y + rise * (xs - x) / run][along], axis=0)
    corners = (edges + 1 + np.argsort(along)).reshape(4, -1)
    starts = outlines.starts + np.searchsorted(edges[along], outlines.starts)
    after, owners = neighbours_in_rings(starts)[1], np.repeat(outlines.ring_polygons, np.diff(starts))
    after[corners[0]], after[corners[3]] = corners[1], corners[2]

    # Where two rings of a polygon touch, the slits have cut it in two.
    whole = np.flatnonzero(np.logical_and(*(points == points.round()).T))
    places = points.take(whole, axis=0).astype(np.int64) @ (1, 1 << 32)
    by_place = np.lexsort((places, owners[whole]))
    whole = whole[by_place]
    is_touch = (np.diff(places[by_place]) == 0) & (np.diff(owners[whole]) == 0)
    one, other = whole[:-1][is_touch], whole[1:][is_touch]
    after[one], after[other] = after[other], after[one]
    order, is_first = np.empty_like(after), np.empty(len(after), np.uint8)
    _walk(after, order, is_first)
    firsts = np.flatnonzero(is_first)
    points, ends = points.take(order, axis=0), [*firsts.tolist(), len(order)]
    points.round(4, out=points)
    return [points[start:end] for start, end in pairwise(ends)], owners[order[firsts]]
