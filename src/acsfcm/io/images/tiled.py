"""Read a TIFF that is too large for memory, one window at a time."""

import os
import random
import threading
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from acsfcm.core.errors import AcsfcmError
from acsfcm.core.image import Image
from acsfcm.core.units import parse_pixel_size
from acsfcm.io.images.decoded import AlphaUse, ChannelAxis, Meaning, StoredPage, reading
from acsfcm.io.images.interpret import (
    all_of,
    checked_on,
    described,
    in_any_band,
    interpret,
    profile_notes,
    with_alpha_use,
)
from acsfcm.io.images.read import check_side_mask, format_of, is_tiff, open_file
from acsfcm.io.images.tiff import PageWindows, TiffReader
from acsfcm.io.images.tiff_metadata import LOSSY
from acsfcm.io.names import side_mask

# A compressed tile or strip is decoded whole, so its size bounds the memory of any window.
MAX_CHUNK_BYTES = 1 << 26
_PROBE_PIXELS = 1 << 16


class TiledTiff:
    """A tiled or striped TIFF, BigTIFF or pyramid, at full size. Close it, or use it in a `with`.

    The options are those of `read_image`. Opening reads only the header.

    Attributes
    ----------
    shape, chunk_shape
        Upright (height, width) of the picture, and of the pieces in which it is stored. Windows that
        are multiples of `chunk_shape` decode nothing twice.
    bands, dtype, is_color, white
        Those of every `Image` that `window` returns.
    pixel_bytes
        The memory that one of its pixels takes.
    streamable
        The file holds one picture, not a stack, in pieces of at most MAX_CHUNK_BYTES.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        channel_axis: ChannelAxis = "auto",
        alpha: AlphaUse = None,
        pixel_size: Any = None,
        white: float | None = None,
    ) -> None:
        self.path, self._spacing, self._white = Path(path), parse_pixel_size(pixel_size), white
        self._settling = threading.Lock()
        with reading(self.path), ExitStack() as cleanup:
            file = cleanup.enter_context(open_file(self.path))
            if format_of(file) != "TIFF":
                raise AcsfcmError("not a TIFF file")
            self._describe(TiffReader(file, channel_axis), alpha)
            self._side_mask = None
            if mask := side_mask(self.path):
                self._side_mask = cleanup.enter_context(TiledTiff(mask))
                check_side_mask(mask, self._side_mask.shape, self.shape)
            self._cleanup = cleanup.pop_all()

    def _describe(self, reader: TiffReader, alpha: AlphaUse) -> None:
        reader.check_complete()
        self._reader, first = reader, reader.first
        self._meaning = with_alpha_use(reader.meaning(first), reader.bands, alpha)
        self._planes: list[Any] = [PageWindows(page) for page in reader.pages_of_one_picture()]
        if reader.needs_gdal:
            from acsfcm.io.images.gdal import GdalWindows

            self._planes = [GdalWindows(self.path)]
        self._mask = None if reader.mask_page is None else PageWindows(reader.mask_page)

        self._blank = np.zeros((1, 1, reader.bands), first.dtype)
        sample = interpret(StoredPage(self._blank, self._meaning))
        self.bands, self.dtype = sample.bands, sample.pixels.dtype
        self.is_color, self.pixel_bytes = sample.is_color, sample.pixels.nbytes
        self._notes = reader.notes + profile_notes(StoredPage(self._blank, self._meaning))

        height, width = PageWindows(first).chunk_shape
        self.shape = reader.orientation.upright_shape(first.imagelength, first.imagewidth)
        self.chunk_shape = reader.orientation.upright_shape(height, width)
        self.is_lossy = first.compression in LOSSY
        self.streamable = bool(self._planes) and height * width * self._blank.nbytes <= MAX_CHUNK_BYTES

    @property
    def white(self) -> float | None:
        with reading(self.path):
            return interpret(StoredPage(self._blank, self._settled_meaning())).white or self._white

    def described(self, picture: Image) -> Image:
        """A picture that stands for the whole file, such as an overview, with what the header says."""
        picture = replace(picture, path=self.path, notes=self._notes + picture.notes)
        frame = StoredPage(self._blank, self._meaning)
        with reading(self.path):
            return described(picture, frame, self._reader.metadata, self._spacing)

    def window(self, rows: slice, columns: slice = slice(None)) -> Image:
        """The same as that crop of the whole picture. Safe to call from several threads at once."""
        frame = self.frame(rows, columns)
        with reading(self.path):
            picture = interpret(frame._replace(meaning=self._settled_meaning()))
        return replace(picture, white=picture.white or self._white)

    def frame(self, rows: slice, columns: slice) -> StoredPage:
        """A window's samples, as stored."""
        for span, length in zip((rows, columns), self.shape, strict=True):
            start, stop, step = span.indices(length)
            if step != 1 or start >= stop:
                raise IndexError(f"{span} is not a run of pixels within {length}")
        stored = self._reader.orientation.stored_window(rows, columns, self.shape)
        upright = self._reader.orientation.upright
        masks = [in_any_band(self._side_mask.frame(rows, columns).samples != 0)] if self._side_mask else []
        with reading(self.path):
            masks += [upright(self._mask.read(*stored)[..., 0] != 0)] if self._mask else []
            return StoredPage(upright(self._samples(*stored)), self._meaning, all_of(masks))

    def _samples(self, rows: slice, columns: slice) -> NDArray[Any]:
        if not self._planes:
            raise AcsfcmError("a stack cannot be read in windows")
        planes = [plane.read(rows, columns) for plane in self._planes]
        return planes[0] if len(planes) == 1 else np.concatenate(planes, axis=2)

    def _settled_meaning(self) -> Meaning:
        with self._settling:
            self._meaning = checked_on(self._meaning, self._scattered_blocks())
        return self._meaning

    def _scattered_blocks(self) -> Iterator[NDArray[Any]]:
        first = self._reader.first
        height, width = PageWindows(first).chunk_shape
        height *= max(1, _PROBE_PIXELS // (height * width))
        corners = list(product(range(0, first.imagelength, height), range(0, first.imagewidth, width)))
        random.Random(0).shuffle(corners)
        for top, left in corners:
            bottom, right = min(top + height, first.imagelength), min(left + width, first.imagewidth)
            yield self._samples(slice(top, bottom), slice(left, right))

    def close(self) -> None:
        self._cleanup.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def open_streamable(path: str | os.PathLike[str]) -> TiledTiff | None:
    """The open file if it can be streamed; None for any image that must be read whole."""
    if not is_tiff(Path(path)):
        return None
    tiff = TiledTiff(path)
    if tiff.streamable:
        return tiff
    tiff.close()
    return None
