"""Time the polygon exports of a grainy class map beside OpenCV's contours: python benchmarks/exports.py DATA.

OpenCV only traces each class. The exports also drop specks, simplify, open holes and write their files.
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from photos import enlarged, landscapes
from PIL import Image
from timing import peak_megabytes, print_table, side_by_side

import acsfcm

K, FORMATS = 5, ("coco", "yolo", "labelme", "svg", "geojson")


def contours(labels):
    masks = ((labels == label).view(np.uint8) for label in range(1, K + 1))
    return [cv2.findContours(mask, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE) for mask in masks]


def rows(photo, folder):
    Image.fromarray(enlarged(photo, 12)).save(file := folder / "photo.jpg", quality=92)
    result = acsfcm.segment(file, classes=K)
    for name in FORMATS:
        # A copy has kept nothing from the last export.
        work = {"ours": lambda name=name: replace(result).save(folder / name, name, overwrite=True)}
        seconds = side_by_side(work | {"peer": lambda: contours(result.labels)}, rounds=3)
        peak = peak_megabytes(
            "-m", "acsfcm", "segment", file, "-k", str(K), "--save", name, "-o", folder / "out"
        )
        ours, peer = seconds.values()
        yield name, f"{ours:.2f}", f"{peer:.2f}", f"{peer / ours:.2f}×", f"{peak:.0f}"


def main(data, split="val"):
    for photo in landscapes(data, 3, split):
        with tempfile.TemporaryDirectory() as folder:
            header = ["Format", "Ours, s", "OpenCV, s", "Its time ÷ ours", "Peak of the command, MB"]
            print_table(header, rows(photo, Path(folder)))


if __name__ == "__main__":
    main(*sys.argv[1:])
