"""Where a tile lies in its whole image, and positions that do not depend on the image's size."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acsfcm.image import Image


def voxel_steps(image: Image) -> tuple[float, ...]:
    """A volume's spacing, with its finest axis at 1. A page's pixels count as square."""
    if not (image.is_stack and image.spacing and len(image.spacing.steps) == 3):
        return (1.0,) * len(image.shape)
    return tuple(step / min(image.spacing.steps) for step in image.spacing.steps)


@dataclass(frozen=True)
class Frame:
    """Each field has a value for each axis, in the array's order."""

    origin: tuple[int, ...]
    """The tile's first pixel."""
    shape: tuple[int, ...]
    """Of the whole image."""
    steps: tuple[float, ...] = (1.0, 1.0)

    @classmethod
    def whole(cls, image: Image) -> "Frame":
        return cls((0,) * len(image.shape), image.shape, voxel_steps(image))

    def places(self, *indices: NDArray[Any]) -> NDArray[np.float32]:
        """x, y and perhaps z from the image's centre, in units that give any image a spread of 1."""
        unit = (np.square(np.multiply(self.shape, self.steps)).sum() / 12) ** 0.5
        places = [
            (index + (first + 0.5 - length / 2)) * step / unit
            for index, first, length, step in zip(indices, self.origin, self.shape, self.steps, strict=True)
        ]
        return np.array(np.broadcast_arrays(*reversed(places)), np.float32)
