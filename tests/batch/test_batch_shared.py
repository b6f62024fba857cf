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


def test_our_model_goes_once_it_no_longer_describes_the_masks(photos, tmp_path):
    out = tmp_path / "out"
    batch(photos, out, *SHARED)
    batch(photos, out, "--model", out / "model.json")
    assert (out / "model.json").exists()
    batch(photos, out, "-k", 3)
    assert not (out / "model.json").exists()


def test_a_large_folder_is_sampled_from_end_to_end(tmp_path, monkeypatch):
    monkeypatch.setattr("acsfcm.batch.shared.MOST_SAMPLED", 3)
    for number in range(9):
        draw(tmp_path / f"photos/{number}.png", width=64 * (number >= 6), seed=number)
    batch(tmp_path / "photos", tmp_path / "out", *SHARED)
    assert [float(row["fraction"]) for row in table(tmp_path / "out")[1::2]] == [0] * 6 + [1] * 3
