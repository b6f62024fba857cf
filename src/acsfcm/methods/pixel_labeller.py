"""Give each pixel the class of its own features."""

import math
import threading
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from acsfcm.engine.fcm import Assignment
from acsfcm.features.extractor import feature_planes, row_windows
from acsfcm.features.frame import Frame
from acsfcm.features.levels import Planes
from acsfcm.image import Image, Window
from acsfcm.methods.labelling import Labeller, Memberships
from acsfcm.methods.model import Model

_SLAB_PAGES = 48
_KEPT_BYTES = 1 << 27  # of a volume's features; the rest are computed again for each further pass


@dataclass(frozen=True)
class PixelLabeller:
    model: Model
    picture: Image
    frame: Frame
    evened: Image | None = None
    """What the features are taken from, if the picture's shading was removed."""

    @property
    def count(self) -> int:
        return self.model.count

    @property
    def m(self) -> float:
        return self.model.m

    def _results(self, memberships: Memberships) -> int:
        """How many values a pixel's assignment takes."""
        centres = len(self.model.labels)
        needs_all = memberships == "all" or centres > len(set(self.model.labels))  # as merged classes do
        return centres if needs_all else 1

    def windows(self, memberships: Memberships) -> list[Window]:
        return self.model.extractor.windows(self.picture, self._results(memberships))

    def assign(self, window: Window, memberships: Memberships) -> Assignment:
        features = self.model.extractor.features(self.evened or self.picture, window, self.frame)
        return self.model.assign(features, memberships)


class _VolumeFeatures:
    """Pages need their neighbours, so their features are computed a slab at a time."""

    def __init__(self, model: Model, image: Image, threads: int | None) -> None:
        self._extractor, self._volumes, self._threads = model.extractor, image.volumes, threads
        slab_bytes = 4 * len(model.extractor.names) * _SLAB_PAGES * math.prod(image.shape[1:])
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
    features: _VolumeFeatures
    page: int

    def windows(self, memberships: Memberships) -> list[Window]:
        return row_windows(self.picture, self._results(memberships))

    def assign(self, window: Window, memberships: Memberships) -> Assignment:
        planes = np.array(self.features.of_page(self.page)[:, window[0], window[1]], order="C")
        return self.model.assign(planes.reshape(len(planes), -1), memberships)


def pixel_labellers(
    model: Model, image: Image, evened: Image | None = None, threads: int | None = None
) -> list[Labeller]:
    """One for each page."""
    if model.extractor.dimensions == 3:
        features = _VolumeFeatures(model, evened or image, threads)
        return [
            _VoxelLabeller(model, picture, Frame.whole(picture), features=features, page=page)
            for page, picture in enumerate(image.pages)
        ]
    return [
        PixelLabeller(model, picture, Frame.whole(picture), evened and evened.pages[page])
        for page, picture in enumerate(image.pages)
    ]
