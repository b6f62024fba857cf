"""Examples for the counting network: altered crops of public nuclei, and drawn scenes, with their targets."""

import cv2
import numpy as np
import objects_drawings as drawings
from objects_drawings import SIDE, Scene, blurred, depths, largest, log_uniform, texture
from PIL import Image
from skimage.measure import label
from skimage.morphology import skeletonize

from acsfcm.networks.objects import WIDTH, Exposure, peak_of, projection

WIDTHS_TOLD = 3.5, 44
DEEPEST = 6  # pixels; beyond this depth a wide object is level
STAINS = np.array([drawings.HAEMATOXYLIN, drawings.EOSIN, drawings.DAB])


def annotated(folder, step=1):
    """Each picture, its objects, and their median width."""
    pictures = []
    for path in sorted((folder / "images").iterdir())[::step]:
        pixels = np.asarray(Image.open(path).convert("RGB"), np.float32) / 255
        numbers = np.asarray(Image.open(folder / "truth" / f"{path.stem}.png"), np.float32)
        areas = np.unique(numbers, return_counts=True)[1][1:]
        pixels = pixels if np.ptp(pixels, axis=2).any() else pixels[..., 0].copy()
        pictures.append((pixels, numbers, 2 * np.sqrt(np.median(areas) / np.pi)))
    return pictures


def cropped(rng, pictures, width):
    """Around one of the objects, turned, stretched and warped, with objects of about this width."""
    pixels, numbers, own_width = pictures[rng.integers(len(pictures))]
    step, angle = own_width / width, rng.uniform(0, 7)
    places = rng.integers(numbers.shape, size=(200, 2))
    y, x = places[np.argmax(numbers[tuple(places.T)] > 0)]
    plane = (drawings.COLUMNS - SIDE / 2) * log_uniform(rng, 0.8, 1.25) + 1j * (drawings.ROWS - SIDE / 2)
    if rng.random() < 0.5:
        plane += (texture(rng, 24) + 1j * texture(rng, 24)) * rng.uniform(0, 2)
    # The crop keeps within the picture where it can, since a mirrored object has a false shape.
    margins = [min(0.45 * SIDE * step, side / 2) for side in numbers.shape]
    y, x = np.clip([y, x], margins, np.subtract(numbers.shape, margins))
    plane = (plane * np.exp(1j * angle) * step + x + 1j * y).astype(np.complex64)
    grid = plane.real.copy(), plane.imag.copy()
    if step > 1.3:
        top, left = (max(int(centre - SIDE * step), 0) for centre in (y, x))
        bottom, right = (int(centre + SIDE * step) for centre in (y, x))
        pixels, numbers = (
            blurred(pixels[top:bottom, left:right], 0.36 * step),
            numbers[top:bottom, left:right],
        )
        grid = grid[0] - left, grid[1] - top
    pixels = cv2.remap(pixels, *grid, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
    numbers = cv2.remap(numbers, *grid, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REFLECT)
    return pixels, label(numbers.astype(np.int32)).astype(np.int32)


def fluorescent(rng, pictures, width):
    pixels, numbers = cropped(rng, pictures, width)
    if pixels.ndim == 3:
        pixels = pixels.mean(axis=2)
    if numbers.any() and not numbers.all():
        low, high = np.median(pixels[numbers == 0]), np.median(pixels[numbers > 0])
        pixels = (pixels - low) / max(high - low, 0.01)
    if rng.random() < 0.08:
        return drawings.in_tissue(rng, pixels.clip(0, 2.5) ** 0.7, numbers, width)
    if rng.random() < 0.3:
        pixels = drawings.photographed(
            rng, pixels + 0.5 * drawings.ground(rng, width), log_uniform(rng, 0.01, 0.2)
        )
    if rng.random() < 0.15:
        pixels, direction = drawings.coloured(rng, pixels, np.zeros_like(numbers))
        return Scene(pixels, numbers, direction)
    return Scene(pixels[..., None], numbers, np.ones(1))


def stained(rng, pictures, width):
    """With stains of other strengths and hues."""
    pixels, numbers = cropped(rng, pictures, width)
    amounts = -np.log(pixels.clip(0.02, 1)) @ np.linalg.inv(STAINS)
    amounts *= np.exp(rng.normal(0, 0.2, 3) + rng.normal(0, 0.2)).astype(np.float32)
    if rng.random() < 0.4:
        amounts[..., rng.integers(2)] *= np.exp(0.2 * texture(rng, 50))
    pixels = np.exp(-amounts @ (STAINS + rng.normal(0, 0.035, (3, 3)).astype(np.float32)))
    if rng.random() < 0.3:
        soft = blurred(pixels, rng.uniform(0.5, 1.2))
        pixels = soft if rng.random() < 0.6 else 1.7 * pixels - 0.7 * soft
    if rng.random() < 0.3:
        pixels += texture(rng, 0.5)[..., None] * rng.uniform(0, 0.03)
    return Scene(pixels, numbers, -np.ones(3))


def as_seen(rng, scene):
    """The signal and hues. Sections are also seen in grey, and as their haematoxylin alone."""
    pixels, direction = scene.pixels, scene.direction
    if len(direction) == 3 and (direction == -1).all():
        choice = rng.random()
        if choice < 0.1:
            pixels, direction = -np.log(pixels.clip(1e-3, 1)) @ np.linalg.inv(STAINS)[:, :1], np.ones(1)
        elif choice < 0.15:
            pixels, direction = pixels.mean(axis=2, keepdims=True), -np.ones(1)
        else:  # as two classes would divide it
            some = pixels[::4, ::4].reshape(-1, 3)
            is_dark = some.sum(axis=1) <= some.sum(axis=1).mean()
            direction = some[is_dark].mean(axis=0) - some.mean(axis=0)
            direction = direction / (np.linalg.norm(direction) + 1e-9) + rng.normal(0, 0.04, 3)
    return np.tensordot(projection(direction, len(direction) == 3), pixels.astype(np.float32), (1, 2))


def guide(rng, numbers, signal, width):
    """A class as it might be taught: exact, or swollen, ragged and led astray by the picture."""
    field = (numbers > 0).astype(np.float32)
    if rng.random() < 0.6:
        field = blurred(field, max(width * rng.uniform(0.03, 0.15), 0.5)) + rng.uniform(-0.1, 0.25)
        field += texture(rng, max(width * rng.uniform(0.1, 0.5), 1)) * rng.uniform(0, 0.15)
        field += (signal - signal.mean()) / (signal.std() + 1e-6) * rng.uniform(0, 0.2)
    return blurred(np.where(field > 0.5, 1, -1), rng.uniform(0.2, 0.6))


def targets(scene):
    """Those of the fields of `acsfcm.networks.objects.Prediction`."""
    numbers, depth = scene.numbers, depths(scene.numbers)
    deepest = largest(depth, numbers)
    widths = np.minimum(2 * np.sqrt(np.bincount(numbers.ravel()) / np.pi), 3 * deepest + 1.5).clip(1)
    height = np.minimum(depth / deepest[numbers].clip(0.5, DEEPEST), 1)
    is_long = (numbers > 0) & (np.bincount(numbers.ravel()) > 14 * deepest**2 + 40)[numbers]
    if scene.is_long:  # nothing is to be parted, and a level top is easier to learn than an unbroken ridge
        height = numbers > 0
    elif is_long.any():  # a rod or a ring is level along its skeleton
        away = cv2.distanceTransform((~skeletonize(is_long)).astype(np.uint8), cv2.DIST_L2, 5).clip(0, SIDE)
        height = np.maximum(height, is_long * depth / (depth + away).clip(0.5))
    is_told = (widths < WIDTHS_TOLD[1]) & ((widths > WIDTHS_TOLD[0]) | scene.is_long)
    return (
        numbers > 0,
        height,
        np.full(numbers.shape, scene.is_long),
        is_told[numbers] & (height > 0.5),
        np.log2(widths / WIDTH)[numbers],
    )


class Examples:
    """An endless supply. One in seven is at a wrong scale, and teaches only how wide its objects are."""

    def __init__(self, data, with_tissue):
        glowing, sections = (annotated(data / f"nuclei/{name}-more") for name in ("fluorescent", "stained"))
        tissue = annotated(data / "tissue", 2) if with_tissue else None
        self.sources = {
            (lambda rng, width: fluorescent(rng, glowing, width)): 21,
            (lambda rng, width: stained(rng, sections, width)): 9,
            (lambda rng, width: stained(rng, tissue, width)): 26 if with_tissue else 0,
            drawings.tissue: 1 if with_tissue else 20,
            drawings.things: 27,
            drawings.colonies: 3,
            drawings.unstained: 3,
            drawings.grains: 2,
            drawings.empty: 8,
        }

    def draw(self, rng):
        """(11, SIDE, SIDE): the five inputs, the five targets, and the weight of the outlines."""
        shares = np.array(list(self.sources.values()))
        source = list(self.sources)[rng.choice(len(shares), p=shares / shares.sum())]
        is_to_scale = rng.random() < 0.85
        if is_to_scale:
            width = WIDTH * np.exp(rng.normal(0, 0.18)) if rng.random() < 0.7 else log_uniform(rng, 6.5, 26)
        else:
            width = log_uniform(rng, 2.5, 9) if rng.random() < 0.4 else log_uniform(rng, 24, 140)
        scene = source(rng, float(width))
        planes, part = as_seen(rng, scene), np.s_[..., ::2, ::2]
        if rng.random() < 0.1:
            bar = drawings.scale_bar(rng)
            level = np.ptp(planes[0]) * log_uniform(rng, 0.05, 1 if rng.random() < 0.7 else 30)
            planes[0, bar], scene = planes[0].max() + level, scene._replace(numbers=scene.numbers * ~bar)
        elif rng.random() < 0.12:  # a small picture, whose edges are drawn out to fill the input
            sides = [int(log_uniform(rng, 10, 130)) for _ in range(2)]
            margins = [((SIDE - side) // 2, (SIDE - side + 1) // 2) for side in sides]
            part = (..., *(slice(before, -after) for before, after in margins))
            planes = np.pad(planes[part], [(0, 0), *margins], "edge")
            scene = scene._replace(numbers=np.pad(scene.numbers[part], margins, "edge"))
        values = planes[part].reshape(len(planes), -1)
        medians, spread, peak = Exposure.measured(values, peak_of(values[0]))
        # The rest of a larger picture may be emptier, or brighter.
        spread = max(spread * log_uniform(rng, 0.15, 1.5), peak / 50) if rng.random() < 0.25 else spread
        exposure = Exposure(
            medians + rng.normal(0, 0.15 * spread, len(planes)), spread, peak * log_uniform(rng, 0.7, 1.6)
        )
        inputs = exposure.inputs(planes, 0)
        if rng.random() < (0.4 if scene.is_long else 0.13) and scene.numbers.any():
            inputs[4] = guide(rng, scene.numbers, planes[0], width)
            if rng.random() < (
                0.4 if scene.is_long else 0.2
            ):  # the picture may say nothing of a class's parts
                patches = np.tanh(texture(rng, log_uniform(rng, 1, 20)) * log_uniform(rng, 1, 8))
                inputs[:4] = rng.normal(0, 0.6, (4, 1, 1)) * patches
                inputs[[0, 3]] += (inputs[4] + 1) * rng.random()
        return np.array(
            [*inputs, *targets(scene), np.full((SIDE, SIDE), is_to_scale * (1 + scene.is_long))], np.float16
        )
