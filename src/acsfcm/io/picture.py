"""Decoded images, in the one form that the rest of the program sees."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Picture:
    """One upright page, or a window on one. Its arrays may be the caller's: never write to them."""

    pixels: NDArray[Any]
    """(height, width, bands), C-contiguous, native byte order, in the file's own units, without alpha."""
    is_color: bool
    """The bands are exactly red, green and blue, in sRGB."""
    valid: NDArray[np.bool_] | None = None
    """(height, width), False where a pixel is left out; None when none is."""
    white: float | None = None
    """The value of full intensity, where the file fixes it (255; 4095 for 12 bits a sample)."""

    @property
    def shape(self) -> tuple[int, int]:
        return self.pixels.shape[0], self.pixels.shape[1]

    @property
    def bands(self) -> int:
        return self.pixels.shape[2]

    def crop(self, rows: slice, columns: slice = slice(None)) -> "Picture":
        valid = None if self.valid is None else self.valid[rows, columns]
        return Picture(np.ascontiguousarray(self.pixels[rows, columns]), self.is_color, valid, self.white)


@dataclass(frozen=True)
class Source:
    """What one file or array holds."""

    pages: tuple[Picture, ...]
    """One picture, or a stack's pages, all of one size."""
    path: Path | None = None
    geotags: tuple[tuple[Any, ...], ...] = ()
    """A GeoTIFF's georeferencing, as tifffile's `extratags`."""
    notes: tuple[str, ...] = ()
    """Sentences that the user should see, such as that only the first frame was used."""
