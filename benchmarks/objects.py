"""Counting and exporting, beside scikit-image: python benchmarks/objects.py DATA [--quality] [--speed].

The figures are from the 2nd, 4th, 6th... picture of each set, on which nothing was fitted or tuned. No blood
smear (`cells-1`, `cells-2`) was used for either.
"""

import contextlib
import io
import json
import tempfile
from pathlib import Path

import click
import numpy as np
from PIL import Image, ImageDraw
from pycocotools.coco import COCO
from rasterio.features import rasterize
from scipy import ndimage
from skimage import color, feature, filters, measure, segmentation
from timing import print_table, side_by_side

import acsfcm

SAMPLES = Path(__file__).parent.parent / "sample_images"
LABELS = {"nuclei/fluorescent": 2, "nuclei/stained": 1, "tissue": 1, "cells-1": 1, "cells-2": 1}
BASIC = ("label", "area", "centroid", "bbox", "intensity_mean")
FULL = (*BASIC, "perimeter", "axis_major_length", "axis_minor_length", "solidity")


def otsu_watershed(grey, radius=None):
    """Otsu's threshold, holes filled, a watershed from the peaks of the distance, and specks dropped."""
    mask = ndimage.binary_fill_holes(grey > filters.threshold_otsu(grey))
    distance = ndimage.distance_transform_edt(mask)
    radius = radius or max(3 * distance[mask].mean() - 1.5, 2)
    peaks = feature.peak_local_max(
        ndimage.gaussian_filter(distance, 1),
        max(round(0.7 * radius), 2),
        threshold_abs=1,
        exclude_border=False,
    )
    markers = np.zeros(mask.shape, np.int32)
    markers[tuple(peaks.T)] = np.arange(len(peaks)) + 1
    numbers = segmentation.watershed(-distance, markers, mask=mask)
    return numbers * (np.bincount(numbers.ravel()) >= 0.4 * radius**2)[numbers]


def ours(image, label):
    return acsfcm.segment(image, objects=label).objects.numbers


def peer(image, label):
    """Sections are thresholded in their haematoxylin."""
    return otsu_watershed(image if label == 2 else color.rgb2hed(image)[..., 0])


def pictures(data, name):
    """With their true objects. In a blood smear those are the white cells' nuclei."""
    images, truths = (sorted((data / name / part).iterdir())[1::2] for part in ("images", "truth"))
    for image, truth in zip(images, truths, strict=True):
        numbers = np.array(Image.open(truth))
        yield np.array(Image.open(image)), measure.label(numbers == 255) if "cells" in name else numbers


def nuclei(data):
    rows = []
    for name, label in LABELS.items():
        for method, find in (("acsfcm", ours), ("Otsu and watershed", peer)):
            scores = [
                acsfcm.evaluate(find(image, label), truth, instances=True)
                for image, truth in pictures(data, name)
            ]
            f1, error = np.mean([(score.object_f1, score.count_error) for score in scores], axis=0)
            rows.append([f"{name} ({len(scores)})", method, f"{f1:.3f}", f"{error:.1%}"])
    print_table(["Pictures", "Method", "Object F1, mean of pictures", "Count error"], rows)


def read_back(folder, shape):
    """Each export as labels, drawn as its usual reader draws it."""
    with contextlib.redirect_stdout(io.StringIO()):
        coco = COCO(folder / "a_coco.json")
    drawn = np.zeros(shape, int)
    for annotation in coco.anns.values():
        drawn[coco.annToMask(annotation) > 0] = annotation["category_id"]
    yield drawn
    lines = [np.array(line.split(), float) for line in (folder / "labels/a.txt").read_text().splitlines()]
    shapes = json.loads((folder / "a.json").read_text())["shapes"]
    for polygons in (
        [(line[1:].reshape(-1, 2) * shape[::-1], int(line[0]) + 1) for line in lines],
        [(np.array(own["points"]), int(own["label"].split("_")[1])) for own in shapes],
    ):
        canvas = Image.new("I", shape[::-1])
        for points, label in polygons:
            ImageDraw.Draw(canvas).polygon(points.ravel().tolist(), label, label)
        yield np.asarray(canvas)
    features = json.loads((folder / "a.geojson").read_text())["features"]
    yield rasterize([(own["geometry"], own["properties"]["label"]) for own in features], shape)


def exports():
    rows = []
    for name, options in {"-k 4": {"classes": 4}, "-r 12": {"regions": 12}}.items():
        scores = []
        for photo in ("astronaut.png", "chelsea.png", "coffee.png", "ihc.png", "rocket.jpg"):
            result = acsfcm.segment(SAMPLES / photo, min_size=0, **options)
            with tempfile.TemporaryDirectory() as folder:
                result.save(folder, save="coco,yolo,labelme,geojson", name="a")
                masks = np.array([result.labels, *read_back(Path(folder), result.labels.shape)])
            inside = masks[:, None] == np.unique(result.labels)[:, None, None]
            scores.append(
                ((inside[1:] & inside[0]).sum((2, 3)) / (inside[1:] | inside[0]).sum((2, 3))).mean(1)
            )
        rows.append([f"`{name}`", *(f"{score:.3f}" for score in np.min(scores, axis=0))])
    print_table(["Mean IoU with the mask, worst sample photo", "COCO", "YOLO", "labelme", "GeoJSON"], rows)


def crowd():
    """12 MP with 100,000 discs, many of which touch."""
    rng, is_far = np.random.default_rng(0), np.ones((3000, 4000), bool)
    centres = np.indices((274, 365)).reshape(2, -1) * 10.94 + 5.5 + rng.uniform(-1.6, 1.6, (2, 274 * 365))
    is_far[tuple(centres.round().astype(int))] = False
    discs = ndimage.distance_transform_edt(is_far) < 4.2
    return (40 + 150 * discs + rng.normal(0, 8, discs.shape)).clip(0, 255).astype(np.uint8)


def tissue_speed(data):
    images = [image for image, _ in pictures(data, "tissue")]

    def by_peer(split):
        return [measure.regionprops_table(split(image), image, FULL) for image in images]

    seconds = side_by_side(
        {
            "acsfcm": lambda: [acsfcm.segment(image, objects=1).objects.table for image in images],
            "scikit-image, in haematoxylin": lambda: by_peer(lambda image: peer(image, 1)),
            "scikit-image, in grey": lambda: by_peer(lambda image: otsu_watershed(-color.rgb2gray(image))),
        },
        rounds=3,
    )
    rows = [
        [name, f"{own / len(images):.3f}", f"{own / seconds['acsfcm']:.1f}"] for name, own in seconds.items()
    ]
    print_table(["Counting and measuring tissue", "Seconds a picture", "Times ours"], rows)


def speed():
    image, counts = crowd(), {}
    acsfcm.segment(image[:200, :200], objects=2).objects.table  # noqa: B018

    def by_us():
        counts["acsfcm"] = len(acsfcm.segment(image, objects=2).objects.table["object"])

    def by_peer():
        counts["split"] = otsu_watershed(image, radius=4)

    seconds = side_by_side({"acsfcm": by_us, "split": by_peer}, rounds=1, warm_up=False)
    numbers = counts["split"]
    found = len(np.unique(numbers)) - 1
    rows = [["acsfcm, classes included", counts["acsfcm"], f"{seconds['acsfcm']:.1f}", ""]]
    # regionprops_table takes one object at a time, so a tenth of them tells its time for all.
    tenth = numbers[:300]
    for name, columns in (("the same columns", FULL), ("area, centroid, box and mean only", BASIC)):
        measuring = {name: lambda columns=columns: measure.regionprops_table(tenth, image[:300], columns)}
        total = seconds["split"] + side_by_side(measuring, 1, False)[name] * found / (
            len(np.unique(tenth)) - 1
        )
        rows.append([f"scikit-image, {name}", found, f"{total:.1f}", f"{seconds['acsfcm'] / total:.2f}"])
    print_table(["12 MP", "Objects", "Seconds", "Ours ÷ theirs"], rows)


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.option("--quality", is_flag=True)
@click.option("--speed", "timed", is_flag=True)
def main(data, quality, timed):
    if quality or not timed:
        nuclei(data)
        exports()
    if timed or not quality:
        tissue_speed(data)
        speed()


if __name__ == "__main__":
    main()
