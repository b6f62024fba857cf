"""What a batch writes may be passed on, so it does not tell where the user's files lie."""

import multiprocessing

import numpy as np
import pytest
from batch_tools import batch, draw, table
from PIL import Image

from acsfcm.batch import tasks

PRIVATE = "Ann's secret (study)"


@pytest.fixture
def root(tmp_path):
    """Two images, of which `given.png` fits only the first."""
    root = tmp_path / PRIVATE
    draw(root / "in/a.png")
    draw(root / "in/plot/b.png", size=(30, 64))
    Image.fromarray(np.uint8(255) * (np.mgrid[:48, :64][1] < 20)).save(root / "given.png")
    return root


def errors(output):
    for path in output.rglob("*"):
        assert path.is_dir() or b"secret" not in path.read_bytes(), path
    return {row["image"]: row["error"] for row in table(output) if row["error"]}


@pytest.mark.parametrize("options", [["-k", 2, "--mask"], ["--no-deep", "--trimap"]])
def test_a_file_that_does_not_fit_is_named_without_its_folder(root, options):
    batch(root / "in", root / "out", *options, root / "given.png", status=1)
    assert "given.png" in errors(root / "out")["plot/b.png"]


def test_unreadable_images_truths_and_corrections_and_taken_names(root):
    draw(root / "in/c.png"), draw(root / "in/d.png")
    for name in ("in/e.png", "truth/a.png", "fixes/c.json", "out/d_mask.png"):
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text("damaged")
    (root / "given.png").rename(root / "truth/b.png")
    options = ["-k", 2, "--truth", root / "truth", "--corrections", root / "fixes"]
    batch(root / "in", root / "out", *options, status=1)
    found = errors(root / "out")
    assert {"a.png", "c.png", "d.png", "e.png"} <= found.keys()
    assert "c.json" in found["c.png"] and "d_mask.png" in found["d.png"]


@pytest.mark.skipif(multiprocessing.get_start_method() != "fork", reason="the workers must inherit the fault")
def test_an_unexpected_error_behind_a_link(root, tmp_path, monkeypatch):
    def fail(task, allowance):
        raise OSError(5, "Input/output error, and / or worse", str(task.job.image.resolve()))

    monkeypatch.setattr(tasks, "_segment", fail)
    (tmp_path / "link").symlink_to(root / "in")
    batch(tmp_path / "link", tmp_path / "out", "-k", 2, status=1)
    assert errors(tmp_path / "out")["a.png"].endswith('Input/output error, and / or worse: "a.png"')
