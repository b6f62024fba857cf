"""Draw some of an image's marked pixels, with their features.

Strokes keep away from outlines, so alone they do not show what one looks like, and a rim between two classes
would pass for a third. They are therefore also drawn from a copy of their image that is spliced with other
parts of itself (CutMix: Yun et al., 2019), where they meet outlines of every kind.
"""

import math
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acsfcm.core.image import Image
from acsfcm.core.settings import Settings
from acsfcm.core.threads import map_threads
from acsfcm.core.windows import Window, shape_of
from acsfcm.features.filter_bank import FilterBank
from acsfcm.features.levels import Planes
from acsfcm.features.sampling import scattered
from acsfcm.features.volume import AxisOrder
from acsfcm.io.masks.marks import UNMARKED
from acsfcm.io.tiles import ArraySource
from acsfcm.methods.analysis import ImageAnalysis
from acsfcm.methods.classes.preparing import matched, prepared
from acsfcm.methods.taught.deep import MarkedPatches, marked_patches

DRAWN_PIXELS = 12_000  # from one image
_STROKES_BELOW = 0.25  # of the pixels marked
_PIECE = 24  # the side of the spliced pieces
_SEAM = 2  # pixels over which they blend

Indices = NDArray[np.intp]


@dataclass(frozen=True)
class MarkSample:
    """All that learning needs of one image. Pixels are in the order that they are stored."""

    bank: FilterBank
    features: Planes
    numbers: NDArray[np.int64]
    """The class that is marked."""
    weights: NDArray[np.float64]
    """How many marked pixels each stands for."""
    is_spliced: NDArray[np.bool_]
    patches: tuple[MarkedPatches, ...] = ()
    """With deep features, one for each page drawn from."""


def draw_marks(
    marks: NDArray[Any], is_marked: NDArray[np.bool_], most: int
) -> tuple[Indices, NDArray[np.int64], NDArray[np.float64]]:
    """The (axes, count) places, classes and weights of about `most` pixels, spread evenly over each class.

    A class's share is by the root of its size.
    """
    marked = np.flatnonzero(is_marked)
    values, weights = marks.ravel()[marked], np.zeros(len(marked))
    numbers, sizes = np.unique(values, return_counts=True)
    for number, size in zip(numbers, sizes, strict=True):
        chosen = scattered(size, math.ceil(most * size**0.5 / math.fsum(sizes**0.5)))
        weights[np.flatnonzero(values == number)[chosen]] = size / len(chosen)
    drawn = np.flatnonzero(weights)
    return (
        np.array(np.unravel_index(marked[drawn], marks.shape)),
        values[drawn].astype(np.int64),
        weights[drawn],
    )


def _spliced(picture: Image) -> tuple[Image, NDArray[np.bool_]]:
    """A chequerboard of the picture and a shifted copy, and where that is mostly the picture's own."""
    waves = (np.abs((np.arange(size) + 0.5) % (2 * _PIECE) - _PIECE) - _PIECE / 2 for size in picture.shape)
    own = (
        1 + reduce(np.multiply.outer, [(wave * 2 / _SEAM).clip(-1, 1).astype(np.float32) for wave in waves])
    ) / 2
    shift = [size * 3 // 8 for size in picture.shape], range(own.ndim)
    if picture.valid is not None:
        own[~np.roll(picture.valid, *shift)] = 1
    pixels = own[..., None] * picture.pixels + (1 - own[..., None]) * np.roll(picture.pixels, *shift)
    return replace(picture, pixels=pixels.astype(picture.pixels.dtype)), own > 0.5


def places_in(window: Window, places: Indices) -> tuple[NDArray[np.bool_], Indices]:
    """Which places lie in the window, and their flat indices there."""
    start, stop = np.array([(span.start, span.stop) for span in window]).T[..., None]
    here = ((start <= places) & (places < stop)).all(axis=0)
    return here, np.ravel_multi_index(tuple(places[:, here] - start), shape_of(window))


def _features_at(picture: Image, bank: FilterBank, places: Indices, threads: int | None) -> Planes:
    features = np.empty((len(bank.layout), places.shape[1]), np.float32)

    def fill(block: Window) -> None:
        here, within = places_in(block, places)
        if len(within):
            features[:, here] = bank.of(picture, block).take(within, axis=1)

    map_threads(fill, bank.windows(picture), threads)
    return features


def image_to_filter(analysis: ImageAnalysis, bank: FilterBank, settings: Settings) -> Image:
    return matched(
        prepared(ArraySource(analysis.image, settings.threads), settings, None), bank
    ).classified_like


def sample_marks(
    analysis: ImageAnalysis,
    marks: NDArray[Any],
    bank: FilterBank,
    settings: Settings,
    unmarked: int = UNMARKED,
    most: int = DRAWN_PIXELS,
) -> MarkSample:
    """`marks` holds a class number for each of the image's pixels."""
    image = image_to_filter(analysis, bank, settings)
    parts = image.volumes if bank.dimensions == 3 else image.pages
    by_part = marks.reshape(len(parts), *parts[0].shape)
    used = [index for index, part in enumerate(by_part) if (part != unmarked).any()] or [0]
    drawn, patches = [], []
    for index in used:
        picture, own = parts[index], by_part[index]
        if picture.is_stack:  # so that the order in which the axes are stored does not change what is drawn
            order = AxisOrder.of(picture)
            own = order.standard(replace(picture, pixels=own[..., None], valid=None)).pixels[..., 0]
            picture = order.standard(picture)
        valid = np.ones(own.shape, bool) if picture.valid is None else picture.valid
        views, is_marked = [(picture, valid)], (own != unmarked) & valid
        if np.count_nonzero(is_marked) < _STROKES_BELOW * np.count_nonzero(valid):
            views.append(_spliced(picture))
        for view, is_kept in views:
            places, numbers, weights = draw_marks(own, is_marked & is_kept, math.ceil(most / len(used)))
            features = _features_at(view, bank, places, settings.threads)
            drawn.append((features, numbers, weights, np.full(len(numbers), view is not picture)))
            if settings.deep:
                patches.append(marked_patches(analysis.pages[index], places))
    features, numbers, weights, is_spliced = map(np.hstack, zip(*drawn, strict=True))
    return MarkSample(bank, features, numbers, weights, is_spliced, tuple(patches))
