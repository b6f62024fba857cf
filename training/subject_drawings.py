"""Drawn things with openings, thin parts, markings and shadows, whose true masks are known."""

import io

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage


def waves(shape, length, rng):
    """Smooth noise with a spread of about 1."""
    coarse = rng.standard_normal([int(side / length) + 2 for side in shape], np.float32)
    return np.asarray(Image.fromarray(coarse).resize(shape[::-1], Image.Resampling.BICUBIC))


def openwork(shape, kind, bar, rng):
    """The cover of a "wheel", "lattice", "ring" or "frame" whose bars are so many pixels wide."""
    sheet = Image.new("L", (2 * shape[1], 2 * shape[0]))
    pen, centre, bar = ImageDraw.Draw(sheet), np.array(shape[::-1]), max(round(2 * bar), 1)
    radius, turn = min(shape) * rng.uniform(0.6, 0.85), rng.uniform(0, np.pi)

    def place(x, y):
        return tuple(centre + radius * np.array([x, y]))

    if kind in ("wheel", "ring"):
        rim = round(bar * rng.uniform(1, 3) if kind == "wheel" else radius * rng.uniform(0.06, 0.6))
        pen.circle(place(0, 0), radius, outline=255, width=rim)
    if kind == "wheel":
        pen.circle(place(0, 0), radius * rng.uniform(0.02, 0.25), fill=255)
        for angle in turn + np.linspace(0, 2 * np.pi, rng.integers(3, 25), endpoint=False):
            pen.line([place(0, 0), place(0.99 * np.cos(angle), 0.99 * np.sin(angle))], 255, bar)
    if kind == "lattice":
        slant = rng.choice([0, 0, 1])
        for across in (1, -1)[: rng.choice([1, 2, 2])]:
            for at in np.arange(-2, 2, max(rng.uniform(0.12, 0.5), 2.2 * bar / radius)):
                ends = [(at - slant * across, -1), (at + slant * across, 1)]
                pen.line([place(*end[:: 1 if slant else across]) for end in ends], 255, bar)
        for side in (-1, 1):
            pen.polygon([place(side * x, y) for x, y in ((1, -1), (9, -1), (9, 1), (1, 1))], 0)
            pen.polygon([place(x, side * y) for x, y in ((-9, 1), (9, 1), (9, 9), (-9, 9))], 0)
        pen.rectangle([place(-1, -1), place(1, 1)], outline=255, width=round(bar * rng.uniform(1, 2)))
    if kind == "frame":
        joints = rng.uniform(-1, 1, (rng.integers(5, 14), 2))
        pen.polygon([place(*joint) for joint in joints[:4] * rng.uniform(0.3, 1)], 255)
        for index, joint in enumerate(joints):
            for other in (joints[index - 1], rng.choice(joints) * 0.5):
                pen.line([place(*joint), place(*other)], 255, round(bar * rng.uniform(0.6, 2)))
    return np.asarray(sheet.reduce(2)) / np.float32(255)


def solid(shape, rng):
    y, x = np.mgrid[-1 : 1 : shape[0] * 1j, -1 : 1 : shape[1] * 1j]
    power = rng.choice([2, 2, 8])
    reach = (abs(x / rng.uniform(0.35, 0.8)) ** power + abs(y / rng.uniform(0.35, 0.8)) ** power) ** (
        1 / power
    )
    return ((1 - reach + rng.uniform(0, 0.15) * waves(shape, 70, rng)) * 100).clip(0, 1).astype(np.float32)


def surface(shape, rng, colour=None):
    """A colour in uneven light, with or without a texture."""
    if colour is None:
        grey = rng.choice([rng.uniform(10, 250), 245, 30], p=[0.7, 0.2, 0.1])
        colour = rng.uniform(10, 245, 3) if rng.random() < 0.55 else grey + rng.uniform(-8, 8, 3)
    light = 1 + rng.choice([0, 0.03, 0.12]) * waves(shape, rng.uniform(60, 300), rng)
    light = light + rng.choice([0, 0, 0.03, 0.15]) * waves(shape, rng.uniform(1.5, 20), rng)
    return (light[..., None] * colour).astype(np.float32)


def shadow(cover, rng):
    """How much light the thing takes from its ground: in a copy of its shape, or in a pool at its foot."""
    if rng.random() < 0.5:
        cast = ndimage.shift(cover, rng.uniform((0, -30), (25, 30)), order=0)
    else:
        foot, squash, lean = np.flatnonzero(cover.any(axis=1))[-1], rng.uniform(2, 6), rng.uniform(-3, 3)
        matrix = np.array([[squash, 0], [lean, 1]])
        cast = ndimage.affine_transform(
            cover, matrix, np.array([foot - 25, 0]) - matrix[:, 0] * foot, order=0
        )
    return rng.uniform(0.2, 0.7) * ndimage.gaussian_filter(cast, rng.uniform(1, 9))


def photographed(cover, front, ground, rng):
    """The thing on its ground, with a camera's blur, grain and compression."""
    mixed = cover[..., None] * front + (1 - cover[..., None]) * ground
    mixed = ndimage.gaussian_filter(mixed, (*[rng.choice([0, 0.5, 0.9])] * 2, 0))
    mixed = mixed + rng.choice([0, 1, 2, 5]) * rng.standard_normal(mixed.shape, np.float32)
    picture = Image.fromarray(mixed.clip(0, 255).astype(np.uint8))
    if rng.random() < 0.4:
        picture.save(file := io.BytesIO(), "JPEG", quality=int(rng.integers(70, 96)))
        picture = Image.open(file)
    return np.asarray(picture)
