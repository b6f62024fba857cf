"""The editor's server: whom it lets in, what it serves, and what it keeps."""

import base64
import io
import json
import os
import shlex
import signal
import time
import zlib

import httpx
import numpy as np
import pytest
import rasterio
from click.testing import CliRunner
from editing import IN_BALL, IN_GRASS, IN_SKY, SIZE, draw_scene, editor, read
from PIL import Image

from acsfcm.cli import cli
from acsfcm.core.errors import AcsfcmError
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


def save(client, image, marks, revision, base=0, writer="one"):
    body = {"marks": marks, "revision": revision, "base": base, "writer": writer}
    return client.put("marks/classes", params={"image": image}, json=body)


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
    assert client.get("photo", params={"image": "a.png", "step": 2}).status_code == 200
    for name in ("../private.png", str(root / "private.png"), ".hidden.png"):
        assert client.get("photo", params={"image": name, "step": 1}).status_code == 404
        assert save(client, name, [STROKE], 1).status_code == 404
    for path in ("page/%2e%2e/server.py", "web/%2e%2e/pictures.py", "marked/%2e%2e"):
        assert client.get(path).status_code == 404


def test_what_lies_under_transparency_is_not_served(client):
    for step in (1, 2, 3):
        one, other = (
            client.get("photo", params={"image": f"erased-{hidden}.png", "step": step}) for hidden in (0, 255)
        )
        assert Image.open(io.BytesIO(one.content)).width == 60 // step
        assert one.content == other.content


def test_an_older_save_or_another_tab_replaces_nothing(client, root):
    assert save(client, "a.png", [STROKE, STROKE], 2).status_code == 200
    assert save(client, "a.png", [], 1).status_code == 200
    assert save(client, "a.png", [], 1, writer="two").status_code == 409
    assert save(client, "a.png", [{"do": "stroke"}], 3).is_error
    assert client.get("image", params={"image": "a.png"}).json()["marks"]["classes"]["marks"] == [
        STROKE,
        STROKE,
    ]
    examples = root / "out/marks/photos/examples/a.png"
    assert read(examples).shape == SIZE[::-1]
    assert np.unique(read(examples)).tolist() == [0, 2]
    assert save(client, "a.png", [], 3, base=2, writer="two").status_code == 200
    assert not examples.exists()


def test_marks_that_were_changed_in_another_program_stay(client, root):
    save(client, "b.png", [STROKE], 1)
    examples = root / "out/marks/photos/examples/b.png"
    Image.new("L", SIZE, 1).save(examples)
    for marks in ([STROKE, STROKE], []):
        assert "has been edited" in save(client, "b.png", marks, 2).text
        assert (read(examples) == 1).all()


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
    body = {"marks": marks, "writer": "one", "base": 0, "revision": 1, "deep": False}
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
    assert (len(project.images), project.marked("classes")) == (10_000, {})
    assert not (tmp_path / "out").exists()


def test_marks_move_with_their_images_but_are_not_shared_with_namesakes(tmp_path):
    may, june = (draw_scene(tmp_path / month / "field/a.png").parent for month in ("may", "june"))
    project = Project(may, tmp_path / "out", {})
    project.save_settings({"classes": [{"number": 1, "name": "wheat"}]})
    with pytest.raises(AcsfcmError, match="holds the marks of"):
        Project(june, tmp_path / "out", {})
    may.parent.rename(tmp_path / "moved")
    assert Project(tmp_path / "moved/field", tmp_path / "out", {}).class_names == {1: "wheat"}


def test_marks_hold_no_absolute_path_and_those_of_0_2_0_still_open(tmp_path):
    may, june = (draw_scene(tmp_path / month / "field/a.png").parent for month in ("may", "june"))
    project = Project(may, tmp_path / "out", {})
    project.save_settings({"classes": [{"number": 1, "name": "wheat"}]})
    path = project.folder / "editor.json"
    stored = json.loads(path.read_text())
    assert stored["source"] == "../../../may/field"

    path.write_text(json.dumps(stored | {"source": str(may)}))
    assert Project(may, tmp_path / "out", {}).class_names == {1: "wheat"}
    with pytest.raises(AcsfcmError, match="holds the marks of"):
        Project(june, tmp_path / "out", {})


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
