"""Decode one window of a TIFF page, from the segments that it touches."""

import math
from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tifffile import COMPRESSION, TiffFrame, TiffPage

from acsfcm.io.images.tiff import bands_last

_READ_BYTES = 1 << 22

Piece = tuple[int, int, int, NDArray[Any]]
"""Plane, top, left, and (rows, columns, interleaved samples)."""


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
            into_rows, from_rows = _overlap(rows, top, piece.shape[0])
            into_columns, from_columns = _overlap(columns, left, piece.shape[1])
            window[plane, 0, into_rows, into_columns] = piece[from_rows, from_columns]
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


def _overlap(span: slice, start: int, length: int) -> tuple[slice, slice]:
    """What `span` shares with a piece, counted from the start of each."""
    first, last = max(span.start, start), min(span.stop, start + length)
    return slice(first - span.start, last - span.start), slice(first - start, last - start)
