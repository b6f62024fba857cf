"""A large TIFF and its mask as a source of tiles, read in windows that suit how it is stored."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acsfcm.core.errors import MAX_MEGAPIXELS
from acsfcm.core.image import Frame
from acsfcm.core.settings import Settings
from acsfcm.core.threads import map_threads, usable_cores
from acsfcm.core.windows import Window, blocks, origin_of, shape_of, shifted, whole_window
from acsfcm.io import tiles
from acsfcm.io.images.interpret import all_of
from acsfcm.io.images.tiled import TiledTiff, open_streamable
from acsfcm.io.masks.keep import kept_pixels, windowed_mask
from acsfcm.io.masks.stored import Grid, check_same_grid
from acsfcm.io.tiles import Tile, TileSource, TileTask
from acsfcm.jobs.inputs import reading_options

Shape = tuple[int, ...]

_TILE_UNIT = 16  # TIFF tiles are multiples of this
_STRIP_WINDOW_PIXELS = 1 << 22
_HALO_WINDOW_TILES = 4  # a halo decodes the chunks all around a window, so large windows waste less

_BYTES_IN_FLIGHT = 1 << 28
_BYTES_OF_A_BAND = 1 << 25
_WINDOW_COPIES = 2  # as decoded, and as interpreted

Keep = Callable[[Window], NDArray[np.bool_]]


@dataclass(frozen=True)
class StorageGrid:
    shape: Shape
    tile: Shape
    window: Shape
    """A whole number of tiles."""

    @classmethod
    def fitting(cls, shape: Shape, chunk: Shape, has_halo: bool) -> "StorageGrid":
        """For a picture stored in pieces of shape `chunk`, which should be decoded about once each."""
        tile = _tile_side(chunk[0], across=chunk[1]), _tile_side(chunk[1], across=chunk[0])
        least = _HALO_WINDOW_TILES if has_halo and max(chunk) <= _HALO_WINDOW_TILES * tiles.TILE else 1
        height, width = (
            side * max(-(-stored // side), least) for side, stored in zip(tile, chunk, strict=True)
        )
        return cls(shape, tile, (height, width))

    def windows(self) -> list[Window]:
        return blocks(self.shape, self.window)

    def tiles_in(self, window: Window) -> list[Window]:
        return [shifted(tile, origin_of(window)) for tile in blocks(shape_of(window), self.tile)]


def _tile_side(stored: int, across: int) -> int:
    side = tiles.TILE
    # A window on strips spans the picture, so the wider that is, the fewer rows it may have.
    while side > max(_TILE_UNIT, stored) and side * across > _STRIP_WINDOW_PIXELS:
        side //= 2
    return side // stored * stored if stored % _TILE_UNIT == 0 and stored <= side else side


class TiffSource(TileSource):
    """`chunk` is the shape of the pieces in which it is stored, and `keep` gives a window on its mask."""

    def __init__(
        self, tiff: TiledTiff, chunk: tuple[int, ...], keep: Keep | None, threads: int | None
    ) -> None:
        self._tiff, self.chunk, self._keep = tiff, chunk, keep
        like = tiff.described(tiff.window(*whole_window((1, 1))))
        super().__init__(like, Frame((0, 0), tiff.shape), 1, threads)

    def _bands(self, tasks: Sequence[TileTask]) -> list[list[TileTask]]:
        """Runs of tasks to read together, so that a strip is not decoded again for each tile along it."""
        bands: list[list[TileTask]] = []
        for task in tasks:
            rows, columns = task.window
            if bands and rows == bands[-1][0].window[0]:
                width = columns.stop - bands[-1][0].window[1].start
                band_bytes = width * (rows.stop - rows.start) * self.pixel_bytes
                if 0 < width <= self.chunk[1] and band_bytes <= _BYTES_OF_A_BAND:
                    bands[-1].append(task)
                    continue
            bands.append([task])
        return bands

    def run(self, tasks: Sequence[TileTask], halo: int = 0, pixel_bytes: int = 0) -> list[Any]:
        """On as many threads as memory allows."""

        def read_for(band: list[TileTask]) -> Window:
            (rows, first), (_, last) = band[0].window, band[-1].window
            return self.with_halo((rows, slice(first.start, last.stop)), halo)

        def run_band(band: list[TileTask]) -> list[Any]:
            read = read_for(band)
            picture = self._tiff.window(*read)
            if self._keep:
                picture = replace(picture, valid=all_of([picture.valid, self._keep(read)]))
            around = Tile.read(picture, read, self.frame, self.steps[0])
            return [task.work(replace(around, window=task.window).trimmed(halo)) for task in band]

        bands = self._bands(tasks)
        held = (_WINDOW_COPIES + len(self.steps[0])) * (self.pixel_bytes + bool(self._keep))
        each = max(held * math.prod(shape_of(read_for(band))) for band in bands)
        each += pixel_bytes * max(math.prod(shape_of(task.window)) for task in tasks)
        threads = min(self.threads or usable_cores(), max(_BYTES_IN_FLIGHT // each, 1))
        return [found for band in map_threads(run_band, bands, threads) for found in band]


@contextmanager
def open_tiff_source(path: Path, settings: Settings) -> Iterator[TiffSource]:
    with ExitStack() as files:
        tiff = files.enter_context(TiledTiff(path, **reading_options(settings)))
        grid, chunk, mask, keep = Grid.of_tiff(tiff), tiff.chunk_shape, settings.mask, None
        if isinstance(mask, str | os.PathLike) and (mask_tiff := open_streamable(mask)):
            files.enter_context(mask_tiff)
            check_same_grid(Grid.of_tiff(mask_tiff), f"the mask {mask}", grid, "the image")
            windows = StorageGrid.fitting(mask_tiff.shape, mask_tiff.chunk_shape, has_halo=False).windows()
            keep = windowed_mask(Path(mask), mask_tiff, windows)
            chunk = max(chunk, mask_tiff.chunk_shape, key=max)  # strips lead: tiles can be read in any shape
        if mask is not None and keep is None:
            keep = kept_pixels(mask, grid, max(settings.max_megapixels, MAX_MEGAPIXELS))[0].__getitem__
        yield TiffSource(tiff, chunk, keep, settings.threads)
