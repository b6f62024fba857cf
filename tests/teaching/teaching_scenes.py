"""Drawn examples: the four shapes in noise, and strokes on them."""

import numpy as np
from scenes import COLOURS, noisy, shapes
from scipy.ndimage import maximum_filter, minimum_filter


def scene(seed=0, height=120, width=160):
    """A picture and its classes, 0 to 3. Odd seeds are upside down."""
    truth = shapes(height, width)[:: -1 if seed % 2 else 1].copy()
    return noisy(COLOURS[truth], 20, seed), truth


def strokes(truth, every=12):
    """A masked array: some rows of the truth, away from its outlines."""
    is_inside = minimum_filter(truth, 7) == maximum_filter(truth, 7)
    is_on_row = (np.arange(truth.shape[-2]) % every == 5)[:, None]
    return np.ma.masked_array(truth, ~(is_inside & is_on_row))


def share_right(result, truth):
    return (result.labels == truth + 1).mean()
