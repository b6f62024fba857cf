import csv
import json
from pathlib import Path

import nibabel
import numpy as np
import pytest
import rasterio
import tifffile
from click.testing import CliRunner
from PIL import Image
from scenes import COLOURS, photo, shapes
from skimage.measure import label, regionprops

import acsfcm
from acsfcm.cli import cli
from acsfcm.core.output_table import OUTPUTS
from acsfcm.core.settings import Settings
from acsfcm.io.palette import label_colours

FOR_CLASSES = [name for name, output in OUTPUTS.items() if not output.obstacle(Settings(classes=3))]
FOR_STACKS = "mask,overlay,summary,flat,memberships,uncertainty,binary,cutouts,table,panel,model"


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(photo(step=4)).save("photo.png")
    return tmp_path


def run(*arguments, status=0):
    result = CliRunner().invoke(cli, ["segment", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def written(folder):
    return {path.name: path.read_bytes() for path in folder.glob("outputs/[!.]*.*")}


def read(name):
    return np.asarray(Image.open(f"outputs/{name}"))


def test_every_output_agrees_with_the_result(here):
    assert "3 classes" in run("photo.png", "-k", 3, "--save", ",".join(FOR_CLASSES)).stdout
    result, image = acsfcm.segment("photo.png", classes=3), photo(step=4)
    assert Image.open("outputs/photo_mask.png").mode == "P"
    assert np.array_equal(read("photo_mask.png"), result.labels)
    assert np.array_equal(
        tifffile.imread("outputs/photo_memberships.tif"), np.moveaxis(result.memberships(), -1, 0)
    )
    assert (
        np.abs(read("photo_uncertainty.png") - 255 * 1.5 * (1 - result.memberships().max(axis=2))).max() <= 1
    )
    assert np.abs(read("photo_overlay.jpg") - np.asarray(result.overlay(), float)).mean() < 10
    flat = np.asarray(Image.open("outputs/photo_flat.png").convert("RGB"))
    for number in (1, 2, 3):
        inside = result.labels == number
        assert np.array_equal(read(f"photo_class-{number}.png"), inside * 255)
        assert np.array_equal(
            read(f"photo_cutout-{number}.png"), np.dstack([image, inside * 255]) * inside[..., None]
        )
        assert np.abs(flat[inside] - image[inside].mean(axis=0)).max() <= 0.51
    assert (
        json.loads((here / "outputs/photo_summary.json").read_text())["labels"] == result.summary()["labels"]
    )
    assert read("photo_panel.png").std() > 30


@pytest.mark.parametrize("options", [{"classes": 3}, {}])
def test_the_table_agrees_with_scikit_image(options):
    result, image = acsfcm.segment("photo.png", **options), photo(step=4)
    with result.save("outputs", "table")[0].open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    columns = ("top", "left", "area", "centroid_y", "centroid_x", "height", "width", "mean_green")
    expected = [
        (*piece.bbox[:2], piece.area, *piece.centroid, *piece.image.shape, piece.intensity_mean[1])
        for piece in regionprops(label(result.labels, connectivity=1), image)
    ]
    np.testing.assert_allclose(
        sorted([float(row[name]) for name in columns] for row in rows), sorted(expected), atol=0.006
    )


def test_over_255_labels_give_a_16_bit_mask():
    run("photo.png", "-r", 300, "--save", "mask,flat,overlay")
    assert np.unique(read("photo_mask.png")).tolist() == list(range(1, 301))
    assert len(np.unique(label_colours(255), axis=0)) == 256
    assert np.array_equal(label_colours(300)[:8], label_colours(7))


def test_a_geotiff_keeps_its_place_and_a_stack_its_pages():
    geotags = [
        (33550, "d", 3, (30, 30, 0)),
        (33922, "d", 6, (0, 0, 0, 5e5, 4e6, 0)),
        (34735, "H", 8, (1, 1, 0, 1, 3072, 0, 1, 32633)),
    ]
    tifffile.imwrite("map.tif", COLOURS[shapes()], extratags=geotags)
    tifffile.imwrite(
        "stack.tif", np.stack([shapes() * 50, shapes() * 0] * 3).astype(np.uint8), photometric="minisblack"
    )
    run("map.tif", "stack.tif", "-k", 4, "--save", FOR_STACKS)
    rasters = list(Path("outputs").glob("map_*.tif"))
    assert len(rasters) == 12
    for path in rasters:
        with rasterio.open(path) as written, rasterio.open("map.tif") as source:
            assert (written.crs, written.transform) == (source.crs, source.transform), path
    assert np.array_equal(
        tifffile.imread("outputs/stack_mask.tif"), np.stack([shapes() + 1, shapes() * 0 + 1] * 3)
    )


def test_no_private_metadata_passes(here):
    exif = Image.Exif()
    exif[0x010F], exif.get_ifd(0x8825)[0x001B] = "SecretCamera", "SecretPlace"
    Image.fromarray(photo(step=4)).save("private.jpg", exif=exif, comment="SecretComment")
    run(here / "private.jpg", "-k", 2, "--save", ",".join(FOR_CLASSES))
    for path in here.glob("outputs/**/*.*"):
        assert path.is_dir() or not any(text in path.read_bytes() for text in (b"Secret", bytes(here)))


def test_inputs_with_one_stem_do_not_share_an_output(here):
    (here / "other").mkdir()
    for name in ("photo.jpg", "other/photo.png"):
        Image.fromarray(photo(step=5)).save(name)
    reports = json.loads(
        run("photo.png", "photo.jpg", "other/photo.png", "./photo.png", "-k", 2, "--json").stdout
    )["images"]
    assert len({path for report in reports for path in report["outputs"]}) == len(written(here)) == 9


@pytest.mark.parametrize("content", [None, b"", b"not an image", "half"])
def test_a_bad_file_fails_alone(here, content):
    if content is not None:
        (here / "bad.png").write_bytes(
            (here / "photo.png").read_bytes()[:5000] if content == "half" else content
        )
    assert "bad.png" in run("bad.png", "photo.png", "-k", 2, status=1).stderr
    assert sorted(written(here)) == ["photo_mask.png", "photo_overlay.jpg", "photo_summary.json"]


@pytest.mark.parametrize("folder", ["photo.png", "photo.png/below"])
def test_an_unwritable_folder_is_named(folder):
    assert "Cannot write to" in run("photo.png", "-k", 2, "-o", folder, status=1).stderr


@pytest.mark.parametrize(
    "options",
    [
        "-k 0", "-k 2.5", "-k many", "-k 99999", "-m 1", "-m nan", "-k 3 -r 3",
        "--detail 2 --color ab", "-r 4 --detail 2", "--save nothing", "-r 3 --save model",
        "--search none --nests 5", "--model a.json -k 3", "--deep-model x --no-deep",
        "--spatial -1", "--sample-size 9999", "--seed -1", "--deep --smooth 1", "-o dog.png",
        "--crop", "-k 2 --background white", "--subject --background plaid",
    ],
)  # fmt: skip
def test_wrong_usage_exits_with_2(here, options):
    run("photo.png", *options.split(), status=2)
    assert not written(here)


@pytest.mark.parametrize(
    ("options", "kind"), [("", "regions"), ("--color ab", "classes"), ("--save model", "classes")]
)
def test_the_line_says_which_was_done(options, kind):
    assert f" {kind} ->" in run("photo.png", *options.split()).stdout


def test_a_volume_keeps_its_axes_and_is_measured_in_millilitres():
    x, y, z = np.indices((30, 24, 10))
    ball = np.sqrt((x - 12) ** 2 + (y - 11) ** 2 + (3 * (z - 4)) ** 2) < 9
    nibabel.save(
        nibabel.Nifti1Image(np.where(ball, 200, 10).astype(np.int16), np.diag([1, 1, 3, 1])), "scan.nii.gz"
    )
    assert f"2: {ball.sum() * 3 / 1000:.3g} mL" in run("scan.nii.gz", "-k", 2).stdout
    assert np.array_equal(nibabel.load("outputs/scan_mask.nii.gz").get_fdata(), ball + 1)
    result = acsfcm.segment("scan.nii.gz", objects=2)
    assert result.summary()["labels"][1]["millilitres"] == pytest.approx(ball.sum() * 3 / 1000)
    assert np.array_equal(result.labels, ball + 1)
    assert np.array_equal(result.objects.numbers, ball)
    assert np.array_equal(result.memberships()[..., 1] > 0.5, ball)
    assert "single pictures" in run("scan.nii.gz", "-k", 2, "--save", "svg", status=2).stderr

    # The ball is round in each of the three slices, although its voxels are not.
    overlay = read("scan_overlay.jpg")
    for view in np.split(overlay[..., 0] > 128, 3, axis=1):
        assert view.any(axis=0).sum() == pytest.approx(view.any(axis=1).sum(), rel=0.2)
        assert view.any()


def test_the_overlay_outlines_each_of_two_touching_objects():
    y, x = np.indices((90, 140))
    pair = np.minimum(np.hypot(y - 45, x - 48), np.hypot(y - 45, x - 92)) < 25
    result = acsfcm.segment(np.where(pair, 120, 10).astype(np.uint8), objects=2)
    red, _, blue = np.asarray(result.overlay(), int)[45].T
    assert result.objects.count == 2
    assert label(red - blue > 150).max() == 3


def test_the_panel_numbers_each_region_within_it(monkeypatch):
    from matplotlib.axes import Axes

    places, text = {}, Axes.text

    def noted(axes, x, y, words, **style):
        places[words] = y, x
        return text(axes, x, y, words, **style)

    monkeypatch.setattr(Axes, "text", noted)
    result = acsfcm.segment("photo.png", regions=6)
    result.save("outputs", "panel")
    assert [result.labels[places[str(number)]] for number in range(1, 7)] == list(range(1, 7))


def test_yolo_data_describes_every_image_saved_to_the_folder():
    acsfcm.segment("photo.png", classes=4).save("outputs", "yolo")
    acsfcm.segment(photo(step=5), classes=2).save("outputs", "yolo", name="other")
    assert "3: class_4" in Path("outputs/data.yaml").read_text()
    assert sorted(path.name for path in Path("outputs/images").iterdir()) == ["other.png", "photo.png"]


def test_a_cropped_cutout_of_a_map_keeps_its_place():
    place = rasterio.Affine(10, 0, 5e5, 0, -10, 4e6)
    with rasterio.open("map.tif", "w", "GTiff", 160, 120, 3, "EPSG:32633", place, "uint8") as file:
        file.write(np.moveaxis(COLOURS[shapes()], 2, 0))
    run("map.tif", "--point", "43,86", "--no-deep", "--crop")
    with rasterio.open("outputs/map_cutout.tif") as cutout:
        assert cutout.width < 100
        centre = np.mean(np.reshape(cutout.bounds, (2, 2)), axis=0)
    assert centre == pytest.approx(place * (0.27 * 160, 0.72 * 120), abs=30)
