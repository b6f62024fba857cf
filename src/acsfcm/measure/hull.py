"""How many pixels lie within each object's convex hull, counted as scikit-image counts them.

That hull is around the middles of the pixels' sides.
"""

import numpy as np
from numpy.typing import NDArray

from acsfcm.core.jit import I64x1, exact_kernel


@exact_kernel
def _sum_right_edges(starts: I64x1, rows: I64x1, columns: I64x1, sums: I64x1) -> None:
    """Add up each row's last column in its object's hull, by Andrew's monotone chain in half pixels."""
    ys, xs = np.empty(3 * len(rows), np.int64), np.empty(3 * len(rows), np.int64)
    for number in range(len(sums)):
        count = 0
        for line in range(starts[number], starts[number + 1]):
            for side in range(-1, 2):
                y, x = 2 * rows[line] + side, 2 * columns[line] + 1 - abs(side)
                if count and y == ys[count - 1]:
                    count -= 1
                    x = max(x, xs[count])
                while count > 1:
                    rise, run = ys[count - 1] - ys[count - 2], xs[count - 1] - xs[count - 2]
                    if run * (y - ys[count - 2]) > (x - xs[count - 2]) * rise:
                        break
                    count -= 1
                ys[count], xs[count] = y, x
                count += 1
        for edge in range(count - 1):
            rise, run = ys[edge + 1] - ys[edge], xs[edge + 1] - xs[edge]
            for y in range(ys[edge] + ys[edge] % 2, ys[edge + 1], 2):
                sums[number] += (xs[edge] * rise + run * (y - ys[edge])) // (2 * rise)


def _voxels_in_hull(ends: NDArray[np.int64]) -> int:
    from scipy.spatial import ConvexHull

    ends = ends - ends.min(axis=0)
    faces = (ends[:, None] + np.vstack([np.eye(3), -np.eye(3)]) / 2).reshape(-1, 3)
    normal_z, normal_y, normal_x, offset = ConvexHull(faces).equations.T
    depth, height, width = ends.max(axis=0)
    total = 0
    for z in range(depth + 1):
        # Each facet bounds each row of voxels on one side.
        room = 1e-9 - offset - normal_z * z - np.outer(np.arange(height + 1), normal_y)
        with np.errstate(divide="ignore"):
            bounds = room / np.abs(normal_x)
        last = np.floor(bounds.min(axis=1, where=normal_x >= 0, initial=width))
        first = -np.floor(bounds.min(axis=1, where=normal_x < 0, initial=0))
        total += int((last - first + 1).clip(0).sum())
    return total


def hull_pixels(numbers: NDArray[np.int64], ends: NDArray[np.int64], count: int) -> NDArray[np.int64]:
    """For objects 0 to `count` − 1, from each one's rows in order: ([z,] y, first x, last x) in `ends`."""
    starts = np.searchsorted(numbers, np.arange(count + 1))
    if len(ends) == 4:
        both = np.stack([ends[[0, 1, 2]].T, ends[[0, 1, 3]].T], axis=1)
        return np.array(
            [_voxels_in_hull(part.reshape(-1, 3)) for part in np.split(both, starts[1:])[:-1]], int
        )
    rows, firsts, lasts = np.ascontiguousarray(ends)
    pixels = np.diff(starts)
    for edge in (lasts, -firsts):
        _sum_right_edges(starts, rows, edge, pixels)
    return pixels
