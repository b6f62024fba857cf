"""A watershed that needs no markers.

This is persistence-based clustering: Chazal, Guibas, Oudot and Skraba, Journal of the ACM 60, 2013.
"""

import numpy as np
from numpy.typing import NDArray

from acsfcm.core.jit import F64x1, I32x1, I64x1, U16x1, exact_kernel

_LEVELS = 4096  # 16-bit heights sort in linear time


@exact_kernel
def _flood(
    heights: U16x1, order: I64x1, offsets: I64x1, steps: F64x1, dip: float, least: float, peaks: I32x1
) -> None:
    """Number the basins in `peaks`, by union-find from the highest pixel down. 0 is "not reached"."""
    for pixel in order:
        own, steepest = pixel, 0.0
        for way, offset in enumerate(offsets):
            slope = (float(heights[pixel + offset]) - heights[pixel]) / steps[way]
            if peaks[pixel + offset] and slope >= steepest:
                own, steepest = pixel + offset, slope
        peaks[pixel] = own
        while peaks[own] != own:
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
                if heights[lower] < max(heights[pixel] + dip, least):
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
    steps: tuple[float, ...],
    dip: float,
    least: float,
) -> NDArray[np.int32]:
    """The basin, numbered from 1, of each pixel that is `inside`, and 0 elsewhere. Basins connect by sides.

    Heights are from 0 to 2. Two basins are one if the pass between them is within `dip` of the lower peak,
    or if that peak is below `least`.
    """
    levels = np.ascontiguousarray(np.pad((heights * _LEVELS + 2).astype(np.uint16) * inside, 1))
    pixels = np.flatnonzero(levels > 0)
    order = pixels[np.argsort(~levels.ravel()[pixels], kind="stable")]
    strides, peaks = np.array(levels.strides) // levels.itemsize, np.zeros(levels.shape, np.int32)
    offsets, lengths = np.append(strides, -strides), np.array(2 * steps, float)
    _flood(levels.ravel(), order, offsets, lengths, dip * _LEVELS, least * _LEVELS, peaks.ravel())
    return peaks[(slice(1, -1),) * levels.ndim]
