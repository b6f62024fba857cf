"""Give each pixel the class of its own features."""

import math
import threading
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

import numpy as np

from acsfcm.core.image import Frame, Image
from acsfcm.core.windows import Window, origin_of, shifted
from acsfcm.engine.fcm import Assignment
from acsfcm.features.extractor import feature_planes, row_windows
from acsfcm.features.levels import Planes
from acsfcm.io.tiles import ArraySource, Tile
from acsfcm.methods.labelling import Labeller, Memberships
from acsfcm.methods.model import Model

_SLAB_PAGES = 48
_KEPT_BYTES = 1 << 27  # of a volume's features; the rest are computed again for each further pass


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
        volumes = image.volumes
        slab_bytes = 4 * len(model.features.names) * _SLAB_PAGES * math.prod(image.shape[1:])

        @lru_cache(max(_KEPT_BYTES // slab_bytes, 1))
        def slab(number: int, first: int) -> Planes:
            pages, volume = slice(first, min(first + _SLAB_PAGES, image.depth)), volumes[number]
            return feature_planes(model.features, volume, Frame.whole(volume), threads, pages)

        self._slab, self._depth, self._lock = slab, image.depth, threading.Lock()

    def of_page(self, page: int) -> Planes:
        number, depth = divmod(page, self._depth)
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
