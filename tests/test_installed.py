"""The program as a process: starting, compiling once, and the README's examples."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from scenes import ROOT, SAMPLES

import acsfcm
from acsfcm.cli import cli
from acsfcm.core import compiling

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


@pytest.mark.parametrize("command", [[], ["segment"], ["batch"], ["edit"], ["evaluate"], ["validate"]])
def test_help_shows_examples_without_loading_numpy(command):
    assert "Examples" in python("-m", "acsfcm", *command, "--help").stdout
    assert "numpy" not in imported(*command, "--help")


@pytest.mark.parametrize("options", [[], ["-k", "5"]])
def test_segmenting_imports_nothing_heavy(tmp_path, options):
    python("-m", "acsfcm", "segment", SAMPLES / "rocket.jpg", *options, cwd=tmp_path)  # may compile
    modules = imported("segment", SAMPLES / "rocket.jpg", *options, cwd=tmp_path)
    assert "numba" in modules
    assert not modules & {
        "sklearn",
        "matplotlib",
        "skimage",
        "scipy.linalg",
        "torch",
        "dask",
        "rasterio",
        "shapely",
    }


def test_the_first_run_compiles_everything_and_equals_the_second(tmp_path):
    """The cache is away from the package, as it is for a read-only install. It lacks a kernel of each run."""
    shutil.copytree(os.environ["NUMBA_CACHE_DIR"], tmp_path / "cache")
    for name in ("hierarchy._make_ultrametric", "texture._changes"):
        assert len([path.unlink() for path in tmp_path.rglob(f"{name}-*")]) >= 2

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


def test_every_kernel_is_compiled_on_the_first_run():
    marks = sum(
        len(re.findall(r"^\s*@\w*kernel", path.read_text("utf-8"), re.M)) for path in PACKAGE.rglob("*.py")
    )
    assert len(set(compiling.all_kernels())) == marks


@pytest.mark.parametrize(
    "change",
    ["jit._NEWEST_CHECKED_NUMBA = (0, 1)", "import numba.core.runtime as runtime; del runtime.rtsys"],
)
def test_kernels_load_without_numbas_private_parts(change):
    use = f"acsfcm.segment({str(SAMPLES / 'rocket.jpg')!r}, classes=3).count"
    python("-c", f"import acsfcm; {use}")
    done = python("-c", f"import acsfcm; from acsfcm.core import jit; {change}; print({use})")
    assert (done.stdout, done.stderr) == ("3\n", "")


PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples_on(page):
    """Those that use the samples, or no file at all. The editor's would never return."""
    blocks = re.findall(r"```(sh|bash|python)\n(.*?)```", page.read_text("utf-8"), re.S)
    lines = [line for kind, text in blocks if kind != "python" for line in text.splitlines()]
    commands = [shlex.split(line, comments=True) for line in lines if line.startswith("acsfcm ")]
    examples = [
        ["-m", *words]
        for words in commands
        if words[1] == "validate" or (words[1] != "edit" and any("sample_images" in word for word in words))
    ]
    is_runnable = lambda text: "sample_images" in text or "sklearn" in text  # noqa: E731
    return examples + [["-c", text] for kind, text in blocks if kind == "python" and is_runnable(text)]


@pytest.mark.parametrize("page", list(filter(examples_on, PAGES)), ids=lambda page: page.stem)
def test_the_examples_run(page, tmp_path, monkeypatch):
    shutil.copytree(SAMPLES, tmp_path / "sample_images")
    monkeypatch.chdir(tmp_path)
    for way, text, *arguments in examples_on(page):
        if way == "-c":
            exec(text, {})
        else:
            done = CliRunner().invoke(cli, arguments, catch_exceptions=False)
            assert done.exit_code == 0, done.output


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_every_link_leads_somewhere(page):
    for target in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text("utf-8")):
        path, _, anchor = target.partition("#")
        linked = page.parent / path if path else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings], (
                target
            )
