"""Write files so that a reader, or a crash, never meets half of one; and CSV that spreadsheets open."""

import csv
import os
import secrets
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from acsfcm.core.errors import AcsfcmError

PARTIAL_SUFFIX = ".acsfcm-partial"

_FORMULA_STARTS = ("=", "+", "-", "@")


@contextmanager
def reporting_write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise AcsfcmError(f"Cannot write to {path}: {error.strerror or error}.") from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a hidden file to write; it takes the place of `path` if the block succeeds."""
    partial = path.with_name(f".{os.getpid()}-{secrets.token_hex(4)}{PARTIAL_SUFFIX}")
    with reporting_write_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield partial
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def _as_text(cell: object) -> object:
    is_formula = isinstance(cell, str) and (
        cell.lstrip().startswith(_FORMULA_STARTS) or cell[:1] in ("\t", "\r")
    )
    return f"'{cell}" if is_formula else cell


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write rows; pass numbers as numbers, since text that starts like a formula gets an apostrophe."""
    # Excel needs the byte-order mark to read UTF-8.
    with path.open("w", newline="", encoding="utf-8-sig", errors="backslashreplace") as file:
        writer = csv.writer(file)
        writer.writerow(map(_as_text, header))
        writer.writerows(map(_as_text, row) for row in rows)
