"""The picture itself, for tools that cannot read the input."""

import io
from collections.abc import Container

import numpy as np
import PIL.Image

from acsfcm.features.display import to_screen
from acsfcm.io.formats.orientation import ORIENTATION_TAG
from acsfcm.methods.result import Segmentation

JPEG_SUFFIXES = (".jpg", ".jpeg")
_PLAIN_MODES = ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")


def is_read_as_segmented(result: Segmentation, suffixes: Container[str]) -> bool:
    """Whether a tool that opens files with these suffixes would see the input as we did.

    Such tools show an integer type's whole range, and agree only on the orientation in a JPEG's EXIF.
    """
    source, levels = result.source, result.levels
    if not source.path or source.path.suffix.lower() not in suffixes:
        return False
    if source.pixels.dtype.kind != "u" or (levels.low, levels.high) != (0, np.iinfo(source.pixels.dtype).max):
        return False
    try:
        with PIL.Image.open(source.path) as picture:
            exif = PIL.Image.Exif()
            if picture.format in ("JPEG", "MPO"):
                exif.load(picture.info.get("exif", b""))
            theirs = exif.get(ORIENTATION_TAG, 1)
            stated = picture.getexif().get(ORIENTATION_TAG, 1)  # in XMP too
            is_plain = picture.mode in _PLAIN_MODES and picture.format != "GIF"
    except (OSError, SyntaxError, PIL.Image.DecompressionBombError):
        return False
    return is_plain and theirs == stated and (stated == 1 or not source.georeference)  # a map is not turned


def encoded_picture(result: Segmentation, as_jpeg: bool = False) -> bytes:
    """Upright, in 8-bit RGB, and without the file's metadata."""
    picture = PIL.Image.fromarray(np.ascontiguousarray(to_screen(result.source.pixels, result.levels)))
    encoded = io.BytesIO()
    if as_jpeg:
        picture.save(encoded, "JPEG", quality=95)
    else:
        picture.save(encoded, "PNG", compress_level=1)
    return encoded.getvalue()
