"""What the report shows of one image: a thumbnail, and a script that holds its large view."""

import base64
import hashlib
import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from acsfcm.batch.finding import REPORT_FILES
from acsfcm.features.levels import BYTES
from acsfcm.io.atomic import replacing
from acsfcm.io.palette import hex_code, label_colours
from acsfcm.methods.result import Segmentation
from acsfcm.outputs.overlay import draw_overlay
from acsfcm.web.pictures import encoded_plane, jpeg, screen_photo, step_for

_THUMBNAIL_SIDE = 400
_VIEW_SIDE = 1600


def _names(image_name: str) -> dict[str, str]:
    """Below the output folder. A digest is safe in any URL, and is no name of the user's."""
    stem = f"{REPORT_FILES}/{hashlib.sha256(os.fsencode(image_name)).hexdigest()[:20]}"
    return {"thumbnail": f"{stem}.jpg", "view": f"{stem}.js"}


def overlaid(photo: Image.Image, result: Segmentation, step: int) -> Image.Image:
    """A photo of the middle page that is `step` times smaller, with its objects or else its labels."""
    middle, objects = len(result.pages) // 2, result.objects
    labels, count, kind = result.pages[middle].labels, result.count, str(result.findings.kind)
    if objects is not None:
        labels, count, kind = objects.numbers.reshape(-1, *labels.shape)[middle], objects.count, "objects"
    return draw_overlay(np.asarray(photo), labels[::step, ::step], BYTES, count, kind).convert("RGB")


def _thumbnail(photo: Image.Image, result: Segmentation, step: int) -> bytes:
    """One JPEG, with the photo above its overlay."""
    small = photo.reduce(further := step_for(photo.size, _THUMBNAIL_SIDE))
    both = np.vstack([np.asarray(small), np.asarray(overlaid(small, result, step * further))])
    return jpeg(Image.fromarray(both))


def _truth_view(truth: np.ma.MaskedArray, matches: dict[int, int]) -> dict[str, Any]:
    """One person's. The plane counts `classes` from 1, and has 0 where the truth is void."""
    truth = truth[len(truth) // 2]
    step = step_for(truth.shape, _VIEW_SIDE)  # a streamed image's result is smaller than its truth
    classes = np.unique((truth := truth[::step, ::step]).compressed())
    places = np.where(np.ma.getmaskarray(truth), 0, np.searchsorted(classes, truth.data) + 1)
    plane = encoded_plane(places.astype(np.min_scalar_type(len(classes))))
    return {"plane": plane, "classes": classes.tolist(), "matches": matches}


def write_previews(
    result: Segmentation,
    output: Path,
    image_name: str,
    truths: Iterable[tuple[np.ma.MaskedArray, dict[int, int]]] = (),
) -> dict[str, str]:
    """Write both files, for a stack's middle page, and return their names as entries for the image's row."""
    middle = len(result.pages) // 2
    page = result.pages[middle]
    step = step_for(page.labels.shape, _VIEW_SIDE)
    photo, labels = screen_photo(page.picture, result.levels, step), page.labels[::step, ::step]
    view = {"photo": "data:image/jpeg;base64," + base64.b64encode(jpeg(photo)).decode()}
    colours = list(map(hex_code, label_colours(result.count)))
    planes: dict[str, Any] = {"labels": encoded_plane(labels), "colours": colours}
    planes["truths"] = [_truth_view(*person) for person in truths]
    if (objects := result.objects) is not None:
        numbers = objects.numbers.reshape(-1, *page.labels.shape)[middle, ::step, ::step]
        planes["objects"] = encoded_plane(numbers.astype(np.min_scalar_type(objects.count)))
    names = _names(image_name)
    with replacing(output / names["thumbnail"]) as partial:
        partial.write_bytes(_thumbnail(photo, result, step))
    # A page that is opened from a file may run a script beside it, but may not read other data.
    with replacing(output / names["view"]) as partial:
        partial.write_text(f"document.currentScript.view = {json.dumps(view | planes)};\n", encoding="ascii")
    return names


def has_previews(output: Path, image_name: str) -> bool:
    return all((output / name).is_file() for name in _names(image_name).values())
