"""Accuracy on cells, plants and brain slices: python benchmarks/small_sets.py DATA [--deep].

Recipes were chosen on the 1st, 3rd, 5th... file of each set; these figures are from the others.
"""

import sys
from pathlib import Path

import numpy as np
from classical import PEERS, kmeans
from PIL import Image
from skimage.restoration import denoise_tv_chambolle
from timing import print_table

import acsfcm

# For each set: plain FCM, and the recipe, with the same number of classes.
RECIPES = {
    "cells-1": ({"classes": 3}, {"classes": 3, "color": "hsv", "distance": "adaptive"}),
    "cells-2": ({"classes": 4}, {"classes": 4, "color": "hsv", "distance": "adaptive", "smooth": 2}),
    "plants": ({"classes": 2, "color": "ab"}, {"classes": 2, "color": "ab", "texture": 0.3}),
}
DEEP_RECIPE = {"classes": 4, "deep": True}


def pairs(data, name, first=1):
    images, truths = (sorted((Path(data) / name / part).iterdir())[first::2] for part in ("images", "truth"))
    return [
        (np.array(Image.open(image)), np.array(Image.open(truth)).astype(np.uint8))
        for image, truth in zip(images, truths, strict=True)
    ]


def mean_iou(cases, segment, match="one-to-one"):
    return np.mean([acsfcm.evaluate(segment(image), truth, match=match).mean_iou for image, truth in cases])


def ours(**options):
    return lambda image: acsfcm.segment(image, **options)


def as_flags(options):
    return (
        "`"
        + " ".join(
            f"-k {value}" if name == "classes" else f"--{name} {value}".removesuffix(" True")
            for name, value in options.items()
        )
        + "`"
    )


def noisy_brains(data, first=1):
    """Each slice clean, with Gaussian noise of 9% of the white-matter level, and its truth."""
    rng = np.random.default_rng(0)
    for image, truth in pairs(data, "brain", first):
        noise = rng.normal(0, 0.09 * image[truth == 3].mean(), image.shape)
        yield image, (image + noise).clip(0, 255).round().astype(np.uint8), truth


def brain_table(data):
    slices = list(noisy_brains(data))

    def inside(image, head, **options):
        return acsfcm.segment(image, classes=3, mask=head, **options).labels[head]

    methods = {
        "`-k 3`, no noise": lambda clean, noisy, head: inside(clean, head),
        "`-k 3`": lambda clean, noisy, head: inside(noisy, head),
        "`-k 3 --smooth auto`": lambda clean, noisy, head: inside(noisy, head, smooth="auto"),
        "Total-variation denoising, then `-k 3`": lambda clean, noisy, head: inside(
            denoise_tv_chambolle(noisy, 0.08), head
        ),
        "k-means": lambda clean, noisy, head: kmeans(noisy[head][None], 3)[0],
    }
    for name, peer in PEERS.items():
        methods[f"{name}, many-to-one"] = lambda clean, noisy, head, peer=peer: peer(np.dstack([noisy] * 3))[
            head
        ]
    truth = np.concatenate([truth[truth > 0] for *_, truth in slices])[None]
    rows = []
    for name, method in methods.items():
        labels = [method(clean, noisy, truth > 0) for clean, noisy, truth in slices]
        match = "many-to-one" if "many" in name else "one-to-one"
        right = [
            acsfcm.evaluate(found[None], truth[truth > 0][None], match=match).accuracy * found.size
            for found, (*_, truth) in zip(labels, slices, strict=True)
        ]
        rows.append((name, f"{sum(right) / truth.size:.3f}"))
    print_table(["Brain slices", "Accuracy inside the head"], rows)


def main(data, deep):
    rows = []
    for name, (plain, recipe) in RECIPES.items():
        cases, k = pairs(data, name), plain["classes"]
        scores = [
            mean_iou(cases, method)
            for method in (ours(**recipe), ours(**plain), lambda image, k=k: kmeans(image, k))
        ]
        scores += [mean_iou(cases, method, "many-to-one") for method in (ours(), *PEERS.values())]
        rows.append((name, as_flags(recipe), *(f"{score:.3f}" for score in scores)))
    print_table(
        [
            "Set",
            "Recipe",
            "Mean IoU",
            "Plain FCM",
            "k-means",
            *(f"{name} †" for name in ("Our regions", *PEERS)),
        ],
        rows,
    )
    brain_table(data)
    if deep:
        print_table(
            ["Set", "Options", "Mean IoU"],
            [
                (
                    "cells-2",
                    as_flags(DEEP_RECIPE),
                    f"{mean_iou(pairs(data, 'cells-2'), ours(**DEEP_RECIPE)):.3f}",
                )
            ],
        )


if __name__ == "__main__":
    main(sys.argv[1], deep="--deep" in sys.argv)
