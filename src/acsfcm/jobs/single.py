"""One image file, from reading to saved outputs: the same for `segment`, a folder and a cluster."""

import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from acsfcm.errors import AcsfcmError
from acsfcm.image import Image
from acsfcm.io import read
from acsfcm.io.manifest import OutputManifest
from acsfcm.jobs.streamed import run_streamed, should_stream
from acsfcm.settings import Settings

if TYPE_CHECKING:
    from acsfcm.methods.result import Segmentation

Remember = Callable[[dict[str, Any], "Segmentation"], Any]
Saved = tuple[dict[str, Any], list[Path]]
"""The summary, and the paths written."""


class Notebook(Protocol):
    """What a batch keeps of an image beside its outputs, so that a later run can pass over it."""

    def note(self, summary: dict[str, Any], result: "Segmentation") -> dict[str, Any]:
        """JSON data, asked for once the outputs are in place. A streamed image's `result` is reduced."""

    def is_current(self, noted: dict[str, Any]) -> bool: ...


@dataclass(frozen=True)
class Job:
    image: Path
    folder: Path
    stem: str
    settings: Settings
    outputs: tuple[str, ...]
    overwrite: bool = False


class Done(NamedTuple):
    noted: dict[str, Any]
    is_resumed: bool


def read_image(image: Any, settings: Settings, channel_axis: Any = "auto") -> Image:
    return read.read_image(
        image,
        mask=settings.mask,
        channel_axis=channel_axis,
        max_megapixels=settings.max_megapixels,
        threads=settings.threads,
    )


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


def _stamp(job: Job) -> str:
    from acsfcm.jobs.saving import file_stamp, settings_stamp

    return f"{settings_stamp(job.settings)} {file_stamp(job.image)}"


def _in_memory(job: Job, manifest: OutputManifest, stamp: str | None, remember: Remember) -> Saved:
    started = time.perf_counter()
    source = _read_while_importing(job)
    from acsfcm.export.summary import summary_of
    from acsfcm.jobs.saving import check_outputs, save_outputs
    from acsfcm.methods.pipeline import segment_source

    stamp = stamp or _stamp(job)
    check_outputs(manifest, source, job.stem, job.outputs, job.settings)
    decoded = time.perf_counter()
    result = segment_source(source, job.settings, measure=True)
    result.findings.seconds["read"] = decoded - started
    summary = summary_of(result)
    remembered = partial(remember, summary, result)
    return summary, save_outputs(result, manifest, job.stem, job.outputs, stamp, remembered)


def _segment_and_save(job: Job, manifest: OutputManifest, stamp: str | None, remember: Remember) -> Saved:
    if not should_stream(job.image, job.settings):
        return _in_memory(job, manifest, stamp, remember)
    return run_streamed(
        job.image, manifest, job.stem, job.settings, job.outputs, stamp or _stamp(job), remember
    )


def run_job(job: Job) -> dict[str, Any]:
    """Segment the image and write its outputs. Returns its summary, with the paths written as `outputs`."""
    with naming_errors(job.image):
        manifest = OutputManifest(job.folder, job.stem, job.image, job.overwrite)
        summary, paths = _segment_and_save(job, manifest, None, lambda summary, result: None)
    return summary | {"outputs": [str(path) for path in paths]}


def resume_job(
    job: Job, notebook: Notebook, room: Callable[[], AbstractContextManager[Any]] = nullcontext
) -> Done:
    """`run_job`, unless an earlier run's outputs and notes still hold. The work is done within `room`."""
    kept: dict[str, Any] = {"outputs": job.outputs}

    def remember(summary: dict[str, Any], result: "Segmentation") -> dict[str, Any]:
        kept["noted"] = notebook.note(summary, result)
        return kept

    with naming_errors(job.image):
        manifest, stamp = OutputManifest(job.folder, job.stem, job.image, job.overwrite), _stamp(job)
        earlier = manifest.finished(stamp)
        if earlier and set(job.outputs) <= set(earlier["outputs"]) and notebook.is_current(earlier["noted"]):
            return Done(earlier["noted"], is_resumed=True)
        with room():
            _segment_and_save(job, manifest, stamp, remember)
    return Done(kept["noted"], is_resumed=False)
