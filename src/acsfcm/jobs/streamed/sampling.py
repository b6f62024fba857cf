"""Fit classes to an image that can be read only in pieces: a file's windows or an array's chunks."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

from acsfcm.errors import AcsfcmError
from acsfcm.features.sampling import MOST_VALUES, Excerpt, scattered
from acsfcm.methods.classes import Fitted, fit_classes, pixel_budget
from acsfcm.settings import Settings

NOTHING_LEFT = "every pixel is transparent, masked or marked as no data"

_FEWEST_PIXELS = 16  # from a piece
_SPARSE = 4  # when at most one piece in this many has pixels, those pieces share the whole budget


def as_classes(settings: Settings, advice: str) -> tuple[Settings, tuple[str, ...]]:
    """Settings for classes, and a note if those take the place of the default, regions."""
    note = "Regions need the whole image in memory, so classes were found instead, as many as suit it. "
    return settings.for_classes("Streaming"), () if settings.wants_classes else (note + advice,)


class Request(NamedTuple):
    piece: int
    budget: int
    keep_hot: bool


class Drawn(NamedTuple):
    excerpts: list[Excerpt]
    seen: list[int]
    """The pieces that were read."""


@dataclass(frozen=True)
class Sampler:
    pieces: int
    bands: int
    gather: Callable[[list[Request]], list[Excerpt | None]]
    """Gives each request's excerpt, or None where every pixel is left out."""

    def draw(self, budget: int, most: int | None = None, keep_hot: bool = False) -> Drawn:
        """About `budget` pixels, from `most` evenly spread pieces, or from all if few of those have any."""
        budget = min(budget, MOST_VALUES // self.bands)
        seen = scattered(self.pieces, most or max(budget // _FEWEST_PIXELS, 1)).tolist()
        found = self._excerpts(seen, budget, keep_hot)
        if len(seen) < self.pieces and _SPARSE * len(found) <= len(seen):
            seen = list(range(self.pieces))
            found = self._excerpts(seen, budget, keep_hot)
        if not found:
            raise AcsfcmError(NOTHING_LEFT)
        if _SPARSE * len(found) <= len(seen):
            found = self._excerpts(list(found), budget, keep_hot)
        stands_for = self.pieces / len(seen)
        return Drawn([replace(part, weight=part.weight * stands_for) for part in found.values()], seen)

    def _excerpts(self, pieces: list[int], budget: int, keep_hot: bool) -> dict[int, Excerpt]:
        each = max(budget // len(pieces), _FEWEST_PIXELS)
        # Equal budgets would draw the same places in every piece: the same pixels, if the picture repeats.
        requests = [Request(piece, each + piece % (each // 4), keep_hot) for piece in pieces]
        return {piece: part for piece, part in zip(pieces, self.gather(requests), strict=True) if part}

    def fit(self, settings: Settings, most: int | None = None) -> tuple[Fitted, Drawn]:
        drawn = self.draw(pixel_budget(settings), most)
        fitted = fit_classes(drawn.excerpts, settings)
        if fitted.notes:  # classes to spare: look harder, as `fit_pages` does
            drawn = self.draw(8 * pixel_budget(settings), keep_hot=True)
            fitted = fit_classes(drawn.excerpts, settings)
        return fitted, drawn
