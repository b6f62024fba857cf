"""Our own outputs: which of them is scored, and how its labels become classes."""

import json

import nibabel
import numpy as np
import pytest
from click.testing import CliRunner
from mask_makers import blobs, cell, coco, rle, save, save_json
from PIL import Image

import acsfcm
from acsfcm import AcsfcmError, evaluate
from acsfcm.cli import cli

GREYS = np.uint8([20, 90, 200])


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, shift in ("a", 0), ("b", 6):
        save(tmp_path / "in" / f"{name}.png", GREYS[cell(shift)])
        save(tmp_path / "truth" / f"{name}.png", cell(shift))

    def invoke(line):
        outcome = CliRunner().invoke(cli, line.split(), catch_exceptions=False)
        assert outcome.exit_code == 0, outcome.output

    return invoke


@pytest.mark.parametrize("outputs", ["mask", "mask,summary,flat,binary"])
def test_masks_of_one_model_are_matched_once(run, tmp_path, outputs):
    save(tmp_path / "truth" / "b.png", 2 - cell(6))
    run(f"batch in -k 3 --shared --jobs 1 --save {outputs} -o out")
    assert evaluate("out", "truth").accuracy < 0.7
    assert evaluate("out", "truth", match_per="image").accuracy == 1


def test_masks_beside_their_inputs_are_scored_but_never_a_stale_one(run, tmp_path):
    run("segment in/a.png in/b.png -k 3 -o in")
    assert [(image.name, image.mean_iou) for image in evaluate("in", "truth").images] == [
        ("a_mask.png", 1),
        ("b_mask.png", 1),
    ]
    run("segment in/a.png -k 2 --save overlay -o in")
    save(tmp_path / "in" / "b.png", GREYS[cell(20)])
    with pytest.raises(AcsfcmError, match=r"(?s)a_mask.png: it is left from.*b_mask.png: it is left from"):
        evaluate("in", "truth")


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P"])
def test_a_mask_saved_again_by_an_editor_keeps_its_labels(tmp_path, mode):
    (path,) = acsfcm.segment(GREYS[cell()], classes=3, mask=blobs(0, 4, cell().shape)).save(tmp_path, "mask")
    labels, shown = np.array(Image.open(path)), Image.fromarray(np.array(Image.open(path).convert("RGB")))
    (shown.quantize() if mode == "P" else shown.convert(mode)).save(tmp_path / "edited.png")
    scores = evaluate(np.maximum(labels, 1), tmp_path / "edited.png", match="none")
    assert (scores.mean_iou, scores.ignored) == (1, pytest.approx((labels == 0).mean()))


@pytest.mark.parametrize(
    ("names", "accuracy"), [(["background", "Rim", "core"], 1), (["background", "core", "rim"], 0.62)]
)
@pytest.mark.parametrize("match", ["one-to-one", "none"])
def test_named_classes_are_matched_by_name(run, tmp_path, names, accuracy, match):
    model = json.loads(acsfcm.segment("in/a.png", classes=3).model.to_json())
    for entry, name in zip(model["classes"], names, strict=True):
        entry["name"] = name
    save_json(tmp_path / "named.json", model)
    run("segment in/a.png --model named.json -o out")
    shapes = [{"category_id": 3 - label, "segmentation": rle(cell() == label)} for label in (1, 2)]
    save_json(tmp_path / "coco.json", coco(shapes, {1: "core", 2: "rim"}, cell().shape))
    for predicted in "out", acsfcm.segment("in/a.png", model="named.json"):
        assert evaluate(predicted, "coco.json", match=match).accuracy == pytest.approx(accuracy, abs=0.005)


def test_taught_classes_keep_their_numbers(run, tmp_path):
    run("batch in --examples truth --jobs 1 --save mask,ids -o out")
    for name, shift in ("a", 0), ("b", 6):
        save(tmp_path / "swapped" / f"{name}.png", 2 - cell(shift))
    assert evaluate("out", "truth").accuracy > 0.99
    assert evaluate("out/*_ids.png", "truth", match="none").accuracy > 0.99
    assert evaluate("out", "swapped").accuracy < 0.4
    result = acsfcm.segment("in/a.png", examples="truth/a.png")
    assert evaluate(result, cell()).accuracy > 0.99
    assert evaluate(result, 2 - cell()).accuracy < 0.4
    assert evaluate(result, (cell() == 0).astype(np.uint8)).accuracy == 0


@pytest.mark.parametrize("export", ["a_coco.json", "a.json", "a.geojson"])
def test_exports_score_as_their_mask(run, export):
    run("segment in/a.png -k 3 --save mask,coco,labelme,geojson -o out")
    assert evaluate(f"out/{export}", "truth/a.png").mean_iou > 0.97
    assert evaluate("out/a_mask.png", f"out/{export}").accuracy > 0.99


def test_instances_scores_the_objects(run, tmp_path):
    objects = np.kron(np.arange(1, 7).reshape(2, 3), np.pad(np.ones((12, 12), int), 9)).astype(np.uint8)
    save(tmp_path / "dots.png", (objects > 0) * np.uint8(200))
    run("segment dots.png --objects 2 -o out")
    for predicted in "out", acsfcm.segment("dots.png", objects=2):
        scores = evaluate(predicted, save(tmp_path / "dots_gt.png", objects), instances=True)
        assert (scores.object_f1, scores.count_error, scores.predicted_objects) == (1, 0, 6)


def test_a_volume_is_compared_by_its_place_in_the_scanner(tmp_path):
    labels = np.stack([cell(3 * index) for index in range(6)], axis=2)
    volume = nibabel.Nifti1Image(labels, np.diag([1, 1, 2.5, 1]))
    nibabel.save(nibabel.Nifti1Image(GREYS[labels], volume.affine), tmp_path / "scan.nii.gz")
    nibabel.save(volume.as_reoriented([[2, -1], [0, 1], [1, -1]]), tmp_path / "turned.nii.gz")
    result = acsfcm.segment(tmp_path / "scan.nii.gz", classes=3)
    result.save(tmp_path / "out", "mask")
    for predicted in result, tmp_path / "out" / "scan_mask.nii.gz", labels:
        assert evaluate(predicted, volume).mean_iou == 1
    assert evaluate(result, tmp_path / "turned.nii.gz").mean_iou == 1
    with pytest.raises(AcsfcmError, match="another grid"):
        evaluate(result, nibabel.Nifti1Image(labels, np.eye(4)))


def test_truths_below_the_outputs_are_not_taken_for_predictions(run, tmp_path):
    run("segment in/a.png in/b.png -k 2 -o .")
    assert [image.name for image in evaluate(".", "truth").images] == ["a_mask.png", "b_mask.png"]


def test_masks_are_not_scored_against_themselves_by_mistake(run):
    run("segment in/a.png in/b.png -k 2 -o truth")
    with pytest.raises(AcsfcmError, match="against itself"):
        evaluate("truth", "truth")
