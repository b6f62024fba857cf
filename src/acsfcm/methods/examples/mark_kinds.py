"""Tell, where the files do not say, whether marks are strokes, masks of classes, or masks of objects."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acsfcm.features.filter_bank import FilterBank
from acsfcm.features.sampling import scattered
from acsfcm.image import Image

_LEAST_BLANK = 0.6  # strokes leave more than this share of a sheet blank
_STEPS = np.array([-1, 2, 5])  # from an outline: just inside it, just outside, and as far again
_MOST_CROSSINGS, _LEAST_CROSSINGS = 2000, 12
_LEAST_CROSSING_SHARE = 0.2  # of the longest outline; a class that barely touches the blank says little
_EDGE_RATIO, _EDGE_SHIFT = 1.6, 0.5
LEAST_OBJECTS, _MOST_PIECES = 12, 1.2  # in one image; pieces for each number


def _crossings(
    image: Image, marks: NDArray[Any], filler: int, bank: FilterBank
) -> tuple[NDArray[Any], NDArray[np.float32]]:
    """Steps from a mark into the blank: the class marked, and (bands, steps, count) colours on the way."""
    numbers, colours = [], []
    for axis, flip in ((-1, 1), (-1, -1), (-2, 1), (-2, -1)):
        lines = np.moveaxis(marks, axis, -1)[..., ::flip]
        values = np.moveaxis(image.pixels, axis - 1, -2)[..., ::flip, :]
        is_blank = lines == filler
        found = np.flatnonzero(~is_blank[..., :-1] & is_blank[..., 1:])
        *line, last = np.unravel_index(found[scattered(len(found), _MOST_CROSSINGS)], is_blank[..., 1:].shape)
        numbers.append(lines[(*line, last)])
        steps = (last + _STEPS[:, None]).clip(0, lines.shape[-1] - 1)
        steps[0] = np.where(is_blank[(*line, steps[0])], last, steps[0])  # the mark is one pixel wide
        colours.append(bank.colours(values[(*line, steps)], image).reshape(bank.colour_count, *steps.shape))
    return np.concatenate(numbers), np.concatenate(colours, axis=2)


def _follows_edges(colours: NDArray[np.float32]) -> bool:
    across, beyond = np.moveaxis(np.diff(colours, axis=1), 1, 0)
    usual = np.linalg.norm(beyond, axis=0).mean()
    # In noise the steps across an edge are hardly larger than others, but they all go the same way.
    shift = np.linalg.norm(across.mean(axis=1))
    return bool(np.linalg.norm(across, axis=0).mean() > _EDGE_RATIO * usual or shift > _EDGE_SHIFT * usual)


def may_be_strokes(
    images: Sequence[Image], marks: Sequence[NDArray[Any]], filler: int, bank: FilterBank
) -> bool:
    """Whether `filler` may mean "not marked" rather than a class.

    A mask's outlines lie where the picture changes. A stroke's outline crosses even ground.
    """
    if sum(np.count_nonzero(part == filler) for part in marks) <= _LEAST_BLANK * sum(
        part.size for part in marks
    ):
        return False
    crossings = [_crossings(image, part, filler, bank) for image, part in zip(images, marks, strict=True)]
    numbers, colours = (np.concatenate(parts, axis=-1) for parts in zip(*crossings, strict=True))
    classes, counts = np.unique(numbers[numbers >= 0], return_counts=True)
    judged = classes[counts >= max(_LEAST_CROSSINGS, _LEAST_CROSSING_SHARE * counts.max(initial=0))]
    return not all(_follows_edges(colours[..., numbers == number]) for number in judged)


def are_numbered_objects(marks: Sequence[NDArray[Any]]) -> bool:
    """Whether each number above 0 is one piece of its image, as in a mask of many separate nuclei."""
    objects = [part.clip(0) for part in marks]
    counts = [np.count_nonzero(np.unique(part)) for part in objects]
    if max(counts) < LEAST_OBJECTS:
        return False
    from skimage.measure import label

    return sum(label(part, return_num=True)[1] for part in objects) <= _MOST_PIECES * sum(counts)
