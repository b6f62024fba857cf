"""The one record of marks: whose they are, who may change them, and who follows them."""

import base64
import io
import json
import shutil

import numpy as np
import pytest
from editing import IN_BALL, IN_BRICK, IN_GRASS, IN_SKY, at, draw_scene, read
from editor_session import Tab, name, rows, run, stroke
from PIL import Image

from acsfcm.core.errors import AcsfcmError

STROKES = [stroke(1, IN_SKY, IN_GRASS), stroke(2, IN_BALL, (130, 110))]
POINT = {"do": "point", "point": list(IN_BRICK), "label": 1}
BOXES = [{"do": "box", "points": own} for own in ([[60, 40], [180, 160]], [[205, 55], [275, 145]])]


@pytest.fixture
def folder(tmp_path):
    draw_scene(tmp_path / "field/a.png")
    return draw_scene(tmp_path / "field/b.png", seed=1).parent


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def names_of(tab):
    return list(tab.project.store.class_names.values())


def test_marks_follow_their_picture_and_pass_to_no_other(folder, out):
    Tab(folder, out).mark("subject", [POINT], "a.png")
    (folder / "a.png").rename(away := folder.parent / "away.png")
    draw_scene(folder / "a.png", seed=2)
    tab = Tab(folder, out)
    assert tab.marks("subject", "a.png") == tab.ask("marked") == []
    tab.mark("subject", BOXES[:1], "a.png")
    away.rename(folder / "c.png")
    tab = Tab(folder.rename(folder.with_name("renamed")), out)
    assert [tab.marks("subject", f"{own}.png") for own in "abc"] == [BOXES[:1], [], [POINT]]
    assert str(out.parent) not in "".join(path.read_text() for path in out.rglob("*.json"))


def test_a_picture_brings_its_marks_and_classes_to_its_folder_and_back(folder, out):
    whole, one = Tab(folder, out), Tab(folder / "a.png", out)
    whole.ask("save_settings", classes=[{"number": 1, "name": "ball"}, {"number": 2, "name": "brick"}])
    one.ask("save_settings", classes=[{"number": 1, "name": "ground"}, {"number": 2, "name": "ball"}])
    one.mark("classes", STROKES)
    assert [mark["label"] for mark in whole.marks("classes", "a.png")] == [3, 1]
    assert names_of(whole) == ["ball", "brick", "ground"]
    assert one.marks("classes") == STROKES


def test_a_namesake_elsewhere_has_classes_of_its_own(folder, out, tmp_path):
    Tab(folder, out).ask("save_settings", classes=[{"number": 1, "name": "wheat"}])
    assert names_of(Tab(draw_scene(tmp_path / "june/field/a.png", seed=3).parent, out))[0] == "Class 1"
    assert names_of(Tab(folder, out))[0] == "wheat"


def test_two_editors_keep_each_others_work(folder, out):
    one, other = Tab(folder, out), Tab(folder, out)
    one.mark("subject", [POINT, BOXES[0]])
    one.ask("save_marks", before=[POINT, BOXES[0]], marks=[BOXES[0], STROKES[1]])
    for _ in range(2):  # a save whose reply was lost is sent again
        merged = other.ask("save_marks", before=[POINT, BOXES[0]], marks=[POINT, *BOXES])
        assert merged == one.marks("subject") == [BOXES[0], STROKES[1], BOXES[1]]
    one.ask("save_settings", classes=[{"number": 1, "name": "soil"}, {"name": "weed"}])
    other.ask("save_settings", classes=[{}])
    assert names_of(one) == ["soil", "Class 2", "weed", "Class 4"]


def test_a_damaged_sheet_is_named_and_spoils_only_its_picture(folder, out):
    tab = Tab(folder, out)
    for image in ("a.png", "b.png"):
        tab.mark("classes", STROKES, image)
    sheet = out / "marks/field/history/classes/b.png.json"
    sheet.write_text(damaged := sheet.read_text().replace("radius", "radiux"))
    assert "b.png.json" in tab.ask("image", image="b.png")["marks"]["classes"]["problem"]
    with pytest.raises(AcsfcmError, match=r"b\.png\.json"):
        tab.mark("classes", STROKES, "b.png")
    tab.export("classes", status=1)
    assert {row["image"]: row["status"] for row in rows(out / "summary.csv")} == {
        "a.png": "ok",
        "b.png": "failed",
    }
    assert "b.png.json" in rows(out / "summary.csv")[-1]["error"] and sheet.read_text() == damaged


def test_a_removed_class_leaves_nothing_to_the_next_and_a_picture_may_go(folder, out):
    tab = Tab(folder, out)
    tab.ask("save_settings", classes=[{"name": "Ignore"}])
    tab.mark("classes", [*STROKES, stroke(3, IN_BRICK, do="paint")], "a.png")
    tab.mark("classes", STROKES, "b.png")
    (folder / "b.png").unlink()
    assert at(tab.screen("classes")["labels plane"], IN_BRICK) == 3
    tab.export("classes")
    assert [row["name"] for row in rows(out / "summary.csv")] == ["Class 1", "Class 2", "Ignore"]
    tab.ask("save_settings", classes=[{"number": 3, "isRemoved": True}, {}])
    assert tab.screen("classes")["order"] == [1, 2]


def test_batch_follows_the_marks_of_its_kind_and_says_so(folder, out):
    tab = Tab(folder, out)
    tab.mark("subject", [POINT, stroke(1, IN_SKY, do="paint")], "a.png")
    shutil.rmtree(out / "marks/.acsfcm")
    (folder / "b.png").unlink()
    assert "marks on 1 image are used" in run("batch", folder, "--subject", "-o", out)  # as marked: not deep
    assert [at(read(out / "a_mask.png"), own) for own in (IN_SKY, IN_BRICK, IN_GRASS)] == [1, 1, 2]
    assert "--subject, and are not used" in run("batch", folder, "-k", 2, "-o", out)
    Image.fromarray(np.ones((200, 300), np.uint8)).save(out / "a_mask.png")
    assert "marks are not used" in tab.export("subject")
    assert "marks are not used" in tab.ask("image")["warning"]


def test_overrides_of_given_classes_are_not_used_among_others(folder, out):
    Tab(folder, out, classes=4).mark("classes", [stroke(1, IN_SKY, do="paint") | {"among": 4}])
    assert "among 4 classes are not used" in run("batch", folder, "-k", 2, "-o", out, "--jobs", 1)
    assert np.array_equal(read(out / "a_mask.png")[:50], read(out / "b_mask.png")[:50])


def test_names_make_one_data_set_and_none_is_lost(folder, out):
    tab, merge = Tab(folder, out), {"do": "merge", "points": [IN_SKY, IN_GRASS]}
    tab.mark("regions", [name(IN_SKY, "sky"), name(IN_GRASS, "grass"), merge], "a.png")
    for text in ("typo", "background"):
        tab.mark("regions", [name(IN_BALL, text)], "b.png")
        tab.export("regions", save=["coco", "yolo"])
    listed = [own["name"] for own in json.loads((out / "coco.json").read_text())["categories"]]
    assert {own for own in listed if not own.startswith("region_")} == {"sky + grass", "background"}


def test_things_are_boxed_and_named(folder, out):
    tab = Tab(folder / "a.png", out)
    tab.mark("subject", [*BOXES, name(IN_BRICK, "brick")])
    assert (tab.screen("subject")["objects"], list(tab.screen("subject")["names"].values())) == (2, ["brick"])
    tab.export("subject", save=["mask", "coco", "svg"], objects=[1])
    assert [row["name"] for row in rows(out / "a_objects.csv")] == ["subject", "brick"]
    assert [own["name"] for own in json.loads((out / "a_coco.json").read_text())["categories"]] == [
        "subject",
        "brick",
    ]
    assert np.unique(read(out / "a_mask.png")).tolist() == [1, 2]


def test_a_picture_behind_the_cutout_is_previewed_and_exported(folder, out):
    tab, backdrop = Tab(folder / "a.png", out), io.BytesIO()
    Image.new("RGB", (40, 30), (200, 0, 200)).save(backdrop, "JPEG")
    tab.ask("save_backdrop", data=base64.b64encode(backdrop.getvalue()).decode())
    tab.mark("subject", BOXES[:1])
    tab.choose("subject", background="file", canvas="100x80", margin="10%")
    tab.export("subject")
    preview = read(io.BytesIO(base64.b64decode(tab.ask("cutout").partition(",")[2])))
    assert np.abs(preview[0, 0] - np.array([200, 0, 200])).max() < 9
    assert np.abs(preview - read(out / "a_cutout.png").astype(int)).mean() < 5


def test_a_box_of_background_takes_away_what_is_in_it(folder, out):
    tab = Tab(folder, out)
    tab.mark("subject", [stroke(1, IN_BALL), stroke(1, IN_BRICK), BOXES[1] | {"label": 2}])
    assert [at(tab.screen("subject")["alpha plane"], own) for own in (IN_BALL, IN_BRICK)] == [255, 0]


def test_a_picture_unlike_the_examples_is_flagged_whatever_is_painted_over_it(folder, out):
    Image.fromarray(np.random.default_rng(0).integers(0, 255, (200, 300, 3), np.uint8)).save(folder / "c.png")
    tab = Tab(folder, out)
    tab.mark("classes", [*STROKES, stroke(1, IN_BRICK)], "a.png")
    tab.mark("classes", [stroke(1, IN_SKY, do="paint")], "c.png")
    assert [bool(tab.screen("classes", own)["warning"]) for own in ("b.png", "c.png")] == [False, True]
    assert tab.ask("card", "classes", "c.png")["doubt"] > 1 > tab.ask("card", "classes", "b.png")["doubt"]
    tab.export("classes")
    assert json.loads((out / "c_summary.json").read_text())["unlike_examples"]


def test_chosen_bands_reach_the_screen_and_the_model(folder, out):
    tab = Tab(folder / "a.png", out, bands="red,green")
    tab.mark("classes", STROKES)
    tab.export("classes", save=["mask", "model"])
    assert "green" in (out / "a_model.json").read_text()
    assert np.array_equal(read(out / "a_mask.png"), tab.screen("classes")["labels plane"])
