"""The editor, used in real browsers."""

import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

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
    same_partition,
    settle,
    shown_plane,
)
from huggingface_hub import try_to_load_from_cache
from PIL import Image

import acsfcm
from acsfcm.cli import cli
from acsfcm.networks.pretrained import DINOV2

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
        run_shown_command(page)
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
        assert saved_marks(out, "regions") == []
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
        run_shown_command(page)
        alpha, shown = read(out / "photo_cutout.png")[..., 3], shown_plane(page, "alpha")
        assert [at(alpha, point) for point in (IN_BALL, IN_BRICK, (120, 80), IN_SKY)] == [255, 255, 0, 0]
        assert np.mean((alpha > 127) != (shown > 127)) < 0.002

        page.keyboard.press("e")
        drag(page, (100, 80), (140, 80))
        settle(page)
        assert [mark["do"] for mark in saved_marks(out, "subject")] == ["point", "box", "stroke"]
        page.keyboard.press("Control+s")
        page.fill("[name=canvas]", "90x60")
        page.check("[name=crop]")
        page.wait_for_selector("#command:has-text('--crop --canvas')")
        preview = page.wait_for_selector("#preview[aria-busy=false] img")
        assert preview.evaluate("(own) => own.decode().then(() => own.naturalWidth)") == 90
        page.click("#export-run")
        with page.expect_download() as download:
            page.click("#download")
        assert download.value.suggested_filename == "photo_cutout.png"
        assert read(download.value.path()).shape == (60, 90, 4)


def test_classes_are_taught_across_a_folder_and_applied_to_all(browser, tmp_path, out):
    folder = tmp_path / "photos"
    for seed, name in enumerate([f"{MARKUP}.png", "b.png", "june/c.png"]):
        draw_scene(folder / name, seed=seed)
    (folder / "june/d.png").write_text("not a picture")
    with editor(folder, out) as running, tab(browser, f"{running.address}#mode=classes") as page:
        settle(page)
        assert page.text_content("h1") == f"{MARKUP}.png"
        assert "two classes" in page.text_content("#message")
        page.fill("#classes input >> nth=0", "ground")
        page.keyboard.press("Enter")
        drag(page, (20, 20), (280, 20), (290, 180), (20, 180))
        for name in ("unused", "<b>ball"):  # the second class is left without strokes
            page.click("#classes input >> nth=1" if name == "unused" else "#add-class")
            page.wait_for_selector(f"#classes li:nth-child({2 + (name != 'unused')}) input:focus")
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
        assert "june/d.png" in page.text_content("#export-log.bad:visible")
        expected = 255 * (
            1 - acsfcm.segment(folder / "b.png", model=out / "model.json").memberships().max(-1)
        )
        assert unsure[50:].any()
        assert np.abs(unsure - expected)[50:].max() < 1  # below the override
        assert same_partition(read(out / "b_mask.png"), shown)
        summary = json.loads((out / "june/c_summary.json").read_text())
        assert [label["name"] for label in summary["labels"]] == ["ground", "<b>ball"]

        page.click("#export-close")
        page.wait_for_selector(".card:has-text('marked') img >> nth=1")
        page.wait_for_selector(".card:has-text('failed')")
        page.keyboard.press("d")
        assert "d.png" in page.text_content("#message.bad")


def test_objects_are_changed_by_hand_and_batch_follows(browser, tmp_path, out):
    folder = draw_scene(tmp_path / "photos/a.png").parent
    found = acsfcm.segment(folder / "a.png", classes=4).labels
    ball = int(at(found, IN_BALL))
    with editor(folder, out, "-k", 4) as running, tab(browser, running.address) as page:
        settle(page)
        assert (shown_plane(page, "labels") == found).all()
        page.check(f"#counted input >> nth={ball - 1}")
        for key, points, count in [
            ("", [], 1),
            ("l", [(120, 40), (120, 160)], 2),
            ("i", [(20, 10), (50, 10), (50, 40), (20, 40)], 3),
            ("m", [(100, 100), (140, 100)], 2),
            ("x", [(90, 100)], 1),
            ("e", [(90, 100)], 2),
        ]:
            if key:
                page.keyboard.press(key)
                drag(page, *points)
            page.wait_for_selector(f"#object-count:text-is('{count}')")
        settle(page)
        shown = shown_plane(page, "objects")
    CliRunner().invoke(cli, ["batch", str(folder), "-k", "4", "--objects", str(ball), "-o", str(out)])
    assert same_partition(read(out / "a_objects.png"), shown)
    assert at(read(out / "a_mask.png"), IN_SKY) == ball


def test_a_download_that_fails_says_why_and_can_be_tried_again(browser, photo, out, tmp_path):
    weights = try_to_load_from_cache(DINOV2.name, "model.safetensors", revision=DINOV2.revision)
    replies = [403]

    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(replies[-1])
            size = Path(weights).stat().st_size * (replies[-1] == 200) if weights else 0
            for header in {
                "X-Repo-Commit": DINOV2.revision,
                "ETag": "a" * 64,
                "Content-Length": size,
            }.items():
                self.send_header(*header)
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(Path(weights).read_bytes() if replies[-1] == 200 else b"")

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        env = {
            key: own
            for key, own in os.environ.items()
            if not key.lower().endswith("proxy") and key[:3] != "HF_"
        }
        env |= {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HOME": str(tmp_path / "hub")}
        env["ACSFCM_CACHE_DIR"] = str(tmp_path / "cache")
        with editor(photo, out, env=env) as running, tab(browser, running.address) as page:
            assert "could not be downloaded" in page.text_content("#message.bad")
            if weights:
                replies.append(200)
                page.click("#again")
            else:
                page.uncheck("#deep")
            page.wait_for_selector("#message", state="hidden")
            settle(page)
            assert at(shown_plane(page, "alpha"), IN_SKY) == 0
        hub.shutdown()


def test_a_failed_save_is_shown_and_a_killed_server_loses_nothing(browser, photo, out):
    with editor(photo, out) as first, tab(browser, f"{first.address}#mode=regions") as page:
        page.on("dialog", lambda dialog: dialog.accept())
        settle(page)
        (out / "marks/photo-png").mkdir(parents=True)
        (out / "marks/photo-png/history").write_text("in the way")
        drag(page, IN_SKY, IN_GRASS)
        assert "Cannot write" in page.text_content("#unsaved:visible")
        (out / "marks/photo-png/history").unlink()
        page.click("#retry")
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
        assert answer["planes"]["labels"]["width"] == answer["planes"]["labels"]["box"][2] < 200
        assert any(
            abs(colour_at(page, (x + 3, y))[0] - colour_at(page, (x + 11, y))[0]) > 200 for _ in range(10)
        )


def test_one_finger_marks_and_two_zoom(browser, photo, out):
    with editor(photo, out, "--no-deep") as running, tab(browser, running.address, **PHONE) as page:
        settle(page)
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        page.touchscreen.tap(*on_screen(page, SIZE, IN_BALL)[0])
        assert page.is_visible("#saved")
        page.tap(".zoom button:text('Fit')")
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
