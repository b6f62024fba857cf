"""A large TIFF and its mask, read window by window on threads."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from acsfcm.evaluation.grid import Grid as PixelGrid
from acsfcm.evaluation.grid import check_same_grid
from acsfcm.evaluation.keep import kept_pixels, windowed_mask
from acsfcm.features.frame import Frame
from acsfcm.features.shading import ShadingField
from acsfcm.image import Image, Window
from acsfcm.io.formats.interpret import all_of
from acsfcm.io.tiled import TiledTiff, open_streamable
from acsfcm.jobs.inputs import reading_options
from acsfcm.jobs.streamed.grid import Grid
from acsfcm.jobs.streamed.tile import halo_for
from acsfcm.limits import MAX_MEGAPIXELS
from acsfcm.methods.model import Model
from acsfcm.methods.sampler import Request, Sampler
from acsfcm.methods.shading import find_shading, wants_evening
from acsfcm.settings import Settings
from acsfcm.threads import map_threads, usable_cores

T = TypeVar("T")
R = TypeVar("R")

SAMPLED_WINDOWS = 512
_BYTES_IN_FLIGHT = 1 << 28
_WINDOW_COPIES = 2  # as decoded, and as interpreted


@dataclass(frozen=True)
class Scan:
    tiff: TiledTiff
    settings: Settings
    grid: Grid
    kept: Callable[[Window], NDArray[np.bool_]] | None
    """Gives a window on the user's mask."""
    shading: ShadingField | None = None

    def read(self, window: Window, halo: int = 0) -> tuple[Image, Frame]:
        rows, columns = (
            slice(max(span.start - halo, 0), min(span.stop + halo, length))
            for span, length in zip(window, self.tiff.shape, strict=True)
        )
        picture = self.tiff.window(rows, columns)
        if self.kept:
            picture = replace(picture, valid=all_of([picture.valid, self.kept((rows, columns))]))
        return picture, Frame((rows.start, columns.start), self.tiff.shape)

    def evened(self, picture: Image, frame: Frame) -> Image | None:
        return self.shading.evened(picture, frame) if self.shading else None

    def with_shading(self, model: Model | None) -> "Scan":
        """The scan in even light, if the settings or the model ask for that."""
        if not wants_evening(self.settings, model):
            return self
        corner, frame = self.read((slice(0, 1), slice(0, 1)))
        return replace(self, shading=find_shading(self.sampler(), corner, frame, model, 8 * SAMPLED_WINDOWS))

    def map(self, work: Callable[[T], R], items: Sequence[T], tile_pixel_bytes: int = 0) -> list[R]:
        """Run `work`, which holds one window and one tile's results, on as many threads as memory allows."""
        (height, width), (tile_height, tile_width) = self.grid.window, self.grid.tile
        each = (
            height * width * (_WINDOW_COPIES + bool(self.shading)) * (self.tiff.pixel_bytes + bool(self.kept))
        )
        each += tile_height * tile_width * tile_pixel_bytes
        affordable = max(_BYTES_IN_FLIGHT // each, 1)
        return map_threads(work, items, min(self.settings.threads or usable_cores(), affordable))

    def sampler(self) -> Sampler:
        windows = self.grid.windows()

        def sample(request: Request) -> list[Any]:
            picture, frame = self.read(windows[request.tile])
            return request.draw(self.evened(picture, frame) or picture, frame, request.budget)

        return Sampler(len(windows), lambda requests: self.map(sample, requests), self.tiff.bands)


@contextmanager
def open_scan(path: Path, settings: Settings, model: Model | None = None) -> Iterator[Scan]:
    with ExitStack() as files:
        tiff = files.enter_context(TiledTiff(path, **reading_options(settings)))
        chunk, mask = tiff.chunk_shape, settings.mask
        grid, kept = PixelGrid.of_tiff(tiff), None
        if isinstance(mask, str | os.PathLike) and (mask_tiff := open_streamable(mask)):
            files.enter_context(mask_tiff)
            check_same_grid(PixelGrid.of_tiff(mask_tiff), f"the mask {mask}", grid, "the image")
            windows = Grid.fitting(mask_tiff.shape, mask_tiff.chunk_shape, has_halo=False).windows()
            kept = windowed_mask(Path(mask), mask_tiff, windows)
            chunk = max(chunk, mask_tiff.chunk_shape, key=max)  # strips lead: tiles can be read in any shape
        if mask is not None and kept is None:
            kept = kept_pixels(mask, grid, max(settings.max_megapixels, MAX_MEGAPIXELS))[0].__getitem__
        yield Scan(tiff, settings, Grid.fitting(tiff.shape, chunk, halo_for(settings, model) > 0), kept)
