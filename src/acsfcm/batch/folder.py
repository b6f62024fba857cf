"""What a batch keeps in its output folder: a lock, a ledger of its images, and `model.json`."""

import json
import os
import tempfile
from array import array
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from acsfcm.batch.finding import REPORT_FILES
from acsfcm.core.errors import AcsfcmError
from acsfcm.core.output_table import SUBFOLDERS
from acsfcm.io.atomic import PARTIAL_SUFFIX
from acsfcm.io.manifest import RECORD_FOLDER, OutputManifest, check_folder, folder_lock
from acsfcm.methods.classes.fit import Fitted

Row = dict[str, Any]
"""An image's `name`, and either an `error` or its `labels`, `uncertainty`, `scores` and more."""

_BYTES_IN_MEMORY = 1 << 20

MODEL = "model.json"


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


class Ledger:
    """Rows arrive in any order, and are read in the images' order."""

    def __init__(self, count: int) -> None:
        self._file = tempfile.SpooledTemporaryFile(_BYTES_IN_MEMORY)  # noqa: SIM115
        self._offsets = array("q", [-1]) * count
        self._end = 0

    def put(self, position: int, row: Row) -> None:
        self._offsets[position] = self._end
        try:
            self._file.seek(self._end)
            self._end += self._file.write(json.dumps(row).encode() + b"\n")
        except OSError as error:
            raise AcsfcmError(f"Cannot write to {tempfile.gettempdir()}: {error.strerror}.") from error

    def items(self) -> Iterator[tuple[int, Row]]:
        """The positions that have a row, with it. A row may be put again meanwhile."""
        for position, offset in enumerate(self._offsets):
            if offset >= 0:
                self._file.seek(offset)
                yield position, json.loads(self._file.readline())

    def __iter__(self) -> Iterator[Row]:
        return (row for _, row in self.items())

    def close(self) -> None:
        self._file.close()


class FolderModel:
    def __init__(self, folder: Path, output: Path, overwrite: bool) -> None:
        self.path = output / MODEL
        self._manifest = OutputManifest(output, f"batch/{MODEL}", folder, overwrite)

    @property
    def is_there(self) -> bool:
        return MODEL in self._manifest.names and self.path.is_file()

    def check(self, option: str) -> None:
        """Refuse before the work if `option` would write over a model that is not ours."""
        try:
            self._manifest.check([MODEL])
        except AcsfcmError as error:
            if not self.path.is_file():
                raise
            raise AcsfcmError(f"{error} To apply it, pass --model {self.path} and no {option}.") from None

    def notes_if_current(self, stamp: str) -> list[str] | None:
        return self._manifest.finished(stamp)

    def save(self, fitted: Fitted, stamp: str | None = None) -> list[str]:
        """Returns the fit's notes."""
        text, notes = fitted.model.to_json(), list(fitted.notes)
        self._manifest.write(
            {MODEL: lambda path: path.write_text(text, encoding="utf-8")}, notes, stamp=stamp
        )
        return notes
