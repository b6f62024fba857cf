"""The options of an evaluation, checked once for the command line and for Python."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

from acsfcm.errors import AcsfcmError, UsageError
from acsfcm.limits import MAX_MEGAPIXELS

MATCHES = ("one-to-one", "many-to-one", "none")
SCOPES = ("image", "set")


@dataclass(frozen=True)
class Options:
    match: str = MATCHES[0]
    """How predicted labels are matched to true classes."""
    match_per: str | None = None
    """Match anew in each "image", or once for the "set". By default, once for masks of one model."""
    ignore: int | str | Sequence[int | str] | None = None
    """True values, colours or class names that are not scored; "none" for none. By default, decided."""
    instances: bool = False
    """Labels are objects, not classes: annotations are read by object, and nothing is pooled by label."""
    labelmap: str | os.PathLike[str] | None = None
    """A CVAT `labelmap.txt` or a list of class names. By default, one beside the truth."""
    scale: int | None = None
    """Which segmentation to score in a `.mat` file that holds several, from 1."""
    as_stored: bool = False
    """Take every value for a label, whatever it looks like."""
    boundaries: bool = True
    threshold: float | None = None
    """Where to cut a soft mask or a matte: a share of white below 1, or a grey level from 1."""
    channel_axis: int | str = "auto"
    """For a TIFF or an array with three or four planes: the axis of the colours, or "none" for a stack."""
    max_megapixels: float = MAX_MEGAPIXELS
    is_scoring: bool = True
    """False for `--mask` and `--examples`, whose messages must not offer the options of `evaluate`."""
    is_selection: bool = False
    """For `--mask`, which asks only what is inside."""

    def __post_init__(self) -> None:
        if self.match not in MATCHES:
            raise UsageError(f"match is one of {', '.join(MATCHES)}, not {self.match!r}.")
        if self.match_per not in (None, *SCOPES):
            raise UsageError(f"match_per is one of {', '.join(SCOPES)}, not {self.match_per!r}.")
        if self.instances and self.match_per == "set":
            raise UsageError(
                "--instances are numbered anew in each image, so they cannot be matched per set."
            )
        if self.scale is not None and not (hasattr(self.scale, "__index__") and self.scale >= 1):
            raise UsageError(f"scale is a whole number from 1, not {self.scale!r}.")
        if self.threshold is not None and not (
            isinstance(self.threshold, Real) and 0 <= self.threshold < 255
        ):
            raise UsageError(f"threshold is a share such as 0.5, or a grey level, not {self.threshold!r}.")
        if self.channel_axis not in ("auto", "none", 0, 2, -1):
            raise UsageError(f"channel_axis is 0, 2 or none, not {self.channel_axis!r}.")

    @property
    def cut(self) -> float:
        """The share of white, or of full opacity, above which a pixel is inside."""
        if self.threshold is None:
            return 0.5
        return self.threshold if self.threshold < 1 else self.threshold / 255

    def check_size(self, pixels: int) -> None:
        if pixels > self.max_megapixels * 1e6:
            raise AcsfcmError(f"{pixels / 1e6:.6g} megapixels is over the limit of {self.max_megapixels:g}")

    @property
    def ignored(self) -> list[str]:
        given: Any = () if self.ignore is None else self.ignore
        return [
            str(each).strip()
            for each in (given if isinstance(given, list | tuple | set | range) else [given])
        ]

    @property
    def matches_once(self) -> bool:
        return self.match_per == "set" and self.match != "none"
