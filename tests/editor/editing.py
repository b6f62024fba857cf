"""An editor started as a user starts it, and a user's hand on its page."""

import json
import shlex
import subprocess
import sys
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from browsers import on_screen
from click.testing import CliRunner
from PIL import Image

from acsfcm.cli import cli

SIZE = (300, 200)
SKY, GRASS, BALL, BRICK = (120, 170, 235), (60, 140, 60), (225, 40, 40), (240, 220, 90)
IN_SKY, IN_GRASS, IN_BALL, IN_BRICK = (30, 25), (30, 175), (120, 100), (240, 100)
_EXACT_PLANE = """async (name) => {
  const { state } = await import("./page/state.js");
  while (state.answer.isRough) await new Promise(requestAnimationFrame);
  return [state.answer.planes[name].width, state.answer.planes[name].values.join()];
}"""


def draw_scene(path, scale=1, seed=0):
    """A ball and a brick, on grass under a sky."""
    rows, columns = np.mgrid[: SIZE[1] * scale, : SIZE[0] * scale] / scale
    pixels = np.where((rows < 100)[..., None], SKY, GRASS)
    pixels[np.hypot(columns - 120, rows - 100) < 50] = BALL
    pixels[(abs(columns - 240) < 25) & (abs(rows - 100) < 35)] = BRICK
    pixels += np.random.default_rng(seed).integers(-4, 5, pixels.shape)
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels.astype(np.uint8)).save(path, "PNG", compress_level=1)
    return path


class Editor(NamedTuple):
    address: str
    process: subprocess.Popen

    @property
    def port(self):
        return int(self.address.split("/")[2].split(":")[1])


@contextmanager
def editor(source, output, *options, port=0, env=None):
    arguments = ["edit", source, "-o", output, "--no-browser", "--port", port, *options]
    command = [sys.executable, "-m", "acsfcm", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=env) as process:
        try:
            address = process.stdout.readline().strip()
            assert address.startswith("http://127.0.0.1:")
            yield Editor(address, process)
        finally:
            process.kill()


def settle(page):
    """Wait until the present marks are saved, and their result is drawn."""
    page.wait_for_selector("body:has(#picture[aria-busy=false]) #saved[data-state=saved]", state="attached")


def drag(page, *points, button="left", size=SIZE):
    """Through these pixels of the picture. With one point, it is a click."""
    first, *others = on_screen(page, size, *points)
    page.mouse.move(*first)
    page.mouse.down(button=button)
    for point in others:
        page.mouse.move(*point, steps=4)
    page.mouse.up(button=button)


def shown_plane(page, name):
    """The exact answer that the page holds, as an array."""
    width, values = page.evaluate(_EXACT_PLANE, name)
    return np.array(values.split(","), int).reshape(-1, width)


def same_partition(one, other):
    pairs = np.unique([one.ravel(), other.ravel()], axis=1).shape[1]
    return pairs == len(np.unique(one)) == len(np.unique(other))


def run_shown_command(page):
    page.wait_for_selector("#command[aria-busy=false]")
    program, *arguments = shlex.split(page.text_content("#command"))
    result = CliRunner().invoke(cli, arguments, catch_exceptions=False)
    assert (program, result.exit_code) == ("acsfcm", 0), result.output
    return arguments


def corrections_json(steps, shape):
    """A file of corrections, as 0.2.0 saved them."""
    header = {"format": "acsfcm-corrections", "version": 1, "width": shape[1], "height": shape[0]}
    return json.dumps(header | {"steps": steps})


def read(path):
    with Image.open(path) as image:
        return np.array(image)


def at(plane, point):
    return plane[point[1], point[0]]
