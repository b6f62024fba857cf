"""The Euclidean distance transform, and a watershed that needs no markers.

Felzenszwalb and Huttenlocher, "Distance transforms of sampled functions", Theory of Computing 8, 2012.
SciPy's gives the same distances in several times the time and memory.

This is persistence-based clustering: Chazal, Guibas, Oudot and Skraba, Journal of the ACM 60, 2013.
"""

import itertools
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from acsfcm.core.jit import F32x2, F64x1, I32x1, I64x1, U16x1, exact_kernel

HIGHEST = 1000.0
_LEVELS = 64  # to a unit of height; 16-bit heights sort in linear time


@exact_kernel
def _lower_envelopes(lines: F32x2, step: float) -> None:
    """Replace each squared distance by the least over its line of that there plus the squared way there."""
    length = lines.shape[1]
    vertices, heights, starts = np.empty(length), np.empty(length), np.empty(length)
    for line in lines:
        count = 0
        for index in range(length):
            if line[index] == 0 and 0 < index < length - 1 and line[index - 1] == line[index + 1] == 0:
                continue
            place, start = index * step, -np.inf
            while count:
                rise = line[index] - heights[count - 1]
                start = (rise / (place - vertices[count - 1]) + place + vertices[count - 1]) / 2
                if start > starts[count - 1]:
                    break
                count -= 1
            vertices[count], heights[count], starts[count] = place, line[index], start
            count += 1
        lowest = 0
        for index in range(length):
            if line[index] > 0:
                while lowest + 1 < count and starts[lowest + 1] < index * step:
                    lowest += 1
                line[index] = heights[lowest] + (index * step - vertices[lowest]) ** 2


def distance_transform(inside: NDArray[np.bool_], steps: Sequence[float], most: float) -> NDArray[np.float32]:
    """Each pixel's distance to the nearest one that is not `inside`, or `most` if that is less."""
    squares = inside * np.float32(most**2)
    for step in reversed(steps):
        _lower_envelopes(squares.reshape(-1, squares.shape[-1]), step)
        squares = np.ascontiguousarray(np.moveaxis(squares, -1, 0))
    return np.sqrt(squares, out=squares)


@exact_kernel
def _flood(heights: U16x1, order: I64x1, offsets: I64x1, lengths: F64x1, passes: F64x1, peaks: I32x1) -> None:
    """Number the basins in `peaks`, by union-find from the highest pixel down. 0 is "not reached".

    `passes` holds, by a peak's height, the lowest pass over which it joins a higher one.
    """
    for pixel in order:
        own, steepest = pixel, -1.0
        for index in range(len(offsets)):
            near = pixel + offsets[index]
            slope = (float(heights[near]) - heights[pixel]) / lengths[index]
            if peaks[near] and slope > steepest:
                own, steepest = near, slope
        peaks[pixel] = own
        while peaks[own] != own:
            peaks[own] = peaks[peaks[own]]
            own = peaks[own]
        peaks[pixel] = own
        for offset in offsets:
            other = np.int64(peaks[pixel + offset])
            while peaks[other] != other:
                peaks[other] = peaks[peaks[other]]
                other = peaks[other]
            if other and other != own:
                is_higher = heights[own] > heights[other] or (heights[own] == heights[other] and own < other)
                higher, lower = (own, other) if is_higher else (other, own)
                if heights[pixel] >= passes[heights[lower]]:
                    peaks[lower] = own = higher
    count = 0
    for pixel in order:  # each points to an earlier one, which has its number by now
        if peaks[pixel] == pixel:
            count += 1
            peaks[pixel] = count
        else:
            peaks[pixel] = peaks[peaks[pixel]]


def watershed(
    heights: NDArray[np.float32],
    inside: NDArray[np.bool_],
    steps: Sequence[float],
    ratio: float,
    dip: float,
    least: float,
) -> NDArray[np.int32]:
    """The basin, numbered from 1, of each pixel that is `inside`, and 0 elsewhere.

    Two basins are one if the pass between them reaches `ratio` times the lower peak, less `dip`, or if
    that peak is below `least`.
    """
    levels = np.pad((heights * _LEVELS + 1).astype(np.uint16) * inside, 1)
    pixels = np.flatnonzero(levels)
    order = pixels[np.argsort(~levels.ravel()[pixels], kind="stable")]
    moves = np.array([move for move in itertools.product((-1, 0, 1), repeat=levels.ndim) if any(move)])
    offsets, lengths = moves @ levels.strides // levels.itemsize, np.linalg.norm(moves * steps, axis=1)
    peaks = np.zeros(levels.shape, np.int32)
    every = np.arange(levels.max() + 1.0)
    passes = (ratio * every - dip * _LEVELS) * (every >= least * _LEVELS)
    _flood(levels.ravel(), order, offsets, lengths, passes, peaks.ravel())
    return peaks[(slice(1, -1),) * levels.ndim]
