"""Move the outline of a mask onto the picture's own, by a vote of the like-coloured pixels nearby.

The vote is like a step of a dense conditional random field (Krähenbühl and Koltun, NIPS 2011), taken only
near the outline. It wins back a fingertip that was too thin to get a superpixel of its own.
"""

import numpy as np
from numpy.typing import NDArray

from acsfcm.jit import ConstU8x2, F32x1, I64x1, kernel
from acsfcm.matting.upsampling import dilated

_VOTERS = 4  # on each side of a pixel
_SPACING = 3
_ROUNDS, _STRIDE = 4, 3  # the outline moves so many times, by up to so many pixels
_ALIKE = 25  # colours are alike within about so many 8-bit levels
_CLEAR = 3.5  # the odds at which a pixel changes sides
_FLOOR = 0.02  # a likeness below this is no evidence
_f32 = np.float32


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
