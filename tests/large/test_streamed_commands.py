import json

import numpy as np
import pytest
import tifffile
from click.testing import CliRunner
from large_samples import blotches

import acsfcm
from acsfcm.cli.segment import segment
from acsfcm.jobs import inputs


@pytest.fixture
def big(tmp_path, monkeypatch):
    monkeypatch.setattr(inputs, "STREAM_MEGAPIXELS", 0.01)
    tifffile.imwrite(tmp_path / "big.tif", blotches(600, 700), tile=(256, 256), compression="jpeg")
    return tmp_path / "big.tif"


def run(big, *options):
    return CliRunner().invoke(segment, [str(big), "-o", str(big.parent), *options])


def test_segment_streams_a_large_tiff(big):
    done = run(big, "-k", "4", "--save", "mask,model", "--json")
    assert json.loads(done.stdout)["images"][0]["overlay_step"] == 1
    whole = acsfcm.segment(big, model=big.with_name("big_model.json"))
    assert np.array_equal(tifffile.imread(big.with_name("big_mask.tif")), whole.labels)


def test_a_bad_model_is_named_rather_than_the_size(big):
    done = run(big, "--model", str(big), "--max-megapixels", "0.1")
    assert done.exit_code != 0
    assert "Cannot use the model" in done.stderr
