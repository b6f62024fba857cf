"""Sources of tiles: one way to read an image in parts, wherever its pixels are kept."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from acsfcm.core.image import Frame, Image
from acsfcm.core.threads import map_threads
from acsfcm.core.windows import Window, blocks, origin_of, shape_of, shifted, whole_window, widened

TILE = 512
MOST_PIXELS_OF_ONE_TILE = 25_000_000
_MOST_BYTES_OF_ONE_TILE = 1 << 27

FlatField = Callable[[Image, Frame, int | None], Image]
"""Removes the shading from a window on one page or volume, on so many threads."""
Source = TypeVar("Source", bound="TileSource")


@dataclass(frozen=True)
class Tile:
    """A window on a page or a volume, read together with a halo."""

    window: Window
    """In the coordinates of the whole page or volume."""
    picture: Image
    """The window and its halo."""
    frame: Frame
    """Where `picture` lies."""
    evened: Image | None = None
    """`picture` after flat-field correction, if that was asked for."""
    part: int = 0
    """The number of its page or volume."""

    @classmethod
    def whole(cls, picture: Image, evened: Image | None = None) -> "Tile":
        return cls(whole_window(picture.shape), picture, Frame.whole(picture), evened)

    @classmethod
    def read(
        cls, task: "TileTask", picture: Image, read: Window, whole: Frame, corrections: Sequence[FlatField]
    ) -> "Tile":
        """From the `picture` in the window `read`, which is the task's with its halo."""
        frame = replace(whole, origin=origin_of(read))
        evened = corrections[task.part](picture, frame, 1) if corrections else None
        return cls(task.window, picture, frame, evened, task.part)

    @cached_property
    def inside(self) -> Window:
        """The window as an index into `picture`."""
        return shifted(self.window, [-first for first in self.frame.origin])

    @property
    def classified(self) -> Image:
        """What features are computed from."""
        return self.evened or self.picture

    @cached_property
    def core(self) -> "Tile":
        """Without the halo."""
        return self.trimmed(0)

    def trimmed(self, halo: int) -> "Tile":
        """The same window with a halo of at most this width."""
        kept = widened(self.inside, halo, whole_window(self.picture.shape))
        if shape_of(kept) == self.picture.shape:
            return self
        frame = replace(self.frame, origin=origin_of(shifted(kept, self.frame.origin)))
        evened = self.evened and self.evened.crop(*kept)
        return replace(self, picture=self.picture.crop(*kept), frame=frame, evened=evened)


class TileTask(NamedTuple):
    part: int
    window: Window
    work: Callable[[Tile], Any]


class TileSource(ABC):
    """An image that is read a window at a time. Its parts are its pages, or its volumes if it has depth.

    Attributes
    ----------
    like : Image
        Any piece of it, with the bands, number type and calibration of the whole.
    frame : Frame
        Of one whole part.
    parts : int
    """

    def __init__(self, like: Image, frame: Frame, parts: int, threads: int | None) -> None:
        self.like, self.frame, self.parts, self.threads = like, frame, parts, threads
        self.corrections: Sequence[FlatField] = ()

    @abstractmethod
    def run(self, tasks: Sequence[TileTask], halo: int = 0, pixel_bytes: int = 0) -> list[Any]:
        """What each task's `work` returns for its tile. It may hold `pixel_bytes` for each pixel."""

    def corrected(self, corrections: Sequence[FlatField]) -> Self:
        """The same source, whose tiles are also `evened`, by one correction for each part."""
        other = copy(self)
        other.corrections = corrections
        return other

    @property
    def pixel_bytes(self) -> int:
        return self.like.bands * self.like.pixels.itemsize

    def sampled_windows(self) -> list[Window]:
        """The tiles that a fit draws from. They depend on the image's size alone, so all sources agree."""
        shape, pixels = self.frame.shape, math.prod(self.frame.shape)
        is_small = pixels <= min(MOST_PIXELS_OF_ONE_TILE, _MOST_BYTES_OF_ONE_TILE // self.pixel_bytes)
        return [whole_window(shape)] if is_small or len(shape) == 3 else blocks(shape, (TILE, TILE))

    def with_halo(self, window: Window, halo: int) -> Window:
        return widened(window, halo, whole_window(self.frame.shape))


class ArraySource(TileSource):
    """An image in memory."""

    def __init__(self, image: Image, threads: int | None = None, evened: Image | None = None) -> None:
        self.image, self.evened, self._parts = image, evened, image.volumes
        super().__init__(image, Frame.whole(self._parts[0]), len(self._parts), threads)

    def run(self, tasks: Sequence[TileTask], halo: int = 0, pixel_bytes: int = 0) -> list[Any]:
        evened = self.evened and self.evened.volumes

        def run_one(task: TileTask) -> Any:
            part = task.part
            tile = Tile(task.window, self._parts[part], self.frame, evened[part] if evened else None, part)
            return task.work(tile.trimmed(halo))

        return map_threads(run_one, tasks, self.threads)

    def corrected(self, corrections: Sequence[FlatField]) -> Self:
        """Corrected once and kept, since every later pass reads the same pixels."""
        parts = [
            fix(part, self.frame, self.threads).pixels
            for fix, part in zip(corrections, self._parts, strict=True)
        ]
        pixels = (parts[0] if len(parts) == 1 else np.stack(parts)).reshape(self.image.pixels.shape)
        return type(self)(self.image, self.threads, replace(self.image, pixels=pixels))
