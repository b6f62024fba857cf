import os
import shutil
import signal
import subprocess
import sys

import pytest
from batch_tools import COMMAND, batch, draw_many, results, start, wait_for_masks
from PIL import Image

pytestmark = pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")
OPTIONS = "-k", 3, "--jobs", 2
COUNT = 100


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return draw_many(tmp_path_factory.mktemp("photos"), COUNT, size=(120, 160))


@pytest.fixture(scope="module")
def unbroken(photos, tmp_path_factory):
    output = tmp_path_factory.mktemp("unbroken")
    batch(photos, output, *OPTIONS)
    return results(output)


def assert_nothing_is_half_written(output):
    for path in [*output.rglob("*.png"), *output.rglob("*.jpg")]:
        with Image.open(path) as image:
            image.load()


def assert_it_resumes(photos, output, unbroken):
    assert_nothing_is_half_written(output)
    (output / "plot-0/.1-left.acsfcm-partial").write_bytes(b"half")
    assert 0 < batch(photos, output, *OPTIONS)["resumed"] < COUNT
    assert results(output) == unbroken
    assert not list(output.rglob("*.acsfcm-partial"))


def test_kill_9(photos, unbroken, tmp_path):
    run = start(photos, tmp_path, *OPTIONS)
    wait_for_masks(tmp_path)
    run.kill()
    run.communicate(timeout=60)  # the pipes close only once the workers have gone too
    assert_it_resumes(photos, tmp_path, unbroken)


def test_ctrl_c(photos, unbroken, tmp_path):
    def as_in_a_terminal():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    run = start(photos, tmp_path, *OPTIONS, start_new_session=True, preexec_fn=as_in_a_terminal)
    wait_for_masks(tmp_path)
    os.killpg(run.pid, signal.SIGINT)
    _, errors = run.communicate(timeout=60)
    assert run.returncode == 130
    assert errors.strip() == "Stopped. Run the same command to go on."
    assert not list(tmp_path.rglob("*.acsfcm-partial"))
    assert_it_resumes(photos, tmp_path, unbroken)


def test_full_disk(photos, unbroken, tmp_path):
    """On a tiny file system that only this test's own processes see."""
    mounted = ["unshare", "-rm", "sh", "-c"]
    mount = "mount -t tmpfs -o size=300k tmpfs out"
    (tmp_path / "out").mkdir()
    if not shutil.which("unshare") or subprocess.run([*mounted, mount], cwd=tmp_path).returncode:
        pytest.skip("cannot mount a private file system")
    script = f'{mount} && "$@"; echo $?; cp -a out kept'
    arguments = [*COMMAND, photos, "-o", "out", *map(str, OPTIONS)]
    run = subprocess.run([*mounted, script, "sh", *arguments], cwd=tmp_path, capture_output=True, text=True)
    assert run.stdout.strip() == "1"
    assert run.stderr.strip() == "Error: The disk is full. Make room, and run the same command to go on."
    assert_it_resumes(photos, tmp_path / "kept", unbroken)


def test_writes_that_stop_short_leave_no_output(photos, tmp_path):
    import resource

    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    run = start(photos / "plot-0", tmp_path, *OPTIONS, preexec_fn=limit_files)
    _, errors = run.communicate(timeout=120)
    assert run.returncode == 1
    assert "Cannot write" in errors
    assert "Traceback" not in errors
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] in ([], ["batch.lock"])


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_other_ways_of_starting_workers(photos, unbroken, tmp_path, method):
    script = f"import multiprocessing as m, acsfcm.cli as c; m.set_start_method({method!r}); c.main()"
    command = [sys.executable, "-c", script, "batch", photos, "-o", tmp_path, *map(str, OPTIONS)]
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.returncode == 0
    assert not any(word in run.stderr for word in ("Traceback", "Warning"))
    assert results(tmp_path) == unbroken


def test_a_terminal_gets_a_bar_and_names_stay_text(tmp_path):
    draw_many(tmp_path / "photos", 2)
    (tmp_path / "photos/[bold]x[red].png").touch()
    screen, terminal = os.openpty()
    command = [*COMMAND, tmp_path / "photos", "-o", tmp_path / "out", "-k", "2"]
    subprocess.run(command, stderr=terminal, stdout=subprocess.DEVNULL, env=os.environ | {"TERM": "xterm"})
    shown = os.read(screen, 4096).decode(errors="replace")
    os.close(screen)
    os.close(terminal)
    assert "Segmenting" in shown
    assert "left" in shown
    assert "[bold]x[red].png" in shown
