"""Draw the pixels that classes are fitted on.

A sample holds stored values, so those of many tiles or photos can be gathered in one pass, before
anything has been measured.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from acsfcm.core.image import Frame, Image
from acsfcm.features.levels import bulk_range
from acsfcm.features.volume import AxisOrder

PIXEL_BUDGET = 1 << 18
MOST_VALUES = 1 << 23  # pixels × bands
_PATCH = 4  # side of the squares or cubes drawn when features need their surroundings
_WHOLE_VOLUME = 48  # budgets; up to here, cubes with their margins would save little, and are a poor sample
_MOSAIC_COLUMNS = 8
_PIXELS_PER_RING = 128
_RING_ROWS, _RING_COLUMNS = np.indices((3, 3)).reshape(2, -1) - 1

Indices = NDArray[np.intp]


@dataclass(frozen=True)
class PixelSample:
    image: Image
    """The pixels drawn, with whatever surroundings their features need."""
    chosen: Indices | None
    """Flat indices of those to fit on; None for all."""
    places: NDArray[np.float32] | None
    """Where those lie in their whole image, if asked for."""
    weight: float
    """How many pixels each stands for."""
    rings: NDArray[Any]
    """(count, 9, bands): whole 3×3 neighbourhoods to measure noise on, if asked for."""

    @property
    def dimensions(self) -> int:
        return len(self.image.shape if self.places is None else self.places)

    def __len__(self) -> int:
        return math.prod(self.image.shape) if self.chosen is None else len(self.chosen)

    def values(self, most: int = 1 << 30) -> NDArray[Any]:
        """Up to about `most` of the chosen pixels, as (count, bands)."""
        flat = self.image.pixels.reshape(-1, self.image.bands)
        picks = scattered(len(self), most)
        return flat.take(picks if self.chosen is None else self.chosen[picks], axis=0)


def _spread_evenly(count: int, most: int) -> Indices:
    turns = np.arange(most, dtype=np.float64)
    jitter = turns * turns * 0.6180339887498949
    places = np.minimum(((turns + (jitter - np.floor(jitter))) * (count / most)).astype(np.intp), count - 1)
    places.flags.writeable = False
    return places


_remembered = lru_cache(maxsize=16)(_spread_evenly)


def scattered(count: int, most: int) -> Indices:
    """Up to `most` of range(count), one from each equal stretch, in step with no row or pattern."""
    if count <= most:
        return np.arange(count)
    return (_remembered if most <= PIXEL_BUDGET else _spread_evenly)(count, most)


def valid_pixels(image: Image, most: int) -> tuple[Indices, int]:
    """Flat indices of up to `most` valid pixels, and how many valid ones there are."""
    size = math.prod(image.shape)
    if image.valid is None:
        return scattered(size, most), size
    count = int(np.count_nonzero(image.valid))
    if count <= 8 * most:
        return np.flatnonzero(image.valid)[scattered(count, most)], count
    drawn = scattered(size, most * size // count + 1)
    return drawn[image.valid.ravel()[drawn]], count


def valid_values(image: Image, most: int = 4096) -> NDArray[Any]:
    return image.pixels.reshape(-1, image.bands).take(valid_pixels(image, most)[0], axis=0)


def _gather(image: Image, indices: Sequence[Indices]) -> tuple[NDArray[Any], NDArray[np.bool_], Indices]:
    """Values at any coordinates, whether each is a valid pixel of the image, and its flat index."""
    is_valid: Any = True
    flat: Any = 0
    for index, length in zip(indices, image.shape, strict=True):
        is_valid = is_valid & ((index >= 0) & (index < length))
        flat = flat * length + index.clip(0, length - 1)
    if image.valid is not None:
        is_valid &= image.valid.ravel()[flat]
    return image.pixels.reshape(-1, image.bands).take(flat, axis=0), is_valid, flat


def _rings(image: Image, centres: Indices) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    *page, rows, columns = (index[:, None] for index in np.unravel_index(centres, image.shape))
    return _gather(image, [*page, rows + _RING_ROWS, columns + _RING_COLUMNS])[:2]


def hot_pixels(image: Image, among: Indices | None) -> Indices:
    """Positions in `among` (None: all pixels) of far-off values with hardly any like them around."""
    usual = valid_values(image, 1024)
    if len(usual) < 200:
        return np.empty(0, np.intp)
    low, high = bulk_range(usual, 0.02)
    low, high = low - 2 * (high - low), high + 2 * (high - low)
    if high == low or (image.pixels.dtype == np.uint8 and low <= 0 and high >= 255):
        return np.empty(0, np.intp)
    flat = image.pixels.reshape(-1, image.bands)
    values = flat if among is None else flat.take(among, axis=0)
    suspects = np.unique(
        np.flatnonzero((values < np.float64(low)) | (values > np.float64(high))) // image.bands
    )
    around, is_valid = _rings(image, suspects if among is None else among[suspects])
    is_far = ((around < np.float64(low)) | (around > np.float64(high))).any(axis=2) & is_valid
    return suspects[is_far.sum(axis=1) <= 2]


class _Drawn(NamedTuple):
    image: Image
    chosen: Indices | None
    """Flat indices into `image`; None for all."""
    sources: Indices | None
    """Flat indices of the same pixels in the image that they were drawn from; None for all."""
    population: int


def _holding(source: Image, pixels: NDArray[Any], valid: NDArray[np.bool_] | None = None) -> Image:
    return Image(pixels, source.is_color, valid, source.white, spacing=source.spacing)


def _every_pixel(image: Image) -> _Drawn:
    whole = _holding(image, image.pixels, image.valid)
    if image.valid is None:
        return _Drawn(whole, None, None, math.prod(image.shape))
    chosen = np.flatnonzero(image.valid)
    return _Drawn(whole, chosen, chosen, len(chosen))


def _single_pixels(image: Image, budget: int) -> _Drawn:
    sources, population = valid_pixels(image, budget)
    values = image.pixels.reshape(-1, image.bands).take(sources, axis=0)
    return _Drawn(_holding(image, values[None]), None, sources, population)


def _pixels_in_place(image: Image, budget: int) -> _Drawn:
    """The whole image serves as their surroundings."""
    sources, population = valid_pixels(image, budget)
    return _Drawn(_holding(image, image.pixels, image.valid), sources, sources, population)


def _patches(image: Image, budget: int, margin: int) -> _Drawn:
    """Small squares or cubes, each with its margin, laid side by side as a mosaic."""
    side, dimensions = _PATCH + 2 * margin, len(image.shape)
    centres, population = valid_pixels(image, max(4 ** (dimensions - 1) * budget // side**dimensions, 1))
    # The axes are (mosaic row, the patch's own but its last, mosaic column, the patch's last).
    offsets = [np.expand_dims(offset, -2) for offset in np.indices((side,) * dimensions, sparse=True)]
    spare = -len(centres) % _MOSAIC_COLUMNS  # filled up from outside the image
    indices = [
        np.pad(centre, (0, spare), constant_values=-side).reshape(
            -1, *[1] * (dimensions - 1), _MOSAIC_COLUMNS, 1
        )
        + (offset - side // 2)
        for centre, offset in zip(np.unravel_index(centres, image.shape), offsets, strict=True)
    ]
    values, is_valid, flat = _gather(image, indices)
    is_core = np.expand_dims(np.pad(np.ones((_PATCH,) * dimensions, bool), margin), -2)
    chosen = np.flatnonzero(is_valid & is_core)
    shape = (len(values) * side, *[side] * (dimensions - 2), _MOSAIC_COLUMNS * side)
    mosaic = _holding(image, values.reshape(*shape, image.bands), is_valid.reshape(shape))
    return _Drawn(mosaic, chosen, flat.ravel()[chosen], population)


def _spelled_out(indices: Indices | None, count: int) -> Indices:
    return np.arange(count) if indices is None else indices


def sample_pixels(
    image: Image,
    budget: int = PIXEL_BUDGET,
    *,
    margin: int = 0,
    frame: Frame | None = None,
    rings: bool = False,
    keep_hot: bool = False,
) -> PixelSample | None:
    """About `budget` valid pixels of a page or a volume, spread evenly; None if it has none.

    With a `margin`, fewer are drawn, with that much around each. With a `frame`, places are kept.
    """
    if image.valid is not None and not image.valid.any():
        return None
    stored_shape = image.shape
    order = AxisOrder.of(image) if image.is_stack else None
    if order:
        image = order.standard(image)

    budget = max(min(budget, MOST_VALUES // image.bands), 1)
    if math.prod(image.shape) <= budget * (4 if margin else 1):
        drawn = _every_pixel(image)
    elif margin and image.is_stack and image.pixels.size <= _WHOLE_VOLUME * budget:
        drawn = _pixels_in_place(image, budget)
    else:
        drawn = _patches(image, budget, margin) if margin else _single_pixels(image, budget)
    part, chosen, sources, population = drawn
    size = population if sources is None else len(sources)
    if not size:
        return None

    hot = np.empty(0, np.intp) if keep_hot else hot_pixels(image, sources)
    if 0 < len(hot) < size:
        chosen, sources = (np.delete(_spelled_out(indices, size), hot) for indices in (chosen, sources))
    around = np.empty((0, 9, image.bands), image.pixels.dtype)
    if rings:
        around, is_valid = _rings(image, valid_pixels(image, max(budget // _PIXELS_PER_RING, 8))[0])
        around = around[is_valid.all(axis=1)]

    if order:
        sources = order.stored_indices(_spelled_out(sources, size), image.shape)
    if order and part.is_stack:
        chosen, part = order.stored_indices(_spelled_out(chosen, size), part.shape), order.stored(part)
    places = frame.places(*np.unravel_index(_spelled_out(sources, size), stored_shape)) if frame else None
    return PixelSample(part, chosen, places, population / size, around)
