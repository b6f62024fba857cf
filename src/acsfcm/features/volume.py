"""Smoothing and texture in three dimensions, with the voxel spacing, and a standard order for the axes."""

from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acsfcm.core.image import Image, voxel_steps
from acsfcm.core.windows import strides_of
from acsfcm.features.levels import Planes
from acsfcm.features.smoothing import Noise, average_alike
from acsfcm.features.texture import weighted

Steps = tuple[float, ...]
"""The voxel spacing, with the finest axis at 1."""

# Each round: how far it looks, in the finest steps, and its tolerance in noise variances.
_ROUNDS = ((1.5, 5.0), (1.5, 1.0))
SMOOTHING_HALO = sum(int(radius) + 1 for radius, _ in _ROUNDS)
_GUIDE = 0.6  # how far each voxel is moved to its local mean before voxels are compared

_LAGS = (1, 3)
_TEXTURE_RADIUS = 3
TEXTURE_NAMES = [f"texture {axis} {lag}" for lag in _LAGS for axis in "zyx"]
TEXTURE_HALO = 2 * _TEXTURE_RADIUS + max(_LAGS)


@dataclass(frozen=True)
class AxisOrder:
    axes: tuple[int, ...]
    """The stored axes, from the coarsest to the finest."""
    flipped: tuple[int, ...]
    """The stored axes that are reversed."""

    @classmethod
    def of(cls, volume: Image) -> "AxisOrder":
        """By spacing, then by length, then by how the values lie along each axis."""
        values = volume.pixels[..., 0]
        where = True if volume.valid is None else volume.valid
        keys, flipped = [], []
        for axis, step in enumerate(voxel_steps(volume)):
            others = tuple(other for other in range(3) if other != axis)
            profile = values.sum(axis=others, dtype=np.float64, where=where)
            keys.append((-step, len(profile), float(profile.var())))
            if profile @ np.linspace(-1, 1, len(profile)) < 0:
                flipped.append(axis)
        return cls(tuple(sorted(range(3), key=keys.__getitem__)), tuple(flipped))

    def standard(self, volume: Image) -> Image:
        return _turned(volume, self.flipped, self.axes)

    def stored(self, volume: Image) -> Image:
        """Undo `standard`."""
        flipped = tuple(self.axes.index(axis) for axis in self.flipped)
        return _turned(volume, flipped, tuple(np.argsort(self.axes).tolist()))

    def stored_indices(self, flat: NDArray[np.intp], shape: tuple[int, ...]) -> NDArray[np.intp]:
        """Flat indices into a volume in standard order, of this shape, as indices into the stored one."""
        indices, back = np.unravel_index(flat, shape), np.argsort(self.axes)
        stored = [
            shape[at] - 1 - indices[at] if axis in self.flipped else indices[at]
            for axis, at in enumerate(back)
        ]
        return np.ravel_multi_index(stored, [shape[at] for at in back])


def _turned(volume: Image, flipped: tuple[int, ...], axes: tuple[int, ...]) -> Image:
    def turn(array: NDArray[Any]) -> NDArray[Any]:
        return np.ascontiguousarray(np.moveaxis(np.flip(array, flipped), axes, range(3)))

    spacing, pixels = volume.spacing, turn(volume.pixels)
    if spacing:
        spacing = spacing._replace(steps=tuple(spacing.steps[axis] for axis in axes))
    valid = None if volume.valid is None else turn(volume.valid)
    return replace(volume, pixels=pixels, valid=valid, alpha=None, spacing=spacing, depth=len(pixels))


def _inside(planes: Planes, rim: int) -> Planes:
    return np.ascontiguousarray(planes[..., rim:-rim, rim:-rim, rim:-rim])


def _box_sums(flat: Planes, strides: tuple[int, ...], radii: list[int]) -> Planes:
    """Sums over a box around each voxel. They are wrong within `radii` of a face, which the halo hides."""
    for stride, radius in zip(strides, radii, strict=True):
        sums = flat.copy()
        for offset in range(stride, (radius + 1) * stride, stride):
            sums[:, offset:-offset] += flat[:, 2 * offset :] + flat[:, : -2 * offset]
        flat = sums
    return flat


def _local_means(values: Planes, valid: Planes, strides: tuple[int, ...], radii: list[int]) -> Planes:
    sums = _box_sums(np.vstack([values * valid, valid]), strides, radii)
    return sums[:-1] / np.maximum(sums[-1], 1)


def _vote(planes: Planes, valid: Planes, steps: Steps, radius: float, tolerance: float) -> Planes:
    strides, reach = strides_of(valid.shape), int(radius)
    values, is_valid = planes.reshape(len(planes), -1), valid.ravel()
    # Comparing local means stands in for comparing patches, which would cost 27 times as much.
    means = _local_means(values, is_valid, strides, [int(step < 2) for step in steps])
    guide = values + np.float32(_GUIDE) * (means - values)
    offsets = [
        int(np.dot(move, strides))
        for move in product(range(-reach, reach + 1), repeat=3)
        if move > (0, 0, 0) and np.linalg.norm(np.multiply(move, steps)) <= radius
    ]
    averaged = average_alike(values, guide, is_valid, valid.shape[2], offsets, False, tolerance)
    return _inside(averaged.reshape(planes.shape), reach + 1)


def smooth(planes: Planes, valid: Planes, noise: Noise, steps: Steps) -> Planes:
    """(features, depth, height, width) planes, less `SMOOTHING_HALO` on each side. `valid` is 1 or 0."""
    sigmas = np.array(noise.sigmas, np.float32)[:, None, None, None]
    planes = planes / sigmas
    for radius, tolerance in _ROUNDS:
        planes = _vote(planes, valid, steps, radius, tolerance)
        valid = _inside(valid, int(radius) + 1)
    return planes * sigmas


def with_texture(colours: Planes, valid: Planes, weight: float, steps: Steps) -> Planes:
    """Colour planes, followed by texture planes in the same units, less `TEXTURE_HALO` on each side."""
    count, shape, strides = len(colours), valid.shape, strides_of(valid.shape)
    colours, valid = colours.reshape(count, -1), valid.ravel()
    planes = np.zeros((count + len(TEXTURE_NAMES) + 1, len(valid)), np.float32)
    planes[:count], planes[-1] = colours * valid, valid
    for plane, (lag, axis) in zip(planes[count:], product(_LAGS, range(3)), strict=False):
        offset = max(round(lag / steps[axis]), 1) * strides[axis]
        change = np.linalg.norm(colours[:, offset:] - colours[:, :-offset], axis=0)
        change *= valid[offset:] * valid[:-offset]
        plane[offset:] = change
        plane[:-offset] += change
    radii = [round(_TEXTURE_RADIUS / step) for step in steps]
    planes = _box_sums(_box_sums(planes, strides, radii), strides, radii)
    return _inside(weighted(planes, colours, weight).reshape(-1, *shape), TEXTURE_HALO)
