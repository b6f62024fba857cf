"""A batch's hold on its output folder."""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from acsfcm.batch.finding import REPORT_FILES
from acsfcm.export.outputs import SUBFOLDERS
from acsfcm.io.atomic import PARTIAL_SUFFIX
from acsfcm.io.manifest import RECORD_FOLDER, check_folder, folder_lock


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
    with folder_lock(output, "batch", wait=False):
        _sweep(output, subfolders)
        try:
            yield
        finally:
            _sweep(output, subfolders)
