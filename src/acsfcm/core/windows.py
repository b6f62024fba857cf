"""Windows: rectangular parts of an array, as a slice for each axis."""

import math
from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

Window = tuple[slice, ...]
"""Rows and columns; in a volume, pages first. Every slice has a start and a stop."""


def spans(length: int, step: int) -> list[slice]:
    """Cut range(length) into slices of `step` items."""
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]


def blocks(shape: Sequence[int], size: Sequence[int]) -> list[Window]:
    """Windows of at most `size` that cover an array, in reading order."""
    return list(product(*map(spans, shape, size)))


def whole_window(shape: Sequence[int]) -> Window:
    return tuple(slice(0, length) for length in shape)


def shape_of(window: Window) -> tuple[int, ...]:
    return tuple(span.stop - span.start for span in window)


def strides_of(shape: Sequence[int]) -> tuple[int, ...]:
    """How far apart neighbours along each axis are, once the array is flat."""
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def origin_of(window: Window) -> tuple[int, ...]:
    return tuple(span.start for span in window)


def shifted(window: Window, offsets: Sequence[int]) -> Window:
    return tuple(slice(span.start + by, span.stop + by) for span, by in zip(window, offsets, strict=True))


def within(window: Window, outer: Window) -> Window:
    """`window` as an index into an array that covers `outer`."""
    return shifted(window, [-span.start for span in outer])


def overlap(one: Window, other: Window) -> Window:
    """The intersection, which is empty along some axis where the two do not meet."""
    common = []
    for first, second in zip(one, other, strict=True):
        start = max(first.start, second.start)
        common.append(slice(start, max(start, min(first.stop, second.stop))))
    return tuple(common)


def widened(window: Window, halo: int, limit: Window) -> Window:
    """The window with a halo on every side, as far as `limit` allows."""
    return overlap(tuple(slice(span.start - halo, span.stop + halo) for span in window), limit)


def thinned(window: Window, step: int) -> tuple[Window, Window]:
    """Every `step`th pixel of the whole: its index in a window, and its place in the reduced whole."""
    taken = tuple(slice(-span.start % step, None, step) for span in window)
    return taken, tuple(slice(-(-span.start // step), -(-span.stop // step)) for span in window)


def bounds(mask: NDArray[Any]) -> Window | None:
    """The bounding box of a picture's non-zero pixels; None if it has none."""
    [rows] = np.nonzero(mask.any(axis=1))
    if not len(rows):
        return None
    [columns] = np.nonzero(mask[rows[0] : rows[-1] + 1].any(axis=0))
    return slice(int(rows[0]), int(rows[-1]) + 1), slice(int(columns[0]), int(columns[-1]) + 1)
