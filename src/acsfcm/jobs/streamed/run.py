"""The passes over a large TIFF: sample, fit, then label, count and compress."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from acsfcm.errors import AcsfcmError, UsageError
from acsfcm.export.outputs import output_files, writers_for
from acsfcm.export.summary import summarise, write_summary
from acsfcm.features.display import display_levels
from acsfcm.features.levels import Levels
from acsfcm.image import Image, Window
from acsfcm.io.atomic import reporting_write_errors
from acsfcm.io.manifest import OutputManifest, Writer, scratch_file
from acsfcm.jobs.saving import check_outputs
from acsfcm.jobs.streamed import rasters
from acsfcm.jobs.streamed.overview import Overview
from acsfcm.jobs.streamed.piece import WindowLabeller
from acsfcm.jobs.streamed.sampling import NOTHING_LEFT, Drawn, as_classes
from acsfcm.jobs.streamed.scan import Scan, open_scan
from acsfcm.methods.classes import Fitted, pixel_budget
from acsfcm.methods.colour_table import TableLabeller, colour_table, is_worth_a_table
from acsfcm.methods.labelling import label_page
from acsfcm.methods.model import Model, PixelLabeller, as_model
from acsfcm.methods.result import Findings, Segmentation
from acsfcm.methods.tally import Tally, total
from acsfcm.settings import Settings

SAMPLED_WINDOWS = 512
_LEVEL_WINDOWS = 64
_PALETTE_LABELS = 255
_WHOLE = "In Python, acsfcm.segment(path, ...).save(...) reads the image whole, if there is memory for that."
_ADVICE = "That is -k auto; pass -k N to set their number, or -r auto to read the image whole."


class Labelled(NamedTuple):
    overview: Overview
    store: rasters.TileStore
    tallies: list[Tally]
    """One for each window."""


def _refuse_unstreamable(outputs: tuple[str, ...], count: int | str | None) -> None:
    if "table" in outputs:
        raise UsageError(
            "--save table needs the whole image in memory, since connected pieces cross tiles, and this one "
            f"is streamed. Leave it out: the summary has each class's exact area. {_WHOLE}"
        )
    if "flat" in outputs and isinstance(count, int) and count > _PALETTE_LABELS:
        raise UsageError(
            f"--save flat takes at most {_PALETTE_LABELS} classes for a streamed image. "
            f"Leave it out: the summary has each class's colour. {_WHOLE}"
        )


def _label(scan: Scan, fitted: Fitted, levels: Levels, store: rasters.TileStore, panel: bool) -> Labelled:
    model = fitted.model
    overview = Overview(scan.tiff, model, shows_uncertainty=panel)
    findings = Findings.of_classes(fitted, replace(scan.settings, threads=1))
    labeller: Callable[..., PixelLabeller] = partial(PixelLabeller, model)
    corner = scan.tiff.window(slice(0, 1), slice(0, 1))
    if is_worth_a_table(model, corner, scan.tiff.shape):
        labeller = partial(TableLabeller, model, table=colour_table(model, corner, scan.settings.threads))

    def work(window: Window) -> Tally:
        around = labeller(*scan.read(window, model.extractor.halo))
        tallies = []
        for tile in scan.grid.tiles_in(window):
            page = label_page(WindowLabeller(around, tile), 1, levels)
            result = Segmentation(page.picture, (page,), findings, levels)
            store.add(tile, result)
            overview.add(tile, result)
            tallies.append(result.tally)
        return total(tallies)

    return Labelled(overview, store, scan.map(work, scan.grid.windows(), store.pixel_bytes(model.count)))


def _has_missed_a_class(tallies: list[Tally], seen: list[int], count: int) -> bool:
    """Whether unsampled windows fit so much worse than any sampled one that they might earn a centre.

    A centre lowers J by about a `count`th of it; a twentieth of that is already enough to look again.
    """
    costs = np.array([tally.objective for tally in tallies])
    return bool((costs - costs[seen].max()).clip(0).sum() > costs.sum() / (20 * count))


def _levels(scan: Scan, drawn: Drawn | None, corner: Image) -> Levels:
    if scan.tiff.dtype == np.uint8:
        return display_levels([corner])
    drawn = drawn or scan.sampler().draw(pixel_budget(scan.settings), _LEVEL_WINDOWS)
    return display_levels([excerpt.picture for excerpt in drawn.excerpts])


def _files(corner: Image, stem: str, outputs: tuple[str, ...], model: Model) -> dict[str, rasters.Layer]:
    return output_files(_all_tiff(corner), stem, outputs, sorted(set(model.labels)))


def _all_tiff(corner: Image) -> Image:
    """A source whose per-pixel outputs all have TIFF names, as a stack's do."""
    return Image.stacked((corner, corner))


def _passes(
    scan: Scan, model: Model | None, corner: Image, stem: str, outputs: tuple[str, ...], spool: IO[bytes]
) -> tuple[Labelled, Findings, Levels]:
    seconds = {"fit": 0.0, "label": 0.0}
    # Decoding is most of the work, so try a spread of windows first. Labelling checks that on every pixel.
    for most in (SAMPLED_WINDOWS, len(scan.grid.windows())):
        started = time.perf_counter()
        fitted, drawn = (Fitted(model), None) if model else scan.sampler().fit(scan.settings, most)
        levels, layers = _levels(scan, drawn, corner), _files(corner, stem, outputs, fitted.model).values()
        sampled = time.perf_counter()
        spool.seek(0)
        labelled = _label(
            scan, fitted, levels, rasters.TileStore(spool, scan.grid, layers), "panel" in outputs
        )
        seconds["fit"] += sampled - started
        seconds["label"] += time.perf_counter() - sampled
        if not (drawn and _has_missed_a_class(labelled.tallies, drawn.seen, fitted.model.count)):
            break
    return labelled, replace(Findings.of_classes(fitted, scan.settings), seconds=seconds), levels


@contextmanager
def _spool(folder: Path) -> Iterator[IO[bytes]]:
    """On the outputs' disk, since the system's temporary folder may be held in memory."""
    with reporting_write_errors(folder), scratch_file(folder) as file:
        yield file


@contextmanager
def segmented(
    path: Path, manifest: OutputManifest, stem: str, settings: Settings, outputs: tuple[str, ...]
) -> Iterator[tuple[dict[str, Any], Segmentation, dict[str, Writer]]]:
    """The summary, the overview, and the outputs' writers, which work until the block ends."""
    settings, notes = as_classes(settings, _ADVICE)
    model = None if settings.model is None else as_model(settings.model)
    _refuse_unstreamable(outputs, model.count if model else settings.classes)
    with open_scan(path, settings, model) as scan:
        tiff = scan.tiff
        corner = tiff.window(slice(0, 1), slice(0, 1))
        check_outputs(manifest, _all_tiff(corner), stem, outputs, settings)
        with _spool(manifest.folder) as spool:
            labelled, findings, levels = _passes(scan, model, corner, stem, outputs, spool)
            tally = total(labelled.tallies)
            if not tally.pixels[1:].any():
                raise AcsfcmError(NOTHING_LEFT)
            page = labelled.overview.page(tally)
            source = replace(page.picture, path=path, geotags=tiff.geotags, notes=tiff.notes + notes)
            overview = Segmentation(source, (page,), findings, levels)
            summary = summarise(path.name, (1, *tiff.shape), findings, tally, levels, overview.notes)
            summary["overlay_step"] = labelled.overview.step

            assert findings.model
            writers: dict[str, Writer] = {}
            for name, layer in _files(corner, stem, outputs, findings.model).items():
                if layer[0] in rasters.KINDS:
                    writers[name] = partial(labelled.store.write, layer, overview)
                elif layer[0] == "summary":
                    writers[name] = partial(write_summary, summary)
                else:
                    writers |= writers_for(overview, stem, (layer[0],))
            yield summary, overview, writers
