"""Colour, edges, roughness and ridges at doubling scales, in two or three dimensions, for taught classes.

Each scale blurs the one before with the taps (1, 2, 1), spread twice as far apart: the à trous algorithm
(Holschneider et al., 1989). Left-out pixels and the outside of the picture have no weight (normalised
convolution: Knutsson and Westin, 1993). No grid is thinned, so a pixel's features are the same in any window.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from acsfcm.core.errors import AcsfcmError
from acsfcm.core.grids import resampled_along
from acsfcm.core.image import Frame, Image, voxel_steps
from acsfcm.core.jit import F32x2, F32x3, exact_kernel, inline
from acsfcm.core.json_fields import field, number, numbers
from acsfcm.core.units import METRES
from acsfcm.core.windows import Window, shape_of, shifted, spans, whole_window, widened, within
from acsfcm.features.bands import in_bands
from acsfcm.features.brightness import QUANTILES, Profile, brightness_profile, is_shifted
from acsfcm.features.colour import colour_names, lightness
from acsfcm.features.extractor import FeatureExtractor
from acsfcm.features.levels import FARTHEST, Planes, full_scale, measure_levels
from acsfcm.features.sampling import valid_values
from acsfcm.features.value_range import WIDE_GAP
from acsfcm.features.volume import AxisOrder

MAX_OCTAVES = 6
_VOLUME_OCTAVES = 3  # a halo costs far more in three dimensions
_MOST_FEATURES = 256  # with many bands, fewer scales are taken
_BLOCK_VALUES = 12 << 20  # pixels × features
_LINE_OCTAVES = 3
_SAME_SIZE = 1.25  # up to this ratio of pixel sizes, interpolation would change more than it mends
_MOST_ZOOM = 8
_f32 = np.float32


def zoomed(window: Window, zooms: Sequence[float]) -> Window:
    """What covers the window on a grid with so many cells to a pixel, and the same corner."""
    return tuple(
        slice(math.floor(span.start * zoom), math.ceil(span.stop * zoom))
        for span, zoom in zip(window, zooms, strict=True)
    )


def resampled(planes: Planes, source: Window, target: Window, zooms: Sequence[float], blur: bool) -> Planes:
    """Linear interpolation of planes that cover `source`. `blur` averages what a coarser grid would skip."""
    lines = list(planes)
    for axis, (old, new, zoom) in enumerate(zip(source, target, zooms, strict=True)):
        places = (np.arange(new.start, new.stop, new.step) + 0.5) / zoom - 0.5
        lines = resampled_along(axis, lines, places, max(1 / zoom, 1) if blur else 1, old.start)
    return np.array(lines)


def _largest_nearby(planes: Planes, steps: Sequence[int]) -> Planes:
    """The largest of each value and those a step away, along every axis of (planes, ...)."""
    for axis, step in enumerate(steps, start=1):
        if step:
            lines, planes = planes.swapaxes(0, axis), np.empty_like(planes)
            most = planes.swapaxes(0, axis)
            most[:step] = lines[:step]
            np.maximum(lines[step:], lines[:-step], out=most[step:])
            np.maximum(most[:-step], lines[step:], out=most[:-step])
    return planes


@inline
def _signed_root(value: np.float32) -> np.float32:
    return np.copysign(np.sqrt(abs(value)), value)


@exact_kernel
def _hessian(padded: F32x2, step: int, out: F32x3) -> None:
    """The roots of its two eigenvalues, and a vector at twice the angle of the strongest curvature."""
    for row in range(out.shape[1]):
        above, line, below = padded[row], padded[row + step], padded[row + 2 * step]
        top, middle, bottom = above[step:], line[step:], below[step:]
        top_right, right, bottom_right = above[2 * step :], line[2 * step :], below[2 * step :]
        valleys, ridges, upright, slanted = out[0, row], out[1, row], out[2, row], out[3, row]
        for i in range(len(valleys)):
            across, down = right[i] + line[i], bottom[i] + top[i]
            valleys[i], upright[i] = across + down - _f32(4) * middle[i], across - down
        for i in range(len(valleys)):
            slanted[i] = ((bottom_right[i] - below[i]) - (top_right[i] - above[i])) * _f32(0.5)
        for i in range(len(valleys)):
            trace, size = valleys[i], np.sqrt(upright[i] * upright[i] + slanted[i] * slanted[i])
            valleys[i], ridges[i] = _signed_root(trace + size), _signed_root(trace - size)


def _ridges(
    light: Planes, valid: Planes, window: Window, spacing: Sequence[float], octave: int, lines: bool
) -> list[Planes]:
    """Valleys and ridges and, with `lines`, how far the curvature agrees in direction with that around it."""
    steps = _steps(spacing, octave)
    near = widened(window, (4 if lines else 1) * max(steps) + 1, whole_window(light.shape))
    inside: tuple[Any, ...] = (..., *within(window, near))
    planes = np.empty((4, *shape_of(near)), np.float32)
    _hessian(np.pad(light[near], steps[0], "edge"), steps[0], planes)
    if not lines:
        return list(planes[:2][inside])
    around = _blurred(planes[2:] * valid[near], steps, np.empty_like(planes[2:]))
    usual = _blurred(around[0], _steps(spacing, octave + 1), around[1])[0][inside]
    agreement = (usual * planes[2:][inside]).sum(axis=0) / (
        np.sqrt(np.square(usual).sum(axis=0)) + _f32(1e-9)
    )
    return [*planes[:2][inside], np.copysign(np.sqrt(np.abs(agreement)), agreement)]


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
            size, offset = math.prod(sums.shape[axis:]), step * math.prod(sums.shape[axis + 1 :])
            _blur(sums.reshape(-1, size), offset, spare.reshape(-1, size))
            sums, spare = spare, sums
    return sums, spare


def _edges(colours: Planes, valid: Planes, steps: Sequence[int]) -> Planes:
    """The square root of the gradient's size, which keeps a few strong edges from outweighing the rest."""
    total = np.zeros_like(valid)
    for axis, step in enumerate(steps):
        if step:
            size, offset = math.prod(valid.shape[axis:]), step * math.prod(valid.shape[axis + 1 :])
            lines = colours.reshape(len(colours), -1, size)
            _add_squared_slopes(lines, valid.reshape(-1, size), offset, total.reshape(-1, size))
    return np.sqrt(np.sqrt(total, out=total), out=total)


def _steps(spacing: Sequence[float], octave: int) -> list[int]:
    """Pixels between taps along each axis, for about the same distance along all. 0 leaves an axis out."""
    return [round(2**octave / (step / min(spacing))) for step in spacing]


def _has_colour(image: Image) -> bool:
    return any((part != part[..., :1]).any() for part in (image.pixels[..., ::16, ::16, :], image.pixels))


def _pixel_size(picture: Image) -> float | None:
    """In metres, along the finest axis."""
    spacing = picture.spacing
    return spacing and min(spacing.steps[-len(picture.shape) :]) * METRES[spacing.unit]


class Feature(NamedTuple):
    name: str
    reach: int
    """How far away a pixel can be and still bear on it."""
    band: int | None
    """The band that it is a level of, or -1 for their mean. None for the root of a contrast."""


@dataclass(frozen=True)
class FilterBank(FeatureExtractor):
    octaves: int = MAX_OCTAVES
    shapes: bool = False
    """Whether the extremes of lightness are features too and, in two dimensions, its ridges."""
    pixel_size: float | None = None
    """In metres. A picture that states another is filtered at this one."""
    brightness: Profile = ()
    """An example's. Photos have none, and nor do examples that differ in it for other reasons than scale."""
    is_scale_free: bool = False
    """Whether each image is matched to that brightness. If not, one that differs from it is flagged."""

    scale_gap: ClassVar[float] = WIDE_GAP  # a nearer scale is flagged as unlike the examples

    @classmethod
    def from_json(cls, document: dict[str, Any], **own: Any) -> Self:
        stored = field(document, "features")
        return super().from_json(
            document,
            octaves=number(stored, "octaves", 1, MAX_OCTAVES, whole=True),
            shapes=stored.get("shapes") is True,
            pixel_size=number(stored, "pixel_size", 1e-300) if stored.get("pixel_size") else None,
            brightness=tuple(numbers(stored, "brightness", QUANTILES).tolist())
            if stored.get("brightness")
            else (),
            is_scale_free=stored.get("is_scale_free") is True,
        )

    @classmethod
    def for_image(cls, image: Image) -> "FilterBank":
        """The fullest bank that suits it."""
        # Grey pictures that were saved as RGB give what grey files would.
        color = "bands" if not image.is_color else "rgb" if _has_colour(image) else "gray"
        ordered = (AxisOrder.of(part).standard(part) if part.is_stack else part for part in image.volumes)
        values = np.concatenate([valid_values(part).ravel() for part in ordered])
        octaves = _VOLUME_OCTAVES if image.depth > 1 else MAX_OCTAVES
        return cls(
            color,
            image.bands,
            full_scale(image),
            measure_levels(image, values, as_colour=image.is_color),
            dimensions=3 if image.depth > 1 else 2,
            octaves=max(min(octaves, (_MOST_FEATURES - image.bands) // (image.bands + 2)), 1),
            shapes=True,
            pixel_size=_pixel_size(image.volumes[0]),
        )

    @property
    def format_version(self) -> int:
        return 3

    @property
    def halo(self) -> int:
        return 2**self.octaves

    def zooms(self, picture: Image) -> tuple[float, ...] | None:
        """How many of the bank's pixels one of the picture's spans on each axis; None if about one."""
        ratio = size / self.pixel_size if self.pixel_size and (size := _pixel_size(picture)) else 1
        if max(ratio, 1 / ratio) <= _SAME_SIZE:
            return None
        if max(ratio, 1 / ratio) > _MOST_ZOOM:
            raise AcsfcmError(
                f"This image's pixels are {ratio:.3g} times as wide as the examples', which is too far for "
                "the classes to carry. Teach at this scale, or give --pixel-size if the file is wrong."
            )
        return tuple(min(step * ratio, max(ratio, 1)) for step in voxel_steps(picture))  # thick slices stay

    def halo_in(self, picture: Image) -> int:
        zooms = self.zooms(picture)
        return math.ceil((self.halo + 3) / min(zooms)) + 2 if zooms else self.halo

    def is_range_in_doubt(self, picture: Image) -> bool:
        return not self.is_scale_free and super().is_range_in_doubt(picture)

    def looks_rescaled(self, image: Image) -> bool:
        """Whether an image that was not matched to the examples is brighter or darker throughout."""
        if self.is_scale_free or not self.brightness:
            return False
        image = in_bands(image, self.selection)
        gain = self.levels.high / self.levels_for(image).high if self.levels.high > 0 else 1.0
        profile = brightness_profile(valid_values(image, 1 << 15), image.is_color)
        return is_shifted(profile, self.brightness, gain)

    def _shapes_at(self, octave: int) -> list[tuple[str, int]]:
        """Each with its reach, which must lie within the halo."""
        step, shapes = 2**octave, []
        if self.shapes:
            shapes += [("brightest", 2 * step), ("darkest", 2 * step)]
        if self.shapes and self.dimensions == 2:
            shapes += [("valleys", 3 * step), ("ridges", 3 * step)]
            shapes += [("lines", 6 * step)] * (octave < _LINE_OCTAVES)
        return [(name, reach) for name, reach in shapes if reach <= self.halo]

    @cached_property
    def layout(self) -> list[Feature]:
        colours = colour_names(self.color, self.bands)
        bands = {"brightest": -1, "darkest": -1} | {name: band for band, name in enumerate(colours)}
        features = [Feature(name, 0, bands[name]) for name in colours]
        for octave in range(self.octaves):
            kinds = [(name, 2 ** (octave + 1)) for name in ("edges", *colours, "roughness")]
            for name, reach in kinds + self._shapes_at(octave):
                features.append(Feature(f"{name} within {reach}", reach, bands.get(name)))
        return features

    @property
    def names(self) -> list[str]:
        return [feature.name for feature in self.layout]

    @property
    def unit(self) -> float:
        return 1.0

    def origin(self, features: int) -> NDArray[np.float64]:
        return np.zeros(features)

    def windows(self, picture: Image, results: int = 1) -> list[Window]:
        """Blocks of about equal sides, which have the least halo for their size."""
        growth = max(math.prod(self.zooms(picture) or ()), 1)
        pixels = _BLOCK_VALUES / max(len(self.layout), 2 * results, 64) / growth
        axes = []
        for index, size in enumerate(picture.shape):
            side = max(pixels ** (1 / (len(picture.shape) - index)), 2 * self.halo_in(picture))
            step = math.ceil(size / max(round(size / side), 1))
            axes.append(spans(size, step))
            pixels /= step
        return list(product(*axes))

    def of(self, picture: Image, window: Window, frame: Frame | None = None) -> Planes:
        """(features, pixels) for a window of a picture or of a volume."""
        wide = widened(window, self.halo_in(picture), whole_window(picture.shape))
        shape, spacing = shape_of(wide), voxel_steps(picture)
        colours = self.colours(picture.pixels[wide], picture).reshape(-1, *shape)
        valid = np.ones(shape, bool) if picture.valid is None else picture.valid[wide]
        if not (zooms := self.zooms(picture)):
            return self._filtered(colours, valid, within(window, wide), spacing).reshape(len(self.layout), -1)
        if frame:  # the other grid starts at the corner of the whole image
            window, wide = shifted(window, frame.origin), shifted(wide, frame.origin)
        grid = zoomed(wide, zooms)
        sums = resampled(np.vstack([colours * valid, valid[None]]), wide, grid, zooms, blur=True)
        needed, spacing = widened(zoomed(window, zooms), 1, grid), tuple(np.divide(spacing, zooms))
        features = self._filtered(
            sums[:-1] / sums[-1].clip(1e-9), sums[-1] > 0, within(needed, grid), spacing
        )
        features = resampled(features, needed, window, [1 / zoom for zoom in zooms], blur=False)
        return features.reshape(len(features), -1)

    def _filtered(
        self, colours: Planes, is_valid: NDArray[np.bool_], window: Window, spacing: Sequence[float]
    ) -> Planes:
        inside: tuple[Any, ...] = (..., *window)
        features = np.empty((len(self.layout), *shape_of(window)), np.float32)
        rows, valid = iter(features), is_valid.astype(np.float32)

        def add(*planes: Planes) -> None:
            for plane in planes:
                next(rows)[...] = plane

        add(*colours[inside])
        edges = _edges(colours, valid, _steps(spacing, 0))
        means = np.vstack([colours, edges[None]])  # the blurred edges are the roughness
        sums = np.vstack([means * valid, valid[None]])
        spare = np.empty_like(sums)
        for octave in range(self.octaves):
            steps, shapes = _steps(spacing, octave), dict(self._shapes_at(octave))
            if octave:
                edges = _edges(means[:-1], valid, _steps(spacing, octave - 1))
            sums, spare = _blurred(sums, steps, spare)
            np.divide(sums[:-1], sums[-1] if is_valid.all() else sums[-1].clip(1), out=means)
            add(edges[inside], *means[inside])
            if not shapes:
                continue
            light = lightness(means[:-1], is_color=False)
            if not octave:
                extremes = np.where(is_valid, np.stack([light, -light]), -_f32(FARTHEST))
            extremes = _largest_nearby(extremes, steps)
            add(extremes[0][inside], -extremes[1][inside])
            if "ridges" in shapes:
                add(*_ridges(light, valid, window, spacing, octave, "lines" in shapes))
        return features
