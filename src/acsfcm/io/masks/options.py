"""How masks are read: the options, checked once for the command line and for Python."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from acsfcm.core.errors import MAX_MEGAPIXELS, AcsfcmError, UsageError


@dataclass(frozen=True)
class MaskOptions:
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
    threshold: float | None = None
    """Where to cut a soft mask or a matte: a share of white below 1, or a grey level from 1."""
    channel_axis: int | str = "auto"
    """For a TIFF or an array with three or four planes: the axis of the colours, or "none" for a stack."""
    class_field: str | None = None
    """The property of GeoJSON features that holds their class. By default, one with a usual name."""
    max_megapixels: float = MAX_MEGAPIXELS
    is_scoring: bool = True
    """False for `--mask` and `--examples`, whose messages must not offer the options of `evaluate`."""
    is_selection: bool = False
    """For `--mask`, which asks only what is inside."""

    def __post_init__(self) -> None:
        if self.scale is not None and not (isinstance(self.scale, Integral) and self.scale >= 1):
            raise UsageError(f"scale is a whole number from 1, not {self.scale!r}.")
        if self.threshold is not None and not (
            isinstance(self.threshold, Real) and 0 <= self.threshold < 255
        ):
            raise UsageError(f"threshold is a share such as 0.5, or a grey level, not {self.threshold!r}.")
        if self.channel_axis not in ("auto", "none", 0, 2, -1):
            raise UsageError(f"channel_axis is 0, 2 or none, not {self.channel_axis!r}.")
        if not (self.class_field is None or (isinstance(self.class_field, str) and self.class_field)):
            raise UsageError(f"class_field is the name of a property, not {self.class_field!r}.")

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
    def pools_predictions(self) -> bool:
        """Whether a predicted label must mean the same in every image."""
        return False
