"""Draw the scenes in scenes/ and their exact labels in truth/: python sample_images/draw_scenes.py"""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

HERE = Path(__file__).parent
SIZE = (360, 240)


def layout():
    """Four classes, from 1: sky, ground, a house, and a sun with a pond."""
    labels = Image.new("L", SIZE, 1)
    pen = ImageDraw.Draw(labels)
    pen.polygon([(0, 170), (120, 150), (250, 165), (360, 140), (360, 240), (0, 240)], fill=2)
    pen.polygon([(70, 190), (70, 100), (55, 100), (120, 45), (185, 100), (170, 100), (170, 190)], fill=3)
    pen.ellipse((265, 25, 325, 85), fill=4)
    pen.ellipse((220, 185, 330, 225), fill=4)
    return np.asarray(labels)


def scenes():
    rng, labels = np.random.default_rng(0), layout()
    colours = np.array([(0, 0, 0), (135, 185, 235), (70, 140, 70), (170, 70, 55), (245, 215, 90)])[labels]
    greys = np.array([0, 160, 100, 40, 220])[labels]
    y, x = np.indices(labels.shape)
    stripes = np.choose(labels - 1, [0 * x, np.sin(y), np.sin(x), np.sin(x) * np.sin(y) * 1.5])
    return labels, {
        "flat": colours,
        "noisy": greys + rng.normal(0, 30, labels.shape),
        "textured": 128 + 60 * stripes + rng.normal(0, 2, labels.shape),
    }


if __name__ == "__main__":
    labels, pictures = scenes()
    for name, picture in pictures.items():
        Image.fromarray(picture.clip(0, 255).round().astype(np.uint8)).save(HERE / "scenes" / f"{name}.png")
        Image.fromarray(labels).save(HERE / "truth" / f"{name}.png")
