"""What objects are sought in: a class's pixels, and how far each pixel stands out from the background."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]
Field = NDArray[np.float32]

_BLACK = 0.02  # of the background's light
_MEASURED_PIXELS = 1 << 16


@dataclass(frozen=True)
class Scene:
    """A picture or volume, or a block of one, with the class that is to be split."""

    pixels: NDArray[Any]
    """With bands last."""
    labels: NDArray[Any]
    label: int
    certainty: Field
    """Each pixel's membership of its own label."""
    steps: tuple[float, ...]
    """Between pixels on each axis; the shortest is 1."""

    @property
    def inside(self) -> Mask:
        return self.labels == self.label

    @property
    def membership(self) -> Field:
        """Of the class. Outside it this is an upper bound, which is exact for two classes."""
        return np.where(self.inside, self.certainty, (1 - self.certainty) * (self.labels > 0))

    def block(self, window: tuple[slice, ...]) -> "Scene":
        return replace(
            self, pixels=self.pixels[window], labels=self.labels[window], certainty=self.certainty[window]
        )


@dataclass(frozen=True)
class Contrast:
    """A pixel's place on the line from the background's colour, at 0, to the class's, at 1."""

    background: NDArray[np.float32]
    direction: NDArray[np.float32]
    black: float | None
    """For objects that absorb light, colours are optical densities: logarithms, after adding this."""

    @classmethod
    def measured(cls, scenes: Sequence[Scene]) -> "Contrast | None":
        own = np.concatenate([some_of(scene.pixels[scene.inside]) for scene in scenes])
        others = np.concatenate(
            [some_of(scene.pixels[~scene.inside & (scene.labels > 0)]) for scene in scenes]
        )
        if not (len(own) and len(others)):
            return None
        is_absorbing = min(own.min(), others.min()) >= 0 and own.mean() < others.mean()
        black = _BLACK * float(others.mean()) if is_absorbing else None
        background = np.median(_linearised(others, black), axis=0)
        step = _linearised(own, black).mean(axis=0) - background
        return cls(background, step / (step @ step), black) if step.any() else None

    def of(self, scene: Scene) -> Field:
        contrast = np.zeros(scene.labels.shape, np.float32)
        with np.errstate(all="ignore"):  # left-out pixels may hold anything
            for band, weight in enumerate(self.direction):
                contrast += (
                    _linearised(scene.pixels[..., band], self.black) - self.background[band]
                ) * weight
        contrast[scene.labels == 0] = 0
        return contrast


def _linearised(values: NDArray[Any], black: float | None) -> Field:
    values = values.astype(np.float32)
    return values if black is None else np.log(values.clip(0) + black)


def some_of(values: NDArray[Any]) -> NDArray[Any]:
    """Evenly spaced ones, enough for a statistic."""
    return values[:: len(values) // _MEASURED_PIXELS + 1]
