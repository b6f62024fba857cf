"""Draw one sample from many tiles: pages, a file's windows, an array's chunks or a folder's images."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, NamedTuple

from acsfcm.core.errors import AcsfcmError
from acsfcm.core.image import Frame, Image
from acsfcm.features.sampling import MOST_VALUES, scattered
from acsfcm.io.tiles import Tile, TileSource, TileTask

NOTHING_LEFT = "every pixel is transparent, masked or marked as no data"

_FEWEST_PIXELS = 16  # from a tile
_SPARSE = 4  # when at most one tile in this many has pixels, those tiles share the whole budget

Draw = Callable[[Image, Frame, int], list[Any]]
"""Takes samples of about so many pixels from a tile. It and they can be pickled, and each has a `weight`."""


class NothingLeftError(AcsfcmError):
    """No tile gave a sample."""


class SampleRequest(NamedTuple):
    tile: int
    budget: int
    draw: Draw

    def take(self, tile: Tile) -> list[Any]:
        return self.draw(tile.classified, tile.frame, self.budget)


class Drawn(NamedTuple):
    samples: list[Any]
    seen: list[int]
    """The tiles that were read."""


@dataclass(frozen=True)
class Sampler:
    tiles: int
    gather: Callable[[list[SampleRequest]], list[list[Any]]]
    """Reads each request's tile, and gives what its `draw` takes from it."""
    bands: int = 1
    images: int = 1
    """How many separate images the tiles make up."""

    @classmethod
    def of(cls, source: TileSource, part: int | None = None) -> "Sampler":
        """Of all the source's pages or volumes, or of one."""
        places = list(product(range(source.parts) if part is None else [part], source.sampled_windows()))

        def gather(requests: list[SampleRequest]) -> list[list[Any]]:
            return source.run([TileTask(*places[request.tile], request.take) for request in requests])

        return cls(len(places), gather, source.classified_like.bands)

    def draw(self, draw: Draw, budget: int, most: int | None = None) -> Drawn:
        """About `budget` pixels, from `most` evenly spread tiles, or from all if few of those have any."""
        budget = min(budget, MOST_VALUES // self.bands)
        seen = scattered(self.tiles, most or max(budget // _FEWEST_PIXELS, 1)).tolist()
        found = self._from(seen, draw, budget)
        if len(seen) < self.tiles and _SPARSE * len(found) <= len(seen):
            seen = list(range(self.tiles))
            found = self._from(seen, draw, budget)
        if not found:
            raise NothingLeftError(NOTHING_LEFT)
        if _SPARSE * len(found) <= len(seen):
            found = self._from(list(found), draw, budget)
        stands_for = self.tiles / len(seen)
        samples = [sample for samples in found.values() for sample in samples]
        return Drawn([replace(sample, weight=sample.weight * stands_for) for sample in samples], seen)

    def _from(self, tiles: list[int], draw: Draw, budget: int) -> dict[int, list[Any]]:
        each = max(budget // len(tiles), _FEWEST_PIXELS)
        # Equal budgets would draw the same places in every tile: the same pixels, if the picture repeats.
        requests = [SampleRequest(tile, each + tile % (each // 4), draw) for tile in tiles]
        return {tile: samples for tile, samples in zip(tiles, self.gather(requests), strict=True) if samples}
