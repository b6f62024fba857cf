"""What a matte starts from: a trimap, or a coarse mask whose outline a vote of like colours has moved.

The vote is like a step of a dense conditional random field (Krähenbühl and Koltun, NIPS 2011), taken only
near the outline. It wins back a fingertip that was too thin to get a superpixel of its own.
"""

import numpy as np
from numpy.typing import NDArray

from acsfcm.core.jit import ConstU8x2, F32x1, I64x1, kernel
from acsfcm.core.windows import Window, shape_of
from acsfcm.matting.closed_form import WITH_MASK, WITH_TRIMAP, solve_alpha
from acsfcm.matting.constraints import Constraints
from acsfcm.matting.matte import Matte
from acsfcm.matting.pyramid import Pyramid, at_level, level_for
from acsfcm.matting.upsampling import dilated, near_outline

_VOTERS = 4  # on each side of a pixel
_SPACING = 3
_ROUNDS, _STRIDE = 4, 3  # the outline moves so many times, by up to so many pixels
_ALIKE = 25  # colours are alike within about so many 8-bit levels
_CLEAR = 3.5  # the odds at which a pixel changes sides
_FLOOR = 0.02  # a likeness below this is no evidence
_f32 = np.float32

_TRIMAP_AREA = 80_000  # small enough for alpha to cross the widest band in the iterations allowed
_TRIMAP_ITERATIONS = 80
_MASK_ITERATIONS = 20
# From the outline outwards: each ring's width, and how strongly it is drawn to the mask.
_RINGS = ((1, 0.07), (2, 0.15), (3, 0.6))
MASK_MARGIN = 1 + sum(width for width, _ in _RINGS)
"""How far, in cells, alpha can reach beyond the mask."""


@kernel
def _vote(rgb: ConstU8x2, mask: ConstU8x2, pixels: I64x1, alike: float, odds: F32x1) -> None:
    """For each of these pixels, its likeness to the voters inside the mask over that to those outside."""
    height, width = mask.shape
    scale = _f32(1 / alike**2)
    for index in range(len(pixels)):
        y, x = divmod(pixels[index], width)
        red, green, blue = _f32(rgb[y, 3 * x]), _f32(rgb[y, 3 * x + 1]), _f32(rgb[y, 3 * x + 2])
        inside = total = insiders = _f32(0)
        for down in range(-_VOTERS, _VOTERS + 1):
            row = np.uint64(min(max(y + _SPACING * down, 0), height - 1))
            for across in range(-_VOTERS, _VOTERS + 1):
                column = min(max(x + _SPACING * across, 0), width - 1)
                apart = (
                    (_f32(rgb[row, np.uint64(3 * column)]) - red) ** 2
                    + (_f32(rgb[row, np.uint64(3 * column + 1)]) - green) ** 2
                    + (_f32(rgb[row, np.uint64(3 * column + 2)]) - blue) ** 2
                )
                weight = _f32(down != 0 or across != 0) / (_f32(1) + scale * apart) ** 2
                inside += weight * _f32(mask[row, np.uint64(column)])
                insiders += _f32(mask[row, np.uint64(column)])
                total += weight
        # Means, not sums, or a finger would always be outvoted by the air around it.
        outsiders = _f32((2 * _VOTERS + 1) ** 2) - insiders
        odds[index] = (inside / (insiders + _f32(1)) + _FLOOR) / (
            (total - inside) / (outsiders + _f32(1)) + _FLOOR
        )


def voted(rgb: NDArray[np.uint8], mask: NDArray[np.bool_], is_open: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """`mask`, with each side grown into the open pixels that are clearly more like it than like their own."""
    colours = np.ascontiguousarray(rgb).reshape(len(rgb), -1)
    moving = dilated(mask) & ~mask
    for _ in range(_ROUNDS):
        pixels = np.flatnonzero(dilated(moving, _STRIDE) & is_open)
        odds = np.empty(len(pixels), np.float32)
        _vote(colours, mask.view(np.uint8), pixels, _ALIKE, odds)
        joins, leaves = np.zeros((2, *mask.shape), bool)
        joins.flat[pixels[odds > _CLEAR]], leaves.flat[pixels[odds < 1 / _CLEAR]] = True, True
        before = mask
        for _ in range(_STRIDE):  # a side only grows from where it is, which leaves no specks
            mask = (mask | (joins & dilated(mask))) & ~(leaves & dilated(~mask))
        moving = mask != before
    return mask


def matte_from_trimap(pyramid: Pyramid, marks: Constraints) -> Matte:
    """Closed-form matting of all that is not marked."""
    level = level_for(pyramid.whole, _TRIMAP_AREA)
    cells = at_level(pyramid.whole, level)
    guess = np.full(shape_of(cells), 0.5, np.float32)
    unknown = marks.impose(guess, level, cells)
    base = solve_alpha(pyramid[level], guess, unknown, 0, WITH_TRIMAP.epsilon, _TRIMAP_ITERATIONS)
    return Matte(pyramid, marks, WITH_TRIMAP, level, cells, WITH_TRIMAP.snapped(base))


def matte_from_mask(
    pyramid: Pyramid, marks: Constraints, level: int, cells: Window, mask: NDArray[np.bool_]
) -> Matte:
    """Decide a band along the outline of `mask`, which covers these cells of a level, pixel by pixel."""
    guess = mask.astype(np.float32)
    is_open = marks.impose(guess, level, cells)
    band, pull = near_outline(guess), np.full(guess.shape, _RINGS[0][1], np.float32)
    for width, strength in _RINGS:
        inner, band = band, dilated(band, width)
        pull[band & ~inner] = strength
    rgb = pyramid[level][cells]
    base = solve_alpha(rgb, guess, band & is_open, pull, WITH_MASK.epsilon, _MASK_ITERATIONS)
    return Matte(pyramid, marks, WITH_MASK, level, cells, WITH_MASK.snapped(base))
