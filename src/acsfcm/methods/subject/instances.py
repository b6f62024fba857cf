"""Part a class, or a subject, into the things that it is made of, with SAM."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from acsfcm.core.windows import bounds
from acsfcm.methods.analysis import ImageAnalysis
from acsfcm.methods.subject.masks import Mask, Planes, depths, joined_to, resized, without_specks
from acsfcm.methods.subject.things import corners
from acsfcm.methods.subject.view import Crop
from acsfcm.networks.sam import INSIDE, Embedding

_LARGE_PART, _FEW_PARTS = 0.03, 3  # a share of the picture, and a count
_MOST_PROMPTS = 40
_MOSTLY = 0.55
_LEAST_JOINED, _LEAST_APART = 0.15, 0.05  # of the largest thing; less is a bag or a shoe, or a speck


def _is_of_things(crop: Crop, mask: Mask) -> bool:
    """Cells and grains come in many small parts, or in grey. SAM would miss them, or take a clump for one."""
    sizes = np.bincount(ndimage.label(mask)[0].ravel())[1:]
    is_large = sizes > min(_LARGE_PART * mask.size, sizes.sum() / _FEW_PARTS)
    return bool(sizes[is_large].sum() > _MOSTLY * sizes.sum() and np.diff(crop.rgb).any())


def _candidates(sam: Embedding, inside: Mask) -> list[Planes]:
    """Again and again, SAM's largest mask that lies inside, at the deepest place still unclaimed."""
    found, left, (height, width) = [], inside.copy(), inside.shape
    rows, columns = np.ogrid[:height, :width]
    for _ in range(_MOST_PROMPTS):
        if (depth := depths(left)).max() < 2:  # only rims are left
            break
        row, column = divmod(int(depth.argmax()), width)
        left &= abs(rows - row) + abs(columns - column) > depth.max()
        point = (column + 0.5) / width, (row + 0.5) / height, INSIDE
        fitting = [mask for mask in sam.masks([point])[0] > 0 if inside[mask].sum() > _MOSTLY * mask.sum()]
        if fitting and (box := bounds(largest := max(fitting, key=np.count_nonzero))):
            found.append(sam.masks([*corners(box, inside.shape), point])[0][0])  # a box makes it cleaner
            left &= (found[-1] < -1) & ~largest
    return found


def things_in(analysis: ImageAnalysis, mask: Mask) -> NDArray[np.int32] | None:
    """A number for each thing in a mask of the picture, or None if it is not made of a photo's things.

    Each has SAM's outline, which may close a hole in the mask or leave a speck of it out.
    """
    crop = Crop.of(analysis, analysis.pyramid.whole)
    if not _is_of_things(crop, resized(mask, crop.rgb.shape) > 0.5):
        return None
    sam = crop.embedding(analysis)
    inside, claimed, things = resized(mask, sam.shape) > 0.5, np.zeros(sam.shape, bool), list[Planes]()
    for logits in sorted(_candidates(sam, inside), key=lambda logits: -np.count_nonzero(logits > 0)):
        own = logits > 0
        new = np.count_nonzero(own & inside & ~claimed)
        least = _LEAST_JOINED if claimed[joined_to(inside, own)].any() else _LEAST_APART
        if new > max(_MOSTLY * own.sum(), least * np.count_nonzero(things[0] > 0) if things else 0):
            things.append(logits)
            claimed |= own
    if claimed[inside].sum() < _MOSTLY * inside.sum():
        return None
    numbers, surest = np.zeros(mask.shape, np.int32), np.zeros(mask.shape, np.float32)
    for number, logits in enumerate(things, 1):
        logits = resized(logits, mask.shape)
        is_own = without_specks(logits > surest, mask)
        numbers[is_own], surest[is_own] = number, logits[is_own]
    return numbers if (valid := analysis.image.valid) is None else numbers * valid
