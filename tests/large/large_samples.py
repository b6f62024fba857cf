"""Small pictures that stand in for large ones."""

import numpy as np

COLOURS = np.array([(30, 40, 90), (200, 70, 60), (120, 190, 110), (235, 225, 200)])
NEIGHBOURHOODS = [
    {},
    {"spatial": 0.7},
    {"smooth": "auto"},
    {"texture": 0.6},
    {"spatial": 0.3, "smooth": 1, "texture": 1, "distance": "adaptive"},
]


def blotches(height=203, width=277, noise=25):
    """Four noisy colours, in curved patches that cross every seam."""
    rows, columns = np.mgrid[:height, :width]
    patch = (2 + np.sin(rows / 17) + np.cos(columns / 23 + rows / 41)).astype(int).clip(0, 3)
    noisy = COLOURS[patch] + np.random.default_rng(0).normal(0, noise, (height, width, 3))
    return noisy.clip(0, 255).astype(np.uint8)


def disc(shape, radius=80):
    rows, columns = np.indices(shape[:2])
    return np.hypot(rows - 90, columns - 100) < radius
