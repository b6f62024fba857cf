"""Taught classes beside ilastik's method: python benchmarks/examples.py DATA [--quality|--speed]

The peer is a forest of 100 trees on scikit-image's multiscale features, fitted on 10,000 pixels of each
example. Settings were tuned on the 1st, 3rd, 5th... file of each set, so only the others are scored.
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
from sklearn.metrics import jaccard_score, roc_auc_score
from timing import print_table, side_by_side

import acsfcm

SETS = ("cells-1", "cells-2", "plants", "streets")
EXAMPLES = ((0, 8, 16), (3, 11, 19))  # positions in the folder
VOID, STREETS_VOID = -1, 11
FOREST_PIXELS = 10_000
STROKE_SHARE = 0.01


def read_set(folder):
    images = [np.asarray(Image.open(path).convert("RGB")) for path in sorted((folder / "images").iterdir())]
    truths = []
    for path in sorted((folder / "truth").iterdir()):
        if folder.name == "streets":
            truth = np.asarray(Image.open(path), int)
            truths.append(np.where(truth == STREETS_VOID, VOID, truth))
        else:
            truths.append((np.asarray(Image.open(path).convert("L"), int) + 64) // 128)
    return images, truths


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
    features = multiscale_basic_features(image, channel_axis=-1)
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
    iou = jaccard_score(truth, found, labels=np.unique(truth), average="macro")
    return iou, roc_auc_score((found != truth)[::7], -certainty[::7])


def quality(data, learners):
    rows = []
    for name in SETS:
        images, truths = read_set(data / name)
        for chosen in EXAMPLES:
            rng, others = np.random.default_rng(0), [i for i in range(1, len(images), 2) if i not in chosen]
            examples, masks = [images[i] for i in chosen], [truths[i] for i in chosen]
            test = [images[i] for i in others], [truths[i] for i in others]
            drawn = [strokes(mask, rng) for mask in masks]
            for method, learn in learners.items():
                iou, auroc = scores(learn(examples, masks), *test)
                from_strokes, _ = scores(learn(examples, drawn), *test)
                places = ", ".join(str(index + 1) for index in chosen)
                rows.append([name, places, method, f"{iou:.3f}", f"{from_strokes:.3f}", f"{auroc:.3f}"])
    print_table(["Set", "Examples", "Method", "Mean IoU", "From strokes", "AUROC"], rows)


def speed(data):
    rows = []
    for name in SETS:
        images, truths = read_set(data / name)
        examples = [images[i] for i in EXAMPLES[0]], [truths[i] for i in EXAMPLES[0]]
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
    arguments = parser.parse_args()
    if arguments.quality or not arguments.speed:
        quality(arguments.data, {name: everyone[name] for name in arguments.methods})
    if arguments.speed or not arguments.quality:
        speed(arguments.data)
