"""Undo the anti-aliasing of flat artwork: give each blended pixel the ink that covers most of it.

By colour alone, a blend of two inks is often nearest to a third. So the inks around a pixel are tried first.
"""

import itertools
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acsfcm.features.extractor import FeatureExtractor
from acsfcm.features.frame import Frame
from acsfcm.features.levels import Planes
from acsfcm.image import Image, Window
from acsfcm.threads import spans

MAX_INKS = 32  # one bit each
_TILE = 384
_REACH = 3
_HALO = _REACH + 1
_BETWEEN_TWO = 60.0  # where two inks meet, how much better a distant one must explain a pixel
_OVERSHOOT = 0.15  # sharp resampling goes this far past an ink


@dataclass(frozen=True)
class Inks:
    colours: tuple[tuple[int, ...], ...]
    """In stored 8-bit values."""
    tolerance: float
    """How far from its ink compression has moved a pixel."""

    def nearest(self, pixels: NDArray[Any]) -> tuple[NDArray[np.uint8], NDArray[np.bool_]]:
        """Each pixel's nearest ink, and whether it is that ink within the tolerance."""
        planes = np.moveaxis(pixels, -1, 0).astype(np.int32, order="C")
        best = np.full(pixels.shape[:-1], np.iinfo(np.int32).max)
        for index, colour in enumerate(self.colours):
            squares = sum(np.square(plane - value) for plane, value in zip(planes, colour, strict=True))
            np.minimum(best, squares * MAX_INKS + index, out=best)
        return (best % MAX_INKS).astype(np.uint8), best // MAX_INKS <= self.tolerance**2

    def unmixed(self, picture: Image, window: Window) -> NDArray[np.uint8]:
        """The window's pixels, each replaced by its ink."""
        wide = tuple(slice(max(span.start - _HALO, 0), span.stop + _HALO) for span in window)
        pixels = picture.pixels[wide]
        chosen, is_pure = self.nearest(pixels)
        pure = np.left_shift(is_pure, chosen, dtype=np.uint32)
        if picture.valid is not None:
            pure *= picture.valid[wide]
        # A blend that happens to equal an ink is one pixel thin.
        blocks = np.pad(pure[1:, 1:] & pure[1:, :-1] & pure[:-1, 1:] & pure[:-1, :-1], 1)
        solid = blocks[1:, 1:] | blocks[1:, :-1] | blocks[:-1, 1:] | blocks[:-1, :-1]
        is_open = solid == 0
        nearby = (spread(bits, _REACH)[is_open] for bits in (solid, pure))
        chosen[is_open] = self._explained(pixels[is_open].astype(np.float32), *nearby)
        top, left = (span.start - outer.start for span, outer in zip(window, wide, strict=True))
        height, width = picture.pixels[window].shape[:2]
        return np.array(self.colours, np.uint8)[chosen[top : top + height, left : left + width]]

    def _explained(self, pixels: NDArray[Any], solid: NDArray[Any], pure: NDArray[Any]) -> NDArray[Any]:
        """The larger share of the best blend. `solid` and `pure` have a bit for each ink seen so nearby."""
        distant = 4 * self.tolerance + _BETWEEN_TWO * (np.bitwise_count(solid) > 1)
        doubts = [
            np.where(solid >> ink & 1, 0, np.where(pure >> ink & 1, 2 * self.tolerance, distant))
            for ink in range(len(self.colours))
        ]
        colours = np.array(self.colours, np.float32)
        least, chosen = np.full(len(pixels), np.inf), np.zeros(len(pixels), np.uint8)
        for one, other in itertools.combinations_with_replacement(range(len(colours)), 2):
            shares, misses = blend_of(pixels, colours[one], colours[other])
            # Of two equal explanations, take the pair that lies further apart.
            costs = misses + doubts[one] + doubts[other] - np.linalg.norm(colours[one] - colours[other]) / 200
            np.copyto(chosen, np.where(shares > 0.5, other, one), where=costs < least, casting="unsafe")
            np.minimum(least, costs, out=least)
        return chosen


@dataclass(frozen=True)
class InkExtractor(FeatureExtractor):
    """Gives each pixel the features of its ink. The model's centres are the inks, in their order."""

    inks: Inks = field(kw_only=True)

    @property
    def halo(self) -> int:
        return _HALO

    def windows(self, picture: Image, results: int = 1) -> list[Any]:
        return list(itertools.product(*(spans(length, _TILE) for length in picture.shape)))

    def features(self, picture: Image, window: Any, frame: Frame | None = None) -> Planes:
        is_alike = picture.pixels.dtype == np.uint8 and picture.bands == self.bands
        return self.colours(
            self.inks.unmixed(picture, window) if is_alike else picture.pixels[window], picture
        )


def blend_of(
    pixels: NDArray[Any], one: NDArray[Any], other: NDArray[Any]
) -> tuple[NDArray[Any], NDArray[Any]]:
    """The share of `other` in the blend of the two that is nearest to each pixel, and its distance."""
    step = other - one
    shares = (((pixels - one) * step).sum(axis=1) / max(step @ step, 1)).clip(-_OVERSHOOT, 1 + _OVERSHOOT)
    return shares, np.linalg.norm(pixels - (one + shares[:, None] * step).clip(0, 255), axis=1)


def spread(bits: NDArray[Any], reach: int) -> NDArray[Any]:
    """Each pixel's bits together with those of all within `reach` of it."""
    bits = bits.copy()
    for lines in (bits, bits.T) * reach:
        lines[1:] |= lines[:-1]
        lines[:-1] |= lines[1:]
    return bits
