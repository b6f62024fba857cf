"""Uneven light, or a scanner's bias field: a smooth gain that multiplies every band alike."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acsfcm.core.image import Frame, Image
from acsfcm.core.jit import ConstU8x2, F32x1, F32x2, U8x2, exact_kernel
from acsfcm.core.threads import map_threads
from acsfcm.core.windows import spans

_BLOCK_PIXELS = 1 << 19


@exact_kernel
def _scale_bytes(values: ConstU8x2, above: F32x1, below: F32x1, shares: F32x1, out: U8x2) -> None:
    """Multiply each row by gains that lie its share of the way from `above` to `below`."""
    for row in range(len(values)):
        source, target, share = values[row], out[row], shares[row]
        for i in range(len(source)):
            gain = above[i] + share * (below[i] - above[i])
            target[i] = np.int32(min(np.float32(source[i]) * gain + np.float32(0.5), np.float32(255)))


def _between_cells(first: int, count: int, length: int, cells: int) -> tuple[NDArray[np.intp], F32x1]:
    """For pixels along an axis: the cell centre before each, and its share of the way to the next."""
    place = (np.arange(first, first + count) + 0.5) * (cells / length) - 0.5
    before = np.floor(place).astype(np.intp).clip(0, cells - 2)
    return before, (place - before).astype(np.float32)


def cells_of(places: NDArray[Any], grid: tuple[int, ...]) -> NDArray[np.intp]:
    """The flat index of the grid's cell under each of (axes, count) places, which run from 0 to 1."""
    return np.ravel_multi_index(tuple((places * np.array(grid)[:, None]).astype(np.intp)), grid, mode="clip")


@dataclass(frozen=True, eq=False)
class ShadingField:
    gains: NDArray[np.float32]
    """What evens the light, at the centres of a grid of cells over the whole image; two or more a side."""

    def at(self, places: NDArray[np.float32]) -> NDArray[np.float32]:
        """The gain of the cell under each of (axes, count) places, which run from 0 to 1."""
        return self.gains.ravel()[cells_of(places, self.gains.shape)]

    def evened(self, image: Image, frame: Frame, threads: int | None = 1) -> Image:
        """The page, tile or volume as it would be in even light, in its own number type."""
        if (self.gains == 1).all():
            return image
        gains, pixels = self.gains, np.empty_like(image.pixels)
        axes = list(map(_between_cells, frame.origin, image.shape, frame.shape, gains.shape))
        before, shares = axes[-1]
        gains = (gains[..., before] + shares * (gains[..., before + 1] - gains[..., before])).repeat(
            image.bands, -1
        )
        if not image.is_stack:
            _scale_page(image.pixels, gains, *axes[0], pixels, threads)
            return replace(image, pixels=pixels)
        for page, (cell, share) in enumerate(zip(*axes[0], strict=True)):
            lines = gains[cell] + share * (gains[cell + 1] - gains[cell])
            _scale_page(image.pixels[page], lines, *axes[1], pixels[page], 1)
        return replace(image, pixels=pixels)


def _scale_page(
    page: NDArray[Any],
    lines: F32x2,
    before: NDArray[np.intp],
    shares: F32x1,
    out: NDArray[Any],
    threads: int | None,
) -> None:
    """`lines` has the gains along each row of cells, for every value of a row of the page."""
    values, target = page.reshape(len(page), -1), out.reshape(len(page), -1)
    lines = np.ascontiguousarray(lines)

    def scale(rows: slice) -> None:
        cells = before[rows]
        for cell in np.unique(cells):
            run = slice(*(rows.start + np.searchsorted(cells, [cell, cell + 1])))
            if page.dtype == np.uint8:
                _scale_bytes(values[run], lines[cell], lines[cell + 1], shares[run], target[run])
                continue
            scaled = values[run] * (lines[cell] + shares[run, None] * (lines[cell + 1] - lines[cell]))
            if page.dtype.kind != "u":  # a negative value is no light, and a gain would make it an outlier
                np.copyto(scaled, values[run], where=values[run] < 0)
            if page.dtype.kind != "f":
                scaled = scaled.round().clip(np.iinfo(page.dtype).min, np.iinfo(page.dtype).max)
            target[run] = scaled

    map_threads(scale, spans(len(page), math.ceil(_BLOCK_PIXELS / page.shape[1])), threads)
