"""Read a TIFF that is too large for memory, one window at a time."""

import os
from contextlib import ExitStack
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from acsfcm.errors import AcsfcmError
from acsfcm.image import Image
from acsfcm.io.formats.decoded import Frame
from acsfcm.io.formats.detect import format_of, open_file
from acsfcm.io.formats.guard import reading
from acsfcm.io.formats.interpret import interpret, profile_notes
from acsfcm.io.formats.tiff import TiffReader
from acsfcm.io.formats.tiff_tags import geotags_of, meaning_of, orientation_of
from acsfcm.io.formats.tiff_window import PageWindows
from acsfcm.io.read import kept_pixels

# A compressed tile or strip is decoded whole, so its size bounds the memory of any window.
MAX_CHUNK_BYTES = 1 << 26


class TiledTiff:
    """A tiled or striped TIFF, BigTIFF or pyramid, at full size. Close it, or use it in a `with`.

    Attributes
    ----------
    shape, chunk_shape
        Upright (height, width) of the picture, and of the pieces in which it is stored. Windows that
        are multiples of `chunk_shape` decode nothing twice.
    bands, dtype, is_color, white
        Those of every `Image` that `window` returns.
    pixel_bytes
        The memory that one of its pixels takes.
    geotags, notes
        As in `Image`.
    streamable
        The file holds one picture, not a stack, in pieces of at most MAX_CHUNK_BYTES.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        with reading(self.path), ExitStack() as cleanup:
            file = cleanup.enter_context(open_file(self.path))
            if format_of(file) != "TIFF":
                raise AcsfcmError("not a TIFF file")
            self._describe(TiffReader(file))
            self._cleanup = cleanup.pop_all()

    def _describe(self, reader: TiffReader) -> None:
        reader.check_complete()
        first = reader.first
        self._orientation = orientation_of(first)
        self._meaning = meaning_of(first, reader.bands)
        self._planes = [PageWindows(page) for page in reader.pages_of_one_picture()]
        self._mask = None if reader.mask_page is None else PageWindows(reader.mask_page)

        blank = Frame(np.zeros((1, 1, reader.bands), first.dtype), self._meaning)
        sample = interpret(blank)
        self.bands, self.dtype = sample.bands, sample.pixels.dtype
        self.is_color, self.white, self.pixel_bytes = sample.is_color, sample.white, sample.pixels.nbytes
        self.geotags = geotags_of(first)
        self.notes = reader.notes + profile_notes(blank)

        height, width = PageWindows(first).chunk_shape
        self.shape = self._orientation.upright_shape(first.imagelength, first.imagewidth)
        self.chunk_shape = self._orientation.upright_shape(height, width)
        self.streamable = bool(self._planes) and height * width * blank.samples.nbytes <= MAX_CHUNK_BYTES

    def window(self, rows: slice, columns: slice = slice(None)) -> Image:
        """The same as that crop of the whole picture. Safe to call from several threads at once."""
        frame = self._frame(rows, columns)
        with reading(self.path):
            return interpret(frame)

    def kept(self, rows: slice, columns: slice) -> NDArray[np.bool_]:
        """The pixels of a window that this file keeps when it is used as a mask."""
        frame = self._frame(rows, columns)
        with reading(self.path):
            return kept_pixels(frame)

    def _frame(self, rows: slice, columns: slice) -> Frame:
        for span, length in zip((rows, columns), self.shape, strict=True):
            start, stop, step = span.indices(length)
            if step != 1 or start >= stop:
                raise IndexError(f"{span} is not a run of pixels within {length}")
        stored = self._orientation.stored_window(rows, columns, self.shape)
        upright = self._orientation.upright
        with reading(self.path):
            if not self._planes:
                raise AcsfcmError("a stack cannot be read in windows")
            planes = [plane.read(*stored) for plane in self._planes]
            samples = planes[0] if len(planes) == 1 else np.concatenate(planes, axis=2)
            valid = None if self._mask is None else upright(self._mask.read(*stored)[..., 0] != 0)
            return Frame(upright(samples), self._meaning, valid)

    def close(self) -> None:
        self._cleanup.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def open_streamable(path: str | os.PathLike[str]) -> TiledTiff | None:
    """The open file if it can be streamed; None for any image that must be read whole."""
    with reading(os.fspath(path)), open_file(Path(path)) as file:
        if format_of(file) != "TIFF":
            return None
    tiff = TiledTiff(path)
    if tiff.streamable:
        return tiff
    tiff.close()
    return None
