"""The pictures that the subject's models are fitted on, each with the masks that someone might want of it."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage
from scipy.io import loadmat

from acsfcm.core.windows import bounds

CROPS, PAIRS, SCENES, BACKDROPS, WALLS = 250, 140, 140, 40, 20
ALSO_IN_SUBJECTS_VAL = {"118020", "145014", "189011", "24004"}  # of the first SCENES photos of BSDS500


class Picture(NamedTuple):
    name: str
    photo: int
    """Pictures made from one photo share a number, and so a fold."""
    rgb: np.ndarray
    main: np.ndarray | None
    """The main subject, where that is known. It may be empty."""
    others: tuple[np.ndarray, ...] = ()
    """What only a hint could ask for."""


def subject_photos(folder: Path) -> list[Picture]:
    pictures = []
    for number, path in enumerate(sorted((folder / "images").iterdir())):
        truth = np.asarray(Image.open(folder / "truth" / f"{path.stem}.png").convert("L")) > 127
        parts, count = ndimage.label(truth)
        large = [parts == part for part in range(1, count + 1) if (parts == part).mean() > 0.01]
        rgb = np.asarray(Image.open(path).convert("RGB"))
        pictures.append(Picture(f"photo-{path.stem}", number, rgb, truth, tuple(large) if large[1:] else ()))
    return pictures


def scaled(array: np.ndarray, scale: float) -> np.ndarray:
    size = [max(round(side * scale), 1) for side in array.shape[1::-1]]
    return np.asarray(Image.fromarray(array).resize(size, Image.Resampling.BILINEAR))


def mirrored_crop(picture: Picture, rng: np.random.Generator) -> Picture:
    """What a closer look sees."""
    window = []
    for axis in bounds(picture.main):
        before, after = (rng.uniform(0.05, 0.35, 2) * (axis.stop - axis.start)).astype(int) + 4
        window.append(slice(max(axis.start - before, 0), axis.stop + after))
    rgb, main = (array[tuple(window)][:, ::-1].copy() for array in (picture.rgb, picture.main))
    return Picture(f"crop-{picture.name}", picture.photo, rgb, main)


def pair(host: Picture, guest: Picture, rng: np.random.Generator) -> Picture:
    """A small second subject, pasted into a photo that has one."""
    window, (height, width) = bounds(guest.main), host.main.shape
    tall, wide = guest.main[window].shape
    scale = rng.uniform(0.2, 0.6) * min(height / tall, width / wide)
    colours, alpha = scaled(guest.rgb[window], scale), scaled(guest.main[window].astype(np.float32), scale)
    top, left = rng.integers(height - len(alpha)), rng.integers(width - alpha.shape[1])
    place = np.s_[top : top + len(alpha), left : left + alpha.shape[1]]
    rgb, pasted = host.rgb.copy(), np.zeros_like(host.main)
    rgb[place] = alpha[..., None] * colours + (1 - alpha[..., None]) * rgb[place]
    pasted[place] = alpha > 0.5
    return Picture(f"pair-{host.name}", host.photo, rgb, None, (pasted, pasted, host.main & ~pasted))


def scene(path: Path, number: int) -> Picture:
    """A BSDS500 photo with the objects among its regions, as the two people who drew fewest saw them."""
    people = loadmat(path.parent.parent / "truth" / f"{path.stem}.mat")["groundTruth"][0]
    objects = []
    for labels in sorted((person["Segmentation"][0, 0] for person in people), key=np.max)[:2]:
        for label in np.unique(labels):
            mask = labels == label
            on_frame = np.concatenate([mask[0], mask[-1], mask[:, 0], mask[:, -1]]).mean()
            if 0.01 < mask.mean() < 0.5 and on_frame < 0.4 * mask.mean() ** 0.5:
                objects.append(mask)
    rgb = np.asarray(Image.open(path).convert("RGB"))
    return Picture(f"scene-{path.stem}", number, rgb, None, tuple(objects))


def backdrop(picture: Picture) -> Picture:
    """The larger of the strips to the left and the right of the subject."""
    columns = bounds(picture.main)[1]
    rgb = max(picture.rgb[:, : columns.start], picture.rgb[:, columns.stop :], key=np.size)
    rgb = rgb[: 3 * rgb.shape[1] // 2].copy()
    return Picture(f"backdrop-{picture.name}", picture.photo, rgb, np.zeros(rgb.shape[:2], bool))


def wall(number: int, rng: np.random.Generator) -> Picture:
    """Uneven light on a grainy surface."""
    y, x = np.mgrid[-1:1:300j, -1:1:400j] - rng.uniform(-0.7, 0.7, (2, 1, 1))
    light = 1 - rng.uniform(0, 0.15) * (x * x + y * y) + rng.uniform(-0.1, 0.1) * x
    grain = ndimage.gaussian_filter(rng.standard_normal(x.shape), rng.uniform(0, 2))
    shade = light + rng.uniform(0, 0.05) * grain / grain.std()
    rgb = shade[..., None] * (rng.uniform(80, 220) + rng.uniform(-30, 30, 3))
    return Picture(f"wall-{number}", number, rgb.clip(0, 255).astype(np.uint8), np.zeros(x.shape, bool))


def training_pictures(data: Path) -> Iterator[Picture]:
    rng = np.random.default_rng(0)
    photos = subject_photos(data / "subjects" / "train")
    yield from photos
    shuffled = [photos[index] for index in rng.permutation(len(photos))]
    yield from (mirrored_crop(photo, rng) for photo in shuffled[:CROPS])
    yield from (pair(host, guest, rng) for host, guest in zip(shuffled[-PAIRS:], shuffled, strict=False))
    paths = sorted((data / "bsds500" / "train" / "images").glob("*.jpg"))[:SCENES]
    paths = [path for path in paths if path.stem not in ALSO_IN_SUBJECTS_VAL]
    yield from (found for number, path in enumerate(paths) if (found := scene(path, number)).others)
    yield from sorted(map(backdrop, photos), key=lambda picture: -picture.rgb.size)[:BACKDROPS]
    yield from (wall(number, rng) for number in range(WALLS))
