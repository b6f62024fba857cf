"""Label part of a large picture exactly as if the whole were in memory."""

from dataclasses import dataclass, replace
from functools import cached_property

from acsfcm.engine.fcm import Assignment
from acsfcm.features.extractor import halo_of
from acsfcm.image import Image, Window
from acsfcm.jobs.streamed.grid import shifted
from acsfcm.methods.labelling import Memberships
from acsfcm.methods.model import Model, PixelLabeller
from acsfcm.settings import Settings


def halo_for(settings: Settings, model: Model | None) -> int:
    """How wide a halo the pieces need."""
    return model.extractor.halo if model else halo_of(settings.smooth, settings.texture)


@dataclass(frozen=True)
class WindowLabeller:
    """Labels only `piece`, a window on the whole image, which `around` holds together with its halo."""

    around: PixelLabeller
    piece: Window

    @cached_property
    def _inside(self) -> Window:
        return shifted(self.piece, -self.around.frame.top, -self.around.frame.left)

    @cached_property
    def picture(self) -> Image:
        return self.around.picture.crop(*self._inside)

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
