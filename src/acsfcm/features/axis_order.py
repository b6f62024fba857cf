"""A standard order for a volume's axes, so that how it happens to be stored does not change its sample."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acsfcm.features.frame import voxel_steps
from acsfcm.image import Image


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
