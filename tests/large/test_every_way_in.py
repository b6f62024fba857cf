"""Memory, a streamed TIFF, a Dask array, a shared folder and the editor give one result."""

import base64
import json
import zlib

import numpy as np
import pytest
import tifffile
from click.testing import CliRunner
from large_samples import COLOURS
from PIL import Image, ImageDraw

import acsfcm
from acsfcm.cli import cli
from acsfcm.editor.project import Project
from acsfcm.editor.session import Call, Session
from acsfcm.io import tiles
from acsfcm.jobs import inputs

OPTIONS = {
    "smooth": "auto",
    "texture": 0.5,
    "spatial": 0.3,
    "shading": True,
    "distance": "adaptive",
    "m": 1.6,
}


def draw_case(seed):
    """Discs of two colours on a third, as a noisy and perhaps shaded photo, or as flat artwork."""
    rng = np.random.default_rng(seed)
    width, height = rng.integers(150, 260, 2).tolist()
    colours = [tuple(colour) for colour in rng.permutation(COLOURS).tolist()]
    canvas = Image.new("RGB", (3 * width, 3 * height), colours[0])
    for number in range(24):
        centre = 3 * rng.random(2) * (width, height)
        ImageDraw.Draw(canvas).circle(centre.tolist(), int(rng.integers(20, 40)), colours[1 + number % 2])
    pixels = np.array(canvas.reduce(3))
    if seed % 4 == 0:
        return pixels, {"classes": "auto"}
    options = {name: value for name, value in OPTIONS.items() if rng.random() < 0.35}
    light = np.linspace(0.55 if "shading" in options else 1, 1, width)[:, None]
    pixels = (pixels * light + rng.normal(0, 6, pixels.shape)).clip(0, 255).astype(np.uint8)
    if seed % 3 == 0:
        pixels = pixels[..., 1].astype(np.uint16) * 16
    return pixels, options | {"classes": [3, "auto"][seed % 2]}


def command(name, path, output, options, *more):
    words = [name, path, "-o", output, "--save", "mask,summary,objects", "--objects", 2, *more]
    for option, value in options.items():
        words += [f"--{option}"] if value is True else ["-m" if option == "m" else f"--{option}", value]
    done = CliRunner().invoke(cli, list(map(str, words)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    [mask] = output.glob("a_mask.*")
    return np.array(Image.open(mask)), json.loads((output / "a_summary.json").read_text())


def in_the_editor(path, output, options, shape):
    session = Session(Project(path, output, options))
    [image] = session.project.images.values()
    view = {"left": 0, "top": 0, "right": shape[1], "bottom": shape[0], "step": 1}
    answer = session.answer(
        Call(image, "classes", {}, {"marks": [], "deep": False, "exact": True, "view": view})
    )
    [plane] = answer["planes"].values()
    return np.frombuffer(zlib.decompress(base64.b64decode(plane["data"])), np.uint8).reshape(shape)


@pytest.fixture(params=["one tile", "many tiles"])
def tiling(request, monkeypatch):
    monkeypatch.setattr(tiles, "TILE", 64)
    if request.param == "many tiles":
        monkeypatch.setattr(tiles, "MOST_PIXELS_OF_ONE_TILE", 64 * 64)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.usefixtures("tiling")
def test_every_way_in_gives_the_same_labels_counts_and_notes(seed, tmp_path, monkeypatch):
    pixels, options = draw_case(seed)
    path = tmp_path / "in/a.tif"
    path.parent.mkdir()
    tifffile.imwrite(path, pixels, **[{"tile": (48, 80)}, {"rowsperstrip": 7}][seed % 2])
    expected = acsfcm.segment(path, objects=2, **options)
    counted = expected.summary()["objects"]
    assert expected.count > 1 and counted["count"] > 0

    found = {"shared": command("batch", path.parent, tmp_path / "shared", options, "--shared", "--jobs", 1)}
    assert np.array_equal(in_the_editor(path, tmp_path / "edit", options, pixels.shape[:2]), expected.labels)
    monkeypatch.setattr(inputs, "STREAM_MEGAPIXELS", 0.001)
    found["streamed"] = command("segment", path, tmp_path / "streamed", options)
    for way, (labels, summary) in found.items():
        assert np.array_equal(labels, expected.labels), way
        assert summary["objects"] == counted, way
    assert found["streamed"][1]["notes"] == list(expected.notes)

    da = pytest.importorskip("dask.array")
    lazy = acsfcm.segment(da.from_array(pixels, (70, 90, 3)[: pixels.ndim]), **options)
    assert np.array_equal(lazy.labels.compute(), expected.labels)
    assert lazy.notes == tuple(expected.notes)
