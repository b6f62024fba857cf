"""A drawn logo with anti-aliased edges, and the ink that covers most of each pixel."""

import io

import numpy as np
from PIL import Image, ImageDraw

# The grey is half-way between the black and the white, as their blend is.
INKS = ["#000000", "#ea4335", "#4285f4", "#808080", "#34a853", "#fbbc05", "#ffffff"]


def logo(resampling=Image.Resampling.BOX):
    """(RGB pixels, labels that number `INKS` from 1)."""
    fine = Image.new("P", (1600, 1200), 6)
    fine.putpalette(b"".join(bytes.fromhex(ink[1:]) for ink in INKS))
    draw = ImageDraw.Draw(fine)
    draw.ellipse((100, 100, 900, 900), 2)
    draw.ellipse((350, 350, 650, 650), 6)
    draw.polygon([(700, 500), (1300, 130), (1400, 700)], 1)
    draw.rounded_rectangle((102, 982, 1101, 1121), 50, 0)
    draw.ellipse((600, 620, 860, 880), 5)
    draw.rectangle((1250, 900, 1500, 1100), 3)
    for left in (1000, 1080, 1160):
        draw.ellipse((left, 800, left + 44, 844), 4)
    coverage = np.eye(len(INKS))[np.asarray(fine)].reshape(300, 4, 400, 4, -1).mean(axis=(1, 3))
    return np.asarray(fine.convert("RGB").resize((400, 300), resampling)), coverage.argmax(axis=-1) + 1


def through_jpeg(pixels, quality):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", quality=quality)
    return np.asarray(Image.open(file))
