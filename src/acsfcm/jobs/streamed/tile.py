"""Label a tile of a large picture exactly as if the whole were in memory."""

from dataclasses import dataclass, replace
from functools import cached_property

from acsfcm.engine.fcm import Assignment
from acsfcm.errors import UsageError
from acsfcm.features.extractor import halo_of
from acsfcm.image import Image, Window
from acsfcm.jobs.streamed.grid import shifted
from acsfcm.methods.labelling import Memberships
from acsfcm.methods.model import Model
from acsfcm.methods.pixel_labeller import PixelLabeller
from acsfcm.settings import Settings


def as_classes(settings: Settings, advice: str) -> tuple[Settings, tuple[str, ...]]:
    """Settings for classes, and a note if those take the place of the default, regions."""
    if settings.corrections is not None:
        raise UsageError("--corrections needs the whole image in memory.")
    note = "Regions need the whole image in memory, so classes were found instead, as many as suit it. "
    return settings.for_classes("Streaming"), () if settings.wants_classes else (note + advice,)


def halo_for(settings: Settings, model: Model | None) -> int:
    """How wide a halo the tiles need."""
    return model.extractor.halo if model else halo_of(settings.smooth, settings.texture)


@dataclass(frozen=True)
class TileLabeller:
    """Labels only `tile`, a window on the whole image, which `around` holds together with its halo."""

    around: PixelLabeller
    tile: Window

    @cached_property
    def _inside(self) -> Window:
        top, left = self.around.frame.origin
        return shifted(self.tile, -top, -left)

    @cached_property
    def picture(self) -> Image:
        return self.around.picture.crop(*self._inside)

    @property
    def evened(self) -> Image | None:
        return self.around.evened and self.around.evened.crop(*self._inside)

    @property
    def count(self) -> int:
        return self.around.count

    @property
    def m(self) -> float:
        return self.around.m

    def windows(self, memberships: Memberships) -> list[Window]:
        return replace(self.around, picture=self.picture).windows(memberships)

    def assign(self, window: Window, memberships: Memberships) -> Assignment:
        rows, columns = self._inside
        return self.around.assign(shifted(window, rows.start, columns.start), memberships)
