"""Let a pixel's neighbours vote on its colour, so that noise goes while edges and thin lines stay.

Windows are padded by a halo of left-out pixels or true neighbours, and kernels take them flat.
Arithmetic is strict and no sum runs along a row, so a pixel's result is the same in any window.
"""

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from acsfcm.core.jit import F32x1, F32x2, exact_kernel
from acsfcm.core.json_fields import number, numbers
from acsfcm.features.levels import Planes

_f32 = np.float32
# Each round: steps it looks in each direction, their length, whether it compares 3×3 patches, and
# its tolerance in noise variances. Later rounds see less noise, so they look farther and ask for more.
_ROUNDS = ((3, 1, True, 4.0), (3, 2, True, 1.0), (3, 3, False, 1.5))
# A third of the work, for large images. On noisy brain slices, which are small, it costs 0.004 in accuracy.
_BRIEF_ROUNDS = ((2, 1, True, 4.0), (1, 3, True, 1.0), (1, 5, False, 1.5))
_CHUNK = 1024  # pixels whose weights stay in the cache while every feature takes its turn
_OWN_VOTE = _f32(0.25)
_SPECK_HALO = 3
NEAR_HALO = 6  # surroundings enough for a fit, which needs typical values and not exact ones


@dataclass(frozen=True)
class Noise:
    sigmas: tuple[float, ...]
    """The standard deviation to be smoothed away, for each colour feature."""
    speck_share: float
    """The share of pixels that are impulses, such as salt and pepper."""
    speck_gap: float
    """How far an impulse is from its surroundings, at the least."""
    is_brief: bool = False

    @classmethod
    def from_json(cls, stored: Any, features: int) -> "Noise":
        sigmas = tuple(numbers(stored, "sigmas", features, low=1e-12).tolist())
        specks = number(stored, "speck_share", 0, 1), number(stored, "speck_gap", 0)
        return cls(sigmas, *specks, stored.get("is_brief") is True)

    @property
    def rounds(self) -> tuple[tuple[int, int, bool, float], ...]:
        return _BRIEF_ROUNDS if self.is_brief else _ROUNDS

    @property
    def halo(self) -> int:
        return _SPECK_HALO + sum(radius * stride + patches for radius, stride, patches, _ in self.rounds)


WIDEST_HALO = Noise((), 0, 0).halo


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
    alike = (np.linalg.norm(around - rings[..., 4:5], axis=0) < gap).sum(axis=1)
    is_speck = (np.linalg.norm(strays, axis=0) > np.maximum(2 * gap, 10 * unrest)) & (alike < 2)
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
        for feature in range(len(planes)):
            own, other = planes[feature, margin:], planes[feature, there:]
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
                        gap_to_it = abs(planes[feature, one] - planes[feature, two])
                        cost += sound[two] * (2 - abs(second % 2 - 1)) * gap_to_it
                if cost < least:
                    least, source = cost, one
        for feature in range(len(planes)):
            planes[feature, i] = planes[feature, source]


@exact_kernel
def _weigh(
    values: F32x2, valid: F32x1, width: int, offset: int, patches: bool, tolerance: float, scratch: F32x2
) -> None:
    """Leave in scratch[0] how alike each pixel is to the one `offset` further on: from 1 down to 0."""
    weight, distance = scratch[0], scratch[1]
    size, features, other_valid = len(valid) - offset, len(values), valid[offset:]
    if features >= 3:
        x, y, z = values[0], values[1], values[2]
        x2, y2, z2 = x[offset:], y[offset:], z[offset:]
        for i in range(size):
            dx, dy, dz = x[i] - x2[i], y[i] - y2[i], z[i] - z2[i]
            distance[i] = (dx * dx + dy * dy + dz * dz) * (valid[i] * other_valid[i])
    else:
        for i in range(size):
            distance[i] = 0
    for feature in range(3 if features >= 3 else 0, features):
        x, x2 = values[feature], values[feature, offset:]
        for i in range(size):
            distance[i] += (x[i] - x2[i]) * (x[i] - x2[i]) * (valid[i] * other_valid[i])
    if patches:
        per_distance = _f32(1 / (9 * tolerance))
        columns, row, below = scratch[2], distance[width:], distance[2 * width :]
        for i in range(size - 2 * width):
            columns[i] = distance[i] + row[i] + below[i]
        middle, right, centred = columns[1:], columns[2:], weight[width + 1 :]
        own, other = valid[width + 1 :], other_valid[width + 1 :]
        for i in range(size - 2 * width - 2):
            likeness = max(_f32(1) - (columns[i] + middle[i] + right[i]) * per_distance, _f32(0))
            centred[i] = likeness * likeness * (own[i] * other[i])
    else:
        per_distance = _f32(1 / tolerance)
        for i in range(size):
            likeness = max(_f32(1) - distance[i] * per_distance, _f32(0))
            weight[i] = likeness * likeness * (valid[i] * other_valid[i])


@exact_kernel
def _collect(values: F32x2, weight: F32x1, offset: int, margin: int, sums: F32x2) -> None:
    """Add the votes of the pixels `offset` ahead and behind. The last row of `sums` takes their weights."""
    for start in range(margin, len(weight) - margin, _CHUNK):
        size = min(_CHUNK, len(weight) - margin - start)
        ahead, behind = weight[start:], weight[start - offset :]
        for feature in range(len(values)):
            total, row = sums[feature, start:], values[feature]
            later, earlier = row[start + offset :], row[start - offset :]
            for i in range(size):
                total[i] += ahead[i] * later[i] + behind[i] * earlier[i]
        total = sums[len(values), start:]
        for i in range(size):
            total[i] += ahead[i] + behind[i]


def average_alike(
    values: Planes,
    guide: Planes,
    valid: Planes,
    width: int,
    offsets: list[int],
    patches: bool,
    tolerance: float,
) -> Planes:
    """Means of flat (features, pixels) values, weighted by how alike the pixels are in `guide`.

    A pair of pixels weigh each other alike, so `offsets` lists only the neighbours further on.
    """
    scratch, sums = np.zeros((3, len(valid)), np.float32), np.full((len(values) + 1, len(valid)), _OWN_VOTE)
    sums[:-1] *= values
    for offset in offsets:
        _weigh(guide, valid, width, offset, patches, tolerance * len(values) ** 0.7, scratch)
        _collect(values, scratch[0], offset, max(offsets), sums)
    return sums[:-1] / sums[-1]


def _vote(planes: Planes, valid: Planes, radius: int, stride: int, patches: bool, tolerance: float) -> Planes:
    """One round of non-local means (Buades et al., 2005), less the margin that lacks neighbours."""
    width, rim = valid.shape[1], radius * stride + patches
    offsets = [
        stride * (down * width + across)
        for down, across in product(range(radius + 1), range(-radius, radius + 1))
        if (down, across) > (0, 0) and down**2 + across**2 <= radius * (radius + 1)
    ]
    values = planes.reshape(len(planes), -1)
    averaged = average_alike(values, values, valid.ravel(), width, offsets, patches, tolerance)
    return np.ascontiguousarray(averaged.reshape(planes.shape)[:, rim:-rim, rim:-rim])


def trimmed(planes: Planes, shape: tuple[int, ...]) -> Planes:
    """The middle of the last axes, of this shape."""
    rim = (planes.shape[-1] - shape[-1]) // 2
    middle: Any = (..., *(slice(rim, rim + length) for length in shape))
    return np.ascontiguousarray(planes[middle])


def smooth(planes: Planes, valid: Planes, noise: Noise) -> Planes:
    """(features, height, width) planes, which are used up, less the halo on each side. `valid` is 1 or 0."""
    if noise.speck_share:
        alike = 12 * noise.speck_share  # of a speck's 24 neighbours, if specks come in two kinds
        flat, scratch = planes.reshape(len(planes), -1), np.zeros((3, valid.size), np.float32)
        _mend_specks(
            flat, valid.ravel(), valid.shape[1], noise.speck_gap, 1.5 + alike + 2.5 * alike**0.5, scratch
        )
    sigmas = np.array(noise.sigmas, np.float32)[:, None, None]
    planes = trimmed(planes, (valid.shape[0] - 2 * _SPECK_HALO, valid.shape[1] - 2 * _SPECK_HALO)) / sigmas
    for settings in noise.rounds:
        planes = _vote(planes, trimmed(valid, planes.shape[1:]), *settings)
    return planes * sigmas
