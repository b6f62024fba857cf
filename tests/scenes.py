"""Drawn pictures with known labels, and an accuracy that does not use the code under test."""

from pathlib import Path

import numpy as np
from PIL import Image
from scipy.optimize import linear_sum_assignment

ROOT = Path(__file__).parents[1]
SAMPLES = ROOT / "sample_images"
COLOURS = np.array([(30, 40, 90), (190, 50, 40), (60, 170, 80), (240, 225, 150)], np.uint8)


def photo(name="coffee.png", step=1):
    return np.array(Image.open(SAMPLES / name).convert("RGB"))[::step, ::step].copy()


def shapes(height=120, width=160):
    """Labels 0 to 3, each in one piece: a background, a bar, a disc and a diamond."""
    y, x = np.indices((height, width)) / np.array([height, width])[:, None, None]
    labels = np.zeros((height, width), int)
    labels[(abs(y - 0.25) < 0.15) & (abs(x - 0.5) < 0.42)] = 1
    labels[np.hypot(y - 0.72, x - 0.27) < 0.2] = 2
    labels[abs(y - 0.72) + abs(x - 0.75) < 0.22] = 3
    return labels


def noisy(picture, sigma, seed=0):
    return (
        (picture + np.random.default_rng(seed).normal(0, sigma, picture.shape))
        .clip(0, 255)
        .round()
        .astype(np.uint8)
    )


def accuracy(labels, truth):
    table = np.zeros((int(labels.max()) + 1, int(truth.max()) + 1))
    np.add.at(table, (labels.ravel(), truth.ravel().astype(int)), 1)
    return table[linear_sum_assignment(-table)].sum() / truth.size


def fcm_formula(points, centres, m):
    """Memberships and J of (count, features) points, straight from the definition, in float64."""
    distances = np.square(points[:, None].astype(float) - centres).sum(axis=2) + 1e-300
    shares = (distances.min(axis=1, keepdims=True) / distances) ** (1 / (m - 1))
    shares /= shares.sum(axis=1, keepdims=True)
    return shares, (shares**m * distances).sum()
