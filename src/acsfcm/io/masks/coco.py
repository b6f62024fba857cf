"""Read COCO polygons, run-length masks and panoptic PNG."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from acsfcm.core.errors import AcsfcmError
from acsfcm.io.images.read import decode
from acsfcm.io.masks.options import MaskOptions
from acsfcm.io.masks.rasters import from_decoded
from acsfcm.io.masks.shapes import Legend, following
from acsfcm.io.masks.stored import Labels, Stored, class_name, histogram, relabel
from acsfcm.io.palette import NO_DATA, colors_of

_FORM = "COCO JSON"


@dataclass(frozen=True)
class CocoImage:
    """One image's share of a COCO file."""

    file_name: str
    size: tuple[int, int]
    annotations: list[dict[str, Any]]
    categories: dict[int, str]
    """Those that some annotation of the file has."""
    panoptic_png: Path | None


def _find_png(path: Path, name: str) -> Path:
    """COCO keeps the PNGs in a folder named like the JSON file; others keep them beside it."""
    places = [path.with_suffix("") / name, path.parent / name]
    return next((place for place in places if place.is_file()), places[0])


def coco_images(document: dict[str, Any], path: Path) -> list[CocoImage]:
    with following(_FORM):
        listed = {int(each["id"]): class_name(each["name"]) for each in document["categories"]}
        shapes, pngs, categories = defaultdict(list), {}, {}
        for annotation in document["annotations"]:
            key = str(annotation["image_id"])
            if "segments_info" in annotation:
                pngs[key] = _find_png(path, annotation["file_name"])
            for shape in annotation.get("segments_info", [annotation]):
                if (number := int(shape["category_id"])) not in listed:
                    raise AcsfcmError(
                        f"an annotation has the category_id {number}, but no category has that id"
                    )
                categories[number] = listed[number]
                shapes[key].append(shape)
        images = {}
        for image in document["images"]:
            if (key := str(image["id"])) in images:
                raise AcsfcmError(f"two images have the id {key}")
            name, size = image["file_name"].replace("\\", "/"), (int(image["height"]), int(image["width"]))
            images[key] = CocoImage(name, size, shapes.pop(key, []), categories, pngs.get(key))
        if shapes:
            raise AcsfcmError(
                f"an annotation has the image_id {next(iter(shapes))}, but no image has that id"
            )
        if categories and not pngs and not any(each.get("segmentation") for each in document["annotations"]):
            raise AcsfcmError("no annotation has a segmentation; export masks or polygons, not boxes")
    return list(images.values())


def _run_lengths(counts: str) -> list[int]:
    """Unpack COCO's text: five bits a character, signed, and from the fourth on as differences."""
    runs: list[int] = []
    value = shift = 0
    for character in counts:
        code = ord(character) - 48
        value |= (code & 31) << shift
        shift += 5
        if not code & 32:
            if code & 16:
                value -= 1 << shift
            runs.append(value + (runs[-2] if len(runs) > 2 else 0))
            value = shift = 0
    return runs


def _covered(shape: Any, size: tuple[int, int], name: str) -> Labels:
    """The positions of a shape's pixels, counted down each column in turn."""
    if isinstance(shape, dict):
        if tuple(map(int, shape["size"])) != size:
            raise AcsfcmError(f"{name} has the size {shape['size']}, but its image has {list(size)}")
        counts = shape["counts"]
    else:
        from pycocotools import mask

        lacks_outer_list = all(np.size(part) in (1, 2) for part in shape)
        polygons = [np.array(polygon, float).ravel() for polygon in ([shape] if lacks_outer_list else shape)]
        # pycocotools takes four numbers for a box, and allocates memory by the length of the edges.
        polygons = [polygon for polygon in polygons if len(polygon) >= 6]
        if any(len(polygon) % 2 or not (np.abs(polygon) <= 10 * max(size)).all() for polygon in polygons):
            raise AcsfcmError(f"{name} has a point that is not two numbers, or is far outside the image")
        counts = mask.merge(mask.frPyObjects(polygons, *size))["counts"].decode() if polygons else []
    # Unpacked here, since pycocotools fills a whole image for each shape, and trusts the runs' total.
    runs = np.array(_run_lengths(counts) if isinstance(counts, str) else counts, np.int64)
    if len(runs) and (runs.sum() != size[0] * size[1] or runs.min() < 0):
        raise AcsfcmError(f"the runs of {name} do not add up to the image's size")
    lengths = runs[1::2]
    return np.repeat(np.cumsum(runs[::2])[: len(lengths)], lengths) + np.arange(lengths.sum())


def _painted(image: CocoImage, values: list[int], legend: Legend) -> Labels:
    labels = np.zeros(image.size[0] * image.size[1], np.int32)
    for annotation, value in zip(image.annotations, values, strict=True):
        name = f"annotation {annotation.get('id', '')}".strip()
        covered = _covered(annotation.get("segmentation") or [], image.size, name)
        if not len(covered):
            legend.has_empty_shape = True
        if not len(covered) and annotation.get("bbox"):  # an object is in there, but nobody knows where
            x, y, width, height = annotation["bbox"]
            box = [x, y, x + width, y, x + width, y + height, x, y + height]
            covered, value = _covered(box, image.size, name), NO_DATA
        labels[covered if value != NO_DATA else covered[labels[covered] == 0]] = value
    return labels.reshape(image.size, order="F")


def _panoptic(png: Path, image: CocoImage, values: list[int]) -> Labels:
    if not png.is_file():
        raise AcsfcmError(f"its panoptic PNG is missing: {png}")
    stored = from_decoded(decode(png), MaskOptions())
    labels = stored.labels[0]
    if labels.shape != image.size:
        raise AcsfcmError(f"{png} does not have its image's size, {image.size[1]}×{image.size[0]}")
    ids = colors_of(labels if stored.palette is None else stored.palette[labels]) @ [1, 256, 256**2]
    painted = {0: NO_DATA} | {
        int(each["id"]): value for each, value in zip(image.annotations, values, strict=True)
    }
    if unlisted := set(histogram(ids)[0].tolist()) - painted.keys():
        raise AcsfcmError(f"{png} has the segment {min(unlisted)}, which segments_info lacks")
    return relabel(ids, painted)


def read_coco(image: CocoImage, options: MaskOptions) -> Stored:
    options.check_size(image.size[0] * image.size[1])
    legend, png = Legend(options.instances), image.panoptic_png
    with following(_FORM):
        values = [
            NO_DATA
            if options.instances and int(annotation.get("iscrowd") or 0)
            else legend.value(image.categories[int(annotation["category_id"])], index)
            for index, annotation in enumerate(image.annotations)
        ]
        labels = _panoptic(png, image, values) if png else _painted(image, values, legend)
    numbers = {name: number for number, name in image.categories.items()}
    return legend.mask(labels, "COCO panoptic PNG" if png else _FORM, numbers)
