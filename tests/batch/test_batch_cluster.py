import json
import os
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
from batch_tools import batch, draw_many, invoke, leaf_mask, results, start, wait_for_masks, wait_until
from PIL import Image

distributed = pytest.importorskip("distributed")


class LoopbackCluster:
    def __init__(self, folder, stack):
        self._folder, self._stack = folder, stack
        file = folder / "scheduler.json"
        self.scheduler = self._dask("scheduler", "--port", "0", "--scheduler-file", file)
        self.address = json.loads(wait_until(lambda: file.exists() and file.read_text()))["address"]
        self._client = stack.enter_context(distributed.Client(self.address, set_as_default=False))

    def _dask(self, *arguments, **environment):
        local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        process = subprocess.Popen(
            [sys.executable, "-m", "dask", *arguments, *local],
            cwd=self._folder,
            env=os.environ | {"DASK_TEMPORARY_DIRECTORY": str(self._folder)} | environment,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        self._stack.callback(process.wait)
        self._stack.callback(process.kill)
        return process

    def add_workers(self, count, **environment):
        before = len(self._client.nthreads())
        arguments = "worker", self.address, "--nthreads", "1", "--no-nanny"
        workers = [self._dask(*arguments, **environment) for _ in range(count)]
        wait_until(lambda: len(self._client.nthreads()) == before + count)
        return workers

    def stop(self, worker):
        before = len(self._client.nthreads())
        worker.kill()
        wait_until(lambda: len(self._client.nthreads()) < before)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with ExitStack() as stack:
        cluster = LoopbackCluster(tmp_path_factory.mktemp("cluster"), stack)
        cluster.add_workers(1)
        yield cluster


def test_a_cluster_gives_the_local_results_and_resumes(cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    photos = draw_many(Path("photos"), 6)
    (photos / "broken.png").touch()
    options = "-k", 3, "--shared"
    batch(photos, "local", *options, status=1)
    batch(photos, "out", *options, "--scheduler", cluster.address, status=1)
    assert results(Path("out")) == results(Path("local"))
    assert Path("out/report.html").read_bytes() == Path("local/report.html").read_bytes()
    assert batch(photos, "local", *options, "--scheduler", cluster.address, status=1)["resumed"] == 6


def test_a_killed_worker_loses_nothing(cluster, tmp_path):
    photos = draw_many(tmp_path / "photos", 150, size=(120, 160))
    [doomed] = cluster.add_workers(1)
    run = start(photos, tmp_path / "out", "-k", 3, "--scheduler", cluster.address)
    wait_for_masks(tmp_path / "out")
    cluster.stop(doomed)
    _, errors = run.communicate(timeout=120)
    assert run.returncode == 0, errors
    batch(photos, tmp_path / "local", "-k", 3)
    assert results(tmp_path / "out") == results(tmp_path / "local")
    assert not list(tmp_path.rglob("*.acsfcm-partial"))


def refusal(folder, output, address):
    result = invoke("batch", folder, "-o", output, "-k", 2, "--scheduler", address)
    assert result.exit_code == 1
    return result.stderr


def test_a_worker_without_the_package_is_named(cluster, tmp_path):
    (tmp_path / "acsfcm.py").write_text("raise ModuleNotFoundError(\"No module named 'acsfcm'\")")
    [worker] = cluster.add_workers(1, PYTHONPATH=str(tmp_path))
    try:
        message = refusal(draw_many(tmp_path / "photos", 1), tmp_path / "out", cluster.address)
    finally:
        cluster.stop(worker)
    assert "worker tcp://127.0.0.1" in message
    assert "cannot import acsfcm" in message


@pytest.mark.skipif(not Path("/proc/self/cwd").exists(), reason="needs a path that differs by process")
@pytest.mark.parametrize("private", ["photos", "out"])
def test_a_worker_that_cannot_see_the_files_is_named(cluster, tmp_path, monkeypatch, private):
    monkeypatch.chdir(tmp_path)
    draw_many(tmp_path / "photos", 1)
    paths = {name: tmp_path / name for name in ("photos", "out")} | {private: f"/proc/self/cwd/{private}"}
    assert f"cannot see {paths[private]}" in refusal(*paths.values(), cluster.address)


def test_an_unreachable_scheduler(tmp_path, monkeypatch):
    monkeypatch.setattr("acsfcm.batch.cluster._SECONDS_TO_CONNECT", 0.3)
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{held.getsockname()[1]}"
        message = refusal(draw_many(tmp_path / "photos", 1), tmp_path / "out", address)
    assert f"Cannot reach a Dask scheduler at {address}" in message


def test_a_scheduler_that_has_no_workers_or_dies(tmp_path, monkeypatch):
    monkeypatch.setattr("acsfcm.batch.cluster._SECONDS_FOR_FIRST_WORKER", 0)
    photos = draw_many(tmp_path / "photos", 150)
    with ExitStack() as stack:
        cluster = LoopbackCluster(tmp_path, stack)
        assert "no workers" in refusal(photos, tmp_path / "out", cluster.address)
        cluster.add_workers(1)
        run = start(photos, tmp_path / "out", "-k", 3, "--scheduler", cluster.address)
        wait_for_masks(tmp_path / "out", 1)
        cluster.scheduler.kill()
        _, errors = run.communicate(timeout=120)
    assert run.returncode == 1
    assert "Run the same command" in errors
    assert "Traceback" not in errors


def test_examples_objects_exports_and_edits_work_on_a_cluster(cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    photos = draw_many(Path("photos"), 4)
    Path("marks").mkdir()
    Image.fromarray(leaf_mask(8) + np.uint8(1)).save("marks/000.png")
    options = "--examples", "marks", "--objects", 2, "--save", "mask,coco"
    for output, place in (("local", ()), ("out", ("--scheduler", cluster.address))):
        batch(photos, output, *options, *place)
        Image.fromarray(leaf_mask(30) + np.uint8(1)).save(f"{output}/plot-1/001_mask.png")
        assert batch(photos, output, *options, *place)["edited"] == 1
    assert results(Path("out")) == results(Path("local"))
    assert Path("out/coco.json").read_bytes() == Path("local/coco.json").read_bytes()
