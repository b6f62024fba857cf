"""What a reader hands over: samples as stored and what the file says they mean, or else a clear error."""

import logging
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from acsfcm.core.errors import MAX_BANDS, AcsfcmError
from acsfcm.core.image import Calibration, Georeference
from acsfcm.core.threads import map_threads
from acsfcm.core.units import Spacing
from acsfcm.core.windows import spans

if TYPE_CHECKING:
    from acsfcm.io.images.nifti import NiftiGrid

CACHE_PIXELS = 1 << 16

ChannelAxis = int | Literal["auto", "none"] | None
AlphaUse = Literal["mask", "band"] | None
Model = Literal["bands", "inverted", "rgb", "palette", "cmyk", "lab", "offset lab", "ycbcr"]

RESOLUTION_TAGS = (282, 283, 296)  # of TIFF and EXIF: across, down and their unit
_LOGGERS = ("tifffile", "imagecodecs", "PIL.TiffImagePlugin", "nibabel.global")
_held_back: ContextVar[list[logging.LogRecord] | None] = ContextVar("held_back", default=None)


def by_rows(
    work: Callable[[slice], NDArray[Any]],
    shape: Sequence[int],
    threads: int | None = 1,
    block_pixels: int = CACHE_PIXELS,
) -> NDArray[Any]:
    """Join `work(rows)`, over blocks of rows of an image of size `shape`, into one new array."""
    work = np.errstate(all="ignore")(work)  # left-out pixels may hold anything
    blocks = spans(shape[0], max(1, block_pixels // shape[1]))
    if len(blocks) == 1:
        return np.ascontiguousarray(work(blocks[0]))
    first_row = work(slice(0, 1))
    joined = np.empty((shape[0], *first_row.shape[1:]), first_row.dtype)

    def fill(rows: slice) -> None:
        joined[rows] = work(rows)

    map_threads(fill, blocks, threads)
    return joined


def packed(samples: NDArray[Any], bands: Sequence[int], dtype: np.dtype[Any]) -> NDArray[Any]:
    """The given bands as a C-contiguous array of `dtype`; `samples` itself if it is that already."""
    every_band = list(bands) == list(range(samples.shape[2]))
    if every_band and (samples.flags.c_contiguous or len(bands) > 8):
        return np.ascontiguousarray(samples, dtype)
    result = np.empty((*samples.shape[:2], len(bands)), dtype)
    # A band at a time: NumPy copies slowly when the innermost axis is only a few items long.
    for rows in spans(len(samples), max(1, CACHE_PIXELS // samples.shape[1])):
        for position, band in enumerate(bands):
            result[rows, :, position] = samples[rows, :, band]
    return result


@dataclass(frozen=True)
class Meaning:
    """How to read stored samples. Grey is "bands" with one band; "inverted" is min-is-white."""

    model: Model = "bands"
    bits: int | None = None
    """Bits a sample, where they do not fill the dtype."""
    order: tuple[int, ...] | None = None
    """The bands that hold red, green and blue, where the file names them."""
    alpha: int | None = None
    """The band that holds opacity."""
    opaque: float | None = None
    """That band's value at full opacity, where it is not the largest that the samples can hold."""
    premultiplied: bool = False
    palette: NDArray[np.uint8] | None = None
    """(entries, 3), or (entries, 4) with opacity."""
    transparent: Any = None
    """The one stored value, or colour, that stands for full transparency."""
    nodata: float | None = None
    profile: bytes | None = None
    from_booleans: bool = False
    """Saved from an array of booleans, which tifffile marks as min-is-white although True was meant."""
    unsettled: frozenset[str] = frozenset()
    """The fields, among `alpha`, `opaque` and `bits`, on which the header alone cannot be trusted."""


class StoredPage(NamedTuple):
    samples: NDArray[Any]
    """(height, width, bands), upright, with any strides."""
    meaning: Meaning
    valid: NDArray[np.bool_] | None = None


class Metadata(NamedTuple):
    """What a file's header says beyond the samples. See the fields of `Image`."""

    depth: int = 1
    is_plain_stack: bool = True
    """Nothing says whether the pages are depth or time."""
    spacing: Spacing | None = None
    frame_seconds: float | None = None
    calibration: Calibration = Calibration()
    band_names: tuple[str, ...] = ()
    georeference: Georeference | None = None
    nifti: "NiftiGrid | None" = None
    dpi: tuple[float, float] | None = None


def stated_dpi(across: Any, down: Any, unit: Any = 2, is_turned: bool = False) -> tuple[float, float] | None:
    """From the resolution tags of TIFF and EXIF, whose unit is 2 for an inch and 3 for a centimetre."""
    with suppress(TypeError, ValueError, KeyError):  # missing or broken
        across, down = (float(dots) * {2: 1, 3: 2.54}[unit] for dots in (across, down))
        if 1 < across < 1 << 16 and 1 < down < 1 << 16:  # as much as JPEG can hold
            return (down, across) if is_turned else (across, down)
    return None


class Decoded(NamedTuple):
    frames: list[StoredPage]
    notes: tuple[str, ...] = ()
    metadata: Metadata = Metadata()
    format: str = ""
    software: str = ""
    """The program that wrote the file, if it says."""
    lossy: bool = False
    is_partial: bool = False
    """The file holds other images, which were passed over."""


class Reader(Protocol):
    """An open file of which only the header has been read."""

    @property
    def pixels(self) -> int:
        """Pixels on all the pages that `decode` gives."""

    def decode(self, threads: int | None) -> Decoded: ...


def check_samples(dtype: np.dtype[Any] | None, bands: int) -> None:
    if dtype is None or dtype.kind not in "buif":
        raise AcsfcmError(f"pixels must be real numbers, not {dtype or 'of an unknown type'}")
    if bands > MAX_BANDS:
        raise AcsfcmError(f"{bands} bands is over the limit of {MAX_BANDS}")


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
