"""Random drawings with exact labels, so that the models also know flat colours and plain noise."""

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage
from skimage.measure import label


def draw_shapes(rng, height=321, width=481):
    """A drawing, and its labels as a (1, height, width) array."""
    canvas = Image.new("L", (width, height))
    pen = ImageDraw.Draw(canvas)
    count = int(rng.integers(2, 14))
    for shape in range(1, count):
        centre = rng.uniform(0, 1, 2) * (width, height)
        radius = np.exp(rng.uniform(np.log(9), np.log(170))) * rng.uniform(0.6, 1.4, 2)
        kind = rng.integers(3)
        if kind == 2:
            angles = np.sort(rng.uniform(0, 2 * np.pi, rng.integers(4, 9)))
            corners = centre + radius * np.c_[np.cos(angles), np.sin(angles)]
            pen.polygon(corners.ravel().tolist(), fill=shape)
        else:
            (pen.ellipse, pen.rectangle)[kind]([*(centre - radius), *(centre + radius)], fill=shape)
    shapes = np.asarray(canvas)
    colours = rng.uniform(0, 255, (count, 3))
    if rng.random() < 0.4:  # the muted tints of a screenshot
        muted = np.where(rng.random((count, 1)) < 0.8, rng.choice([0.1, 0.3]), 1)
        colours = colours * muted + (1 - muted) * rng.uniform(0, 255)
    picture = ndimage.gaussian_filter(colours[shapes], (*[rng.choice([0, 0, 0.5, 1])] * 2, 0))
    picture += rng.choice([0, 0, 0, 3, 10, 25]) * rng.standard_normal(picture.shape)
    return picture.clip(0, 255).astype(np.uint8), label(shapes, background=-1, connectivity=1)[None]
