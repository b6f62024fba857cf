import json

import numpy as np
import pytest
import skimage.data
import tifffile
from click.testing import CliRunner
from PIL import Image
from skimage.filters import threshold_sauvola

import acsfcm
from acsfcm.cli import cli


def spots(shape=(200, 260), seed=0):
    """Dark spots on a light ground, and where they are."""
    rng, places = np.random.default_rng(seed), np.indices(shape, sparse=True)
    truth = np.zeros(shape, bool)
    for centre in rng.random((40 * (len(shape) - 1) ** 2, len(shape))) * shape:
        truth |= sum((place - at) ** 2 for place, at in zip(places, centre, strict=True)) < 7**2
    return np.where(truth, 130, 220) + rng.normal(0, 3, shape), truth


def vignette(shape, corner=0.35, centre=0.0):
    axes = np.meshgrid(*(np.linspace(-1, 1, length) for length in shape), indexing="ij", sparse=True)
    return corner ** (sum((axis - centre) ** 2 for axis in axes) / len(shape))


def errors(labels, truth):
    return np.mean((np.asarray(labels) == 1) != truth)


@pytest.mark.parametrize(
    "stored",
    [
        np.uint8,
        lambda grey: np.uint16(grey * 16),
        lambda grey: np.float32(grey / 255),
        lambda grey: np.uint8(grey[..., None] * [1, 0.9, 0.8]),
    ],
)
def test_a_vignette_is_removed(stored):
    clean, truth = spots()
    image = stored(clean * vignette(truth.shape))
    plain, evened = acsfcm.segment(image, classes=2), acsfcm.segment(image, classes=2, shading=True)
    assert errors(plain.labels, truth) > 0.2
    assert errors(evened.labels, truth) < 0.002
    assert any("--shading" in note for note in plain.notes)
    assert not evened.notes


def test_even_light_is_left_alone_and_gets_no_advice():
    halves = np.where(np.arange(260) < 130, 90, 180) + np.random.default_rng(0).normal(0, 3, (200, 260))
    for image in (spots()[0].astype(np.uint8), halves.astype(np.uint8)):
        plain = acsfcm.segment(image, classes=2)
        assert not plain.notes and not acsfcm.segment(image, classes=3).notes
        assert np.array_equal(acsfcm.segment(image, classes=2, shading=True).labels, plain.labels)


def test_a_photographed_page_keeps_its_text():
    page = skimage.data.page()
    text, found = (
        page < threshold_sauvola(page, 25),
        acsfcm.segment(page, classes=2, shading=True).labels == 1,
    )
    assert (text & found).sum() / (text | found).sum() > 0.75


def test_a_saved_model_estimates_each_images_own_field(tmp_path):
    clean, truth = spots()
    first = acsfcm.segment(np.uint8(clean * vignette(truth.shape)), classes=2, shading=True)
    first.model.save(tmp_path / "model.json")
    other, truth = spots(seed=1)
    for light in (vignette(truth.shape, 0.5, centre=0.5), 0.75, 1):
        found = acsfcm.segment(np.uint8(other * light), model=tmp_path / "model.json")
        assert errors(found.labels, truth) < 0.002


def test_a_volumes_bias_field_is_removed():
    clean, truth = spots((40, 50, 60))
    options = {"classes": 2, "channel_axis": None, "pixel_size": "1,1,1mm"}
    volume = np.float32(clean * vignette(truth.shape, 0.25))
    assert errors(acsfcm.segment(volume, **options).labels, truth) > 0.1
    assert errors(acsfcm.segment(volume, shading=True, **options).labels, truth) < 0.005


@pytest.mark.parametrize("options", [[], ["--max-megapixels", "0.1"]], ids=["whole", "streamed"])
def test_the_command_writes_the_evened_image(tmp_path, options):
    clean, truth = spots((600, 700))
    tifffile.imwrite(tmp_path / "a.tif", np.uint8(clean * vignette(truth.shape)), tile=(256, 256))
    arguments = ["segment", str(tmp_path / "a.tif"), "-k", "2", "--shading", "-o", str(tmp_path), "--json"]
    done = CliRunner().invoke(cli, [*arguments, "--save", "mask,corrected", *options], catch_exceptions=False)
    mask, corrected = (np.array(Image.open(path)) for path in json.loads(done.stdout)["images"][0]["outputs"])
    assert errors(mask, truth) < 0.002
    assert corrected[~truth].std() < 7


def test_a_dask_array_is_evened_too():
    array = pytest.importorskip("dask.array")
    clean, truth = spots()
    image = array.from_array(np.uint8(clean * vignette(truth.shape)), chunks=100)
    assert errors(acsfcm.segment(image, classes=2, shading=True).labels, truth) < 0.002


@pytest.mark.parametrize(
    "image", [np.zeros((40, 40), np.uint8), np.ones((1, 900)), -np.ones((50, 50)), np.eye(2)]
)
def test_an_image_without_light_to_measure_is_classified_as_it_is(image):
    evened, plain = (acsfcm.segment(image, classes=2, shading=shading) for shading in (True, False))
    assert np.array_equal(evened.labels, plain.labels)
