"""What a reader hands over: samples as stored, and what the file says they mean."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from acsfcm.errors import AcsfcmError
from acsfcm.image import Calibration, Georeference, Spacing
from acsfcm.limits import MAX_BANDS

if TYPE_CHECKING:
    from acsfcm.io.formats.nifti import NiftiGrid

ChannelAxis = int | Literal["auto", "none"] | None
AlphaUse = Literal["mask", "band"] | None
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
    doubts: frozenset[str] = frozenset()
    """The fields, among `alpha`, `opaque` and `bits`, on which the header alone cannot be trusted."""


class Frame(NamedTuple):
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


class Decoded(NamedTuple):
    frames: list[Frame]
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
