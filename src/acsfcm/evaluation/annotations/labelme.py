"""Draw labelme's shapes with the same Pillow calls as its own export, so that the pixels agree."""

import base64
import io
import math
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from acsfcm.errors import AcsfcmError
from acsfcm.evaluation.annotations.legend import Legend, following
from acsfcm.evaluation.masks.stored import Stored, class_name
from acsfcm.evaluation.options import Options

_LINE_WIDTH = 10
_POINT_RADIUS = 5


def _embedded(text: str) -> Image.Image:
    return Image.open(io.BytesIO(base64.b64decode(text)))


def _draw(canvas: Image.Image, shape: dict[str, Any], value: int) -> bool:
    """Returns whether the shape has enough points to be drawn."""
    draw, kind = ImageDraw.Draw(canvas), shape.get("shape_type") or "polygon"
    points = [(float(x), float(y)) for x, y in shape["points"]]
    if not np.isfinite(points).all():
        raise AcsfcmError(f"the shape {shape['label']!r} has a point that is not a number")
    if len(points) < {"point": 1, "polygon": 3}.get(kind, 2):
        return False
    if kind in ("polygon", "oriented_rectangle", "rotation"):
        draw.polygon(points, fill=value, outline=value)
    elif kind == "rectangle":
        draw.rectangle((*np.min(points, axis=0), *np.max(points, axis=0)), fill=value, outline=value)
    elif kind in ("circle", "point"):
        (x, y), radius = points[0], math.dist(*points) if kind == "circle" else _POINT_RADIUS
        draw.ellipse((x - radius, y - radius, x + radius, y + radius), fill=value, outline=value)
    elif kind in ("line", "linestrip"):
        draw.line(points, fill=value, width=_LINE_WIDTH)
    elif kind == "mask":
        patch = Image.fromarray(np.asarray(_embedded(shape["mask"]).convert("L")) != 0)
        canvas.paste(value, (int(points[0][0]), int(points[0][1])), patch)
    else:
        raise AcsfcmError(f"the shape {shape['label']!r} is of type {kind!r}, which has no area to score")
    return True


def read_labelme(document: dict[str, Any], options: Options) -> Stored:
    legend = Legend(options.instances)
    with following("labelme JSON"):
        if document.get("imageData") and not document.get("imageHeight"):  # early versions give no size
            width, height = _embedded(document["imageData"]).size
        else:
            height, width = int(document["imageHeight"]), int(document["imageWidth"])
        options.check_size(height * width)
        canvas = Image.new("I", (width, height))
        for index, shape in enumerate(document["shapes"]):
            identity = index if shape.get("group_id") is None else f"group {shape['group_id']}"
            if not _draw(canvas, shape, legend.value(class_name(shape["label"]), identity)):
                legend.has_empty_shape = True
    return legend.mask(np.asarray(canvas), "labelme JSON")
