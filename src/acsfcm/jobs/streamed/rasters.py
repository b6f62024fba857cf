"""Per-pixel outputs as tiled TIFFs, from tiles that are finished in any order."""

import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import IO, Any

import imagecodecs
import numpy as np
import tifffile
from numpy.typing import NDArray

from acsfcm.export.outputs import FLAT, MASK, MEMBERSHIPS
from acsfcm.export.rasters import mean_colours, painted
from acsfcm.image import Window
from acsfcm.io.manifest import Writer
from acsfcm.io.write import Raster, encode_tile, tiled_options
from acsfcm.jobs.saving import Layer
from acsfcm.jobs.streamed.grid import Grid
from acsfcm.methods.result import Segmentation

_CLASSIC_TIFF_BYTES = 4e9
_OPACITY = "opacity"
Key = Layer | str


def _raster(layer: Layer, result: Segmentation) -> Raster:
    return layer.file.bound(label=layer.label)(result)


class TileStore:
    """Compressed tiles wait in `file` until each output can be written in order."""

    def __init__(self, file: IO[bytes], grid: Grid, layers: Iterable[Layer]) -> None:
        self._file, self._grid, self._lock = file, grid, threading.Lock()
        self._layers = list(layers)
        # The flat colours are known only once every tile is counted, so labels are kept in their place.
        self._stored = {Layer(MASK) if layer.file is FLAT else layer for layer in self._layers}
        self._places: dict[Key, dict[tuple[int, int, int], tuple[int, int]]] = defaultdict(dict)
        self._size = 0

    def pixel_bytes(self, count: int) -> int:
        """About what `add` holds for each pixel of a tile."""
        return 16 + 4 * count if Layer(MEMBERSHIPS) in self._layers else 16

    def add(self, tile: Window, result: Segmentation) -> None:
        for layer in self._stored:
            raster = _raster(layer, result)
            [page] = raster.pages
            is_one_plane = page.ndim == 2 or raster.is_color
            self._put(layer, tile, [page] if is_one_plane else np.moveaxis(page, -1, 0))
        if result.source.alpha is not None and Layer(FLAT) in self._layers:
            self._put(_OPACITY, tile, [result.source.alpha])

    def _put(self, key: Key, tile: Window, planes: Iterable[NDArray[Any]]) -> None:
        for index, plane in enumerate(planes):
            data = encode_tile(self._padded(plane))
            with self._lock:
                self._file.seek(self._size)
                self._file.write(data)
                self._places[key][index, tile[0].start, tile[1].start] = self._size, len(data)
                self._size += len(data)

    def _padded(self, plane: NDArray[Any]) -> NDArray[Any]:
        if plane.shape[:2] == self._grid.tile:
            return plane
        full = np.zeros(self._grid.tile + plane.shape[2:], plane.dtype)
        full[: plane.shape[0], : plane.shape[1]] = plane
        return full

    def _get(self, place: tuple[int, int]) -> bytes:
        offset, size = place
        with self._lock:
            self._file.seek(offset)
            return self._file.read(size)

    def _tiles(self, key: Key) -> Iterator[bytes]:
        return (self._get(place) for _, place in sorted(self._places[key].items()))

    def _decoded(self, place: tuple[int, int], dtype: Any) -> NDArray[Any]:
        return np.frombuffer(imagecodecs.deflate_decode(self._get(place)), dtype).reshape(self._grid.tile)

    def _painted_tiles(self, overview: Segmentation, channels: int) -> Iterator[bytes]:
        colours, opacity = mean_colours(overview), self._places[_OPACITY]
        for at, place in sorted(self._places[Layer(MASK)].items()):
            alpha = self._decoded(opacity[at], np.uint8) if at in opacity else None
            yield encode_tile(
                painted(colours, self._decoded(place, overview.labels.dtype), alpha)[..., :channels]
            )

    def writers(self, overview: Segmentation) -> dict[Layer, Writer]:
        return {layer: partial(self._write, layer, overview) for layer in self._layers}

    def _write(self, layer: Layer, overview: Segmentation, path: Path) -> None:
        """The overview's own version of the layer shows its type, channels and palette."""
        like = _raster(layer, overview)
        key = Layer(MASK) if layer.file is FLAT else layer
        tiles, size = self._tiles(key), sum(size + 16 for _, size in self._places[key].values())
        if layer.file is FLAT and like.is_color:
            channels = like.pages[0].shape[-1]
            tiles, size = self._painted_tiles(overview, channels), channels * np.prod(self._grid.shape)
        options = tiled_options(like, overview.source, self._grid.shape)
        tifffile.imwrite(path, tiles, tile=self._grid.tile, bigtiff=size > _CLASSIC_TIFF_BYTES, **options)
