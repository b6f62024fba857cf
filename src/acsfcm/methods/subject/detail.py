"""Decide a coarse mask again pixel by pixel: clear its openings, drop cast shadows and win back thin parts.

ACSFCM clusters the colours of the subject and those of the background. Colour alone would hole a tiger whose
stripes are as dark as the night behind it, so a small convolutional network reads the memberships together
with the shapes that they make. `training/subject_detail.py` defines it.
"""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from acsfcm.matting.foreground import spread
from acsfcm.matting.upsampling import dilated
from acsfcm.methods.subject.colours import NOISE, Colours, openwork
from acsfcm.methods.subject.masks import Mask, Planes, joined_to, resized
from acsfcm.networks import runtime

NETWORK = Path(__file__).with_name("weights") / "detail.onnx"
_GROUND_STEP = 4  # the ground behind the subject is guessed at every so many pixels
_OUTLINE, _SURE = 3, 3  # farther in than so many pixels, an opening must reach these log odds somewhere
_QUANTILES = (0.1, 0.3, 0.6)


def _planes(rgb: NDArray[np.uint8]) -> Planes:
    return np.ascontiguousarray(np.moveaxis(rgb, 2, 0), np.float32)


def evidence(rgb: NDArray[np.uint8], mask: Mask) -> Planes:
    """The network's input. Both sides must have some pixels."""
    colours = _planes(rgb)
    membership, to_ground, kinds = clusters = Colours.of(colours, mask, ~mask)
    # An opening puts the ground's colours among the subject's, so it matters how common each is on each side.
    own, other = clusters.shares(mask), clusters.shares(~mask)
    inside, ratios = np.log(own + 1e-4), np.log((own + 1e-4) / (other + 1e-4))
    planes = [membership, np.log(to_ground) / 4, (ratios / 4)[kinds], (inside / 4)[kinds]]
    # It also brings all of them, in their proportions, while a marking matches only one or two.
    order = np.argsort(ratios)
    overall = ratios[order[np.searchsorted(np.cumsum(other[order]), _QUANTILES)]]
    planes += [np.broadcast_to(ratio / 2, mask.shape) for ratio in overall]

    some = np.s_[..., ::_GROUND_STEP, ::_GROUND_STEP]
    is_ground = ~dilated(mask[some])
    ground = spread(colours[some], is_ground.astype(np.float32))
    change = colours - [resized(plane, mask.shape) for plane in ground]
    surprise = np.log(np.square(change).sum(axis=0) + NOISE) / 4
    usual = surprise[some][is_ground].mean() if is_ground.any() else np.float32(2)
    depth = resized(resized(mask, (8, 8)), mask.shape)
    maps = [mask, depth, surprise, surprise - usual, *change / 64, *colours / 128]
    return np.array([*maps, *planes], np.float32)


def detailed(rgb: NDArray[np.uint8], mask: Mask, box: Mask, threads: int | None) -> Mask:
    """The subject only grows from where it is, which leaves no specks. `box` is empty if there is none."""
    # The coarse mask may have taken what is seen through a lattice for the thing in the box.
    for cover in filter(np.any, (mask, box)):
        if (bars := openwork(_planes(rgb), cover)) is not None:
            mask = bars
            break
    if mask.all() or not mask.any():
        return mask.copy()
    session = runtime.shared_session(NETWORK, threads, lambda count: runtime.open_session(NETWORK, count))
    logits = runtime.run(session, {"evidence": evidence(rgb, mask)[None]})[0][0, 0]
    body = ~dilated(~mask, _OUTLINE)
    cleared = joined_to(body & (logits < 0), logits < -_SURE)
    return joined_to((logits > 0) | (body & ~cleared), mask)
