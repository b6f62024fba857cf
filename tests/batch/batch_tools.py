"""Folders of small drawn photos, and the command run as a user runs it."""

import csv
import json
import subprocess
import sys
import time

import numpy as np
from click.testing import CliRunner
from PIL import Image

from acsfcm.cli import cli

COMMAND = [sys.executable, "-m", "acsfcm", "batch"]
SOIL, LEAF = (90, 60, 40), (70, 190, 80)


def leaf_mask(width, size=(48, 64)):
    return np.broadcast_to(np.arange(size[1]) < width, size)


def draw(path, width=20, seed=0, size=(48, 64)):
    """Soil, with `width` columns of leaf at the left."""
    pixels = np.where(leaf_mask(width, size)[..., None], LEAF, SOIL)
    pixels += np.random.default_rng(seed).integers(-6, 7, pixels.shape)
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels.astype(np.uint8)).save(path)
    return path


def draw_many(folder, count, size=(48, 64)):
    for number in range(count):
        draw(folder / f"plot-{number % 2}" / f"{number:03}.png", 8 + number % 40, number, size)
    return folder


def invoke(*arguments):
    return CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)


def batch(folder, output, *options, status=0):
    """The JSON document of a run."""
    result = invoke("batch", folder, "-o", output, "--json", *options)
    assert result.exit_code == status, result.output
    return json.loads(result.stdout)


def start(folder, output, *options, **keywords):
    command = [*COMMAND, *map(str, (folder, "-o", output, *options))]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **keywords)


def redone(document):
    return [image["name"] for image in document["images"] if image.get("resumed") is False]


def table(output):
    with (output / "summary.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def results(output):
    """Everything that must repeat exactly."""
    paths = [*output.rglob("*_mask.*"), *output.glob("summary.csv"), *output.glob("model.json")]
    return {path.relative_to(output): path.read_bytes() for path in paths}


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.01)
    return found


def wait_for_masks(output, count=3):
    wait_until(lambda: len(list(output.glob("*/*_mask.png"))) >= count)
