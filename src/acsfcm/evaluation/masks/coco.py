"""Read COCO polygons, run-length masks and panoptic PNG."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acsfcm.errors import AcsfcmError
from acsfcm.evaluation.masks.annotations import Shape, following, paint
from acsfcm.evaluation.masks.colors import colors_of
from acsfcm.evaluation.masks.files import read_image
from acsfcm.evaluation.masks.stored import Stored, class_name

_FORM = "COCO JSON"


@dataclass(frozen=True)
class CocoImage:
    """One image's share of a COCO file."""

    file_name: str
    size: tuple[int, int]
    annotations: list[dict[str, Any]]
    categories: dict[int, str]
    panoptic_png: Path | None


def is_coco(document: Any) -> bool:
    return isinstance(document, dict) and {"images", "annotations"} <= document.keys()


def _find_png(path: Path, name: str) -> Path:
    """COCO keeps the PNGs in a folder named like the JSON file; others keep them beside it."""
    places = [path.with_suffix("") / name, path.parent / name]
    return next((place for place in places if place.is_file()), places[0])


def coco_images(document: dict[str, Any], path: Path) -> list[CocoImage]:
    with following(_FORM):
        categories = {int(each["id"]): class_name(each["name"]) for each in document["categories"]}
        by_image = defaultdict(list)
        for annotation in document["annotations"]:
            by_image[str(annotation["image_id"])].append(annotation)
        images, seen = [], set()
        for image in document["images"]:
            if (key := str(image["id"])) in seen:
                raise AcsfcmError(f"two images have the id {key}")
            seen.add(key)
            annotations, png = by_image.pop(key, []), None
            if annotations and "segments_info" in annotations[0]:
                png = _find_png(path, annotations[0]["file_name"])
                annotations = annotations[0]["segments_info"]
            size = int(image["height"]), int(image["width"])
            images.append(
                CocoImage(image["file_name"].replace("\\", "/"), size, annotations, categories, png)
            )
    if by_image:
        raise AcsfcmError(f"an annotation has the image_id {next(iter(by_image))}, but no image has that id")
    return images


def _run_lengths(counts: str) -> list[int]:
    """Unpack COCO's text: five bits a character, signed, and from the fourth on as differences."""
    runs: list[int] = []
    value = shift = 0
    for character in counts:
        code = ord(character) - 48
        value |= (code & 31) << shift
        shift += 5
        if not code & 32:
            value -= bool(code & 16) << shift
            runs.append(value + (runs[-2] if len(runs) > 2 else 0))
            value = shift = 0
    return runs


def _covered(annotation: dict[str, Any], size: tuple[int, int]) -> NDArray[np.bool_]:
    name, shape = f"annotation {annotation.get('id', '')}".strip(), annotation.get("segmentation")
    if not shape:
        raise AcsfcmError(f"{name} has no segmentation; export masks or polygons, not boxes")
    if isinstance(shape, list):
        from pycocotools import mask

        polygons = [np.array(polygon, float).ravel() for polygon in shape]
        # pycocotools takes four numbers for a box, and allocates memory by the length of the edges.
        polygons = [polygon for polygon in polygons if len(polygon) >= 6]
        if not all((np.abs(polygon) <= 10 * max(size)).all() for polygon in polygons):
            raise AcsfcmError(f"{name} has a point that is not a number, or is far outside the image")
        if not polygons:
            return np.zeros(size, bool)
        counts = mask.merge(mask.frPyObjects(polygons, *size))["counts"].decode()
    elif tuple(map(int, shape["size"])) == size:
        counts = shape["counts"]
    else:
        raise AcsfcmError(f"{name} has the size {shape['size']}, but its image has {list(size)}")
    # Unpacked here, since pycocotools fills in runs that stop short with uninitialised memory.
    runs = np.array(_run_lengths(counts) if isinstance(counts, str) else counts, np.int64)
    if runs.sum() != size[0] * size[1]:
        raise AcsfcmError(f"the runs of {name} do not add up to the image's size")
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(size, order="F")


def _segment_ids(png: Path, size: tuple[int, int]) -> NDArray[Any]:
    if not png.is_file():
        raise AcsfcmError(f"its panoptic PNG is missing: {png}")
    stored = read_image(png)
    labels = stored.layers[0][0]
    if labels.shape != size:
        raise AcsfcmError(
            f"{png} is {labels.shape[1]}×{labels.shape[0]}, but its image is {size[1]}×{size[0]}"
        )
    return colors_of(labels if stored.palette is None else stored.palette[labels]) @ [1, 256, 256**2]


def _shapes(image: CocoImage) -> Iterator[Shape]:
    ids = _segment_ids(image.panoptic_png, image.size) if image.panoptic_png else None
    for index, annotation in enumerate(image.annotations):
        if (category := int(annotation["category_id"])) not in image.categories:
            raise AcsfcmError(f"an annotation has the category_id {category}, but no category has that id")
        covered = _covered(annotation, image.size) if ids is None else ids == int(annotation["id"])
        yield image.categories[category], index, covered


def read_coco(image: CocoImage, instances: bool) -> Stored:
    kind = "COCO panoptic PNG" if image.panoptic_png else _FORM
    numbers = {name: number for number, name in image.categories.items()}
    with following(_FORM):
        return paint(image.size, _shapes(image), instances, kind, numbers=numbers)
