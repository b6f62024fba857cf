"""One image file, from reading to saved outputs: the same for `segment`, a folder and a cluster."""

import hashlib
import sys
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from acsfcm.core.errors import AcsfcmError
from acsfcm.core.image import Image
from acsfcm.core.output_table import MASK, Selection
from acsfcm.core.settings import Settings
from acsfcm.io.images import read
from acsfcm.io.manifest import OutputManifest
from acsfcm.io.names import side_files, stem_of
from acsfcm.jobs.inputs import (
    InputsAmongOutputs,
    distinct_files,
    file_stamp,
    for_image,
    input_files,
    output_stems,
    reading_options,
    settings_stamp,
    should_stream,
)

if TYPE_CHECKING:
    from acsfcm.jobs.marks import Marks
    from acsfcm.jobs.saving import Destination, Saved


@dataclass(frozen=True)
class Job:
    image: Path
    folder: Path
    stem: str
    settings: Settings
    outputs: Selection
    overwrite: bool = False
    inputs: tuple[Path, ...] = ()
    """Files that the rest of the run reads, such as other images, and that its outputs must not replace."""
    marks: "Marks | None" = None
    """Those of the editor, which apply once the image is read."""


def plan_jobs(
    images: Iterable[Path],
    folder: Path,
    settings: Settings,
    outputs: Selection,
    overwrite: bool,
    other_inputs: Iterable[Path] = (),
) -> list[Job]:
    """A job for each distinct image, all into one folder."""
    distinct = distinct_files(images)
    inputs = InputsAmongOutputs([*distinct, *other_inputs], folder)
    return [
        Job(
            image,
            folder,
            stem,
            for_image(settings, "", stem),
            outputs,
            overwrite,
            inputs.named_like(folder, stem),
        )
        for image, stem in zip(distinct, output_stems(distinct), strict=True)
    ]


def read_image(image: Any, settings: Settings) -> Image:
    read_in = read.read_image(
        image,
        max_megapixels=settings.max_megapixels,
        threads=settings.threads,
        **reading_options(settings),
    )
    if settings.mask is None:
        return read_in
    from acsfcm.io.masks.keep import apply_mask

    return apply_mask(read_in, settings.mask, settings.max_megapixels)


@contextmanager
def naming_errors(image: Path) -> Iterator[None]:
    try:
        yield
    except MemoryError as error:
        raise AcsfcmError(f"{image}: there is not enough memory for this image and these outputs") from error
    except AcsfcmError as error:
        if str(image) in str(error):
            raise
        raise type(error)(f"{image}: {error}") from error


def _read_while_importing(job: Job) -> Image:
    if "acsfcm.jobs.saving" in sys.modules:
        return read_image(job.image, job.settings)
    # Decoding releases the GIL, so on a first call it hides behind Numba's start-up.
    with ThreadPoolExecutor(1) as reader:
        reading = reader.submit(read_image, job.image, job.settings)
        import acsfcm.jobs.saving  # noqa: F401

        return reading.result()


class JobRun:
    """A job, together with what its output folder already holds.

    With `keeps_edits`, a mask that someone has corrected is taken as the answer: it stays, and the other
    outputs are made from it. Otherwise such a mask stops the job.
    """

    def __init__(self, job: Job, keeps_edits: bool = False) -> None:
        self._sources = [job.image, *side_files(job.image)]
        self.job, self.manifest = job, self._manifest_for(job, job.stem)
        self.edited_mask: Path | None = None
        if keeps_edits and not job.overwrite:
            self._find_edited_mask()

    def _manifest_for(self, job: Job, stem: str) -> OutputManifest:
        return OutputManifest(
            job.folder,
            stem,
            job.image,
            job.overwrite,
            inputs=[*self._sources, *job.inputs, *input_files(job.settings)],
        )

    def _find_edited_mask(self) -> None:
        """A namesake that comes or goes changes an image's stem. One with an edited mask keeps the old."""
        job = self.job
        for stem in dict.fromkeys([job.stem, stem_of(job.image), job.image.name]):
            manifest = self.manifest if stem == job.stem else self._manifest_for(job, stem)
            for name in manifest.names:
                if MASK.matches(name, stem) and manifest.is_edited(name):
                    self.job, self.manifest = replace(job, stem=stem), manifest
                    self.edited_mask = job.folder / name
                    manifest.adopt(name)
                    self._sources.append(self.edited_mask)
                    return

    @cached_property
    def image_stamp(self) -> str:
        return file_stamp(self.job.image)

    @cached_property
    def stamp(self) -> str:
        """Changes with anything that could change the result."""
        parts = [settings_stamp(self.job.settings), self.image_stamp, *map(file_stamp, self._sources[1:])]
        marks = self.job.marks
        return " ".join([*parts, hashlib.sha256(ascii(marks).encode()).hexdigest()] if marks else parts)

    def run(self) -> "Saved":
        """Segment the image and write its outputs."""
        job, marks = self.job, self.job.marks
        if marks and marks.problem:
            raise AcsfcmError(marks.problem)
        if (marks and (marks.steps or marks.options)) or not should_stream(job.image, job.settings):
            return self._run_in_memory()
        from acsfcm.jobs.streamed import run_streamed

        return run_streamed(job.image, job.settings, self._destination(), self.stamp, self.edited_mask)

    def _destination(self) -> "Destination":
        from acsfcm.jobs.saving import Destination

        job = self.job
        outputs = job.outputs.without("mask") if self.edited_mask else job.outputs
        return Destination(self.manifest, job.stem, outputs, job.image.name, self.image_stamp)

    def _run_in_memory(self) -> "Saved":
        started, settings = time.perf_counter(), self.job.settings
        source = _read_while_importing(self.job)
        from acsfcm.io.images.write import raster_suffix
        from acsfcm.methods.analysis import ImageAnalysis
        from acsfcm.outputs.summary import summary_of
        from acsfcm.pipeline import cut

        stamp, destination = self.stamp, self._destination()
        destination.check_stack(source)
        destination.check(raster_suffix(source), settings)
        reading_time = time.perf_counter() - started
        analysis, marks = ImageAnalysis(source, settings.threads, settings.deep_model), self.job.marks
        if marks and not self.edited_mask:
            settings = marks.applied(settings, analysis)
        result = cut(analysis, settings, measure=True)
        if self.edited_mask:
            from acsfcm.jobs.edited import with_edited_mask

            result = with_edited_mask(result, self.edited_mask, self.manifest)
        summary = summary_of(result)
        summary["timings"]["read"] = round(reading_time, 4)
        return destination.save(result, summary, stamp)


def run_job(job: Job) -> dict[str, Any]:
    """Segment the image and write its outputs.

    Returns its summary, with the paths written as `outputs`, and those of earlier results as `remaining`.
    """
    with naming_errors(job.image):
        run = JobRun(job)
        saved = run.run()
    remaining = [str(job.folder / name) for name in run.manifest.remaining]
    return saved.summary | {"outputs": list(map(str, saved.paths)), "remaining": remaining}
