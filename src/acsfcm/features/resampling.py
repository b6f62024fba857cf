"""Move planes between a picture's grid and a finer or coarser one, with the same result in any window."""

import math
from collections.abc import Sequence

import numpy as np

from acsfcm.core.windows import Window
from acsfcm.features.levels import Planes


def zoomed(window: Window, zooms: Sequence[float]) -> Window:
    """What covers the window on a grid with so many cells to a pixel, and the same corner."""
    return tuple(
        slice(math.floor(span.start * zoom), math.ceil(span.stop * zoom))
        for span, zoom in zip(window, zooms, strict=True)
    )


def resampled(planes: Planes, source: Window, target: Window, zooms: Sequence[float], blur: bool) -> Planes:
    """Linear interpolation of planes that cover `source`. `blur` averages what a coarser grid would skip."""
    for axis, (old, new, zoom) in enumerate(zip(source, target, zooms, strict=True), start=1):
        width = max(1 / zoom, 1) if blur else 1
        places = (np.arange(new.start, new.stop, new.step) + 0.5) / zoom - 0.5
        taps = (
            np.floor(places).astype(np.intp) + np.arange(1 - math.ceil(width), 1 + math.ceil(width))[:, None]
        )
        weights = (1 - np.abs(taps - places) / width).clip(0)
        weights = (weights / sum(weights)).astype(np.float32).reshape(*taps.shape, *[1] * (len(zooms) - axis))
        parts = (
            planes.take(tap - old.start, axis, mode="clip") * own
            for tap, own in zip(taps, weights, strict=True)
        )
        planes = sum(parts, next(parts))
    return planes
