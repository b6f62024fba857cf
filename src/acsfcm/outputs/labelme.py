"""labelme's annotation file (https://github.com/wkentaro/labelme), with the picture embedded."""

import base64
import io
import json
import os
from collections.abc import Container
from contextlib import suppress
from pathlib import Path

import numpy as np
import PIL.Image

from acsfcm.core.output_table import Target
from acsfcm.features.value_range import to_screen
from acsfcm.io.images.orientation import ORIENTATION_TAG
from acsfcm.methods.result import Segmentation
from acsfcm.outputs.shapes import Shapes, json_text

JPEG_SUFFIXES = (".jpg", ".jpeg")
_PLAIN_MODES = ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")

_FORMAT_VERSION = "5.0.1"


def is_read_as_segmented(result: Segmentation, suffixes: Container[str]) -> bool:
    """Whether a tool that opens files with these suffixes would see the input as we did.

    Such tools show an integer type's whole range, and agree only on the orientation in a JPEG's EXIF.
    """
    source, levels = result.source, result.levels
    if not source.path or source.path.suffix.lower() not in suffixes:
        return False
    if source.pixels.dtype.kind != "u" or (levels.low, levels.high) != (0, np.iinfo(source.pixels.dtype).max):
        return False
    try:
        with PIL.Image.open(source.path) as picture:
            exif = PIL.Image.Exif()
            if picture.format in ("JPEG", "MPO"):
                exif.load(picture.info.get("exif", b""))
            theirs = exif.get(ORIENTATION_TAG, 1)
            stated = picture.getexif().get(ORIENTATION_TAG, 1)  # in XMP too
            is_plain = picture.mode in _PLAIN_MODES and picture.format != "GIF"
    except (OSError, SyntaxError, PIL.Image.DecompressionBombError):
        return False
    return is_plain and theirs == stated and (stated == 1 or not source.georeference)  # a map is not turned


def encoded_picture(result: Segmentation, as_jpeg: bool = False) -> bytes:
    """Upright, in 8-bit RGB, and without the file's metadata."""
    picture = PIL.Image.fromarray(np.ascontiguousarray(to_screen(result.source.pixels, result.levels)))
    encoded = io.BytesIO()
    if as_jpeg:
        picture.save(encoded, "JPEG", quality=95)
    else:
        picture.save(encoded, "PNG", compress_level=1)
    return encoded.getvalue()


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


def write_labelme(result: Segmentation, target: Target) -> None:
    """The parts of one shape share a group."""
    shapes = Shapes.for_training(result)
    height, width = shapes.numbers.shape
    header = {"version": _FORMAT_VERSION, "flags": {}, "imageHeight": height, "imageWidth": width}
    listed = []
    for number, polygons in shapes.simple_polygons(for_painting=True).items():
        about = {"label": shapes.names[shapes.label_of(number)], "group_id": number, "shape_type": "polygon"}
        opening = json.dumps(about | {"flags": {}}).removesuffix("}")
        listed += [f'{opening}, "points": {json_text(polygon)}}}' for polygon in polygons]
    opening = json.dumps(header | _picture(result, target.destination.parent)).removesuffix("}")
    target.path.write_text(f'{opening}, "shapes": [{", ".join(listed)}]}}\n', encoding="ascii")
