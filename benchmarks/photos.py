"""Photos of any size for timing."""

import bsds
import numpy as np
from PIL import Image


def landscapes(data, count, split="val"):
    """`count` BSDS photos of 481×321, spread over a split."""
    photos = [np.array(Image.open(path)) for path in bsds.photo_paths(data, split)]
    photos = [photo for photo in photos if photo.shape[0] == 321]
    return photos[:: len(photos) // count][:count]


def enlarged(photo, size):
    """The photo at (width, height), or at 4:3 and so many megapixels, with the grain of a camera's sensor."""
    if not isinstance(size, tuple):
        width = round((size * 1e6 * 4 / 3) ** 0.5)
        size = width, width * 3 // 4
    large = np.array(Image.fromarray(photo).resize(size, Image.Resampling.LANCZOS))
    grain = np.random.default_rng(0).standard_normal((*large.shape[:2], 1), np.float32)
    return (large + 3 * grain).clip(0, 255).astype(np.uint8)
