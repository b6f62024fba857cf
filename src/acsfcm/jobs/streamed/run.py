"""The passes over a large TIFF: sample, fit, then label, count and compress."""

import time
from collections.abc import Iterator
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
from acsfcm.jobs.streamed.sampling import NOTHING_LEFT, Drawn, as_classes
from acsfcm.jobs.streamed.scan import Scan, open_scan
from acsfcm.methods.classes import Fitted, pixel_budget
from acsfcm.methods.model import Model, as_model
from acsfcm.methods.result import Segmentation
from acsfcm.methods.tally import Tally
from acsfcm.settings import Settings

SAMPLED_WINDOWS = 512
_LEVEL_WINDOWS = 64
_ADVICE = "That is -k auto; pass -k N to set their number, or -r auto to read the image whole."


def _refuse_unstreamable(outputs: Selection) -> None:
    for name in outputs.names:
        if OUTPUTS[name].streaming is Streaming.NONE:
            raise UsageError(
                f"--save {name} needs the whole image in memory, and this one is streamed. Leave it out or, "
                "if there is memory for that, call acsfcm.segment(path, ...).save(...) in Python."
            )


def _has_missed_a_class(tallies: list[Tally], seen: list[int], count: int) -> bool:
    """Whether unsampled windows fit so much worse than any sampled one that they might earn a centre.

    A centre lowers J by about a `count`th of it; a twentieth of that is already enough to look again.
    """
    costs = np.array([tally.objective for tally in tallies])
    return bool((costs - costs[seen].max()).clip(0).sum() > costs.sum() / (20 * count))


def _levels(scan: Scan, drawn: Drawn | None) -> Levels:
    if scan.tiff.dtype == np.uint8:
        return BYTES
    drawn = drawn or scan.sampler().draw(pixel_budget(scan.settings), _LEVEL_WINDOWS)
    return display_levels([excerpt.picture for excerpt in drawn.excerpts])


def _passes(
    scan: Scan, model: Model | None, outputs: Selection, spool: IO[bytes], edited_mask: Path | None
) -> tuple[Labelling, dict[str, float]]:
    """Also returns the seconds that each step took."""
    seconds = {"fit": 0.0, "label": 0.0}
    # Decoding is most of the work, so try a spread of windows first. Labelling checks that on every pixel.
    for most in (SAMPLED_WINDOWS, len(scan.grid.windows())):
        started = time.perf_counter()
        fitted, drawn = (Fitted(model), None) if model else scan.sampler().fit(scan.settings, most)
        labelling = Labelling(scan, fitted, _levels(scan, drawn), outputs, spool)
        sampled = time.perf_counter()
        tallies = labelling.run(edited_mask)
        seconds["fit"] += sampled - started
        seconds["label"] += time.perf_counter() - sampled
        if not (drawn and _has_missed_a_class(tallies, drawn.seen, fitted.model.count)):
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
        overview = Segmentation(scan.tiff.described(page.picture), (page,), findings, labelling.levels)
        summary = summary_of(overview, labelling.extent) | {"overlay_step": labelling.overview.step}
        return destination.save(overview, summary, stamp, labelling.store.writers(overview))
