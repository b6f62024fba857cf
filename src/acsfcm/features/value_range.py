"""The range of an image's values: how they look on a screen, and whether they suit a model.

A 16-bit file may hold 12-bit data and floats may run to 1 or to 255, and neither file says which. Classes
applied across such a gap put every pixel in one class, so it is an error unless the scale is certain.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acsfcm.core.errors import AcsfcmError
from acsfcm.core.image import Image
from acsfcm.features.levels import BYTES, Levels, bulk_range, measure_levels
from acsfcm.features.sampling import valid_values

NARROW_GAP, WIDE_GAP = 3, 8  # between two scales; 10 bits and 12 are 4 times apart, and 12 and 16 are 16
WIDEST_SENSOR = 2**14 - 1  # data above this in a 16-bit file use all of its bits
REMEDY = "Convert it, or give --white, the value of full intensity, both when fitting and when applying."


def display_levels(pictures: Sequence[Image]) -> Levels:
    """True black and white for a normal exposure; otherwise the range of the data, so that it can be seen."""
    first = pictures[0]
    if first.pixels.dtype == np.uint8:
        return BYTES
    values = np.concatenate([valid_values(page, max(4096 // len(pictures), 64)) for page in pictures])
    true = measure_levels(first, values, as_colour=True)
    low, high = bulk_range(values)
    return true if high == low or high - low > 0.25 * (true.high - true.low) else Levels(low, high)


def to_screen(values: NDArray[Any], levels: Levels) -> NDArray[np.uint8]:
    """(..., bands) stored values as (..., 3) bytes. Many bands show their first, middle and last."""
    bands = values.shape[-1]
    if values.dtype != np.uint8 or levels != BYTES:
        shown = values if bands in (1, 3) else values[..., [0, bands // 2, -1]]
        planes = (levels.planes(shown) * 255 + 0.5).clip(0, 255).astype(np.uint8)
        values, bands = np.stack(list(planes), axis=-1).reshape(shown.shape), len(planes)
    return values if bands == 3 else np.stack([values[..., band] for band in (0, bands // 2, -1)], axis=-1)


def range_of(values: Sequence[NDArray[Any]]) -> Levels:
    return Levels(*bulk_range(np.concatenate([part.ravel() for part in values])))


def are_on_other_scales(one: Levels, other: Levels, is_float: bool, gap: float = NARROW_GAP) -> bool:
    """Whether two ranges look like one picture in two scales, rather than a bright and an empty one."""
    dim, bright = sorted((one, other), key=lambda levels: levels.high)
    if dim.high <= 0 or bright.high < gap * dim.high:
        return False
    if bright.low > WIDE_GAP / 2 * dim.high:
        return True
    has_a_floor = dim.high / 50 < dim.low or bright.high < WIDE_GAP * dim.high
    shares_a_floor = has_a_floor and dim.low / 2 < bright.low < 2 * dim.low  # a camera's offset
    has_contrast = dim.high > 2 * dim.low
    fills_a_scale = dim.high >= 64 or (is_float and 0.1 <= dim.high <= 1.02)
    return has_contrast and fills_a_scale and not shares_a_floor


def check_same_scale(fitted: Levels, values: Sequence[NDArray[Any]], gap: float) -> None:
    """For values of the type that was fitted on."""
    found = range_of(values)
    if are_on_other_scales(fitted, found, values[0].dtype.kind == "f", gap):
        raise AcsfcmError(
            f"The classes were fitted on values from {fitted.low:.5g} to {fitted.high:.5g}, and this image's "
            f"run from {found.low:.5g} to {found.high:.5g}, which looks like another scale. {REMEDY}"
        )


def check_suits_white(fitted: Levels, values: Sequence[NDArray[Any]], white: float) -> None:
    """A fitted range that fills a fair part of the image's scale is taken to be on it."""
    if not white / WIDE_GAP <= fitted.high <= 2 * white:
        check_same_scale(fitted, values, WIDE_GAP)


def check_uses_sixteen_bits(values: Sequence[NDArray[Any]]) -> None:
    """For 16-bit values that are about to be rescaled to another depth."""
    is_widened_from_bytes = not any((part % 257).any() for part in values)
    highest = range_of(values).high
    if highest <= WIDEST_SENSOR and not is_widened_from_bytes:
        bits = next(bits for bits in (8, 10, 12, 14) if highest < 2**bits)
        raise AcsfcmError(
            f"This 16-bit image's values reach only {highest:.0f}, so it may hold {bits}-bit data or just be "
            f"dark, and the classes were fitted on another depth. Pass --white {2**bits - 1} "
            "or --white 65535 to say which."
        )
