"""Local texture: how much the colour changes nearby, by direction and by distance."""

import numpy as np

from acsfcm.core.jit import F32x1, F32x2, exact_kernel
from acsfcm.features.levels import Planes

_RADIUS = 6
_LAGS = (1, 3)
_DIRECTIONS = {"across": (0, 1), "down": (1, 0), "diagonal": (1, 1), "antidiagonal": (1, -1)}
NAMES = [f"texture {direction} {lag}" for lag in _LAGS for direction in _DIRECTIONS]
HALO = 2 * _RADIUS + max(_LAGS)


@exact_kernel
def _changes(colours: F32x2, valid: F32x1, offset: int, spare: F32x1, out: F32x1) -> None:
    """Each pixel's distance in colour to the one `offset` on, plus that to the one `offset` back."""
    size, later_valid = len(valid) - offset, valid[offset:]
    for i in range(size):
        out[i] = 0
    for feature in range(len(colours)):
        own, later = colours[feature], colours[feature, offset:]
        for i in range(size):
            out[i] += (later[i] - own[i]) * (later[i] - own[i])
    for i in range(len(spare)):
        spare[i] = 0
    distances = spare[offset:]
    for i in range(size):
        distances[i] = np.sqrt(out[i]) * (valid[i] * later_valid[i])
    for i in range(len(out)):
        out[i] = spare[i] + distances[i]


@exact_kernel
def _blur(plane: F32x1, width: int, spare: F32x1) -> None:
    """In place: a sum of 13, as four sums of three and one more, twice in each direction."""
    threes, source, target = spare[: len(plane)], plane, spare[len(plane) :]
    for turn in range(4):
        step = 1 if turn < 2 else width
        second, third = source[step:], source[2 * step :]
        for i in range(len(third)):
            threes[i] = source[i] + second[i] + third[i]
        fourth, seventh, tenth = threes[3 * step :], threes[6 * step :], threes[9 * step :]
        last, centred = source[12 * step :], target[_RADIUS * step :]
        for i in range(len(last)):
            centred[i] = threes[i] + fourth[i] + seventh[i] + tenth[i] + last[i]
        source, target = target, source


def with_texture(colours: Planes, valid: Planes, weight: float) -> Planes:
    """Colour planes, followed by texture planes in the same units, less `HALO` on each side."""
    count, _, width = colours.shape
    flat, is_valid = colours.reshape(count, -1), valid.ravel()
    sums = np.empty((count + len(NAMES) + 1, valid.size), np.float32)
    spare = np.zeros(2 * valid.size, np.float32)
    np.multiply(flat, is_valid, out=sums[:count])
    sums[-1] = is_valid
    offsets = [lag * (down * width + across) for lag in _LAGS for down, across in _DIRECTIONS.values()]
    for plane, offset in zip(sums[count:], offsets, strict=False):
        _changes(flat, is_valid, offset, spare[: valid.size + offset], plane)
    for plane in sums:
        _blur(plane, width, spare)
    inside = np.s_[:, HALO:-HALO, HALO:-HALO]
    return weighted(sums.reshape(len(sums), -1, width)[inside], colours[inside], weight)


def weighted(sums: Planes, colours: Planes, weight: float) -> Planes:
    """Features from local sums of the colours, of the changes and, last, of the valid pixels."""
    count = len(colours)
    planes = sums[:-1] / np.maximum(sums[-1], 1)
    planes[count:] *= 0.4 * weight
    # A texture's own light and dark specks would split it, so colour moves towards its local mean.
    if weight < 1:
        planes[:count] += (1 - weight) * (colours - planes[:count])
    return planes
