"""A taught model is an ordinary one: saved, edited, streamed, and applied to volumes."""

import json

import nibabel
import numpy as np
import PIL.Image
import pytest
import rasterio
import tifffile
from click.testing import CliRunner
from scenes import COLOURS, ROOT, noisy, shapes
from teaching_scenes import scene, share_right, strokes

import acsfcm
from acsfcm.cli import cli

FIXTURE = ROOT / "tests/fixtures/model-v2.json"


def run(*arguments):
    outcome = CliRunner().invoke(cli, list(map(str, arguments)))
    assert outcome.exit_code == 0, outcome.output
    return outcome.output


@pytest.fixture(scope="module")
def model():
    image, truth = scene()
    return acsfcm.learn([image], [strokes(truth * 10 + 5)])


@pytest.fixture
def edited(tmp_path):
    def edit(change):
        document = json.loads(FIXTURE.read_text())
        change(document)
        (tmp_path / "edited.json").write_text(json.dumps(document))
        return tmp_path / "edited.json"

    return edit


def test_a_saved_model_repeats_its_memberships(model, tmp_path):
    model.save(tmp_path / "model.json")
    loaded, image = acsfcm.Model.load(tmp_path / "model.json"), scene(1)[0]
    assert json.loads(loaded.to_json()) == json.loads(model.to_json())
    assert np.array_equal(*(acsfcm.segment(image, model=each).memberships() for each in (model, loaded)))


def test_version_2_files_open_and_mean_the_same():
    result = acsfcm.segment(noisy(COLOURS[shapes()], 60), model=FIXTURE)
    summary = result.summary()
    assert [entry["pixels"] for entry in summary["labels"]] == pytest.approx([10059, 4696, 2571, 1874], abs=3)
    assert summary["uncertainty"] == pytest.approx(0.1007, abs=1e-3)


def test_merged_classes_add_their_memberships(edited):
    image = noisy(COLOURS[shapes()], 15)
    merged = acsfcm.segment(image, model=edited(lambda model: model["classes"][2].update(label=1)))
    plain = acsfcm.segment(image, model=FIXTURE).memberships()
    assert np.allclose(merged.memberships()[..., 0], plain[..., 0] + plain[..., 2], atol=0.01)
    assert merged.model.taught.ids == {1: 0, 2: 1, 4: 3}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda model: model["classes"][0].pop("id"), '"id" is missing'),
        (lambda model: model["classes"][0]["centers"][0].pop(), '"centers"'),
        (lambda model: model["features"].update(octaves=40), '"octaves"'),
        (lambda model: model["taught"]["axes"].pop(), '"axes"'),
        (lambda model: model["taught"]["axes"].reverse(), "in this order"),
        (lambda model: model["taught"]["axes"][3]["weights"].pop(), '"weights"'),
        (lambda model: model["taught"]["appearances"].update(features=["x"]), '"appearances"'),
        (lambda model: model.update(shading="yes"), '"shading"'),
    ],
)
def test_a_malformed_model_says_why(edited, change, cause):
    with pytest.raises(acsfcm.AcsfcmError, match=cause):
        acsfcm.Model.load(edited(change))


def test_ids_are_plain_grey_in_the_examples_numbers(model, tmp_path):
    image, truth = scene(1)
    result = acsfcm.segment(image, model=model, mask=np.indices(truth.shape)[0] > 9)
    (path,) = result.save(tmp_path, "ids")
    with PIL.Image.open(path) as ids:
        assert ids.mode == "L"
        assert np.array_equal(ids, np.array([255, 5, 15, 25, 35])[result.labels])


def test_dask_chunks_change_nothing(model):
    dask_array = pytest.importorskip("dask.array")
    image = scene(1, 300, 260)[0]
    lazy = acsfcm.segment(dask_array.from_array(image, (90, 130, 3)), model=model)
    result = acsfcm.segment(image, model=model)
    assert np.array_equal(lazy.labels.compute(), result.labels)
    assert np.array_equal(lazy.memberships().compute(), result.memberships())


def test_streaming_changes_nothing(model, tmp_path):
    image = scene(1, 1100, 1200)[0]
    tifffile.imwrite(tmp_path / "big.tif", image, tile=(256, 256))
    model.save(tmp_path / "model.json")
    options = (
        "--model",
        tmp_path / "model.json",
        "--save",
        "mask,ids",
        "-o",
        tmp_path,
        "--max-megapixels",
        0.5,
    )
    run("segment", tmp_path / "big.tif", *options)
    labels = acsfcm.segment(image, model=model).labels
    assert np.array_equal(tifffile.imread(tmp_path / "big_mask.tif"), labels)
    assert np.array_equal(tifffile.imread(tmp_path / "big_ids.tif"), labels * 10 - 5)


def test_polygons_over_a_geotiff(tmp_path):
    truth = shapes()
    bands = np.hstack([COLOURS, COLOURS[:, :2]])[truth] * 40.0 + np.random.default_rng(0).normal(
        500, 200, (120, 160, 5)
    )
    place = {"crs": "EPSG:4326", "transform": rasterio.Affine(0.001, 0, 10, 0, -0.001, 50)}
    with rasterio.open(
        tmp_path / "scene.tif", "w", "GTiff", 160, 120, 5, dtype="float32", **place
    ) as scene_file:
        scene_file.write(np.moveaxis(bands, 2, 0).astype(np.float32))
    features = []
    for name, corner in {"a": (2, 2), "b": (70, 25), "c": (40, 82), "d": (116, 82)}.items():
        ring = [
            (np.add(corner, step) * (0.001, -0.001) + (10, 50)).tolist()
            for step in ((0, 0), (7, 0), (7, 7), (0, 7), (0, 0))
        ]
        geometry = {"type": "Polygon", "coordinates": [ring]}
        features.append({"type": "Feature", "properties": {"class": name}, "geometry": geometry})
    (tmp_path / "plots.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    result = acsfcm.segment(tmp_path / "scene.tif", examples=tmp_path / "plots.geojson")
    assert list(result.model.names.values()) == ["a", "b", "c", "d"]
    assert share_right(result, truth) > 0.97


def test_a_volume_gives_the_same_in_any_order_of_axes(tmp_path):
    x, y, z = np.indices((40, 36, 18))
    truth = (np.hypot(np.hypot(x - 16, y - 20), 2 * z - 16) < 11) + 2 * (x > 32)
    scan = (100 + 40 * truth + np.random.default_rng(0).normal(0, 25, truth.shape)).astype(np.float32)
    marks = np.where(np.isin(z, (6, 9)), truth + 1, 0).astype(np.uint8)
    masks = []
    for index, turn in enumerate([[[0, 1], [1, 1], [2, 1]], [[2, 1], [0, -1], [1, 1]]]):
        for name, values in (("scan", scan), ("marks", marks)):
            volume = nibabel.Nifti1Image(values, np.diag([1.0, 1, 2, 1])).as_reoriented(np.array(turn))
            nibabel.save(volume, tmp_path / f"{name}{index}.nii.gz")
        examples = ("--examples", tmp_path / f"marks{index}.nii.gz", "--unmarked", 0)
        run("segment", tmp_path / f"scan{index}.nii.gz", *examples, "-o", tmp_path / "out")
        mask = nibabel.load(tmp_path / "out" / f"scan{index}_mask.nii.gz")
        masks.append(nibabel.as_closest_canonical(mask).get_fdata())
    assert np.array_equal(*masks)
    assert (masks[0] == truth + 1).mean() > 0.95
