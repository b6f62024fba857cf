"""The small 8-bit RGB version of a picture that regions are found on."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import PIL.Image
from numpy.typing import NDArray

from acsfcm.core.image import Image
from acsfcm.core.threads import map_threads
from acsfcm.core.windows import Window, spans
from acsfcm.features.colour import colour_planes
from acsfcm.features.extractor import row_windows
from acsfcm.features.levels import BYTES, Levels, bulk_range
from acsfcm.features.sampling import valid_values
from acsfcm.features.value_range import display_levels, to_screen

WORKING_AREA = 481 * 321  # of the photos that the models were fitted on
_LEAST_SIDE = 200  # a panorama is given more area rather than less height than this
_LEAST_BYTE_RANGE = 48  # stretching 8 bits further would only show their steps
# The first principal component as lightness, and the next two as opposing colours.
_COMPONENTS_TO_RGB = np.array([[1, 0.7, 0.4], [1, -0.7, 0.4], [1, 0, -0.8]])


@dataclass(frozen=True)
class WorkingImage:
    full: NDArray[np.uint8]
    """RGB at the picture's size. Left-out pixels are one plain colour."""
    factor: int
    """The side of a working pixel, in the picture's pixels."""
    rgb: NDArray[np.uint8]
    lab: NDArray[np.float32]
    """(3, height, width)."""
    valid: NDArray[np.bool_]

    @property
    def shape(self) -> tuple[int, int]:
        return self.rgb.shape[0], self.rgb.shape[1]

    @cached_property
    def is_blank(self) -> bool:
        return bool((self.lab == self.lab[:, :1, :1]).all())


def working_scale(height: int, width: int) -> float:
    """How many times larger a picture of this size is than the size that it is analysed at."""
    by_area = math.sqrt(height * width / WORKING_AREA)
    return max(min(by_area, min(height, width) / _LEAST_SIDE), by_area / 2)


def _false_colours(picture: Image, usual: NDArray[Any]) -> Any:
    """A function that shows any number of bands by their three principal components."""
    levels = display_levels([picture])
    planes = levels.planes(usual).clip(-1, 2).astype(np.float64)
    mean = planes.mean(axis=1, keepdims=True)
    axes = np.linalg.eigh((planes - mean) @ (planes - mean).T)[1][:, ::-1][:, :3].T
    axes *= np.where(axes.sum(axis=1, keepdims=True) < 0, -1, 1)
    mixing = _COMPONENTS_TO_RGB[:, : len(axes)] @ axes
    low, high = bulk_range(mixing @ planes)
    shown = Levels(low, max(high, low + 1e-3))

    def show(values: NDArray[Any]) -> NDArray[np.uint8]:
        mixed = np.einsum("cb,bn->nc", mixing.astype(np.float32), levels.planes(values))
        return to_screen(mixed, shown).reshape(*values.shape[:-1], 3)

    return show


def _as_rgb(picture: Image, threads: int | None) -> NDArray[np.uint8]:
    usual, levels = valid_values(picture), display_levels([picture])
    if picture.pixels.dtype == np.uint8:
        low, high = bulk_range(usual)
        if 0 < high - low <= 0.25 * 255 and high < 128:  # a dark picture
            levels = Levels(low, low + max(high - low, _LEAST_BYTE_RANGE))
        elif picture.is_color and picture.valid is None:
            return picture.pixels
    is_plain = picture.is_color or picture.bands == 1
    show = (lambda values: to_screen(values, levels)) if is_plain else _false_colours(picture, usual)
    filler = np.median(show(usual), axis=0)
    rgb = np.empty((*picture.shape, 3), np.uint8)

    def fill(window: Window) -> None:
        rgb[window] = show(picture.pixels[window])
        if picture.valid is not None:
            rgb[window][~picture.valid[window]] = filler

    map_threads(fill, row_windows(picture), threads)
    return rgb


def make_working_image(picture: Image, threads: int | None) -> WorkingImage:
    full, valid = _as_rgb(picture, threads), picture.valid
    height, width = picture.shape
    rgb, factor = full, max(round(working_scale(height, width)), 1)
    if factor > 1:
        strips = spans(height, 16 * factor)
        rgb = np.vstack(
            map_threads(
                lambda rows: np.asarray(PIL.Image.fromarray(full[rows]).reduce(factor)), strips, threads
            )
        )
        if valid is not None:
            valid = np.stack([valid[rows].any(axis=0) for rows in spans(height, factor)])
            valid = np.logical_or.reduceat(valid, np.arange(0, width, factor), axis=1)
    lab = colour_planes(rgb, "lab", BYTES, is_color=True).reshape(3, *rgb.shape[:2])
    return WorkingImage(full, factor, rgb, lab, np.ones(rgb.shape[:2], bool) if valid is None else valid)
