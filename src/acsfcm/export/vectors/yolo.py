"""Ultralytics YOLO's format for segmentation: https://docs.ultralytics.com/datasets/segment/."""

from collections.abc import Iterable
from pathlib import Path

import yaml

from acsfcm.export.outputs import Part
from acsfcm.export.vectors.picture import encoded_picture
from acsfcm.export.vectors.shapes import Shapes, class_names
from acsfcm.methods.result import Segmentation


def write_labels(result: Segmentation, path: Path) -> None:
    """A line for each connected part. Classes are counted from 0, without the background."""
    shapes = Shapes.of(result)
    indices = {label: index for index, label in enumerate(shapes.names)}
    size = shapes.numbers.shape[::-1]
    written = f"{{:.{len(str(max(size))) + 4}f}}".format
    with path.open("w", encoding="ascii") as file:
        for number, polygons in shapes.simple_polygons(for_painting=True).items():
            for polygon in polygons:
                points = " ".join(map(written, (polygon / size).ravel().tolist()))
                file.write(f"{indices[shapes.label_of(number)]} {points}\n")


def write_image(result: Segmentation, path: Path, destination: Path) -> None:
    path.write_bytes(encoded_picture(result, as_jpeg=destination.suffix == ".jpg"))


def part(result: Segmentation) -> list[str]:
    return list(class_names(result).values())


def gather(parts: Iterable[Part], path: Path) -> None:
    """Folders are relative to the file. The trainer insists on `val`, so it names the same ones."""
    folders: set[str] = set()
    names: dict[int, str] = {}
    for own in parts:
        folders.add(f"{own.prefix}images")
        names = dict(enumerate(own.data)) | names
    described = {"train": sorted(folders), "val": sorted(folders), "names": dict(sorted(names.items()))}
    path.write_text(yaml.safe_dump(described, allow_unicode=True, sort_keys=False), encoding="utf-8")
