"""Take the README's picture of the editor, with Playwright and Chromium. Run it from the repository."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

PHOTOS = [Path("sample_images", name) for name in ("astronaut.png", "chelsea.png", "coffee.png")]
TARGET = Path("outputs/gallery/editor.jpg")
CLICKS = [(400, 420, "left"), (445, 110, "left"), (690, 480, "right")]  # on the page

with tempfile.TemporaryDirectory() as folder, sync_playwright() as driver:
    Path(folder, "photos").mkdir()
    for photo in PHOTOS:
        shutil.copy(photo, Path(folder, "photos"))
    command = [sys.executable, "-m", "acsfcm", "edit", "photos", "--no-browser", "--port", "0"]
    with (
        driver.chromium.launch(executable_path=shutil.which("chromium")) as browser,
        subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as server,
    ):
        try:
            page = browser.new_page(viewport={"width": 1180, "height": 700}, device_scale_factor=1.5)
            page.goto(server.stdout.readline().strip())
            for x, y, button in CLICKS:
                page.wait_for_selector("#picture[aria-busy=false]", timeout=300_000)
                page.mouse.click(x, y, button=button)
            page.wait_for_selector("#strip:not(:has([aria-busy=true])) img", timeout=300_000)
            page.screenshot(path=TARGET, quality=88)
        finally:
            server.terminate()
