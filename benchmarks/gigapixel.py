"""Time and peak memory of streaming a TIFF of JPEG tiles, beside tifffile's own decoding and encoding.

python benchmarks/gigapixel.py [--gigapixels 0.1 1] [--threads N] [--rounds 3]

The baseline decodes the file twice and writes the finished mask with Deflate at level 1, in this
process and on as many threads. Our time is the whole command's, start-up included.
"""

import argparse
import math
import tempfile
from collections import deque
from functools import partial
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image
from timing import peak_megabytes, print_table, run_python, side_by_side

from acsfcm.core.threads import usable_cores

SAMPLES = Path(__file__).parent.parent / "sample_images"
TILE = 256
PHOTO_SIDE = 701  # in step with no tile, so that no two tiles are alike


def write_mosaic(path, gigapixels):
    side = round(math.sqrt(gigapixels * 1e9))
    photos = [Image.open(file).convert("RGB") for file in sorted(SAMPLES.glob("*.*g"))]
    strip = np.hstack([photo.resize((PHOTO_SIDE, PHOTO_SIDE)) for photo in photos])
    wrapped = np.pad(strip, ((0, TILE), (0, TILE), (0, 0)), "wrap")
    tiles = (
        wrapped[top % len(strip) :, left % strip.shape[1] :][:TILE, :TILE]
        for top in range(0, side, TILE)
        for left in range(0, side, TILE)
    )
    tifffile.imwrite(
        path,
        tiles,
        shape=(side, side, 3),
        dtype=np.uint8,
        tile=(TILE, TILE),
        compression="jpeg",
        compressionargs={"level": 85},
        bigtiff=True,
    )


def decode_twice_and_encode(image, mask, threads):
    for _ in range(2):
        with tifffile.TiffFile(image) as tiff:
            deque(tiff.pages.first.segments(maxworkers=threads, buffersize=1 << 22), maxlen=0)
    tifffile.imwrite(
        image.with_name("baseline.tif"),
        mask,
        tile=(512, 512),
        compression="adobe_deflate",
        compressionargs={"level": 1},
        maxworkers=threads,
    )


def measure(gigapixels, threads, rounds):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        image = folder / "mosaic.tif"
        write_mosaic(image, gigapixels)
        command = ["-m", "acsfcm", "segment", image, "-k", "5", "--threads", str(threads), "-o", folder]
        command += ["--max-megapixels", "1"]  # so that a small trial size is streamed too
        run_python(*command)  # compiles the kernels, which takes memory of its own
        megabytes = peak_megabytes(*command)
        mask = tifffile.imread(folder / "mosaic_mask.tif")
        contenders = {
            "acsfcm": partial(run_python, *command),
            "tifffile": partial(decode_twice_and_encode, image, mask, threads),
        }
        ours, theirs = side_by_side(contenders, rounds).values()
    return f"{gigapixels:g}", f"{megabytes:.0f}", f"{ours:.1f}", f"{theirs:.1f}", f"{ours / theirs:.2f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--gigapixels", type=float, nargs="+", default=[0.1, 1])
    parser.add_argument("--threads", type=int, default=usable_cores())
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    print(f"Threads: {options.threads}\n")
    print_table(
        ["Gigapixels", "Peak MB", "acsfcm, s", "tifffile, s", "Ratio"],
        [measure(size, options.threads, options.rounds) for size in options.gigapixels],
    )


if __name__ == "__main__":
    main()
