"""The passes over a large TIFF: sample, fit, then label, count and compress."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO

import numpy as np

from acsfcm.errors import AcsfcmError, UsageError
from acsfcm.export.outputs import OUTPUTS, Selection, Streaming
from acsfcm.export.summary import summary_of
from acsfcm.features.display import display_levels
from acsfcm.features.levels import BYTES, Levels
from acsfcm.io.atomic import reporting_write_errors
from acsfcm.io.manifest import scratch_file
from acsfcm.jobs.saving import Destination, Saved
from acsfcm.jobs.streamed.labelling import Labelling
from acsfcm.jobs.streamed.scan import SAMPLED_WINDOWS, Scan, open_scan
from acsfcm.jobs.streamed.tile import as_classes
from acsfcm.methods.classes import Fitted, PixelDraw, check_model, fit_classes
from acsfcm.methods.model import Model, as_model
from acsfcm.methods.result import Segmentation
from acsfcm.methods.sampler import NOTHING_LEFT
from acsfcm.methods.tally import Tally
from acsfcm.settings import Settings

_LEVEL_PIXELS, _LEVEL_WINDOWS = 8192, 64
_ADVICE = "That is -k auto; pass -k N to set their number, or -r auto to read the image whole."


def _refuse_unstreamable(outputs: Selection) -> None:
    for name in outputs.names:
        if OUTPUTS[name].streaming is Streaming.NONE:
            raise UsageError(
                f"--save {name} needs the whole image in memory, and this one is streamed. Leave it out or, "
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
    scan: Scan, model: Model | None, outputs: Selection, spool: IO[bytes], edited_mask: Path | None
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
        labelling = Labelling(scan, fitted, levels, outputs, spool)
        sampled = time.perf_counter()
        tallies = labelling.run(edited_mask)
        seconds["fit"] += sampled - started
        seconds["label"] += time.perf_counter() - sampled
        if model or not _has_missed_a_class(tallies, fitted.seen, fitted.model.count):
            break
    return labelling, seconds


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
    with open_scan(path, settings, model) as scan, _spool(destination.manifest.folder) as spool:
        labelling, seconds = _passes(scan, model, destination.outputs, spool, edited_mask)
        if not labelling.tally.pixels[1:].any():
            raise AcsfcmError(NOTHING_LEFT)
        page, findings = labelling.overview.page(labelling.tally), labelling.findings
        findings = replace(
            findings, notes=notes + findings.notes, seconds=seconds, is_edited=edited_mask is not None
        )
        if findings.settings.shading or (model and model.shading):
            findings = replace(findings, evened=page.picture)  # shows the writers what the tiles are like
        overview = Segmentation(scan.tiff.described(page.picture), (page,), findings, labelling.levels)
        summary = summary_of(overview, labelling.extent) | {"overlay_step": labelling.overview.step}
        return destination.save(overview, summary, stamp, labelling.store.writers(overview))
