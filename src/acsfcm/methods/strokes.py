"""Brush strokes, and the pixels that they cover."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from acsfcm.image import Window

Point = tuple[float, float]
"""(x, y) in the upright picture. The first pixel reaches from (0, 0) to (1, 1)."""


@dataclass(frozen=True)
class Stroke:
    """All that lies within `radius` of the line through `points`."""

    points: tuple[Point, ...]
    radius: float

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Stroke":
        """Raises KeyError, TypeError or ValueError for anything but a stroke."""
        stroke = cls(tuple((float(x), float(y)) for x, y in data["points"]), float(data["radius"]))
        if not (stroke.points and 0 < stroke.radius < 1e5 and (np.abs(stroke.points) < 1e7).all()):
            raise ValueError("a stroke needs points near the picture, and a radius above 0")
        return stroke

    def footprint(self, shape: tuple[int, ...], scale: float = 1) -> tuple[Window, NDArray[np.bool_]]:
        """A window on an array of `shape`, which is `scale` times the picture, and its pixels covered."""
        points, radius = np.array(self.points) * scale, max(self.radius * scale, 0.5)
        size = shape[::-1]
        left, top = np.clip(np.floor(points.min(axis=0) - radius), 0, size).astype(int).tolist()
        right, bottom = np.clip(np.ceil(points.max(axis=0) + radius), 0, size).astype(int).tolist()
        covered = Image.new("1", (right - left, bottom - top))
        draw = ImageDraw.Draw(covered)
        # Pillow counts whole pixels, and includes both ends of a circle's box.
        centres, reach = (np.floor(points) - (left, top)).tolist(), round(radius - 0.5)
        draw.line([tuple(centre) for centre in centres], 1, 2 * reach + 1)
        for x, y in centres:
            draw.point((x, y), 1)
            draw.ellipse((x - reach, y - reach, x + reach, y + reach), 1)
        return (slice(top, bottom), slice(left, right)), np.asarray(covered).reshape(covered.size[::-1])
