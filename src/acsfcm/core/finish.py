"""How a subject's cut-out is finished: what lies behind it, its frame and its format."""

import os
import re
from pathlib import Path
from typing import Any, Literal, NamedTuple
from zlib import crc32

from acsfcm.core.errors import UsageError

FORMATS = ("png", "jpg", "webp")
_LARGEST_SIDE = 16383  # that WebP can hold

Background = tuple[int, ...] | Literal["blur"] | Path | None


class Finish(NamedTuple):
    background: Background = None
    crop: bool = False
    margin: float = 0
    """On each side, as a share of the subject's longer side, or else of the canvas's shorter one."""
    canvas: tuple[int, int] | None = None
    """Width and height."""
    format: str | None = None
    """None follows the image, as other outputs do."""

    @classmethod
    def checked(
        cls,
        background: Any = None,
        crop: bool = False,
        margin: Any = None,
        canvas: Any = None,
        format: str | None = None,
    ) -> "Finish":
        """From the options as a user gives them."""
        if format is not None and (format := format.lower().replace("jpeg", "jpg")) not in FORMATS:
            raise UsageError(f"format must be one of {', '.join(FORMATS)}, not {format!r}.")
        if format == "jpg" and background is None:
            background = "white"  # JPEG has no transparency
        if canvas is not None:
            format = format or "png"  # a TIFF's pixel size and place would no longer be true
        crop = bool(crop) or margin is not None or canvas is not None
        return cls(_background(background), crop, _margin(margin), _canvas(canvas), format)

    @property
    def stamp(self) -> str:
        """Changes with anything that could change the picture, and names no folder."""
        behind = self.background
        return repr((crc32(behind.read_bytes()) if isinstance(behind, Path) else behind, *self[1:]))


def _background(given: Any) -> Background:
    if given is None or (isinstance(given, str) and given == "blur"):
        return None if given is None else "blur"
    from PIL import ImageColor

    parts: tuple[int, ...]
    try:
        parts = ImageColor.getrgb(given if isinstance(given, str) else "rgb({}, {}, {})".format(*given))
    except (ValueError, TypeError, IndexError):
        parts = ()
    if len(parts) == 3 and max(parts) <= 255:
        return parts
    if isinstance(given, str | os.PathLike) and os.path.isfile(given):  # noqa: PTH113
        return Path(given).absolute()  # for workers
    instead = " For the value of full intensity, use --white." if str(given).isdecimal() else ""
    raise UsageError(
        f"background must be an opaque colour (such as white or #1e90ff), blur or a file, not {given!r}."
        + instead
    )


def _margin(given: Any) -> float:
    """A bare number is refused, since it could be pixels, per cent or a share."""
    found = re.fullmatch(r"(\d*\.?\d+) ?%|0", str(given or 0))
    if not found or float(found[1] or 0) >= 50:
        raise UsageError(f"margin must be a percentage below 50, such as 5%, not {given!r}.")
    return float(found[1] or 0) / 100


def _canvas(given: Any) -> tuple[int, int] | None:
    if given is None:
        return None
    text = "x".join(map(str, given)) if isinstance(given, tuple | list) else str(given)
    found = re.fullmatch(r"([1-9]\d*)[xX×]([1-9]\d*)", text)
    if not found or max(map(int, found.groups())) > _LARGEST_SIDE:
        raise UsageError(f"canvas must be a size up to {_LARGEST_SIDE}, such as 1000x1000, not {given!r}.")
    return int(found[1]), int(found[2])
