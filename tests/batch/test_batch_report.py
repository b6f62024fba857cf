"""The report, used in real browsers."""

import json
import shutil
import unicodedata
from contextlib import closing
from functools import partial

import numpy as np
import pytest
from batch_tools import LEAF, SOIL, batch, draw, leaf_mask
from browsers import PHONE, chromium, colour_at, firefox, on_screen, tab, touch
from PIL import Image
from scipy.io import savemat

from acsfcm.batch.folder import Ledger
from acsfcm.batch.outcome import BatchOutcome, BatchRequest
from acsfcm.batch.report import write_report
from acsfcm.core.output_table import select_outputs
from acsfcm.core.settings import Settings

MARKUP = "<img src=x onerror=document.title=1> #?%&.png"
ACCENTED = unicodedata.normalize("NFD", "café.png")
SIZE = (64, 48)


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture(scope="module")
def scored(tmp_path_factory):
    """The address of a report that was moved away from its outputs, as the manual allows."""
    root = tmp_path_factory.mktemp("scored")
    photos, truth, out, moved = root / "<b>photos", root / "truth", root / "out", root / "moved"
    truth.mkdir()
    for name, width in {"2.png": 10, "10.png": 30, MARKUP: 21}.items():
        draw(photos / name, width)
        Image.fromarray(leaf_mask(21).astype("uint8")).save(truth / name)
    draw(photos / ACCENTED, 15)
    (photos / "<i>broken.png").touch()
    batch(photos, out, "-k", 2, "--shared", "--jobs", 1, status=1)
    model = json.loads((out / "model.json").read_text())
    model["classes"][1]["name"] = "</script><b>leaf"
    (out / "model.json").write_text(json.dumps(model))
    batch(photos, out, "--model", out / "model.json", "--truth", truth, "--jobs", 1, status=1)
    shutil.copytree(out / "report_files", moved / "report_files")
    shutil.copy(out / "report.html", moved)
    shutil.rmtree(out)
    return (moved / "report.html").as_uri()


def report_of(folder, rows, settings):
    """A report of one real image's row, changed in each of the ways given."""
    photos, out = draw(folder / "photos/a.png").parent, folder / "out"
    [row] = batch(photos, out, "-k", 2)["images"]
    with closing(Ledger(len(rows))) as ledger:
        outcome = BatchOutcome(ledger, parts=ledger)
        for number, changes in enumerate(rows):
            outcome.add(number, row | {"name": f"{number}.png"} | changes)
        write_report(
            BatchRequest(photos, out, settings, select_outputs(None, settings)), outcome, out / "report.html"
        )
    return (out / "report.html").as_uri()


@pytest.fixture(scope="module")
def long(tmp_path_factory):
    rows = [{"uncertainty": number % 4321 / 10_000} for number in range(5000)]
    return report_of(tmp_path_factory.mktemp("long"), rows, Settings(classes=2))


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def names(page):
    return texts(page, "article h3")


def is_near(colour, expected):
    return np.abs(colour - expected).max() < 25


def test_names_stay_text_and_figures_are_shown(browser, scored):
    with tab(browser, scored) as page:
        assert names(page) == [MARKUP, "2.png", "10.png", ACCENTED]
        assert texts(page, "h1") == ["<b>photos"]
        assert texts(page, "#problems th") == ["<i>broken.png", ACCENTED]
        assert texts(page, "#problems summary") == ["Failed (1)", "Not scored (1)"]
        assert texts(page, "#legend li") == ["Label 170.3%", "</script><b>leaf29.7%"]
        assert texts(page, "article:nth-child(2) .labels b") == ["84.4%", "15.6%"]
        assert len(texts(page, ".scores dd")) == 8
        assert all(texts(page, ".scores dd"))
        for dot, expected in zip(page.locator("#legend .real").all(), (SOIL, LEAF), strict=True):
            assert is_near(np.array([*bytes.fromhex(dot.get_attribute("title")[-6:])]), expected)
        with page.expect_download() as download:
            page.click("header a")
        assert "2.png" in download.value.path().read_text("utf-8")


def test_sorting_and_filtering(browser, scored):
    with tab(browser, scored) as page:
        page.select_option("#sort", "mean_iou")
        assert names(page) == ["2.png", "10.png", MARKUP, ACCENTED]
        page.select_option("#sort", "area-2")
        assert names(page) == ["10.png", MARKUP, ACCENTED, "2.png"]
        page.click("#order")
        assert names(page)[0] == "2.png"
        page.fill("#search", " CAFÉ ")
        assert names(page) == texts(page, "#problems th") == [ACCENTED]
        page.fill("#search", "broken")
        assert (names(page), texts(page, "#problems th")) == ([], ["<i>broken.png"])
        page.fill("#search", "")
        page.select_option("#only", "unscored")
        assert names(page) == [ACCENTED]


def test_the_large_view_shows_photo_truth_and_errors(browser, scored):
    with tab(browser, scored) as page:
        page.click("article:has-text('2.png') a")
        page.wait_for_selector("#details section")
        leaf, missed, soil = on_screen(page, SIZE, (4, 20), (15, 20), (50, 20))
        page.keyboard.press("1")
        assert is_near(colour_at(page, leaf), LEAF)
        page.keyboard.press("3")
        overlay = [colour_at(page, point) for point in (leaf, missed, soil)]
        assert is_near(overlay[1], overlay[2])
        page.click("#layers [value=truth]")
        assert is_near(colour_at(page, leaf), overlay[0])
        assert not is_near(colour_at(page, missed), overlay[1])
        page.keyboard.press("5")
        is_red = [colour_at(page, point)[0] > 2 * colour_at(page, point)[1] for point in (leaf, missed, soil)]
        assert is_red == [False, True, False]
        page.mouse.move(*leaf)
        assert "4, 20 · </script><b>leaf · Truth" in page.text_content("#readout")
        page.keyboard.press("ArrowRight")
        page.reload()
        assert page.text_content("#large-name") == "10.png"
        assert texts(page, "#layers [aria-pressed=true]") == ["Errors"]
        page.click("#next")
        assert page.is_hidden("#layers [value=errors]")
        assert page.is_disabled("#next")


def test_each_persons_truth_and_errors_are_shown(browser, tmp_path):
    draw(tmp_path / "photos/a.png", 10)
    people = [{"Segmentation": 1 + leaf_mask(width).astype("uint16")} for width in (10, 21)]
    (tmp_path / "truth").mkdir()
    savemat(tmp_path / "truth/a.mat", {"groundTruth": np.array([people], object)})
    batch(tmp_path / "photos", tmp_path / "out", "-r", 2, "--truth", tmp_path / "truth")
    with tab(browser, (tmp_path / "out/report.html").as_uri() + "#image=a.png&layer=errors", **PHONE) as page:
        assert "2 people" in page.text_content("#details:has(.choices)")
        assert "Area of" not in page.text_content("#sort")
        points = on_screen(page, SIZE, (4, 20), (15, 20), (50, 20))
        for person, expected in enumerate([[False, False, False], [False, True, False]]):
            page.tap(f"#details .choices [value='{person}']")
            assert [
                red > 1.3 * green + 30 for red, green, _ in map(partial(colour_at, page), points)
            ] == expected
        page.touchscreen.tap(*points[0])
        assert "Truth" in page.text_content("#readout")
        assert page.locator("#layers [value=errors]").bounding_box()["x"] < 330


def test_the_place_in_a_long_list_is_kept(browser, long):
    with tab(browser, long) as page:
        assert len(names(page)) == 60
        page.click("#next-page")
        assert names(page)[0] == "60.png"
        page.evaluate("scrollTo(0, 2500)")
        page.select_option("#sort", "uncertainty")
        assert names(page)[0] == "4320.png"
        assert 0 < page.locator("article").first.bounding_box()["y"] < 100
        link = page.locator("article a").nth(30)
        link.scroll_into_view_if_needed()
        place = page.evaluate("scrollY")
        for leave in (page.go_back, lambda: page.keyboard.press("Escape"), lambda: page.click("#back")):
            link.click()
            page.click("#next")
            assert page.text_content("#large-name") == "4289.png"
            leave()
            page.wait_for_url(f"{long}#sort=uncertainty")
            assert page.is_hidden("#large")
            assert page.evaluate("scrollY") == place > 1000
        page.goto("about:blank")
        page.go_back()
        assert (page.input_value("#sort"), names(page)[0]) == ("uncertainty", "4320.png")


def test_a_finger_scrolls_the_list_and_pinches_the_large_view(browser, long):
    with tab(browser, long, **PHONE) as page:
        page.evaluate("document.querySelector('article').scrollIntoView()")
        assert page.evaluate("document.querySelector('nav').getBoundingClientRect().bottom") < 1
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        divider = "getComputedStyle(document.querySelector('.overlay')).clipPath"
        before = page.evaluate("scrollY"), page.evaluate(divider)
        touch(page, [(60 + 2 * step, 220 - 15 * step) for step in range(12)])
        page.wait_for_function(f"scrollY > {before[0] + 50}")
        assert page.evaluate(divider) == before[1]
        page.goto(f"{long}#image=7.png")
        page.wait_for_selector("#details section")
        zoom = int(texts(page, ".zoom button")[1][:-1])
        touch(page, *([(195 + side * reach, 250) for reach in range(50, 101, 10)] for side in (-1, 1)))
        page.wait_for_function(
            f"Math.abs(parseInt(document.querySelector('.zoom').children[1].textContent) - {2 * zoom}) < 3"
        )


def test_the_smallest_of_many_labels_sorts_by_its_share(browser, tmp_path):
    def labels(last):
        pixels = [1000] * 23 + [last]
        return [
            {
                "label": label,
                "name": None,
                "pixels": count,
                "fraction": count / sum(pixels),
                "color": "#102030",
            }
            for label, count in enumerate(pixels, start=1)
        ]

    address = report_of(
        tmp_path, [{"labels": labels(last), "count": 24} for last in (1, 230, 2)], Settings(classes=24)
    )
    with tab(browser, address) as page:
        page.select_option("#sort", "area-24")
        assert names(page) == ["1.png", "2.png", "0.png"]
        assert texts(page, "article .labels li:last-child") == [
            "Label 241.0%",
            "Label 24<0.1%",
            "Label 24<0.1%",
        ]


def test_counts_sizes_edits_and_the_images_to_mark_next(browser, tmp_path):
    label = {"label": 1, "name": "wheat", "pixels": 9, "fraction": 1.0, "color": "#102030", "size": 32_100.0}
    rows = [
        {"is_example": True, "uncertainty": 0.4},
        {"uncertainty": 0.1, "objects": 125, "unit": "m2", "labels": [label]},
        {"uncertainty": 0.3},
        {"uncertainty": 0.2, "unlike_examples": True},
        {"uncertainty": 0.4, "edited": True},
    ]
    with tab(browser, report_of(tmp_path, rows, Settings(examples="marks"))) as page:
        assert texts(page, "#mark-next a") == ["3.png", "2.png", "1.png"]
        assert texts(page, "article .tags") == ["Example", "", "", "Unlike any example", "Edited"]
        card = page.text_content("article:nth-child(2)")
        assert "125 objects" in card
        assert "3.21 ha" in card


def test_nothing_depends_on_what_lies_under_transparency(tmp_path):
    written = []
    for hidden in (0, 255):
        path = draw(tmp_path / f"{hidden}/photos/a.png", size=(60, 3300))
        pixels = np.array(Image.open(path).convert("RGBA"))
        pixels[11:40, 101:900] = (hidden, 0, hidden, 0)
        Image.fromarray(pixels).save(path)
        batch(path.parent, tmp_path / f"{hidden}/out", "-k", 2)
        written.append(
            {file.name: file.read_bytes() for file in (tmp_path / f"{hidden}/out/report_files").iterdir()}
        )
    assert len(written[0]) == 3
    assert written[0] == written[1]


def test_in_firefox(scored, tmp_path):
    with firefox(tmp_path / "profile") as page:
        page.goto(scored)
        page.click("article:nth-child(2) a")
        page.wait_for_selector("#details section")
        [missed] = on_screen(page, SIZE, (15, 20))
        assert is_near(colour_at(page, missed), SOIL)
        page.type("5")
        red, green, _ = colour_at(page, missed)
        assert red > 2 * green
        page.click("#back")
        page.wait_for_selector("#large:not([open])")
