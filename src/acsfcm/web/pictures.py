"""Photos and planes of numbers, encoded as `planes.js` reads them."""

import base64
import io
import zlib
from typing import Any

import numpy as np
import PIL.Image
from numpy.typing import NDArray

from acsfcm.core.image import Image
from acsfcm.features.levels import Levels
from acsfcm.features.value_range import to_screen

_GROUND = (128, 128, 128)


def step_for(shape: tuple[int, ...], longest: int) -> int:
    """The least n for which every nth pixel gives no side above `longest`."""
    return -(-max(shape) // longest)


def screen_photo(page: Image, levels: Levels, step: int) -> PIL.Image.Image:
    """The page as RGB, `step` times smaller, on a grey ground that hides what lies under transparency."""
    # Averaging hides the grain that taking every nth pixel gives a large photo.
    averaged = 2 if step % 2 == 0 else 1
    taken = np.s_[:: step // averaged, :: step // averaged]
    photo = PIL.Image.fromarray(to_screen(np.ascontiguousarray(page.pixels[taken]), levels))
    if page.alpha is not None:
        opacity = page.alpha[taken] * (True if page.valid is None else page.valid[taken])
        photo = PIL.Image.composite(
            photo, PIL.Image.new("RGB", photo.size, _GROUND), PIL.Image.fromarray(opacity)
        )
    return photo.reduce(averaged) if averaged > 1 else photo


def jpeg(photo: PIL.Image.Image, is_fine: bool = False) -> bytes:
    """A fine one keeps the colour of every pixel, for a close look."""
    encoded = io.BytesIO()
    photo.save(encoded, "JPEG", quality=95 if is_fine else 85, subsampling="4:4:4" if is_fine else "4:2:0")
    return encoded.getvalue()


def encoded_plane(values: NDArray[Any]) -> dict[str, Any]:
    """JSON data for a two-dimensional array of unsigned integers."""
    # Labels of one byte come in runs, which this strategy packs better and sooner.
    packer = zlib.compressobj(1, strategy=zlib.Z_RLE if values.itemsize == 1 else zlib.Z_DEFAULT_STRATEGY)
    stored = values.astype(values.dtype.newbyteorder("<"), "C", copy=False)
    packed = packer.compress(stored.data) + packer.flush()
    height, width = values.shape
    return {"width": width, "height": height, "data": base64.b64encode(packed).decode()}
