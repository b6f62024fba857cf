"""Shrink a weighted sample while keeping its J, rare values included."""

import numpy as np

from acsfcm.core.jit import F32x1, F32x2, F64x1, F64x2, I32x1, I64x1, kernel
from acsfcm.engine.fcm import Sample, assign
from acsfcm.engine.seeding import spread_starts

_MAX_GRID_FEATURES = 3  # with more, nearly every point has a cell to itself
_PILOT_SIZE = 2048
# A grid takes one pass and boxes take many, so boxes are for making few points out of not too many.
_FEWEST_CELLS, _MOST_BOXED = 2048, 1 << 14
_BLOCK = 1024
_MIXER = np.int64(-0x61C8864680B583EB)  # 2**64 divided by the golden ratio


@kernel
def _pool_cells(
    points: F32x2,
    weights: F32x1,
    origin: F64x1,
    cell: float,
    keys: I64x1,
    slots: I32x1,
    owners: I64x1,
    sums: F64x2,
) -> int:
    """Sum the points of each occupied grid cell. Returns how many there are, or -1 if `sums` is full.

    Cells are hashed, so the grid has no bounds and a far-off value costs one cell.
    """
    features, count = points.shape
    second, third = min(1, features - 1), min(2, features - 1)
    mask, per_cell, used = len(slots) - 1, np.float32(1 / cell), 0
    for start in range(0, count, len(keys)):
        size = min(len(keys), count - start)
        for i in range(size):
            keys[i] = 0
        for feature in range(features):
            x, zero = points[feature, start:], np.float32(origin[feature])
            for i in range(size):
                place = np.float32(np.floor((x[i] - zero) * per_cell) + np.float32(0.5)).view(np.int32)
                key = (keys[i] + np.int64(place)) * _MIXER
                keys[i] = key ^ (key >> 29)
        x, y, z, w = points[0, start:], points[second, start:], points[third, start:], weights[start:]
        for i in range(size):
            key = keys[i]
            slot = np.uint64((key >> 12) & mask)
            while slots[slot] and owners[np.uint32(slots[slot])] != key:
                slot = np.uint64((np.int64(slot) + 1) & mask)
            if not slots[slot]:
                used += 1
                if used == len(sums):
                    return -1
                slots[slot], owners[used] = used, key
            row, weight, px, py, pz = np.uint32(slots[slot]), np.float64(w[i]), x[i], y[i], z[i]
            sums[row, 0] += weight * px
            sums[row, 1] += weight * py
            sums[row, 2] += weight * pz
            sums[row, 3] += weight
    return used


def _means(sums: F64x2, features: int) -> Sample:
    return Sample.of(sums.T[:features] / sums[:, 3], sums[:, 3])


def _pooled(sample: Sample, origin: F64x1, cell: float, capacity: int) -> Sample | None:
    sums = np.zeros((capacity + 1, 4))
    slots = np.zeros(2 << capacity.bit_length(), np.int32)
    keys, owners = np.empty(_BLOCK, np.int64), np.empty(len(sums), np.int64)
    used = _pool_cells(sample.points, sample.weights, origin, cell, keys, slots, owners, sums)
    if used < 0:
        return None
    return _means(sums[1 : used + 1], len(origin))


@kernel
def _split_boxes(points: F32x2, weights: F32x1, boxes: I32x1, sums: F64x2, cuts: F64x2) -> int:
    """Halve the boxes with the most scatter until there are len(sums), or none has any. Returns how many.

    Rows of `sums` end as weighted sums of three features, the weight, and weighted sums of squares.
    """
    features, used = len(points), 1
    x, y, z = points[0], points[min(1, features - 1)], points[min(2, features - 1)]
    while True:
        for box in range(used):
            for column in range(7):
                sums[box, column] = 0
        for i in range(len(boxes)):
            row, weight = np.uint32(boxes[i]), np.float64(weights[i])
            px, py, pz = np.float64(x[i]), np.float64(y[i]), np.float64(z[i])
            sums[row, 0] += weight * px
            sums[row, 1] += weight * py
            sums[row, 2] += weight * pz
            sums[row, 3] += weight
            sums[row, 4] += weight * px * px
            sums[row, 5] += weight * py * py
            sums[row, 6] += weight * pz * pz
        most = 0.0
        for box in range(used):
            cuts[box, 0] = 0  # then the axis, the place, and the box that the far half goes to
            for axis in range(features):
                mean = sums[box, axis] / sums[box, 3]
                scatter = sums[box, 4 + axis] * (1 - 1e-12) - mean * sums[box, axis]
                if scatter > cuts[box, 0]:
                    cuts[box, 0], cuts[box, 1], cuts[box, 2] = scatter, axis, mean
            most = max(most, cuts[box, 0])
        if most == 0 or used == len(sums):
            return used
        for box in range(used):
            cuts[box, 3] = box
            if cuts[box, 0] > most / 10 and used < len(sums):
                cuts[box, 3], used = used, used + 1
        for i in range(len(boxes)):
            row = np.uint32(boxes[i])
            is_far = points[np.uint32(cuts[row, 1]), i] > cuts[row, 2]
            boxes[i] += is_far * (np.int32(cuts[row, 3]) - boxes[i])


def _boxed(sample: Sample, size: int) -> Sample:
    """Unlike a grid, boxes are small where the weight is, which is where J is sensitive."""
    sums = np.empty((size, 7))
    used = _split_boxes(
        sample.points, sample.weights, np.zeros(len(sample), np.int32), sums, np.zeros((size, 4))
    )
    return _means(sums[:used], len(sample.points))


def _pilot(sample: Sample, size: int, rng: np.random.Generator) -> Sample:
    if len(sample) <= size:
        return sample
    chosen = rng.integers(len(sample), size=size)
    return Sample(sample.points.take(chosen, axis=1), sample.weights[chosen])


def _histogram(sample: Sample, size: int, rng: np.random.Generator) -> Sample:
    """Each occupied cell's mean and weight, with the cell sized to leave about `size` of them."""
    origin, variance = _pilot(sample, _PILOT_SIZE, rng).moments()
    if not variance.any():
        origin, variance = sample.moments()
    # Start from the cell that would cut a box of these spreads into `size`, thin sides aside.
    sides = np.sort(4.5 * np.sqrt(variance))[::-1]
    cell = float(((np.cumprod(sides) / size) ** (1 / np.arange(1, len(sides) + 1))).max()) or 1.0
    found = None
    while found is None:
        found = _pooled(sample, origin, cell, 4 * size)
        cell *= 1 if found else 2
    for _ in range(8):
        if len(found) > 0.4 * size:
            break
        # Nearly empty means a few tight clumps, and only a far finer grid looks inside them.
        cell /= 64 if len(found) < 0.03 * size else (size / len(found)) ** 0.4
        finer = _pooled(sample, origin, cell, 4 * size)
        if finer is None:
            cell *= 16
        elif len(finer) == len(found):
            break
        elif len(finer) > len(found):
            found = finer
    return found


def _coreset(sample: Sample, size: int, rng: np.random.Generator) -> Sample:
    """Draw points, favouring those far from a rough clustering, and weight them to make up for it."""
    rough = spread_starts(_pilot(sample, _PILOT_SIZE, rng), 16, 1, rng)[0]
    labels, costs, _ = assign(sample.points, rough, costs=True)
    costs *= sample.weights
    totals = np.bincount(labels, sample.weights)
    chances = sample.weights * (0.5 / totals.sum() + 0.5 / len(rough) / totals.clip(1e-30))[labels]
    chances += costs / costs.sum(dtype=np.float64)
    # Evenly spaced draws along each rough cluster in turn leave less to chance than independent ones.
    order = np.argsort(labels, kind="stable")
    running = np.cumsum(chances[order])
    draws = np.searchsorted(running, (np.arange(size) + rng.random()) * running[-1] / size).clip(
        max=len(order) - 1
    )
    chosen, repeats = np.unique(order[draws], return_counts=True)
    weights = repeats * sample.weights[chosen] / chances[chosen] * running[-1] / size
    return Sample.of(sample.points.take(chosen, axis=1), weights)


def is_gridded(sample: Sample) -> bool:
    """Whether `condense` pools every point, rather than drawing some."""
    return len(sample.points) <= _MAX_GRID_FEATURES


def condense(sample: Sample, size: int, rng: np.random.Generator) -> Sample:
    """About `size` weighted points that stand for `sample`, whose weights must be positive."""
    if len(sample) <= size:
        return sample
    if not is_gridded(sample):
        return _coreset(sample, size, rng)
    if len(sample) > _MOST_BOXED:
        sample = _histogram(sample, max(size, _FEWEST_CELLS), rng)
        if len(sample) <= 2 * size:
            return sample
    return _boxed(sample, size)


def joined(samples: list[Sample]) -> Sample:
    if len(samples) == 1:
        return samples[0]
    return Sample(np.hstack([part.points for part in samples]), np.hstack([part.weights for part in samples]))
