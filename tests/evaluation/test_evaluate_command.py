import csv
import json
import subprocess
import sys

import numpy as np
import pytest
from click.testing import CliRunner
from mask_makers import cell, coco, save, save_json
from PIL import Image

from acsfcm.cli import cli

NAME = "=[bold]a"


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, shift in (NAME, 0), ("sub/b", 6):
        save(tmp_path / "outputs" / f"{name}_mask.png", 3 - cell(shift), ours=True)
        save(tmp_path / "truth" / f"{name}.png", cell())
    return lambda *words: CliRunner().invoke(cli, ["evaluate", *words], catch_exceptions=False)


def test_the_table_says_what_was_done(run):
    outcome = run("outputs", "truth")
    assert outcome.exit_code == 0
    for text in f"{NAME}_mask.png", "Overall (2)", "grey PNG (2)", "one-to-one, in each image", "Pooled":
        assert text in outcome.stdout


def test_json_has_every_score_and_problems_set_the_status(run, tmp_path):
    save(tmp_path / "truth" / "lonely.png", cell())
    outcome = run("outputs", "truth", "--json")
    document = json.loads(outcome.stdout)
    keys = {"pri", "vi", "covering", "boundary_f", "mean_iou", "dice", "accuracy", "ari"}
    assert all(keys <= each.keys() for each in [document["overall"], *document["images"]])
    assert document["images"][0]["matches"] == {"1": 2, "2": 1, "3": 0}
    assert outcome.exit_code == 1
    assert "lonely.png" in outcome.stderr and "lonely.png" in document["problems"][0]


@pytest.mark.parametrize("scope", ["image", "set"])
def test_outputs_hold_the_scores_and_show_the_errors(run, tmp_path, scope):
    for _ in range(2):  # the second run must pass over the first one's pictures
        assert run("outputs", "truth", "-o", "outputs", "--match-per", scope).exit_code == 0
    with (tmp_path / "outputs" / "scores.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert [row["name"] for row in rows] == [f"'{NAME}_mask.png", "sub/b_mask.png", "(overall)"]

    def red_share(name):
        sheet = np.asarray(Image.open(tmp_path / "outputs" / f"{name}_errors.png"))[28:388].astype(int)
        return 3 * (sheet[..., 0] > 2 * sheet[..., 1]).mean()

    assert red_share(NAME) == 0
    assert red_share("sub-b") == pytest.approx(1 - float(rows[1]["accuracy"]), rel=0.05)


def test_a_users_file_stays_unless_overwritten(run, tmp_path):
    (tmp_path / "scores.csv").write_text("mine")
    outcome = run("outputs", "truth", "-o", ".")
    assert (outcome.exit_code, (tmp_path / "scores.csv").read_text()) == (1, "mine")
    assert run("outputs", "truth", "-o", ".", "--overwrite").exit_code == 0


def test_names_in_a_coco_file_stay_inside_the_output_folder(run, tmp_path):
    save_json(tmp_path / "a.json", coco([], {}, names=["../up.jpg", "x/a.jpg", "x-a.jpg"]))
    assert run("a.json", "a.json", "-o", "scores").exit_code == 0
    assert len(list((tmp_path / "scores").glob("*_errors.png"))) == 3


def test_each_truth_is_one_person(run):
    document = json.loads(run("outputs", "truth", "outputs", "--json").stdout)
    assert [image["people"] for image in document["images"]] == [2, 2]


@pytest.mark.parametrize(("words", "status"), [(["nowhere"], 1), (["truth", "--ignore", "sky"], 2), ([], 2)])
def test_exit_status(run, words, status):
    assert run("outputs", *words).exit_code == status


def test_help_loads_no_numpy():
    code = "import sys, acsfcm.cli.evaluate; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_name_that_the_terminal_cannot_show_is_no_error(run, tmp_path):
    save_json(tmp_path / "a.json", coco([], {}, names=["猫.jpg"]))
    outcome = CliRunner(charset="ascii").invoke(cli, ["evaluate", "a.json", "a.json"], catch_exceptions=False)
    assert "?.jpg" in outcome.stdout
