"""A batch's hold on its output folder."""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from acsfcm.batch.finding import REPORT_FILES
from acsfcm.errors import AcsfcmError
from acsfcm.export.outputs import SUBFOLDERS
from acsfcm.io.atomic import PARTIAL_SUFFIX, reporting_write_errors
from acsfcm.io.manifest import RECORD_FOLDER, check_folder


def _sweep(output: Path, subfolders: Collection[str]) -> None:
    """Remove the hidden files that a killed process was writing."""
    for folder in {"", REPORT_FILES, *subfolders}:
        for below in (*SUBFOLDERS, RECORD_FOLDER):
            with suppress(OSError), os.scandir(output / folder / below) as entries:
                for entry in entries:
                    if entry.name.endswith(PARTIAL_SUFFIX):
                        Path(entry).unlink(missing_ok=True)


@contextmanager
def holding(output: Path, subfolders: Collection[str]) -> Iterator[None]:
    """Keep other batches out, so that the table describes the masks, and clear up after killed workers."""
    check_folder(output)
    lock = FileLock(output / RECORD_FOLDER / "batch.lock", blocking=False)
    with reporting_write_errors(output):
        (output / RECORD_FOLDER).mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except Timeout:
            raise AcsfcmError(
                f"Another batch is writing to {output}. Wait until it ends, or choose another output folder."
            ) from None
    try:
        _sweep(output, subfolders)
        yield
    finally:
        _sweep(output, subfolders)
        lock.release()
