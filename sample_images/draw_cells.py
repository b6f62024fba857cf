"""Draw cells.tif, a picture to count, and its true objects: python sample_images/draw_cells.py"""

from pathlib import Path

import numpy as np
import tifffile
from PIL import Image
from scipy import ndimage
from skimage import draw

HERE = Path(__file__).parent
SHAPE, COUNT, MICROMETRES = (240, 320), 60, 0.5


def cells():
    """Oval nuclei of uneven brightness, many of them touching, among specks of dust."""
    rng, numbers, placed = np.random.default_rng(0), np.zeros(SHAPE, np.uint8), []
    while len(placed) < COUNT:
        radius, centre = rng.uniform(8, 12), rng.uniform(4, np.subtract(SHAPE, 4))
        if all(np.hypot(*(centre - other)) > 0.95 * (radius + reach) for other, reach in placed):
            placed.append((centre, radius))
            numbers[draw.ellipse(*centre, 0.9 * radius, 1.1 * radius, SHAPE, rng.uniform(-3, 3))] = len(
                placed
            )
    light = np.append(0, rng.uniform(90, 190, COUNT))[numbers]
    light *= 1 + 0.4 * ndimage.gaussian_filter(rng.normal(size=SHAPE), 1.5)
    light[tuple(rng.integers(0, SHAPE, (40, 2)).T)] += 600
    return rng.poisson(4 * (15 + ndimage.gaussian_filter(light, 0.8))) / 4, numbers


if __name__ == "__main__":
    picture, numbers = cells()
    tifffile.imwrite(
        HERE / "cells.tif",
        picture.clip(0, 255).astype(np.uint8),
        imagej=True,
        resolution=(1 / MICROMETRES, 1 / MICROMETRES),
        metadata={"unit": "um"},
        compression="zlib",
    )
    Image.fromarray(numbers).save(HERE / "cells_truth.png")
