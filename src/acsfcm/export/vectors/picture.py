"""The picture itself, for tools that cannot read the input."""

import io

import numpy as np
import PIL.Image

from acsfcm.features.display import to_screen
from acsfcm.methods.result import Segmentation


def encoded_picture(result: Segmentation, as_jpeg: bool = False) -> bytes:
    """Upright, in 8-bit RGB, and without the file's metadata."""
    picture = PIL.Image.fromarray(np.ascontiguousarray(to_screen(result.source.pixels, result.levels)))
    encoded = io.BytesIO()
    if as_jpeg:
        picture.save(encoded, "JPEG", quality=95)
    else:
        picture.save(encoded, "PNG", compress_level=1)
    return encoded.getvalue()
