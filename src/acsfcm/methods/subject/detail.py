"""Decide a coarse mask again pixel by pixel: clear its openings, drop cast shadows and win back thin parts.

ACSFCM clusters the colours of the subject and those of the background. Colour alone would hole a tiger whose
stripes are as dark as the night behind it, so a small convolutional network reads the memberships together
with the shapes that they make. `training/subject_detail.py` defines it.
"""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from acsfcm.engine.fcm import Assignment, Sample, assign
from acsfcm.engine.fit import Plan, search_centres
from acsfcm.matting.foreground import spread
from acsfcm.matting.upsampling import dilated
from acsfcm.methods.subject.masks import Mask, Planes, joined_to, resized
from acsfcm.networks import runtime

NETWORK = Path(__file__).with_name("weights") / "detail.onnx"
_CLUSTERS = 10  # for each side
_SAMPLE = 1500
_PLAN = Plan(nests=2, iterations=1)
_GROUND_STEP = 4  # the ground behind the subject is guessed at every so many pixels
_QUANTILES = (0.1, 0.3, 0.6)
_NOISE = 4  # a squared distance in 8-bit levels


def _clustered(colours: Planes, side: Mask) -> Assignment:
    """Every pixel's nearest centre among those of one side, and its squared distance from it."""
    rng = np.random.default_rng(0)
    sample = Sample.of(colours[:, rng.choice(np.flatnonzero(side), _SAMPLE)])
    return assign(colours, search_centres(sample, _CLUSTERS, 2.0, _PLAN, rng).nests[0], costs=True)


def evidence(rgb: NDArray[np.uint8], mask: Mask) -> Planes:
    """The network's input. Both sides must have some pixels."""
    colours = np.ascontiguousarray(np.moveaxis(rgb, 2, 0), np.float32)
    own, other = (_clustered(colours.reshape(3, -1), side) for side in (mask, ~mask))
    to_own, to_other = own.costs + _NOISE, other.costs + _NOISE
    membership = to_other / (to_own + to_other)
    # An opening puts the ground's colours among the subject's, so it matters how common each is on each side.
    kinds = (own.labels * (_CLUSTERS + 1) + other.labels) * 3 + (membership * 2.99).astype(np.uint16)
    counts = np.bincount(kinds, mask.ravel()), np.bincount(kinds, ~mask.ravel())
    inside, outside = (np.log(count / count.sum() + 1e-4).astype(np.float32) for count in counts)
    planes = [membership, np.log(to_other) / 4, *(table[kinds] / 4 for table in (inside - outside, inside))]
    # It also brings all of them, in their proportions, while a marking matches only one or two.
    order = np.argsort(inside - outside)
    passed = np.searchsorted(np.cumsum(counts[1][order]) / counts[1].sum(), _QUANTILES)
    planes += [np.broadcast_to(ratio / 2, kinds.shape) for ratio in (inside - outside)[order[passed]]]

    some = np.s_[..., ::_GROUND_STEP, ::_GROUND_STEP]
    is_ground = ~dilated(mask[some])
    ground = spread(colours[some], is_ground.astype(np.float32))
    change = colours - [resized(plane, mask.shape) for plane in ground]
    surprise = np.log(np.square(change).sum(axis=0) + _NOISE) / 4
    usual = surprise[some][is_ground].mean() if is_ground.any() else np.float32(2)
    depth = resized(resized(mask, (8, 8)), mask.shape)
    maps = [mask, depth, surprise, surprise - usual, *change / 64, *colours / 128]
    return np.array([*maps, *(plane.reshape(mask.shape) for plane in planes)], np.float32)


def detailed(rgb: NDArray[np.uint8], mask: Mask, threads: int | None) -> Mask:
    """The subject only grows from where it is, which leaves no specks."""
    if mask.all() or not mask.any():
        return mask.copy()
    session = runtime.shared_session(NETWORK, threads, lambda count: runtime.open_session(NETWORK, count))
    [logits] = runtime.run(session, {"evidence": evidence(rgb, mask)[None]})
    return joined_to(logits[0, 0] > 0, mask)
