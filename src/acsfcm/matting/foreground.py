"""Take the background's colour out of partly transparent pixels.

As in Forte's blur fusion (ICIP 2021), smooth guesses at both layers come first. Each pixel then gets the
smallest change to the two that reproduces its colour.
"""

import math
from typing import Any

import numpy as np
import PIL.Image
from numpy.typing import NDArray

from acsfcm.core.grids import bilinear
from acsfcm.core.windows import spans

Planes = NDArray[np.float32]

_SAMPLES = 200_000  # the most pixels that the smooth guesses are made on
_BLOCK = 1 << 16


def spread(planes: Planes, weights: Planes) -> Planes:
    """Push-pull interpolation (Gortler et al., 1996): pixels of little weight take the values around them."""
    if weights.size == 1:
        return planes

    def halved(plane: Planes) -> Planes:
        return np.asarray(PIL.Image.fromarray(plane).reduce(2))

    coarse_weights = halved(weights) + np.float32(1e-12)
    coarse = np.stack([halved(plane * weights) for plane in planes]) / coarse_weights
    around = [
        np.asarray(PIL.Image.fromarray(plane).resize(weights.shape[::-1], PIL.Image.Resampling.BILINEAR))
        for plane in spread(coarse, np.minimum(2 * coarse_weights, 1))
    ]
    return weights * planes + (1 - weights) * np.stack(around)


def unmix_foreground(pixels: NDArray[Any], alpha: NDArray[np.uint8]) -> None:
    """Give the partly transparent pixels, (height, width, bands) integers, the foreground's own colour."""
    mixed = np.flatnonzero((alpha > 0) & (alpha < 255))
    if not len(mixed):
        return
    step = math.ceil((alpha.size / _SAMPLES) ** 0.5)
    samples = np.ascontiguousarray(np.moveaxis(pixels[::step, ::step], -1, 0), np.float32)
    opacity: Planes = np.divide(alpha[::step, ::step], 255, dtype=np.float32)
    # Only nearly pure pixels should speak for a layer.
    layers = np.dstack([plane for share in (opacity, 1 - opacity) for plane in spread(samples, share**16)])
    for block in spans(len(mixed), _BLOCK):
        places = np.divmod(mixed[block], alpha.shape[1])
        rows, columns = (place.astype(np.float32) / step for place in places)
        front, back = np.split(np.ascontiguousarray(bilinear(layers, rows, columns).T), 2)
        share = alpha[places] / np.float32(255)
        unexplained = pixels[places].T - share * front - (1 - share) * back
        front += unexplained * share / (share**2 + (1 - share) ** 2)
        pixels[places] = (front.T + 0.5).clip(0, np.iinfo(pixels.dtype).max)
