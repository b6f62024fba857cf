"""Pair the pixels of two boundaries one to one: as many pairs as there can be, short ones first.

Closest pairs are taken greedily, then push-relabel moves them along until no more can be made.
Neighbours are read off a running count of the pixels, so no list of edges is ever stored.
"""

import numpy as np
from numpy.typing import NDArray

from acsfcm.jit import I32x1, I64x1, I64x2, kernel

_FREE = -1
_UNREACHABLE = 2**30
_GREEDY_STEPS = 150  # further out, reading the rows of a disc beats trying each step


class Outline:
    """A boundary's pixels, as flat positions in a frame with room for a disc around each."""

    def __init__(self, marked: NDArray[np.bool_], radius: float) -> None:
        framed = np.pad(marked, int(radius) + 1)
        self.radius = radius
        self.width = framed.shape[1]
        self.points = np.flatnonzero(framed)
        # before[p] points come before position p, so a run of positions is a run of points.
        gaps = np.diff(self.points, prepend=-1, append=framed.size)
        self.before = np.repeat(np.arange(len(gaps), dtype=np.int32), gaps)

    def __len__(self) -> int:
        return len(self.points)

    def disc(self) -> tuple[I64x1, I64x2]:
        """The steps within the radius, shortest first; and per row its dy, first step and end."""
        reach = int(self.radius)
        down, across = np.mgrid[-reach : reach + 1, -reach : reach + 1].astype(np.int64)
        squared = down**2 + across**2
        inside = squared <= self.radius**2
        steps = (down * self.width + across)[inside][np.argsort(squared[inside], kind="stable")]
        dy, half = down[:, 0], inside.sum(axis=1) // 2
        return steps, np.column_stack([dy, dy * self.width - half, dy * self.width + half + 1])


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


@kernel
def _measure_depths(
    points: I64x1, true_before: I32x1, rows: I64x2, true_mates: I32x1, depths: I32x1, queue: I32x1, count: int
) -> None:
    """How many pairs must move to free each predicted pixel; `queue` starts with the free ones."""
    head = 0
    while head < count and count < len(queue):
        point = queue[head]
        head += 1
        position = points[point]
        for row in range(len(rows)):
            for true in range(true_before[position + rows[row, 1]], true_before[position + rows[row, 2]]):
                mate = true_mates[true]
                if mate != _FREE and depths[mate] == _UNREACHABLE:
                    depths[mate] = depths[point] + 1
                    queue[count] = mate
                    count += 1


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


def paired_pixels(predicted: Outline, truth: Outline) -> NDArray[np.bool_]:
    """Which predicted pixels have a true pixel of their own within the radius."""
    steps, rows = predicted.disc()
    mates, true_mates = (np.full(len(side), _FREE, np.int32) for side in (predicted, truth))
    sides = sorted([(predicted, mates), (truth, true_mates)], key=lambda side: len(side[0]))
    (few, few_mates), (many, many_mates) = sides
    _pair_closest(
        few.points,
        many.before,
        steps[:_GREEDY_STEPS],
        few_mates,
        many_mates,
        np.arange(len(few), dtype=np.int32),
    )

    waiting = np.flatnonzero(true_mates == _FREE).astype(np.int32)
    queue = np.empty_like(mates)
    while len(waiting) and len(free := np.flatnonzero(mates == _FREE)):
        depths = np.where(mates == _FREE, 0, _UNREACHABLE).astype(np.int32)
        queue[: len(free)] = free
        _measure_depths(predicted.points, truth.before, rows, true_mates, depths, queue, len(free))
        # This budget pushes for about as long as measuring took, so that neither dominates.
        left = _push(
            truth.points,
            predicted.points,
            predicted.before,
            rows,
            true_mates,
            mates,
            depths,
            waiting,
            len(mates) // 4 + 1,
        )
        waiting = waiting[:left]
    return mates != _FREE
