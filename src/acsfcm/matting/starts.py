"""What a matte starts from: a trimap, or a mask."""

import numpy as np
from numpy.typing import NDArray

from acsfcm.core.windows import Window, shape_of
from acsfcm.matting.closed_form import WITH_MASK, WITH_TRIMAP, solve_alpha
from acsfcm.matting.constraints import Constraints
from acsfcm.matting.matte import Matte
from acsfcm.matting.pyramid import Pyramid, at_level, level_for
from acsfcm.matting.upsampling import dilated, near_outline

_TRIMAP_AREA = 80_000  # small enough for alpha to cross the widest band in the iterations allowed
_TRIMAP_ITERATIONS = 80
_MASK_ITERATIONS = 20
# From the outline outwards: each ring's width, and how strongly it is drawn to the mask.
_RINGS = ((1, 0.07), (2, 0.15), (3, 0.6))
MASK_MARGIN = 1 + sum(width for width, _ in _RINGS)
"""How far, in cells, alpha can reach beyond the mask."""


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
