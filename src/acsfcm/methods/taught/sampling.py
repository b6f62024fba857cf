"""Draw some of an image's marked pixels, and of those between the strokes, with their features.

Strokes keep away from outlines, so alone they do not show what one looks like. Within their own image they
tell the other pixels well enough for those to be learned from too (self-training: Scudder, 1965).
"""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from acsfcm.core.image import Image, voxel_steps
from acsfcm.core.settings import Settings
from acsfcm.core.threads import map_threads
from acsfcm.core.windows import Window
from acsfcm.features.filter_bank import FilterBank
from acsfcm.features.levels import Planes
from acsfcm.features.volume import AxisOrder
from acsfcm.io.masks.marks import UNMARKED
from acsfcm.io.tiles import ArraySource
from acsfcm.methods.analysis import ImageAnalysis
from acsfcm.methods.classes.preparing import prepared
from acsfcm.methods.taught.deep import MarkedPatches, marked_patches

PIXELS_OF_A_CLASS = 2500  # pixels drawn from one image
_STROKES_BELOW = 0.25  # where less than this share is marked, unmarked pixels are drawn too
_PARTS_APART = 10

Indices = NDArray[np.intp]


class DrawnMarks(NamedTuple):
    """Pixels of one page or volume, in the order that they are stored."""

    places: Indices
    """(axes, count)."""
    numbers: NDArray[np.int64]
    """The class number marked there, or UNMARKED."""
    weights: NDArray[np.float64]
    """How many marked pixels each stands for."""


@dataclass(frozen=True)
class MarkSample:
    """All that learning needs of one image."""

    bank: FilterBank
    features: Planes
    places: NDArray[np.float64]
    """(3, count), in units of the longest side. Separate pages and volumes lie far apart."""
    numbers: NDArray[np.int64]
    weights: NDArray[np.float64]
    patches: tuple[MarkedPatches, ...] = ()
    """With deep features, one for each page drawn from."""


def draw_marks(
    marks: NDArray[Any],
    unmarked: int,
    valid: NDArray[np.bool_] | None,
    blocks: list[Window],
    most: int,
    seed: int,
) -> DrawnMarks:
    """Up to `most` pixels of each class and, between strokes, as many unmarked ones from `blocks`."""
    rng = np.random.default_rng(seed)
    marked = np.flatnonzero(marks != unmarked if valid is None else (marks != unmarked) & valid)
    values = marks.ravel()[marked]
    chosen, weights = [marked[:0]], [np.zeros(0)]
    for number in np.unique(values):
        members = marked[values == number]
        chosen.append(rng.choice(members, min(most, len(members)), replace=False))
        weights.append(np.full(len(chosen[-1]), len(members) / len(chosen[-1])))
    if 0 < len(marked) < _STROKES_BELOW * (marks.size if valid is None else np.count_nonzero(valid)):
        corners = np.array([[(axis.start, axis.stop) for axis in block] for block in blocks])
        low, high = corners[rng.integers(len(blocks), size=most)].T
        places = np.asarray(rng.integers(low, high))
        near = np.unique(np.ravel_multi_index(tuple(places), marks.shape))
        chosen.append(near[(marks.ravel()[near] == unmarked) & (valid is None or valid.ravel()[near])])
        weights.append(np.zeros(len(chosen[-1])))
    order = np.argsort(flat := np.concatenate(chosen))
    numbers = marks.ravel()[flat[order]].astype(np.int64)
    places = np.array(np.unravel_index(flat[order], marks.shape))
    return DrawnMarks(
        places, np.where(numbers == unmarked, UNMARKED, numbers), np.concatenate(weights)[order]
    )


def relative_places(draw: DrawnMarks, shape: tuple[int, ...]) -> NDArray[np.float64]:
    return np.pad(draw.places / max(shape), [(3 - len(shape), 0), (0, 0)])


def _in_standard_order(volume: Image, marks: NDArray[Any]) -> tuple[Image, NDArray[Any]]:
    """So that the order in which a volume's axes are stored does not change what is drawn."""
    order, steps = AxisOrder.of(volume), voxel_steps(volume)
    spacing = volume.spacing and volume.spacing._replace(steps=tuple(steps[axis] for axis in order.axes))
    turned_marks = order.standard(replace(volume, pixels=marks[..., None], valid=None)).pixels[..., 0]
    return replace(order.standard(volume), spacing=spacing), turned_marks


def features_at(
    picture: Image, bank: FilterBank, places: Indices, blocks: list[Window], threads: int | None
) -> Planes:
    """(features, count) at places that lie in these blocks."""
    features = np.empty((len(bank.names), places.shape[1]), np.float32)

    def fill(block: Window) -> None:
        start, stop = np.array([(axis.start, axis.stop) for axis in block]).T[..., None]
        here = ((start <= places) & (places < stop)).all(axis=0)
        within = np.ravel_multi_index(tuple(places[:, here] - start), tuple((stop - start).ravel()))
        features[:, here] = bank.of(picture, block).take(within, axis=1)

    map_threads(fill, blocks, threads)
    return features


def image_to_filter(analysis: ImageAnalysis, settings: Settings) -> Image:
    return prepared(ArraySource(analysis.image, settings.threads), settings, None).classified_like


def sample_marks(
    analysis: ImageAnalysis,
    marks: NDArray[Any],
    bank: FilterBank,
    settings: Settings,
    unmarked: int = UNMARKED,
    most: int = PIXELS_OF_A_CLASS,
) -> MarkSample:
    """`marks` holds a class number for each of the image's pixels. `most` are drawn of each class."""
    image = image_to_filter(analysis, settings)
    parts = image.volumes if bank.dimensions == 3 else image.pages
    by_part = marks.reshape(len(parts), *parts[0].shape)
    used = [index for index, part in enumerate(by_part) if (part != unmarked).any()] or [0]
    draws, features, places, patches = [], [], [], []
    for index in used:
        picture, own_marks = parts[index], by_part[index]
        if picture.is_stack:
            picture, own_marks = _in_standard_order(picture, own_marks)
        blocks = [block for block in bank.windows(picture) if (own_marks[block] != unmarked).any()]
        draw = draw_marks(
            own_marks, unmarked, picture.valid, blocks, math.ceil(most / len(used)), settings.seed
        )
        draws.append(draw)
        features.append(features_at(picture, bank, draw.places, blocks, settings.threads))
        places.append(relative_places(draw, own_marks.shape) + _PARTS_APART * index)
        if settings.deep:
            patches.append(marked_patches(analysis.pages[index], draw.places))
    numbers, weights = (
        np.concatenate([draw.numbers for draw in draws]),
        np.concatenate([draw.weights for draw in draws]),
    )
    return MarkSample(bank, np.hstack(features), np.hstack(places), numbers, weights, tuple(patches))
