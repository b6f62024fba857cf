"""The options of an evaluation, checked once for the command line and for Python."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from acsfcm.errors import UsageError

MATCHES = ("one-to-one", "many-to-one", "none")
SCOPES = ("image", "set")


@dataclass(frozen=True)
class Options:
    match: str = MATCHES[0]
    """How predicted labels are matched to true classes."""
    match_per: str = SCOPES[0]
    """Match anew in each "image", or once for the "set"."""
    ignore: int | str | Sequence[int | str] | None = None
    """True values, colours or class names that are not scored; "none" for none. By default, decided."""
    instances: bool = False
    """Labels are objects, not classes: annotations are read by object, and nothing is pooled by label."""
    labelmap: str | os.PathLike[str] | None = None
    """A CVAT `labelmap.txt` or a list of class names. By default, one beside the truth."""
    scale: int | None = None
    """Which segmentation to score in a `.mat` file that holds several, from 1."""
    as_stored: bool = False
    """Take every value for a label, even if it looks like JPEG noise."""
    boundaries: bool = True

    def __post_init__(self) -> None:
        if self.match not in MATCHES:
            raise UsageError(f"match is one of {', '.join(MATCHES)}, not {self.match!r}.")
        if self.match_per not in SCOPES:
            raise UsageError(f"match_per is one of {', '.join(SCOPES)}, not {self.match_per!r}.")
        if self.instances and self.match_per == "set":
            raise UsageError(
                "--instances are numbered anew in each image, so they cannot be matched per set."
            )
        if self.scale is not None and not (hasattr(self.scale, "__index__") and self.scale >= 1):
            raise UsageError(f"scale is a whole number from 1, not {self.scale!r}.")

    @property
    def ignored(self) -> list[int | str] | None:
        if self.ignore is None:
            return None
        is_several = isinstance(self.ignore, list | tuple | set | range)
        return list(self.ignore) if is_several else [self.ignore]  # type: ignore[arg-type, list-item]

    @property
    def matches_once(self) -> bool:
        return self.match_per == "set" and self.match != "none"
