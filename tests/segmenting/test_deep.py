"""`--deep`, with the real model."""

import json
import pickle
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from scenes import COLOURS, ROOT, accuracy, photo, shapes
from skimage.measure import label

import acsfcm


def test_regions_are_valid_and_differ_from_the_plain_ones():
    image = photo("chelsea.png")
    result = acsfcm.segment(image, deep=True)
    assert 2 <= result.count == label(result.labels, connectivity=1).max() <= 40
    assert np.array_equal(result.memberships().argmax(axis=2) + 1, result.labels)
    assert not np.array_equal(result.labels, acsfcm.segment(image).labels)
    assert np.array_equal(result.labels, acsfcm.segment(image, deep=True, threads=1).labels)


@pytest.mark.parametrize("options", [{}, {"classes": 4}])
def test_outlines_follow_the_picture_and_not_the_patches(options):
    truth = shapes(1200, 1600)
    assert accuracy(acsfcm.segment(COLOURS[truth], deep=True, **options).labels, truth) > 0.999


def test_a_shared_model_gives_one_thing_one_label_and_repeats_it(tmp_path):
    (tmp_path / "in").mkdir()
    cat, cup = photo("chelsea.png"), photo()
    # The two photos have much the same browns, and the copies have other light.
    for name, image in {
        "cat": cat,
        "cup": cup,
        "cat2": cat[:, ::-1] // 4 * 3,
        "cup2": cup[:, ::-1] // 4 * 3,
    }.items():
        Image.fromarray(image).save(tmp_path / "in" / f"{name}.png")
    done = subprocess.run(
        [sys.executable, "-m", "acsfcm", "batch", "in", "--deep", "--shared", "-k", "2", "-o", "."],
        cwd=tmp_path,
        capture_output=True,
    )
    assert done.returncode == 0, done.stderr
    masks = {
        name: np.asarray(Image.open(tmp_path / f"{name}_mask.png")) for name in ("cat", "cat2", "cup", "cup2")
    }
    usual = {name: np.median(mask) for name, mask in masks.items()}
    assert usual["cat"] == usual["cat2"] != usual["cup"] == usual["cup2"]
    model = tmp_path / "model.json"
    assert json.loads(model.read_text())["m"] == 1.2
    assert np.array_equal(acsfcm.segment(cat, model=model).labels, masks["cat"])
    with pytest.raises(acsfcm.AcsfcmError, match="leave out --no-deep"):
        acsfcm.segment(cat, model=model, deep=False)


@pytest.mark.parametrize("name", ["chelsea", "coffee"])
def test_a_model_that_0_1_0_saved_still_applies(name):
    """It names a folder of weights that is no longer there."""
    saved = ROOT / "tests/fixtures/deep-0.1.0"
    labels = acsfcm.segment(photo(f"{name}.png"), model=saved / "model.json").labels
    assert (labels == np.asarray(Image.open(saved / f"{name}_mask.png"))).mean() > 0.95


def test_left_out_pixels_and_pages_stay_out():
    stack, keep = np.stack([photo(step=4)] * 2), np.stack([shapes(100, 150) != 1, np.zeros((100, 150), bool)])
    result = acsfcm.segment(stack, deep=True, classes=3, spatial=0.2, mask=keep)
    assert np.array_equal(result.labels > 0, keep)
    np.testing.assert_allclose(result.memberships().sum(axis=-1), keep, atol=1e-5)


@pytest.mark.parametrize("options", [{}, {"deep": True, "classes": 3}])
def test_results_can_be_sent_to_another_process(options):
    result = acsfcm.segment(photo(step=4), **options)
    memberships = result.memberships()
    assert np.array_equal(pickle.loads(pickle.dumps(result)).memberships(), memberships)
