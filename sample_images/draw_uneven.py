"""Draw a shaded page and a head-like volume: python sample_images/draw_uneven.py"""

from pathlib import Path

import nibabel
import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy.ndimage import gaussian_filter

HERE = Path(__file__).parent
LINES = [
    "Light is seldom even. A lens dims the corners,",
    "a hand casts a shadow, and a scanner's coil is",
    "nearer to one side. Paper in the shade can be",
    "darker than ink in the light, so no single grey",
    "level parts the two until the light is evened.",
]


def page(rng):
    ink = Image.new("L", (480, 200))
    ImageDraw.Draw(ink).multiline_text(
        (20, 20), "\n".join(LINES), 255, ImageFont.load_default(20), spacing=14
    )
    y, x = np.indices(ink.size[::-1])
    light = (1 - x / 1400) * (1 - 0.5 * gaussian_filter(1.0 * (x + y > 400), 14))
    photo = (235 - 0.65 * np.asarray(ink)) * light + rng.normal(0, 2, light.shape)
    Image.fromarray(photo.round().astype(np.uint8)).save(HERE / "page.jpg", quality=90)


def phantom(rng):
    """Three folded tissues, with noise and a bias field, on voxels of 2 × 2 × 3 mm."""
    x, y, z = np.meshgrid(*(np.linspace(-1.1, 1.1, length) for length in (56, 68, 38)), indexing="ij")
    radius, folds = np.sqrt(x**2 + y**2 + z**2), np.sin(9 * x) * np.sin(9 * y + 1) * np.cos(7 * z)
    tissues = np.select(
        [radius > 1, (radius > 0.92) | (radius < 0.2), radius > 0.66 + 0.2 * folds], [0, 1, 2], 3
    )
    scan = np.array([0, 60, 130, 190])[tissues] * (1 + 0.25 * x - 0.15 * z) + rng.normal(0, 9, x.shape)
    for name, values in (("scan", scan.clip(0, 255) * (tissues > 0)), ("head", tissues > 0)):
        image = nibabel.Nifti1Image(values.astype(np.uint8), np.diag([2.0, 2.0, 3.0, 1.0]))
        image.header.set_xyzt_units("mm")
        nibabel.save(image, HERE / "phantom" / f"{name}.nii.gz")


if __name__ == "__main__":
    (HERE / "phantom").mkdir(exist_ok=True)
    page(np.random.default_rng(0))
    phantom(np.random.default_rng(0))
