"""Give each pixel the class of its own features; in a large 8-bit picture, from a table of all colours."""

import math
import threading
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

import numpy as np

from acsfcm.core.image import Frame, Image
from acsfcm.core.jit import ConstU8x1, U16x1, U32x1, kernel
from acsfcm.core.threads import map_threads
from acsfcm.core.windows import Window, origin_of, shifted
from acsfcm.engine.fcm import Assignment
from acsfcm.features.extractor import feature_planes, row_windows
from acsfcm.features.levels import Planes
from acsfcm.io.tiles import ArraySource, Tile
from acsfcm.methods.labelling import Labeller, Memberships
from acsfcm.methods.model import Model

_SLAB_PAGES = 48
_KEPT_BYTES = 1 << 27  # of a volume's features; the rest are computed again for each further pass

LEAST_PIXELS = 1 << 26
_LABEL_BITS = 0x3FF  # the low bits of a cost hold the label less 1, so an entry is one 8-byte fetch


@dataclass(frozen=True)
class PixelLabeller(Labeller):
    """Labels a tile exactly as if the whole image were in memory, if it has the model's halo."""

    model: Model
    tile: Tile

    @classmethod
    def of(cls, model: Model, tile: Tile, **fields: Any) -> Self:
        return cls(tile.core.picture, model.count, model.m, model, tile, **fields)

    def _results(self, memberships: Memberships) -> int:
        """How many values a pixel's assignment takes."""
        centres = len(self.model.labels)
        needs_all = memberships == "all" or centres > len(set(self.model.labels))  # as merged classes do
        return centres if needs_all else 1

    def windows(self, memberships: Memberships) -> list[Window]:
        return self.model.features.windows(self.picture, self._results(memberships))

    def features(self, window: Window) -> Planes:
        tile = self.tile
        return self.model.features.of(tile.classified, shifted(window, origin_of(tile.inside)), tile.frame)

    def assign(self, window: Window, memberships: Memberships) -> Assignment:
        return self.model.classifier.assign(self.features(window), memberships)


class _VolumeFeatures:
    """Pages need their neighbours, so their features are computed a slab at a time."""

    def __init__(self, model: Model, image: Image, threads: int | None) -> None:
        self._extractor, self._volumes, self._threads = model.features, image.volumes, threads
        slab_bytes = 4 * len(model.features.names) * _SLAB_PAGES * math.prod(image.shape[1:])
        self._slab = lru_cache(max(_KEPT_BYTES // slab_bytes, 1))(self._computed)
        self._lock = threading.Lock()

    def _computed(self, number: int, first: int) -> Planes:
        volume = self._volumes[number]
        pages = slice(first, min(first + _SLAB_PAGES, volume.depth))
        return feature_planes(self._extractor, volume, Frame.whole(volume), self._threads, pages)

    def of_page(self, page: int) -> Planes:
        number, depth = divmod(page, self._volumes[0].depth)
        with self._lock:
            return self._slab(number, depth - depth % _SLAB_PAGES)[:, depth % _SLAB_PAGES]


@dataclass(frozen=True, kw_only=True)
class _VoxelLabeller(PixelLabeller):
    volume: _VolumeFeatures
    page: int

    def windows(self, memberships: Memberships) -> list[Window]:
        return row_windows(self.picture, self._results(memberships))

    def features(self, window: Window) -> Planes:
        planes = np.array(self.volume.of_page(self.page)[:, window[0], window[1]], order="C")
        return planes.reshape(len(planes), -1)


def pixel_labellers(model: Model, source: ArraySource) -> list[Labeller]:
    """One for each page."""
    image, prepared = source.image, source.prepared
    tiles = [
        Tile.whole(picture, prepared and prepared.pages[page]) for page, picture in enumerate(image.pages)
    ]
    if model.features.dimensions == 2:
        return [PixelLabeller.of(model, tile) for tile in tiles]
    volume = _VolumeFeatures(model, prepared or image, source.threads)
    return [_VoxelLabeller.of(model, tile, volume=volume, page=page) for page, tile in enumerate(tiles)]


def is_worth_a_table(model: Model, like: Image, shape: tuple[int, ...]) -> bool:
    """For a picture of this shape, of which `like` is a part."""
    by_colour_alone = not (model.features.halo or model.features.position_scale or model.features.selection)
    is_rgb = like.pixels.dtype == np.uint8 and like.bands == 3
    return by_colour_alone and is_rgb and math.prod(shape) >= LEAST_PIXELS


def colour_table(model: Model, like: Image, threads: int | None) -> U32x1:
    """For each colour, the bits of its cost and label, and of its largest membership.

    The index is (red − green, blue − green, green), modulo 256. Neighbouring pixels differ mostly in
    lightness, so their entries share cache lines.
    """
    table = np.empty((256, 256 * 256, 2), np.uint32)
    bluer, green = np.indices((256, 256), np.uint8)

    def fill(redder: int) -> None:
        colours = np.dstack([green + np.uint8(redder), green, green + bluer])
        labels, costs, (largest,) = model.classifier.assign(model.features.colours(colours, like), "largest")
        rounded = (costs.view(np.uint32) + _LABEL_BITS // 2) & ~np.uint32(_LABEL_BITS)
        table[redder, :, 0], table[redder, :, 1] = rounded | (labels - 1), largest.view(np.uint32)

    map_threads(fill, range(256), threads)
    return table.ravel()


@kernel
def _fetch(rgb: ConstU8x1, table: U32x1, labels: U16x1, costs: U32x1, largest: U32x1) -> None:
    one, two = np.uint64(1), np.uint64(2)
    for i in range(len(labels)):
        at = np.uint64(3 * i)
        red, green, blue = np.int64(rgb[at]), np.int64(rgb[at + one]), np.int64(rgb[at + two])
        entry = np.uint64(((red - green) & 255) << 17 | ((blue - green) & 255) << 9 | green << 1)
        costs[i], largest[i] = table[entry], table[entry + one]
    for i in range(len(labels)):
        labels[i] = (costs[i] & _LABEL_BITS) + 1
        costs[i] &= ~_LABEL_BITS


@dataclass(frozen=True, kw_only=True)
class TableLabeller(PixelLabeller):
    """Gives the same labels and memberships; costs are good to 1 part in 16,000."""

    table: U32x1

    def assign(self, window: Window, memberships: Memberships) -> Assignment:
        if memberships != "largest":
            return super().assign(window, memberships)
        rgb = self.tile.classified.pixels[self.tile.inside][window].ravel()
        labels, floats = np.empty(len(rgb) // 3, np.uint16), np.empty((2, len(rgb) // 3), np.float32)
        _fetch(rgb, self.table, labels, *floats.view(np.uint32))
        return Assignment(labels, floats[0], floats[1:])
