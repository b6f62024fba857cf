"""A mask that someone corrected is their answer."""

import json

import numpy as np
import pytest
import rasterio
import tifffile
from batch_tools import batch, draw, invoke, leaf_mask, redone, table
from PIL import Image

from acsfcm.io import tiles
from acsfcm.jobs import inputs

CORRECTED = (1 + leaf_mask(33)).astype(np.uint8)


@pytest.fixture
def out(tmp_path):
    for name in ("a.png", "b.png"):
        draw(tmp_path / "photos" / name)
    batch(tmp_path / "photos", tmp_path / "out", "-k", 2)
    return tmp_path / "out"


def again(out, *options, status=0):
    return batch(out.parent / "photos", out, "-k", 2, *options, status=status)


def correct(out, labels=CORRECTED, mode="P"):
    edited = Image.fromarray(labels)
    if mode != "L":
        edited.putpalette(Image.open(out / "a_mask.png").getpalette())
    edited.convert(mode).save(out / "a_mask.png")
    return (out / "a_mask.png").read_bytes()


def areas(out):
    return [(row["image"], row["status"], int(row["pixels"]) // 48) for row in table(out)]


@pytest.mark.parametrize("mode", ["P", "L", "RGB", "RGBA"])
def test_it_is_kept_measured_and_marked(out, mode):
    saved, overlay = correct(out, mode=mode), (out / "a_overlay.jpg").read_bytes()
    document = again(out)
    assert (document["edited"], redone(document)) == (1, ["a.png"])
    assert areas(out) == [
        ("a.png", "edited", 31),
        ("a.png", "edited", 33),
        ("b.png", "ok", 44),
        ("b.png", "ok", 20),
    ]
    assert json.loads((out / "a_summary.json").read_text())["edited"]
    assert (out / "a_overlay.jpg").read_bytes() != overlay
    assert (out / "a_mask.png").read_bytes() == saved
    assert (redone(again(out)), again(out)["remaining"]) == ([], [])


def test_it_outlasts_other_settings_and_follows_further_edits(out):
    correct(out)
    again(out, "--smooth", 1)
    correct(out, np.where(leaf_mask(5), 3, CORRECTED).astype(np.uint8), "L")
    again(out, "--smooth", 1)
    assert [area for name, _, area in areas(out) if name == "a.png"] == [31, 28, 5]


@pytest.mark.parametrize("undo", ["delete", "overwrite"])
def test_it_is_given_up_only_on_request(out, undo):
    correct(out)
    again(out)
    if undo == "delete":
        (out / "a_mask.png").unlink()
    again(out, *(["--overwrite"] if undo == "overwrite" else []))
    assert areas(out)[1] == ("a.png", "ok", 20)


def test_it_is_what_is_scored(out):
    (out.parent / "truth").mkdir()
    Image.fromarray(CORRECTED).save(out.parent / "truth/a.png")
    correct(out)
    assert again(out, "--truth", out.parent / "truth")["overall"]["mean_iou"] == 1


@pytest.mark.parametrize("damage", ["size", "text"])
def test_one_that_cannot_be_measured_stays(out, damage):
    correct(out, CORRECTED[:10])
    if damage == "text":
        (out / "a_mask.png").write_text("not a picture")
    saved = (out / "a_mask.png").read_bytes()
    done = invoke("batch", out.parent / "photos", "-o", out, "-k", 2)
    assert done.exit_code == 1
    assert "cannot be measured" in done.stderr
    assert "overwrite" not in done.stderr
    assert (out / "a_mask.png").read_bytes() == saved


@pytest.mark.parametrize("layout", [{"tile": (16, 16)}, {"rowsperstrip": 4}])
def test_a_streamed_images_too(tmp_path, monkeypatch, layout):
    monkeypatch.setattr(inputs, "STREAM_MEGAPIXELS", 0.001)
    monkeypatch.setattr(tiles, "TILE", 16)
    photo, out = draw(tmp_path / "photos/a.tif"), tmp_path / "out"
    tifffile.imwrite(photo, tifffile.imread(photo), tile=(16, 16))
    again(out)
    tifffile.imwrite(out / "a_mask.tif", CORRECTED, **layout)
    again(out, "--save", "mask,binary")
    assert areas(out) == [("a.tif", "edited", 31), ("a.tif", "edited", 33)]
    assert np.array_equal(tifffile.imread(out / "a_class-2.tif") > 0, CORRECTED == 2)


def test_a_mask_that_was_made_for_other_labels_is_pointed_out(out):
    correct(out)
    for count, is_told in [(2, False), (3, True), (3, True)]:
        told = invoke("batch", out.parent / "photos", "-o", out, "-k", count, "--smooth", 1).stderr
        assert ("a.png: The edited mask was made for other labels" in told) == is_told


def test_a_mask_that_was_edited_for_another_image_is_pointed_out(out):
    correct(out)
    photo = out.parent / "photos" / "a.png"
    command, note = ("batch", photo.parent, "-o", out, "-k", 2), "a.png: The image has changed"
    assert note not in invoke(*command).stderr
    Image.open(photo).rotate(180).save(photo)
    assert note in invoke(*command).stderr


@pytest.mark.parametrize("values", [(108, 159), (0, 255)])
def test_a_mask_that_was_saved_in_shades_of_grey_is_not_measured(out, values):
    Image.fromarray(np.uint8(values)[CORRECTED - 1]).save(out / "a_mask.png")
    assert "not labels" in again(out, status=1)["images"][0]["error"]


def test_a_mask_that_was_moved_on_the_map_is_not_measured(tmp_path):
    def write(path, west):
        place = {"crs": "EPSG:32633", "transform": rasterio.Affine(10, 0, west, 0, -10, 4e6)}
        with rasterio.open(path, "w", "GTiff", 64, 48, 1, dtype="uint8", **place) as file:
            file.write(CORRECTED, 1)

    (tmp_path / "photos").mkdir()
    write(tmp_path / "photos/a.tif", 500_000)
    again(tmp_path / "out")
    write(tmp_path / "out/a_mask.tif", 500_100)
    assert "another grid" in again(tmp_path / "out", status=1)["images"][0]["error"]


def test_a_correction_outlives_the_coming_and_going_of_a_namesake(out):
    def statuses():
        again(out)
        return {row["image"]: row["status"] for row in table(out)}

    correct(out)
    draw(out.parent / "photos/a.jpg")
    assert statuses() == {"a.jpg": "ok", "a.png": "edited", "b.png": "ok"}
    Image.fromarray(CORRECTED).save(out / "a.jpg_mask.png")
    (out.parent / "photos/a.png").unlink()
    assert statuses() == {"a.jpg": "edited", "b.png": "ok"}
