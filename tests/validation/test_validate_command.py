import csv
import json
import subprocess
import sys

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from acsfcm.cli import cli
from acsfcm.validation.report import run_experiment
from acsfcm.validation.terminal import print_report


def validate(*arguments):
    return CliRunner().invoke(cli, ["validate", "--runs", "5", *map(str, arguments)])


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_all_writes_json_tables_and_plots_that_agree(tmp_path):
    result = validate("all", "--json", "-o", tmp_path)
    assert result.exit_code == 0
    document = json.loads(result.stdout)
    for name, rows, column, mean in (("functions", 13 * 4, "value", "mean"), ("uci", 4 * 6, *["purity"] * 2)):
        means = [row[mean] for row in document[name]["summary"]]
        runs = [float(row[column]) for row in read_csv(tmp_path / f"validation_{name}_runs.csv")]
        np.testing.assert_allclose(np.reshape(runs, (rows, 5)).mean(axis=1), means)
        assert [float(row[mean]) for row in read_csv(tmp_path / f"validation_{name}_summary.csv")] == means
        assert len(read_csv(tmp_path / f"validation_{name}_claims.csv")) == len(document[name]["claims"])
    plots = list(tmp_path.glob("*.png"))
    assert len(plots) == 4
    for path in plots:
        with Image.open(path) as plot:
            assert np.asarray(plot).std() > 0


@pytest.mark.parametrize(
    ("experiment", "phrases"),
    [
        (
            "uci",
            ["On Car all centres collapse", "chosen on these very sets", "89.3% (plain FCM 89.3%) fails"],
        ),
        ("functions", ["Michalewicz 30-D CS", "At equal evaluations, guided against DE"]),
    ],
)
def test_tables_fit_80_columns(experiment, phrases, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    print_report(run_experiment(experiment, runs=5))
    text = capsys.readouterr().out
    assert "…" not in text
    for phrase in phrases:
        assert phrase in " ".join(text.split())


def test_a_users_file_stays_unless_overwritten(tmp_path):
    theirs = tmp_path / "validation_uci_summary.csv"
    theirs.write_text("mine")
    refused = validate("all", "-o", tmp_path)
    assert (refused.exit_code, refused.stdout, theirs.read_text()) == (1, "", "mine")
    assert "--overwrite" in refused.stderr
    assert validate("uci", "-o", tmp_path, "--overwrite").exit_code == 0
    assert read_csv(theirs)[0]["dataset"] == "Iris"


@pytest.mark.parametrize(("option", "value"), [("--runs", 1), ("--seed", -1)])
def test_wrong_usage(option, value, tmp_path):
    result = CliRunner().invoke(cli, ["validate", "uci", "-o", str(tmp_path), option, str(value)])
    assert result.exit_code == 2
    assert f"{option[2:]} must be a whole number" in result.stderr


def test_help_loads_no_heavy_library():
    code = "import sys, acsfcm.cli.validate; print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
