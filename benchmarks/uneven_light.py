"""Pictures and volumes under drawn fields of light, for shading.py."""

from pathlib import Path

import nibabel
import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont
from scipy import ndimage


def _axes(shape):
    return np.meshgrid(*(np.linspace(-1, 1, length) for length in shape), indexing="ij", sparse=True)


def bias_field(shape, inside, rng, size=0.2):
    """A smooth field from 1 − size to 1 + size within `inside`: a ramp, a bowl and a few long waves."""
    axes = _axes(shape)
    field = sum(rng.normal() * axis + rng.normal(0, 0.7) * axis**2 for axis in axes)
    for _ in range(3):
        phase = sum(rng.uniform(-2.5, 2.5) * axis for axis in axes) + rng.uniform(0, 7)
        field = field + rng.normal(0, 0.6) * np.cos(phase)
    low, high = field[inside].min(), field[inside].max()
    return 1 - size + 2 * size * (field - low) / (high - low)


def noisy_volume(data, seed, field=0.2):
    """The T1 template under a field, with Rician noise of 5% of white matter; its truth; its affine."""
    image, truth = (nibabel.load(Path(data) / "volume" / f"{name}.nii.gz") for name in ("t1", "truth"))
    clean, labels, rng = (
        image.get_fdata(dtype=np.float32),
        np.asarray(truth.dataobj),
        np.random.default_rng(seed),
    )
    real, imaginary = rng.standard_normal((2, *clean.shape), np.float32) * 0.05 * clean[labels == 3].mean()
    shaded = clean * bias_field(clean.shape, labels > 0, rng, field) if field else clean
    return np.hypot(shaded + real, imaginary).astype(np.float32), labels, image.affine


def vignetted(picture, rng):
    """With the corners at a quarter to a half of the light of a place near the middle."""
    y, x = _axes(picture.shape[:2])
    squares = (y - rng.uniform(-0.2, 0.2)) ** 2 + (x - rng.uniform(-0.2, 0.2)) ** 2
    corner = rng.uniform(0.25, 0.5)
    light = corner ** (squares / 2) if rng.random() < 0.5 else 1 - (1 - corner) * squares / squares.max()
    return np.rint(picture * light.reshape(*light.shape, *[1] * (picture.ndim - 2))).astype(np.uint8)


def drawn_page(rng, shape=(900, 700)):
    """A photographed page with a gradient and a soft shadow, and where its ink is."""
    page, size = Image.new("L", shape[::-1]), int(rng.integers(14, 30))
    draw, font = ImageDraw.Draw(page), ImageFont.load_default(size)
    for top in range(40, shape[0] - 60, int(size * 1.5)):
        line = "".join(
            rng.choice(list("etaoinshrdlucmfwgpb    "), int(rng.uniform(0.6, 1.9) * shape[1] / size))
        )
        draw.text((40, top), line, 255, font)
    ink = np.asarray(page.filter(ImageFilter.GaussianBlur(0.5))) / 255
    y, x = _axes(shape)
    angle = rng.uniform(0, 7)
    shadow = (np.cos(angle) * x + np.sin(angle) * y + 0.3 * np.sin(3 * x + angle) > rng.uniform(0, 0.5)) * 1.0
    shadow = ndimage.gaussian_filter(shadow, rng.uniform(8, 50))
    light = bias_field(shape, np.s_[:], rng, 0.2) / 1.2 * (1 - rng.uniform(0.3, 0.6) * shadow)
    photo = (235 - rng.uniform(150, 200) * ink) * light + rng.normal(0, 3, shape)
    return photo.clip(0, 255).round().astype(np.uint8), np.asarray(page) > 127
