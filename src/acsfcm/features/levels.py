"""Stored values become float32 planes in which 0 is black and 1 is white."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acsfcm.core.image import Image
from acsfcm.core.jit import ConstU8x1, ConstU16x1, F32x1, F32x2, exact_kernel, inline, kernel

Planes = NDArray[np.float32]

_USUAL_WHITES = (255.0, 1023.0, 4095.0, 65535.0)
TYPE_SCALES: dict[Any, float] = {np.dtype(np.uint8): 255.0, np.dtype(np.uint16): 65535.0}
_f32 = np.float32
FARTHEST = 1e6  # in units of the range; keeps squares of wild values finite


@inline
def _look_up(values: Any, table: F32x1, planes: F32x2) -> None:
    bands, count = planes.shape
    if bands == 3:
        red, green, blue = planes[0], planes[1], planes[2]
        for i in range(count):
            at = np.uint64(3 * i)
            first, second, third = values[at], values[at + np.uint64(1)], values[at + np.uint64(2)]
            red[i], green[i], blue[i] = table[first], table[second], table[third]
    else:
        for start in range(0, count, 256):
            for band in range(bands):
                plane, stored = planes[band, start:], values[start * bands + band :]
                for i in range(min(256, count - start)):
                    plane[i] = table[stored[np.uint64(i * bands)]]


@kernel
def _look_up_bytes(values: ConstU8x1, table: F32x1, planes: F32x2) -> None:
    _look_up(values, table, planes)


@kernel
def _look_up_words(values: ConstU16x1, table: F32x1, planes: F32x2) -> None:
    _look_up(values, table, planes)


@exact_kernel
def _undo_srgb_curve(values: F32x1) -> None:
    """In place. x ** 2.4 is (x ** 0.8) ** 3; Newton's method for x ** -0.2 vectorises."""
    for i in range(len(values)):
        value = values[i]
        x = (max(value, _f32(0.04045)) + _f32(0.055)) * _f32(1 / 1.055)
        root = np.int32(np.int32(0x4C2C47E6) - np.int32(_f32(_f32(x).view(np.int32)) * _f32(0.2))).view(
            np.float32
        )
        for _ in range(3):
            square = root * root
            root += root * _f32(0.2) * (_f32(1) - x * root * square * square)
        x *= root
        values[i] = x * x * x if value > _f32(0.04045) else value * _f32(1 / 12.92)


@dataclass(frozen=True)
class Levels:
    """The stored values that count as black and as white."""

    low: float
    high: float

    def planes(self, values: NDArray[Any], linear: bool = False) -> Planes:
        """(..., bands) values as (bands, count) planes; `linear` also undoes the sRGB curve."""
        bands = values.shape[-1]
        if values.dtype not in (np.uint8, np.uint16):
            return self._convert(values.reshape(-1, bands).T, linear)
        planes = np.empty((bands, values.size // bands), np.float32)
        look_up = _look_up_bytes if values.itemsize == 1 else _look_up_words
        look_up(values.ravel(), _table(self, 256**values.itemsize, linear), planes)
        return planes

    def stored(self, levels: NDArray[np.float64]) -> NDArray[np.float64]:
        return self.low + levels * (self.high - self.low)

    def _convert(self, values: NDArray[Any], linear: bool) -> Planes:
        with np.errstate(all="ignore"):
            # Wide types lose their offset before they lose their precision.
            planes = np.subtract(
                values, self.low, dtype=np.promote_types(values.dtype, np.float32), order="C"
            )
            planes /= self.high - self.low
        # Unlike clip, these also get rid of the NaN under left-out pixels.
        farthest = 100 if linear else FARTHEST
        planes = np.fmin(np.fmax(planes, -farthest, out=planes), farthest, out=planes).astype(
            np.float32, copy=False
        )
        if linear:
            _undo_srgb_curve(planes.reshape(-1))
        return planes


BYTES = Levels(0.0, 255.0)


@lru_cache(maxsize=16)
def _table(levels: Levels, size: int, linear: bool) -> Planes:
    return levels._convert(np.arange(size, dtype=np.float64), linear)


def full_scale(picture: Image) -> float | None:
    """The largest value that the picture's type can hold, for 16 bits or fewer."""
    return picture.white or TYPE_SCALES.get(picture.pixels.dtype)


def bulk_range(values: NDArray[Any], tail: float = 0.001) -> tuple[float, float]:
    """The range of all but the outermost values, or of all of them if the rest are one value."""
    ordered = np.sort(values, axis=None, kind="stable" if values.itemsize == 1 else None)  # radix, for bytes
    low, high = float(ordered[0]), float(ordered[-1])
    # A wider tail is cut too if it lies so far out that the rest would look like one value.
    for share, shrink in ((tail, 1), (max(tail, 0.01), 20)):
        skipped = int(len(ordered) * share) + (len(ordered) >= 200)
        inner = float(ordered[skipped]), float(ordered[-1 - skipped])
        if 0 < shrink * (inner[1] - inner[0]) <= high - low:
            low, high = inner
    return low, high


def measure_levels(picture: Image, values: NDArray[Any], as_colour: bool) -> Levels:
    """From some of the picture's valid values. Colour needs true black and white; bands only a scale."""
    if picture.pixels.dtype == np.uint8 or (as_colour and picture.white):
        return Levels(0.0, float(picture.white or 255))
    low, high = bulk_range(values)
    if as_colour and low > -0.1 * high:
        # A 16-bit file may hold 12-bit data, and floats may run to 1 or to 255.
        whites = (1.0, *_USUAL_WHITES) if picture.pixels.dtype.kind == "f" else _USUAL_WHITES
        return Levels(
            0.0, next((white for white in whites if white / 17 <= high <= white * 1.02), high or 1.0)
        )
    return Levels(low, high if high > low else low + max(abs(low), 1.0))
