"""A matte: started from a trimap or a mask, solved at a working size, and carried to full size in tiles.

Each finer level solves again near the outline alone, as Levin, Lischinski and Weiss do, so the work grows
with the soft pixels and not with the picture. Tiles lie on a fixed grid, so neither threads nor the order of
requests change a pixel.
"""

from functools import reduce

import numpy as np
import PIL.Image
from numpy.typing import NDArray

from acsfcm.core.grids import dilated
from acsfcm.core.threads import map_threads
from acsfcm.core.windows import Window, blocks, overlap, shape_of, widened, within
from acsfcm.matting.closed_form import WITH_MASK, WITH_TRIMAP, Plane, Tuning, solve_alpha
from acsfcm.matting.pyramid import UNKNOWN, Constraints, Pyramid, at_full_size, at_level, level_for
from acsfcm.matting.upsampling import enlarged, near_outline, upsample_alpha

_TILE = 512
_HALO = 12  # pixels of each level that a tile is solved with

_TRIMAP_AREA = 80_000  # small enough for alpha to cross the widest band in the iterations allowed
_TRIMAP_ITERATIONS = 80
_MASK_ITERATIONS = 20
# From the outline outwards: each ring's width, and how strongly it is drawn to the mask.
_RINGS = ((1, 0.07), (2, 0.15), (3, 0.6))
MASK_MARGIN = 1 + sum(width for width, _ in _RINGS)
"""How far, in cells, alpha can reach beyond the mask."""


def as_bytes(alpha: Plane) -> NDArray[np.uint8]:
    return (alpha * 255 + 0.5).astype(np.uint8)


class Matte:
    """`base` is alpha at a `level` of the pyramid, over its window `cells`. All else is clear."""

    def __init__(
        self, pyramid: Pyramid, marks: Constraints, tuning: Tuning, level: int, cells: Window, base: Plane
    ) -> None:
        self.pyramid, self._marks, self._tuning, self._level, self._base = pyramid, marks, tuning, level, base
        self.extent = overlap(at_full_size(cells, level), pyramid.whole)
        """The full-size window outside which alpha is 0."""
        self._tiles: dict[tuple[int, int], NDArray[np.uint8]] = {}

    @property
    def is_empty(self) -> bool:
        return not self._base.any()

    def _finer(self, alpha: Plane, level: int, coarse: Window, fine: Window) -> Plane:
        """From a window of the level above to the window `fine` of `level`, which it must cover."""
        covered = overlap(at_full_size(coarse, 1), at_level(self.extent, level))
        kept, tuning = within(fine, covered), self._tuning
        # A marked cell may hold unmarked pixels, which are only now decided.
        unknown = near_outline(alpha) | (self._marks.at(level + 1, coarse) != UNKNOWN)
        unknown = enlarged(unknown, 2, shape_of(covered))[kept]
        pictures = self.pyramid[level + 1][coarse], self.pyramid[level][covered]
        alpha = upsample_alpha(alpha, *pictures, 2, tuning.line_epsilon)[kept]
        unknown &= self._marks.impose(alpha, level, fine)
        rgb = self.pyramid[level][fine]
        return tuning.snapped(
            solve_alpha(rgb, alpha, unknown, tuning.pull, tuning.epsilon, tuning.iterations)
        )

    def _solve_tile(self, tile: Window) -> NDArray[np.uint8]:
        def surroundings(level: int) -> Window:
            return widened(at_level(tile, level), _HALO, at_level(self.extent, level))

        alpha = self._base[within(surroundings(self._level), at_level(self.extent, self._level))]
        if not alpha.any() or (alpha == 1).all():
            plain = np.full(shape_of(tile), alpha[0, 0], np.uint8)
            self._marks.impose(plain, 0, tile)
            return plain * np.uint8(255)
        for level in reversed(range(self._level)):
            alpha = self._finer(alpha, level, surroundings(level + 1), surroundings(level))
        return as_bytes(alpha[within(tile, surroundings(0))])

    def tiles(self) -> list[Window]:
        """A grid over the whole picture, whose windows threads can ask for with no work repeated."""
        return blocks(shape_of(self.pyramid.whole), (_TILE, _TILE))

    def alpha(self, window: Window | None = None, threads: int | None = 1) -> NDArray[np.uint8]:
        """Opacity from 0 to 255 at full size, of a window or of the whole picture."""
        wanted = window or self.pyramid.whole
        out = np.zeros(shape_of(wanted), np.uint8)

        def fill(tile: Window) -> None:
            corner, part = (tile[0].start, tile[1].start), overlap(tile, wanted)
            if corner not in self._tiles:
                self._tiles[corner] = self._solve_tile(tile)
            out[within(part, wanted)] = self._tiles[corner][within(part, tile)]

        tiles = [overlap(tile, self.extent) for tile in self.tiles()]
        map_threads(fill, [tile for tile in tiles if all(shape_of(overlap(tile, wanted)))], threads)
        return out

    def preview(self, level: int) -> NDArray[np.uint8]:
        """Opacity of the whole picture at a level of the pyramid, quickly: nothing more is solved."""
        cells, own = at_level(self.extent, level), at_level(self.extent, self._level)
        if level < self._level:
            pictures = self.pyramid[self._level][own], self.pyramid[level][cells]
            alpha = upsample_alpha(self._base, *pictures, 1 << self._level - level, self._tuning.line_epsilon)
            alpha = self._tuning.snapped(alpha)
        else:
            aligned = at_full_size(cells, level - self._level)
            aligned = overlap(aligned, at_level(self.pyramid.whole, self._level))
            alpha = np.zeros(shape_of(aligned), np.float32)
            alpha[within(own, aligned)] = self._base
            alpha = np.array(PIL.Image.fromarray(alpha).reduce(1 << level - self._level))
        self._marks.impose(alpha, level, cells)
        out = np.zeros(shape_of(at_level(self.pyramid.whole, level)), np.uint8)
        out[cells] = as_bytes(alpha)
        return out


class Mattes(list[Matte]):
    """Several things in one picture. Where two meet, each covers part of a pixel, so their opacities add."""

    def alpha(self, window: Window) -> NDArray[np.uint8]:
        return reduce(_added, (matte.alpha(window) for matte in self))

    def preview(self, level: int) -> NDArray[np.uint8]:
        return reduce(_added, (matte.preview(level) for matte in self))


def _added(one: NDArray[np.uint8], other: NDArray[np.uint8]) -> NDArray[np.uint8]:
    return one + np.minimum(other, 255 - one)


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
