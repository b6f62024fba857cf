"""A picture's features at every few pixels, for an editor that learns again after each stroke."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acsfcm.core.image import Image
from acsfcm.core.settings import Settings
from acsfcm.core.threads import map_threads
from acsfcm.core.windows import Window, shape_of, thinned
from acsfcm.features.filter_bank import FilterBank
from acsfcm.features.levels import Planes
from acsfcm.io.masks.marks import UNMARKED
from acsfcm.methods.analysis import ImageAnalysis
from acsfcm.methods.model import Model
from acsfcm.methods.taught.deep import DeepLabeller, marked_patches
from acsfcm.methods.taught.sampling import DRAWN_PIXELS, MarkSample, draw_marks, image_to_filter, places_in


@dataclass(frozen=True)
class Preview:
    analysis: ImageAnalysis
    bank: FilterBank
    settings: Settings
    step: int
    blocks: list[tuple[Window, Planes]]
    """Windows on the preview, and their (features, pixels)."""

    @classmethod
    def of(cls, analysis: ImageAnalysis, bank: FilterBank, settings: Settings, side: int = 1000) -> "Preview":
        """For a single page. The features take one pass at full size, and are kept with the analysis."""
        step = math.ceil(max(analysis.image.shape) / side)
        blocks = analysis.keep(
            ("preview", bank, step, bool(settings.shading), settings.bands),
            lambda: _thinned_features(
                image_to_filter(analysis, bank, settings), bank, step, settings.threads
            ),
        )
        return cls(analysis, bank, settings, step, blocks)

    @property
    def shape(self) -> tuple[int, int]:
        height, width = self.analysis.image.shape
        return math.ceil(height / self.step), math.ceil(width / self.step)

    def _thinned(self, values: NDArray[Any]) -> NDArray[Any]:
        return np.ascontiguousarray(values[:: self.step, :: self.step])

    def sample(self, marks: NDArray[Any], unmarked: int = UNMARKED) -> MarkSample:
        """As `sample_marks`, from the preview's pixels. Strokes thinner than `step` may be missed."""
        marks, valid = self._thinned(marks), self.analysis.image.valid
        is_marked = (marks != unmarked) & (valid is None or self._thinned(valid))
        places, numbers, weights = draw_marks(marks, is_marked, DRAWN_PIXELS)
        features = np.empty((len(self.bank.layout), len(numbers)), np.float32)
        for window, planes in self.blocks:
            here, within = places_in(window, places)
            features[:, here] = planes.take(within, axis=1)
        patches = (marked_patches(self.analysis, places * self.step),) if self.settings.deep else ()
        return MarkSample(self.bank, features, numbers, weights, np.zeros(len(numbers), bool), patches)

    def assign(self, model: Model) -> tuple[NDArray[np.uint16], Planes]:
        """Labels and largest memberships: exactly those of every `step`-th pixel of the full result."""
        labels, largest = np.empty(self.shape, np.uint16), np.empty(self.shape, np.float32)
        deep = DeepLabeller.of_page(self.analysis, model) if model.features.deep else None

        def fill(block: tuple[Window, Planes]) -> None:
            window, features = block
            if deep:
                full = tuple(
                    slice(span.start * self.step, span.stop * self.step, self.step) for span in window
                )
                features = np.vstack([features, deep.scores_in(full)])
            found, shape = model.classifier.assign(features, "largest"), shape_of(window)
            labels[window], largest[window] = found.labels.reshape(shape), found.memberships.reshape(shape)

        map_threads(fill, self.blocks, self.settings.threads)
        if self.analysis.image.valid is not None:
            valid = self._thinned(self.analysis.image.valid)
            labels *= valid
            largest *= valid
        return labels, largest


def _thinned_features(
    image: Image, bank: FilterBank, step: int, threads: int | None
) -> list[tuple[Window, Planes]]:
    def block(window: Window) -> tuple[Window, Planes]:
        taken, place = thinned(window, step)
        features = bank.of(image, window).reshape(-1, *shape_of(window))[:, *taken]
        return place, np.ascontiguousarray(features).reshape(len(features), -1)

    return map_threads(block, bank.windows(image), threads)
