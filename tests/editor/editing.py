"""An editor started as a user starts it, and a user's hand on its page."""

import shlex
import subprocess
import sys
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from click.testing import CliRunner
from PIL import Image

from acsfcm.cli import cli


class Editor(NamedTuple):
    address: str
    process: subprocess.Popen


@contextmanager
def editor(source, output, *options, port=0):
    command = [sys.executable, "-m", "acsfcm", "edit", source, "-o", output, "--no-browser", "--port", port, *options]
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True) as process:
        try:
            address = process.stdout.readline().strip()
            assert address.startswith("http://127.0.0.1:")
            yield Editor(address, process)
        finally:
            process.kill()


def settle(page):
    """Wait until the present marks are saved, and their result is drawn."""
    page.wait_for_selector("#picture[aria-busy=false]")
    page.wait_for_selector("#saved:text-is('Saved')", state="attached")


def on_screen(page, *points):
    """Where the centres of these pixels are, while the picture is fitted."""
    box = page.locator("#picture").bounding_box()
    width, height = page.evaluate("import('./page/state.js').then(({state}) => [state.image.width, state.image.height])")
    scale = min((box["width"] - 32) / width, (box["height"] - 32) / height)
    middle = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    return [(middle[0] + (x + 0.5 - width / 2) * scale, middle[1] + (y + 0.5 - height / 2) * scale) for x, y in points]


def drag(page, *points, button="left"):
    """With one point, a click."""
    first, *others = on_screen(page, *points)
    page.mouse.move(*first)
    page.mouse.down(button=button)
    for point in others:
        page.mouse.move(*point, steps=4)
    page.mouse.up(button=button)
