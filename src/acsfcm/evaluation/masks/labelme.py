"""Draw labelme's shapes with the same Pillow calls as its own export, so that the pixels agree."""

import base64
import io
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from acsfcm.errors import AcsfcmError
from acsfcm.evaluation.masks.annotations import following, paint
from acsfcm.evaluation.masks.stored import Stored, class_name

_LINE_WIDTH = 10
_POINT_RADIUS = 5


def is_labelme(document: Any) -> bool:
    return isinstance(document, dict) and "shapes" in document


def _embedded(text: str) -> Image.Image:
    return Image.open(io.BytesIO(base64.b64decode(text)))


def _size(document: dict[str, Any]) -> tuple[int, int]:
    if document.get("imageData") and not document.get("imageHeight"):  # early versions give no size
        width, height = _embedded(document["imageData"]).size
        return height, width
    return int(document["imageHeight"]), int(document["imageWidth"])


def _covered(shape: dict[str, Any], size: tuple[int, int]) -> NDArray[np.bool_]:
    canvas = Image.new("1", size[::-1])
    draw = ImageDraw.Draw(canvas)
    points = [(float(x), float(y)) for x, y in shape["points"]]
    if not np.isfinite(points).all():
        raise AcsfcmError(f"the shape {shape['label']!r} has a point that is not a number")
    kind = shape.get("shape_type") or "polygon"
    if kind in ("polygon", "oriented_rectangle", "rotation"):
        draw.polygon(points, fill=1, outline=1)
    elif kind == "rectangle":
        across, down = zip(*points, strict=True)
        draw.rectangle((min(across), min(down), max(across), max(down)), fill=1, outline=1)
    elif kind in ("circle", "point"):
        (x, y), radius = points[0], math.dist(*points) if kind == "circle" else _POINT_RADIUS
        draw.ellipse((x - radius, y - radius, x + radius, y + radius), fill=1, outline=1)
    elif kind in ("line", "linestrip"):
        draw.line(points, fill=1, width=_LINE_WIDTH)
    elif kind == "mask":
        patch = np.asarray(_embedded(shape["mask"]).convert("L")) != 0
        canvas.paste(Image.fromarray(patch), (int(points[0][0]), int(points[0][1])))
    else:
        raise AcsfcmError(f"the shape {shape['label']!r} is of type {kind!r}, which has no area to score")
    return np.asarray(canvas)


def read_labelme(document: dict[str, Any], instances: bool) -> Stored:
    with following("labelme JSON"):
        size = _size(document)
        shapes = (
            (
                class_name(shape["label"]),
                index if shape.get("group_id") is None else f"group {shape['group_id']}",
                _covered(shape, size),
            )
            for index, shape in enumerate(document["shapes"])
        )
        return paint(size, shapes, instances, "labelme JSON")
