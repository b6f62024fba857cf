"""Classes of an image that is never in memory whole: labelled tile by tile, and kept as an overview."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from acsfcm.core.errors import UsageError
from acsfcm.core.image import Image
from acsfcm.core.settings import Settings
from acsfcm.core.windows import Window, origin_of, shape_of, thinned, whole_window
from acsfcm.engine.fcm import Assignment, Floats
from acsfcm.features.levels import BYTES, Levels
from acsfcm.features.value_range import display_levels
from acsfcm.io.tiles import Tile, TileSource
from acsfcm.measure.scale import Scale, scale_of
from acsfcm.methods.classes.fit import PixelDraw
from acsfcm.methods.classes.labeller import PixelLabeller
from acsfcm.methods.classes.sampler import NOTHING_LEFT, NothingLeftError, Sampler
from acsfcm.methods.labelling import Labeller, Memberships, Page, Tally, label_page, total
from acsfcm.methods.result import Findings, Segmentation

if TYPE_CHECKING:
    from acsfcm.methods.objects.finder import Objects

OVERVIEW_PIXELS = 4_000_000
_OVERVIEW_BYTES = 1 << 25
_LEVEL_PIXELS, _LEVEL_TILES = 8192, 64


def as_classes(settings: Settings, advice: str) -> tuple[Settings, tuple[str, ...]]:
    """Settings for classes, and a note if those take the place of the default, regions."""
    if settings.corrections is not None:
        raise UsageError("--corrections needs the whole image in memory.")
    note = "Regions need the whole image in memory, so classes were found instead, as many as suit it. "
    return settings.for_classes("Streaming"), () if settings.wants_classes else (note + advice,)


def levels_of(source: TileSource) -> Levels:
    if source.like.pixels.dtype == np.uint8:
        return BYTES
    drawn = Sampler.of(source.unprepared()).draw(PixelDraw(), _LEVEL_PIXELS, _LEVEL_TILES)
    return display_levels([sample.image for sample in drawn.samples])


class TileSummary(NamedTuple):
    """What is kept of a labelled tile."""

    part: int
    window: Window
    tally: Tally
    sizes: Floats | None
    """By label, where pixels differ in size."""
    planes: dict[str, NDArray[Any]]
    """Its share of the overview's pixels, labels and, if there are any, alpha and certainty."""


@dataclass(frozen=True, eq=False)
class TileLabelling:
    """Labels any tile that has the model's halo. It holds no pixels, so it can be sent to other processes."""

    findings: Findings
    levels: Levels
    scale: Scale | None
    step: int
    """Between the overview's pixels."""
    keeps_certainty: bool = False

    @classmethod
    def of(cls, source: TileSource, findings: Findings, levels: Levels, **options: Any) -> "TileLabelling":
        most = min(OVERVIEW_PIXELS, _OVERVIEW_BYTES // source.pixel_bytes)
        step = math.ceil(math.sqrt(source.parts * math.prod(source.frame.shape) / most))
        return cls(findings, levels, scale_of(source.like, source.frame.shape), step, **options)

    @cached_property
    def _tile_settings(self) -> Settings:
        """Made once, since new settings check every option."""
        return replace(self.findings.settings, threads=1)

    def segment(self, tile: Tile) -> Segmentation:
        assert self.findings.model
        page = label_page(PixelLabeller.of(self.findings.model, tile), 1, self.levels)
        findings = replace(self.findings, settings=self._tile_settings, prepared=tile.core.prepared)
        return Segmentation(page.picture, (page,), findings, self.levels)

    def summarise(self, tile: Tile, result: Segmentation | None = None) -> TileSummary:
        result = result or self.segment(tile)
        planes = {"pixels": result.source.pixels, "labels": result.labels}
        if result.source.alpha is not None:
            planes["alpha"] = result.source.alpha
        if self.keeps_certainty:
            planes["certainty"] = result.membership_planes("largest")[0, 0]
        taken, sizes = thinned(tile.window, self.step)[0], None
        if self.scale and not self.scale.is_uniform:
            sizes = self.scale.sizes(result.labels, result.count, *origin_of(tile.window))
        reduced = {name: plane[taken].copy() for name, plane in planes.items()}
        return TileSummary(tile.part, tile.window, result.tally, sizes, reduced)

    def joined(self, source: TileSource, tiles: Sequence[TileSummary]) -> "TiledSegmentation":
        """The result for the whole image, from the summaries of all its tiles."""
        if not any(tile.tally.pixels[1:].any() for tile in tiles):
            raise NothingLeftError(NOTHING_LEFT)
        shape, findings = shape_of(thinned(whole_window(source.frame.shape), self.step)[1]), self.findings
        pages = []
        for part in range(source.parts):
            own, planes = [tile for tile in tiles if tile.part == part], dict[str, Any]()
            for tile in own:
                for name, plane in tile.planes.items():
                    if name not in planes:  # a tile without alpha is opaque
                        planes[name] = np.full(
                            (*shape, *plane.shape[2:]), 255 * (name == "alpha"), plane.dtype
                        )
                    planes[name][thinned(tile.window, self.step)[1]] = plane
            labels = planes["labels"]
            valid = None if labels.all() else labels > 0
            picture = replace(source.like, pixels=planes["pixels"], valid=valid, alpha=planes.get("alpha"))
            overview = _Overview(picture, len(findings.centers), findings.m, labels, planes.get("certainty"))
            pages.append(Page(overview, labels, total([tile.tally for tile in own])))
        sizes = [tile.sizes for tile in tiles if tile.sizes is not None]
        return TiledSegmentation(
            Image.stacked([page.picture for page in pages]),
            tuple(pages),
            findings,
            self.levels,
            source.frame.shape,
            self.step,
            np.sum(sizes, axis=0) if sizes else None,
        )


@dataclass(frozen=True)
class _Overview(Labeller):
    """Labels and largest memberships that were computed at full size, and thinned."""

    labels: NDArray[Any]
    certainty: NDArray[np.float32] | None

    def assign(self, window: Window, memberships: Memberships) -> Assignment:
        assert memberships == "largest" and self.certainty is not None, "an overview keeps no more"
        labels, largest = self.labels[window].astype(np.uint16).ravel(), self.certainty[window].flatten()
        return Assignment(labels, np.zeros_like(largest), largest[None])


@dataclass(frozen=True, eq=False, repr=False)
class TiledSegmentation(Segmentation):
    """Its pages are an overview. Its totals, sizes and objects are those of the whole image."""

    whole_shape: tuple[int, ...]
    step: int
    ground_sizes: Floats | None
    found_objects: "Objects | None" = None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.whole_shape

    @property
    def overview_step(self) -> int:
        return self.step

    @cached_property
    def sizes(self) -> Floats | None:
        if self.ground_sizes is None and self.scale:
            return self.tally.pixels.astype(float) * self.scale.pixel_size
        return self.ground_sizes

    @cached_property
    def objects(self) -> "Objects | None":
        return self.found_objects
