"""Taught classes beside ilastik's method: python benchmarks/examples.py DATA [--quality|--speed|--flag]

The peer is a forest of 100 trees on scikit-image's multiscale features, fitted on 10,000 pixels of each
example. Settings were tuned on the 1st, 3rd, 5th... file of each set, so only the others are scored.
IoU is pooled over the images, and its mean leaves out the background, which is class 0.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage
from skimage.draw import line
from skimage.feature import multiscale_basic_features
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score
from timing import print_table, side_by_side

import acsfcm

SETS = ("vessels", "cracks", "sandstone", "weeds", "tissue", "cells-1", "cells-2", "plants", "streets")
VOID, STREETS_VOID = -1, 11
FOREST_PIXELS = 10_000
STROKE_SHARE = 0.01


def read_truth(name, path):
    mask = Image.open(path)
    if name in ("sandstone", "weeds", "streets"):
        return np.where(np.asarray(mask) == STREETS_VOID, VOID, np.asarray(mask, int))
    if name.startswith("cells"):
        return (np.asarray(mask.convert("L"), int) + 64) // 128
    return ((np.asarray(mask) > 0) != (name == "plants")).astype(int)


def read_set(folder):
    """The examples and the images to score, each as (images, truths)."""
    images = [np.asarray(Image.open(path)) for path in sorted((folder / "images").iterdir())]
    truths = [read_truth(folder.name, path) for path in sorted((folder / "truth").iterdir())]
    count = 1 if folder.name == "sandstone" else 3
    return (images[:count], truths[:count]), (images[count::2], truths[count::2])


def strokes(truth, rng):
    """Random straight strokes, two pixels clear of outlines. A class's share is by the root of its area."""
    marks, length = np.full_like(truth, VOID), max(truth.shape) // 8
    classes, areas = np.unique(truth[truth != VOID], return_counts=True)
    for number, share in zip(classes, np.sqrt(areas) / np.sqrt(areas).sum(), strict=True):
        inside, drawn = ndimage.binary_erosion(truth == number, iterations=2), np.zeros(truth.shape, bool)
        places = np.argwhere(inside)
        while drawn.sum() < min(STROKE_SHARE * share * truth.size, len(places) / 2):
            middle, angle = rng.choice(places), rng.uniform(0, np.pi)
            half = np.array([np.sin(angle), np.cos(angle)]) * length / 2
            ends = np.clip([middle - half, middle + half], 0, np.array(truth.shape) - 1).round().astype(int)
            stroke = np.zeros_like(drawn)
            stroke[line(*ends.ravel())] = True
            drawn |= inside & (ndimage.binary_dilation(stroke, np.ones((2, 2))) if length > 20 else stroke)
        marks[drawn] = number
    return marks


def forest_features(image):
    features = multiscale_basic_features(image, channel_axis=-1 if image.ndim == 3 else None)
    return features.reshape(-1, features.shape[-1])


def learn_forest(images, marks):
    rng, points, classes = np.random.default_rng(0), [], []
    for image, own in zip(images, marks, strict=True):
        chosen = rng.permutation(np.flatnonzero(own != VOID))[:FOREST_PIXELS]
        points.append(forest_features(image)[chosen])
        classes.append(own.ravel()[chosen])
    forest = RandomForestClassifier(100, n_jobs=-1, random_state=0).fit(np.vstack(points), np.hstack(classes))

    def apply(image):
        shares = forest.predict_proba(forest_features(image))
        return forest.classes_[shares.argmax(axis=1)], lambda: shares.max(axis=1)

    return apply


def learn_ours(images, marks, deep=False):
    model = acsfcm.learn(images, [np.ma.masked_equal(own, VOID) for own in marks], deep=deep)
    ids = np.array([VOID, *model.taught.ids.values()])

    def apply(image):
        result = acsfcm.segment(image, model=model)
        return ids[result.labels.ravel()], lambda: result.memberships().max(axis=2).ravel()

    return apply


def scores(apply, images, truths):
    """Pooled mean IoU, and the AUROC of uncertainty as a test for wrong pixels."""
    answers, truth = [apply(image) for image in images], np.hstack([truth.ravel() for truth in truths])
    known = truth != VOID
    found = np.hstack([labels for labels, _ in answers])[known]
    certainty, truth = np.hstack([certainty() for _, certainty in answers])[known], truth[known]
    hits, present = np.bincount(truth, found == truth), np.unique(truth)[1:]
    sizes = np.bincount(truth) + np.bincount(found, minlength=len(hits))[: len(hits)]
    iou = (hits[present] / (sizes - hits)[present]).mean()
    return iou, roc_auc_score((found != truth)[::7], -certainty[::7])


def quality(data, sets, learners):
    rows = []
    for name in sets:
        (images, masks), test = read_set(data / name)
        rng, is_thin = np.random.default_rng(0), name in ("vessels", "cracks")
        drawn = None if is_thin else [strokes(mask, rng) for mask in masks]
        for method, learn in learners.items():
            iou, auroc = scores(learn(images, masks), *test)
            from_strokes = "" if is_thin else f"{scores(learn(images, drawn), *test)[0]:.3f}"
            rows.append([name, method, f"{iou:.3f}", from_strokes, f"{auroc:.3f}"])
    print_table(["Set", "Method", "Mean IoU", "From strokes", "AUROC"], rows)


def flag(data, sets):
    """Each set's model, on its own scored images and on two of every other kind."""
    read, rows = {name: read_set(data / name) for name in sets}, []
    for name, ((images, masks), (own, _)) in read.items():
        model = acsfcm.learn(images, [np.ma.masked_equal(mask, VOID) for mask in masks])
        kinds = [other for other in sets if other != name and {name, other} != {"weeds", "plants"}]
        others = [image for other in kinds for image in read[other][1][0][:2]]
        if images[0].ndim == 2:  # a grey model would refuse them
            others = [np.asarray(Image.fromarray(image).convert("L")) for image in others]
        flags = [
            [acsfcm.segment(image, model=model).is_unlike_examples for image in part]
            for part in (own, others)
        ]
        rows.append([name, *(f"{sum(part)} of {len(part)}" for part in flags)])
    print_table(["Set", "Own images flagged", "Others flagged"], rows)


def speed(data, sets):
    rows = []
    for name in sets:
        examples, (images, _) = read_set(data / name)
        learned = {}

        def learn(learner, examples=examples, learned=learned):
            learned[learner] = learner(*examples)

        learning = side_by_side({"forest": partial(learn, learn_forest)}, rounds=1, warm_up=False)
        learning |= side_by_side({"acsfcm": partial(learn, learn_ours)}, rounds=3)
        applying = side_by_side(
            {
                "forest": partial(learned[learn_forest], images[1]),
                "acsfcm": partial(learned[learn_ours], images[1]),
            },
            rounds=3,
        )
        for step, seconds in (("learn", learning), ("apply", applying)):
            forest, ours = seconds["forest"], seconds["acsfcm"]
            rows.append([name, step, f"{forest * 1000:.0f}", f"{ours * 1000:.1f}", f"{forest / ours:.0f}×"])
    print_table(["Set", "Step", "Forest, ms", "acsfcm, ms", "Faster by"], rows)


if __name__ == "__main__":
    everyone = {"forest": learn_forest, "acsfcm": learn_ours, "deep": partial(learn_ours, deep=True)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--quality", action="store_true")
    parser.add_argument("--speed", action="store_true")
    parser.add_argument("--methods", nargs="+", choices=everyone, default=everyone, help="for --quality")
    parser.add_argument("--flag", action="store_true")
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    arguments = parser.parse_args()
    everything = not (arguments.quality or arguments.speed or arguments.flag)
    if arguments.quality or everything:
        quality(arguments.data, arguments.sets, {name: everyone[name] for name in arguments.methods})
    if arguments.flag or everything:
        flag(arguments.data, arguments.sets)
    if arguments.speed or everything:
        speed(arguments.data, arguments.sets)
