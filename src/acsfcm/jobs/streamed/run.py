"""The passes over a large TIFF: sample, fit, then label, count and compress."""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING

import numpy as np

from acsfcm.errors import AcsfcmError, UsageError
from acsfcm.evaluation.grid import Grid
from acsfcm.export.outputs import GEOJSON, OBJECT_NUMBERS, OBJECT_TABLE, OUTPUTS, Selection, Streaming
from acsfcm.export.summary import summary_of
from acsfcm.features.display import display_levels
from acsfcm.features.levels import BYTES, Levels
from acsfcm.io.atomic import reporting_write_errors
from acsfcm.io.manifest import scratch_file
from acsfcm.jobs.edited import EditedMask
from acsfcm.jobs.saving import Destination, Layer, Saved
from acsfcm.jobs.streamed.labelling import Labelling
from acsfcm.jobs.streamed.overview import Reduced
from acsfcm.jobs.streamed.scan import SAMPLED_WINDOWS, Scan, open_scan
from acsfcm.jobs.streamed.tile import as_classes
from acsfcm.measure.objects import chosen_label
from acsfcm.methods.classes import Fitted, PixelDraw, check_model, fit_classes
from acsfcm.methods.model import Model, as_model
from acsfcm.methods.sampler import NOTHING_LEFT
from acsfcm.methods.tally import Tally, total
from acsfcm.settings import Settings

if TYPE_CHECKING:
    from acsfcm.jobs.streamed.objects import StreamedObjects

_LEVEL_PIXELS, _LEVEL_WINDOWS = 8192, 64
_ADVICE = "That is -k auto; pass -k N to set their number, or -r auto to read the image whole."


def _refuse_unstreamable(outputs: Selection) -> None:
    for name in outputs.names:
        streaming = OUTPUTS[name].streaming
        if streaming is Streaming.NONE or (streaming is Streaming.OBJECTS and "objects" not in outputs):
            remedy = "Leave it out" if streaming is Streaming.NONE else "Add --objects"
            raise UsageError(
                f"--save {name} needs the whole image in memory, and this one is streamed. {remedy} or, "
                "if there is memory for that, call acsfcm.segment(path, ...).save(...) in Python."
            )


def _has_missed_a_class(tallies: list[Tally], seen: Sequence[int], count: int) -> bool:
    """Whether unsampled windows fit so much worse than any sampled one that they might earn a centre.

    A centre lowers J by about a `count`th of it; a twentieth of that is already enough to look again.
    """
    costs = np.array([tally.objective for tally in tallies])
    return bool((costs - costs[list(seen)].max()).clip(0).sum() > costs.sum() / (20 * count))


def _levels(scan: Scan) -> Levels:
    if scan.tiff.dtype == np.uint8:
        return BYTES
    drawn = scan.sampler().draw(PixelDraw(), _LEVEL_PIXELS, _LEVEL_WINDOWS)
    return display_levels([sample.image for sample in drawn.samples])


def _passes(
    scan: Scan, model: Model | None, outputs: Selection, spool: IO[bytes], edits: EditedMask | None
) -> tuple[Labelling, dict[str, float]]:
    """Also returns the seconds that each step took."""
    seconds = {"fit": 0.0, "label": 0.0}
    if model:
        check_model(model, scan.tiff.window(slice(0, 1), slice(0, 1)), scan.sampler())
    levels, scan = _levels(scan), scan.with_shading(model)
    # Decoding is most of the work, so try a spread of windows first. Labelling checks that on every pixel.
    for most in (SAMPLED_WINDOWS, len(scan.grid.windows())):
        started = time.perf_counter()
        fitted = Fitted(model) if model else fit_classes(scan.sampler(), scan.settings, most)
        if scan.settings.objects is not None:  # a wrong one fails before the long pass
            chosen_label(scan.settings.objects, fitted.model.names, fitted.model.count)
        labelling = Labelling(scan, fitted, levels, outputs, spool, edits)
        sampled = time.perf_counter()
        labelling.run()
        seconds["fit"] += sampled - started
        seconds["label"] += time.perf_counter() - sampled
        if model or not _has_missed_a_class(labelling.tallies, fitted.seen, fitted.model.count):
            break
    return labelling, seconds


def _overview(labelling: Labelling, notes: tuple[str, ...], seconds: dict[str, float]) -> Reduced:
    tally, findings = total(labelling.tallies), labelling.findings
    if not tally.pixels[1:].any():
        raise AcsfcmError(NOTHING_LEFT)
    page = labelling.overview.page(tally)
    evened = page.picture if labelling.scan.shading else None  # shows the writers what the tiles are like
    findings = replace(findings, notes=notes + findings.notes, seconds=seconds, evened=evened)
    return Reduced(labelling.scan.tiff.described(page.picture), (page,), findings, labelling.levels)


def _find_objects(labelling: Labelling, spool: IO[bytes]) -> "StreamedObjects":
    from acsfcm.jobs.streamed.objects import find_streamed_objects

    scan, findings = labelling.scan, labelling.findings
    assert scan.settings.objects is not None
    label = chosen_label(scan.settings.objects, findings.names, len(findings.centers))
    amounts = [int(tally.pixels[label]) for tally in labelling.tallies]
    return find_streamed_objects(
        scan, labelling.segment, label, amounts, findings.has_plain_background, spool
    )


@contextmanager
def _spool(folder: Path) -> Iterator[IO[bytes]]:
    """On the outputs' disk, since the system's temporary folder may be held in memory."""
    with reporting_write_errors(folder), scratch_file(folder) as file:
        yield file


def run_streamed(
    path: Path, settings: Settings, destination: Destination, stamp: str, edited_mask: Path | None = None
) -> Saved:
    """Segment the file into classes and write its outputs."""
    settings, notes = as_classes(settings, _ADVICE)
    model = None if settings.model is None else as_model(settings.model)
    _refuse_unstreamable(destination.outputs)
    destination.check(".tif", settings)
    with ExitStack() as files:
        scan = files.enter_context(open_scan(path, settings, model))
        edits = (
            files.enter_context(closing(EditedMask(edited_mask, Grid.of_tiff(scan.tiff))))
            if edited_mask
            else None
        )
        spool = files.enter_context(_spool(destination.manifest.folder))
        labelling, seconds = _passes(scan, model, destination.outputs, spool, edits)
        overview, extent = _overview(labelling, notes, seconds), labelling.extent
        writers = labelling.store.writers(overview)
        if settings.objects is not None:
            objects = _find_objects(labelling, files.enter_context(_spool(destination.manifest.folder)))
            overview = overview.with_objects(objects.found, objects.reduced(labelling.overview.step))
            extent = extent._replace(objects=objects.found)
            writers[Layer(OBJECT_NUMBERS)] = objects.write_numbers
            writers[Layer(OBJECT_TABLE)] = objects.write_table
            writers[Layer(GEOJSON)] = partial(objects.write_geojson, overview)
        summary = summary_of(overview, extent) | {"overlay_step": labelling.overview.step}
        return destination.save(overview, summary, stamp, writers)
