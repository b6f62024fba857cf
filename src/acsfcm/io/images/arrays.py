"""Read a caller's array."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from acsfcm.core.errors import AcsfcmError, UsageError
from acsfcm.io.images.decoded import AlphaUse, ChannelAxis, Decoded, Meaning, StoredPage, check_samples
from acsfcm.io.images.interpret import in_any_band, opaque_level

_FOURTH_BAND_IS_DATA = "The array's fourth band was used as data. If it is transparency, pass alpha='mask'."
_FOURTH_BAND_IS_ALPHA = "The array's fourth band was used as transparency. If it is data, pass alpha='band'."


def decode_array(image: Any, channel_axis: ChannelAxis, alpha: AlphaUse = None) -> Decoded:
    array = as_array(image)
    pages = arrange_pages(array, channel_axis)
    check_samples(pages.dtype, pages.shape[3])
    hidden = image.mask if isinstance(image, np.ma.MaskedArray) else None
    valid: list[Any] = [None] * len(pages)
    if isinstance(hidden, np.ndarray):
        valid = [~in_any_band(page) for page in arrange_pages(hidden, channel_axis)]

    meaning, notes = Meaning("rgb" if pages.shape[3] == 3 else "bands"), []
    if pages.shape[3] == 4 and alpha is None:  # an array cannot say, so the values must
        if opaque := opaque_level(pages[..., 3]):
            meaning = Meaning("rgb", alpha=3, opaque=opaque)
        if pages[..., 3].min() != opaque:
            notes.append(_FOURTH_BAND_IS_ALPHA if opaque else _FOURTH_BAND_IS_DATA)
    frames = [StoredPage(page, meaning, flags) for page, flags in zip(pages, valid, strict=True)]
    return Decoded(frames, tuple(notes))


def as_array(image: Any) -> NDArray[Any]:
    try:
        array = np.asarray(image)
    except (TypeError, ValueError, RuntimeError) as error:
        raise AcsfcmError(f"cannot be turned into a NumPy array ({error})") from error
    if array.ndim == 0:
        raise AcsfcmError(f"expected a path, a PIL image or an array, not {type(image).__name__}")
    if not 2 <= array.ndim <= 4:
        raise AcsfcmError(f"an image has 2 to 4 axes, but the shape is {array.shape}")
    if array.size == 0:
        raise AcsfcmError(f"there are no pixels in shape {array.shape}")
    return array


def arrange_pages(array: NDArray[Any], channel_axis: ChannelAxis) -> NDArray[Any]:
    """A view with the axes (pages, height, width, bands)."""
    if channel_axis == "auto":
        channel_axis = None if array.ndim == 2 else -1
        if array.ndim > 2 and _looks_bands_first(*array.shape[-3:]):
            stack = ", channel_axis=None for a stack of grey pages" if array.ndim == 3 else ""
            raise AcsfcmError(
                f"shape {array.shape} does not look like height, width, bands. Pass channel_axis="
                f"{array.ndim - 3} if the bands come first{stack}, or channel_axis=-1 if they do come last"
            )
    if channel_axis in (None, "none"):
        arranged = array[..., None]
    elif isinstance(channel_axis, int | np.integer) and -array.ndim <= channel_axis < array.ndim:
        arranged = np.moveaxis(array, channel_axis, -1)
    else:
        raise UsageError(f"channel_axis={channel_axis!r} is not an axis of shape {array.shape}")
    if arranged.ndim not in (3, 4):
        raise UsageError(f"channel_axis={channel_axis} leaves shape {array.shape} no image or stack")
    return arranged if arranged.ndim == 4 else arranged[None]


def _looks_bands_first(first: int, middle: int, last: int) -> bool:
    if last <= 4 or first >= min(middle, last):
        return False
    return first <= 4 or (last > 16 and 2 * first <= min(middle, last))
