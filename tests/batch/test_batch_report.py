"""The report in a real browser. A script added to a copy of the page acts as the user."""

import html
import json
import os
import re
import shutil
import subprocess
from contextlib import closing
from urllib.parse import unquote

import pytest
from batch_tools import batch, draw, leaf_mask
from PIL import Image

from acsfcm.batch.ledger import Ledger
from acsfcm.batch.outcome import Outcome, Request
from acsfcm.batch.report import write_report
from acsfcm.settings import Settings

BROWSER = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
pytestmark = pytest.mark.skipif(not BROWSER or os.name != "posix", reason="needs Chromium")
MARKUP = "<img src=x onerror=document.title=1> #?%&.png"
_FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --window-size=1400,1200 --virtual-time-budget=5000 --dump-dom"
)
_USER = """<script>
const all = (selector) => [...document.querySelectorAll(selector)];
const texts = (selector) => all(selector).map((element) => element.textContent);
const set = (selector, value) => {
  const [element] = all(selector);
  element.value = value;
  for (const kind of ["input", "change"]) element.dispatchEvent(new Event(kind));
};
// The browser's virtual clock waits for fetches, but not for the frames that lazy loading and decoding need.
const fetched = (picture) => new Promise((done) => {
  picture.onload = picture.onerror = done;
  picture.loading = "eager";
  if (picture.complete) done();
});
addEventListener("load", async () => {
  const seen = {};
  STEPS
  document.body.append(Object.assign(document.createElement("output"), {textContent: JSON.stringify(seen)}));
});
</script>"""


def browse(output, steps):
    page = output / "used.html"
    page.write_text((output / "report.html").read_text("utf-8") + _USER.replace("STEPS", steps), "utf-8")
    flags = [
        *_FLAGS.split(),
        f"--user-data-dir={output / '.profile'}",
        f"--screenshot={output / '.seen.png'}",
    ]
    flags += ["--no-sandbox"] * (os.geteuid() == 0)
    run = subprocess.run([BROWSER, *flags, page.as_uri()], capture_output=True, text=True, timeout=120)
    found = re.search("<output>(.*)</output>", run.stdout)
    assert found, run.stderr
    return json.loads(html.unescape(found[1]))


def test_pictures_slider_sorting_failures_and_names(tmp_path):
    photos, truth, out = tmp_path / "<b>photos", tmp_path / "truth", tmp_path / "out"
    truth.mkdir()
    for name, width in {"2.png": 10, "10.png": 30, MARKUP: 21}.items():
        draw(photos / name, width)
        Image.fromarray(leaf_mask(21).astype("uint8")).save(truth / name)
    (photos / "<i>broken.png").touch()
    batch(photos, out, "-k", 2, "--shared", status=1)
    model = json.loads((out / "model.json").read_text())
    model["classes"][1]["name"] = "</script><b>leaf"
    (out / "model.json").write_text(json.dumps(model))
    document = batch(photos, out, "--model", out / "model.json", "--truth", truth, status=1)
    seen = browse(
        out,
        """
        await Promise.all(all("article img").map(fetched));
        seen.widths = all("article img").map((picture) => picture.naturalWidth);
        seen.links = all("article a").map((link) => link.getAttribute("href"));
        for (const key of ["name", "uncertainty", "mean_iou", "2"]) {
          set("#sort", key);
          seen[key] = texts("article h3");
        }
        set("article input", 20);
        seen.clip = getComputedStyle(all(".overlay")[0]).clipPath;
        seen.texts = texts("h1, #failures th, .legend li");
        seen.chart = [...all("canvas")[0].getContext("2d").getImageData(5, 5, 1, 1).data];
        seen.fetched = performance.getEntriesByType("resource").filter((file) => /^http/.test(file.name));
        """,
    )
    assert seen["widths"] == [64] * 6
    assert all((out / unquote(link)).is_file() for link in seen["links"])
    assert seen["name"] == [MARKUP, "2.png", "10.png"]
    assert seen["mean_iou"] == ["2.png", "10.png", MARKUP]
    assert seen["2"] == ["10.png", MARKUP, "2.png"]
    doubts = {image["name"]: image.get("uncertainty") for image in document["images"]}
    assert seen["uncertainty"] == sorted(seen["name"], key=lambda name: -doubts[name])
    assert "20%" in seen["clip"]
    assert seen["texts"] == ["<b>photos", "<i>broken.png", "Label 1 68.2%", "</script><b>leaf 31.8%"]
    assert seen["chart"] == [0xF2, 0x8E, 0x1C, 255]
    assert seen["fetched"] == []


def test_five_thousand_images_are_drawn_a_page_at_a_time(tmp_path):
    photos, out = draw(tmp_path / "photos/a.png").parent, tmp_path / "out"
    [row] = batch(photos, out, "-k", 2)["images"]
    with closing(Ledger(5000)) as rows:
        outcome = Outcome(rows)
        for number in range(5000):
            outcome.add(number, row | {"name": f"{number}.png", "uncertainty": number % 4321 / 10_000})
        write_report(Request(photos, out, Settings(classes=2), ("mask",)), outcome, out / "report.html")
    seen = browse(
        out,
        """
        seen.cards = all("article").length;
        all("#next")[0].click();
        seen.second = texts("article h3")[0];
        set("#search", "4999");
        seen.found = texts("article h3");
        set("#search", "");
        set("#sort", "uncertainty");
        seen.worst = texts("article h3")[0];
        """,
    )
    assert seen == {"cards": 60, "second": "60.png", "found": ["4999.png"], "worst": "4320.png"}
