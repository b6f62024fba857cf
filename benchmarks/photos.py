"""Photos of any size for timing."""

import bsds
import numpy as np
from PIL import Image


def landscapes(data, count, split="val"):
    """`count` BSDS photos of 481×321, spread over a split."""
    photos = [np.array(Image.open(path)) for path in bsds.photo_paths(data, split)]
    photos = [photo for photo in photos if photo.shape[0] == 321]
    return photos[:: len(photos) // count][:count]


def enlarged(photo, megapixels):
    """The photo at 4:3 and that size, with the grain of a camera's sensor, which enlarging lacks."""
    width = round((megapixels * 1e6 * 4 / 3) ** 0.5)
    large = np.array(Image.fromarray(photo).resize((width, width * 3 // 4), Image.Resampling.LANCZOS))
    grain = np.random.default_rng(0).standard_normal((*large.shape[:2], 1), np.float32)
    return (large + 3 * grain).clip(0, 255).astype(np.uint8)
