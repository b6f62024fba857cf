"""Work through an image a few rows at a time, so that temporaries stay small."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acsfcm.core.threads import map_threads
from acsfcm.core.windows import spans

CACHE_PIXELS = 1 << 16


def by_rows(
    work: Callable[[slice], NDArray[Any]],
    shape: Sequence[int],
    threads: int | None = 1,
    block_pixels: int = CACHE_PIXELS,
) -> NDArray[Any]:
    """Join `work(rows)`, over blocks of rows of an image of size `shape`, into one new array."""
    work = np.errstate(all="ignore")(work)  # left-out pixels may hold anything
    blocks = spans(shape[0], max(1, block_pixels // shape[1]))
    if len(blocks) == 1:
        return np.ascontiguousarray(work(blocks[0]))
    first_row = work(slice(0, 1))
    joined = np.empty((shape[0], *first_row.shape[1:]), first_row.dtype)

    def fill(rows: slice) -> None:
        joined[rows] = work(rows)

    map_threads(fill, blocks, threads)
    return joined


def packed(samples: NDArray[Any], bands: Sequence[int], dtype: np.dtype[Any]) -> NDArray[Any]:
    """The given bands as a C-contiguous array of `dtype`; `samples` itself if it is that already."""
    every_band = list(bands) == list(range(samples.shape[2]))
    if every_band and (samples.flags.c_contiguous or len(bands) > 8):
        return np.ascontiguousarray(samples, dtype)
    result = np.empty((*samples.shape[:2], len(bands)), dtype)
    # A band at a time: NumPy copies slowly when the innermost axis is only a few items long.
    for rows in spans(len(samples), max(1, CACHE_PIXELS // samples.shape[1])):
        for position, band in enumerate(bands):
            result[rows, :, position] = samples[rows, :, band]
    return result
