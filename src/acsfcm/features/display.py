"""How stored values look on a screen."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acsfcm.features.levels import BYTES, Levels, bulk_range, measure_levels
from acsfcm.features.sampling import valid_values
from acsfcm.image import Image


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
