"""Drawn pictures whose true alpha is known."""

import numpy as np
from PIL import Image, ImageDraw

ORANGE, TEAL = (230, 110, 30), (40, 130, 140)


def disc(shape, x, y, radius, softness=1):
    rows, columns = np.ogrid[: shape[0], : shape[1]]
    return ((radius - np.hypot(columns - x, rows - y)) / softness + 0.5).clip(0, 1).astype(np.float32)


def furry(shape, x, y, radius, length):
    """A disc with thin hairs, drawn at four times the size."""
    sheet = Image.new("L", (4 * shape[1], 4 * shape[0]))
    pen = ImageDraw.Draw(sheet)
    pen.circle((4 * x, 4 * y), 4 * radius, fill=255)
    for angle in np.linspace(0, 2 * np.pi, 90, endpoint=False):
        tip = 4 * (x + (radius + length) * np.cos(angle)), 4 * (y + (radius + length) * np.sin(angle))
        pen.line([(4 * x, 4 * y), tip], fill=255, width=5)
    return np.asarray(sheet.reduce(4)) / np.float32(255)


def composite(alpha, front=ORANGE, back=TEAL, noise=1.0):
    mixed = alpha[..., None] * np.array(front, np.float32) + (1 - alpha[..., None]) * np.array(
        back, np.float32
    )
    grain = noise * np.random.default_rng(0).standard_normal((*alpha.shape, 3), np.float32)
    return (mixed + grain).round().clip(0, 255).astype(np.uint8)


def trimap_around(shape, x, y, inner, outer):
    distances = np.hypot(
        *(axis - at for axis, at in zip(np.ogrid[: shape[0], : shape[1]], (y, x), strict=True))
    )
    return np.select([distances < inner, distances > outer], [255, 0], 128).astype(np.uint8)


def iou(one, other):
    return (one & other).sum() / (one | other).sum()
