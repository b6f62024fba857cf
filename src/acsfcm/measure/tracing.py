"""Follow the cracks between pixels around every connected component of a label image."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from skimage.measure import label as connected_components

from acsfcm.jit import I32x1, I64x1, U8x1, allocating_kernel

_OUTSIDE = -1


class Rings(NamedTuple):
    """Closed paths with their component on the right. Each has a corner where it turns or meets another."""

    corners: NDArray[np.int32]
    """(corners, 2): x and y, ring after ring."""
    is_junction: NDArray[np.bool_]
    """Whether three or four cracks meet at the corner."""
    is_leading: NDArray[np.bool_]
    """Of the two rings along the side that starts at the corner, this holds for exactly one."""
    starts: NDArray[np.int64]
    """Each ring's first corner, and then the number of corners."""
    components: NDArray[np.int32]
    """Each ring's, from 0. A component's first ring is its outside, and any others are its holes."""
    labels: NDArray[Any]
    """Each ring's."""


@allocating_kernel
def _follow(
    pixels: I32x1, width: int, tops: I64x1, places: I64x1, is_junction: U8x1, is_leading: U8x1, ends: I64x1
) -> None:
    """Go round from each of `tops` that is on no ring yet, and note in `ends` where that ring stops.

    A corner's place is that of the pixel above and to its left. Headings are east, south, west and north.
    """
    moves, on_right = (1, width, -1, -width), (width + 1, width, 0, 1)
    is_passed, count = np.zeros(len(pixels), np.uint8), 0
    for index in range(len(tops)):
        own, place = pixels[tops[index]], tops[index] - on_right[0]
        before, heading = -1, 0
        while heading or not is_passed[place]:
            is_passed[place] |= heading == 0
            a, b, c, d = pixels[place], pixels[place + 1], pixels[place + width + 1], pixels[place + width]
            cracks = int(a != b) + int(b != c) + int(c != d) + int(d != a)
            if heading != before or cracks > 2:
                places[count], is_junction[count] = place, cracks > 2
                is_leading[count] = own > pixels[place + on_right[(heading + 3) % 4]]
                count += 1
                ends[index] = count
            place, before = place + moves[heading], heading
            # Trying left first joins a component across a diagonal, so that no ring touches itself.
            if pixels[place + on_right[(heading + 3) % 4]] == own:
                heading = (heading + 3) % 4
            elif pixels[place + on_right[heading]] != own:
                heading = (heading + 1) % 4


def trace_rings(labels: NDArray[Any], connectivity: int = 1) -> Rings:
    """Around the components of every label but 0: 4-connected, or 8-connected with `connectivity` 2."""
    numbered = connected_components(labels, connectivity=connectivity).astype(np.int32, copy=False)
    padded = np.pad(numbered, 1, constant_values=_OUTSIDE)
    width, pixels = padded.shape[1], padded.ravel()
    is_crack = pixels[width:] != pixels[:-width]
    tops = np.flatnonzero(is_crack & (pixels[width:] > 0)) + width
    most = 2 * (np.count_nonzero(is_crack) + np.count_nonzero(pixels[1:] != pixels[:-1]))
    places, ends = np.empty(most, np.int64), np.zeros(len(tops), np.int64)
    is_junction, is_leading = np.empty((2, most), np.uint8)
    _follow(pixels, width, tops, places, is_junction, is_leading, ends)
    starts, tops = np.append(0, ends[ends > 0]), tops[ends > 0]
    used = slice(starts[-1])
    return Rings(
        np.stack(np.divmod(places[used], width)[::-1], axis=1, dtype=np.int32),
        is_junction[used].view(bool),
        is_leading[used].view(bool),
        starts,
        pixels[tops] - 1,
        labels[tops // width - 1, tops % width - 1],
    )


def neighbours_in_rings(starts: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The index before each, and the one after it, where rings begin at `starts`."""
    before, after = np.arange(starts[-1]) - 1, np.arange(starts[-1]) + 1
    before[starts[:-1]], after[starts[1:] - 1] = starts[1:] - 1, starts[:-1]
    return before, after
