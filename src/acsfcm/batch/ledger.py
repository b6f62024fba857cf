"""What became of each image, kept on disk so that memory does not grow with the folder."""

import json
import tempfile
from array import array
from collections.abc import Iterator
from typing import Any

from acsfcm.errors import AcsfcmError

Row = dict[str, Any]
"""An image's `name`, and either an `error` or its `labels`, `uncertainty`, `scores` and more."""

_BYTES_IN_MEMORY = 1 << 20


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
