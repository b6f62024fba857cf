"""Examples, objects and exports over a folder."""

import json

import numpy as np
import pytest
from batch_tools import batch, draw, invoke, leaf_mask, redone, table
from PIL import Image

WIDTHS = {"a": 20, "b": 9, "deep/c": 40, "bare": 0}


@pytest.fixture
def field(tmp_path):
    for seed, (name, width) in enumerate(WIDTHS.items()):
        draw(tmp_path / f"field/{name}.png", width, seed)
    return tmp_path / "field"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def mark(path, width, values=(3, 7)):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.where(leaf_mask(width), values[1], values[0]).astype(np.uint8)).save(path)
    return path.parent


def test_examples_are_learned_once_and_applied_to_all(field, out, tmp_path):
    marks = mark(tmp_path / "marks/a.png", 20)
    document = batch(field, out, "--examples", marks, "--save", "mask,ids")
    for name, width in WIDTHS.items():
        assert np.array_equal(Image.open(out / f"{name}_ids.png"), np.where(leaf_mask(width), 7, 3))
    assert document["notes"]
    assert {row["image"] for row in table(out) if row["is_example"] == "True"} == {"a.png"}
    assert redone(batch(field, out, "--examples", marks, "--save", "mask,ids")) == []
    assert redone(batch(field, out, "--model", out / "model.json", "--save", "mask,ids")) == []
    mark(tmp_path / "marks/a.png", 20, values=(7, 3))
    assert len(redone(batch(field, out, "--examples", marks))) == 4


def test_marks_beside_the_images_are_not_segmented(field, out):
    mark(field / "a_mask.png", 20)
    assert batch(field, out, "--examples", field)["segmented"] == 4


def test_examples_stay_out_of_the_scores(field, out, tmp_path):
    for name, width in WIDTHS.items():
        mark(tmp_path / f"truth/{name}.png", width)
    document = batch(
        field, out, "--examples", mark(tmp_path / "marks/a.png", 20), "--truth", tmp_path / "truth"
    )
    assert (document["overall"]["count"], document["overall"]["mean_iou"]) == (3, 1)
    assert [image["name"] for image in document["images"] if "scores" not in image] == ["a.png"]


def test_an_edited_model_is_not_learned_over(field, out, tmp_path):
    marks = mark(tmp_path / "marks/a.png", 20)
    batch(field, out, "--examples", marks)
    (out / "model.json").write_text("mine")
    assert "no --examples" in invoke("batch", field, "-o", out, "--examples", marks).stderr
    assert (out / "model.json").read_text() == "mine"


def test_segment_teaches_several_images_from_the_marks_of_one(field, out, tmp_path):
    done = invoke(
        "segment",
        field / "a.png",
        field / "deep/c.png",
        "--examples",
        mark(tmp_path / "marks/a.png", 20),
        "-o",
        out,
    )
    assert done.exit_code == 0, done.output
    assert np.array_equal(Image.open(out / "c_mask.png"), 1 + leaf_mask(40))


def test_marks_among_the_outputs_are_not_replaced(field, out):
    invoke("segment", field / "a.png", "-k", 2, "-o", out, "--save", "mask")
    for command in (["segment", field / "a.png"], ["batch", field]):
        assert "this run reads it" in invoke(*command, "--examples", out, "-o", out, "--overwrite").stderr


def test_the_table_has_counts_and_sizes(field, out):
    (field / "bare.png").unlink()
    assert batch(field, out, "--objects", 2, "--pixel-size", "2mm")["objects"] == 3
    soil, leaf = table(out)[:2]
    assert (soil["objects"], leaf["objects"], leaf["unit"], float(leaf["size"])) == (
        "",
        "1",
        "mm2",
        20 * 48 * 4,
    )


def test_files_of_the_whole_folder_resume(field, out, tmp_path):
    options = "-k", 2, "--save", "coco,yolo"
    batch(field, out, *options)
    draw(field / "new.png", 30)
    (field / "b.png").unlink()
    (out / "coco.json").unlink()
    assert redone(batch(field, out, *options)) == ["new.png"]
    batch(field, tmp_path / "fresh", *options)
    for name in ("coco.json", "data.yaml"):
        assert (out / name).read_text() == (tmp_path / "fresh" / name).read_text()
    images = json.loads((out / "coco.json").read_text())["images"]
    assert [image["file_name"] for image in images] == ["a.png", "bare.png", "new.png", "deep/c.png"]


def test_yolo_labels_go_beside_a_folder_of_images(tmp_path):
    before = draw(tmp_path / "images/a.jpg").read_bytes()
    batch(tmp_path / "images", tmp_path, "-k", 2, "--save", "yolo")
    assert (tmp_path / "labels/a.txt").is_file()
    assert [path.read_bytes() for path in (tmp_path / "images").iterdir()] == [before]


def test_yolo_pictures_written_in_place_are_not_inputs(field):
    batch(field, field, "-k", 2, "--save", "yolo")
    assert batch(field, field, "-k", 2, "--save", "yolo")["resumed"] == 4


def test_a_subject_is_cut_out_of_each_and_finished_as_asked(tmp_path, out):
    rows, columns = np.indices((120, 160))
    (tmp_path / "photos").mkdir()
    for name, radius in (("ball", 35), ("wall", 0)):
        pixels = np.where(
            (np.hypot(rows - 60, columns - 80) < radius)[..., None], (220, 40, 30), (200, 210, 220)
        )
        Image.fromarray(pixels.astype(np.uint8)).save(tmp_path / f"photos/{name}.png")
    done = invoke("batch", tmp_path / "photos", "-o", out, "--subject", "--no-deep")
    assert "wall.png: " in done.stderr
    cutout = np.asarray(Image.open(out / "ball_cutout.png"))
    assert (cutout[60, 80].tolist(), cutout[0, 0].tolist()) == ([220, 40, 30, 255], [0, 0, 0, 0])
    options = "--subject", "--no-deep", "--crop", "--background", "#0000ff"
    assert len(redone(batch(tmp_path / "photos", out, *options))) == 2
    cutout = np.asarray(Image.open(out / "ball_cutout.png"))
    assert (cutout.shape[0], cutout[0, 0].tolist()) == (pytest.approx(70, abs=4), [0, 0, 255])
