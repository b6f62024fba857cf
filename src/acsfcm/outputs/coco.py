"""COCO's format for instance segmentation: https://cocodataset.org/#format-data."""

import json
from collections.abc import Iterable
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from acsfcm.core.output_table import Part, Target
from acsfcm.methods.result import Segmentation
from acsfcm.outputs.shapes import Shapes, json_text
from acsfcm.outputs.yolo import YoloClasses


def part(result: Segmentation) -> dict[str, Any]:
    """Polygons throughout, since many training tools take run-length masks only for crowds."""
    shapes = Shapes.for_training(result)
    areas, annotations = shapes.pixels, []
    for number, polygons in shapes.simple_polygons(for_painting=False).items():
        points = np.concatenate(polygons).T.copy()
        first, last = np.floor(points.min(axis=1)), np.ceil(points.max(axis=1))
        annotations.append(
            {
                "category_id": shapes.label_of(number),
                "iscrowd": 0,
                "area": areas[number],
                "bbox": [*first.tolist(), *(last - first).tolist()],
                "segmentation": json_text([polygon.ravel() for polygon in polygons]),
            }
        )
    height, width = shapes.numbers.shape
    return {"height": height, "width": width, "names": list(shapes.names.items()), "annotations": annotations}


def gather(parts: Iterable[Part], path: Path) -> None:
    """One image's annotations are in memory at a time."""
    images: list[dict[str, Any]] = []
    classes = YoloClasses.load(path.parent)
    written = count(1)
    with path.open("w", encoding="ascii") as file:
        file.write('{"info": {"description": "Segmented by acsfcm"}, "licenses": [], "annotations": [')
        for image_id, own in enumerate(parts, start=1):
            data = own.data
            images.append(
                {"id": image_id, "file_name": own.image, "height": data["height"], "width": data["width"]}
            )
            classes.extend(dict(data["names"]))
            ids = {label: classes.ids[classes.names.index(name)] for label, name in data["names"]}
            for annotation in data["annotations"]:
                entry = {"id": next(written), "image_id": image_id} | annotation
                entry["category_id"] = ids[entry["category_id"]]
                entry["segmentation"] = orjson.Fragment(entry["segmentation"])
                file.write(("\n" if entry["id"] == 1 else ",\n") + json_text(entry))
        categories = zip(classes.ids, classes.names, strict=True)
        listed = [{"id": number, "name": name, "supercategory": name} for number, name in categories]
        file.write(f'\n],\n"images": {json.dumps(images)},\n"categories": {json.dumps(listed)}}}\n')


def write_coco(result: Segmentation, target: Target) -> None:
    gather([Part(target.image_name, "", "", part(result))], target.path)
