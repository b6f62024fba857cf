"""Keep the decoders' warnings and log lines from the user, and turn their failures into our error."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from typing import Any

from acsfcm.errors import AcsfcmError

_LOGGERS = ("tifffile", "imagecodecs", "PIL.TiffImagePlugin", "nibabel.global")
_held_back: ContextVar[list[logging.LogRecord] | None] = ContextVar("held_back", default=None)


class _MatchesWhileReading(type):
    def __subclasscheck__(cls, category: type) -> bool:
        return _held_back.get() is not None


class _RaisedWhileReading(Warning, metaclass=_MatchesWhileReading):
    """Stands for every warning on a thread that is reading, and for none elsewhere."""


def _hold_back(record: logging.LogRecord) -> bool:
    records = _held_back.get()
    if records is not None:
        records.append(record)
    return records is None


@contextmanager
def _first_in(filters: Any, entry: object) -> Iterator[None]:
    filters.insert(0, entry)
    try:
        yield
    finally:
        with suppress(ValueError):  # another thread may have reset the list
            filters.remove(entry)


@contextmanager
def quiet() -> Iterator[None]:
    # `warnings.catch_warnings` swaps the filters of all threads, and two readers would restore each other's.
    with ExitStack() as stack:
        stack.callback(_held_back.reset, _held_back.set([]))
        stack.enter_context(_first_in(warnings.filters, ("ignore", None, _RaisedWhileReading, None, 0)))
        for name in _LOGGERS:
            stack.enter_context(_first_in(logging.getLogger(name).filters, _hold_back))
        yield


def logged_errors() -> list[str]:
    """The errors that a decoder has logged, and carried on from, during this `reading`."""
    return [record.getMessage() for record in _held_back.get() or () if record.levelno >= logging.ERROR]


@contextmanager
def reading(name: object) -> Iterator[None]:
    """Run a decoder in silence. Any failure becomes an AcsfcmError that starts with `name`."""
    try:
        with quiet():
            yield
    except AcsfcmError as error:
        raise type(error)(f"{name}: {error}") from None
    except Exception as error:  # damaged files make decoders raise nearly every type there is
        raise AcsfcmError(f"{name}: {_cause(error)}") from error


def _cause(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "there is not enough memory to decode it"
    if isinstance(error, FileNotFoundError):
        return "no such file"
    if isinstance(error, OSError) and error.filename is not None:
        return f"cannot be read ({error.strerror})"
    detail = " ".join(str(error).split()) or type(error).__name__
    return f"the image is truncated, damaged or of an unsupported kind ({detail})"
