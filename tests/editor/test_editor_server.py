"""The editor's server: whom it lets in, what it serves, and what it keeps."""

import base64
import io
import os
import shlex
import signal
import time
import zipfile
import zlib

import httpx
import numpy as np
import pytest
import rasterio
from click.testing import CliRunner
from editing import IN_BALL, IN_GRASS, IN_SKY, draw_scene, editor, read
from PIL import Image

from acsfcm.cli import cli
from acsfcm.editor.project import Project
from acsfcm.editor.session import Call, Session

STROKE = {"do": "stroke", "label": 2, "radius": 3, "points": [[10, 10], [50, 10]]}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("served")
    for name in ("photos/a.png", "photos/b.png", "photos/c.png", "photos/.hidden.png", "private.png"):
        draw_scene(root / name)
    pixels = np.full((40, 60, 4), 255, np.uint8)
    for hidden in (0, 255):
        pixels[10:31, 11:40] = (hidden, 0, hidden, 0)
        Image.fromarray(pixels).save(root / f"photos/erased-{hidden}.png")
    return root


@pytest.fixture(scope="module")
def running(root):
    with editor(root / "photos", root / "out") as started:
        yield started


@pytest.fixture
def client(running):
    with httpx.Client(base_url=running.address, trust_env=False, timeout=120) as opened:
        yield opened


def save(client, image, marks):
    return client.put("marks/classes", params={"image": image}, json={"marks": marks, "before": []})


def test_only_the_page_at_the_printed_address_is_let_in(client, running):
    origin = f"http://127.0.0.1:{running.port}"
    assert client.get("project", headers={"Origin": origin}).status_code == 200
    assert client.get("project", headers={"Host": f"localhost:{running.port}"}).status_code == 200
    assert "default-src 'self'" in client.get("").headers["Content-Security-Policy"]
    for path in ("/", "/project", "/page/main.js", "/wrong/project", "/%C3%A9/project"):
        assert client.get(origin + path).status_code == 403
    for headers in (
        {"Host": f"other.example:{running.port}"},
        {"Origin": "http://other.example"},
        {"Origin": f"http://127.0.0.1:{running.port + 1}"},
        {"Origin": "null"},
    ):
        assert client.get("project", headers=headers).status_code == 403
        assert client.post("export/regions", headers=headers, json={}).status_code == 403


def test_only_the_images_given_are_served(client, root):
    (root / "out/report_files").mkdir(parents=True, exist_ok=True)
    assert client.get("photo", params={"image": "a.png", "step": 2}).status_code == 200
    for name in ("../private.png", str(root / "private.png"), ".hidden.png"):
        assert client.get("photo", params={"image": name, "step": 1}).status_code == 404
        assert save(client, name, [STROKE]).status_code == 404
    for path in (
        "page/%2e%2e/server.py",
        "web/%2e%2e/pictures.py",
        "marked/%2e%2e",
        "report_files/%2e%2e/%2e%2e/private.png",
    ):
        assert client.get(path).status_code == 404


def test_what_lies_under_transparency_is_not_served(client):
    for step in (1, 2, 3):
        one, other = (
            client.get("photo", params={"image": f"erased-{hidden}.png", "step": step}) for hidden in (0, 255)
        )
        assert Image.open(io.BytesIO(one.content)).width == 60 // step
        assert one.content == other.content


def test_an_export_ends_with_a_download_and_the_report(client):
    assert save(client, "a.png", [{"do": "stroke"}]).is_error
    client.post("export/regions", params={"image": "b.png"}, json={"save": ["mask", "coco"]})
    while (job := client.get("export").json())["isRunning"]:
        time.sleep(0.05)
    assert (job["hasFailed"], job["hasFiles"]) == (False, True)
    assert zipfile.ZipFile(io.BytesIO(client.get("download").content)).namelist() == [
        "b_mask.png",
        "coco.json",
    ]
    assert "b.png" in client.get("report.html").text
    assert "b.png" in client.get("report_files/summary.csv").text


def turned_jpeg(path, pixels):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(pixels)).save(path := path.with_suffix(".jpg"), exif=exif)
    return path


def sixteen_bit_geotiff(path, pixels):
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(2, 0, 500_000, 0, -2, 4_000_000)}
    height, width, _ = pixels.shape
    with rasterio.open(
        path := path.with_suffix(".tif"), "w", "GTiff", width, height, 3, dtype="uint16", **place
    ) as file:
        file.write(np.moveaxis(pixels, 2, 0).astype(np.uint16) * 16)
    return path


@pytest.mark.parametrize("write", [turned_jpeg, sixteen_bit_geotiff])
@pytest.mark.parametrize("mode", ["subject", "classes"])
def test_a_close_view_of_a_large_picture_is_what_the_command_gives(tmp_path, mode, write):
    scale = 6
    photo = write(tmp_path / "-photo", read(draw_scene(tmp_path / "scene.png", scale)))
    session = Session(Project(photo, tmp_path / "out", {"deep": False}))
    [image] = session.project.images.values()
    marks = [
        {"do": kind, "label": label, "radius": 20, "points": (scale * np.array(points)).tolist()}
        for kind, label, points in (
            ("stroke", 1, [IN_BALL]),
            ("stroke", 2, [IN_SKY, IN_GRASS]),
            ("paint", 2, [(100, 70)]),
        )
    ]
    view = {"left": 301, "top": 250, "right": 900, "bottom": 700, "step": 1}
    body = {"marks": marks, "before": [], "deep": False}
    session.save_marks(Call(image, mode, {}, body))
    session.answer(Call(image, mode, {}, body))
    [plane] = session.answer(Call(image, mode, {}, body | {"exact": True, "view": view}))["planes"].values()
    shown = np.frombuffer(zlib.decompress(base64.b64decode(plane["data"])), np.uint8).reshape(450, 599)

    output = "alpha" if mode == "subject" else "mask"
    [command] = session.commands(Call(image, mode, {}, {"save": [output]}))
    result = CliRunner().invoke(cli, shlex.split(command)[1:], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    [written] = (tmp_path / "out").glob(f"*_{output}.*")
    assert len(np.unique(shown)) > 1
    assert (read(written)[250:700, 301:900] == shown).all()


def test_an_export_can_be_stopped(client, root):
    assert client.post("export/regions", params={"image": "c.png"}, json={}).json()["isRunning"]
    assert "still running" in client.post("export/regions", json={}).text
    client.delete("export")
    while (job := client.get("export").json())["isRunning"]:
        time.sleep(0.05)
    assert job["hasFailed"]
    assert job["log"][-1].startswith("Stopped")
    assert not (root / "out/c_mask.png").exists()


def test_a_folder_of_ten_thousand_opens_without_reading_an_image(tmp_path):
    (tmp_path / "photos").mkdir()
    for number in range(10_000):
        (tmp_path / f"photos/{number:05}.jpg").touch()
    project = Project(tmp_path / "photos", tmp_path / "out", {})
    assert (len(project.images), project.store.marked("classes")) == (10_000, {})
    assert not (tmp_path / "out").exists()


def test_clear_errors_at_the_start(root, running):
    for arguments, words in (
        ([root / "missing.png"], "no such file"),
        ([root / "photos", "--port", running.port], "Choose another --port"),
    ):
        result = CliRunner().invoke(
            cli, ["edit", *map(str, arguments), "-o", str(root / "other"), "--no-browser"]
        )
        assert (result.exit_code, words in result.output) == (1, True), result.output


@pytest.mark.skipif(os.name != "posix", reason="sends Ctrl-C")
def test_ctrl_c_ends_it_quietly(root):
    with editor(root / "private.png", root / "out") as started:
        assert httpx.get(started.address, trust_env=False, timeout=120).status_code == 200
        started.process.send_signal(signal.SIGINT)
        assert started.process.wait(120) == 0
