"""Undo the anti-aliasing of flat artwork: give each blended pixel the ink that covers most of it.

By colour alone, a blend of two inks is often nearest to a third. So the inks around a pixel are tried first.
"""

import itertools
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from acsfcm.core.errors import AcsfcmError
from acsfcm.core.grids import dilated
from acsfcm.core.image import Frame, Image
from acsfcm.core.json_fields import number, rows
from acsfcm.core.windows import Window, blocks, whole_window, widened, within
from acsfcm.features.extractor import FeatureExtractor
from acsfcm.features.levels import Planes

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
        wide = widened(window, _HALO, whole_window(picture.shape))
        pixels = picture.pixels[wide]
        chosen, is_pure = self.nearest(pixels)
        pure = np.left_shift(is_pure, chosen, dtype=np.uint32)
        if picture.valid is not None:
            pure *= picture.valid[wide]
        # A blend that happens to equal an ink is one pixel thin.
        squares = np.pad(pure[1:, 1:] & pure[1:, :-1] & pure[:-1, 1:] & pure[:-1, :-1], 1)
        solid = squares[1:, 1:] | squares[1:, :-1] | squares[:-1, 1:] | squares[:-1, :-1]
        is_open = solid == 0
        nearby = (dilated(bits, _REACH)[is_open] for bits in (solid, pure))
        chosen[is_open] = self._explained(pixels[is_open].astype(np.float32), *nearby)
        return np.array(self.colours, np.uint8)[chosen[within(window, wide)]]

    def _explained(self, pixels: NDArray[Any], solid: NDArray[Any], pure: NDArray[Any]) -> NDArray[Any]:
        """The larger share of the best blend. `solid` and `pure` have a bit for each ink seen so nearby."""
        distant = 4 * self.tolerance + _BETWEEN_TWO * (np.bitwise_count(solid) > 1)
        penalties = [
            np.where(solid >> ink & 1, 0, np.where(pure >> ink & 1, 2 * self.tolerance, distant))
            for ink in range(len(self.colours))
        ]
        colours = np.array(self.colours, np.float32)
        least, chosen = np.full(len(pixels), np.inf), np.zeros(len(pixels), np.uint8)
        for one, other in itertools.combinations_with_replacement(range(len(colours)), 2):
            shares, misses = blend_of(pixels, colours[one], colours[other])
            # Of two equal explanations, take the pair that lies further apart.
            costs = (
                misses
                + penalties[one]
                + penalties[other]
                - np.linalg.norm(colours[one] - colours[other]) / 200
            )
            np.copyto(chosen, np.where(shares > 0.5, other, one), where=costs < least, casting="unsafe")
            np.minimum(least, costs, out=least)
        return chosen


@dataclass(frozen=True)
class InkExtractor(FeatureExtractor):
    """Gives each pixel the features of its ink. The model's centres are the inks, in their order."""

    inks: Inks = field(kw_only=True)

    @classmethod
    def from_json(cls, document: dict[str, Any], **own: Any) -> Self:
        stored = document["features"]
        colours = rows(stored["inks"], "colours", number(stored, "bands", 1, 3, whole=True))
        if len(colours) > MAX_INKS or (colours != colours.clip(0, 255).round()).any():
            raise AcsfcmError(f'"inks" must be at most {MAX_INKS} colours of whole numbers from 0 to 255')
        tolerance = number(stored["inks"], "tolerance", 0, 255)
        return super().from_json(
            document, inks=Inks(tuple(map(tuple, colours.astype(int).tolist())), tolerance)
        )

    @property
    def halo(self) -> int:
        return _HALO

    def windows(self, picture: Image, results: int = 1) -> list[Any]:
        return blocks(picture.shape, (_TILE, _TILE))

    def of(self, picture: Image, window: Any, frame: Frame | None = None) -> Planes:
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
