"""Write files so that a reader, or a crash, never meets half of one."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from acsfcm.errors import AcsfcmError

PARTIAL_SUFFIX = ".acsfcm-partial"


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
