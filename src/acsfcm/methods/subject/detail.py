"""Decide a coarse mask again pixel by pixel, from the colours that ACSFCM finds on each side of it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from acsfcm.core.grids import dilated
from acsfcm.engine.fcm import Assignment, Sample, assign
from acsfcm.engine.fit import Plan, search_centres
from acsfcm.methods.subject.masks import Mask, Planes, depths, joined_to, without_specks

_CLUSTERS = 10  # for each side
_SAMPLE = 1500
_PLAN = Plan(nests=2, iterations=1)
_NOISE = 4  # a squared distance in 8-bit levels
_FOREIGN = 12  # times as common inside the mask as outside
_CLEAR = 0.9  # the membership from which a thin part is won back

_RIM = 0.04  # lengths are shares of the root of the mask's area
_LEAST_OPEN, _LEAST_ENCLOSED = 0.25, 0.6
_MOST_FOREIGN = 0.35  # of what is seen through the openings; more is a picture in its frame
_MOST_UNSURE, _MOST_UNSURE_BY_DEPTH = 0.2, 0.003  # the thicker the bars, the clearer their colours must be


class Colours(NamedTuple):
    membership: Planes
    """The subject's, between each side's nearest centre."""
    is_foreign: Mask
    """Whether a pixel's colour is common in the subject, and hardly occurs in the ground."""


def _clustered(points: Planes, side: Mask) -> Assignment:
    """Every pixel's nearest centre among those of one side, and its squared distance from it."""
    rng = np.random.default_rng(0)
    sample = Sample.of(points[:, rng.choice(np.flatnonzero(side), _SAMPLE)])
    return assign(points, search_centres(sample, _CLUSTERS, 2.0, _PLAN, rng).nests[0], costs=True)


def _colours(points: Planes, subject: Mask, ground: Mask) -> Colours:
    own, other = _clustered(points, subject), _clustered(points, ground)
    membership = ((other.costs + _NOISE) / (own.costs + other.costs + 2 * _NOISE)).reshape(subject.shape)
    # Pixels are of one kind if they have the same two centres, and are clearly nearer to the subject's.
    kinds = (own.labels * (_CLUSTERS + 1) + other.labels).reshape(subject.shape) * (membership > 2 / 3)
    inside, outside = (
        np.bincount(kinds[side], minlength=kinds.max() + 1) / side.sum() for side in (subject, ground)
    )
    return Colours(membership.astype(np.float32), (inside > _FOREIGN * outside)[kinds] & (kinds > 0))


def _openwork(points: Planes, mask: Mask, is_foreign: Mask) -> Mask | None:
    """The bars of the wheel, lattice or chair that a mask covers, or None if it covers something solid.

    Bars are clearly not of the ground's colours, and they enclose the rest, as a tiger's white does not.
    """
    if is_foreign[mask].mean() > 1 - _LEAST_OPEN:
        return None
    size = mask.sum() ** 0.5
    # Only the rim is surely the subject's: anything else may be seen through it.
    bars, rim = is_foreign, mask & (depths(mask) < _RIM * size + 1)
    for _ in range(2):
        core, ground = bars & rim & ~dilated(~bars), ~dilated(bars)  # without the pixels that mix the two
        if not (core.any() and ground.any()):
            return None
        membership = _colours(points, core, ground).membership
        bars = without_specks(membership > 0.5, mask)
    cleared, unsure = mask & ~bars, (abs(membership[mask] - 0.5) < 0.3).mean()
    is_openwork = (
        _LEAST_OPEN * mask.sum() < cleared.sum() < mask.sum()
        and is_foreign[cleared].mean() < _MOST_FOREIGN
        and unsure < min(_MOST_UNSURE, _MOST_UNSURE_BY_DEPTH * size / depths(bars)[bars].mean())
        and ndimage.binary_fill_holes(bars)[cleared].mean() > _LEAST_ENCLOSED
    )
    return bars if is_openwork else None


def detailed(rgb: NDArray[np.uint8], mask: Mask, box: Mask) -> Mask:
    """With its openings cleared, or else its thin parts won back. `box` is empty if there is none."""
    points, found = np.ascontiguousarray(rgb.reshape(-1, 3).T, np.float32), mask.copy()
    # The box is tried too, since the mask may be of what is seen through a lattice.
    for cover in (mask, box):
        if cover.any() and (around := ~dilated(cover, 3)).any():
            membership, is_foreign = _colours(points, cover, around)
            if (bars := _openwork(points, cover, is_foreign)) is not None:
                return bars
            if cover is mask:
                found = joined_to(mask | (is_foreign & (membership > _CLEAR)), mask)
    return found
