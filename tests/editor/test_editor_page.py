"""The editor, used in real browsers."""

import json

import numpy as np
import pytest
from browsers import PHONE, chromium, colour_at, firefox, on_screen, tab, touch
from click.testing import CliRunner
from editing import (
    BALL,
    BRICK,
    IN_BALL,
    IN_BRICK,
    IN_GRASS,
    IN_SKY,
    SIZE,
    at,
    drag,
    draw_scene,
    editor,
    read,
    run_shown_command,
    settle,
    shown_plane,
)
from PIL import Image

import acsfcm
from acsfcm.cli import cli

MARKUP = "<img src=x onerror=alert(1)> '$x' #?%&"


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def photo(tmp_path):
    return draw_scene(tmp_path / "photo.png")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def saved_marks(out, mode):
    return json.loads((out / f"marks/photo-png/history/{mode}/photo.png.json").read_text())["marks"]


def same_partition(one, other):
    pairs = np.unique([one.ravel(), other.ravel()], axis=1).shape[1]
    return pairs == len(np.unique(one)) == len(np.unique(other))


def is_near(colour, expected):
    return np.abs(colour - expected).max() < 12


def test_regions_are_merged_named_and_extended_as_the_command_does(browser, photo, out):
    with editor(photo, out) as running, tab(browser, f"{running.address}#mode=regions") as page:
        settle(page)
        found = shown_plane(page, "labels")
        assert len({at(found, point) for point in (IN_SKY, IN_GRASS, IN_BALL, IN_BRICK)}) == 4
        drag(page, IN_SKY)
        drag(page, IN_GRASS)
        page.keyboard.press("n")
        drag(page, IN_BALL)
        page.wait_for_selector("#naming input:focus")
        page.keyboard.type(f"{MARKUP}\n")
        page.keyboard.press("o")
        drag(page, IN_BALL, (120, 190))
        page.keyboard.press(".")
        settle(page)
        shown = shown_plane(page, "labels")
        assert at(shown, IN_SKY) == at(shown, IN_GRASS)
        assert at(shown, (120, 185)) == at(shown, IN_BALL) != at(shown, IN_GRASS)
        assert "--detail" in run_shown_command(page)
        mask, summary = read(out / "photo_mask.png"), json.loads((out / "photo_summary.json").read_text())
        assert same_partition(mask, shown)
        assert {label["label"]: label["name"] for label in summary["labels"] if label["name"]} == {
            at(mask, IN_BALL): MARKUP
        }

        page.reload()
        settle(page)
        assert (shown_plane(page, "labels") == shown).all()
        for _ in range(4):
            page.keyboard.press("Control+z")
        settle(page)
        assert (shown_plane(page, "labels") == found).all()
        assert list(out.glob("marks/*/corrections/*/*")) == []
        for _ in range(4):
            page.click("#redo")
        settle(page)
        assert (shown_plane(page, "labels") == shown).all()


def test_the_subject_follows_clicks_a_box_and_brushes(browser, photo, out):
    with editor(photo, out, "--no-deep") as running, tab(browser, running.address) as page:
        settle(page)
        drag(page, IN_BALL)
        drag(page, IN_BRICK, button="right")
        drag(page, (60, 40), (180, 160))
        settle(page)
        page.click("#looks [value=cutout]")
        ball, brick = on_screen(page, SIZE, IN_BALL, IN_BRICK)
        assert is_near(colour_at(page, ball), BALL)
        assert np.ptp(colour_at(page, brick)) < 10  # the chequered ground is grey
        page.keyboard.press("b")
        drag(page, (240, 80), (240, 120))  # which replaces the point under it, and widens the box
        page.keyboard.type("o2")
        drag(page, (100, 80), (140, 80))
        settle(page)
        assert is_near(colour_at(page, brick), BRICK)
        arguments = run_shown_command(page)
        assert [word for word in arguments if word.startswith("--")] == [
            *("--subject", "--no-deep", "--point", "--box", "--trimap", "--corrections")
        ]
        alpha, shown = read(out / "photo_cutout.png")[..., 3], shown_plane(page, "alpha")
        assert [at(alpha, point) for point in (IN_BALL, IN_BRICK, (120, 80), IN_SKY)] == [255, 255, 0, 0]
        assert np.mean((alpha > 127) != (shown > 127)) < 0.002

        page.keyboard.press("e")
        drag(page, (100, 80), (140, 80))
        page.keyboard.press("Control+s")
        page.check("[name=crop]")
        page.check("#outputs [value=svg]")
        page.click("#export-run")
        assert "photo_mask.png" in page.text_content("#export-log:visible")
        assert at(read(out / "photo_mask.png"), (120, 80)) == 1
        assert read(out / "photo_cutout.png").shape[0] < 130
        assert (out / "photo.svg").is_file()


def test_classes_are_taught_across_a_folder_and_applied_to_all(browser, tmp_path, out):
    folder = tmp_path / "photos"
    for seed, name in enumerate([f"{MARKUP}.png", "b.png", "june/c.png"]):
        draw_scene(folder / name, seed=seed)
    (folder / "june/d.png").write_text("not a picture")
    with editor(folder, out) as running, tab(browser, running.address) as page:
        settle(page)
        assert page.text_content("h1") == f"{MARKUP}.png"
        assert "two classes" in page.text_content("#message")
        page.fill("#classes input >> nth=0", "ground")
        page.keyboard.press("Enter")
        drag(page, (20, 20), (280, 20), (290, 180), (20, 180))
        for name in ("unused", "<b>ball"):  # the second class is left without strokes
            page.click("#classes input >> nth=1" if name == "unused" else "#add-class")
            page.keyboard.press("Control+a")
            page.keyboard.type(f"{name}\n")
        page.keyboard.press("ArrowRight")
        settle(page)
        drag(page, (100, 100), (140, 100))
        page.keyboard.press("o")
        drag(page, IN_SKY)
        settle(page)
        shown = shown_plane(page, "labels")
        assert [at(shown, point) for point in (IN_GRASS, (120, 70), IN_SKY)] == [1, 3, 3]
        page.keyboard.press("u")
        settle(page)
        unsure = shown_plane(page, "unsure")

        page.click("#export")
        page.click("#export-run")
        page.wait_for_selector("#export-log")
        assert same_partition(read(out / "b_mask.png"), shown)
        marks = out / "marks/photos"
        result = acsfcm.segment(
            folder / "b.png", model=marks / "model.json", corrections=marks / "corrections/classes/b.json"
        )
        assert unsure.any()
        assert np.abs(unsure - 255 * (1 - result.memberships().max(axis=-1))).max() < 1
        page.keyboard.press("Escape")
        page.click("#apply")
        assert "acsfcm batch" in page.text_content("#export-command[aria-busy=false]")
        page.click("#export-run")
        assert "june/d.png" in page.text_content("#export-log.bad:visible")
        assert same_partition(read(out / "b_mask.png"), shown)
        summary = json.loads((out / "june/c_summary.json").read_text())
        assert [label["name"] for label in summary["labels"]] == ["ground", "<b>ball"]

        page.click("#export-close")
        page.keyboard.press("g")
        page.wait_for_selector("#images button:has-text('marked') >> nth=1")
        page.keyboard.type("D.PNG\n")
        assert "d.png" in page.text_content("#message.bad")


def test_a_mask_from_batch_is_corrected_and_then_measured_by_batch(browser, tmp_path, out):
    folder = draw_scene(tmp_path / "photos/a.png").parent
    command = ["batch", str(folder), "-k", "4", "-o", str(out), "--json"]
    CliRunner().invoke(cli, command)
    found = read(out / "a_mask.png")
    with editor(folder, out, "-k", 4) as running, tab(browser, running.address) as page:
        settle(page)
        assert (shown_plane(page, "labels") == found).all()
        page.keyboard.press(str(at(found, IN_BALL)))
        drag(page, IN_SKY, IN_GRASS)
        page.click("#export")
        page.click("#export-run")
        page.wait_for_selector("#export-log")
        shown = shown_plane(page, "labels")
    [row] = json.loads(CliRunner().invoke(cli, command).stdout)["images"]
    assert (read(out / "a_mask.png") == shown).all()
    assert at(shown, IN_SKY) == at(found, IN_BALL)
    assert row["edited"]
    assert [label["pixels"] for label in row["labels"]] == np.bincount(shown.ravel())[1:].tolist()


def test_a_failed_save_is_shown_and_a_killed_server_loses_nothing(browser, photo, out):
    with editor(photo, out) as first, tab(browser, f"{first.address}#mode=regions") as page:
        page.on("dialog", lambda dialog: dialog.accept())
        settle(page)
        (out / "marks/photo-png").mkdir(parents=True)
        (out / "marks/photo-png/history").write_text("in the way")
        drag(page, IN_SKY, IN_GRASS)
        assert "Cannot write" in page.text_content("#unsaved:visible")
        (out / "marks/photo-png/history").unlink()
        page.wait_for_selector("#unsaved", state="hidden")
        assert len(saved_marks(out, "regions")) == 1

        first.process.kill()
        first.process.wait()
        page.keyboard.press("o")
        drag(page, IN_BALL, IN_BRICK)
        assert "has stopped" in page.text_content("#unsaved:visible")
        with editor(photo, out, port=first.port) as second:
            page.goto(f"{second.address}#mode=regions")
            settle(page)
            assert [mark["do"] for mark in saved_marks(out, "regions")] == ["merge", "paint"]
            assert at(shown_plane(page, "labels"), IN_BRICK) == at(shown_plane(page, "labels"), IN_BALL)


def test_a_slow_answer_never_replaces_a_newer_one(browser, photo, out):
    with editor(photo, out, "--no-deep") as running, tab(browser, f"{running.address}#mode=regions") as page:
        settle(page)
        found, held = shown_plane(page, "labels"), []
        for detour in ("", "cr"):
            page.route("**/answer/*", lambda route: held.append(route), times=1)
            with page.expect_request("**/answer/*"):
                drag(page, IN_SKY, IN_GRASS)
            page.keyboard.press("Control+z")
            if detour:
                page.keyboard.type(detour)
                settle(page)
            else:
                assert page.get_attribute("#picture", "aria-busy") == "true"
            page.wait_for_selector("#saved[data-state=saved]")
            held.pop().continue_()
            settle(page)
            assert (shown_plane(page, "labels") == found).all()


def test_zooming_in_shows_every_pixel(browser, tmp_path, out):
    pixels = np.zeros((2200, 2600), np.uint8)
    pixels[:, 1::2] = 255  # which no smaller picture can show
    Image.fromarray(pixels).save(tmp_path / "stripes.png")
    with (
        editor(tmp_path / "stripes.png", out) as running,
        tab(browser, f"{running.address}#mode=regions") as page,
    ):
        settle(page)
        page.click("#looks [value=photo]")
        [(x, y)] = on_screen(page, (2600, 2200), (1300, 1100))
        with (
            page.expect_response("**/refine/*") as refined,
            page.expect_response("**/photo?*step=1") as sharp,
        ):
            page.keyboard.type("0+++++")
        sharp.value.finished()
        answer = refined.value.json()
        assert answer["planes"]["labels"]["width"] == answer["box"][2] < 200
        assert any(
            abs(colour_at(page, (x + 3, y))[0] - colour_at(page, (x + 11, y))[0]) > 200 for _ in range(10)
        )


def test_one_finger_marks_and_two_zoom(browser, photo, out):
    with editor(photo, out, "--no-deep") as running, tab(browser, running.address, **PHONE) as page:
        settle(page)
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        page.touchscreen.tap(*on_screen(page, SIZE, IN_BALL)[0])
        page.tap("#sides [value='2']")
        page.tap("#tools [value=brush]")
        touch(page, on_screen(page, SIZE, *((x, 180) for x in range(20, 200, 20))))
        zoom = page.text_content(".zoom button >> nth=1")
        touch(page, *([(195 + side * reach, 250) for reach in range(40, 101, 10)] for side in (-1, 1)))
        settle(page)
        assert int(page.text_content(".zoom button >> nth=1")[:-1]) > 2 * int(zoom[:-1])
        assert [(mark["do"], mark["label"]) for mark in saved_marks(out, "subject")] == [
            ("point", 1),
            ("stroke", 2),
        ]


def test_in_firefox(photo, out, tmp_path):
    with editor(photo, out, "--no-deep") as running, firefox(tmp_path / "profile") as page:
        page.goto(running.address)
        settle(page)
        ball, brick, sky, grass = on_screen(page, SIZE, IN_BALL, IN_BRICK, IN_SKY, IN_GRASS)
        page.drag(brick)
        page.type("2")
        page.drag(ball)
        page.click("#looks [value=cutout]")
        settle(page)
        assert is_near(colour_at(page, brick), BRICK)
        assert np.ptp(colour_at(page, ball)) < 10
        page.type("c")
        settle(page)
        page.drag(sky, ball)
        page.type("2")
        page.drag(grass, brick)
        page.wait_for_selector("#message[hidden]")
        page.type("r")
        settle(page)
        page.drag(sky, grass)
        settle(page)
        assert [len(saved_marks(out, mode)) for mode in ("subject", "classes", "regions")] == [2, 2, 1]
