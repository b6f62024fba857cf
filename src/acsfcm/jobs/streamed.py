"""The passes over a large TIFF: sample and fit; label, keeping finished tiles on disk; find objects."""

import math
import pickle
import threading
import time
from collections.abc import Hashable, Iterable, Iterator, MutableMapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO, Any

import imagecodecs
import numpy as np

from acsfcm.core.errors import UsageError
from acsfcm.core.output_table import (
    FLAT,
    MASK,
    MEMBERSHIPS,
    OUTPUTS,
    Layer,
    Selection,
    Streaming,
    Target,
    layers_of,
)
from acsfcm.core.settings import Settings
from acsfcm.core.threads import one_blas_thread
from acsfcm.core.windows import Window, origin_of, shape_of, within
from acsfcm.io.atomic import reporting_write_errors
from acsfcm.io.images.write import Raster, encode_tile, write_tiles
from acsfcm.io.manifest import Writer, scratch_file
from acsfcm.io.masks.stored import Grid
from acsfcm.io.tiles import Tile, TileTask
from acsfcm.jobs.edited import EditedMask, with_edited_labels
from acsfcm.jobs.saving import Destination, Saved
from acsfcm.jobs.tiff_source import StorageGrid, TiffSource, open_tiff_source
from acsfcm.methods.classes.fit import Fitted
from acsfcm.methods.classes.preparing import prepared
from acsfcm.methods.classes.tiled import TiledSegmentation, TileLabelling, TileSummary, as_classes, levels_of
from acsfcm.methods.result import Findings, Segmentation
from acsfcm.outputs.rasters import flat_raster, mean_colours, painted
from acsfcm.outputs.summary import summary_of
from acsfcm.pipeline import fit, given_model

_OPACITY = "opacity"

SAMPLED_TILES = 512
_ADVICE = "That is -k auto; pass -k N to set their number, or -r auto to read the image whole."


class Spool(MutableMapping[Hashable, Any]):
    """A dictionary whose values are kept, compressed, in a file of its own. Threads may share it."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._lock = file, threading.Lock()
        self._places: dict[Hashable, tuple[int, int]] = {}

    def __setitem__(self, key: Hashable, value: Any) -> None:
        data = imagecodecs.zstd_encode(pickle.dumps(value), 1)
        with self._lock:
            self._places[key] = self._file.seek(0, 2), len(data)
            self._file.write(data)

    def __getitem__(self, key: Hashable) -> Any:
        offset, size = self._places[key]
        with self._lock:
            self._file.seek(offset)
            data = self._file.read(size)
        return pickle.loads(imagecodecs.zstd_decode(data))

    def __delitem__(self, key: Hashable) -> None:
        del self._places[key]

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)


class TileStore:
    """Encoded tiles of these layers, until each can be written in order."""

    def __init__(self, spool: Spool, grid: StorageGrid, layers: Iterable[Layer]) -> None:
        self._spool, self._grid, self._layers = spool, grid, list(layers)
        # The flat colours are known only once every tile is counted, so labels are kept in their place.
        self._stored = {Layer(MASK) if layer.file is FLAT else layer for layer in self._layers}
        self._kinds: dict[Hashable, Raster] = {}
        """A tile of each layer, which shows its type, channels and palette."""
        self._sizes: dict[tuple[Hashable, int, tuple[int, ...]], int] = {}
        """Of each layer, plane and tile, in bytes."""

    def tile_bytes(self, count: int) -> int:
        """About what `add` holds for each pixel of a tile."""
        return 16 + 4 * count if Layer(MEMBERSHIPS) in self._layers else 16

    def add(self, tile: Window, result: Segmentation) -> None:
        for layer in self._stored:
            layer.file.write(result, Target(partial(self._put, layer, tile), label=layer.label))
        if result.source.alpha is not None and Layer(FLAT) in self._layers:
            self._put(_OPACITY, tile, Raster([result.source.alpha]))

    def _put(self, key: Hashable, tile: Window, raster: Raster) -> None:
        [page] = raster.pages
        self._kinds[key] = raster._replace(pages=[page[:1, :1].copy()])
        planes = [page] if page.ndim == 2 or raster.is_color else np.moveaxis(page, -1, 0)
        for index, plane in enumerate(planes):
            self._spool[key, index, origin_of(tile)] = data = encode_tile(plane, self._grid.tile)
            self._sizes[key, index, origin_of(tile)] = len(data)

    def _keys(self, layer: Layer) -> list[Any]:
        return sorted((key for key in self._sizes if key[0] == layer), key=lambda key: key[1:])

    def _painted_tiles(self, overview: Segmentation, channels: int) -> Iterator[bytes]:
        def decoded(key: Hashable, dtype: Any) -> Any:
            return np.frombuffer(imagecodecs.deflate_decode(self._spool[key]), dtype).reshape(self._grid.tile)

        colours = mean_colours(overview)
        for key in self._keys(Layer(MASK)):
            alpha = decoded((_OPACITY, *key[1:]), np.uint8) if (_OPACITY, *key[1:]) in self._sizes else None
            pixels = painted(colours, decoded(key, overview.labels.dtype), alpha)
            yield encode_tile(pixels[..., :channels], self._grid.tile)

    def writers(self, overview: Segmentation) -> dict[Layer, Writer]:
        return {layer: partial(self._write, layer, overview) for layer in self._layers}

    def _write(self, layer: Layer, overview: Segmentation, path: Path) -> None:
        is_flat, grid = layer.file is FLAT, self._grid
        kind = flat_raster(overview) if is_flat else self._kinds[layer]
        keys = self._keys(Layer(MASK) if is_flat else layer)
        tiles: Iterator[bytes] = map(self._spool.__getitem__, keys)
        size = sum(self._sizes[key] + 16 for key in keys)
        if is_flat and kind.is_color:
            channels = kind.pages[0].shape[-1]
            tiles, size = self._painted_tiles(overview, channels), channels * int(np.prod(grid.shape))
        write_tiles(path, kind, overview.source, grid.shape, grid.tile, tiles, size)


def _refuse_unstreamable(outputs: Selection) -> None:
    for name in outputs.names:
        streaming = OUTPUTS[name].streaming
        if streaming is Streaming.NONE or (streaming is Streaming.OBJECTS and "objects" not in outputs):
            remedy = "Leave it out" if streaming is Streaming.NONE else "Add --objects"
            raise UsageError(
                f"--save {name} needs the whole image in memory, and this one is streamed. {remedy} or, "
                "if there is memory for that, call acsfcm.segment(path, ...).save(...) in Python."
            )


def _has_missed_a_class(source: TiffSource, fitted: Fitted, tiles: Sequence[TileSummary]) -> bool:
    """Whether unsampled tiles fit so much worse than any sampled one that they might earn a centre.

    A centre lowers J by about its share of it; a twentieth of that is already enough to look again.
    """
    if fitted.seen is None:
        return False
    windows = source.sampled_windows()
    side, seen = shape_of(windows[0]), {origin_of(windows[index]) for index in fitted.seen}
    corners = np.array([origin_of(tile.window) for tile in tiles]) // side * side
    costs = np.array([tile.tally.objective for tile in tiles])
    usual = costs[[tuple(corner) in seen for corner in corners.tolist()]].max(initial=0)
    return bool((costs - usual).clip(0).sum() > costs.sum() / (20 * fitted.model.count))


@contextmanager
def _spool(folder: Path) -> Iterator[Spool]:
    """On the outputs' disk, since the system's temporary folder may be held in memory."""
    with reporting_write_errors(folder), scratch_file(folder) as file:
        yield Spool(file)


class _Pass:
    """One labelling of every tile, by one set of classes. An edited mask overrides the labels."""

    def __init__(
        self,
        source: TiffSource,
        labelling: TileLabelling,
        outputs: Selection,
        spool: Spool,
        edits: EditedMask | None,
    ) -> None:
        model = labelling.findings.model
        assert model
        self._source, self._spool, self._edits = source, spool, edits
        self._halo, self._count = model.features.halo_in(source.classified_like), model.count
        self._labelling = labelling
        self._grid = grid = StorageGrid.fitting(source.frame.shape, source.chunk, self._halo > 0)
        self.store = TileStore(spool, grid, layers_of(outputs.tiled_files, sorted(set(model.labels))))
        tasks = [TileTask(0, window, self._label_window) for window in grid.windows()]
        pixel_bytes = self.store.tile_bytes(model.count) * math.prod(grid.tile) // math.prod(grid.window)
        self.tiles = [tile for window in source.run(tasks, self._halo, pixel_bytes) for tile in window]

    def _segmented(self, around: Tile, windows: list[Window]) -> Iterator[tuple[Tile, Segmentation]]:
        edited = self._edits.labels_in(around.window, self._count) if self._edits else None
        for window in windows:
            result = self._labelling.segment(tile := replace(around, window=window))
            if edited is not None:
                result = with_edited_labels(result, edited[within(window, around.window)])
            yield tile, result

    def _label_window(self, around: Tile) -> list[TileSummary]:
        summaries = []
        for tile, result in self._segmented(around, self._grid.tiles_in(around.window)):
            self.store.add(tile.window, result)
            summaries.append(self._labelling.summarise(tile, result))
        return summaries

    def result(self) -> TiledSegmentation:
        result = self._labelling.joined(self._source, self.tiles)
        if not (wanted := result.findings.object_labels()):
            return result
        from acsfcm.methods.objects.finder import ObjectRequest, find_objects

        def labels_of(tile: Tile) -> tuple[Any, Any, Any]:
            [(_, found)] = self._segmented(tile, [tile.window])
            return found.labels, found.membership_planes("largest")[0, 0], found.findings.unedited

        request = ObjectRequest.of(result, int(result.tally.pixels[wanted].sum()))
        found = find_objects(self._source, labels_of, request, self._halo, self._spool, result.step)
        return replace(result, found_objects=found)


@one_blas_thread()
def run_streamed(
    path: Path, settings: Settings, destination: Destination, stamp: str, edited_mask: Path | None = None
) -> Saved:
    """Segment the file into classes and write its outputs."""
    settings, notes = as_classes(settings, _ADVICE)
    model, outputs = given_model(settings), destination.outputs
    _refuse_unstreamable(outputs)
    destination.check(".tif", settings)
    with ExitStack() as files:
        source, edits = files.enter_context(open_tiff_source(path, settings)), None
        if edited_mask:
            grid = Grid((1, *source.frame.shape), source.like.georeference)
            edits = files.enter_context(closing(EditedMask(edited_mask, grid)))
        spool = files.enter_context(_spool(destination.manifest.folder))
        source = prepared(source, settings, model)
        levels, seconds = levels_of(source), {"fit": 0.0, "label": 0.0}
        # Decoding is most of the work, so try a spread of tiles first. Labelling checks that on every pixel.
        for most_tiles in (SAMPLED_TILES, len(source.sampled_windows())):
            started = time.perf_counter()
            fitted = fit(source, settings, model, most_tiles)
            findings = Findings.of_classes(replace(fitted, notes=notes + fitted.notes), settings)
            findings = replace(findings, is_edited=edits is not None, seconds=seconds)
            findings.object_labels()  # a wrong one fails before the long pass
            sampled = time.perf_counter()
            labelling = TileLabelling.of(source, findings, levels, keeps_certainty="panel" in outputs)
            labelled = _Pass(source, labelling, outputs, spool, edits)
            seconds["fit"] += sampled - started
            seconds["label"] += time.perf_counter() - sampled
            if not _has_missed_a_class(source, fitted, labelled.tiles):
                break
        result = labelled.result()
        return destination.save(result, summary_of(result), stamp, labelled.store.writers(result))
