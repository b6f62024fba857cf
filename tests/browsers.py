"""Real browsers, for the tests of the report and the editor."""

import shutil
from contextlib import contextmanager

import pytest

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
PHONE = {"viewport": {"width": 390, "height": 780}, "has_touch": True, "is_mobile": True}
_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@contextmanager
def chromium():
    playwright = pytest.importorskip("playwright.sync_api")
    if not CHROMIUM:
        pytest.skip("needs Chromium")
    playwright.expect.set_options(timeout=60_000)
    with playwright.sync_playwright() as driver, driver.chromium.launch(executable_path=CHROMIUM, args=_FLAGS) as browser:
        yield browser


@contextmanager
def tab(browser, address, **device):
    """A page that must raise no error, and fetch nothing from another machine."""
    with browser.new_context(**{"viewport": {"width": 1280, "height": 800}} | device) as context:
        page, errors, fetched = context.new_page(), [], []
        page.set_default_timeout(120_000)
        page.on("pageerror", errors.append)
        page.on("request", lambda request: fetched.append(request.url))
        page.goto(address)
        yield page
        assert errors == []
        assert [url for url in fetched if not url.startswith(("file:", "data:", "blob:", "http://127.0.0.1:"))] == []


def touch(page, *paths):
    """Move a finger along each path of screen points, all at once."""
    session = page.context.new_cdp_session(page)
    for index, points in enumerate(zip(*paths, strict=True)):
        fingers = [{"x": x, "y": y, "id": number} for number, (x, y) in enumerate(points)]
        session.send("Input.dispatchTouchEvent", {"type": "touchMove" if index else "touchStart", "touchPoints": fingers})
    session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
