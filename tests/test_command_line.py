"""What holds for every command."""

import os
import subprocess
import sys

import click
import pytest
from click.testing import CliRunner
from PIL import Image
from scenes import photo

from acsfcm.cli import cli


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in").mkdir()
    Image.fromarray(photo(step=16)).save("in/a.png")


@pytest.mark.parametrize("name", cli.list_commands(None))
def test_every_option_of_one_value_is_refused_twice(name):
    options = [option for option in cli.get_command(None, name).params if isinstance(option, click.Option)]
    single = [option for option in options if not option.is_flag and not option.multiple]
    assert single
    for option in single:
        result = CliRunner().invoke(cli, [name, option.opts[0], "2", f"{option.opts[-1]}=3"])
        assert result.exit_code == 2 and f"{option.opts[-1]} can be given only once" in result.output


@pytest.mark.parametrize(
    "line",
    [
        "segment in/a.png -k3 --classes 4",
        "segment in/a.png -k 3 --deep --no-deep",
        "evaluate in in --no-boundaries --boundaries",
    ],
)
def test_two_spellings_are_one_option(line):
    result = CliRunner().invoke(cli, line)
    assert result.exit_code == 2 and "only once" in result.output


@pytest.mark.parametrize(
    "line",
    [
        "segment in/a.png --no-deep --point 10,10 --point 12,12",
        "segment in/a.png -k 2 --overwrite --overwrite",
        "segment in/a.png -k 2 -o -k",
    ],
)
def test_repeats_that_lose_nothing_are_taken(line):
    result = CliRunner().invoke(cli, line)
    assert result.exit_code == 0, result.output


@pytest.mark.parametrize("line", ["segment in/a.png -k 3", "segment in/a.png", "batch in -k 3"])
def test_numba_turned_off_is_refused_in_one_sentence(line):
    done = subprocess.run(
        [sys.executable, "-m", "acsfcm", *line.split()],
        env=os.environ | {"NUMBA_DISABLE_JIT": "1"},
        capture_output=True,
        text=True,
    )
    [sentence] = done.stderr.splitlines()
    assert done.returncode == 1 and "unset NUMBA_DISABLE_JIT" in sentence


def test_short_help_has_a_dozen_options_and_long_help_all():
    short, long = (CliRunner().invoke(cli, ["segment", word]).stdout for word in ("-h", "--help"))
    assert len([line for line in short.splitlines() if line.startswith("  -")]) <= 12
    assert "Examples" in short and "--sample-size" not in short and "--sample-size" in long


@pytest.mark.parametrize(
    ("words", "meant"),
    [
        ("--subject --white", "--background white"),
        ("--white --subject", "--background white"),
        ("--subject --background 4095", "--white"),
        ("--subject --alpha", "--save alpha"),
        ("-k 2 --save alpha", "--alpha"),
        ("-k 2 --save cutout", "--save cutouts"),
        ("--subject --save cutouts --crop", "--save cutout"),
    ],
)
def test_the_error_for_a_like_name_gives_the_right_one(words, meant):
    done = CliRunner().invoke(cli, ["segment", "a.png", *words.split()])
    assert done.exit_code == 2 and meant in done.stderr
