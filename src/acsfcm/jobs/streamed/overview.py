"""A reduced segmentation, gathered from the tiles of a large one, for overlays and figures."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acsfcm.engine.fcm import Assignment
from acsfcm.features.frame import Frame
from acsfcm.image import Image, Window
from acsfcm.io.tiled import TiledTiff
from acsfcm.measure.objects import Count
from acsfcm.methods.labelling import Memberships, Page, label_type
from acsfcm.methods.model import Model
from acsfcm.methods.pixel_labeller import PixelLabeller
from acsfcm.methods.result import Segmentation
from acsfcm.methods.tally import Tally

MOST_PIXELS = 4_000_000
_MOST_BYTES = 1 << 25


@dataclass(frozen=True, kw_only=True)
class _Recalled(PixelLabeller):
    certainty: NDArray[np.float32]

    def assign(self, window: Window, memberships: Memberships) -> Assignment:
        found = super().assign(window, memberships)
        if memberships == "largest":
            found.memberships[0] = self.certainty[window].ravel()
        return found


@dataclass(frozen=True, eq=False)
class ReducedObjects(Count):
    numbers: NDArray[Any]


@dataclass(frozen=True, eq=False, repr=False)
class Reduced(Segmentation):
    """Its pixels are the overview's, and its totals and objects are those of the whole image."""

    objects: ReducedObjects | None = None  # type: ignore[assignment]

    def with_objects(self, found: Count, numbers: NDArray[Any]) -> "Reduced":
        return replace(self, objects=ReducedObjects(**vars(found), numbers=numbers))


class Overview:
    """Every `step`th pixel of every `step`th row. Threads may add tiles at the same time."""

    def __init__(self, tiff: TiledTiff, model: Model, shows_uncertainty: bool) -> None:
        most = min(MOST_PIXELS, _MOST_BYTES // tiff.pixel_bytes)
        self.step = math.ceil(math.sqrt(math.prod(tiff.shape) / most))
        shape = tuple(-(-length // self.step) for length in tiff.shape)
        self._tiff, self._model = tiff, model
        self._pixels: NDArray[Any] = np.empty((*shape, tiff.bands), tiff.dtype)
        self._labels = np.empty(shape, label_type(model.count))
        self._alpha = np.full(shape, 255, np.uint8)
        self._has_alpha = False
        self._certainty = np.empty(shape, np.float32) if shows_uncertainty else None

    def add(self, tile: Window, result: Segmentation) -> None:
        step = self.step
        taken = tuple(slice(-span.start % step, None, step) for span in tile)
        place = tuple(slice(-(-span.start // step), -(-span.stop // step)) for span in tile)
        self._pixels[place] = result.pages[0].picture.pixels[taken]
        self._labels[place] = result.pages[0].labels[taken]
        if result.source.alpha is not None:
            self._alpha[place], self._has_alpha = result.source.alpha[taken], True
        if self._certainty is not None:
            self._certainty[place] = result.membership_planes("largest")[0, 0][taken]

    def page(self, tally: Tally) -> Page:
        valid = None if self._labels.all() else self._labels > 0
        picture = Image(
            self._pixels,
            self._tiff.is_color,
            valid,
            self._tiff.white,
            self._alpha if self._has_alpha else None,
        )
        plain = (self._model, picture, Frame.whole(picture))
        labeller = (
            PixelLabeller(*plain) if self._certainty is None else _Recalled(*plain, certainty=self._certainty)
        )
        return Page(labeller, self._labels, tally)
