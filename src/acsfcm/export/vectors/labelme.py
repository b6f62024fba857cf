"""labelme's annotation file: https://github.com/wkentaro/labelme."""

import base64
import json
import os
from contextlib import suppress
from pathlib import Path

from acsfcm.export.vectors.picture import JPEG_SUFFIXES, encoded_picture, is_read_as_segmented
from acsfcm.export.vectors.shapes import Shapes
from acsfcm.methods.result import Segmentation

_FORMAT_VERSION = "5.0.1"


def _picture(result: Segmentation, folder: Path) -> dict[str, str | None]:
    """A relative path to the input if labelme would show it as it was segmented, or else the picture."""
    path = result.source.path
    if (
        path
        and result.source.pixels.dtype == "uint8"
        and is_read_as_segmented(result, (".png", *JPEG_SUFFIXES))
    ):
        with suppress(ValueError):  # on Windows, no path leads to another drive
            return {
                "imagePath": Path(os.path.relpath(path.resolve(), folder.resolve())).as_posix(),
                "imageData": None,
            }
    encoded = base64.b64encode(encoded_picture(result)).decode()
    return {"imagePath": path.name if path else "image.png", "imageData": encoded}


def write_labelme(result: Segmentation, path: Path, destination: Path) -> None:
    """The parts of one shape share a group."""
    shapes = Shapes.for_training(result)
    listed = [
        {
            "label": shapes.names[shapes.label_of(number)],
            "points": polygon.round(4).tolist(),
            "group_id": number,
            "shape_type": "polygon",
            "flags": {},
        }
        for number, polygons in shapes.simple_polygons(for_painting=True).items()
        for polygon in polygons
    ]
    height, width = shapes.numbers.shape
    document = {
        "version": _FORMAT_VERSION,
        "flags": {},
        "shapes": listed,
        **_picture(result, destination.parent),
        "imageHeight": height,
        "imageWidth": width,
    }
    path.write_text(json.dumps(document) + "\n", encoding="ascii")
