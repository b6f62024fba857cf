"""Split a class into objects, at necks in its outline and at dark seams in the picture.

Every length is a multiple of the typical object's radius, which is measured first. The multiples were
chosen on the 1st, 3rd, 5th... pictures of the nuclei benchmark, and on drawn discs and rods.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from skimage.measure import label as connected_components

from acsfcm.measure.distance import distance_transform
from acsfcm.measure.watershed import HIGHEST, watershed

Mask = NDArray[np.bool_]
Field = NDArray[np.float32]

# In radii.
_GRAIN = 0.14
_PEAK_REACH, _BACKGROUND_REACH, _THRESHOLD_BLUR = 0.5, 1.5, 0.4
_LEAST_DIP, _LEAST_PEAK = 0.05, 0.3
# In typical objects.
_SPECK, _PINHOLE, _HOLE, _BLOTCH = 0.1, 0.005, 0.4, 0.5
# In contrast: 0 is the background and 1 is the class.
_FAINTEST, _BARE, _SHALLOWEST_SEAM = 0.25, 0.15, 0.015

_NOISE_MARGIN = 7  # standard deviations
_FAINT_EDGE = 0.45  # of its height
_BLACK = 0.02  # of the background's light
_SEAM_WEIGHT = 0.85
_PASS_RATIO = 0.98
_NOISE_PIXELS = 10
_MEASURED_PIXELS = 1 << 16
_WIDEST_GAUSSIAN = 4.0


@dataclass(frozen=True)
class Scene:
    """A picture or volume, or a block of one, with the class that is to be split."""

    pixels: NDArray[Any]
    """With bands last."""
    labels: NDArray[Any]
    label: int
    certainty: Field
    """Each pixel's membership of its own label."""
    steps: tuple[float, ...]
    """Between pixels on each axis; the shortest is 1."""

    @property
    def inside(self) -> Mask:
        return self.labels == self.label

    @property
    def membership(self) -> Field:
        """Of the class. Outside it this is an upper bound, which is exact for two classes."""
        return np.where(self.inside, self.certainty, (1 - self.certainty) * (self.labels > 0))

    def block(self, window: tuple[slice, ...]) -> "Scene":
        return replace(
            self, pixels=self.pixels[window], labels=self.labels[window], certainty=self.certainty[window]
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
        own = np.concatenate([_some(scene.pixels[scene.inside]) for scene in scenes])
        others = np.concatenate([_some(scene.pixels[~scene.inside & (scene.labels > 0)]) for scene in scenes])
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

    @classmethod
    def measured(cls, scenes: Sequence[Scene], by_contrast: bool) -> "Splitter":
        """From a sample of blocks. Clumps look like large objects, so a first split corrects the radius."""
        splitter = cls(scenes[0].steps, Contrast.measured(scenes) if by_contrast else None)
        depths = np.concatenate([splitter._depths(scene) for scene in scenes])
        if not len(depths):
            return splitter
        dimensions = len(splitter.steps)
        splitter = splitter._at_radius((dimensions + 1) * (float(depths.mean()) - 0.5), scenes)
        sizes = np.sort(np.concatenate([np.bincount(splitter.split(scene).ravel())[1:] for scene in scenes]))
        # Weighted by size, so that specks count for little; below the median, since some clumps remain.
        typical = sizes[np.searchsorted(np.cumsum(sizes), 0.35 * sizes.sum())]
        return splitter._at_radius((typical / replace(splitter, radius=1).size) ** (1 / dimensions), scenes)

    @property
    def size(self) -> float:
        """The pixels of a typical object."""
        ball = math.pi if len(self.steps) == 2 else 4 / 3 * math.pi
        return ball * self.radius ** len(self.steps) / math.prod(self.steps)

    @property
    def min_size(self) -> int:
        """Anything with fewer pixels is a speck."""
        return math.ceil(max(_SPECK * self.size, min(_NOISE_PIXELS, self.size / 3)))

    def split(self, scene: Scene) -> NDArray[np.int32]:
        """Connected objects, specks included, numbered from 1 in reading order."""
        contrast = self._contrast(scene)
        smooth = self._blurred(contrast, self._grain)
        inside = scene.inside
        if self.contrast:
            inside |= np.minimum(contrast, smooth) > self._faint_threshold(smooth)
        inside = _filled(inside, _HOLE * self.size, contrast < _BARE, max(_PINHOLE * self.size, 2))
        inside &= scene.labels > 0
        is_seam = self._seams(contrast, smooth) > max(_SHALLOWEST_SEAM, self.texture)
        del contrast, smooth
        cores = _filled(inside & ~is_seam, _BLOTCH * self.size, ~inside, 0)
        heights = _SEAM_WEIGHT * distance_transform(cores, self.steps, HIGHEST)
        heights += (1 - _SEAM_WEIGHT) * distance_transform(inside, self.steps, HIGHEST)
        heights = self._blurred(heights, _GRAIN * self.radius)
        basins = watershed(
            heights, inside, self.steps, _PASS_RATIO, _LEAST_DIP * self.radius, _LEAST_PEAK * self.radius
        )
        return connected_components(basins, connectivity=1).astype(np.int32, copy=False)

    @property
    def _grain(self) -> float:
        return max(_GRAIN * self.radius, 0.7)

    def _contrast(self, scene: Scene) -> Field:
        return self.contrast.of(scene) if self.contrast else scene.membership

    def _depths(self, scene: Scene) -> Field:
        solid = _filled(scene.inside, math.inf, self._contrast(scene) < _BARE, 2)
        return distance_transform(solid, self.steps, max(solid.shape))[solid]

    def _at_radius(self, radius: float, scenes: Sequence[Scene]) -> "Splitter":
        splitter = replace(self, radius=max(radius, 1.0))
        around, within = [], []
        for scene in scenes:
            contrast, inside = self._contrast(scene), scene.inside
            smooth = self._blurred(contrast, splitter._grain)
            is_interior = distance_transform(inside, self.steps, HIGHEST) > 4 * splitter._grain
            around.append(_some(smooth[~inside & (scene.labels > 0)]))
            within.append(_some(splitter._seams(contrast, smooth)[is_interior]))
        return replace(splitter, noise=_deviation(around), texture=_deviation(within))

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
        low += np.maximum(_FAINT_EDGE * (high - low), max(_FAINTEST, _NOISE_MARGIN * self.noise))
        return self._blurred(low, _THRESHOLD_BLUR * self.radius)

    def _seams(self, contrast: Field, smooth: Field) -> Field:
        """How much fainter each pixel is than its surroundings, with bright objects scaled down to 1."""
        return (self._blurred(contrast, 2 * self._grain) - smooth) / np.maximum(smooth, 1)


def _some(values: NDArray[Any]) -> NDArray[Any]:
    return values[:: len(values) // _MEASURED_PIXELS + 1]


def _deviation(parts: list[Field]) -> float:
    """The standard deviation, judged by the lower half, which faint objects and true seams leave alone."""
    values = np.concatenate(parts)
    return float(np.diff(np.quantile(values, [0.16, 0.5]))[0]) if len(values) else 0.0


def _filled(mask: Mask, largest: float, is_bare: Mask, most_bare: float) -> Mask:
    """With its small holes filled. One where bare background shows is a gap among objects, and stays."""
    holes, count = ndimage.label(~mask)
    is_filled = np.bincount(holes.ravel()) < largest
    is_filled &= np.bincount(holes[is_bare], minlength=count + 1) <= most_bare
    for axis in range(holes.ndim):
        is_filled[holes.take([0, -1], axis)] = False
    return mask | is_filled[holes]
