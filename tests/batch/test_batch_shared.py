import json

import numpy as np
import pytest
import tifffile
from batch_tools import batch, draw, draw_many, invoke, results, table
from PIL import Image

SHARED = "-k", 2, "--shared"


@pytest.fixture
def photos(tmp_path):
    return draw_many(tmp_path / "photos", 4)


def test_a_class_that_an_image_lacks_stays_empty(photos, tmp_path):
    draw(photos / "bare.png", width=0)
    batch(photos, tmp_path / "out", *SHARED)
    assert [row["pixels"] for row in table(tmp_path / "out")[:2]] == [str(48 * 64), "0"]


def test_the_saved_model_repeats_the_masks_and_any_number_of_jobs_agree(photos, tmp_path):
    options = "-k", 3, "--shared", "--smooth", 1, "--spatial", 0.2
    batch(photos, tmp_path / "out", *options, "--jobs", 3)
    batch(photos, tmp_path / "one", *options, "--jobs", 1)
    batch(photos, tmp_path / "applied", "--model", tmp_path / "out/model.json")
    assert results(tmp_path / "one") == results(tmp_path / "out")
    assert results(tmp_path / "applied").items() < results(tmp_path / "out").items()
    assert batch(photos, tmp_path / "out", *options)["resumed"] == 4


def test_odd_images_fail_alone(photos, tmp_path):
    rng = np.random.default_rng(0)
    tifffile.imwrite(photos / "a-float.tif", rng.random((20, 20), np.float32))
    (photos / "broken.png").write_bytes(b"")
    Image.open(photos / "plot-0/000.png").convert("L").save(photos / "grey.png")
    document = batch(photos, tmp_path / "out", *SHARED, status=1)
    errors = {image["name"]: image["error"] for image in document["images"] if "error" in image}
    assert list(errors) == ["a-float.tif", "broken.png"]
    assert "fitted on 8-bit" in errors["a-float.tif"]


def test_an_edited_model_is_never_lost(photos, tmp_path):
    out = tmp_path / "out"
    batch(photos, out, *SHARED)
    model = json.loads((out / "model.json").read_text())
    model["classes"][1]["name"] = "=leaf"
    (out / "model.json").write_text(edited := json.dumps(model))

    refused = invoke("batch", photos, "-o", out, *SHARED)
    assert refused.exit_code == 1
    assert "--model" in refused.stderr
    batch(photos, out, "--model", out / "model.json")
    assert table(out)[1]["name"] == "'=leaf"
    batch(photos, out, "-k", 3)
    assert (out / "model.json").read_text() == edited


def test_a_later_run_keeps_our_model(photos, tmp_path):
    out = tmp_path / "out"
    batch(photos, out, *SHARED)
    saved = (out / "model.json").read_bytes()
    batch(photos, out, "-k", 3)
    assert (out / "model.json").read_bytes() == saved


def two_colours(size=24):
    picture = np.random.default_rng(0).integers(20, 28, (size, size, 3)).astype(np.uint8)
    picture[:, size // 2 :] += np.uint8([160, 20, 20])
    return picture


@pytest.mark.parametrize("k", [3, "auto"])
def test_a_class_that_one_image_in_many_has_is_found(tmp_path, k):
    (tmp_path / "in").mkdir()
    for number in range(240):
        picture = two_colours()
        if number == 131:
            picture[:1] = 30, 220, 220  # too little for the lowest J
        Image.fromarray(picture).save(tmp_path / f"in/{number:03}.png")
    batch(tmp_path / "in", tmp_path / "out", "-k", k, "--shared", "--save", "mask", "--jobs", 1)
    assert len(np.unique(Image.open(tmp_path / "out/131_mask.png"))) == 3


def test_one_odd_image_does_not_merge_two_real_classes(tmp_path):
    (tmp_path / "in").mkdir()
    for number in range(300):
        picture = np.random.default_rng(number).integers(20, 23, (24, 24)).astype(np.uint8)
        picture[:, 12:] += 12
        picture[:3, : 3 * (number == 7)] = 250
        Image.fromarray(picture).save(tmp_path / f"in/{number:03}.png")
    batch(tmp_path / "in", tmp_path / "out", *SHARED, "--save", "mask", "--jobs", 1)
    assert np.array(Image.open(tmp_path / "out/000_mask.png"))[0].tolist() == [1] * 12 + [2] * 12


def test_a_speck_gets_the_class_that_is_to_spare(tmp_path):
    (tmp_path / "in").mkdir()
    picture = np.zeros((1500, 1500), np.uint8)
    picture[:, 800:] = 100
    Image.fromarray(picture).save(tmp_path / "in/plain.png")
    picture[777, 333] = 255
    Image.fromarray(picture).save(tmp_path / "in/speck.png")
    batch(tmp_path / "in", tmp_path / "out", "-k", 3, "--shared", "--save", "mask", "--jobs", 1)
    assert np.array(Image.open(tmp_path / "out/speck_mask.png"))[777, 333] == 3


@pytest.mark.parametrize(
    ("usual", "odd"),
    [
        (lambda picture: picture, lambda picture: picture * np.uint16(16)),
        (lambda picture: picture * np.uint16(256), lambda picture: picture * np.uint16(16)),
        (lambda picture: picture * np.uint16(16), lambda picture: picture * np.uint16(256)),
        (lambda picture: picture / np.float32(255), np.float32),
        (np.float32, lambda picture: picture / np.float32(255)),
    ],
)
@pytest.mark.parametrize("bands", [slice(None), 0])
def test_an_image_on_another_scale_is_refused_and_spoils_no_other(tmp_path, usual, odd, bands):
    (tmp_path / "in").mkdir()
    for name, scaled in (("a", odd), ("b", usual), ("c", usual)):
        picture = scaled(two_colours()[..., bands])
        tifffile.imwrite(tmp_path / f"in/{name}.tif", picture, photometric="rgb" if bands else None)
    images = batch(tmp_path / "in", tmp_path / "out", *SHARED, "--jobs", 1, status=1)["images"]
    assert [image["name"] for image in images if "fitted on" in image.get("error", "")] == ["a.tif"]
    assert [row["fraction"] for row in table(tmp_path / "out") if row["image"] == "b.tif"] == ["0.5"] * 2
