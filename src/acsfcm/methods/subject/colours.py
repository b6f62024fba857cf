"""The subject's and the background's colours, clustered by ACSFCM, and the openwork that they reveal."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from acsfcm.engine.fcm import Assignment, Sample, assign
from acsfcm.engine.fit import Plan, search_centres
from acsfcm.matting.upsampling import dilated
from acsfcm.methods.subject.masks import Mask, Planes, depths, without_specks

NOISE = 4  # a squared distance in 8-bit levels
_CLUSTERS = 10  # for each side
_SAMPLE = 1500
_PLAN = Plan(nests=2, iterations=1)

_FOREIGN = 12  # times as common inside the mask as outside
_RIM = 0.04  # lengths are shares of the root of the mask's area
_LEAST_OPEN, _LEAST_ENCLOSED = 0.25, 0.6
_MOST_FOREIGN = 0.35  # of what is seen through the openings; more is a picture in its frame
_MOST_UNSURE, _MOST_UNSURE_BY_DEPTH = 0.2, 0.003  # the thicker the bars, the clearer their colours must be


def _clustered(colours: Planes, side: Mask) -> Assignment:
    """Every pixel's nearest centre among those of one side, and its squared distance from it."""
    rng, points = np.random.default_rng(0), colours.reshape(3, -1)
    sample = Sample.of(points[:, rng.choice(np.flatnonzero(side), _SAMPLE)])
    return assign(points, search_centres(sample, _CLUSTERS, 2.0, _PLAN, rng).nests[0], costs=True)


class Colours(NamedTuple):
    membership: Planes
    """The subject's, between each side's nearest centre."""
    to_ground: Planes
    """The squared distance to the background's."""
    kinds: NDArray[np.uint16]
    """Equal for pixels with the same two centres and a like membership."""

    @classmethod
    def of(cls, planes: Planes, subject: Mask, ground: Mask) -> "Colours":
        own, other = _clustered(planes, subject), _clustered(planes, ground)
        membership = (other.costs + NOISE) / (own.costs + other.costs + 2 * NOISE)
        kinds = (own.labels * (_CLUSTERS + 1) + other.labels) * 3 + (membership * 2.99).astype(np.uint16)
        fields: list[NDArray[Any]] = [membership, other.costs + NOISE, kinds]
        return cls(*(each.reshape(subject.shape) for each in fields))

    def shares(self, mask: Mask) -> Planes:
        """How common each kind is in a mask."""
        counts = np.bincount(self.kinds[mask], minlength=3 * (_CLUSTERS + 1) ** 2)
        return (counts / counts.sum()).astype(np.float32)


def openwork(planes: Planes, mask: Mask) -> Mask | None:
    """The bars of the wheel, lattice or chair that a mask covers, or None if it covers something solid.

    Bars are clearly not of the ground's colours, and they enclose the rest, as a tiger's white does not.
    """
    size, around = mask.sum() ** 0.5, ~dilated(mask, 3)
    if not around.any():
        return None
    colours = Colours.of(planes, mask, around)
    is_foreign = (colours.shares(mask) > _FOREIGN * colours.shares(around))[colours.kinds]
    is_foreign &= colours.membership > 2 / 3
    if is_foreign[mask].mean() > 1 - _LEAST_OPEN:
        return None
    # Only the rim is surely the subject's: anything else may be seen through it.
    bars, rim = is_foreign, mask & (depths(mask) < _RIM * size + 1)
    for _ in range(2):
        core, ground = bars & rim & ~dilated(~bars), ~dilated(bars)  # without the pixels that mix the two
        if not (core.any() and ground.any()):
            return None
        membership = Colours.of(planes, core, ground).membership
        bars = without_specks(membership > 0.5, mask)
    cleared, unsure = mask & ~bars, (abs(membership[mask] - 0.5) < 0.3).mean()
    is_openwork = (
        _LEAST_OPEN * mask.sum() < cleared.sum() < mask.sum()
        and is_foreign[cleared].mean() < _MOST_FOREIGN
        and unsure < min(_MOST_UNSURE, _MOST_UNSURE_BY_DEPTH * size / depths(bars)[bars].mean())
        and ndimage.binary_fill_holes(bars)[cleared].mean() > _LEAST_ENCLOSED
    )
    return bars if is_openwork else None
