"""Fit the network that decides a subject's pixels: python training/subject_detail.py DATA CACHE.

It needs PyTorch, and takes about ten minutes on one core. It learns from the photos of subjects/train, with
coarse masks, from their subjects on other grounds, and from drawn things.
"""

import argparse
import pickle
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from scipy import ndimage
from subject_drawings import openwork, photographed, shadow, solid, surface, waves
from subject_pictures import scaled, subject_photos
from torch import nn

from acsfcm.core import image
from acsfcm.methods.analysis import ImageAnalysis
from acsfcm.methods.subject.detail import NETWORK, evidence
from acsfcm.methods.subject.view import whole_view

WIDTHS = (12, 16, 24, 32, 32)
KINDS = {"photo": 0.42, "pasted": 0.16, "marked": 0.1, "openwork": 0.32}
CASES, STEPS, BATCH, CROP = 1500, 9000, 8, 112
KEPT = 360  # the side of the part of each picture that is kept in memory
RATIO_PLANE = 12  # of the evidence: how much commoner a colour is inside the mask than outside
HOLE_COST = 4  # a hole in the subject is worse than some ground left on it


class Network(nn.Module):
    """A U-Net that gives a change to the coarse mask, which is its first plane."""

    def __init__(self, planes):
        super().__init__()

        def layer(inputs, outputs, size=3, stride=1):
            return nn.Sequential(nn.Conv2d(inputs, outputs, size, stride, size // 2), nn.ReLU())

        pairs = list(pairwise(WIDTHS))
        self.first = layer(planes, WIDTHS[0], 1)
        self.down = nn.ModuleList(nn.Sequential(layer(a, b, stride=2), layer(b, b)) for a, b in pairs)
        self.across = nn.ModuleList(nn.Conv2d(b, a, 1) for a, b in pairs)
        self.up = nn.ModuleList(layer(a, a, 3 if index else 1) for index, (a, _) in enumerate(pairs))
        self.last = nn.Conv2d(WIDTHS[0], 1, 3, padding=1)

    def forward(self, planes):
        levels = [self.first(planes - 0.5)]
        for down in self.down:
            levels.append(down(levels[-1]))
        values = levels.pop()
        for across, up in zip(self.across[::-1], self.up[::-1], strict=True):
            skip = levels.pop()
            values = up(skip + F.interpolate(across(values), skip.shape[2:]))
        return 4 * self.last(values) + 4 * planes[:, :1] - 2


def grown(mask, radius):
    return ndimage.maximum_filter(mask, 2 * int(radius) + 1)


def roughened(truth, closing, rng):
    """A mask as coarse as those of SAM: gaps are bridged, thin parts lost, and the outline strays."""
    mask = ~grown(~grown(np.pad(truth, closing + 1), closing), closing)[
        (slice(closing + 1, -closing - 1),) * 2
    ]
    if rng.random() < 0.3:
        mask = ndimage.binary_fill_holes(mask)
    blur = rng.uniform(1, 4)
    level = (
        0.45 + rng.uniform(-0.15, 0.1) + rng.uniform(0.03, 0.15) * waves(truth.shape, rng.uniform(8, 40), rng)
    )
    return ndimage.gaussian_filter(mask.astype(np.float32), blur) > level.clip(0.1, 0.9)


def photo_case(photo, rng):
    rgb, truth = photo.rgb, photo.main
    if rng.random() < 0.5:  # the best that whole superpixels can do, with a few of the doubtful ones wrong
        view = whole_view(ImageAnalysis(image.Image(rgb, is_color=True), threads=1), deep=False)
        shares = np.bincount(view.node_map.ravel(), truth.ravel()) / np.bincount(view.node_map.ravel()).clip(
            1
        )
        mask = (shares > rng.uniform(0.05, 0.85, len(shares)))[view.node_map]
    else:
        mask = roughened(truth, rng.integers(8), rng)
    scale = rng.choice([0.7, 1, 1, 1.6, 2.4])
    return scaled(rgb, scale), *(scaled(each.astype(np.float32), scale) for each in (mask, truth))


def drawn_case(kind, photos, grounds, rng):
    def texture():
        picture = Image.open(grounds[rng.integers(len(grounds))]).convert("RGB")
        size = np.multiply(picture.size, rng.choice([1, 0.6, 0.25]))
        corner = rng.uniform(0, picture.size - size)
        return np.asarray(picture.resize(shape[::-1], box=(*corner, *corner + size - 1e-3)), np.float32)

    shape, colour = tuple(rng.integers(200, 420, 2)), None
    if kind == "pasted":
        photo = photos[rng.integers(len(photos))]
        front, shape = photo.rgb.astype(np.float32), photo.main.shape
        cover = ndimage.gaussian_filter((~grown(~photo.main, 1)).astype(np.float32), 0.6)
        if rng.random() < 0.5:  # a ground that shares a colour with the subject
            colour = rng.choice(front[photo.main]) + rng.uniform(-6, 6, 3)
    else:
        style = rng.choice(["wheel", "lattice", "ring", "frame"], p=[0.33, 0.33, 0.12, 0.22])
        cover = (
            solid(shape, rng) if kind == "marked" else openwork(shape, style, 1.5 * 10 ** rng.random(), rng)
        )
        front = texture() if rng.random() < 0.2 else surface(shape, rng)
    ground = texture() if colour is None and rng.random() < 0.6 else surface(shape, rng, colour)
    truth, behind = cover > 0.5, np.median(ground, axis=(0, 1))
    if kind == "marked":  # a label, spots or stripes in nearly the ground's colour
        marks = waves(shape, rng.uniform(8, 60), rng) > rng.uniform(0, 1)
        if rng.random() < 0.5:
            marks = solid(shape, rng) * ~grown(~truth, rng.integers(8, 40)) > 0.5
        tint = rng.choice([-1, 1]) * rng.uniform(7, 30) + rng.uniform(-5, 5, 3)
        front = np.where(marks[..., None], surface(shape, rng, behind + tint), front)
    cast = shadow(cover, rng) if truth.any() and rng.random() < 0.35 else 0 * cover
    ground = ground * (1 - cast[..., None])
    coarse = truth | ((cast > rng.uniform(0.3, 0.8) * cast.max()) & (rng.random() < 0.7))
    mask = roughened(coarse, rng.choice([0, 2, 6, 15, 40]) if kind == "openwork" else rng.integers(14), rng)
    if kind == "openwork":  # whole cells of it are taken, or whole bars missed
        cells, count = ndimage.label(~truth)
        is_taken = rng.random(count + 1) < rng.choice([0, 0, 0.3, 0.8])
        is_taken[[0, cells[0, 0]]] = False
        mask |= grown(is_taken[cells], 2)
        is_thick = grown(~grown(~truth, 6), 7)
        mask &= is_thick | (waves(shape, rng.uniform(30, 120), rng) < rng.choice([9, 9, 1, 0, -0.7]))
    if kind != "openwork" and truth.any() and rng.random() < 0.35:  # a neighbour of its kind
        offset = rng.choice([-1, 1]) * np.ptp(np.flatnonzero(truth.any(axis=0))) * rng.uniform(0.75, 1.1)
        other, colours = (np.roll(each, int(offset), 1) for each in (cover[..., None], front))
        ground = other * colours + (1 - other) * ground
    rgb, is_sky = photographed(cover, front, ground, rng), kind == "openwork" and rng.random() < 0.08
    return (rgb, ~mask, 1 - cover) if is_sky else (rgb, mask, cover)


def make_cases(data, rng):
    photos, grounds = (
        subject_photos(data / "subjects/train"),
        sorted((data / "bsds500/train/images").iterdir()),
    )
    cases = []
    for kind in rng.choice(list(KINDS), CASES, p=list(KINDS.values())):
        if kind == "photo":
            rgb, mask, truth = photo_case(photos[sum(case[0] == kind for case in cases) % len(photos)], rng)
        else:
            rgb, mask, truth = drawn_case(kind, photos, grounds, rng)
        mask = mask > 0.5
        if min(mask.shape) >= CROP and 0.005 < mask.mean() < 0.95:
            corner = (rng.choice(np.argwhere(mask)) - KEPT // 2).clip(
                0, np.subtract(mask.shape, KEPT).clip(0)
            )
            kept = np.s_[..., corner[0] : corner[0] + KEPT, corner[1] : corner[1] + KEPT]
            planes = np.dstack([*evidence(rgb, mask)[kept], truth[kept]]).astype(np.float16)
            mask, truth = mask[kept], truth[kept] > 0.5
            # Crops are centred on the mask, where it is wrong, and where it only looks so.
            tempting = ~grown(~(mask & truth), 4) & (planes[..., RATIO_PLANE] < 0)
            places = [
                rng.choice(np.argwhere(each), 32) for each in (mask, mask != truth, tempting) if each.any()
            ]
            cases.append((kind, planes, np.vstack(places)))
    return cases


def fit(cases, steps, rng):
    network = Network(cases[0][1].shape[2] - 1).to(memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(network.parameters(), 4e-3, weight_decay=0.02, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 4e-3, total_steps=steps, pct_start=0.1)
    for _ in range(steps):
        crops = []
        for index in rng.integers(len(cases), size=BATCH):
            _, planes, places = cases[index]
            corner = rng.choice(places) - rng.integers(CROP // 4, 3 * CROP // 4, 2)
            top, left = corner.clip(0, np.subtract(planes.shape[:2], CROP))
            crops.append(planes[top : top + CROP, left : left + CROP][:, :: rng.choice([1, -1])])
        batch = torch.from_numpy(np.stack(crops)).permute(0, 3, 1, 2)
        with torch.autocast("cpu", torch.bfloat16):
            logits = network(batch[:, :-1].bfloat16())
        optimiser.zero_grad()
        truth = batch[:, -1:].float()
        is_body = F.avg_pool2d(truth * batch[:, :1], 7, 7) > 0.99
        weights = 1 + (HOLE_COST - 1) * F.interpolate(is_body.float(), scale_factor=7)
        F.binary_cross_entropy_with_logits(logits.float(), truth, weights).backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1)
        optimiser.step()
        schedule.step()
    return network


def export(network):
    axes = {"evidence": {2: "rows", 3: "columns"}}
    example = torch.zeros(1, network.first[0].in_channels, CROP, CROP)
    torch.onnx.export(
        network,
        (example,),
        NETWORK,
        input_names=list(axes),
        dynamic_axes=axes,
        opset_version=18,
        dynamo=False,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("cache", type=Path)
    parser.add_argument("--steps", type=int, default=STEPS)
    options = parser.parse_args()
    torch.manual_seed(0)
    torch.set_num_threads(1)
    if not (path := options.cache / "detail.pickle").exists():
        options.cache.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            pickle.dump(make_cases(options.data, np.random.default_rng(0)), file)
    with path.open("rb") as file:
        export(fit(pickle.load(file), options.steps, np.random.default_rng(1)))


if __name__ == "__main__":
    main()
