"""What 0.2.0 stored still opens whole. `fixtures/*-0.2.0` were written by that release."""

import json
import shlex
import shutil

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image
from scenes import ROOT

import acsfcm
from acsfcm.cli import cli
from acsfcm.editor.project import Project
from acsfcm.editor.session import Call, Session

FIXTURES = ROOT / "tests/fixtures"
PICTURES = {
    "shading": "shaded.png",
    "inks": "logo.png",
    "volume": "volume.nii.gz",
    "taught-volume": "volume.nii.gz",
}


def run(words):
    done = CliRunner().invoke(cli, list(map(str, words)), catch_exceptions=False)
    assert done.exit_code == 0, done.output


@pytest.mark.parametrize("kind", ["plain", "neighbours", "taught", "deep", "taught-deep", *PICTURES])
def test_a_model_gives_the_labels_that_it_gave(kind, tmp_path):
    folder = FIXTURES / "models-0.2.0"
    picture, expected = folder / PICTURES.get(kind, "scene.png"), np.load(folder / "labels.npz")[kind]
    model = acsfcm.Model.load(folder / f"{kind}.json")
    labels = acsfcm.segment(picture, model=model).labels
    # The network's integer arithmetic differs between processors, and the field of light is the image's own.
    assert (labels == expected).mean() >= (0.99 if "deep" in kind or kind == "shading" else 1)
    model.save(tmp_path / "again.json")
    assert np.array_equal(acsfcm.segment(picture, model=tmp_path / "again.json").labels, labels)


def test_an_output_folder_is_still_ours_and_its_corrected_mask_is_kept(tmp_path):
    study = shutil.copytree(FIXTURES / "folder-0.2.0", tmp_path / "study")
    results = study / "results"
    masks = {name: np.array(Image.open(results / name)) for name in ("a_mask.png", "b_mask.png")}
    before = json.loads((results / "a_summary.json").read_text())
    run(
        [
            "batch",
            study / "field",
            "-k",
            4,
            "--shared",
            "--objects",
            3,
            "--save",
            "mask,summary,coco,yolo",
            "-o",
            results,
        ]
    )
    assert all(np.array_equal(np.array(Image.open(results / name)), mask) for name, mask in masks.items())
    assert before.keys() <= json.loads((results / "a_summary.json").read_text()).keys()
    assert len(json.loads((results / "coco.json").read_text())["images"]) == 2


def check_marked(mask, mode):
    study, labels = FIXTURES / "marks-0.2.0", np.array(Image.open(mask))
    photo, marks = study / "field/a.png", study / "results/marks/field"
    is_same = labels == np.load(study / "labels.npz")[mode]
    if mode == "classes":
        # No stroke is on the green disc or the cream diamond, so each learner makes its own guess of them.
        is_same = is_same[np.array(Image.open(photo))[..., 1] < 120]
        saved = {"examples": marks / "examples/a.png", "corrections": marks / "corrections/classes/a.json"}
        assert np.array_equal(labels, acsfcm.segment(photo, **saved).labels)
    assert is_same.mean() > 0.98


@pytest.mark.parametrize("mode", ["classes", "regions", "subject"])
def test_the_editors_marks_give_what_they_gave(mode, tmp_path):
    study = shutil.copytree(FIXTURES / "marks-0.2.0", tmp_path / "study")
    session = Session(Project(study / "field", study / "results", {"deep": False}))
    call = Call(session.project.images["a.png"], mode, {}, {"save": ["mask"]})
    assert session.marked(call) == ["a.png"]
    assert len(session.image(call)["marks"][mode]["marks"]) == 3
    assert session.project.store.class_names == {1: "ground", 2: "bar"}
    [line] = session.commands(call)
    run(shlex.split(line)[1:])
    check_marked(study / "results/a_mask.png", mode)


def test_the_editors_overrides_of_given_classes_are_followed(tmp_path):
    study = shutil.copytree(FIXTURES / "marks-0.2.0", tmp_path / "study")
    marks = (study / "results/marks/field").rename(study / "results/marks/field-given")
    sheet = json.loads((marks / "history/classes/a.png.json").read_text())
    (marks / "history/classes/a.png.json").write_text(json.dumps(sheet | {"marks": sheet["marks"][2:]}))
    run(["batch", study / "field", "-k", 4, "-o", study / "results"])
    labels = np.array(Image.open(study / "results/a_mask.png"))
    assert (labels[44, 4], labels[44, 10]) == (2, 1)


@pytest.mark.parametrize("is_taken_over", [False, True])
def test_the_commands_that_the_editor_showed_still_run(is_taken_over, tmp_path, monkeypatch):
    monkeypatch.chdir(study := shutil.copytree(FIXTURES / "marks-0.2.0", tmp_path / "study"))
    marks = "results/marks/field"
    lines = {
        "classes": f"batch field --examples {marks}/examples --corrections {marks}/corrections/classes",
        "regions": f"segment field/a.png --detail 1.5 --corrections {marks}/corrections/regions/a.json",
        "subject": "segment field/a.png --no-deep --point 17,34 --box 2,23,32,47 "
        f"--trimap {marks}/trimaps/a.png",
    }
    if is_taken_over:  # the marks then stand for these files, which would fall behind them
        Project(study / "field", study / "results", {}).store.marked("classes")
        for name in ("examples", "corrections", "trimaps"):
            shutil.rmtree(study / marks / name)
    for mode, line in lines.items():
        run([*line.split(), "-o", mode])
        check_marked(study / mode / "a_mask.png", mode)
