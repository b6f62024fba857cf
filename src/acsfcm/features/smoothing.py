"""Let a pixel's neighbours vote on its colour, so that noise goes while edges and thin lines stay.

Planes here are flat windows of a given width, padded by `REACH` left-out pixels or true neighbours.
Arithmetic is strict and no sum runs along a row, so a pixel's result is the same in any window.
"""

from dataclasses import dataclass

import numpy as np

from acsfcm.features.levels import Planes
from acsfcm.jit import F32x1, F32x2, exact_kernel

_f32 = np.float32
# Each round: steps it looks in each direction, their length, whether it compares 3×3 patches, and
# its tolerance in noise variances. Later rounds see less noise, so they look farther and ask for more.
_ROUNDS = ((3, 1, True, 4.0), (3, 2, True, 1.0), (3, 3, False, 1.5))
_OWN_VOTE = _f32(0.25)
REACH = 3 + sum(radius * stride + patches for radius, stride, patches, _ in _ROUNDS)
NEAR_REACH = 6  # surroundings enough for a fit, which needs typical values and not exact ones


@dataclass(frozen=True)
class Noise:
    sigmas: tuple[float, ...]
    """The standard deviation to be smoothed away, for each colour feature."""
    speck_share: float
    """The share of pixels that are impulses, such as salt and pepper."""
    speck_gap: float
    """How far an impulse is from its surroundings, at the least."""


def measure_noise(rings: Planes, spread: float, strength: float | str) -> Noise:
    """From the colours of (features, count, 9) neighbourhoods, and the picture's own spread of colours."""
    if not rings.shape[1]:
        rings = np.zeros((len(rings), 1, 9), np.float32)
    around = np.delete(rings, 4, axis=2)
    usual = np.median(around, axis=2)
    strays = rings[..., 4] - usual
    sigmas = 1.37 * np.median(np.abs(strays), axis=1)  # 1.48 for a MAD, less the median's own noise
    gap = max(4 * float(np.linalg.norm(sigmas)), 0.3 * spread)
    unrest = np.median(np.linalg.norm(around - usual[..., None], axis=0), axis=1)
    # A thin line or a corner also differs from most of its neighbours, but has two or more like it.
    company = (np.linalg.norm(around - rings[..., 4:5], axis=0) < gap).sum(axis=1)
    is_speck = (np.linalg.norm(strays, axis=0) > np.maximum(2 * gap, 10 * unrest)) & (company < 2)
    share = float(is_speck.mean())
    if not isinstance(strength, str):
        sigmas = strength * np.maximum(sigmas, 0.15 * spread / len(sigmas) ** 0.5)
    sigmas = np.maximum(sigmas, max(0.3 * sigmas.max(), 1e-3 * spread, 1e-12))
    return Noise(tuple(sigmas.tolist()), min(1.6 * share, 0.5) if share > 0.002 else 0.0, gap)


@exact_kernel
def _mend_specks(
    planes: F32x2, valid: F32x1, width: int, gap: float, least_support: float, scratch: F32x2
) -> None:
    """Give a pixel with too few like it within two steps the most typical colour of its sound neighbours."""
    margin = 2 * width + 2
    size = len(valid) - 2 * margin
    support, distance, sound = scratch[0], scratch[1], scratch[2]
    for i in range(size):
        support[i] = 0
    for place in range(25):
        there = (place // 5) * width + place % 5
        for i in range(size):
            distance[i] = 0
        for plane in planes:
            own, other = plane[margin:], plane[there:]
            for i in range(size):
                distance[i] += (own[i] - other[i]) * (own[i] - other[i])
        counts = valid[there:]
        for i in range(size):
            support[i] += counts[i] * (_f32(distance[i] <= _f32(gap * gap)) - _f32(least_support / 25))
    for i in range(len(valid)):
        sound[i] = valid[i] if margin <= i < margin + size and support[i - margin] > 0 else 0
    for i in range(margin, margin + size):
        if sound[i] or not valid[i]:
            continue
        least, source = np.inf, i
        for first in range(9):
            one = i + (first // 3 - 1) * width + first % 3 - 1
            if sound[one]:
                cost = 0.0
                for second in range(9):
                    two = i + (second // 3 - 1) * width + second % 3 - 1
                    for feature in range(len(planes)):
                        cost += (
                            sound[two]
                            * (2 - abs(second % 2 - 1))
                            * abs(planes[feature, one] - planes[feature, two])
                        )
                if cost < least:
                    least, source = cost, one
        for feature in range(len(planes)):
            planes[feature, i] = planes[feature, source]


@exact_kernel
def _vote(
    values: F32x2,
    valid: F32x1,
    width: int,
    radius: int,
    stride: int,
    patches: bool,
    tolerance: float,
    sums: F32x2,
    scratch: F32x2,
) -> None:
    """Add to `sums` each pixel's neighbours' values, weighted by likeness; the last row takes the weights."""
    distance, weight, rows = scratch[0], scratch[1], scratch[2]
    per_distance = _f32(1 / (tolerance * (9 if patches else 1)))
    side = 2 * radius + 1
    # A pair of pixels weigh each other alike, so half of the offsets are enough.
    for place in range(side * side // 2 + 1, side * side):
        down, across = place // side - radius, place % side - radius
        if down * down + across * across > radius * (radius + 1):
            continue
        offset = stride * (down * width + across)
        size = len(valid) - offset
        other_valid = valid[offset:]
        for i in range(size):
            distance[i] = 0
        for own in values:
            other = own[offset:]
            for i in range(size):
                distance[i] += (own[i] - other[i]) * (own[i] - other[i]) * (valid[i] * other_valid[i])
        if patches:
            middle, right = distance[1:], distance[2:]
            for i in range(size - 2):
                rows[i] = distance[i] + middle[i] + right[i]
            middle, below, centred = rows[width:], rows[2 * width :], distance[width + 1 :]
            for i in range(size - 2 * width - 2):
                centred[i] = rows[i] + middle[i] + below[i]
        for i in range(size):
            likeness = max(_f32(1) - distance[i] * per_distance, _f32(0))
            weight[i] = likeness * likeness * valid[i] * other_valid[i]
        for row in range(len(sums)):
            own = values[row] if row < len(values) else valid
            other, here, there = own[offset:], sums[row], sums[row, offset:]
            for i in range(size):
                here[i] += weight[i] * other[i]
            for i in range(size):
                there[i] += weight[i] * own[i]


def smooth(planes: Planes, valid: Planes, width: int, noise: Noise) -> Planes:
    """`valid` is 1 or 0 for each pixel. `planes` is used up."""
    scratch = np.zeros((3, len(valid)), np.float32)
    if noise.speck_share:
        alike = 12 * noise.speck_share  # of a speck's 24 neighbours, if specks come in two kinds
        _mend_specks(planes, valid, width, noise.speck_gap, 1.5 + alike + 2.5 * alike**0.5, scratch)
    sigmas = np.array(noise.sigmas, np.float32)[:, None]
    planes = planes / sigmas
    for radius, stride, patches, tolerance in _ROUNDS:
        sums = np.full((len(planes) + 1, len(valid)), _OWN_VOTE)
        sums[:-1] *= planes
        _vote(planes, valid, width, radius, stride, patches, tolerance * len(planes) ** 0.7, sums, scratch)
        np.divide(sums[:-1], sums[-1], out=planes)
    return planes * sigmas
