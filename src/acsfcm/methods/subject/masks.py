"""Small operations on the masks of things."""

from typing import Any

import numpy as np
import PIL.Image
from numpy.typing import NDArray
from scipy import ndimage

Mask = NDArray[np.bool_]
Planes = NDArray[np.float32]


def resized(values: NDArray[np.generic], shape: tuple[int, ...]) -> Planes:
    image = PIL.Image.fromarray(values.astype(np.float32, copy=False))
    return np.array(image.resize((shape[1], shape[0]), PIL.Image.Resampling.BILINEAR))


def depths(mask: Mask) -> NDArray[np.int32]:
    """Each pixel's distance from the mask's outline or the picture's frame."""
    return ndimage.distance_transform_cdt(np.pad(mask, 1), "taxicab")[1:-1, 1:-1]


def joined_to(mask: Mask, seeds: Mask | tuple[Any, ...]) -> Mask:
    """The connected parts of `mask` that hold any of `seeds`, which is a mask or an index."""
    parts, count = ndimage.label(mask, np.ones((3, 3)))
    is_kept = np.zeros(count + 1, bool)
    is_kept[parts[seeds]] = True
    is_kept[0] = False
    return is_kept[parts]


def without_specks(mask: Mask, within: Mask) -> Mask:
    """The connected parts of `mask` that make up a twentieth or more of what it has `within`."""
    parts, count = ndimage.label(mask, np.ones((3, 3)))
    sizes = np.bincount(parts[mask & within], minlength=count + 1)
    return (sizes > sizes.sum() / 20)[parts]
