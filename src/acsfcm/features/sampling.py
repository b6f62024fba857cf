"""The part of a picture that classes are fitted on.

Excerpts hold stored values, so those of many tiles or photos can be gathered in one pass, before
anything has been measured.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acsfcm.features.levels import bulk_range
from acsfcm.image import Image

PIXEL_BUDGET = 1 << 18
MOST_VALUES = 1 << 23  # pixels × bands
_PATCH = 4  # side of the squares drawn when features need their surroundings
_MOSAIC_COLUMNS = 8
_PIXELS_PER_RING = 128
_RING = np.array([(down, across) for down in (-1, 0, 1) for across in (-1, 0, 1)]).T

Indices = NDArray[np.intp]


@dataclass(frozen=True)
class Frame:
    """Where a window lies in its whole image."""

    top: int
    left: int
    height: int
    width: int

    @classmethod
    def whole(cls, picture: Image) -> "Frame":
        return cls(0, 0, *picture.shape)

    def places(self, rows: NDArray[Any], columns: NDArray[Any]) -> NDArray[np.float32]:
        """x and y from the image's centre, in units that give any image a spread of 1."""
        unit = ((self.height**2 + self.width**2) / 12) ** 0.5
        x, y = (
            (columns + (self.left + 0.5 - self.width / 2)) / unit,
            (rows + (self.top + 0.5 - self.height / 2)) / unit,
        )
        return np.array(np.broadcast_arrays(x, y), np.float32)


@dataclass(frozen=True)
class Excerpt:
    picture: Image
    """The pixels drawn, with whatever surroundings their features need."""
    chosen: Indices | None
    """Flat indices of those to fit on; None for all."""
    places: NDArray[np.float32] | None
    weight: float
    """How many pixels each stands for."""
    rings: NDArray[Any]
    """(count, 9, bands): whole 3×3 neighbourhoods to measure noise on, if asked for."""

    def values(self, most: int) -> NDArray[Any]:
        """Up to about `most` of the chosen pixels, as (count, bands)."""
        flat = self.picture.pixels.reshape(-1, self.picture.bands)
        count = len(flat) if self.chosen is None else len(self.chosen)
        picks = scattered(count, most)
        return flat.take(picks if self.chosen is None else self.chosen[picks], axis=0)


def _jittered(count: int) -> NDArray[np.float64]:
    turns = np.arange(count, dtype=np.float64)
    jitter = turns * turns * 0.6180339887498949
    return turns + (jitter - np.floor(jitter))


_remembered = lru_cache(maxsize=8)(_jittered)


def scattered(count: int, most: int) -> Indices:
    """Up to `most` of range(count), one from each equal stretch, in step with no row or pattern."""
    if count <= most:
        return np.arange(count)
    places = (_remembered if most <= PIXEL_BUDGET else _jittered)(most)
    return np.minimum((places * (count / most)).astype(np.intp), count - 1)


def valid_pixels(picture: Image, most: int) -> tuple[Indices, int]:
    """Flat indices of up to `most` valid pixels, and how many valid ones there are."""
    size = picture.shape[0] * picture.shape[1]
    if picture.valid is None:
        return scattered(size, most), size
    count = int(np.count_nonzero(picture.valid))
    if count <= 8 * most:
        return np.flatnonzero(picture.valid)[scattered(count, most)], count
    drawn = scattered(size, most * size // count + 1)
    return drawn[picture.valid.ravel()[drawn]], count


def valid_values(picture: Image, most: int = 4096) -> NDArray[Any]:
    return picture.pixels.reshape(-1, picture.bands).take(valid_pixels(picture, most)[0], axis=0)


def _gather(picture: Image, rows: Indices, columns: Indices) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """Values at any coordinates, and whether each is a valid pixel of the picture."""
    height, width = picture.shape
    inside = ((rows >= 0) & (rows < height)) & ((columns >= 0) & (columns < width))
    flat = rows.clip(0, height - 1) * width + columns.clip(0, width - 1)
    values = picture.pixels.reshape(-1, picture.bands).take(flat, axis=0)
    return values, inside if picture.valid is None else inside & picture.valid.ravel()[flat]


def _rings(picture: Image, centres: Indices) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    rows, columns = np.divmod(centres[:, None], picture.shape[1])
    return _gather(picture, rows + _RING[0], columns + _RING[1])


def hot_pixels(picture: Image, among: Indices | None) -> Indices:
    """Positions in `among` (None: all pixels) of far-off values with hardly any like them around."""
    usual = valid_values(picture, 1024)
    if len(usual) < 200:
        return np.empty(0, np.intp)
    low, high = bulk_range(usual, 0.02)
    low, high = low - 2 * (high - low), high + 2 * (high - low)
    if high == low or (picture.pixels.dtype == np.uint8 and low <= 0 and high >= 255):
        return np.empty(0, np.intp)
    flat = picture.pixels.reshape(-1, picture.bands)
    values = flat if among is None else flat.take(among, axis=0)
    suspects = np.unique(
        np.flatnonzero((values < np.float64(low)) | (values > np.float64(high))) // picture.bands
    )
    around, is_valid = _rings(picture, suspects if among is None else among[suspects])
    is_far = ((around < np.float64(low)) | (around > np.float64(high))).any(axis=2) & is_valid
    return suspects[is_far.sum(axis=1) <= 2]


def take_excerpt(
    picture: Image,
    budget: int = PIXEL_BUDGET,
    *,
    halo: int = 0,
    frame: Frame | None = None,
    rings: bool = False,
    keep_hot: bool = False,
) -> Excerpt | None:
    """About `budget` valid pixels, spread evenly; None if there are none.

    With a `halo`, fewer are drawn, in small squares with that margin. With a `frame`, places are kept.
    """
    height, width = picture.shape
    budget = max(min(budget, MOST_VALUES // picture.bands), 1)
    side = _PATCH + 2 * halo
    is_whole = height * width <= budget * (4 if halo else 1)
    if is_whole and picture.valid is None and frame is None:
        drawn, count = None, height * width
    else:
        most = height * width if is_whole else max(4 * budget // side**2, 1) if halo else budget
        drawn, count = valid_pixels(picture, most)
        if not len(drawn):
            return None

    if is_whole:
        part, chosen = picture, drawn
    elif not halo:
        assert drawn is not None
        values = picture.pixels.reshape(-1, picture.bands).take(drawn, axis=0)
        part, chosen = Image(values[None], picture.is_color, None, picture.white), None
    else:
        assert drawn is not None
        steps = np.arange(side) - halo - _PATCH // 2
        rows, columns = (axis[:, None, None] for axis in np.divmod(drawn, width))
        # Squares lie side by side; the last row of them is filled up from outside the picture.
        spare = ((0, -len(drawn) % _MOSAIC_COLUMNS), (0, 0), (0, 0))
        rows, columns = (np.pad(axis, spare, constant_values=-side) for axis in (rows, columns))
        rows = rows.reshape(-1, 1, _MOSAIC_COLUMNS, 1) + steps[:, None, None]
        columns = columns.reshape(-1, 1, _MOSAIC_COLUMNS, 1) + steps
        values, is_valid = _gather(picture, rows, columns)
        shape = (-1, _MOSAIC_COLUMNS * side)
        part = Image(
            values.reshape(*shape, picture.bands), picture.is_color, is_valid.reshape(shape), picture.white
        )
        chosen = np.flatnonzero(is_valid & np.pad(np.ones((_PATCH, _PATCH), bool), halo)[:, None])
        drawn = (rows * width + columns).ravel()[chosen]

    size = count if drawn is None else len(drawn)
    hot = np.empty(0, np.intp) if keep_hot else hot_pixels(picture, drawn)
    if 0 < len(hot) < size:
        chosen = np.delete(np.arange(size) if chosen is None else chosen, hot)
        drawn = chosen if drawn is None else np.delete(drawn, hot)
    places = None if frame is None or drawn is None else frame.places(*np.divmod(drawn, width))
    around = np.empty((0, 9, picture.bands), picture.pixels.dtype)
    if rings:
        around, is_valid = _rings(picture, valid_pixels(picture, max(budget // _PIXELS_PER_RING, 8))[0])
        around = around[is_valid.all(axis=1)]
    return Excerpt(part, chosen, places, count / size, around)
