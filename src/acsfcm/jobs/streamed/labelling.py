"""The pass that labels every tile of a large TIFF, counts it, and keeps what the outputs need of it."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import IO

import numpy as np
from numpy.typing import NDArray

from acsfcm.export.outputs import Selection
from acsfcm.export.summary import Extent
from acsfcm.features.levels import Levels
from acsfcm.image import Image, Window
from acsfcm.jobs.edited import EditedMask, with_edited_labels
from acsfcm.jobs.saving import layers_of
from acsfcm.jobs.streamed.grid import shifted
from acsfcm.jobs.streamed.overview import Overview
from acsfcm.jobs.streamed.rasters import TileStore
from acsfcm.jobs.streamed.scan import Scan
from acsfcm.jobs.streamed.tile import TileLabeller
from acsfcm.measure.scale import scale_of
from acsfcm.methods.classes import Fitted
from acsfcm.methods.colour_table import TableLabeller, colour_table, is_worth_a_table
from acsfcm.methods.labelling import label_page
from acsfcm.methods.model import Model
from acsfcm.methods.pixel_labeller import PixelLabeller
from acsfcm.methods.result import Findings, Segmentation
from acsfcm.methods.tally import Tally, total


def _labeller_for(scan: Scan, model: Model, corner: Image) -> Callable[..., PixelLabeller]:
    if is_worth_a_table(model, corner, scan.tiff.shape):
        return partial(TableLabeller, model, table=colour_table(model, corner, scan.settings.threads))
    return partial(PixelLabeller, model)


class Labelling:
    """After `run`, it has the image's `tallies`, `extent` and `overview`, and its rasters in `store`."""

    tallies: list[Tally]
    """One for each window."""
    extent: Extent

    def __init__(
        self,
        scan: Scan,
        fitted: Fitted,
        levels: Levels,
        outputs: Selection,
        spool: IO[bytes],
        edits: EditedMask | None,
    ) -> None:
        self.scan, self._model, self.levels, self._edits = scan, fitted.model, levels, edits
        self.findings = replace(Findings.of_classes(fitted, scan.settings), is_edited=edits is not None)
        self._tile_findings = replace(self.findings, settings=replace(scan.settings, threads=1))
        corner = scan.tiff.described(scan.tiff.window(slice(0, 1), slice(0, 1)))
        self._labeller = _labeller_for(scan, fitted.model, corner)
        self._scale = scale_of(corner, scan.tiff.shape)
        self._true_sizes: dict[tuple[int, int], NDArray[np.float64]] = {}
        """By tile, where pixels differ in size on the ground."""
        self.store = TileStore(
            spool, scan.grid, layers_of(outputs.tiled_files, sorted(set(fitted.model.labels)))
        )
        self.overview = Overview(scan.tiff, fitted.model, shows_uncertainty="panel" in outputs)

    def run(self) -> None:
        scan = self.scan
        self.tallies = scan.map(self._label, scan.grid.windows(), self.store.pixel_bytes(self._model.count))
        sizes = [self._true_sizes[corner] for corner in sorted(self._true_sizes)]
        self.extent = Extent(scan.tiff.shape, self._scale, np.sum(sizes, axis=0) if sizes else None, None)

    def _segmented(self, window: Window, tiles: list[Window]) -> Iterator[Segmentation]:
        """Each of the tiles, which lie in the window, from one reading of it."""
        picture, frame = self.scan.read(window, self._model.extractor.halo)
        around = self._labeller(picture, frame, self.scan.evened(picture, frame))
        edited = self._edits.labels_in(window, self._model.count) if self._edits else None
        for tile in tiles:
            labeller = TileLabeller(around, tile)
            page = label_page(labeller, 1, self.levels)
            findings = replace(self._tile_findings, evened=labeller.evened)
            result = Segmentation(page.picture, (page,), findings, self.levels)
            if edited is not None:
                result = with_edited_labels(result, edited[shifted(tile, -window[0].start, -window[1].start)])
            yield result

    def segment(self, window: Window) -> Segmentation:
        """Any window, labelled as the whole is."""
        return next(self._segmented(window, [window]))

    def _label(self, window: Window) -> Tally:
        tiles, tallies = self.scan.grid.tiles_in(window), []
        for tile, result in zip(tiles, self._segmented(window, tiles), strict=True):
            self.store.add(tile, result)
            self.overview.add(tile, result)
            tallies.append(result.tally)
            if self._scale and not self._scale.is_uniform:
                corner = tile[0].start, tile[1].start
                self._true_sizes[corner] = self._scale.sizes(result.labels, result.count, *corner)
        return total(tallies)
