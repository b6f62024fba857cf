"""A picture's features at every few pixels, for an editor that learns again after each stroke."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acsfcm.core.image import Image
from acsfcm.core.settings import Settings
from acsfcm.core.threads import map_threads
from acsfcm.core.windows import Window, spans
from acsfcm.features.filter_bank import FilterBank
from acsfcm.features.levels import Planes
from acsfcm.io.masks.marks import UNMARKED
from acsfcm.methods.analysis import ImageAnalysis
from acsfcm.methods.model import Model
from acsfcm.methods.taught.deep import DeepLabeller, marked_patches
from acsfcm.methods.taught.sampling import DRAWN_PIXELS, MarkSample, draw_marks, image_to_filter

_STRIP_PIXELS = 1 << 14


@dataclass(frozen=True)
class Preview:
    analysis: ImageAnalysis
    bank: FilterBank
    settings: Settings
    step: int
    strips: list[tuple[slice, Planes]]
    """Rows of the preview, and their (features, pixels)."""

    @classmethod
    def of(cls, analysis: ImageAnalysis, bank: FilterBank, settings: Settings, side: int = 1000) -> "Preview":
        """For a single page. The features take one pass at full size, and are kept with the analysis."""
        step = math.ceil(max(analysis.image.shape) / side)
        strips = analysis.keep(
            ("preview", bank, step, bool(settings.shading), settings.bands),
            lambda: _thinned_features(
                image_to_filter(analysis, bank, settings), bank, step, settings.threads
            ),
        )
        return cls(analysis, bank, settings, step, strips)

    @property
    def shape(self) -> tuple[int, int]:
        height, width = self.analysis.image.shape
        return math.ceil(height / self.step), math.ceil(width / self.step)

    def _thinned(self, values: NDArray[Any]) -> NDArray[Any]:
        return np.ascontiguousarray(values[:: self.step, :: self.step])

    def sample(self, marks: NDArray[Any], unmarked: int = UNMARKED) -> MarkSample:
        """As `sample_marks`, from the preview's pixels. Strokes thinner than `step` may be missed."""
        marks, valid, width = self._thinned(marks), self.analysis.image.valid, self.shape[1]
        is_marked = (marks != unmarked) & (valid is None or self._thinned(valid))
        places, numbers, weights = draw_marks(marks, is_marked, DRAWN_PIXELS)
        rows, columns = places
        features = []
        for span, planes in self.strips:
            here = slice(*np.searchsorted(rows, [span.start, span.stop]))
            features.append(planes.take((rows[here] - span.start) * width + columns[here], axis=1))
        patches = (marked_patches(self.analysis, places * self.step),) if self.settings.deep else ()
        return MarkSample(
            self.bank, np.hstack(features), numbers, weights, np.zeros(len(rows), bool), patches
        )

    def assign(self, model: Model) -> tuple[NDArray[np.uint16], Planes]:
        """Labels and largest memberships: exactly those of every `step`-th pixel of the full result."""
        labels, largest = np.empty(self.shape, np.uint16), np.empty(self.shape, np.float32)
        deep = DeepLabeller.of_page(self.analysis, model) if model.features.deep else None

        def fill(strip: tuple[slice, Planes]) -> None:
            rows, features = strip
            if deep:
                window = np.s_[rows.start * self.step : rows.stop * self.step : self.step, :: self.step]
                features = np.vstack([features, deep.scores_in(window)])
            found = model.classifier.assign(features, "largest")
            labels[rows].ravel()[:], largest[rows].ravel()[:] = found.labels, found.memberships[0]

        map_threads(fill, self.strips, self.settings.threads)
        if self.analysis.image.valid is not None:
            valid = self._thinned(self.analysis.image.valid)
            labels *= valid
            largest *= valid
        return labels, largest


def _thinned_features(
    image: Image, bank: FilterBank, step: int, threads: int | None
) -> list[tuple[slice, Planes]]:
    height, width = (math.ceil(length / step) for length in image.shape)
    planes = np.empty((len(bank.names), height, width), np.float32)

    def fill(window: Window) -> None:
        rows, columns = window
        features = bank.of(image, window).reshape(len(planes), rows.stop - rows.start, -1)
        kept = features[:, -rows.start % step :: step, -columns.start % step :: step]
        top, left = math.ceil(rows.start / step), math.ceil(columns.start / step)
        planes[:, top : top + kept.shape[1], left : left + kept.shape[2]] = kept

    map_threads(fill, bank.windows(image), threads)
    strips = spans(height, max(_STRIP_PIXELS // width, 1))
    return [(rows, planes[:, rows].reshape(len(planes), -1).copy()) for rows in strips]
