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

Preparation = Callable[[Image, Frame, int | None], Image]
"""Changes a window on one page or volume before it is classified, on so many threads."""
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
    prepared: Image | None = None
    """`picture` in the chosen bands and in even light, if either was asked for."""
    part: int = 0
    """The number of its page or volume."""

    @classmethod
    def whole(cls, picture: Image, prepared: Image | None = None) -> "Tile":
        return cls(whole_window(picture.shape), picture, Frame.whole(picture), prepared)

    @classmethod
    def read(cls, picture: Image, window: Window, whole: Frame, steps: Sequence[Preparation]) -> "Tile":
        """From the `picture` in this window. A narrower window, put in its place, makes the rest a halo."""
        frame, prepared = replace(whole, origin=origin_of(window)), None
        for step in steps:
            prepared = step(prepared or picture, frame, 1)
        return cls(window, picture, frame, prepared)

    @cached_property
    def inside(self) -> Window:
        """The window as an index into `picture`."""
        return shifted(self.window, [-first for first in self.frame.origin])

    @property
    def classified(self) -> Image:
        """What features are computed from."""
        return self.prepared or self.picture

    @property
    def core(self) -> "Tile":
        """Without the halo. It may be the tile itself, which if cached would outlive its last use."""
        return self.trimmed(0)

    def trimmed(self, halo: int) -> "Tile":
        """The same window with a halo of at most this width."""
        kept = widened(self.inside, halo, whole_window(self.picture.shape))
        if shape_of(kept) == self.picture.shape:
            return self
        frame = replace(self.frame, origin=origin_of(shifted(kept, self.frame.origin)))
        prepared = self.prepared and self.prepared.crop(*kept)
        return replace(self, picture=self.picture.crop(*kept), frame=frame, prepared=prepared)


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
        self.steps: list[tuple[Preparation, ...]] = [()] * parts
        """What prepares each part's tiles."""

    @abstractmethod
    def run(self, tasks: Sequence[TileTask], halo: int = 0, pixel_bytes: int = 0) -> list[Any]:
        """What each task's `work` returns for its tile. It may hold `pixel_bytes` for each pixel."""

    def then(self, steps: Sequence[Preparation]) -> Self:
        """The same source, whose tiles are `prepared` by one more step. `steps` has one for each part."""
        other = copy(self)
        other.steps = [(*own, step) for own, step in zip(self.steps, steps, strict=True)]
        return other

    def unprepared(self) -> Self:
        other = copy(self)
        other.steps = [()] * self.parts
        return other

    @property
    def classified_like(self) -> Image:
        """`like`, as the classes see it."""
        return Tile.read(self.like, whole_window(self.like.shape), self.frame, self.steps[0]).classified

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

    def __init__(self, image: Image, threads: int | None = None, prepared: Image | None = None) -> None:
        self.image, self.prepared, self._parts = image, prepared, image.volumes
        super().__init__(image, Frame.whole(self._parts[0]), len(self._parts), threads)

    def run(self, tasks: Sequence[TileTask], halo: int = 0, pixel_bytes: int = 0) -> list[Any]:
        prepared = self.prepared and self.prepared.volumes

        def run_one(task: TileTask) -> Any:
            part = task.part
            tile = Tile(
                task.window, self._parts[part], self.frame, prepared[part] if prepared else None, part
            )
            return task.work(tile.trimmed(halo))

        return map_threads(run_one, tasks, self.threads)

    def then(self, steps: Sequence[Preparation]) -> Self:
        """Done once and kept, since every later pass reads the same pixels."""
        before = self.classified_like
        parts = [
            step(part, self.frame, self.threads) for step, part in zip(steps, before.volumes, strict=True)
        ]
        pixels = parts[0].pixels if len(parts) == 1 else np.stack([part.pixels for part in parts])
        prepared = replace(parts[0], pixels=pixels.reshape(*before.shape, -1), depth=before.depth)
        return type(self)(self.image, self.threads, replace(prepared, valid=before.valid, alpha=before.alpha))

    def unprepared(self) -> Self:
        return type(self)(self.image, self.threads)

    @property
    def classified_like(self) -> Image:
        return self.prepared or self.image
