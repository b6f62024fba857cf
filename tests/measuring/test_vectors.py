"""Each vector format, read back by its own reader and scored against the mask."""

import json
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import rasterio.features
import rasterio.warp
import shapely
import tifffile
import yaml
from artwork import INKS, logo
from click.testing import CliRunner
from PIL import Image, ImageDraw
from pycocotools.coco import COCO
from scipy import ndimage

import acsfcm
from acsfcm.cli import cli

pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation:DeprecationWarning")  # pycocotools
SAMPLES = Path(__file__).parents[2] / "sample_images"
BROWSER = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
FORMATS = "coco,yolo,labelme,geojson,svg"
NAMES = {1: "Background", 2: "</title><script>&\"'", 3: "no: {ü 🙂} #\n- !!x"}


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*arguments, status=0):
    done = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == status, done.output
    return done.output


def loaded(name):
    return json.loads(Path(name).read_bytes())


def painted(shape, polygons):
    """As labelme and Ultralytics draw: coordinates are cut to whole numbers, and edges are painted."""
    canvas = Image.new("I", shape[::-1])
    for points, value in polygons:
        assert shapely.Polygon(points).is_valid
        ImageDraw.Draw(canvas).polygon(points.astype(int).ravel().tolist(), value, value)
    return np.asarray(canvas)


def from_coco(shape):
    coco = COCO("a_coco.json")
    for annotation in coco.anns.values():
        assert all(shapely.Polygon(np.reshape(own, (-1, 2))).is_valid for own in annotation["segmentation"])
    return sum((coco.annToMask(own) * own["category_id"] for own in coco.anns.values()), np.zeros(shape))


def from_yolo(shape, first_label=1):
    lines = [np.array(line.split(), np.float32) for line in Path("labels/a.txt").read_text().splitlines()]
    return painted(
        shape, [(line[1:].reshape(-1, 2) * shape[::-1], int(line[0]) + first_label) for line in lines]
    )


def from_labelme(shape):
    return painted(shape, [(np.array(own["points"]), own["group_id"]) for own in loaded("a.json")["shapes"]])


def from_geojson(shape, value="label"):
    features = loaded("a.geojson")["features"]
    shapes = [shapely.geometry.shape(own["geometry"]) for own in features]
    assert shapely.is_valid(shapes).all() and shapely.coverage_is_valid(shapes)
    return rasterio.features.rasterize(
        zip(shapes, (own["properties"][value] for own in features), strict=True), shape
    )


def least_iou(drawn, labels):
    pairs = ((drawn == label, labels == label) for label in np.unique(labels))
    return min((one & other).sum() / (one | other).sum() for one, other in pairs)


@pytest.mark.parametrize("options", [{"classes": 4}, {"regions": 8}])
def test_every_format_gives_back_the_mask_with_its_holes_and_islands(options):
    result = acsfcm.segment(np.asarray(Image.open(SAMPLES / "coffee.png"))[::2, ::2], **options)
    result.save(".", save=FORMATS, name="a")
    assert least_iou(from_coco(result.labels.shape), result.labels) >= 0.98
    for read in (from_yolo, from_labelme, from_geojson):
        np.testing.assert_array_equal(read(result.labels.shape), result.labels)


def test_each_object_is_one_shape():
    result = acsfcm.segment(SAMPLES / "cells.tif", objects=2)
    result.save(".", save=FORMATS, name="a")
    numbers, coco = result.objects.numbers, COCO("a_coco.json")
    np.testing.assert_array_equal(from_geojson(numbers.shape, "object"), numbers)
    np.testing.assert_array_equal(from_labelme(numbers.shape), numbers)
    np.testing.assert_array_equal(from_yolo(numbers.shape), numbers > 0)
    for number, (rows, columns) in enumerate(ndimage.find_objects(numbers), start=1):
        own = coco.anns[number]
        assert own["bbox"] == [
            columns.start,
            rows.start,
            columns.stop - columns.start,
            rows.stop - rows.start,
        ]
        assert own["area"] == np.count_nonzero(numbers == number)
        assert least_iou(coco.annToMask(own), numbers == number) > 0.97
    counts = len(coco.anns), len(loaded("a.json")["shapes"]), Path("labels/a.txt").read_text().count("\n")
    assert {*counts, len(ElementTree.parse("a.svg").findall(".//{*}path"))} == {60}


def test_a_picture_without_objects_gives_empty_files():
    acsfcm.segment(SAMPLES / "cells.tif", objects=2, min_size=9999).save(".", save=FORMATS, name="a")
    assert COCO("a_coco.json").anns == {} and Path("labels/a.txt").read_text() == ""
    assert loaded("a.json")["shapes"] == loaded("a.geojson")["features"] == []
    assert not ElementTree.parse("a.svg").findall(".//{*}path")


def test_names_stay_text_and_the_background_is_left_out():
    picture = np.repeat(np.array([0, 100, 200], np.uint8), 10)[None].repeat(9, axis=0)
    model = replace(acsfcm.segment(picture, classes=3).model, names=NAMES)
    acsfcm.segment(picture, model=model).save(".", save=FORMATS, name="a")
    expected = [NAMES[2], NAMES[3]]
    assert [(own["id"], own["name"]) for own in COCO("a_coco.json").cats.values()] == list(NAMES.items())[1:]
    assert yaml.safe_load(Path("data.yaml").read_bytes())["names"] == dict(enumerate(expected))
    assert [own["label"] for own in loaded("a.json")["shapes"]] == expected
    assert [
        own["properties"]["classification"]["name"] for own in loaded("a.geojson")["features"]
    ] == expected
    assert [own.text for own in ElementTree.parse("a.svg").findall(".//{*}title")] == expected
    np.testing.assert_array_equal(from_yolo(picture.shape, 2), np.where(picture, picture // 100 + 1, 0))


@pytest.mark.parametrize("name", ["coffee.png", "cells.tif"])
def test_labelme_itself_opens_the_file(name):
    labelme = pytest.importorskip("labelme")
    result = acsfcm.segment(shutil.copy(SAMPLES / name, "."), regions=5)
    result.save("deep/down", save="labelme", name="a")
    shapes = labelme.LabelFile("deep/down/a.json").shapes
    values = {f"region_{label}": label for label in range(1, 6)}
    np.testing.assert_array_equal(
        labelme.utils.shapes_to_label(result.labels.shape, shapes, values)[0], result.labels
    )


@pytest.mark.parametrize(
    ("crs", "transform"),
    [
        ("EPSG:32633", (30, 0, 400_000, 0, -30, 5e6)),
        ("EPSG:2263", (0.1, 0.02, 1e6, 0.02, -0.1, 2e5)),
        ("EPSG:4326", (0.001, 0, 10, 0, 0.001, 60)),  # upside down
        ("EPSG:32760", (1000, 0, 700_000, 0, -1000, 8.2e6)),  # across the antimeridian
        ("EPSG:4326", (0.1, 0, 160, 0, -0.1, 10)),  # and in longitudes past 180
        ("EPSG:4326", (0.9, 0, -180, 0, -0.6, 90)),
        ("EPSG:3031", (1000, 0, -200_300, 0, -1000, 150_300)),  # around the pole
    ],
)
def test_geojson_of_a_map_follows_rfc_7946(crs, transform):
    pixels, transform = logo()[0], rasterio.Affine(*transform)
    with rasterio.open("a.tif", "w", "GTiff", 400, 300, 3, crs, transform, "uint8") as file:
        file.write(pixels.transpose(2, 0, 1))
    result = acsfcm.segment("a.tif", classes="auto")
    result.save(".", save="geojson")
    document = loaded("a.geojson")
    assert set(document) == {"type", "features"}
    rows, columns = np.indices(result.labels.shape)[:, ::3, ::3].reshape(2, -1)
    longitudes, latitudes = rasterio.warp.transform(
        crs, "EPSG:4326", *rasterio.transform.xy(transform, rows, columns)
    )
    for feature, entry in zip(document["features"], result.summary()["labels"], strict=True):
        shape = shapely.geometry.shape(feature["geometry"])
        assert shape.is_valid and -180 <= shape.bounds[0] <= shape.bounds[2] <= 180
        for polygon in shapely.get_parts(shape):
            assert polygon.exterior.is_ccw and not any(hole.is_ccw for hole in polygon.interiors)
        is_inside = shapely.contains_xy(shape, (np.array(longitudes) + 180) % 360 - 180, latitudes)
        assert least_iou(is_inside, result.labels[rows, columns] == entry["label"]) > 0.99
        assert feature["properties"]["size"] == pytest.approx(entry["size"])


@pytest.mark.skipif(not BROWSER, reason="needs Chromium")
def test_a_browser_draws_the_svg_in_its_inks_without_seams(tmp_path):
    result = acsfcm.segment(logo()[0], classes="auto")
    result.save(".", save="svg", name="a")
    assert [path.get("fill") for path in ElementTree.parse("a.svg").findall(".//{*}path")] == INKS
    Path("a.html").write_text('<body style="margin:0"><img src="a.svg" width="1200">')
    flags = "--headless --no-sandbox --disable-gpu --disable-background-networking --disable-component-update"
    flags += " --default-background-color=00000000 --window-size=1300,1200 --screenshot=a.png"
    command = [
        BROWSER,
        *flags.split(),
        f"--user-data-dir={tmp_path / 'profile'}",
        (tmp_path / "a.html").as_uri(),
    ]
    subprocess.run(command, check=True, capture_output=True, timeout=120)
    shown = np.asarray(Image.open("a.png").convert("RGBA"))[:900, :1200].astype(int)
    assert np.quantile(shown[..., 3], 0.001) > 235  # a seam would be down to 191
    inks = np.array([list(bytes.fromhex(ink[1:])) for ink in INKS])
    nearest = np.abs(shown[1::3, 1::3, None, :3] - inks).sum(axis=-1).argmin(axis=-1) + 1
    assert np.mean(nearest == result.labels) > 0.995


def test_a_folder_has_one_coco_file_that_resumes():
    Path("in/sub").mkdir(parents=True)
    cells = Image.open(SAMPLES / "cells.tif")
    cells.save("in/a.png")
    command = ["batch", "in", "-o", "out", "--objects", 2, "--save", "coco,yolo"]
    run(*command)
    written = Path("out/labels/a.txt").stat().st_mtime_ns
    cells.rotate(180).save("in/sub/b.jpg", quality=95)
    run(*command)
    assert Path("out/labels/a.txt").stat().st_mtime_ns == written
    coco = COCO("out/coco.json")
    counts = {own["file_name"]: len(coco.getAnnIds(own["id"])) for own in coco.imgs.values()}
    assert counts == {"a.png": 60, "sub/b.jpg": 60} and len(coco.anns) == 120
    folders = yaml.safe_load(Path("out/data.yaml").read_bytes())["train"]
    pictures = [path for folder in folders for path in Path("out", folder).iterdir()]
    assert [(path.parents[1] / "labels" / f"{path.stem}.txt").is_file() for path in pictures] == [True, True]


def test_a_stack_is_refused():
    tifffile.imwrite("a.tif", np.random.default_rng(0).random((6, 20, 20)))
    assert "single pictures" in run("segment", "a.tif", "-k", 2, "--save", "svg", status=2)
