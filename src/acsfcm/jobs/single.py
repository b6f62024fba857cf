"""One image file, from reading to saved outputs."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from acsfcm.errors import AcsfcmError
from acsfcm.io.picture import Source
from acsfcm.io.read import read_source
from acsfcm.settings import Settings


@dataclass(frozen=True)
class Job:
    image: Path
    folder: Path
    stem: str
    settings: Settings
    outputs: tuple[str, ...]
    overwrite: bool = False


def read_image(image: Any, settings: Settings, channel_axis: Any = "auto") -> Source:
    return read_source(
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
        raise AcsfcmError(f"{image}: {error}") from error


def run_job(job: Job) -> dict[str, Any]:
    """Segment the image and write its outputs. Returns its summary, with the paths written as `outputs`."""
    started = time.perf_counter()
    with naming_errors(job.image), ThreadPoolExecutor(1) as reader:
        # Decoding releases the GIL, so on a first call it hides behind Numba's start-up.
        reading = reader.submit(read_image, job.image, job.settings)
        from acsfcm.export.summary import summary_of
        from acsfcm.jobs import saving
        from acsfcm.segmentation.pipeline import segment_source

        source = reading.result()
        owned = saving.owned_files(source, job.folder, job.stem, job.overwrite)
        saving.check_outputs(owned, source, job.stem, job.outputs, job.settings)
        read = time.perf_counter()
        result = segment_source(source, job.settings, measure=True)
        result.findings.seconds["read"] = read - started
        status = job.image.stat()
        stamp = f"{saving.settings_stamp(job.settings)} {status.st_size} {status.st_mtime_ns}"
        paths = saving.save_outputs(result, owned, job.stem, job.outputs, stamp)
    return summary_of(result) | {"outputs": [str(path) for path in paths]}
