"""Colour, edges and roughness at doubling scales, in two or three dimensions, for classes that are taught.

Each scale blurs the one before with the taps (1, 2, 1), spread twice as far apart: the à trous algorithm
(Holschneider et al., 1989). Left-out pixels and the outside of the picture have no weight (normalised
convolution: Knutsson and Westin, 1993). No grid is thinned, so a pixel's features are the same in any window.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from acsfcm.core.image import Frame, Image, voxel_steps
from acsfcm.core.jit import F32x2, F32x3, exact_kernel
from acsfcm.core.json_fields import field, number
from acsfcm.core.windows import Window, spans, whole_window, widened, within
from acsfcm.features.colour import colour_names
from acsfcm.features.extractor import FeatureExtractor
from acsfcm.features.levels import Planes, full_scale, measure_levels
from acsfcm.features.sampling import valid_values
from acsfcm.features.volume import AxisOrder

MAX_OCTAVES = 6
_VOLUME_OCTAVES = 3  # a halo costs far more in three dimensions
_MOST_FEATURES = 256  # with many bands, fewer scales are taken
_BLOCK_VALUES = 3 << 20  # pixels × features
_f32 = np.float32


@exact_kernel
def _blur(lines: F32x2, offset: int, out: F32x2) -> None:
    """Twice each value plus those `offset` before and after it. Nothing lies beyond a line's ends."""
    size = lines.shape[1]
    for index in range(len(lines)):
        line, blurred = lines[index], out[index]
        later, second, last = line[offset:], blurred[offset:], line[2 * offset :]
        for i in range(min(offset, len(later))):
            blurred[i] = _f32(2) * line[i] + later[i]
        for i in range(len(last)):
            second[i] = _f32(2) * later[i] + (line[i] + last[i])
        tail, before, end = later[len(last) :], line[len(last) :], second[len(last) :]
        for i in range(len(tail)):
            end[i] = _f32(2) * tail[i] + before[i]
        for i in range(len(later), min(offset, size)):
            blurred[i] = _f32(2) * line[i]


@exact_kernel
def _add_squared_slopes(planes: F32x3, valid: F32x2, offset: int, total: F32x2) -> None:
    """Central differences along each plane's lines. A pixel stands in for a neighbour that is missing."""
    for index in range(len(valid)):
        seen, squares = valid[index], total[index]
        later_seen, last_seen, second = seen[offset:], seen[2 * offset :], squares[offset:]
        before_seen, end = seen[len(last_seen) :], second[len(last_seen) :]
        for plane in range(len(planes)):
            line = planes[plane, index]
            later, last = line[offset:], line[2 * offset :]
            for i in range(min(offset, len(later))):
                squares[i] += ((later[i] - line[i]) * later_seen[i]) ** 2
            for i in range(len(last)):
                second[i] += ((last[i] - later[i]) * last_seen[i] + (later[i] - line[i]) * seen[i]) ** 2
            tail, before = later[len(last) :], line[len(last) :]
            for i in range(len(tail)):
                end[i] += ((tail[i] - before[i]) * before_seen[i]) ** 2


def _blurred(sums: Planes, steps: Sequence[int], spare: Planes) -> tuple[Planes, Planes]:
    """Blur (planes, ...) sums along each axis. Returns the array with the result, and the other."""
    for axis, step in enumerate(steps, start=1):
        if step:
            length, offset = math.prod(sums.shape[axis:]), step * math.prod(sums.shape[axis + 1 :])
            _blur(sums.reshape(-1, length), offset, spare.reshape(-1, length))
            sums, spare = spare, sums
    return sums, spare


def _edges(colours: Planes, valid: Planes, steps: Sequence[int]) -> Planes:
    """The square root of the gradient's size, which keeps a few strong edges from outweighing the rest."""
    total = np.zeros_like(valid)
    for axis, step in enumerate(steps):
        if step:
            length, offset = math.prod(valid.shape[axis:]), step * math.prod(valid.shape[axis + 1 :])
            lines = colours.reshape(len(colours), -1, length)
            _add_squared_slopes(lines, valid.reshape(-1, length), offset, total.reshape(-1, length))
    return np.sqrt(np.sqrt(total, out=total), out=total)


def _steps(picture: Image, octave: int) -> list[int]:
    """Pixels between taps along each axis, for about the same distance along all. 0 leaves an axis out."""
    return [round(2**octave / step) for step in voxel_steps(picture)]


def _has_colour(image: Image) -> bool:
    return any((part != part[..., :1]).any() for part in (image.pixels[..., ::16, ::16, :], image.pixels))


@dataclass(frozen=True)
class FilterBank(FeatureExtractor):
    """The features of a bank with fewer `octaves` are the first of those of a bank with more."""

    octaves: int = MAX_OCTAVES

    @classmethod
    def from_json(cls, document: dict[str, Any], **own: Any) -> Self:
        octaves = number(field(document, "features"), "octaves", 1, MAX_OCTAVES, whole=True)
        return super().from_json(document, octaves=octaves)

    @classmethod
    def for_images(cls, images: Sequence[Image]) -> "FilterBank":
        """The fullest bank that suits these images. A colour picture leads, if there is one."""
        lead = next((image for image in images if image.is_color), images[0])
        # Grey pictures that were saved as RGB give what grey files would.
        color = "bands" if not lead.is_color else "rgb" if any(map(_has_colour, images)) else "gray"
        alike = [image for image in images if full_scale(image) == full_scale(lead)]
        parts = (part for image in alike for part in image.volumes)
        ordered = (AxisOrder.of(part).standard(part) if part.is_stack else part for part in parts)
        values = np.concatenate([valid_values(part).ravel() for part in ordered])
        are_volumes = all(image.depth > 1 for image in images)
        octaves = _VOLUME_OCTAVES if are_volumes else MAX_OCTAVES
        return cls(
            color,
            lead.bands,
            full_scale(lead),
            measure_levels(lead, values, as_colour=lead.is_color),
            dimensions=3 if are_volumes else 2,
            octaves=max(min(octaves, (_MOST_FEATURES - lead.bands) // (lead.bands + 2)), 1),
        )

    @property
    def halo(self) -> int:
        return 2**self.octaves

    @property
    def names(self) -> list[str]:
        """The number in a name is how many pixels away the feature reaches."""
        colours = colour_names(self.color, self.bands)
        names = list(colours)
        for octave in range(self.octaves):
            names += [f"{name} within {2 ** (octave + 1)}" for name in ("edges", *colours, "roughness")]
        return names

    @property
    def bands_of_features(self) -> NDArray[np.intp]:
        """The band that each feature is a mean of; -1 for edges and roughness."""
        bands = list(range(self.colour_count))
        return np.array(bands + [-1, *bands, -1] * self.octaves)

    @property
    def unit(self) -> float:
        return 1.0

    def origin(self, features: int) -> NDArray[np.float64]:
        return np.zeros(features)

    def windows(self, picture: Image, results: int = 1) -> list[Window]:
        """Blocks of about equal sides, which have the least halo for their size."""
        pixels = _BLOCK_VALUES // max(len(self.names), 2 * results, 32)
        axes = []
        for index, length in enumerate(picture.shape):
            side = max(pixels ** (1 / (len(picture.shape) - index)), 2 * self.halo)
            step = math.ceil(length / max(round(length / side), 1))
            axes.append(spans(length, step))
            pixels //= step
        return list(product(*axes))

    def of(self, picture: Image, window: Window, frame: Frame | None = None) -> Planes:
        """(features, pixels) for a window of a picture or of a volume."""
        wide = widened(window, self.halo, whole_window(picture.shape))
        inside: tuple[Any, ...] = (..., *within(window, wide))
        values, count = picture.pixels[wide], self.colour_count
        shape = values.shape[:-1]
        valid = (
            np.ones(shape, np.float32) if picture.valid is None else picture.valid[wide].astype(np.float32)
        )
        means = np.empty((count + 1, *shape), np.float32)  # the colours, and roughness
        means[:count] = self.colours(values, picture).reshape(count, *shape)
        means[count] = edges = _edges(means[:count], valid, _steps(picture, 0))
        sums, spare = np.empty((2, count + 2, *shape), np.float32)
        np.multiply(means, valid, out=sums[:-1])
        sums[-1] = valid

        features = np.empty((len(self.names), *valid[inside].shape), np.float32)
        features[:count] = means[:count][inside]
        for octave, rows in enumerate(np.split(features[count:], self.octaves)):
            if octave:
                edges = _edges(means[:count], valid, _steps(picture, octave - 1))
            sums, spare = _blurred(sums, _steps(picture, octave), spare)
            np.divide(sums[:-1], sums[-1] if picture.valid is None else sums[-1].clip(1), out=means)
            rows[0], rows[1:] = edges[inside], means[inside]
        return features.reshape(len(features), -1)
