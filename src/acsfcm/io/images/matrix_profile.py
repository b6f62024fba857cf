"""16-bit colours through a profile that is three curves and a matrix, as most are, by tables.

Little CMS is either coarse or slow at this depth. Here it only fills the tables, and checks them.
"""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from acsfcm.core.jit import ConstU16x1, F32x2, U16x1, kernel
from acsfcm.io.images.colors import to_srgb

_STEPS = 1 << 17  # of the root of linear light, in which the sRGB curve is nearly straight
_TOP, _TOLERANCE = 65535, 4


@kernel
def _convert(rgb: ConstU16x1, curves: F32x2, matrix: F32x2, encoded: U16x1, out: U16x1) -> None:
    for pixel in range(len(rgb) // 3):
        own, target = rgb[3 * pixel :], out[3 * pixel :]
        red, green, blue = curves[0, own[0]], curves[1, own[1]], curves[2, own[2]]
        for band in range(3):
            light = red * matrix[0, band] + green * matrix[1, band] + blue * matrix[2, band]
            root = np.sqrt(min(max(light, np.float32(0)), np.float32(1)))
            target[band] = encoded[np.uint32(root * np.float32(_STEPS) + np.float32(0.5))]


@lru_cache(maxsize=4)
def converter(profile: bytes) -> Callable[[NDArray[np.uint16]], NDArray[np.uint16]] | None:
    """To sRGB; None for another kind of profile."""
    ramps = np.linspace(0, 1, _TOP + 1, dtype=np.float32)[:, None] * np.eye(3, dtype=np.float32)[:, None]
    linear = np.nan_to_num(to_srgb(ramps, profile, "rgb", linear=True))  # floats are not clipped to the gamut
    matrix = linear[:, -1].copy()
    curves = np.vecdot(linear, matrix[:, None]) / np.vecdot(matrix, matrix)[:, None].clip(1e-9)
    light = np.linspace(0, 1, _STEPS + 1) ** 2
    encoded = np.rint(_TOP * np.where(light > 0.0031308, 1.055 * light ** (1 / 2.4) - 0.055, 12.92 * light))
    encoded = encoded.astype(np.uint16)

    def convert(pixels: NDArray[np.uint16]) -> NDArray[np.uint16]:
        out = np.empty(pixels.shape, np.uint16)
        _convert(pixels.ravel(), curves, matrix, encoded, out.ravel())
        return out

    trial = np.random.default_rng(0).integers(_TOP + 1, size=(1, 1024, 3), dtype=np.uint16)
    exact = _TOP * to_srgb(trial / np.float32(_TOP), profile, "rgb").clip(0, 1)
    return convert if np.abs(convert(trial) - exact).max() <= _TOLERANCE else None
