"""Local texture: how much the colour changes nearby, by direction and by distance."""

import numpy as np

from acsfcm.features.levels import Planes
from acsfcm.jit import F32x1, F32x2, exact_kernel

_RADIUS = 6
_LAGS = (1, 3)
_DIRECTIONS = {"across": (0, 1), "down": (1, 0), "diagonal": (1, 1), "antidiagonal": (1, -1)}
NAMES = [f"texture {direction} {lag}" for lag in _LAGS for direction in _DIRECTIONS]
HALO = 2 * _RADIUS + max(_LAGS)


@exact_kernel
def _blur(planes: F32x2, width: int, spare: F32x1) -> None:
    """In place: a box sum, twice in each direction."""
    for index in range(len(planes)):
        plane = planes[index]
        for turn in range(4):
            step = 1 if turn < 2 else width
            size = len(plane) - 2 * _RADIUS * step
            for i in range(size):
                spare[i] = plane[i]
            for tap in range(1, 2 * _RADIUS, 3):
                first, second, third = (
                    plane[tap * step :],
                    plane[(tap + 1) * step :],
                    plane[(tap + 2) * step :],
                )
                for i in range(size):
                    spare[i] += first[i] + second[i] + third[i]
            centred = plane[_RADIUS * step :]
            for i in range(size):
                centred[i] = spare[i]


def with_texture(colours: Planes, valid: Planes, weight: float) -> Planes:
    """Colour planes, followed by texture planes in the same units, less `HALO` on each side."""
    count, _, width = colours.shape
    colours, valid = colours.reshape(count, -1), valid.ravel()
    planes = np.zeros((count + len(NAMES) + 1, len(valid)), np.float32)
    planes[:count], planes[-1] = colours * valid, valid
    offsets = [lag * (down * width + across) for lag in _LAGS for down, across in _DIRECTIONS.values()]
    for plane, offset in zip(planes[count:], offsets, strict=False):
        squares = np.square(colours[:, offset:] - colours[:, :-offset])
        change = np.sqrt(sum(squares[1:], squares[0])) * valid[offset:] * valid[:-offset]
        plane[offset:] = change
        plane[:-offset] += change
    _blur(planes, width, np.empty_like(valid))
    return (
        weighted(planes, colours, weight)
        .reshape(len(planes) - 1, -1, width)[:, HALO:-HALO, HALO:-HALO]
        .copy()
    )


def weighted(sums: Planes, colours: Planes, weight: float) -> Planes:
    """Features from local sums of the colours, of the changes and, last, of the valid pixels."""
    count = len(colours)
    planes = sums[:-1] / np.maximum(sums[-1], 1)
    planes[count:] *= 0.4 * weight
    # A texture's own light and dark specks would split it, so colour moves towards its local mean.
    planes[:count] += max(1 - weight, 0) * (colours - planes[:count])
    return planes
