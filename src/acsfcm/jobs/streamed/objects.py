"""The pass that finds a large TIFF's objects, and their outputs."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
import tifffile
from numpy.typing import NDArray

from acsfcm.export.objects import write_tables
from acsfcm.image import Image, Window
from acsfcm.io.write import Raster, encode_tile, tiled_options
from acsfcm.jobs.streamed.grid import blocks, shape_of, shifted
from acsfcm.jobs.streamed.scan import Scan
from acsfcm.measure.columns import Table, object_columns
from acsfcm.measure.objects import BLOCK_SIDE, Count, number_type, relative_steps, sample_blocks
from acsfcm.measure.scale import pixel_scale, scale_of
from acsfcm.measure.scene import Scene
from acsfcm.measure.splitting import Splitter
from acsfcm.measure.tiled import TiledObjects
from acsfcm.methods.result import Segmentation
from acsfcm.threads import map_threads, usable_cores

_SIDE = BLOCK_SIDE[2]
_HALO_RADII, _WIDEST_HALO = 8, 256
_STRIP_BLOCKS = 4  # read at once from a file in strips, each of which is decoded in full
_WORKING_BYTES = 40  # for each pixel of a block and its halo
_BYTES_IN_FLIGHT = 1 << 27
_CLASSIC_TIFF_PIXELS = 1e9


@dataclass(frozen=True)
class StreamedObjects:
    """Its methods work while the spool is open."""

    found: Count
    _tiled: TiledObjects
    _source: Image
    _shape: tuple[int, int]

    def reduced(self, step: int) -> NDArray[Any]:
        """The numbers at every `step`th pixel of every `step`th row."""
        reduced = np.empty([-(-length // step) for length in self._shape], number_type(self.found.count))
        for (top, left), numbers in self._tiled.numbers():
            taken = numbers[-top % step :: step, -left % step :: step]
            reduced[-(-top // step) :, -(-left // step) :][: len(taken), : taken.shape[1]] = taken
        return reduced

    def _tables(self) -> Iterator[Table]:
        done = 0
        for totals in self._tiled.totals():
            columns = object_columns(totals, self._source, self.found.scale, self._shape)
            yield {"object": np.arange(len(totals)) + done + 1} | columns
            done += len(totals)

    def write_table(self, path: Path) -> None:
        write_tables(self._tables(), path)

    def write_numbers(self, path: Path) -> None:
        like = Raster([np.zeros((1, 1), number_type(self.found.count))])
        tiles = (
            encode_tile(np.pad(numbers, [(0, _SIDE - length) for length in numbers.shape]))
            for _, numbers in self._tiled.numbers()
        )
        options = tiled_options(like, self._source, self._shape)
        is_big = math.prod(self._shape) > _CLASSIC_TIFF_PIXELS
        tifffile.imwrite(path, tiles, tile=(_SIDE, _SIDE), bigtiff=is_big, **options)

    def write_geojson(self, overview: Segmentation, path: Path) -> None:
        from acsfcm.export.vectors.geojson import object_properties, write_features
        from acsfcm.export.vectors.shapes import label_name

        label = self.found.label
        properties = (
            object_properties(table, label, label_name(overview, label)) for table in self._tables()
        )
        write_features(zip(self._tiled.polygons(), properties, strict=True), self._source.georeference, path)


def _widened(window: Window, halo: int, shape: tuple[int, ...]) -> Window:
    rows, columns = (
        slice(max(span.start - halo, 0), min(span.stop + halo, length))
        for span, length in zip(window, shape, strict=True)
    )
    return rows, columns


def _within(window: Window, outer: Window) -> Window:
    return shifted(window, -outer[0].start, -outer[1].start)


def find_streamed_objects(
    scan: Scan,
    segment: Callable[[Window], Segmentation],
    label: int,
    amounts: Sequence[int],
    by_contrast: bool,
    spool: IO[bytes],
) -> StreamedObjects:
    """`segment` labels any window, and `amounts` is the class's pixels in each of the grid's windows."""
    shape, source = scan.tiff.shape, scan.tiff.described(scan.tiff.window(slice(0, 1), slice(0, 1)))
    scale = scale_of(source, shape)

    def scene_of(window: Window) -> Scene:
        result = segment(window)
        [page], [[certainty]] = result.pages, result.membership_planes("largest")
        return Scene(
            page.picture.pixels, page.labels, label, certainty, relative_steps(scale or pixel_scale(2))
        )

    sample = sample_blocks(blocks(shape, (_SIDE, _SIDE)), scene_of, sum(amounts))
    splitter = Splitter.measured(sample, by_contrast)
    del sample
    tiled = TiledObjects(splitter, scan.settings.min_size, scale, spool)
    halo = min(math.ceil(_HALO_RADII * splitter.radius) + 16, _WIDEST_HALO)

    def split(window: Window) -> None:
        read = _widened(window, halo, shape)
        scene = scene_of(read)
        for block in blocks(shape_of(window), (_SIDE, _SIDE)):
            block = shifted(block, window[0].start, window[1].start)
            seen = _widened(block, halo, shape)
            tiled.add(block, scene.block(_within(seen, read)), _within(block, seen))

    across = _STRIP_BLOCKS if scan.tiff.chunk_shape[1] > _STRIP_BLOCKS * _SIDE else 1
    each = (_SIDE + 2 * halo) ** 2 * (_WORKING_BYTES + across * (scan.tiff.pixel_bytes + 5))
    threads = min(scan.settings.threads or usable_cores(), max(_BYTES_IN_FLIGHT // each, 1))
    map_threads(split, blocks(shape, (_SIDE, across * _SIDE)), threads)
    return StreamedObjects(tiled.join(label), tiled, source, shape)
