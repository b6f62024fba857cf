"""Thin boundaries to one pixel: algorithm A1 of Guo and Hall (1989), as in MATLAB's `bwmorph`."""

import functools

import numpy as np
from numpy.typing import NDArray

from acsfcm.jit import I64x1, U8x1, U8x2, kernel


@functools.cache
def _removable() -> NDArray[np.uint8]:
    """For each half-pass and neighbourhood, whether the centre goes. Bits run anticlockwise from east."""
    around = (np.arange(256)[:, None] >> np.arange(8) & 1).astype(bool)
    sides, corners = around[:, 0::2], around[:, 1::2]
    next_sides = np.roll(sides, -1, axis=1)
    crossings = (~sides & (corners | next_sides)).sum(axis=1)
    neighbours = np.minimum((sides | corners).sum(axis=1), (corners | next_sides).sum(axis=1))
    simple = (crossings == 1) & (neighbours >= 2) & (neighbours <= 3)
    halves = around, np.roll(around, 4, axis=1)
    return np.array([simple & ~((x[:, 1] | x[:, 2] | ~x[:, 7]) & x[:, 0]) for x in halves], np.uint8)


@kernel
def _thin(image: U8x1, around: I64x1, removable: U8x2, watched: I64x1, doomed: I64x1, looks: U8x1) -> None:
    # A pixel is looked at in the two half-passes after its neighbourhood changed, and no more.
    count = len(watched)
    half = 0
    while count:
        kept = 0
        removed = 0
        for index in range(count):
            pixel = watched[index]
            code = 0
            for bit in range(8):
                code |= image[pixel + around[bit]] << bit
            looks[pixel] -= 1
            if removable[half, code]:
                doomed[removed] = pixel
                removed += 1
            elif looks[pixel]:
                watched[kept] = pixel
                kept += 1
        for index in range(removed):
            image[doomed[index]] = 0
        for index in range(removed):
            for bit in range(8):
                pixel = doomed[index] + around[bit]
                if image[pixel]:
                    if not looks[pixel]:
                        watched[kept] = pixel
                        kept += 1
                    looks[pixel] = 2
        count = kept
        half = 1 - half


def thin(marked: NDArray[np.bool_]) -> NDArray[np.bool_]:
    padded = np.ascontiguousarray(np.pad(marked, 1))
    image = padded.view(np.uint8).ravel()
    width = padded.shape[1]
    around = np.array([1, 1 - width, -width, -1 - width, -1, width - 1, width, width + 1], np.int64)
    watched = np.flatnonzero(padded)
    _thin(image, around, _removable(), watched, np.empty_like(watched), image * 2)
    return padded[1:-1, 1:-1]
