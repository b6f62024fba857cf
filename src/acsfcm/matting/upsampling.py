"""Carry alpha to a finer picture as a local linear function of colour.

This is the fast guided filter (He and Sun, arXiv:1505.00996), worked out only near the outline.
"""

import numpy as np
from numpy.typing import NDArray

from acsfcm.core.grids import dilated
from acsfcm.core.jit import ConstU8x2, F32x2, F32x3, I64x1, kernel
from acsfcm.matting.closed_form import Plane

_f32 = np.float32


@kernel
def _fit_lines(rgb: ConstU8x2, alpha: F32x2, cells: I64x1, epsilon: float, lines: F32x3) -> None:
    """Regress alpha on colour in each cell's 3×3 window: three slopes and an intercept."""
    height, width = alpha.shape
    for cell in cells:
        y, x = divmod(cell, width)
        r = g = b = a = rr = gg = bb = rg = rb = gb = ra = ga = ba = 0.0
        for i in range(9):
            row, column = min(max(y + i // 3 - 1, 0), height - 1), min(max(x + i % 3 - 1, 0), width - 1)
            red, green = np.float64(rgb[row, 3 * column]), np.float64(rgb[row, 3 * column + 1])
            blue, opacity = np.float64(rgb[row, 3 * column + 2]), alpha[row, column]
            r, g, b, a = r + red, g + green, b + blue, a + opacity
            rr, gg, bb = rr + red * red, gg + green * green, bb + blue * blue
            rg, rb, gb = rg + red * green, rb + red * blue, gb + green * blue
            ra, ga, ba = ra + red * opacity, ga + green * opacity, ba + blue * opacity
        rr, gg, bb = rr - r * r / 9 + epsilon, gg - g * g / 9 + epsilon, bb - b * b / 9 + epsilon
        rg, rb, gb = rg - r * g / 9, rb - r * b / 9, gb - g * b / 9
        ra, ga, ba = ra - r * a / 9, ga - g * a / 9, ba - b * a / 9
        # Gaussian elimination of red, then of green.
        gg, gb, ga = gg - rg * rg / rr, gb - rg * rb / rr, ga - rg * ra / rr
        by_blue = (ba - rb * ra / rr - gb * ga / gg) / (bb - rb * rb / rr - gb * gb / gg)
        by_green = (ga - gb * by_blue) / gg
        by_red = (ra - rg * by_green - rb * by_blue) / rr
        lines[y, x, 0], lines[y, x, 1], lines[y, x, 2] = by_red, by_green, by_blue
        lines[y, x, 3] = (a - by_red * r - by_green * g - by_blue * b) / 9


@kernel
def _apply_lines(rgb: ConstU8x2, lines: F32x3, cells: I64x1, factor: int, alpha: F32x2) -> None:
    """Give each fine pixel of these cells the bilinear mix of the four nearest cells' lines."""
    height, width, _ = lines.shape
    for cell in cells:
        y, x = divmod(cell, width)
        for row in range(y * factor, min((y + 1) * factor, len(alpha))):
            down = _f32((row + 0.5) / factor - 0.5 - y)
            other_y = np.uint64(min(y + 1, height - 1) if down > 0 else max(y - 1, 0))
            for column in range(x * factor, min((x + 1) * factor, alpha.shape[1])):
                across = _f32((column + 0.5) / factor - 0.5 - x)
                other_x = np.uint64(min(x + 1, width - 1) if across > 0 else max(x - 1, 0))
                total = _f32(0)
                for term in range(4):
                    near = lines[np.uint64(y), np.uint64(x), term]
                    near += abs(across) * (lines[np.uint64(y), other_x, term] - near)
                    far = lines[other_y, np.uint64(x), term]
                    far += abs(across) * (lines[other_y, other_x, term] - far)
                    value = _f32(rgb[np.uint64(row), np.uint64(3 * column + term)]) if term < 3 else _f32(1)
                    total += (near + abs(down) * (far - near)) * value
                alpha[np.uint64(row), np.uint64(column)] = min(max(total, _f32(0)), _f32(1))


def near_outline(alpha: Plane) -> NDArray[np.bool_]:
    """The pixels whose 3×3 window is neither all clear nor all opaque."""
    return dilated(alpha > 0) & dilated(alpha < 1)


def enlarged(plane: NDArray[np.generic], factor: int, shape: tuple[int, ...]) -> NDArray:
    """Each value repeated over its cell."""
    return plane.repeat(factor, axis=1)[:, : shape[1]].repeat(factor, axis=0)[: shape[0]]


def upsample_alpha(
    alpha: Plane, coarse: NDArray[np.uint8], fine: NDArray[np.uint8], factor: int, epsilon: float
) -> Plane:
    """From the RGB picture `coarse` to `fine`, which is `factor` times as large."""
    cells = np.flatnonzero(near_outline(alpha))
    lines = np.zeros((*alpha.shape, 4), np.float32)
    lines[..., 3] = alpha
    out = enlarged(alpha, factor, fine.shape)
    coarse, fine = (np.ascontiguousarray(rgb).reshape(len(rgb), -1) for rgb in (coarse, fine))
    _fit_lines(coarse, np.ascontiguousarray(alpha), cells, epsilon, lines)
    _apply_lines(fine, lines, cells, factor, out)
    return out
