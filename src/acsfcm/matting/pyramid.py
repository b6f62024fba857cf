"""A picture at every halving of its size, and the pixels whose side is given at any of those levels."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import PIL.Image
from numpy.typing import NDArray

from acsfcm.core.windows import Window, overlap, shape_of, spans, whole_window, within

WORKING_AREA = 320_000
"""The most pixels that an outline is first solved on."""

UNKNOWN, FOREGROUND, BACKGROUND = 0, 1, 2
"""Bits, so that a coarse cell can hold both."""
_STRIP = 64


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


def _halved(marks: NDArray[np.uint8]) -> NDArray[np.uint8]:
    height, width = marks.shape
    out = np.zeros(((height + 1) // 2, (width + 1) // 2), np.uint8)
    for rows in spans(len(out), _STRIP):
        strip = marks[2 * rows.start : 2 * rows.stop]
        if strip.max():  # strokes leave most strips empty
            even = np.pad(strip, [(0, len(strip) % 2), (0, width % 2)]) if (len(strip) | width) % 2 else strip
            pairs = np.ascontiguousarray(even[::2] | even[1::2]).view(np.uint16)  # quicker than striding
            out[rows] = pairs | pairs >> 8
    return out


def mark_pyramid(marks: NDArray[np.uint8]) -> Pyramid:
    """A cell has the marks of all its pixels, so a thin stroke shows at every level."""
    return Pyramid(marks, _halved)


@dataclass(frozen=True)
class Constraints:
    """All coordinates are those of the full picture."""

    painted: Pyramid | None = None
    points: tuple[tuple[int, int, int], ...] = ()
    """(x, y, FOREGROUND or BACKGROUND)."""
    box: Window | None = None
    """Everything outside it is background."""

    def at(self, level: int, window: Window) -> NDArray[np.uint8]:
        """The marks in a window of a level's cells."""
        marks = np.full(shape_of(window), BACKGROUND, np.uint8)
        inside = overlap(at_level(self.box, level), window) if self.box else window
        marks[within(inside, window)] = self.painted[level][inside] if self.painted else UNKNOWN
        for x, y, side in self.points:
            row, column = (y >> level) - window[0].start, (x >> level) - window[1].start
            if 0 <= row < len(marks) and 0 <= column < marks.shape[1]:
                marks[row, column] |= side
        return marks

    def any_foreground(self, level: int, window: Window) -> NDArray[np.bool_]:
        return self.at(level, window) & FOREGROUND > 0

    def impose(self, alpha: NDArray[Any], level: int, window: Window) -> NDArray[np.bool_]:
        """Set the marked pixels of `alpha` to 1 or 0, and return which are still open."""
        marks = self.at(level, window)
        is_foreground, is_background = marks == FOREGROUND, marks == BACKGROUND
        alpha[is_foreground], alpha[is_background] = 1, 0
        return ~(is_foreground | is_background)
