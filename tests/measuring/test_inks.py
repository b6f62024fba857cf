"""Flat artwork under `-k auto`."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
from artwork import INKS, logo, through_jpeg
from click.testing import CliRunner
from PIL import Image
from scipy import ndimage
from skimage import measure

import acsfcm
from acsfcm.cli import cli
from acsfcm.jobs import inputs

SAMPLES = Path(__file__).parents[2] / "sample_images"


def colours(result):
    return [entry["color"] for entry in result.summary()["labels"]]


def parts(labels):
    return measure.label(labels, connectivity=1).max()


@pytest.mark.parametrize("resampling", [Image.Resampling.BOX, Image.Resampling.LANCZOS])
def test_every_ink_is_found_exactly_and_edges_make_no_slivers(resampling):
    pixels, truth = logo(resampling)
    result = acsfcm.segment(pixels, classes="auto")
    assert colours(result) == INKS
    assert parts(result.labels) == parts(truth)
    assert np.mean(result.labels == truth) > 0.99


def test_a_lightly_compressed_logo_keeps_its_accents():
    pixels, truth = logo()
    result = acsfcm.segment(through_jpeg(pixels, 92), classes="auto")
    found, expected = ([list(bytes.fromhex(code[1:])) for code in codes] for codes in (colours(result), INKS))
    np.testing.assert_allclose(found, expected, atol=10)
    assert np.mean(result.labels == truth) > 0.99


def test_a_hairline_is_an_ink_and_the_seam_between_two_fills_is_not():
    pixels = np.full((80, 120, 3), 255, np.uint8)
    pixels[10:50, 10:60], pixels[10:50, 60:110], pixels[65, 10:110] = (200, 0, 0), (0, 0, 200), (0, 160, 0)
    pixels[10:50, 60] = (114, 64, 164)  # each fill covers half of it, so a quarter of the ground shows
    assert colours(acsfcm.segment(pixels, classes="auto")) == ["#0000c8", "#c80000", "#00a000", "#ffffff"]


def test_a_transparent_ground_is_no_ink():
    pixels, truth = logo()
    result = acsfcm.segment(Image.fromarray(np.dstack([pixels, (truth < 7) * np.uint8(255)])), classes="auto")
    assert colours(result) == INKS[:6]


def test_photos_gradients_and_soft_blobs_are_not_artwork():
    on_white = np.pad(
        np.asarray(Image.open(SAMPLES / "chelsea.png"))[::2, ::2], [(200,), (200,), (0,)], "maximum"
    )
    ramp = np.pad(np.linspace(60, 120, 300).astype(np.uint8)[None].repeat(99, axis=0), 60)
    soft = ndimage.gaussian_filter(np.pad(np.full((40, 40), 200, np.uint8), 80), 5)
    for picture in (on_white, on_white[..., 1], ramp, soft, SAMPLES / "cells.tif"):
        assert "inks" not in acsfcm.segment(picture, classes="auto").summary()["count_evidence"]


def test_a_saved_model_labels_tiles_as_the_whole(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pixels = np.tile(logo()[0], (2, 2, 1))
    result = acsfcm.segment(pixels, classes="auto")
    result.model.save("inks.json")
    tifffile.imwrite("a.tif", pixels, tile=(64, 64))
    monkeypatch.setattr(inputs, "STREAM_MEGAPIXELS", 0.01)
    done = CliRunner().invoke(cli, ["segment", "a.tif", "--model", "inks.json", "-o", "."])
    assert done.exit_code == 0, done.output
    np.testing.assert_array_equal(tifffile.imread("a_mask.tif"), result.labels)
