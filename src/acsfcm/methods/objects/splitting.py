"""Split a class into objects: the counting network finds them, and a watershed of its depths parts them.

The watershed needs no markers. It is persistence-based clustering: Chazal,
Guibas, Oudot and Skraba, Journal of the ACM 60, 2013.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from acsfcm.core.image import Image
from acsfcm.core.jit import F64x1, I32x1, I64x1, U16x1, exact_kernel
from acsfcm.core.windows import strides_of
from acsfcm.methods.objects.view import NetworkGrid, pixel_predictions, pyramid, typical_width, zoom_for
from acsfcm.networks.objects import Exposure, Field, projection

_LEVELS = 4096  # 16-bit heights sort in linear time

Mask = NDArray[np.bool_]

_LEAST_DIP, _LEAST_PEAK = 0.2, 0.5  # in the network's depth
_AGREEMENT = 0.87  # the overlap at which the class and the network outline the same thing
_SEAM = 0.1  # the depth below which the network sees an outline
_CHOSEN = 0.3  # the share of an object that a class must hold to pick it
_BARE = 0.03  # the mean membership of a hole through which the background shows
_SPECK, _NOISE_PIXELS = 0.08, 10  # of the typical object; and in pixels


class ClassRole(Enum):
    """What a class has to say about its objects."""

    HINTS = "they stand out from one background, and those too faint for the class are found too"
    CHOOSES = (
        "it picks among the network's objects, since its own outline spills or shrinks under another stain"
    )
    OUTLINES = "they keep to its pixels"


@exact_kernel
def _flood(
    heights: U16x1, order: I64x1, offsets: I64x1, steps: F64x1, dip: float, least: float, peaks: I32x1
) -> None:
    """Number the basins in `peaks`, by union-find from the highest pixel down. 0 is "not reached"."""
    for pixel in order:
        own, steepest = pixel, 0.0
        for way, offset in enumerate(offsets):
            slope = (float(heights[pixel + offset]) - heights[pixel]) / steps[way]
            if peaks[pixel + offset] and slope >= steepest:
                own, steepest = pixel + offset, slope
        peaks[pixel] = own
        while peaks[own] != own:
            own = peaks[own]
        peaks[pixel] = own
        for offset in offsets:
            other = np.int64(peaks[pixel + offset])
            while peaks[other] != other:
                peaks[other] = peaks[peaks[other]]
                other = peaks[other]
            if other and other != own:
                is_higher = heights[own] > heights[other] or (heights[own] == heights[other] and own < other)
                higher, lower = (own, other) if is_higher else (other, own)
                if heights[lower] < max(heights[pixel] + dip, least):
                    peaks[lower] = own = higher
    count = 0
    for pixel in order:  # each points to an earlier one, which has its number by now
        if peaks[pixel] == pixel:
            count += 1
            peaks[pixel] = count
        else:
            peaks[pixel] = peaks[peaks[pixel]]


def watershed(
    heights: NDArray[np.float32],
    inside: NDArray[np.bool_],
    steps: tuple[float, ...],
    dip: float,
    least: float,
) -> NDArray[np.int32]:
    """The basin, numbered from 1, of each pixel that is `inside`, and 0 elsewhere. Basins connect by sides.

    Heights are from 0 to 2. Two basins are one if the pass between them is within `dip` of the lower peak,
    or if that peak is below `least`.
    """
    levels = np.ascontiguousarray(np.pad((heights * _LEVELS + 2).astype(np.uint16) * inside, 1))
    pixels = np.flatnonzero(levels > 0)
    order = pixels[np.argsort(~levels.ravel()[pixels], kind="stable")]
    strides, peaks = np.array(strides_of(levels.shape)), np.zeros(levels.shape, np.int32)
    offsets, lengths = np.append(strides, -strides), np.array(2 * steps, float)
    _flood(levels.ravel(), order, offsets, lengths, dip * _LEVELS, least * _LEVELS, peaks.ravel())
    return peaks[(slice(1, -1),) * levels.ndim]


@dataclass(frozen=True)
class Scene:
    """A picture or volume, or a block of one, with the classes that are to be split."""

    picture: Image
    """In the chosen bands, and without its shading."""
    origin: tuple[int, ...]
    wanted: tuple[int, ...]
    labels: NDArray[Any]
    certainty: Field
    """Each pixel's membership of its own label."""
    unedited: NDArray[Any] | None = None
    """The labels before a person corrected them."""

    @cached_property
    def inside(self) -> Mask:
        return np.logical_or.reduce([self.labels == label for label in self.wanted])

    @cached_property
    def membership(self) -> Field:
        """Of the class. Outside it this is an upper bound, which is exact for two classes."""
        return np.abs(~self.inside - self.certainty) * (self.labels > 0)

    def as_found(self) -> "Scene":
        return self if self.unedited is None else replace(self, labels=self.unedited, unedited=None)


@dataclass(frozen=True)
class Splitter:
    """What was measured of the whole image, with which any block of it can be split."""

    steps: tuple[float, ...]
    """Between pixels on each axis; the shortest is 1."""
    role: ClassRole
    ground: NDArray[np.float64]
    """The colour outside the class."""
    projection: Field
    width: float = 0.0
    exposure: Exposure | None = None

    @classmethod
    def measured(
        cls,
        scenes: Sequence[Scene],
        steps: tuple[float, ...],
        role: ClassRole,
        width: float | None,
        threads: int | None,
    ) -> "Splitter":
        """From a sample of blocks."""
        scenes = [scene if role is ClassRole.OUTLINES else scene.as_found() for scene in scenes]
        own, ground = (
            _mean_colour(scenes, [(scene.inside == is_own) & (scene.labels > 0) for scene in scenes])
            for is_own in (True, False)
        )
        contrast = np.linalg.norm(own - ground) or 1  # as the unit, since a file's may be of any size
        weights = projection(own - ground, scenes[0].picture.is_color) / np.float32(contrast)
        splitter = cls(steps, role, ground, weights)
        side = min(steps[-2:])
        levels = pyramid([splitter._slices(scene, side) for scene in scenes])
        width = width or side * typical_width(levels, threads)
        nearest = np.clip(round(math.log2(zoom_for(width) / side)), 0, len(levels) - 1)
        return replace(splitter, width=width, exposure=levels[nearest].exposure)

    @property
    def min_size(self) -> int:
        """Anything with fewer pixels is a speck."""
        size = math.pi / 2 / len(self.steps) * self.width ** len(self.steps) / math.prod(self.steps)
        return math.ceil(max(_SPECK * size, min(_NOISE_PIXELS, size / 3)))

    def _slices(self, scene: Scene, side: float) -> Field:
        """(planes, slices, rows, columns), with square pixels."""
        planes = self._planes(scene).reshape(len(self.projection) + 1, -1, *scene.labels.shape[-2:])
        cells = side / self.steps[-2], side / self.steps[-1]
        return planes if min(cells) == 1 else NetworkGrid((0, 0), planes.shape[2:], cells).taken(planes)

    def _planes(self, scene: Scene) -> Field:
        """The projected colours, and the guide. Left-out pixels, which may hold anything, are ground."""
        planes = np.zeros((len(self.projection) + 1, *scene.labels.shape), np.float32)
        pixels = scene.picture.pixels.astype(np.float32)
        if not scene.labels.all():
            pixels[scene.labels == 0] = self.ground
        colours = planes[:-1].reshape(len(self.projection), -1)
        np.matmul(self.projection, pixels.reshape(-1, len(self.ground)).T, out=colours)
        if self.role is ClassRole.OUTLINES:
            planes[-1] = 2 * scene.inside - 1
        return planes

    def split(self, scene: Scene, threads: int | None) -> NDArray[np.int32]:
        """Connected objects, specks included, numbered from 1."""
        assert self.exposure
        zoom = zoom_for(self.width)
        grid = NetworkGrid(scene.origin, scene.labels.shape, tuple(zoom / step for step in self.steps))
        predicted = pixel_predictions(grid.taken(self._planes(scene)), self.exposure, threads)
        log_odds, depth = grid.returned(predicted[:2])
        if self.role is ClassRole.OUTLINES:
            inside = _filled(scene, log_odds > 0)
        elif self.role is ClassRole.CHOOSES:
            parts = ndimage.label(log_odds > 0)[0]
            inside = (parts > 0) & (_means(parts, scene.as_found().inside) > _CHOSEN)[parts]
        else:
            inside = _outlined(scene.as_found(), log_odds > 0)
        if scene.unedited is not None:
            # An erased object's rim, which lay outside the class, goes with it.
            is_changed = scene.inside != scene.as_found().inside
            reach = 2 * math.ceil(2 * zoom) + 1
            inside &= scene.inside | ~ndimage.maximum_filter(is_changed & ~scene.inside, reach)
            inside |= is_changed & scene.inside
        inside = inside & (scene.labels > 0)
        heights = depth
        if inside.ndim == 3:  # the network sees slices, which show its seams but misplace a neck between them
            distance = ndimage.distance_transform_edt(inside & (depth > _SEAM), self.steps)
            heights = ndimage.gaussian_filter(distance, np.divide(zoom, self.steps), output=np.float32)
            heights = (heights * (2 / self.width) + _SEAM).clip(max=2)
        if (predicted[::2] > 0).all(axis=0).any():
            # A whole connected part votes on whether it is long, so that no single neck can cut a crack.
            parts = ndimage.label(inside)[0]
            is_long = (_means(parts, grid.returned(predicted[2:])[0]) > 0)[parts]
            depth[is_long] = heights[is_long] = 1
        basins = watershed(heights, inside, self.steps, _LEAST_DIP, _LEAST_PEAK)
        if self.role is ClassRole.OUTLINES:
            return basins
        # A shallow basin is a doubtful one, unless the class or a person added to it.
        vouched = basins[inside & ((depth > _LEAST_PEAK) | (log_odds <= 0))]
        return basins * (np.bincount(vouched, minlength=basins.max() + 1) > 0)[basins]


def _mean_colour(scenes: Sequence[Scene], masks: Sequence[Mask]) -> NDArray[np.float64]:
    flat = [scene.picture.pixels.reshape(-1, scene.picture.bands) for scene in scenes]
    places = [np.flatnonzero(mask) for mask in masks]
    values = np.concatenate([own[at[:: len(at) // 4096 + 1]] for own, at in zip(flat, places, strict=True)])
    return values.sum(axis=0, dtype=np.float64) / max(len(values), 1)


def _means(numbers: NDArray[Any], values: NDArray[Any]) -> NDArray[np.float64]:
    return np.bincount(numbers.ravel(), values.ravel()) / np.bincount(numbers.ravel()).clip(1)


def _filled(scene: Scene, foreground: Mask) -> Mask:
    """The class, with the holes that the network takes for part of an object, unless they are bare."""
    holes = ndimage.label(~scene.inside)[0]
    is_filled = (_means(holes, foreground) == 1) & (_means(holes, scene.membership) > _BARE)
    return scene.inside | is_filled[holes]


def _outlined(scene: Scene, foreground: Mask) -> Mask:
    """The network's foreground, but the class's own pixels where the two agree: those keep every detail."""
    if np.count_nonzero(scene.inside & foreground) < _AGREEMENT * np.count_nonzero(scene.inside):
        return foreground
    solid = _filled(scene, foreground)
    parts = ndimage.label(solid | foreground)[0]
    agrees = (_means(parts, solid & foreground) >= _AGREEMENT) | (_means(parts, foreground) == 0)
    return np.where(agrees[parts], solid, foreground)
