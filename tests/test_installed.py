"""The program as a process: starting, compiling once, and the README's examples."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from scenes import ROOT, SAMPLES

import acsfcm
from acsfcm import compiling

PACKAGE = Path(acsfcm.__file__).parent


def python(*arguments, cwd=None, **environment):
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        capture_output=True,
        text=True,
        cwd=cwd,
        env=os.environ | environment,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def imported(*arguments, cwd=None):
    return {
        line.split("|")[-1].strip()
        for line in python("-X", "importtime", "-m", "acsfcm", *arguments, cwd=cwd).stderr.splitlines()
    }


@pytest.mark.parametrize("command", [[], ["segment"], ["batch"], ["evaluate"], ["validate"]])
def test_help_shows_examples_without_loading_numpy(command):
    assert "Examples" in python("-m", "acsfcm", *command, "--help").stdout
    assert "numpy" not in imported(*command, "--help")


@pytest.mark.parametrize("options", [[], ["-k", "5"]])
def test_segmenting_imports_nothing_heavy(tmp_path, options):
    compiling.load(compiling.SEGMENTING)
    modules = imported("segment", SAMPLES / "rocket.jpg", *options, cwd=tmp_path)
    assert "numba" in modules
    assert not modules & {"sklearn", "matplotlib", "skimage", "scipy.linalg", "torch", "dask"}


def test_the_first_run_compiles_everything_and_equals_the_second(tmp_path):
    """The cache is away from the package, as it is for a read-only install."""

    def run(folder, *options):
        arguments = [
            "segment",
            SAMPLES / "rocket.jpg",
            "--save",
            "mask,memberships",
            "-o",
            tmp_path / folder,
            *options,
        ]
        return python("-m", "acsfcm", *arguments, NUMBA_CACHE_DIR=str(tmp_path / "cache")).stderr

    assert "Compiling" in run("first")
    assert run("second") == run("third", "-k", "3", "--smooth", "1", "--texture", "1") == ""
    first, second = (
        np.fromfile(tmp_path / folder / "rocket_memberships.tif", np.uint8) for folder in ("first", "second")
    )
    assert np.array_equal(first, second)


def test_every_module_with_kernels_is_compiled_on_the_first_run():
    sources = [
        path
        for path in PACKAGE.rglob("*.py")
        if re.search(r"^@(exact_)?kernel", path.read_text("utf-8"), re.M)
    ]
    names = {".".join(path.relative_to(PACKAGE).with_suffix("").parts) for path in sources}
    assert names == {*compiling.SEGMENTING, *compiling.EVALUATING}


# Pages whose examples need only the checkout. The others' name the reader's own files.
RUNNABLE = ["README.md", "docs/choosing.md", "docs/reference.md", "docs/estimator.md"]


@pytest.mark.parametrize("page", RUNNABLE)
def test_the_examples_run(page, tmp_path):
    shutil.copytree(SAMPLES, tmp_path / "sample_images")
    blocks = re.findall(r"```(sh|python)\n(.*?)```", (ROOT / page).read_text("utf-8"), re.S)
    commands = [
        shlex.split(line, comments=True)
        for kind, text in blocks
        if kind == "sh"
        for line in text.splitlines()
    ]
    examples = [
        ["-m", *words]
        for words in commands
        if words[:1] == ["acsfcm"] and ("--deep" not in words or find_spec("torch"))
    ]
    examples += [["-c", text] for kind, text in blocks if kind == "python"]
    assert examples
    for arguments in examples:
        python(*arguments, cwd=tmp_path)
