"""The pixels whose side is given, at any level of a pyramid."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acsfcm.core.windows import Window, overlap, shape_of, spans, within
from acsfcm.matting.pyramid import Pyramid, at_level

UNKNOWN, FOREGROUND, BACKGROUND = 0, 1, 2
"""Bits, so that a coarse cell can hold both."""
_STRIP = 64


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
