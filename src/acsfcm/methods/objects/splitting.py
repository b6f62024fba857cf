"""Split a class into objects, at necks in its outline and at dark seams in the picture.

Every length is a multiple of the typical object's radius, which is measured first. The multiples were
chosen on the 1st, 3rd, 5th... pictures of the nuclei benchmark, on altered copies of those, and on
drawn discs and rods.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from skimage.measure import label as connected_components

from acsfcm.core.image import Image
from acsfcm.methods.objects.watershed import HIGHEST, distance_transform, watershed

Mask = NDArray[np.bool_]
Field = NDArray[np.float32]

_BLACK = 0.02  # of the background's light
_MEASURED_PIXELS = 1 << 16

# In radii.
_GRAIN, _RIM = 0.12, 0.4
_PEAK_REACH, _BACKGROUND_REACH, _THRESHOLD_BLUR = 0.5, 1.2, 0.4
_LEAST_DIP, _LEAST_PEAK = 0.07, 0.2
# In typical objects.
_DUST, _SPECK = 0.005, 0.08
_PINHOLE, _HOLE = 0.005, 0.4
# In contrast: 0 is the background and 1 is the class.
_BARE, _FAINTEST, _FAINT = 0.1, 0.2, 0.6
_SHALLOWEST_SEAM, _SOFTEST_EDGE = 0.015, 0.02

_NOISE_MARGIN = 7  # standard deviations
_EDGE = 0.45  # of an object's height
_SURROUNDINGS, _INTERIOR = 1.9, 4.5  # grains
_SEAM_WEIGHT = 0.7
_LEAST_SEPARATION = 2.5  # of the background's deviations; noise that is cut in two gives about 2
_PASS_RATIO = 0.98
_NOISE_PIXELS = 10
_WIDEST_GAUSSIAN = 4.0
_BLANK = "No objects stand out from the background. If noise hides them, pass --smooth auto."


@dataclass(frozen=True)
class Scene:
    """A picture or volume, or a block of one, with the class that is to be split."""

    picture: Image
    """In the chosen bands, and without its shading."""
    labels: NDArray[Any]
    wanted: tuple[int, ...]
    """The labels that are to be split."""
    certainty: Field
    """Each pixel's membership of its own label."""
    steps: tuple[float, ...]
    """Between pixels on each axis; the shortest is 1."""

    @property
    def inside(self) -> Mask:
        return np.isin(self.labels, self.wanted)

    @property
    def pixels(self) -> NDArray[Any]:
        return self.picture.pixels

    @property
    def membership(self) -> Field:
        """Of the class. Outside it this is an upper bound, which is exact for two classes."""
        return np.where(self.inside, self.certainty, (1 - self.certainty) * (self.labels > 0))

    def block(self, window: tuple[slice, ...]) -> "Scene":
        return replace(
            self,
            picture=self.picture.crop(*window),
            labels=self.labels[window],
            certainty=self.certainty[window],
        )


@dataclass(frozen=True)
class Contrast:
    """A pixel's place on the line from the background's colour, at 0, to the class's, at 1."""

    background: NDArray[np.float32]
    direction: NDArray[np.float32]
    black: float | None
    """For objects that absorb light, colours are optical densities: logarithms, after adding this."""

    @classmethod
    def measured(cls, scenes: Sequence[Scene]) -> "Contrast | None":
        own = np.concatenate([some_of(scene.pixels[scene.inside]) for scene in scenes])
        others = np.concatenate(
            [some_of(scene.pixels[~scene.inside & (scene.labels > 0)]) for scene in scenes]
        )
        if not (len(own) and len(others)):
            return None
        is_absorbing = min(own.min(), others.min()) >= 0 and own.mean() < others.mean()
        black = _BLACK * float(others.mean()) if is_absorbing else None
        background = np.median(_linearised(others, black), axis=0)
        step = _linearised(own, black).mean(axis=0) - background
        return cls(background, step / (step @ step), black) if step.any() else None

    def of(self, scene: Scene) -> Field:
        contrast = np.zeros(scene.labels.shape, np.float32)
        with np.errstate(all="ignore"):  # left-out pixels may hold anything
            for band, weight in enumerate(self.direction):
                contrast += (
                    _linearised(scene.pixels[..., band], self.black) - self.background[band]
                ) * weight
        contrast[scene.labels == 0] = 0
        return contrast


def _linearised(values: NDArray[Any], black: float | None) -> Field:
    values = values.astype(np.float32)
    return values if black is None else np.log(values.clip(0) + black)


def some_of(values: NDArray[Any]) -> NDArray[Any]:
    """Evenly spaced ones, enough for a statistic."""
    return values[:: len(values) // _MEASURED_PIXELS + 1]


@dataclass(frozen=True)
class Splitter:
    """What was measured of the whole image, with which any block of it can be split."""

    steps: tuple[float, ...]
    contrast: Contrast | None
    """None where only the class's membership tells of its objects."""
    radius: float = 1.0
    noise: float = 0.0
    """The background's standard deviation, in contrast."""
    texture: float = 0.0
    """The usual depth of the seams within an object."""
    is_blank: bool = False
    """Whether the class is only the upper half of the background's noise, as in an empty well."""

    @classmethod
    def measured(cls, scenes: Sequence[Scene], by_contrast: bool, diameter: float | None) -> "Splitter":
        """From a sample of blocks. Clumps look like large objects, so a first split corrects the radius."""
        splitter = cls(scenes[0].steps, Contrast.measured(scenes) if by_contrast else None)
        if diameter:
            return splitter._at_radius(diameter / 2, scenes)
        depths = np.concatenate([splitter._depths(scene) for scene in scenes])
        if not len(depths):
            return splitter
        dimensions = len(splitter.steps)
        splitter = splitter._at_radius((dimensions + 1) * (float(depths.mean()) - 0.5), scenes)
        if splitter.is_blank:
            return splitter
        sizes = np.concatenate([np.bincount(splitter.split(scene).ravel())[1:] for scene in scenes])
        if not len(sizes):
            return splitter
        return splitter._at_radius(splitter.radius * splitter._widths(_typical(sizes)), scenes)

    @property
    def size(self) -> float:
        """The pixels of a typical object."""
        ball = math.pi if len(self.steps) == 2 else 4 / 3 * math.pi
        return ball * self.radius ** len(self.steps) / math.prod(self.steps)

    @property
    def notes(self) -> tuple[str, ...]:
        return (_BLANK,) if self.is_blank else ()

    @property
    def min_size(self) -> int:
        """Anything with fewer pixels is a speck."""
        return math.ceil(max(_SPECK * self.size, min(_NOISE_PIXELS, self.size / 3)))

    def split(self, scene: Scene) -> NDArray[np.int32]:
        """Connected objects, specks included, numbered from 1 in reading order."""
        if self.is_blank:
            return np.zeros(scene.labels.shape, np.int32)
        contrast = self._contrast(scene)
        smooth = self._blurred(contrast, self._grain)
        inside = scene.inside
        if self.contrast:
            inside |= np.minimum(contrast, smooth) > self._faint_threshold(smooth)
        inside = _filled(inside, _HOLE * self.size, contrast < _BARE, max(_PINHOLE * self.size, 2))
        inside &= scene.labels > 0
        seams = self._seams(contrast, smooth)
        cores = inside & (seams <= max(_SHALLOWEST_SEAM, self.texture))
        contrast, seams = contrast[inside], seams[inside]
        del smooth
        cores = _filled(cores, _HOLE * self.size, ~inside, 0)
        heights = distance_transform(inside, self.steps, HIGHEST)
        is_rim = heights[inside] <= _RIM * self.radius
        heights *= 1 - _SEAM_WEIGHT
        heights += _SEAM_WEIGHT * distance_transform(cores, self.steps, HIGHEST)
        heights = self._blurred(heights, _GRAIN * self.radius)
        basins = watershed(
            heights, inside, self.steps, _PASS_RATIO, _LEAST_DIP * self.radius, _LEAST_PEAK * self.radius
        )
        if self.contrast:
            basins[inside] *= ~self._is_haze(basins[inside] - 1, contrast, seams, is_rim)
        return connected_components(basins, connectivity=1).astype(np.int32, copy=False)

    def _is_haze(self, basins: NDArray[np.int32], contrast: Field, seams: Field, is_rim: Mask) -> Mask:
        """For each pixel of the basins, whether it is a strong object's glow, or in a faint, edgeless one."""
        sizes = np.bincount(basins)
        heights = np.bincount(basins, contrast) / sizes
        # A negative seam runs along the inside of a sharp edge, and so covers less of a wider object.
        edges = np.bincount(basins, np.maximum(-seams, 0)) / sizes * self._widths(sizes)
        is_smudge = (heights < _FAINT) & (edges < _SOFTEST_EDGE)
        return is_smudge[basins] | (is_rim & (contrast < _EDGE * heights[basins]))

    @property
    def _grain(self) -> float:
        return max(_GRAIN * self.radius, 0.7)

    def _widths(self, sizes: Any) -> Any:
        """Of objects with so many pixels, where the typical one has 1."""
        return (sizes / self.size) ** (1 / len(self.steps))

    def _contrast(self, scene: Scene) -> Field:
        return self.contrast.of(scene) if self.contrast else scene.membership

    def _depths(self, scene: Scene) -> Field:
        solid = _filled(scene.inside, _HOLE * scene.inside.sum(), self._contrast(scene) < _BARE, 2)
        return distance_transform(solid, self.steps, max(solid.shape))[solid]

    def _at_radius(self, radius: float, scenes: Sequence[Scene]) -> "Splitter":
        splitter = replace(self, radius=max(radius, 1.0))
        around, own, within = [], [], []
        for scene in scenes:
            contrast, inside = self._contrast(scene), scene.inside
            smooth = self._blurred(contrast, splitter._grain)
            is_interior = distance_transform(inside, self.steps, HIGHEST) > _INTERIOR * splitter._grain
            around.append(some_of(smooth[~inside & (scene.labels > 0)]))
            own.append(some_of(smooth[inside]))
            within.append(some_of(splitter._seams(contrast, smooth)[is_interior]))
        noise = _deviation(around)
        is_blank = self.contrast is not None and bool(
            np.median(np.concatenate(own)) - np.median(np.concatenate(around)) < _LEAST_SEPARATION * noise
        )
        return replace(splitter, noise=noise, texture=_deviation(within), is_blank=is_blank)

    def _blurred(self, field: Field, sigma: float) -> Field:
        sigmas = [sigma / step for step in self.steps]
        if sigma <= _WIDEST_GAUSSIAN:
            return ndimage.gaussian_filter(field, sigmas, truncate=3)
        for _ in range(3):  # nearly a Gaussian, in a time that does not grow with its width
            field = ndimage.uniform_filter(field, [2 * int(own) + 1 for own in sigmas])
        return field

    def _window(self, reach: float) -> list[int]:
        return [2 * max(round(reach * self.radius / step), 1) + 1 for step in self.steps]

    def _faint_threshold(self, smooth: Field) -> Field:
        """Between the nearby background and the nearby peak (Bernsen, ICPR 1986), and above the noise."""
        low = ndimage.minimum_filter(smooth, self._window(_BACKGROUND_REACH))
        high = ndimage.maximum_filter(np.minimum(smooth, 1), self._window(_PEAK_REACH))
        low += np.maximum(_EDGE * (high - low), max(_FAINTEST, _NOISE_MARGIN * self.noise))
        return self._blurred(low, _THRESHOLD_BLUR * self.radius)

    def _seams(self, contrast: Field, smooth: Field) -> Field:
        """How much fainter each pixel is than its surroundings, with bright objects scaled down to 1."""
        return (self._blurred(contrast, _SURROUNDINGS * self._grain) - smooth) / np.maximum(smooth, 1)


def _typical(sizes: NDArray[Any]) -> int:
    """The median of the sizes weighted by their roots, so that neither specks nor a few giants decide."""

    def median(values: NDArray[Any], weights: NDArray[Any]) -> int:
        return int(np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))

    bulk = median(sizes, sizes)
    sizes = sizes[sizes >= min(max(_NOISE_PIXELS, _DUST * bulk), bulk)]
    return median(sizes, np.sqrt(sizes))


def _deviation(parts: list[Field]) -> float:
    """The standard deviation, judged by the lower half, which faint objects and true seams leave alone."""
    values = np.concatenate(parts)
    return float(np.diff(np.quantile(values, [0.16, 0.5]))[0]) if len(values) else 0.0


def _filled(mask: Mask, largest: float, is_bare: Mask, most_bare: float) -> Mask:
    """With its small holes filled. One where bare background shows is a gap among objects, and stays."""
    holes, count = ndimage.label(~mask)
    is_filled = np.bincount(holes.ravel()) < largest
    is_filled &= np.bincount(holes[is_bare], minlength=count + 1) <= most_bare
    return mask | is_filled[holes]
