"""Reading BSDS500, for the benchmarks and the fitting scripts."""

from pathlib import Path

import numpy as np
from PIL import Image
from scipy.io import loadmat


def photo_paths(data, split):
    return sorted((Path(data) / "bsds500" / split / "images").glob("*.jpg"))


def load(path):
    """A photo, and each person's labels for it as one (people, height, width) array."""
    people = loadmat(path.parent.parent / "truth" / f"{path.stem}.mat")["groundTruth"][0]
    truths = np.stack([person["Segmentation"][0, 0] for person in people])
    return np.array(Image.open(path).convert("RGB")), truths


def fitting_and_tuning(data):
    """Split `train`: the edge network never sees every fifth photo, so settings can be tuned on those."""
    paths = photo_paths(data, "train")
    return [path for index, path in enumerate(paths) if index % 5], paths[::5]
