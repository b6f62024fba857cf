"""The editor's speed, measured in Chromium: python benchmarks/editor.py DATA

A time runs from the release of the mouse button to the end of the frame that shows the result.
It needs Playwright and Chromium, and Linux for the memory.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from photos import enlarged
from PIL import Image
from playwright.sync_api import sync_playwright
from timing import print_table

FOLDER_SIZE, VISITED = 10_000, 12
MILLISECONDS_BETWEEN = 600  # a quick user's pace, so the work that follows an answer can delay the next
# The page says that it is busy from the mark until it has drawn that mark's result.
STOPWATCH = """() => {
  const picture = document.getElementById("picture");
  window.stopwatch = new Promise((done) => addEventListener("pointerup", ({ timeStamp }) => {
    const observer = new MutationObserver(() => {
      if (picture.ariaBusy !== "false") return;
      observer.disconnect();
      setTimeout(() => done(performance.now() - timeStamp));
    });
    observer.observe(picture, { attributeFilter: ["aria-busy"] });
  }, { once: true }));
}"""


@contextmanager
def editing(browser, source, output, mode):
    """The page with its first result drawn, the server, and the seconds that this took."""
    command = [sys.executable, "-m", "acsfcm", "edit", source, "-o", output, "--no-browser", "--port", "0"]
    with browser.new_context(viewport={"width": 1440, "height": 900}) as context:
        page, started = context.new_page(), time.perf_counter()
        page.set_default_timeout(300_000)
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
        ) as server:
            try:
                page.goto(f"{server.stdout.readline().strip()}#mode={mode}")
                page.wait_for_selector("#picture[aria-busy=false]")
                yield page, server, time.perf_counter() - started
            finally:
                server.kill()


def mark(page, keys, *points):
    """Milliseconds for a click or a stroke. Points are shares of the viewer's width and height."""
    page.keyboard.type(keys)
    box = page.locator("#picture").bounding_box()
    first, *others = [(box["x"] + x * box["width"], box["y"] + y * box["height"]) for x, y in points]
    page.mouse.move(*first)
    page.mouse.down()
    for point in others:
        page.mouse.move(*point, steps=6)
    page.evaluate(STOPWATCH)
    page.mouse.up()
    milliseconds = page.evaluate("stopwatch")
    assert not page.is_visible("#message.bad"), page.text_content("#message")
    page.wait_for_timeout(MILLISECONDS_BETWEEN)
    return milliseconds


def on_subject(turn):
    """Keys and a stroke: by turns down the middle of the photo, and down its left side."""
    x, y = (0.12, 0.5)[turn % 2 == 0] + 0.004 * turn, 0.4 + 0.03 * turn
    return "12"[turn % 2], (x, y), (x + 0.02, y + 0.02)


def actions(count):
    strokes = [on_subject(turn) for turn in range(count)]
    return {
        "subject": {
            "Subject: a click": [("a" + key, start) for key, start, _ in strokes],
            "Subject: a stroke": [("b" + key, *line) for key, *line in strokes],
            "Subject: an override": [("o" + key, *line) for key, *line in strokes[: count // 2]],
        },
        "classes": {"Classes: a stroke": [("b" + key, *line) for key, *line in strokes]},
        "regions": {"Regions: an override": [("o", *line) for _, *line in strokes[: count // 2]]},
    }


def peak_megabytes(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return round(int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6)


def time_marks(browser, photo, scratch, count):
    rows = []
    for mode, series in actions(count).items():
        with editing(browser, photo, scratch / mode, mode) as (page, server, seconds):
            if mode == "classes":  # one class alone gives no result to wait for
                mark(page, "2", (0.9, 0.2), (0.88, 0.3))
            for title, marks in series.items():
                times = [mark(page, *each) for each in marks]
                figures = [f"{figure:.0f}" for figure in (statistics.median(times), max(times))]
                rows.append([title, *figures, f"{seconds:.1f}", peak_megabytes(server)])
    print_table(["12 MP photo", "Median, ms", "Slowest, ms", "Command to first result, s", "Peak MB"], rows)


def time_folder(browser, photo, scratch):
    rows = []
    for size in (VISITED, FOLDER_SIZE):
        (folder := scratch / f"folder-{size}").mkdir()
        for number in range(size):
            os.link(photo, folder / f"{number:05}.jpg")
        with editing(browser, folder, scratch / "folders", "regions") as (page, server, seconds):
            for _ in range(VISITED - 1):
                page.keyboard.press("ArrowRight")
                page.wait_for_selector("#picture[aria-busy=false]")
            rows.append([f"{size:,}", f"{seconds:.1f}", peak_megabytes(server)])
    print_table(["12 MP photos in the folder", "Command to first result, s", f"Peak MB over {VISITED}"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--marks", type=int, default=10, help="Marks of each kind.")
    parser.add_argument("--folder", action="store_true", help="Time the opening of a large folder instead.")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as driver:
        photo = Path(scratch) / "photo.jpg"
        small = np.array(Image.open(arguments.data / "cutouts/animal-3.jpg"))
        Image.fromarray(enlarged(small, 12)).save(photo, quality=92)
        flags = ["--disable-quic", "--disable-background-networking", "--disable-component-update"]
        with driver.chromium.launch(executable_path=shutil.which("chromium"), args=flags) as browser:
            if arguments.folder:
                time_folder(browser, photo, Path(scratch))
            else:
                time_marks(browser, photo, Path(scratch), arguments.marks)


if __name__ == "__main__":
    main()
