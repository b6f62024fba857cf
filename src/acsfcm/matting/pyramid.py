"""A picture at every halving of its size, and windows on those levels."""

from collections.abc import Callable
from typing import Any

import numpy as np
import PIL.Image
from numpy.typing import NDArray

from acsfcm.image import Window

WORKING_AREA = 320_000
"""The most pixels that an outline is first solved on."""


def halved(rgb: NDArray[np.uint8]) -> NDArray[np.uint8]:
    return np.asarray(PIL.Image.fromarray(rgb).reduce(2))


class Pyramid:
    """Level 0 is the array itself. Each further level is made on first use, and kept."""

    def __init__(self, full: NDArray[np.uint8], halve: Callable[[Any], Any] = halved) -> None:
        self._levels, self._halve = {0: full}, halve

    def __getitem__(self, level: int) -> NDArray[np.uint8]:
        if level not in self._levels:
            self._levels[level] = self._halve(self[level - 1])
        return self._levels[level]

    @property
    def whole(self) -> Window:
        height, width = self[0].shape[:2]
        return slice(0, height), slice(0, width)


def shape_of(window: Window) -> tuple[int, int]:
    rows, columns = window
    return rows.stop - rows.start, columns.stop - columns.start


def level_for(window: Window, most_pixels: int = WORKING_AREA) -> int:
    """The finest level at which this full-size window has no more than so many pixels."""
    height, width = shape_of(window)
    level = 0
    while height * width > most_pixels * 4**level:
        level += 1
    return level


def at_level(window: Window, level: int) -> Window:
    """The cells of a level that a full-size window touches."""
    rows, columns = (slice(axis.start >> level, -(-axis.stop >> level)) for axis in window)
    return rows, columns


def at_full_size(window: Window, level: int) -> Window:
    rows, columns = (slice(axis.start << level, axis.stop << level) for axis in window)
    return rows, columns


def widened(window: Window, margin: int) -> Window:
    rows, columns = (slice(axis.start - margin, axis.stop + margin) for axis in window)
    return rows, columns


def overlap(one: Window, other: Window) -> Window:
    """It has no rows or no columns where the two do not meet."""
    starts = [max(a.start, b.start) for a, b in zip(one, other, strict=True)]
    stops = [min(a.stop, b.stop) for a, b in zip(one, other, strict=True)]
    return slice(starts[0], max(starts[0], stops[0])), slice(starts[1], max(starts[1], stops[1]))


def within(window: Window, outer: Window) -> Window:
    """`window`, as an index into an array that covers `outer`."""
    rows, columns = (slice(a.start - b.start, a.stop - b.start) for a, b in zip(window, outer, strict=True))
    return rows, columns


def bounds(mask: NDArray[Any]) -> Window | None:
    """The smallest window that holds all that is not zero."""
    rows = np.flatnonzero(mask.any(axis=1))
    if not len(rows):
        return None
    columns = np.flatnonzero(mask[rows[0] : rows[-1] + 1].any(axis=0))
    return slice(int(rows[0]), int(rows[-1]) + 1), slice(int(columns[0]), int(columns[-1]) + 1)
