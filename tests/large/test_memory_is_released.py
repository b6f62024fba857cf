"""Pixels in a reference cycle wait for the garbage collector, so a large file would pile them up."""

import gc
from pathlib import Path

import pytest
import tifffile
from large_samples import blotches

from acsfcm.cli import cli
from acsfcm.core.image import Image

SAMPLES = Path(__file__).parents[2] / "sample_images"


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("streamed", "-k 3"),
        ("streamed", "-k 3 --smooth 1 --shading --save memberships"),
        ("streamed", "--objects 1"),
        ("cells.tif", "--objects 2 --save coco"),
        ("phantom/scan.nii.gz", "-k 3 --smooth auto --shading"),
    ],
)
def test_no_pixels_wait_for_the_garbage_collector(name, options, tmp_path):
    path = SAMPLES / name
    if name == "streamed":
        tifffile.imwrite(path := tmp_path / "big.tif", blotches(), tile=(32, 32))
        options += " --max-megapixels 0.001"
    command = ["segment", str(path), "-o", str(tmp_path / "out"), *options.split()]
    cli(command, standalone_mode=False)  # importing nibabel leaves a traceback that holds its caller's frames
    gc.collect()
    gc.disable()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        cli(command, standalone_mode=False)
        gc.collect()
        assert not sum(type(each) is Image for each in gc.garbage)
    finally:
        gc.set_debug(0)
        gc.garbage.clear()
        gc.enable()
