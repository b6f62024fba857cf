"""Per-pixel outputs as tiled TIFFs, from tiles that are finished in any order."""

import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
import tifffile
from numpy.typing import NDArray

from acsfcm.export import rasters
from acsfcm.image import Window
from acsfcm.jobs.streamed.grid import Grid
from acsfcm.methods.result import Segmentation

Layer = tuple[str, int | None]
"""A kind of output and, if there is one a label, its label."""

_PAGES: dict[str, Any] = {
    "mask": rasters.mask_pages,
    "flat": rasters.flat_pages,
    "uncertainty": rasters.uncertainty_pages,
    "binary": rasters.binary_pages,
    "cutouts": rasters.cutout_pages,
}
KINDS = (*_PAGES, "memberships")
_CLASSIC_TIFF_BYTES = 4e9


def _stored_as(layer: Layer) -> Layer:
    """Flat colours are the mask's tiles under another palette."""
    return ("mask", None) if layer[0] == "flat" else layer


def _planes(result: Segmentation, layer: Layer) -> tuple[Any, NDArray[np.uint8] | None]:
    kind, label = layer
    if kind == "memberships":
        return result.membership_planes()[0], None
    return _PAGES[kind](result, label) if label else _PAGES[kind](result)


class TileStore:
    """Compressed tiles wait in `file` until each output can be written in order."""

    def __init__(self, file: IO[bytes], grid: Grid, layers: Iterable[Layer]) -> None:
        self._file, self._grid, self._lock = file, grid, threading.Lock()
        self._layers = {_stored_as(layer) for layer in layers if layer[0] in KINDS}
        self._places: dict[Layer, dict[tuple[int, int, int], tuple[int, int]]] = defaultdict(dict)
        self._size = 0
        options = rasters.tiff_options(np.uint8, None, (), is_mask=False)
        self._encode = tifffile.TIFF.COMPRESSORS[tifffile.COMPRESSION[options["compression"].upper()]]
        self._encoding = options["compressionargs"]

    def pixel_bytes(self, count: int) -> int:
        """About what `add` holds for each pixel of a tile."""
        return 16 + 4 * count * (("memberships", None) in self._layers)

    def add(self, tile: Window, result: Segmentation) -> None:
        for layer in self._layers:
            for index, plane in enumerate(_planes(result, layer)[0]):
                data = self._encode(self._padded(plane), **self._encoding)
                with self._lock:
                    self._file.write(data)
                    self._places[layer][index, tile[0].start, tile[1].start] = self._size, len(data)
                    self._size += len(data)

    def _padded(self, plane: NDArray[Any]) -> NDArray[Any]:
        if plane.shape[:2] == self._grid.tile:
            return plane
        full = np.zeros(self._grid.tile + plane.shape[2:], plane.dtype)
        full[: plane.shape[0], : plane.shape[1]] = plane
        return full

    def _tiles(self, places: list[tuple[int, int]]) -> Iterator[bytes]:
        for offset, size in places:
            with self._lock:
                self._file.seek(offset)
                data = self._file.read(size)
            yield data

    def write(self, layer: Layer, overview: Segmentation, path: Path) -> None:
        """The overview's own version of the layer shows its type, channels and palette."""
        kind = layer[0]
        shape: tuple[int, ...] = self._grid.shape
        dtype: Any
        layout: dict[str, Any] = {}
        if kind == "memberships":
            dtype, palette = np.float32, None
            if overview.count > 1:
                shape, layout = (overview.count, *shape), {"planarconfig": "separate"}
        else:
            (page,), palette = _planes(overview, layer)
            dtype, shape = page.dtype, shape + page.shape[2:]
            layout = {"photometric": "rgb"} if page.ndim == 3 else {}
        places = [place for _, place in sorted(self._places[_stored_as(layer)].items())]
        tifffile.imwrite(
            path,
            self._tiles(places),
            shape=shape,
            dtype=dtype,
            tile=self._grid.tile,
            bigtiff=sum(size + 16 for _, size in places) > _CLASSIC_TIFF_BYTES,
            **rasters.tiff_options(dtype, palette, overview.source.geotags, kind == "mask") | layout,
        )
