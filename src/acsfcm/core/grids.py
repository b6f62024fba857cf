"""Interpolation and dilation, for arrays of values on a grid."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Plane = NDArray[np.float32]


def resampled_along(
    axis: int, planes: Iterable[Plane], places: NDArray[Any], reach: float = 1, first: int = 0
) -> list[Plane]:
    """Linear interpolation, averaging over `reach`. The planes start at `first`, and their ends go on."""
    from scipy.sparse import csr_array

    planes = list(planes)
    taps = np.ceil(places - reach).astype(int)[:, None] + np.arange(math.ceil(2 * reach))
    weights = (reach - np.abs(taps - places[:, None])).clip(0).astype(np.float32)
    weights /= weights.sum(axis=1, keepdims=True)
    length, rows = planes[0].shape[axis], np.arange(0, taps.size + 1, taps.shape[1])
    matrix = csr_array(
        (weights.ravel(), (taps - first).clip(0, length - 1).ravel(), rows), (len(taps), length)
    )
    lines = (plane.swapaxes(0, axis) for plane in planes)
    return [(matrix @ own.reshape(length, -1)).reshape(-1, *own.shape[1:]).swapaxes(0, axis) for own in lines]


def bilinear(grid: Plane, rows: NDArray[Any], columns: NDArray[Any]) -> Plane:
    """(places, features) from a (rows, columns, features) grid, whose cells' centres are whole numbers."""
    height, width, features = grid.shape
    rows, columns, flat = rows.clip(0, height - 1), columns.clip(0, width - 1), grid.reshape(-1, features)
    top, left = rows.astype(np.intp), columns.astype(np.intp)
    down, across = np.array([rows - top, columns - left], np.float32)[..., None]
    right = np.minimum(left + 1, width - 1)
    upper, lower = (
        flat.take(start + left, axis=0) * (1 - across) + flat.take(start + right, axis=0) * across
        for start in (top * width, np.minimum(top + 1, height - 1) * width)
    )
    return upper * (1 - down) + lower * down


def dilated(mask: NDArray[Any], steps: int = 1) -> NDArray[Any]:
    """A picture of flags, or of sets of bits, grown by `steps` pixels in all eight directions."""
    for _ in range(steps):
        tall = mask.copy()
        tall[1:] |= mask[:-1]
        tall[:-1] |= mask[1:]
        mask = tall.copy()
        mask[:, 1:] |= tall[:, :-1]
        mask[:, :-1] |= tall[:, 1:]
    return mask
