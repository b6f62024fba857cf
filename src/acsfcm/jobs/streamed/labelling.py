"""The pass that labels every tile of a large TIFF, counts it, and keeps what the outputs need of it."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from acsfcm.export.outputs import Selection
from acsfcm.export.summary import Extent
from acsfcm.features.levels import Levels
from acsfcm.image import Image, Window
from acsfcm.jobs.edited import edited_windows, with_edited_labels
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
    """After `run`, it has the image's `tally`, `extent` and `overview`, and its rasters in `store`."""

    tally: Tally
    extent: Extent

    def __init__(
        self, scan: Scan, fitted: Fitted, levels: Levels, outputs: Selection, spool: IO[bytes]
    ) -> None:
        self._scan, self._model, self.levels = scan, fitted.model, levels
        self.findings = Findings.of_classes(fitted, scan.settings)
        self._tile_findings = replace(self.findings, settings=replace(scan.settings, threads=1))
        corner = scan.tiff.described(scan.tiff.window(slice(0, 1), slice(0, 1)))
        self._labeller = _labeller_for(scan, fitted.model, corner)
        self._scale = scale_of(corner, scan.tiff.shape)
        self._true_sizes: dict[tuple[int, int], NDArray[np.float64]] = {}
        """By tile, where pixels differ in size on the ground."""
        rasters = (file for file in outputs.files if file.is_raster)
        self.store = TileStore(spool, scan.grid, layers_of(rasters, sorted(set(fitted.model.labels))))
        self.overview = Overview(scan.tiff, fitted.model, shows_uncertainty="panel" in outputs)

    def run(self, edited_mask: Path | None) -> list[Tally]:
        """Returns each window's totals."""
        scan, count = self._scan, self._model.count
        with ExitStack() as files:
            edits = edited_mask and files.enter_context(edited_windows(edited_mask, scan.tiff.shape, count))
            tallies = scan.map(
                partial(self._label, edits), scan.grid.windows(), self.store.pixel_bytes(count)
            )
        self.tally = total(tallies)
        sizes = [self._true_sizes[corner] for corner in sorted(self._true_sizes)]
        self.extent = Extent(scan.tiff.shape, self._scale, np.sum(sizes, axis=0) if sizes else None, None)
        return tallies

    def _label(self, edits: Callable[[Window], Any] | None, window: Window) -> Tally:
        picture, frame = self._scan.read(window, self._model.extractor.halo)
        around = self._labeller(picture, frame, self._scan.evened(picture, frame))
        edited, tallies = edits(window) if edits else None, []
        for tile in self._scan.grid.tiles_in(window):
            labeller = TileLabeller(around, tile)
            page = label_page(labeller, 1, self.levels)
            findings = replace(self._tile_findings, evened=labeller.evened)
            result = Segmentation(page.picture, (page,), findings, self.levels)
            if edited is not None:
                result = with_edited_labels(result, edited[shifted(tile, -window[0].start, -window[1].start)])
            self.store.add(tile, result)
            self.overview.add(tile, result)
            tallies.append(result.tally)
            if self._scale and not self._scale.is_uniform:
                corner = tile[0].start, tile[1].start
                self._true_sizes[corner] = self._scale.sizes(result.pages[0].labels, result.count, *corner)
        return total(tallies)
