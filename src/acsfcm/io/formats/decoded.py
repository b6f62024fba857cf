"""What a reader hands over: samples as stored, and what the file says they mean."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from acsfcm.errors import AcsfcmError
from acsfcm.limits import MAX_BANDS

Model = Literal["bands", "inverted", "rgb", "palette", "cmyk", "lab", "offset lab", "ycbcr"]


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
    premultiplied: bool = False
    palette: NDArray[np.uint8] | None = None
    """(entries, 3), or (entries, 4) with opacity."""
    transparent: Any = None
    """The one stored value, or colour, that stands for full transparency."""
    nodata: float | None = None
    profile: bytes | None = None


class Frame(NamedTuple):
    samples: NDArray[Any]
    """(height, width, bands), upright, with any strides."""
    meaning: Meaning
    valid: NDArray[np.bool_] | None = None


class Decoded(NamedTuple):
    frames: list[Frame]
    notes: tuple[str, ...] = ()
    geotags: tuple[tuple[Any, ...], ...] = ()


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
