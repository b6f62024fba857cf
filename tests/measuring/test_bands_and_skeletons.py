"""`--bands`, several `--objects`, the limits on size, and the measurements of long things."""

import json

import numpy as np
import pytest
import tifffile
from click.testing import CliRunner
from scipy import ndimage
from skimage.color import hed2rgb, rgb2hed

import acsfcm
from acsfcm.cli import cli
from acsfcm.core.image import Image
from acsfcm.features.bands import in_bands
from acsfcm.jobs import inputs

Y, X = np.mgrid[:200, :260]
CENTRES = [(35 + 65 * row, 35 + 62 * column) for row in range(3) for column in range(4)]


def discs(centres, radius):
    return sum(np.hypot(Y - y, X - x) < radius for y, x in centres)


@pytest.fixture
def markers(tmp_path):
    bands = 100 + np.stack([discs(CENTRES, 10) * 900, discs(CENTRES[::3], 28) * 2500, (X > 200) * 2000])
    metadata = {"axes": "CYX", "Channel": {"Name": ["DNA", "actin", "glare"]}}
    pixels = np.random.default_rng(0).poisson(bands).astype(np.uint16)
    tifffile.imwrite(tmp_path / "a.tif", pixels, photometric="minisblack", ome=True, metadata=metadata)
    return tmp_path / "a.tif"


def test_objects_are_found_in_one_band_and_measured_in_all(markers):
    result = acsfcm.segment(markers, objects=2, bands="dna")
    assert result.objects.count == 12 and result.summary()["features"] == ["DNA"]
    assert (result.objects.table["mean_actin"] > 2000).sum() == 4


def test_a_model_keeps_its_bands_in_memory_and_streamed(markers, tmp_path, monkeypatch):
    result = acsfcm.segment(markers, classes=2, bands=[1], shading=True)
    result.model.save(tmp_path / "model.json")
    assert json.loads((tmp_path / "model.json").read_text())["format_version"] == 3
    assert np.array_equal(acsfcm.segment(markers, model=tmp_path / "model.json").labels, result.labels)
    monkeypatch.setattr(inputs, "STREAM_MEGAPIXELS", 0.001)
    tifffile.imwrite(
        tmp_path / "b.tif",
        tifffile.imread(markers),
        photometric="minisblack",
        planarconfig="separate",
        tile=(64, 64),
    )
    words = ["segment", tmp_path / "b.tif", "-k", 2, "--bands", 1, "--shading", "-o", tmp_path]
    assert CliRunner().invoke(cli, list(map(str, words)), catch_exceptions=False).exit_code == 0
    assert np.array_equal(tifffile.imread(tmp_path / "b_mask.tif"), result.labels)


def test_examples_teach_in_the_chosen_bands(markers):
    model = acsfcm.learn([markers], [discs(CENTRES, 10)], bands="DNA")
    assert model.features.bands == 1
    assert (acsfcm.segment(markers, model=model).labels == discs(CENTRES, 10) + 1).mean() > 0.99


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, r"Which channels.*1 \(DNA\), 2 \(actin\), 3 \(glare\)"),
        ({"bands": "dab"}, "dab is no band"),
        ({"bands": 4}, "4 is no band"),
        ({"bands": "1,dna"}, "does not name one more"),
        ({"bands": 1, "diameter": "5um"}, "give --pixel-size"),
        ({"bands": 1, "diameter": 5000}, "must be from 2"),
        ({"bands": 1, "diameter": "wide"}, "must be a width"),
        ({"bands": 1, "min_size": 9, "max_size": 5}, "no object could be kept"),
    ],
)
def test_what_makes_no_sense_is_refused(markers, options, message):
    with pytest.raises(acsfcm.AcsfcmError, match=message):
        acsfcm.segment(markers, objects=2, **options).summary()


def test_stains_are_those_of_scikit_image():
    pixels = np.random.default_rng(0).integers(60, 256, (40, 50, 3), np.uint8)
    ours = in_bands(Image(pixels, True, white=255.0), ["haematoxylin", "eosin", "dab"]).pixels
    assert np.abs(ours - (rgb2hed(pixels) * -np.log(1e-6) / 3).clip(0, 1) * 255).max() < 0.51


def test_positive_and_negative_cells_are_counted_in_one_run():
    stains = np.dstack([discs(CENTRES[3:], 10) * 0.07, 0 * X, discs(CENTRES[:3], 10) * 0.12])
    pixels = (hed2rgb(stains) * 240 + np.random.default_rng(0).normal(0, 3, stains.shape)).astype(np.uint8)
    result = acsfcm.segment(pixels, objects=[1, 2])
    assert result.objects.counts == {1: 3, 2: 9}
    assert result.objects.table["label"].tolist() == [1] * 3 + [2] * 9
    assert [entry.get("objects") for entry in result.summary()["labels"]] == [3, 9, None]


def test_split_none_keeps_parts_whole_and_max_size_drops_them():
    picture = 30 + 180 * (discs([(50, 50), (50, 85), (140, 60)], 20) > 0).astype(np.uint8)
    assert acsfcm.segment(picture, objects=2, split="none").objects.count == 2
    objects = acsfcm.segment(picture, objects=2, split="none", max_size=1500).objects
    assert (objects.count, objects.dropped) == (1, 1)


def measured(inside, **options):
    picture = np.where(inside, 200, 30).astype(np.uint8)
    table = acsfcm.segment(picture, objects=2, split="none", channel_axis=None, **options).objects.table
    return [table[name].item() for name in ("skeleton_length", "thickness", "branch_points")]


def stroke(width, *segments):
    places, nearest = np.dstack([Y, X]), np.inf
    for start, end in np.array(segments, float):
        along = ((places - start) @ (end - start) / np.square(end - start).sum()).clip(0, 1)
        nearest = np.minimum(
            nearest, np.linalg.norm(places - start - along[..., None] * (end - start), axis=2)
        )
    return nearest < width / 2


@pytest.mark.parametrize("degrees", [0, 10, 22, 45, 70, 90])
def test_a_rod_has_its_length_and_thickness_at_any_angle(degrees):
    end = 20 + 160 * np.array([np.sin(np.radians(degrees)), np.cos(np.radians(degrees))])
    found = measured(stroke(9, [(20, 20), end]), pixel_size="0.5mm")
    assert found == pytest.approx([80, 4.5, 0], rel=0.03, abs=0.25)  # half a pixel


def test_a_ring_a_fork_and_a_ragged_crack():
    assert measured(abs(np.hypot(Y - 100, X - 100) - 70) < 4) == pytest.approx([140 * np.pi, 8, 0], rel=0.02)
    fork = stroke(7, [(100, 20), (100, 140)], [(100, 140), (40, 220)], [(100, 140), (160, 220)])
    assert measured(fork) == pytest.approx([320, 7, 1], rel=0.04)
    bumps = ndimage.gaussian_filter(np.random.default_rng(0).normal(0, 4, X.shape), 1.5)
    assert measured((abs(Y - 100) < 6 + bumps) & (abs(X - 130) < 110)) == pytest.approx(
        [210, 12, 0], rel=0.08
    )


def test_oblong_pixels_and_volumes_are_measured_in_real_units():
    assert measured(stroke(9, [(20, 30), (180, 30)]), pixel_size="1x2mm")[0] == pytest.approx(320, rel=0.03)
    z, y, x = np.mgrid[:21, :21, :90]
    rod = np.sqrt((z - 10) ** 2 + (y - 10) ** 2 + (x - x.clip(10, 80)) ** 2) < 5
    assert measured(rod, pixel_size="2,2,2mm") == pytest.approx([140, 20, 0], rel=0.06)
