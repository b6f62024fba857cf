"""The shape of the lightness around each pixel: its extremes, and its curvature along ridges and valleys."""

from collections.abc import Sequence

import numpy as np

from acsfcm.features.levels import Planes


def signed_root(values: Planes) -> Planes:
    return np.copysign(np.sqrt(np.abs(values)), values)


def dilated(planes: Planes, steps: Sequence[int]) -> Planes:
    """The largest of each value and those a step away, along every axis of (planes, ...)."""
    for axis, step in enumerate(steps, start=1):
        if step:
            lines, planes = planes.swapaxes(0, axis), planes.copy()
            most = planes.swapaxes(0, axis)
            np.maximum(most[step:], lines[:-step], out=most[step:])
            np.maximum(most[:-step], lines[step:], out=most[:-step])
    return planes


def hessian(light: Planes, step: int) -> tuple[Planes, Planes]:
    """Its trace, and the rest as two planes: a vector at twice the angle of the strongest curvature.

    The eigenvalues are half of the trace plus or minus that vector's length.
    """
    padded, gap = np.pad(light, step, "edge"), 2 * step
    across = padded[step:-step, gap:] + padded[step:-step, :-gap]
    down = padded[gap:, step:-step] + padded[:-gap, step:-step]
    slopes = padded[:, gap:] - padded[:, :-gap]
    return across + down - 4 * light, np.stack([across - down, (slopes[gap:] - slopes[:-gap]) / 2])


def length(vectors: Planes) -> Planes:
    return np.sqrt(np.square(vectors[0]) + np.square(vectors[1]))
