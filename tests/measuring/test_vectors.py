"""Each vector format, read back by its own reader and scored against the mask."""

import base64
import io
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


def from_labelme(shape, value=lambda own: int(own["label"].rpartition("_")[2])):
    return painted(shape, [(np.array(own["points"]), value(own)) for own in loaded("a.json")["shapes"]])


def from_geojson(shape, value="label"):
    features = loaded("a.geojson")["features"]
    shapes = [shapely.geometry.shape(own["geometry"]) for own in features]
    assert shapely.is_valid(shapes).all() and shapely.coverage_is_valid(shapes)
    return rasterio.features.rasterize(
        zip(shapes, (own["properties"][value] for own in features), strict=True), shape
    )


def shape_counts():
    groups = {own["group_id"] for own in loaded("a.json")["shapes"]}
    return {len(COCO("a_coco.json").anns), len(groups), Path("labels/a.txt").read_text().count("\n")}


def least_iou(drawn, labels):
    pairs = ((drawn == label, labels == label) for label in np.unique(labels))
    return min((one & other).sum() / (one | other).sum() for one, other in pairs)


@pytest.mark.parametrize("options", [{"classes": 4}, {"regions": 8}])
def test_every_format_gives_back_the_mask_with_its_holes_and_islands(options):
    result = acsfcm.segment(np.asarray(Image.open(SAMPLES / "coffee.png"))[::2, ::2], min_size=0, **options)
    result.save(".", save=FORMATS, name="a")
    assert least_iou(from_coco(result.labels.shape), result.labels) >= 0.98
    for read in (from_yolo, from_labelme, from_geojson):
        np.testing.assert_array_equal(read(result.labels.shape), result.labels)
    parts = sum(
        ndimage.label(result.labels == label, np.ones((3, 3)))[1] for label in np.unique(result.labels)
    )
    assert shape_counts() == {parts}


def test_each_object_is_one_shape():
    result = acsfcm.segment(SAMPLES / "cells.tif", objects=2)
    result.save(".", save=FORMATS, name="a")
    numbers, coco = result.objects.numbers, COCO("a_coco.json")
    np.testing.assert_array_equal(from_geojson(numbers.shape, "object"), numbers)
    np.testing.assert_array_equal(from_labelme(numbers.shape, lambda own: own["group_id"]), numbers)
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


def test_an_object_in_several_pieces_is_one_shape():
    picture = np.zeros((40, 90), np.uint8)
    picture[10:30, 5:25] = picture[10:30, 35:55] = picture[10:30, 65:85] = 200
    result = acsfcm.segment(picture, objects=2)
    result.objects.numbers[picture > 0] = 1
    result.save(".", save="coco,yolo,labelme", name="a")
    assert shape_counts() == {1}
    points = np.array(Path("labels/a.txt").read_text().split()[1:], float).reshape(-1, 2) * (90, 40)
    assert shapely.Polygon(points).area == pytest.approx(1200, rel=0.01)


def test_a_picture_without_objects_gives_empty_files():
    acsfcm.segment(SAMPLES / "cells.tif", objects=2, min_size=9999).save(".", save=FORMATS, name="a")
    assert COCO("a_coco.json").anns == {} and Path("labels/a.txt").read_text() == ""
    assert loaded("a.json")["shapes"] == loaded("a.geojson")["features"] == []
    assert not ElementTree.parse("a.svg").findall(".//{*}path")


def test_names_stay_text_and_the_background_is_left_out():
    picture = np.repeat(np.array([0, 100, 200], np.uint8), 10)[None].repeat(9, axis=0)
    model = acsfcm.segment(picture, classes=3).model
    model = replace(model, classifier=replace(model.classifier, names=NAMES))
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
    result = acsfcm.segment(shutil.copy(SAMPLES / name, "."), regions=5, min_size=0)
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


def speckled():
    """A square with a pinhole and a real hole, a thin diagonal line, and two specks."""
    picture = np.zeros((60, 80), np.uint8)
    picture[5:35, 5:35] = picture[50:52, 5:7] = picture[0, 79] = 200
    picture[10, 10] = picture[20:26, 20:26] = 0
    picture[np.arange(20, 50), np.arange(45, 75)] = 200
    return picture


def test_specks_and_pinholes_stay_out_of_training_labels_alone(caplog):
    picture = speckled()
    result = acsfcm.segment(picture, classes=2)
    result.save(".", save=f"{FORMATS},mask,summary", name="a")
    clean = picture // 200 + 1
    clean[50:52, 5:7], clean[10, 10], clean[0, 79] = 1, 2, 0
    for read in (from_yolo, from_labelme):
        np.testing.assert_array_equal(read(picture.shape), clean)
    assert shape_counts() == {4}  # the ground, the square, its hole and the line
    assert loaded("a_summary.json")["training_dropped"] == {"specks": 3, "pinholes": 2}
    assert "3 specks dropped and 2 pinholes filled" in caplog.text
    for whole in (result.labels, Image.open("a_mask.png"), from_geojson(picture.shape)):
        np.testing.assert_array_equal(whole, picture // 200 + 1)


def test_min_size_applies_to_every_outline_and_is_reported():
    Path("in").mkdir()
    for name in "ab":
        Image.fromarray(speckled()).save(f"in/{name}.png")
    assert "5 specks" in run("segment", "in/a.png", "-k", 2, "--min-size", 40, "--save", FORMATS, "-o", ".")
    assert shape_counts() == {2} and np.count_nonzero(from_geojson((60, 80)) == 2) == 900
    for _ in ("fresh", "resumed"):
        assert "6 specks dropped and 4 pinholes" in run("batch", "in", "-k", 2, "--save", "coco")


def named_pictures(**names):
    """Pictures in `in`, with corrections in `fixes` that name their right halves."""
    for folder in ("in", "fixes"):
        Path(folder).mkdir(exist_ok=True)
    for stem, name in names.items():
        Image.fromarray(np.uint8([[0, 200]]).repeat(20, axis=0).repeat(15, axis=1)).save(f"in/{stem}.png")
        steps = [{"do": "name", "point": [25, 9], "name": name}]
        fixes = {"format": "acsfcm-corrections", "version": 1, "width": 30, "height": 20, "steps": steps}
        Path(f"fixes/{stem}.json").write_text(json.dumps(fixes))


def yolo_names(stem=None):
    names = yaml.safe_load(Path("out/data.yaml").read_bytes())["names"]
    if stem is None:
        return list(names.values())
    return [names[int(line.split()[0])] for line in Path(f"out/labels/{stem}.txt").read_text().splitlines()]


@pytest.mark.parametrize("how", ["batch", "segment", "python"])
def test_a_folder_has_one_list_of_classes(how):
    names = {}
    for more in ({"m": "cat", "n": "dog"}, {"a": "owl", "z": "cat"}):
        named_pictures(**more)
        names |= more
        options = "-r", 2, "--corrections", "fixes", "--save", "coco,yolo,labelme", "-o", "out"
        if how == "batch":
            run("batch", "in", "--jobs", 2, *options)
        for stem in more:
            if how == "segment":
                run("segment", f"in/{stem}.png", *options)
            elif how == "python":
                result = acsfcm.segment(f"in/{stem}.png", regions=2, corrections=f"fixes/{stem}.json")
                result.save("out", "coco,yolo,labelme")
    for stem, name in names.items():
        labelme = [own["label"] for own in loaded(f"out/{stem}.json")["shapes"]]
        assert yolo_names(stem) == labelme == ["region_1", name]
    coco = COCO("out/coco.json" if how == "batch" else "out/z_coco.json")
    assert [coco.cats[number]["name"] for number in sorted(coco.cats)] == yolo_names()
    assert len(yolo_names()) == 4 and coco.cats[coco.anns[len(coco.anns)]["category_id"]]["name"] == "cat"


@pytest.mark.parametrize("command", [("batch", "in"), ("segment", "in/a.png")])
def test_the_classes_of_replaced_labels_leave_the_list(command):
    named_pictures(a="cat")
    for question in (("-r", 2), ("-k", 2)):
        run(*command, *question, "--save", "yolo", "-o", "out")
    assert yolo_names() == yolo_names("a") == ["class_1", "class_2"]


def test_a_set_without_a_record_of_its_classes_keeps_their_numbers():
    named_pictures(a="cat", b="dog")
    options = "-r", 2, "--corrections", "fixes", "--save", "yolo", "-o", "out"
    run("segment", "in/a.png", *options)
    [record] = (path for path in Path("out/.acsfcm").glob("*.json") if '"users"' in path.read_text())
    record.unlink()
    run("segment", "in/b.png", *options)
    assert (yolo_names("a"), yolo_names("b")) == (["region_1", "cat"], ["region_1", "dog"])


def test_a_deleted_image_leaves_the_set_unless_its_labels_were_edited():
    named_pictures(a="cat", b="cat", c="cat")
    command = "batch", "in", "-k", 2, "--save", "mask,coco,yolo,labelme", "-o", "out"
    run(*command)
    Path("out/labels/c.txt").write_text("1 0 0 1 0 1 1\n")
    for stem in "bc":
        Path(f"in/{stem}.png").unlink()
    assert "labels/c.txt" in run(*command)
    left = {path.as_posix() for path in Path("out").rglob("[abc].*") if "report_files" not in path.parts}
    assert left == {"out/a.json", "out/images/a.png", "out/labels/a.txt", "out/labels/c.txt"}
    assert Path("out/b_mask.png").exists() and len(COCO("out/coco.json").imgs) == 1


@pytest.mark.parametrize("names", ["a.gif", "a.jfif", "float.tif", "12-bit.png", "a.png a.jpg"])
def test_yolo_in_place_refuses_what_the_trainer_would_misread(names):
    Path("images").mkdir()
    scale = {"float.tif": np.float32(1 / 255), "12-bit.png": np.uint16(16)}.get(names, np.uint8(1))
    for name in names.split():
        Image.fromarray(speckled() * scale).save(f"images/{name}")
    assert "another output folder" in run("batch", "images", "-k", 2, "--save", "yolo", "-o", ".", status=1)
    assert not list(Path("labels").glob("*.txt"))


@pytest.mark.parametrize(
    ("name", "mode", "turned_by", "is_copied"),
    [
        ("a.png", "P", None, False),
        ("a.jpg", "RGB", "exif", False),
        ("a.bmp", "P", None, True),
        ("a.jpg", "CMYK", None, True),
        ("a.png", "P", "exif", True),
        ("a.jpg", "RGB", "xmp", True),
        ("map.jpg", "RGB", "exif", True),
    ],
)
def test_labelme_gets_a_copy_of_what_it_would_show_otherwise(name, mode, turned_by, is_copied):
    exif = Image.Exif()
    exif[274] = 6
    metadata = {"exif": exif, "xmp": b'<rdf:Description tiff:Orientation="6"/>'}
    Image.fromarray(speckled()).convert(mode).save(
        name, **{turned_by: metadata[turned_by]} if turned_by else {}
    )
    Path("map.jgw").write_text("2\n0\n0\n-2\n1000\n5000\n")
    result = acsfcm.segment(name, classes=2)
    result.save("out", "labelme", name="a")
    copy = loaded("out/a.json")["imageData"]
    assert bool(copy) == is_copied
    if copy:
        assert Image.open(io.BytesIO(base64.b64decode(copy))).size == result.labels.shape[::-1]


@pytest.mark.skipif(not shutil.which("resvg"), reason="needs resvg")
def test_resvg_draws_the_svg_without_seams_and_within_its_outline():
    distance = np.hypot(*np.mgrid[-40:40, -40:40])
    pixels = np.uint8([[250, 220, 60, 255], [220, 60, 40, 255], [0, 0, 0, 0]])[
        np.digitize(distance, [20, 35])
    ]
    acsfcm.segment(Image.fromarray(pixels), classes=2).save(".", save="svg", name="a")
    subprocess.run(["resvg", "a.svg", "drawn.png"], check=True, capture_output=True)
    alpha = np.asarray(Image.open("drawn.png"))[..., 3]
    assert alpha[distance < 33.5].min() == 255 and alpha[distance > 36].max() == 0


def test_a_stack_is_refused():
    tifffile.imwrite("a.tif", np.random.default_rng(0).random((6, 20, 20)))
    assert "single pictures" in run("segment", "a.tif", "-k", 2, "--save", "svg", status=2)
