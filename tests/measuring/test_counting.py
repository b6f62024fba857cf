"""Objects, from Python and from the command line."""

import csv
import json
from pathlib import Path

import nibabel
import numpy as np
import pytest
import rasterio.features
import shapely
import tifffile
from click.testing import CliRunner
from PIL import Image
from scipy import ndimage
from skimage import draw
from skimage.data import coins

import acsfcm
from acsfcm.cli import cli
from acsfcm.core.errors import UsageError
from acsfcm.jobs import inputs
from acsfcm.methods.objects import finder

SAMPLES = Path(__file__).parents[2] / "sample_images"


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*arguments):
    done = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


def rows(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def discs(shape, centres, radius, noise=4):
    picture = np.random.default_rng(0).normal(40, noise, shape)
    inside = np.zeros(shape, bool)
    for centre in centres:
        inside[draw.disk(centre, radius, shape=shape)] = True
    return (picture + 150 * inside).clip(0, 255).astype(np.uint8), inside


def test_the_sample_is_counted_in_its_own_units():
    assert "60 objects" in run("segment", SAMPLES / "cells.tif", "--objects", 2, "-o", ".")
    truth = np.asarray(Image.open(SAMPLES / "cells_truth.png"))
    assert acsfcm.evaluate("cells_objects.tif", truth, instances=True).object_f1 == 1
    summary, table = json.loads(Path("cells_summary.json").read_text()), rows("cells_objects.csv")
    assert (summary["unit"], summary["objects"]["count"]) == ("um2", 60)
    assert sum(float(row["size"]) for row in table) == pytest.approx(np.count_nonzero(truth) / 4, rel=0.04)
    numbers = tifffile.imread("cells_objects.tif")
    on_frame = set(np.concatenate([numbers[[0, -1]].ravel(), numbers[:, [0, -1]].ravel()])) - {0}
    assert {int(row["object"]) for row in table if row["touches_frame"] == "True"} == on_frame


@pytest.mark.parametrize("radius", [4, 10, 25, 70])
def test_touching_discs_are_split_at_any_scale_and_keep_their_pixels(radius):
    centres = radius * np.array([(2, 2), (2, 3.9), (3.65, 2.95), (6, 2), (6, 6), (2, 7), (3.3, 8.1)])
    picture, inside = discs((8 * radius, 10 * radius), centres, radius)
    objects = acsfcm.segment(picture, objects=2).objects
    assert objects.count == len({objects.numbers[tuple(centre)] for centre in centres.astype(int)}) == 7
    assert np.mean((objects.numbers > 0) != inside) < 0.001


def test_tightly_packed_discs_keep_the_gaps_between_them():
    centres = [
        (20 + 20.2 * row, 20 + 23.4 * (column + row % 2 / 2)) for row in range(8) for column in range(8)
    ]
    assert acsfcm.segment(discs((190, 220), centres, 12)[0], objects=2).objects.count == 64


def test_rods_rings_and_squares_stay_whole():
    inside = np.zeros((200, 260), bool)
    inside[20:32, 20:200] = inside[60:100, 200:240] = True
    inside[draw.ellipse(140, 180, 9, 55, rotation=0.5)] = inside[draw.disk((120, 60), 40)] = True
    inside[draw.disk((120, 60), 24)] = False
    objects = acsfcm.segment(inside * np.uint8(200), objects=2).objects
    np.testing.assert_array_equal(objects.numbers, ndimage.label(inside)[0])


def test_specks_are_dropped_unless_min_size_says_otherwise():
    picture, _ = discs((100, 200), [(50, 40), (50, 90)], 15)
    picture[10:12, 150:152] = picture[80:83, 170:173] = 200
    found = [acsfcm.segment(picture, objects=2, min_size=least).objects for least in (None, 1, 5, 9, 1000)]
    assert [(each.count, each.dropped) for each in found] == [(2, 2), (4, 0), (3, 1), (3, 1), (0, 4)]
    assert not len(found[-1].table["solidity"])


def test_a_faint_object_counts_on_a_plain_background_but_not_if_it_is_another_class():
    picture, _ = discs((120, 200), [(30, 30), (30, 90), (90, 30)], 14, noise=1)
    picture[draw.disk((80, 150), 14)] += 55
    two = acsfcm.segment(picture, objects=2)
    assert (two.labels[80, 150], two.objects.count) == (1, 4)
    assert acsfcm.segment(picture, classes=3, objects=3).objects.count == 3


def test_a_faint_smudge_is_no_object_but_an_equally_faint_disc_is():
    picture, _ = discs((160, 260), [(30, 30), (30, 90), (90, 30), (130, 70)], 14, noise=1)
    rows, columns = np.indices(picture.shape)
    picture += (60 * np.exp(-((rows - 100) ** 2 + (columns - 190) ** 2) / 500)).astype(np.uint8)
    picture[draw.disk((30, 150), 14)] += 60
    objects = acsfcm.segment(picture, objects=2).objects
    assert objects.count == 5 and objects.numbers[30, 150] and not objects.numbers[100, 190]


def test_many_small_objects_are_not_specks_beside_a_few_giants():
    small = discs((300, 400), np.indices((4, 10)).reshape(2, -1).T * 30 + 20, 6)[0]
    assert (
        acsfcm.segment(
            np.maximum(small, discs((300, 400), [(220, 70), (220, 170), (220, 300)], 45)[0]), objects=2
        ).objects.count
        == 43
    )


@pytest.mark.parametrize("blur", [0, 1, 3])
def test_an_empty_field_has_no_objects(blur):
    noise = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(200, 200)), blur)
    summary = acsfcm.segment((30 + 3 * noise / noise.std()).astype(np.uint8), objects=2).summary()
    assert summary["objects"]["count"] == 0 and "No objects stand out" in summary["notes"][-1]


@pytest.mark.parametrize("seed", range(4))
def test_an_empty_vignette_is_no_object_but_one_that_fills_the_picture_is(seed):
    rng = np.random.default_rng(seed)
    rows, columns = np.indices(shape := rng.integers(150, 400, 2)) / shape[:, None, None] - 0.5
    away, noise = np.hypot(rows, columns), rng.normal(0, seed, shape)
    vignette, disc = 150 * np.exp(-rng.uniform(1, 5) * away**2), 40 + 100 * (away < 0.45)
    counts = [
        acsfcm.segment((own + noise).astype(np.uint8), objects=2).objects.count for own in (vignette, disc)
    ]
    assert counts == [0, 1]


def test_noise_that_stops_at_zero_has_no_objects():
    rng = np.random.default_rng(3)
    subtracted = ndimage.gaussian_filter(rng.normal(0, 40, (220, 260)), 1.5).clip(0).round()
    for picture in subtracted, rng.poisson(0.3, (220, 260)):
        assert acsfcm.segment(picture.astype(np.uint8), objects=2).objects.count == 0


Y, X = np.mgrid[:280, :360]
SPOTS = np.indices((5, 6)).reshape(2, -1).T * 32 + (75, 100)
COLONIES = discs(X.shape, SPOTS, 6)[1]
WAVE = abs(Y - 120 - 35 * np.sin(X / 45)) < 1
FORK = ndimage.distance_transform_edt(~(WAVE & (abs(X - 180) < 160) | (X == 141) & (abs(Y - 180) < 60)))
SCENES = {
    "a wide field": (90 * discs((900, 900), SPOTS[:6], 8)[1], 6),
    "a dish": (100 * (np.hypot(Y - 140, X - 180) < 135) + 70 * COLONIES, 30),
    "a plate": (
        170 * ((abs(X - 180) < 110) & (abs(Y - 140) < 55) & (np.hypot(Y - 140, abs(X - 180) - 50) > 24)),
        1,
    ),
    "a crack": (110 * (2.5 + 1.4 * np.sin(X / 6) > FORK), 1),
    "a root": (110 * (8 + 3 * np.sin(X / 15) > FORK), 1),
}


def grainy(values):
    return np.random.default_rng(0).normal(30 + values, 4).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize("name", SCENES)
def test_what_is_plainly_there_is_counted_bright_or_dark(name):
    values, count = SCENES[name]
    assert acsfcm.segment(grainy(values), objects=2).objects.count == count
    assert acsfcm.segment(255 - grainy(values), objects=1).objects.count == count


def test_a_scale_bar_hides_nothing():
    picture = grainy(60 * COLONIES).astype(np.uint16)
    picture[255:263, 250:340] = 65535
    numbers = acsfcm.segment(picture, objects=2).objects.numbers
    assert len(set(numbers[tuple(SPOTS.T)]) - {0}) == 30 and numbers.max() <= 31


@pytest.mark.parametrize("options", [{}, {"shading": True}, {"diameter": 50}])
def test_textured_coins_are_whole(options):
    objects = acsfcm.segment(coins(), objects=2, **options).objects
    assert objects.count == 24 and objects.table["pixels"].min() > 900


def test_corrections_are_obeyed_and_change_nothing_else():
    Path("in").mkdir()
    Image.fromarray(grainy(COLONIES * np.where(X < 210, 160, 50))).save("in/a.png")

    def counted_after(where, label):
        mask = Image.open("out/a_mask.png")
        mask.paste(label, mask=Image.fromarray(where))
        mask.save("out/a_mask.png")
        run("batch", "in", "--objects", 2, "-o", "out")
        return int(rows("out/summary.csv")[-1]["objects"])

    run("batch", "in", "--objects", 2, "-o", "out")
    assert counted_after(X + Y == 0, 2) == 30
    assert counted_after(COLONIES & (X < 115), 1) == 25
    assert counted_after(np.hypot(Y - 30, X - 30) < 7, 2) == 26


def test_objects_keep_to_a_taught_class():
    picture, taught = grainy(COLONIES * np.where(X < 210, 160, 80)), COLONIES & (X < 210)
    objects = acsfcm.segment(picture, model=acsfcm.learn([picture], [taught]), objects=2).objects
    assert objects.count == 20 and not objects.numbers[:, 210:].any()


@pytest.mark.parametrize("radius", [4, 13])
def test_seams_change_no_object(monkeypatch, radius):
    centres = np.random.default_rng(2).uniform(0, 1, (2500 // radius**2 * 3, 2)) * X.shape
    picture = ndimage.gaussian_filter(discs(X.shape, centres, radius, noise=30)[0], 1)
    whole = acsfcm.segment(picture, objects=2).objects.numbers
    monkeypatch.setattr(finder, "_SIDE_STEP", 100)
    monkeypatch.setattr(finder, "_SIDE_HALOS", 0)
    tiled = acsfcm.segment(picture, objects=2).objects.numbers
    assert acsfcm.evaluate(tiled, whole, instances=True).object_f1 == 1
    assert np.mean(tiled != whole) < 1e-3


def test_left_out_pixels_belong_to_no_object():
    picture, inside = discs((80, 120), [(40, 30), (40, 90)], 15)
    kept = np.ones(picture.shape, bool)
    kept[39:41, 29:31] = kept[:, 90:] = False
    numbers = acsfcm.segment(np.where(kept, picture, np.nan), objects=2).objects.numbers
    np.testing.assert_array_equal(numbers > 0, inside & kept)


def test_a_wrong_label_is_refused_with_the_choices():
    with pytest.raises(UsageError, match="from 1 to 2"):
        acsfcm.segment(SAMPLES / "cells.tif", objects="nucleus")


def balls(centres, steps, shape):
    z, y, x = np.ogrid[
        tuple(slice(0, length * step, step) for length, step in zip(shape, steps, strict=True))
    ]
    inside = np.any([(z - a) ** 2 + (y - b) ** 2 + (x - c) ** 2 < 100 for a, b, c in centres], axis=0)
    return (inside * 150 + np.random.default_rng(0).normal(50, 4, shape)).astype(np.uint8)


def test_a_volume_has_whole_balls_and_time_points_stay_apart():
    volume = balls([(13, 15, 15), (30, 15, 17), (20, 40, 45)], (2.0, 1.0, 1.0), (22, 56, 60))
    metadata = {"axes": "TZYX", "spacing": 2.0, "unit": "um"}
    tifffile.imwrite("a.tif", np.stack([volume, volume]), imagej=True, resolution=(1, 1), metadata=metadata)
    run("segment", "a.tif", "--objects", 2, "--save", "table", "-o", ".")
    table = rows("a_objects.csv")
    assert [row["time_point"] for row in table] == list("111222")
    for row in table:
        assert (float(row["size"]), row["unit"]) == (pytest.approx(4189, rel=0.04), "um3")
        assert float(row["surface_area"]) == pytest.approx(1257, rel=0.05)
    assert [row["label"] for row in rows("a_regions.csv")] == list("122122")


def test_a_nifti_files_objects_are_placed_by_its_own_indices():
    volume = balls([(14, 30, 45)], (1.0, 1.0, 1.5), (40, 50, 44))
    nibabel.save(nibabel.Nifti1Image(volume, np.diag([-1, 1, 1.5, 1])), "a.nii.gz")
    run("segment", "a.nii.gz", "--objects", 2, "-o", ".")
    [row] = rows("a_objects.csv")
    assert [float(row[f"centroid_{axis}"]) for axis in "xyz"] == [14, 30, 30]
    assert [int(row[name]) for name in ("left", "width", "front", "depth")] == [5, 19, 24, 13]
    np.testing.assert_array_equal(nibabel.load("a_objects.nii.gz").get_fdata() > 0, volume > 125)


def test_more_objects_than_sixteen_bits_hold_keep_their_numbers():
    picture = np.tile(np.pad(np.full((3, 3), 200, np.uint8), 1), (260, 260))
    Image.fromarray(picture).save("a.png")
    run("segment", "a.png", "--objects", 2, "--save", "objects", "-o", ".")
    assert len(np.unique(tifffile.imread("a_objects.tif"))) == 260 * 260 + 1


@pytest.mark.parametrize("layout", [{"tiled": True}, {"blockysize": 8}])
def test_streamed_objects_equal_those_in_memory(monkeypatch, layout):
    rng = np.random.default_rng(1)
    centres = np.indices((28, 52)).reshape(2, -1).T * 41 + rng.uniform(-9, 9, (28 * 52, 2))
    picture, _ = discs((1130, 2130), [*centres, (1024, 1024)], 12)
    picture[500:512, 700:2100] = 190  # through three blocks
    place = {"crs": "EPSG:4326", "transform": rasterio.Affine(1e-3, 0, 10, 0, -1e-3, 60)}
    with rasterio.open(
        "a.tif", "w", "GTiff", *picture.shape[::-1], 1, dtype="uint8", **place, **layout
    ) as file:
        file.write(picture, 1)
    options = ["a.tif", "--objects", 2, "--min-size", 50, "--save", "model,summary,overlay,geojson"]
    run("segment", *options, "-o", "whole")
    monkeypatch.setattr(inputs, "STREAM_MEGAPIXELS", 0.01)
    run("segment", *options, "--model", "whole/a_model.json", "-o", "tiled")
    summary = json.loads(Path("tiled/a_summary.json").read_text())
    assert "overlay_step" in summary

    whole, tiled = (tifffile.imread(f"{folder}/a_objects.tif") for folder in ("whole", "tiled"))
    in_whole = np.zeros(tiled.max() + 1, int)
    in_whole[tiled] = whole
    np.testing.assert_array_equal(in_whole[tiled], whole)
    expected, table = rows("whole/a_objects.csv"), rows("tiled/a_objects.csv")
    assert len(table) == len(expected) == summary["objects"]["count"] == tiled.max()
    for row in table:
        own = expected[in_whole[int(row.pop("object"))] - 1]
        for name, value in row.items():
            assert value == own[name] or float(value) == pytest.approx(float(own[name]), rel=1e-5), name
    features = json.loads(Path("tiled/a.geojson").read_text())["features"]
    shapes = [(shapely.geometry.shape(own["geometry"]), own["properties"]["object"]) for own in features]
    assert all(shape.is_valid and shape.geom_type == "Polygon" for shape, _ in shapes)
    drawn = rasterio.features.rasterize(shapes, picture.shape, transform=place["transform"])
    np.testing.assert_array_equal(drawn, tiled)


@pytest.mark.parametrize(
    ("name", "label", "least"),
    [("nuclei/fluorescent", 2, 0.91), ("nuclei/stained", 1, 0.72), ("tissue", 1, 0.78)],
)
def test_nuclei_score_as_the_benchmarks_say(data, name, label, least):
    images, truths = (sorted((data / name / part).iterdir())[1::2] for part in ("images", "truth"))
    scores = [
        acsfcm.evaluate(acsfcm.segment(image, objects=label).objects.numbers, truth, instances=True).object_f1
        for image, truth in zip(images, truths, strict=True)
    ]
    assert np.mean(scores) >= least
