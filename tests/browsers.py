"""Real browsers, for the tests of the report and the editor."""

import base64
import io
import itertools
import json
import shutil
import subprocess
from contextlib import contextmanager

import numpy as np
import pytest
from PIL import Image

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
FIREFOX = shutil.which("firefox") or shutil.which("firefox-esr")
PHONE = {"viewport": {"width": 390, "height": 780}, "has_touch": True, "is_mobile": True}
_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@contextmanager
def chromium():
    playwright = pytest.importorskip("playwright.sync_api")
    if not CHROMIUM:
        pytest.skip("needs Chromium")
    playwright.expect.set_options(timeout=60_000)
    with (
        playwright.sync_playwright() as driver,
        driver.chromium.launch(executable_path=CHROMIUM, args=_FLAGS) as browser,
    ):
        yield browser


@contextmanager
def tab(browser, address, **device):
    """A page that must raise no error, and fetch nothing from another machine."""
    with browser.new_context(**{"viewport": {"width": 1280, "height": 800}} | device) as context:
        page, errors, fetched = context.new_page(), [], []
        page.set_default_timeout(45_000)
        page.on("pageerror", errors.append)
        page.on("request", lambda request: fetched.append(request.url))
        page.goto(address)
        yield page
        assert errors == []
        assert [
            url for url in fetched if not url.startswith(("file:", "data:", "blob:", "http://127.0.0.1:"))
        ] == []


def touch(page, *paths):
    """Move a finger along each path of screen points, all at once."""
    session = page.context.new_cdp_session(page)
    for index, points in enumerate(zip(*paths, strict=True)):
        fingers = [{"x": x, "y": y, "id": number} for number, (x, y) in enumerate(points)]
        session.send(
            "Input.dispatchTouchEvent",
            {"type": "touchMove" if index else "touchStart", "touchPoints": fingers},
        )
    session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})


class Firefox:
    """Driven by WebDriver BiDi itself, since Playwright needs a Firefox of its own making."""

    def __init__(self, socket):
        self._socket, self._ids = socket, itertools.count(1)
        self._call("session.new", capabilities={})
        self._context = self._call("browsingContext.create", type="tab")["context"]
        self._call(
            "browsingContext.setViewport", context=self._context, viewport={"width": 1280, "height": 800}
        )

    def _call(self, method, **params):
        number = next(self._ids)
        self._socket.send(json.dumps({"id": number, "method": method, "params": params}))
        while (reply := json.loads(self._socket.recv(180))).get("id") != number:
            pass
        assert reply["type"] == "success", reply
        return reply["result"]

    def goto(self, address):
        self._call("browsingContext.navigate", context=self._context, url=address, wait="complete")

    def evaluate(self, expression):
        wrapped = f"Promise.resolve({expression}).then((value) => JSON.stringify(value ?? null))"
        reply = self._call(
            "script.evaluate", expression=wrapped, target={"context": self._context}, awaitPromise=True
        )
        assert reply["type"] == "success", reply
        return json.loads(reply["result"]["value"])

    def wait_for_selector(self, selector, **_):
        found = f"document.querySelector({json.dumps(selector)})"
        self.evaluate(
            f"new Promise(function look(done) {{ {found} ? done() : setTimeout(look, 20, done); }})"
        )

    def _act(self, kind, actions):
        self._call(
            "input.performActions",
            context=self._context,
            actions=[{"type": kind, "id": kind, "actions": actions}],
        )

    def drag(self, *points):
        first, *others = ({"type": "pointerMove", "x": round(x), "y": round(y)} for x, y in points)
        self._act(
            "pointer",
            [first, {"type": "pointerDown", "button": 0}, *others, {"type": "pointerUp", "button": 0}],
        )

    def click(self, selector):
        found = f"document.querySelector({json.dumps(selector)})"
        box = self.evaluate(f"({found}.scrollIntoView({{block: 'center'}}), {found}.getBoundingClientRect())")
        self.drag((box["x"] + box["width"] / 2, box["y"] + box["height"] / 2))

    def type(self, text):
        self._act("key", [{"type": kind, "value": key} for key in text for kind in ("keyDown", "keyUp")])

    def screenshot(self):
        return base64.b64decode(
            self._call("browsingContext.captureScreenshot", context=self._context)["data"]
        )


@contextmanager
def firefox(profile):
    client = pytest.importorskip("websockets.sync.client")
    if not FIREFOX:
        pytest.skip("needs Firefox")
    profile.mkdir()
    command = [FIREFOX, "--headless", "--no-remote", "--profile", profile, "--remote-debugging-port", "0"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        try:
            address = next(line for line in process.stderr if "BiDi listening" in line).split()[-1]
            with client.connect(f"{address}/session", max_size=None, proxy=None, open_timeout=60) as socket:
                yield Firefox(socket)
        finally:
            process.terminate()


def colour_at(page, point):
    """What the screen shows there, once what is due has been drawn."""
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
    with Image.open(io.BytesIO(page.screenshot())) as screen:
        return np.array(screen.convert("RGB").getpixel(tuple(map(round, point))), int)


def on_screen(page, size, *points):
    """Where the centres of these pixels are, while a picture of this width and height is fitted."""
    box = page.evaluate("document.querySelector('#picture').getBoundingClientRect()")
    scale = min((box["width"] - 32) / size[0], (box["height"] - 32) / size[1])
    middle = np.array([box["x"] + box["width"] / 2, box["y"] + box["height"] / 2])
    return (middle + (np.array(points) + 0.5 - np.array(size) / 2) * scale).tolist()
