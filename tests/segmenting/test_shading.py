import json
from itertools import product

import numpy as np
import pytest
import skimage.data
import tifffile
from click.testing import CliRunner
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage
from skimage.filters import sobel, threshold_sauvola
from skimage.segmentation import watershed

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


SCENES = ("shells", "discs", "text", "stripes", "halves", "folds")
LIGHTS = ("even", "weak ramp", "weak vignette", "strong ramp", "strong vignette")
FLAWS = ("none", "outliers", "zeros", "negatives")


def drawn_classes(scene, axes, rng):
    """Classes from 0, over `axes` that run from -1 to 1."""
    shape, count = axes.shape[1:], rng.integers(2, 4)
    along = np.tensordot(direction(len(axes), rng), axes, 1)
    waves = ndimage.gaussian_filter(rng.normal(size=shape), shape[0] * rng.uniform(0.03, 0.07))
    waves /= waves.std()
    if scene == "discs":
        radius = rng.uniform(0.1, 0.3)
        centres = rng.uniform(-1, 1, (int(0.3 / radius ** len(axes)) + 2, len(axes)))
        return 1 * (
            np.min([np.linalg.norm(axes.T - centre, axis=-1).T for centre in centres], axis=0) < radius
        )
    if scene == "text":
        strokes = ndimage.gaussian_filter(rng.normal(size=shape), 2)
        return (np.abs(strokes) < 0.35 * strokes.std()) * (np.sin(rng.uniform(12, 25) * axes[0]) > -0.3) * 1
    if scene == "stripes":
        return (along * rng.uniform(1.5, 6) // 1 % count).astype(int)
    depth = np.linalg.norm(axes, axis=0) + rng.uniform(0, 0.06) * waves
    level = {"shells": depth, "halves": along, "folds": waves}[scene]
    shares = (np.arange(1, count) + rng.uniform(-0.3, 0.3, count - 1)) / count
    return np.digitize(level, np.quantile(level, shares))


def direction(dimensions, rng):
    way = rng.normal(size=dimensions)
    return way / np.linalg.norm(way)


def drawn_image(scene, light, flaw, dimensions, rng):
    """An image, its light, and its classes from 1 for the darkest; 0 where a flaw hides the class."""
    shape = (120, 150) if dimensions == 2 else (32, 36, 40)
    axes = np.array(np.meshgrid(*(np.linspace(-1, 1, length) for length in shape), indexing="ij"))
    truth = drawn_classes(scene, axes, rng)
    if rng.random() < 0.5:
        truth = truth.max() - truth
    levels = np.linspace(
        rng.uniform(0.3, 0.65) if truth.max() == 1 else rng.uniform(0.25, 0.45), 1, truth.max() + 1
    )
    if "ramp" in light:
        fall = np.tensordot(direction(dimensions, rng), axes, 1)
    else:
        fall = np.square(axes.T - rng.uniform(-0.3, 0.3, dimensions)).sum(axis=-1).T
    darkest = {"even": 1, "weak": rng.uniform(0.75, 0.9), "strong": rng.uniform(0.2, 0.3)}[light.split()[0]]
    field = darkest ** ((fall - fall.min()) / np.ptp(fall))
    image = ndimage.gaussian_filter(levels[truth] * field, rng.uniform(0, 0.6))
    image += rng.normal(0, rng.uniform(0.005, 0.03), shape)
    chance = rng.random(shape)
    is_flawed, value = {
        "none": (chance < 0, 0),
        "outliers": (chance < 0.005, rng.uniform(1, 2, shape)),
        "zeros": ((chance < 0.01) | (axes[0] + axes[1] > 1.6), 0),
        "negatives": ((chance < 0.06) & (truth == 0), -rng.uniform(0, 0.3, shape)),
    }[flaw]
    return np.float32(np.where(is_flawed, value, image)), np.float32(field), np.where(is_flawed, 0, truth + 1)


@pytest.mark.parametrize("dimensions", [2, 3])
@pytest.mark.parametrize("scene", SCENES)
def test_shading_does_no_harm_and_removes_strong_fields(scene, dimensions):
    rng = np.random.default_rng([1000, dimensions, SCENES.index(scene)])
    volume = {"channel_axis": None, "pixel_size": "1,1,1mm"} if dimensions == 3 else {}

    def accuracy(image, truth, **options):
        labels = acsfcm.segment(image, classes=int(truth.max()), **volume, **options).labels
        return np.mean((labels == truth)[truth > 0])

    gains, harmed = [], []
    for light, flaw in product(LIGHTS, FLAWS):
        image, field, truth = drawn_image(scene, light, flaw, dimensions, rng)
        plain, evened = accuracy(image, truth), accuracy(image, truth, shading=True)
        # Even the true field can cost accuracy: once the classes are narrow, zeros or negatives may take one.
        field /= np.quantile(field, 0.9)  # a field is known only up to a factor, and this is ours
        ideal = accuracy(np.where(image > 0, image / field, image), truth)
        if evened < min(plain, ideal) - 0.03:
            harmed.append((light, flaw))
        elif "strong" in light:
            gains.append((evened - plain, ideal - plain))
    # A known miss: the vignette all but cancels the shells. Accuracy falls from 0.37 to 0.31.
    assert harmed == ([("strong vignette", "negatives")] if (scene, dimensions) == ("shells", 3) else [])
    found, possible = np.mean(gains, axis=0)
    assert found > max(0.7 * possible, 0.05)


@pytest.mark.parametrize("undershot", [0, 0.2])
def test_tissues_in_shells_survive_a_bias_field_and_negative_voxels(undershot):
    rng, axes = np.random.default_rng(3), np.mgrid[-1:1:44j, -1:1:50j, -1:1:44j]
    truth = 3 - np.digitize(np.linalg.norm(axes, axis=0), [0.65, 0.85, 0.93])
    scan = np.array([0, 250, 600, 850])[truth] * np.exp(0.35 * axes[2]) + rng.normal(0, 25, truth.shape)
    scan[(truth == 1) & (rng.random(truth.shape) < undershot)] = -150
    options = {"channel_axis": None, "pixel_size": "1,1,1mm", "mask": truth > 0}
    labels = acsfcm.segment(scan, classes=3, shading=True, **options).labels
    assert np.mean((labels == truth)[truth > 0]) > 0.99


@pytest.mark.parametrize("is_dark", [False, True])
def test_coins_stay_whole(is_dark):
    coins = skimage.data.coins()
    truth = ndimage.binary_fill_holes(watershed(sobel(coins), (coins < 30) + 2 * (coins > 150)) == 2)
    labels = acsfcm.segment(255 - coins if is_dark else coins, classes=2, shading=True).labels
    found, (each, count) = labels == 2 - is_dark, ndimage.label(ndimage.binary_opening(truth, iterations=5))
    assert ndimage.mean(found, each, range(1, count + 1)).min() > 0.75  # engravings are the rest
    assert found[~truth].mean() < 0.02


def test_thin_print_is_found_under_a_shadow():
    page = Image.new("L", (500, 400))
    for top in range(20, 380, 18):
        ImageDraw.Draw(page).text((20, top), "the quick brown fox " * 5, 255, ImageFont.load_default(11))
    ink = np.asarray(page) / 255
    light = 1 - 0.55 * ndimage.gaussian_filter(1.0 * (np.indices(ink.shape).sum(axis=0) > 500), 15)
    photo = np.uint8((230 - 180 * ink) * light + np.random.default_rng(0).normal(0, 3, ink.shape))
    assert errors(acsfcm.segment(photo, classes=2, shading=True).labels, ink > 0.4) < 0.02


@pytest.mark.parametrize("radius", [1000, 90], ids=["unmasked", "mostly masked"])
def test_the_field_does_not_depend_on_the_tiles(radius):
    array = pytest.importorskip("dask.array")
    clean, truth = (np.tile(part, (2, 2)) for part in spots())
    grain = np.random.default_rng(1).normal(0, 12, truth.shape)  # many pixels lie between the classes
    image = (
        np.float32((clean * vignette(truth.shape, 0.5, centre=0.4) + grain)[..., None] * [1, 0.9, 0.8]) / 300
    )
    mask = np.hypot(*(np.indices(truth.shape) - 130)) < radius
    model = acsfcm.segment(image, classes=2, shading=True, mask=mask).model
    whole = acsfcm.segment(image, model=model, mask=mask).labels
    assert errors(whole[mask], truth[mask]) < 0.05
    for chunks in ((67, 91, 3), (256, 256, 3)):
        tiled = acsfcm.segment(array.from_array(image, chunks=chunks), model=model, mask=mask)
        assert np.array_equal(np.asarray(tiled.labels), whole)
