"""Read a TIFF file: find which pages are the picture, and decode them whole or by windows."""

import math
import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import IO, Any, NamedTuple
from xml.etree.ElementTree import ParseError

import numpy as np
from numpy.typing import NDArray
from tifffile import COMPRESSION, TiffFile, TiffFrame, TiffPage, TiffPageSeries

from acsfcm.core.errors import MAX_BANDS, AcsfcmError, UsageError
from acsfcm.core.units import stated_spacing
from acsfcm.core.windows import overlap, shifted, whole_window, within
from acsfcm.io.images import tiff_metadata
from acsfcm.io.images.decoded import (
    ChannelAxis,
    Decoded,
    Meaning,
    Metadata,
    StoredPage,
    check_samples,
    logged_errors,
    stated_dpi,
)
from acsfcm.io.images.orientation import ORIENTATION_TAG, Orientation
from acsfcm.io.images.tiff_metadata import Ome, imagej_calibration, imagej_metadata
from acsfcm.io.names import side_files

_READ_BYTES = 1 << 22

Piece = tuple[int, int, int, NDArray[Any]]
"""Plane, top, left, and (rows, columns, interleaved samples)."""

BAND_AXES = "CS"
_UNDESCRIBED = ("generic", "uniform")  # tifffile's kinds of series for pages without metadata

_TRUNCATED = "the image is truncated or damaged"
# tifffile would follow these formats' own indexes into other files.
_ONE_FILE: dict[str, Any] = {"is_mmstack": False, "is_ndtiff": False}


class PageWindows:
    """Windows in the page's stored orientation. `read` may be called from several threads."""

    def __init__(self, page: TiffPage | TiffFrame) -> None:
        assert page.keyframe is not None
        self._page = page
        self._layout = layout = page.keyframe
        self._file = page.parent.filehandle
        self._file.set_lock(True)
        # Both may read from the file on first use, so that must happen before threads share it.
        self._decode = layout.decode
        self._tables = page.jpegtables

        self._planes, _, _, width, self._interleaved = layout.shaped
        self._by_row = _has_plain_rows(layout)
        self.chunk_shape = (layout.tilelength, layout.tilewidth)
        if self._by_row:
            self._row_bytes = math.ceil(width * self._interleaved * layout.bitspersample / 8)
            self.chunk_shape = (1, width)
        elif not layout.is_tiled:
            self.chunk_shape = (layout.rowsperstrip, width)

    def read(self, rows: slice, columns: slice) -> NDArray[Any]:
        """(height, width, bands) for slices whose start and stop lie within the page."""
        height, width = rows.stop - rows.start, columns.stop - columns.start
        window = np.empty((self._planes, 1, height, width, self._interleaved), self._layout.dtype)
        pieces = self._plain_rows(rows) if self._by_row else self._segments(rows, columns)
        for plane, top, left, piece in pieces:
            place = shifted(whole_window(piece.shape[:2]), (top, left))
            shared = overlap(place, (rows, columns))
            window[plane, 0][within(shared, (rows, columns))] = piece[within(shared, place)]
        return bands_last(window)

    def _segments(self, rows: slice, columns: slice) -> Iterator[Piece]:
        page, layout = self._page, self._layout
        length, width = self.chunk_shape
        down, across = math.ceil(layout.imagelength / length), math.ceil(layout.imagewidth / width)
        touched = product(range(self._planes), _touched(rows, length), _touched(columns, width))
        indices = [(plane * down + row) * across + column for plane, row, column in touched]
        offsets, counts = [page.dataoffsets[i] for i in indices], [page.databytecounts[i] for i in indices]
        for data, index in self._file.read_segments(offsets, counts, indices, buffersize=_READ_BYTES):
            segment, (plane, _, top, left, _), shape = self._decode(
                data, index, jpegtables=self._tables, jpegheader=layout.jpegheader
            )
            if segment is None:  # sparse files leave out segments that hold no data
                segment = np.broadcast_to(layout.nodata, shape)
            yield plane, top, left, segment[0]

    def _plain_rows(self, rows: slice) -> Iterator[Piece]:
        """Uncompressed rows can be read one by one, however long their strip is."""
        length = self._layout.rowsperstrip
        down = math.ceil(self._layout.imagelength / length)
        step = max(1, _READ_BYTES // self._row_bytes)
        for plane, strip in product(range(self._planes), _touched(rows, length)):
            offset = self._page.dataoffsets[plane * down + strip]
            stop = min(rows.stop, (strip + 1) * length)
            for top in range(max(rows.start, strip * length), stop, step):
                count = min(step, stop - top)
                with self._file.lock:
                    self._file.seek(offset + (top - strip * length) * self._row_bytes)
                    data = self._file.read(count * self._row_bytes)
                yield plane, top, 0, self._unpack(data).reshape(count, *self._layout.shaped[3:])

    def _unpack(self, data: bytes) -> NDArray[Any]:
        layout = self._layout
        assert layout.dtype is not None
        stored = np.dtype(layout.parent.byteorder + layout.dtype.char)
        if layout.bitspersample == 8 * stored.itemsize:
            return np.frombuffer(data, stored)
        import imagecodecs

        row_samples = layout.imagewidth * self._interleaved
        return imagecodecs.packints_decode(data, stored, layout.bitspersample, runlen=row_samples)


def _has_plain_rows(page: TiffPage) -> bool:
    if page.is_tiled or page.compression != COMPRESSION.NONE or page.is_subsampled or page.dtype is None:
        return False
    simple = page.bitspersample in (8 * page.dtype.itemsize, *range(1, 16))
    return simple and page.predictor == 1 and page.fillorder == 1 and all(page.dataoffsets)


def _touched(span: slice, size: int) -> range:
    return range(span.start // size, math.ceil(span.stop / size))


class Choice(NamedTuple):
    series: TiffPageSeries
    image: int
    """Its place among the images that the file's metadata describes."""
    pages: list[TiffPage] | None = None
    """Pages that no metadata arranges, each of which has tags of its own."""
    mask_page: TiffPage | None = None
    note: str | None = None
    """Says what was passed over."""


def _area(page: TiffPage) -> int:
    return page.imagelength * page.imagewidth


def _without_previews(pages: list[TiffPage]) -> list[int]:
    """The places of the pages that are at least half as large as the largest."""
    largest = max(map(_area, pages))
    return [index for index, page in enumerate(pages) if 2 * _area(page) >= largest]


def choose_pages(tiff: TiffFile) -> Choice:
    """The first full-size image. Previews and a pyramid's smaller levels are passed over."""
    index = _without_previews([series.keyframe for series in tiff.series])[0]
    series = tiff.series[index]
    is_one_page = series.size == series.keyframe.size and series.kind != "ome"
    if (series.kind in _UNDESCRIBED or is_one_page) and series.keyframe.imagedepth == 1:
        is_slide = series.kind not in _UNDESCRIBED and series.is_pyramidal
        return _plain_pages(tiff, is_slide)
    note = "The file holds several images; only the first at full size was used."
    return Choice(series, index, note=note if len(tiff.series) > 1 else None)


def _plain_pages(tiff: TiffFile, is_slide: bool) -> Choice:
    every = [page.aspage() for page in tiff.pages]
    every += [page.aspage() for page in every[0].pages or ()]  # a preview may keep the picture below it
    unmarked = [page for page in every if not (page.is_reduced or page.is_mask)]
    pages = [unmarked[index] for index in _without_previews(unmarked)] if unmarked else every[:1]
    if len(set(map(_layout, pages))) > 1:
        pages = pages[:1]
    first, note = pages[0], None
    if not unmarked:
        note = "Only the file's preview could be read; export the full picture as TIFF."
    elif len(pages) < len(unmarked) and not is_slide:  # a slide's levels are no news
        note = "The pages differ in size or type; only the first at full size was used."
        note = note if len(pages) == 1 else "Pages that are smaller than the stack's were passed over."
    masks = (page for page in every if page.is_mask and page.shape == first.shaped[2:4])
    shape, axes = ((len(pages), *first.shape), "I" + first.axes)
    series = TiffPageSeries(pages, shape, first.dtype, axes, parent=tiff, kind="generic")
    return Choice(series, 0, pages, next(masks, None) if len(pages) == 1 else None, note)


def _layout(page: TiffPage) -> tuple[Any, ...]:
    return page.shaped, page.dtype, page.bitspersample, page.photometric, page.extrasamples


def axes_of(series: TiffPageSeries, channel_axis: ChannelAxis) -> str:
    """tifffile's letters for the axes of `series.shape`, after `--channel-axis`."""
    axes, shape = series.axes, series.shape
    if channel_axis in (None, "none") and axes.endswith("S"):
        return axes  # nobody wants a photo's three colours as the width of its pages
    if channel_axis == "auto":
        # tifffile.imwrite stores a (height, width, 40) array as many pages, 40 pixels wide.
        if series.kind != "shaped" or not axes.endswith("QYX") or not _bands_may_come_last(*shape[-3:]):
            return axes
        if shape[-1] > 16 or 2 * shape[-1] > min(shape[-3:-1]):
            raise AcsfcmError(
                f"the file does not say whether shape {shape} ends with {shape[-1]} bands or is a stack of "
                "pages. Pass --channel-axis -1 for bands, or --channel-axis none for a stack"
            )
        channel_axis = -1
    letters = ["Q" if axis in BAND_AXES + "YX" else axis for axis in axes]
    spatial = list(range(len(axes)))
    if isinstance(channel_axis, int):
        if len(axes) < 3 or not -len(axes) <= channel_axis < len(axes):
            raise UsageError(f"--channel-axis {channel_axis} cannot be the bands of shape {shape}")
        letters[spatial.pop(channel_axis)] = "S" if axes[channel_axis] == "S" else "C"
    letters[spatial[-2]], letters[spatial[-1]] = "Y", "X"
    return "".join(letters)


def _bands_may_come_last(first: int, middle: int, last: int) -> bool:
    """If the last axis is much the shortest, or the other two make a squarer picture than the pages are."""
    shortest, longest = sorted((first, middle))
    is_squarer = middle / last > 1.1 * longest / shortest
    is_short = 2 * last <= shortest or (last < shortest and is_squarer)
    return last <= MAX_BANDS and (is_short or first == middle != last)


def size_along(letters: str, shape: tuple[int, ...], axes: str) -> int:
    return math.prod(size for size, axis in zip(shape, axes, strict=True) if axis in letters)


def as_pages(array: NDArray[Any], axes: str) -> NDArray[Any]:
    """(pages, height, width, bands): channels become bands, and a volume's slices consecutive pages."""
    ranks = {"Z": 1, "Y": 2, "X": 3, "C": 4, "S": 5}
    order = sorted(range(len(axes)), key=lambda position: ranks.get(axes[position], 0))
    page = (size_along(letters, array.shape, axes) for letters in ("Y", "X", BAND_AXES))
    return array.transpose(order).reshape(-1, *page)


class TiffReader:
    """tifffile decodes the pixels, and GDAL says what those of a geographic file mean."""

    def __init__(self, file: IO[bytes], channel_axis: ChannelAxis = "auto") -> None:
        self.path = Path(file.name)
        self._ome: Ome | None = None
        self._open(file)
        self._choice = choose_pages(self.tiff)
        self._series, self.mask_page = self._choice.series, self._choice.mask_page
        self.first: TiffPage = self._series.keyframe
        if 0 in self.first.shaped:
            raise AcsfcmError("there are no pixels")
        self._axes = axes_of(self._series, channel_axis)
        self._keeps_pages = all(self._axes.find(axis) == self._series.axes.find(axis) for axis in "YXS")
        self.bands = size_along(BAND_AXES, self._series.shape, self._axes)
        self.pixels = self._series.size // self.bands
        check_samples(self.first.dtype, self.bands)
        self.notes = self._notes()
        if self._series.kind != "ome":
            self._ome = None

        self._geography = None
        if tiff_metadata.geographic_tags(self.tiff.pages.first, with_nodata=True) or side_files(self.path):
            from acsfcm.io.images.gdal import Geography

            self._geography = Geography(self.path, "TIFF")
        self.metadata = self._metadata()
        # Georeferencing describes the rows as stored, so turning them would move the map.
        turn = None if self.metadata.georeference else self.first.tags.valueof(ORIENTATION_TAG)
        self.orientation = Orientation.from_exif(turn)
        with suppress(TypeError, ValueError, ZeroDivisionError):  # broken tags leave the pixels usable
            across, down = self.first.resolution
            dpi = stated_dpi(across, down, self.first.resolutionunit, self.orientation.swap_axes)
            self.metadata = self.metadata._replace(dpi=dpi)
        if self.orientation.swap_axes and (spacing := self.metadata.spacing):
            *slices, height, width = spacing.steps
            self.metadata = self.metadata._replace(spacing=spacing._replace(steps=(*slices, width, height)))

    def _open(self, file: IO[bytes]) -> None:
        self.tiff = TiffFile(file, **_ONE_FILE)
        if not self.tiff.pages:
            raise AcsfcmError(_TRUNCATED)
        if xml := self.tiff.ome_metadata:
            with suppress(ParseError):  # tifffile then reads plain pages
                self._ome = Ome(xml, self.path)
                self.tiff = TiffFile(file, offset=0, omexml=self._ome.xml, is_shaped=False, **_ONE_FILE)

    def _notes(self) -> tuple[str, ...]:
        notes = [self._choice.note] if self._choice.note else []
        if self._ome and self._ome.is_part_of_set:
            notes.append("The file belongs to a set of OME files; only its own planes were read.")
        if self.tiff.is_imagej and tiff_metadata.has_own_colours(self.first):
            notes.append("The values under ImageJ's colour table were used. For its colours, save it as RGB.")
        return tuple(notes)

    def _metadata(self) -> Metadata:
        stated = Metadata()
        if self._ome:
            stated = self._ome.metadata(self._choice.image)
        elif self.tiff.is_imagej:
            calibration, notes = imagej_calibration(self.tiff, self.first)
            stated = imagej_metadata(self.tiff, self.first)._replace(calibration=calibration)
            self.notes += notes
        elif self.first.is_svs and (found := re.search(r"\|\s*MPP = (\d*\.?\d+)", self.first.description)):
            stated = Metadata(spacing=stated_spacing(*[(float(found[1]), "um")] * 2))
        depth = size_along("Z", self._series.shape, self._axes)
        if stated.spacing and depth == 1:
            stated = stated._replace(spacing=stated.spacing._replace(steps=stated.spacing.steps[-2:]))
        stated = stated._replace(depth=depth, is_plain_stack=not {"Z", "T"} & set(self._axes))
        return self._geography.added_to(stated) if self._geography else stated

    def meaning(self, page: TiffPage) -> Meaning:
        meaning = tiff_metadata.meaning_of(page, self.bands) if self._keeps_pages else Meaning()
        if self._geography and self._keeps_pages:
            has_mask = self.mask_page is not None
            meaning = self._geography.applied_to(meaning, page.dtype, self.bands, has_mask)
        is_data = self._geography or tiff_metadata.is_saved_array(page)
        if meaning.alpha is not None and not meaning.premultiplied and is_data:
            meaning = replace(meaning, unsettled=frozenset({"alpha", "opaque"}))
        bits = self._ome.significant_bits(self._choice.image) if self._ome else 0
        if 8 < (bits := bits or tiff_metadata.bits_in_use(page)) < 16 == page.bitspersample:
            meaning = replace(meaning, bits=bits, unsettled=meaning.unsettled | {"bits"})
        return meaning

    @property
    def needs_gdal(self) -> bool:
        """To decode: tifffile drops LERC's mask, and may fill a sparse file with 0 instead of no-data."""
        is_lerc = self.first.compression == COMPRESSION.LERC
        is_sparse = self._geography is not None and 0 in self.first.databytecounts
        is_first_page = len(self._series) == 1 and self.first.offset == self.tiff.pages.first.offset
        return (is_lerc or is_sparse) and is_first_page and self._keeps_pages and self.first.dtype != bool

    def pages_of_one_picture(self) -> list[TiffPage | TiffFrame]:
        """The page, or the page of each channel, if the file is one picture; otherwise nothing."""
        if not self._keeps_pages or self.pixels != self.first.imagelength * self.first.imagewidth:
            return []
        pages = self._data_pages()
        return pages if len(pages) * self.first.samplesperpixel == self.bands else []

    def _data_pages(self) -> list[TiffPage | TiffFrame]:
        pages = list(self._series)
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
        in_one_run = not self._choice.pages and self._series.dataoffset is not None
        pages = [self.first] if in_one_run else self._data_pages()
        if self.mask_page is not None:
            pages.append(self.mask_page)
        if next_page + 2 > file.size or lost_tags or not all(map(_has_all_segments, pages)):
            raise AcsfcmError(_TRUNCATED)

    def decode(self, threads: int | None) -> Decoded:
        self.check_complete()
        if self.needs_gdal:
            from acsfcm.io.images.gdal import GdalWindows

            whole = slice(0, self.first.imagelength), slice(0, self.first.imagewidth)
            stored = [(GdalWindows(self.path).read(*whole), self.meaning(self.first))]
        elif self._choice.pages and self._axes == self._series.axes:
            stored = [
                (bands_last(page.asarray(squeeze=False, maxworkers=threads)), self.meaning(page))
                for page in self._choice.pages
            ]
        else:
            meaning = self.meaning(self.first)
            stored = [
                (page, meaning) for page in as_pages(self._series.asarray(maxworkers=threads), self._axes)
            ]
        upright = self.orientation.upright
        valid = None if self.mask_page is None else upright(self.mask_page.asarray(maxworkers=threads) != 0)
        return Decoded(
            [StoredPage(upright(samples), meaning, valid) for samples, meaning in stored],
            self.notes,
            self.metadata,
            software=self.first.software,
            lossy=self.first.compression in tiff_metadata.LOSSY,
            is_partial=self._choice.note is not None,
        )


def bands_last(samples: NDArray[Any]) -> NDArray[Any]:
    """(height, width, bands) from tifffile's (planes, depth, height, width, interleaved samples)."""
    return samples[0, 0] if len(samples) == 1 else np.moveaxis(samples[:, 0, :, :, 0], 0, -1)


def _has_all_segments(page: TiffPage | TiffFrame) -> bool:
    layout = page.keyframe
    if layout is None or len(page.dataoffsets) < math.prod(layout.chunked):
        return False
    counts = [layout.nbytes] if layout.is_contiguous else page.databytecounts
    return max(map(sum, zip(page.dataoffsets, counts, strict=False))) <= page.parent.filehandle.size
