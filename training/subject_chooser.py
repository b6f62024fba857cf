"""Fit the MLP that weighs SAM's masks and ours: python training/subject_chooser.py DATA CACHE.

It needs PyTorch and pycocotools, and takes about eight minutes on one core. It learns from the 1st, 3rd,
5th... photos of `things` and `frames`, some of subjects/train, and large regions of bsds500/train.
"""

import argparse
import pickle
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from pycocotools.coco import COCO
from scipy.io import loadmat
from subject import WEIGHTS, Network, descend, save
from subject_pictures import ALSO_IN_SUBJECTS_VAL, subject_photos

from acsfcm.core import image
from acsfcm.core.windows import bounds
from acsfcm.matting.pyramid import Constraints
from acsfcm.methods.analysis import ImageAnalysis
from acsfcm.methods.subject.clicks import Click
from acsfcm.methods.subject.looks import pointed_at, prompt_for
from acsfcm.methods.subject.masks import depths, resized
from acsfcm.methods.subject.things import KINDS, corners, offers
from acsfcm.methods.subject.view import whole_view

PIXELS, STEPS, BATCH = 400, 1200, 64
CLICKS = ((1, 3), (0.4, 1), (0.15, 1), (0.15, 1))  # how near the middle each series is, and its length
SUBJECT_WEIGHT = 2  # one main subject is what most people cut out


def pictures(data):
    """Each photo's weight and pixels, and the masks that someone might want of it."""
    coco = COCO(data / "things/instances.json")
    for entry in sorted(coco.imgs.values(), key=lambda entry: entry["file_name"])[::2]:
        masks = [coco.annToMask(each) > 0 for each in coco.imgToAnns[entry["id"]] if not each.get("iscrowd")]
        rgb = np.asarray(Image.open(data / "things/images" / entry["file_name"]).convert("RGB"))
        yield 1, rgb, [mask for mask in masks if mask.mean() > 0.005]
    for photo in subject_photos(data / "subjects/train")[::4]:
        yield SUBJECT_WEIGHT, photo.rgb, [photo.main]
    for path in sorted((data / "frames/images").iterdir())[::2]:
        truth = np.asarray(Image.open(data / "frames/truth" / f"{path.stem}.png").convert("L"))
        yield SUBJECT_WEIGHT, np.asarray(Image.open(path).convert("RGB")), [truth > 0]
    for path in sorted((data / "bsds500/train/images").glob("*.jpg"))[:120:3]:  # sky, water and ground
        people = loadmat(data / "bsds500/train/truth" / f"{path.stem}.mat")["groundTruth"][0]
        labels = min((person["Segmentation"][0, 0] for person in people), key=np.max)
        masks = [labels == label for label in np.unique(labels[[0, -1]]) if (labels == label).mean() > 0.1]
        if path.stem not in ALSO_IN_SUBJECTS_VAL:
            yield 1, np.asarray(Image.open(path).convert("RGB")), masks


def sampled(found, truth, earlier, rng):
    """Features, and a weighted sample of the pixels that any offer or the truth has."""
    masks = found.masks.reshape(len(found.masks), -1)
    truth, earlier = (resized(each, found.masks.shape[1:]).ravel() > 0.5 for each in (truth, earlier))
    sets = np.vstack([masks > 0, truth, truth, earlier])
    chances = (sets / (sets.sum(axis=1, keepdims=True) + 1)).sum(axis=0)
    taken = rng.choice(len(truth), PIXELS, p=chances / chances.sum())
    missing = (0, KINDS - len(masks)), (0, 0)
    offered = np.arange(KINDS) < len(masks)
    pixels = np.array([truth[taken], earlier[taken], 1 / chances[taken]], np.float32)
    return np.pad(found.features, missing), np.pad(masks[:, taken], missing), offered, pixels


def cases_of(analysis, truth, rng):
    """A box, a careful click and careless ones, and further clicks on what a wrong choice would miss."""
    view = whole_view(analysis, deep=True)
    sam, truth = view.embedding(analysis), resized(truth, view.node_map.shape) > 0.5
    nothing, unmarked, box = np.zeros_like(truth), view.labels_of(Constraints()), bounds(truth)
    boxed = view.painted(view.clustered(view.labels_of(Constraints(box=view.window_of(truth)))))
    yield sampled(offers(view, sam, corners(box, truth.shape), boxed), truth, nothing, rng)
    for care, count in CLICKS:
        clicks, mask = [], nothing
        for _ in range(count):
            depth = depths(truth & ~mask)
            if (truth & ~mask).sum() < 0.06 * truth.sum() or depth.max() < depths(mask & ~truth).max():
                break
            place = rng.choice(np.argwhere(depth >= care * depth.max()))
            clicks.append(Click(*place.tolist(), True))
            prompts, ours = [prompt_for(view, click) for click in clicks], pointed_at(view, unmarked, clicks)
            found = offers(view, sam, prompts, ours, mask if mask.any() else None)
            yield sampled(found, truth, mask, rng)
            mask = mask | (resized(found.masks[rng.choice([1, 2, 2, 2])], truth.shape) > 0)


def make_cases(data, rng):
    cases = []
    for weight, rgb, masks in pictures(data):
        analysis = ImageAnalysis(image.Image(rgb, is_color=True), threads=1)
        cases += [(weight, *case) for mask in masks for case in cases_of(analysis, mask, rng)]
    return [np.array(column) for column in zip(*cases, strict=True)]


def fit(weights, features, masks, offered, pixels, rng):
    network = Network(features[offered], 48, 1, dropout=0.1)

    def next_loss():
        batch = rng.choice(len(weights), BATCH, p=weights / weights.sum())
        scores = network(np.vstack(features[batch])).view(BATCH, KINDS)
        shares = scores.masked_fill(~torch.from_numpy(offered[batch]), -1e9).softmax(1)
        truth, earlier, areas = torch.from_numpy(pixels[batch]).unbind(1)
        chosen = (
            (1.5 * (shares[..., None] * torch.from_numpy(masks[batch])).sum(1)).sigmoid().maximum(earlier)
        )
        both = (areas * chosen * truth).sum(1)
        return 1 - (both / ((areas * (chosen + truth)).sum(1) - both)).mean()

    descend([network], STEPS, 1e-2, 0.2, next_loss)
    return network.exported()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("cache", type=Path)
    options = parser.parse_args()
    torch.manual_seed(0)
    torch.set_num_threads(1)
    if not (path := options.cache / "chooser.pickle").exists():
        options.cache.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pickle.dumps(make_cases(options.data, np.random.default_rng(0))))
    save(
        {"chooser": fit(*pickle.loads(path.read_bytes()), np.random.default_rng(1))}, WEIGHTS / "chooser.npz"
    )


if __name__ == "__main__":
    main()
