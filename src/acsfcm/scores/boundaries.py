"""Boundary precision and recall, as the Berkeley segmentation benchmark defines them.

Closest pairs are taken greedily, then push-relabel moves them along until no more can be made.
Neighbours are read off a running count of the pixels, so no list of edges is ever stored. Under a
wide tolerance the moving is first done between cells of pixels, which share their neighbours.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from acsfcm.core.jit import I32x1, I64x1, I64x2, exact_kernel, kernel
from acsfcm.io.masks.stored import Labels
from acsfcm.measure.skeleton import thin

_FREE = -1
_UNREACHABLE = 2**30
_SCOUTS = 16  # every so many free pixels go first, and leave the others little to measure
_GREEDY_STEPS = 64  # further out, reading the rows of a disc beats trying each step
_CELLS_A_RADIUS = 3.7  # so that a cell's neighbours reach two cells away

TOLERANCE = 0.0075  # of the diagonal
_VOID_BAND = 5  # pixels; PASCAL VOC draws a void band this wide along every boundary


class _Points(NamedTuple):
    positions: I64x1
    """Flat and ascending, in a frame with room for a disc around each."""
    before: I32x1
    """before[p] points come before position p, so a run of positions is a run of points."""
    mates: I32x1


def _points(positions: I64x1, size: int, mates: I32x1) -> _Points:
    gaps = np.diff(positions, prepend=-1, append=size)
    return _Points(positions, np.repeat(np.arange(len(gaps), dtype=np.int32), gaps), mates)


def _cells(points: _Points, width: int, side: int) -> I64x1:
    """The flat index of the square of this side that each point lies in."""
    rows, columns = np.divmod(points.positions, width)
    return rows // side * (width // side + 1) + columns // side


def _rows(inside: NDArray[np.bool_], width: int) -> I64x2:
    """For each row of a disc: its dy, its first step, and the step past its last."""
    dy, half = np.arange(len(inside)) - len(inside) // 2, inside.sum(axis=1) // 2
    return np.column_stack([dy, dy * width - half, dy * width + half + 1])[inside.any(axis=1)]


@kernel
def _pair_closest(points: I64x1, before: I32x1, steps: I64x1, mates: I32x1, back: I32x1, free: I32x1) -> None:
    count = len(free)
    for step in steps:
        kept = 0
        for index in range(count):
            point = free[index]
            position = points[point] + step
            other = before[position]
            if before[position + 1] > other and back[other] == _FREE:
                mates[point] = other
                back[other] = point
            else:
                free[kept] = point
                kept += 1
        count = kept


@exact_kernel
def _measure_depths(
    points: I64x1,
    blocks: I32x1,
    true_before: I32x1,
    true_blocks: I32x1,
    true_mates: I32x1,
    rows: I64x2,
    around: I64x1,
    unseen: I64x1,
    depths: I32x1,
    queue: I32x1,
    count: int,
) -> None:
    """How many pairs must move to free each predicted pixel; `queue` starts with the free ones."""
    head, is_seen = 0, np.zeros(len(true_before), np.bool_)
    seen_until = np.zeros_like(true_mates)  # lets a later row jump over the true pixels that are done
    while head < count and count < len(queue):
        point, nearby = queue[head], 0
        head += 1
        position = points[point]
        for step in around:
            nearby += unseen[blocks[point] + step]
        if is_seen[position] or not nearby:
            continue
        is_seen[position] = True
        for row in range(len(rows)):
            true, end = true_before[position + rows[row, 1]], true_before[position + rows[row, 2]]
            while true < end:
                following = max(seen_until[true], true + 1)
                if seen_until[true] == 0:
                    unseen[true_blocks[true]] -= 1
                    if true_mates[true] != _FREE:
                        depths[true_mates[true]] = depths[point] + 1
                        queue[count] = true_mates[true]
                        count += 1
                seen_until[true] = max(following, end)
                true = following


@kernel
def _push(
    true_points: I64x1,
    points: I64x1,
    before: I32x1,
    rows: I64x2,
    true_mates: I32x1,
    mates: I32x1,
    depths: I32x1,
    waiting: I32x1,
    budget: int,
) -> int:
    """Let each waiting true pixel take its shallowest neighbour; return how many still wait."""
    count = len(waiting)
    while count and budget > 0:
        budget -= count
        kept = 0
        for index in range(count):
            true = waiting[index]
            position = true_points[true]
            best, lowest, second, shortest = _FREE, _UNREACHABLE, _UNREACHABLE, 0
            for row in range(len(rows)):
                middle = position + (rows[row, 1] + rows[row, 2] - 1) // 2
                for point in range(before[position + rows[row, 1]], before[position + rows[row, 2]]):
                    depth = depths[point]
                    second = min(second, max(depth, lowest))
                    if depth <= lowest:
                        across = points[point] - middle
                        length = across * across + rows[row, 0] * rows[row, 0]
                        if depth < lowest or length < shortest:
                            best, lowest, shortest = point, depth, length
            if best != _FREE:
                displaced = mates[best]
                mates[best] = true
                true_mates[true] = best
                depths[best] = min(second + 1, _UNREACHABLE)
                if displaced != _FREE:
                    true_mates[displaced] = _FREE
                    waiting[kept] = displaced
                    kept += 1
        count = kept
    return count


def _augment(predicted: _Points, truth: _Points, disc: NDArray[np.bool_], width: int) -> None:
    """Move pairs along until no more can be made, pushing for about as long as each measurement takes."""
    mates, true_mates = predicted.mates, truth.mates
    waiting = np.flatnonzero(true_mates == _FREE).astype(np.int32)
    queue, rows, side = np.empty_like(mates), _rows(disc, width), len(disc) // 2 + 1
    # A pixel reaches only the blocks around its own, and is passed over once all in those are measured.
    blocks, true_blocks = (_cells(each, width, side).astype(np.int32) for each in (predicted, truth))
    around = np.add.outer(np.array([-1, 0, 1]) * (width // side + 1), [-1, 0, 1]).ravel()
    in_blocks = np.bincount(
        true_blocks, minlength=max(blocks.max(initial=0), true_blocks.max(initial=0)) + around[-1] + 1
    )
    while len(waiting) and len(free := np.flatnonzero(mates == _FREE)):
        depths = np.where(mates == _FREE, np.int32(0), np.int32(_UNREACHABLE))
        queue[: len(free)] = np.append(free[::_SCOUTS], np.delete(free, np.s_[::_SCOUTS]))
        sides = predicted.positions, blocks, truth.before, true_blocks, true_mates
        _measure_depths(*sides, rows, around, in_blocks.copy(), depths, queue, len(free))
        places = truth.positions, predicted.positions, predicted.before
        waiting = waiting[: _push(*places, rows, true_mates, mates, depths, waiting, len(mates) // 16 + 1)]


def _augment_by_cells(
    predicted: _Points, truth: _Points, shape: tuple[int, ...], radius: float, side: int
) -> None:
    """Two cells are neighbours if all their pixels are, so every pair that this makes is a true one."""
    reach = int(radius) // side
    height, width = (length // side + 1 for length in shape)
    farthest = (np.abs(np.arange(-reach, reach + 1)) + 1) * side - 1
    disc = np.hypot(farthest[:, None], farthest) <= radius
    cells = [_cells(each, shape[1], side) for each in (predicted, truth)]
    # Each order ends with _FREE, which as an index picks that end again.
    orders = [np.append(np.argsort(each, kind="stable"), _FREE).astype(np.int32) for each in cells]
    coarse = []
    for fine, cell, order, other in zip((predicted, truth), cells, orders, orders[::-1], strict=True):
        places = np.full(len(other), _FREE, np.int32)
        places[other[:-1]] = np.arange(len(other) - 1)
        coarse.append(_points(cell[order[:-1]], height * width, places[fine.mates[order[:-1]]]))
    _augment(coarse[0], coarse[1], disc, width)
    for fine, moved, order, other in zip((predicted, truth), coarse, orders, orders[::-1], strict=True):
        fine.mates[order[:-1]] = other[moved.mates]


def paired_pixels(predicted: NDArray[np.bool_], truth: NDArray[np.bool_], radius: float) -> NDArray[np.bool_]:
    """Which of the predicted pixels, in reading order, have a true pixel of their own within the radius."""
    reach = int(radius)
    framed = [np.pad(marked, reach + 1) for marked in (predicted, truth)]
    shape, sides = framed[0].shape, []
    for positions in map(np.flatnonzero, framed):
        sides.append(_points(positions, framed[0].size, np.full(len(positions), _FREE, np.int32)))
    down, across = np.mgrid[-reach : reach + 1, -reach : reach + 1].astype(np.int64)
    squared = down**2 + across**2
    inside = squared <= radius**2
    steps = (down * shape[1] + across)[inside][np.argsort(squared[inside], kind="stable")][:_GREEDY_STEPS]

    few, many = sorted(sides, key=lambda side: len(side.mates))
    free = np.arange(len(few.mates), dtype=np.int32)
    _pair_closest(few.positions, many.before, steps, few.mates, many.mates, free)
    if (side := int(radius / _CELLS_A_RADIUS)) > 1:
        _augment_by_cells(sides[0], sides[1], shape, radius, side)
    _augment(sides[0], sides[1], inside, shape[1])
    return sides[0].mates != _FREE


def boundary(labels: Labels) -> NDArray[np.bool_]:
    """The pixels whose 2×2 block holds two labels, thinned."""
    marked = np.zeros(labels.shape, bool)
    marked[:, :-1] = labels[:, :-1] != labels[:, 1:]
    marked[:-1] |= labels[:-1] != labels[1:]
    marked[:-1, :-1] |= labels[:-1, :-1] != labels[1:, 1:]
    return thin(marked)


class _Tracer:
    """Finds boundaries on one page, with every void pixel taking the nearest scored pixel's label.

    Dropping void pixels instead would drop each boundary that runs inside a void band.
    """

    def __init__(self, void: NDArray[np.bool_]) -> None:
        self.radius = TOLERANCE * math.hypot(*void.shape)
        self._nearest = None
        if void.any():
            from scipy.ndimage import distance_transform_edt

            self._nearest = distance_transform_edt(void, return_distances=False, return_indices=True)

    def __call__(self, labels: Labels) -> NDArray[np.bool_]:
        if self._nearest is None:
            return boundary(labels)
        marked = boundary(labels[tuple(self._nearest)])
        rows, columns = np.nonzero(marked)
        depth = np.hypot(*(self._nearest[:, rows, columns] - [rows, columns]))
        marked[rows, columns] = depth <= max(self.radius, _VOID_BAND)
        return marked


def boundary_counts(predicted: Labels, truths: Sequence[Labels], void: NDArray[np.bool_]) -> list[int]:
    """Predicted pixels that are right, all predicted, true pixels found, all true; over (pages, h, w)."""
    counts = np.zeros(4, np.int64)
    for page in np.flatnonzero(~void.all(axis=(1, 2))):
        trace = _Tracer(void[page])
        outline = trace(predicted[page])
        right = np.zeros(np.count_nonzero(outline), bool)
        for truth in truths:
            true_outline = trace(truth[page])
            if len(truths) == 1 and np.count_nonzero(true_outline) > len(right):
                # With one person only the number of pairs counts, and that is found sooner this way round.
                pairs = np.count_nonzero(paired_pixels(true_outline, outline, trace.radius))
                paired = np.arange(len(right)) < pairs
            else:
                paired = paired_pixels(outline, true_outline, trace.radius)
            right |= paired
            counts[2:] += [np.count_nonzero(paired), np.count_nonzero(true_outline)]
        counts[:2] += [int(right.sum()), len(right)]
    return counts.tolist()
