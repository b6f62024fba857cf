"""A picture at every halving of its size, and windows on those levels."""

from collections.abc import Callable
from typing import Any

import numpy as np
import PIL.Image
from numpy.typing import NDArray

from acsfcm.core.windows import Window, shape_of, whole_window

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
        return whole_window(self[0].shape[:2])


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
