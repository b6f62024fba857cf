"""The colour spaces."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from acsfcm.core.jit import F32x2, exact_kernel, inline
from acsfcm.features.levels import Levels, Planes

LUMA = np.array([0.2125, 0.7154, 0.0721])
NEEDS_RGB = ("lab", "ab", "rgb", "hsv")
IN_STORED_UNITS = ("rgb", "gray", "bands")
_NAMES = {
    "lab": ["L", "a", "b"],
    "ab": ["a", "b"],
    "rgb": ["R", "G", "B"],
    "hsv": ["S cos H", "S sin H", "V"],
    "gray": ["gray"],
}
_f32 = np.float32


@inline
def _lab_curve(t: np.float32) -> np.float32:
    """The cube root by Newton's method on its inverse, which vectorises; a line near black."""
    x = max(t, _f32(0.008856))
    root = np.int32(np.int32(0x54A2FA8C) - np.int32(_f32(_f32(x).view(np.int32)) * _f32(1 / 3))).view(
        np.float32
    )
    miss = _f32(1) - x * root * root * root
    root += root * miss * (_f32(1 / 3) + miss * (_f32(2 / 9) + miss * _f32(14 / 81)))
    root *= _f32(4 / 3) - _f32(1 / 3) * x * root * root * root
    return x * root * root + _f32(7.787) * (t - x)


@exact_kernel
def _linear_rgb_to_lab(planes: F32x2) -> None:
    """In place, with a D65 white."""
    first, second, third = planes[0], planes[1], planes[2]
    for i in range(len(first)):
        # Each row of the matrix sums to 1, and is written so that a grey has no colour at all.
        green = second[i]
        red, blue = first[i] - green, third[i] - green
        x = _lab_curve(green + _f32(0.433953) * red + _f32(0.189828) * blue)
        y = _lab_curve(green + _f32(0.212671) * red + _f32(0.072169) * blue)
        z = _lab_curve(green + _f32(0.017758) * red + _f32(0.872766) * blue)
        first[i], second[i], third[i] = _f32(116) * y - _f32(16), _f32(500) * (x - y), _f32(200) * (y - z)


def _hsv_cone(rgb: Planes) -> Planes:
    red, green, blue = rgb
    value = rgb.max(axis=0)
    chroma = value - rgb.min(axis=0)
    divisor = np.maximum(chroma, _f32(1e-12))
    sixths = np.where(
        value == red,
        (green - blue) / divisor,
        np.where(value == green, (blue - red) / divisor + 2, (red - green) / divisor + 4),
    )
    saturation, hue = chroma / np.maximum(value, divisor), sixths * _f32(np.pi / 3)
    return np.stack([saturation * np.cos(hue), saturation * np.sin(hue), value])


def lightness(planes: NDArray[Any], is_color: bool) -> NDArray[Any]:
    """Luma of red, green and blue planes; the mean of any other bands."""
    if is_color and len(planes) == 3:
        red, green, blue = planes
        return green + float(LUMA[0]) * (red - green) + float(LUMA[2]) * (blue - green)
    return sum(planes[1:], planes[0]) / len(planes)


def colour_planes(values: NDArray[Any], space: str, levels: Levels, is_color: bool) -> Planes:
    """(..., bands) stored values as (features, count) planes. Spaces in stored units run from 0 to 1."""
    planes = levels.planes(values, linear=space in ("lab", "ab"))
    if space == "bands":
        return planes
    if space == "gray":
        return lightness(planes, is_color)[None]
    if len(planes) == 1:
        planes = planes.repeat(3, axis=0)
    if space == "hsv":
        return _hsv_cone(planes)
    if space != "rgb":
        _linear_rgb_to_lab(planes)
    return planes[1:] if space == "ab" else planes


def colour_names(space: str, bands: int) -> list[str]:
    return _NAMES.get(space) or [f"band {band}" for band in range(1, bands + 1)]
