"""Taught classes on a picture that differs from the examples: carried over, or else flagged."""

import json
import os
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
import rasterio
from click.testing import CliRunner
from scenes import COLOURS, SAMPLES, noisy, shapes
from scipy.ndimage import gaussian_filter
from teaching_scenes import scene, share_right, strokes

import acsfcm
from acsfcm.cli import cli

LEVELS = np.array([100, 250, 600, 850])


def scan(truth, gain=1.0, seed=0, levels=LEVELS):
    return (gain * np.random.default_rng(seed).normal(levels[truth], 20)).astype(np.float32)


@pytest.fixture(scope="module")
def free_scale_model():
    return acsfcm.learn([scan(shapes()), scan(shapes(), 1.3, 1)], [shapes()] * 2)


@pytest.mark.parametrize("gain", [0.01, 0.7, 5, 1000])
def test_examples_that_differ_in_brightness_free_the_scale(free_scale_model, gain, tmp_path):
    truth = np.where(np.arange(160) < 90, shapes(), 0)  # with other shares of the classes
    free_scale_model.save(tmp_path / "model.json")
    result = acsfcm.segment(scan(truth, gain, 2), model=tmp_path / "model.json")
    assert share_right(result, truth) > 0.99 and not result.notes


def test_an_empty_field_stays_empty_on_a_free_scale(free_scale_model):
    assert (acsfcm.segment(scan(0 * shapes(), 3), model=free_scale_model).labels == 1).mean() > 0.999


def test_dask_matches_brightness_as_memory_does(free_scale_model):
    dask_array, image = pytest.importorskip("dask.array"), scan(shapes(200, 260), 4)
    lazy = acsfcm.segment(dask_array.from_array(image, (90, 130)), model=free_scale_model)
    assert np.array_equal(
        lazy.memberships().compute(), acsfcm.segment(image, model=free_scale_model).memberships()
    )


def test_examples_that_agree_keep_their_values():
    truths = shapes(), np.where(shapes() == 0, 2, shapes())
    model = acsfcm.learn([scan(truth) for truth in truths], truths)
    assert not model.features.is_scale_free
    for number in range(4):
        result = acsfcm.segment(scan(0 * shapes() + number), model=model)
        assert (result.labels == number + 1).mean() > 0.999
        assert not model.features.looks_rescaled(result.source)


@pytest.mark.parametrize("gain", [0.25, 0.5, 0.7, 1.4, 5])
def test_one_example_cannot_free_the_scale_so_another_is_flagged(gain):
    truth = np.pad(shapes(), 100)  # mostly empty, as a scan of a head is
    levels = np.array([0, 250, 600, 850])
    model = acsfcm.learn([scan(truth, levels=levels)], [truth])
    assert "unlike any example" in acsfcm.segment(scan(truth, gain, levels=levels), model=model).notes[-1]


def write_stripes(path, step):
    """A map of two classes that differ only in the width of their stripes."""
    y, x = np.mgrid[step / 2 : 240 : step, step / 2 : 320 : step]
    values = noisy(128 + 60 * np.sin(2 * np.pi * x / np.where(y < 120, 12, 24)), 3)
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(step, 0, 5e5, 0, -step, 5e6)}
    with rasterio.open(path, "w", "GTiff", *x.shape[::-1], 1, dtype="uint8", tiled=True, **place) as file:
        file.write(values, 1)
    return (y >= 120).astype(np.uint8)


@pytest.mark.parametrize("step", [0.4, 2])
def test_classes_work_at_the_examples_pixel_size_in_memory_and_streamed(step, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    truth = write_stripes("b.tif", step)
    acsfcm.learn(["a.tif"], [write_stripes("a.tif", 1)]).save("model.json")
    result = acsfcm.segment("b.tif", model="model.json")
    assert share_right(result, truth) > 0.97
    done = CliRunner().invoke(cli, "segment b.tif --model model.json --save mask -o . --max-megapixels 0.01")
    assert done.exit_code == 0, done.output
    with rasterio.open("b_mask.tif") as mask:
        assert np.array_equal(mask.read(1), result.labels)


def test_a_pixel_size_too_far_from_the_examples_is_refused():
    image, truth = scene()
    model = acsfcm.learn([image], [truth], pixel_size="1um")
    with pytest.raises(acsfcm.AcsfcmError, match="20 times as wide"):
        acsfcm.segment(image, model=model, pixel_size="20um")


def test_neither_the_classes_numbers_nor_the_seed_matter():
    truth = shapes()
    image, order = noisy(COLOURS[truth], 110), np.array([2, 0, 3, 1])
    first = acsfcm.segment(image, examples=strokes(truth)).labels - 1
    assert np.array_equal(acsfcm.segment(image, examples=strokes(order[truth])).labels - 1, order[first])
    other = acsfcm.segment(image, examples=strokes(truth), seed=7).labels - 1
    assert np.bincount(other.ravel()) == pytest.approx(np.bincount(first.ravel()), rel=0.03)


def test_a_rim_between_two_classes_is_not_a_third():
    truth = np.array([0, 2, 2, 1])[shapes(180, 240)]
    image = noisy(gaussian_filter(np.array([40.0, 120, 200])[truth], 0.7), 6)
    labels = acsfcm.segment(image, examples=strokes(truth)).labels
    assert ((labels == 2) & (truth != 1)).sum() < 0.04 * (truth == 1).sum()


def test_a_list_that_names_zero_makes_it_a_class(tmp_path):
    image, truth = scene()
    PIL.Image.fromarray((strokes(truth) + 1).filled(0).astype(np.uint8)).save(tmp_path / "a.png")
    (tmp_path / "class_names.txt").write_text("soil\na\nb\nc\nd\n")
    assert acsfcm.learn([image], [tmp_path / "a.png"]).names[1] == "soil"


def test_class_field_names_the_polygons_property(tmp_path):
    features = [
        {
            "type": "Feature",
            "properties": {"name": f"plot {x}", "Cover": cover},
            "geometry": {
                "type": "Polygon",
                "coordinates": [[[x, y], [x + 8, y], [x + 8, y + 8], [x, y + 8], [x, y]]],
            },
        }
        for cover, x, y in (("soil", 2, 2), ("soil", 140, 108), ("crop", 70, 25))
    ]
    (path := tmp_path / "plots.geojson").write_text(
        json.dumps({"type": "FeatureCollection", "features": features})
    )
    result = acsfcm.segment(scene()[0], examples=path, class_field="cover")
    assert list(result.model.names.values()) == ["crop", "soil"]
    assert acsfcm.evaluate(result, path, class_field="cover").headline.startswith("class crop: IoU 1.000")
    with pytest.raises(acsfcm.AcsfcmError, match=r"no kind; its properties are name.*Cover"):
        acsfcm.evaluate(result, path, class_field="kind")


@pytest.mark.skipif("ACSFCM_DATA" not in os.environ, reason="needs the public data sets")
@pytest.mark.parametrize(("name", "floor"), [("vessels", 0.59), ("cracks", 0.34), ("cells-1", 0.82)])
def test_quality_on_public_sets(name, floor):
    folder = Path(os.environ["ACSFCM_DATA"]) / name
    images, truths = (sorted((folder / kind).iterdir()) for kind in ("images", "truth"))
    model, counts = acsfcm.learn(images[:3], truths[:3]), 0
    for image, truth in zip(images[3::2], truths[3::2], strict=True):
        scores = acsfcm.evaluate(acsfcm.segment(image, model=model), truth, boundaries=False)
        counts = counts + scores.confusion[:, :-1]
    ious = counts.diagonal() / (counts.sum(axis=0) + counts.sum(axis=1) - counts.diagonal())
    assert ious[1:].mean() > floor
    assert "unlike any example" in acsfcm.segment(SAMPLES / "coffee.png", model=model).notes[-1]
