"""Read a TIFF file whole: one page, or a stack."""

import math
import struct
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from tifffile import TiffFile, TiffFrame, TiffPage, TiffPageSeries

from acsfcm.errors import AcsfcmError
from acsfcm.io.formats.decoded import Decoded, Frame, check_samples
from acsfcm.io.formats.guard import logged_errors
from acsfcm.io.formats.tiff_tags import geotags_of, meaning_of, orientation_of

_BAND_AXES = "CS"
_UNDESCRIBED = ("generic", "uniform")  # tifffile's kinds of series for pages without metadata
_TRUNCATED = "the image is truncated or damaged"


class TiffReader:
    """Finds the full-size pages. Thumbnails and a pyramid's smaller levels are passed over."""

    def __init__(self, file: IO[bytes]) -> None:
        self.tiff = TiffFile(file)
        if not self.tiff.pages:
            raise AcsfcmError(_TRUNCATED)
        self.notes: tuple[str, ...] = ()
        self.series = self._described_series()
        self.mask_page: TiffPage | None = None
        self.pages = [self.series.keyframe] if self.series else self._plain_pages()
        self.first = self.pages[0]
        if 0 in self.first.shaped:
            raise AcsfcmError("there are no pixels")

        if self.series:
            sizes = zip(self.series.shape, _axes(self.series), strict=True)
            self.bands = math.prod(size for size, axis in sizes if axis in _BAND_AXES)
            self.pixels = self.series.size // self.bands
        else:
            self.bands = self.first.samplesperpixel
            self.pixels = len(self.pages) * self.first.imagelength * self.first.imagewidth
        check_samples(self.first.dtype, self.bands)

    def _described_series(self) -> TiffPageSeries | None:
        """The first image, if metadata (ImageJ, OME) arranges several planes into it."""
        series = self.tiff.series[0]
        plain = series.kind in _UNDESCRIBED or series.size == series.keyframe.size
        if plain and series.keyframe.imagedepth == 1:
            return None
        if len(self.tiff.series) > 1:
            self.notes = ("The file holds several images; only the first was used.",)
        return series

    def _plain_pages(self) -> list[TiffPage]:
        every = [page.aspage() for page in self.tiff.pages]
        pages = [page for page in every if not (page.is_reduced or page.is_mask)]
        if not pages:
            self.notes = ("Only the file's preview could be read; export the full picture as TIFF.",)
            return every[:1]
        if len(set(map(_layout, pages))) > 1:
            series = self.tiff.series[0]
            if series.kind in _UNDESCRIBED or not series.is_pyramidal:  # a slide's levels are no news
                self.notes = ("The pages differ in size or type; only the first was used.",)
            pages = pages[:1]
        if len(pages) == 1:
            masks = (page for page in every if page.is_mask and page.shape == pages[0].shaped[2:4])
            self.mask_page = next(masks, None)
        return pages

    def pages_of_one_picture(self) -> list[TiffPage | TiffFrame]:
        """The page, or the page of each channel, if the file is one picture; otherwise nothing."""
        if self.pixels != self.first.imagelength * self.first.imagewidth:
            return []
        pages = self._data_pages()
        return pages if len(pages) * self.first.samplesperpixel == self.bands else []

    def _data_pages(self) -> list[TiffPage | TiffFrame]:
        pages = list(self.series or self.pages)
        if None in pages:
            raise AcsfcmError("some of the stack's planes are missing")
        return [page for page in pages if page is not None]

    def check_complete(self) -> None:
        """tifffile carries on without lost pages and tags, and JPEG fills in a segment that is cut short."""
        file = self.tiff.filehandle
        file.seek(self.tiff.pages.next_page_offset or 0)
        (next_page,) = struct.unpack(self.tiff.tiff.offsetformat, file.read(self.tiff.tiff.offsetsize))
        lost_tags = any("invalid value offset" in message for message in logged_errors())
        # A series stored in one run is read at once, and that read checks its own length.
        in_one_run = self.series is not None and self.series.dataoffset is not None
        pages = [self.first] if in_one_run else self._data_pages()
        if self.mask_page is not None:
            pages.append(self.mask_page)
        if next_page + 2 > file.size or lost_tags or not all(map(_has_all_segments, pages)):
            raise AcsfcmError(_TRUNCATED)

    def decode(self, threads: int | None) -> Decoded:
        self.check_complete()
        if self.series:
            stack = _as_pages(self.series.asarray(maxworkers=threads), _axes(self.series))
            stored = [(self.first, samples) for samples in stack]
        else:
            stored = [
                (page, bands_last(page.asarray(squeeze=False, maxworkers=threads))) for page in self.pages
            ]
        upright = orientation_of(self.first).upright
        valid = None if self.mask_page is None else upright(self.mask_page.asarray(maxworkers=threads) != 0)
        frames = [Frame(upright(samples), meaning_of(page, self.bands), valid) for page, samples in stored]
        return Decoded(frames, self.notes, geotags_of(self.first))


def bands_last(samples: NDArray[Any]) -> NDArray[Any]:
    """(height, width, bands) from tifffile's (planes, depth, height, width, interleaved samples)."""
    return samples[0, 0] if len(samples) == 1 else np.moveaxis(samples[:, 0, :, :, 0], 0, -1)


def _has_all_segments(page: TiffPage | TiffFrame) -> bool:
    layout = page.keyframe
    if layout is None or len(page.dataoffsets) < math.prod(layout.chunked):
        return False
    counts = [layout.nbytes] if layout.is_contiguous else page.databytecounts
    return max(map(sum, zip(page.dataoffsets, counts, strict=False))) <= page.parent.filehandle.size


def _layout(page: TiffPage) -> tuple[Any, ...]:
    return page.shaped, page.dtype, page.bitspersample, page.photometric, page.extrasamples


def _axes(series: TiffPageSeries) -> str:
    # tifffile.imwrite stores a (height, width, 5) array as many pages, five pixels wide.
    if series.kind == "shaped" and series.axes == "QYX":
        *others, last = series.shape
        if last <= 16 and 2 * last <= min(others):
            return "YXS"
    return series.axes


def _as_pages(array: NDArray[Any], axes: str) -> NDArray[Any]:
    """(pages, height, width, bands): channels become bands, and depth and time become pages."""
    plane = [axes.index("Y"), axes.index("X")]
    bands = [position for position, axis in enumerate(axes) if axis in _BAND_AXES]
    pages = [position for position in range(array.ndim) if position not in plane + bands]
    height, width = (array.shape[position] for position in plane)
    count = math.prod(array.shape[position] for position in pages)
    return array.transpose(pages + plane + bands).reshape(count, height, width, -1)
