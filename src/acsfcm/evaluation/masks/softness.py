"""Tell whether a lossless mask holds false values: the blends of soft edges, or the noise of a past JPEG."""

import numpy as np
from numpy.typing import NDArray

from acsfcm.evaluation.masks.colors import TRANSPARENT
from acsfcm.evaluation.masks.stored import Stored
from acsfcm.evaluation.overlap import Labels


def find_blends(stored: Stored) -> NDArray[np.bool_]:
    """The values that often lie between two others, or a level or two off one. Areas and lines do not."""
    labels, (values, counts) = stored.labels, stored.histogram
    is_blend = np.zeros(labels.shape, bool)
    for axis in (1, 2):
        lines, flags = np.moveaxis(labels, axis, 0), np.moveaxis(is_blend, axis, 0)
        before, here, after = lines[:-2], lines[1:-1], lines[2:]
        is_near = np.maximum(before, here) - np.minimum(before, here) <= 2
        flags[1:-1] |= (here != before) & (here != after) & ((before != after) | is_near)
    return np.bincount(np.searchsorted(values, labels[is_blend]), minlength=len(values)) >= 0.4 * counts


def _is_ramp(labels: Labels, values: Labels) -> bool:
    """A wide ramp repeats each of its levels, so they are no blends. Its steps are small, though."""
    if len(values) <= 32:
        return False
    steps = np.abs(np.diff(labels.astype(np.int32)))
    if not steps.any():
        return False
    if len(values) <= 200:  # regions that are numbered in turn mostly differ little too, but not everywhere
        return bool(steps.max() < values[-1] / 4)
    return bool(np.median(steps[steps > 0]) < values[-1] / 8)


def is_soft(stored: Stored) -> bool:
    labels, (values, counts) = stored.labels, stored.histogram
    ends_dominate = min(counts[0], counts[-2:].max()) > 5 * np.median(counts)
    is_deep_matte = 60_000 < values[-1] <= 65535 and ends_dominate
    if len(values) < 4 or not (stored.colored or values[-1] <= 255 or is_deep_matte):
        return False
    if not stored.colored and ends_dominate and _is_ramp(labels, values):
        return True
    is_region_map = values[0] == 1 and values[-1] == len(values) and len(values) < 200
    if values[-1] < 64 or is_region_map:
        return False
    blends = find_blends(stored)
    # A clustering of single pixels is scattered too, but its few values cover much of the picture.
    is_scattered = len(values) <= 100 and counts[blends].sum() > 0.15 * labels.size
    is_speckled = is_scattered and 254 not in values and TRANSPARENT not in values
    are_numbers = values[-2] < 64 and blends.sum() < 8
    return bool(2 * blends.sum() >= len(values) and not is_speckled and not are_numbers)
