"""Alpha from trimaps, beside pymatting's closed form: python benchmarks/mattes.py DATA [--quality|--speed].

pymatting compiles for about a minute when it is first imported.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image
from pymatting import estimate_alpha_cf
from timing import print_table, side_by_side

import acsfcm


def contenders(folder, name):
    rgb = np.asarray(Image.open(folder / "images" / name).convert("RGB"))
    trimap = np.asarray(Image.open(folder / "trimaps" / name).convert("L"))
    return {
        "acsfcm": lambda: acsfcm.segment(rgb, trimap=trimap).alpha,
        "pymatting": partial(estimate_alpha_cf, rgb / 255, trimap / 255),
    }


def errors(folder, name):
    truth = np.asarray(Image.open(folder / "truth" / name).convert("L")) / 255
    return [np.abs(solve() - truth).sum() / 1000 for solve in contenders(folder, name).values()]


def milliseconds(folder, name):
    return [1000 * seconds for seconds in side_by_side(contenders(folder, name), rounds=3).values()]


def report(title, measure, folder):
    found = {path.name: measure(folder, path.name) for path in sorted((folder / "images").iterdir())}
    found["Mean"] = np.mean(list(found.values()), axis=0)
    rows = [
        (name, f"{ours:.2f}", f"{peer:.2f}", f"{ours / peer:.2f}") for name, (ours, peer) in found.items()
    ]
    print_table((title, "acsfcm", "pymatting", "Ratio"), rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--quality", action="store_true")
    parser.add_argument("--speed", action="store_true")
    options = parser.parse_args()
    if options.quality or not options.speed:
        report("Sum of absolute errors, thousands", errors, options.data / "mattes")
    if options.speed or not options.quality:
        report("Milliseconds", milliseconds, options.data / "mattes")
