"""Smoothing and texture in three dimensions, with the voxel spacing. No axis is treated unlike another."""

from itertools import product

import numpy as np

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


def _inside(planes: Planes, rim: int) -> Planes:
    return np.ascontiguousarray(planes[..., rim:-rim, rim:-rim, rim:-rim])


def _strides(shape: tuple[int, ...]) -> tuple[int, ...]:
    """How far apart neighbours along each axis are, once the volume is flat."""
    return shape[1] * shape[2], shape[2], 1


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
    strides, reach = _strides(valid.shape), int(radius)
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
    count, shape, strides = len(colours), valid.shape, _strides(valid.shape)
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
