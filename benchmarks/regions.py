"""Regions on BSDS500 `val`, beside classical methods: python benchmarks/regions.py DATA [--deep]."""

import sys

import bsds
import numpy as np
from classical import PEERS, kmeans
from photos import enlarged, landscapes
from timing import print_table, side_by_side

import acsfcm


def scores(cases, segment):
    """Covering is pooled over people and photos; the others are means over photos."""
    results = [acsfcm.evaluate(segment(photo), list(truths)) for photo, truths in cases]
    covering = np.average(
        [result.covering for result in results], weights=[len(truths) for _, truths in cases]
    )
    means = [np.mean([getattr(result, name) for result in results]) for name in ("pri", "vi", "boundary_f")]
    return [f"{score:.3f}" for score in (covering, *means)]


def deep_time(data):
    """The whole call beside the forward pass that it holds."""
    import torch

    from acsfcm.features.backbone import DEFAULT_MODEL, load_backbone

    model, inputs = load_backbone(DEFAULT_MODEL), []
    model.register_forward_pre_hook(lambda _, arguments: inputs.append(arguments[0]))
    small, rows = landscapes(data, 4), []
    for size, photos in (("481×321", small), ("12 MP", [enlarged(photo, 12) for photo in small])):
        inputs.clear()
        for photo in photos:
            acsfcm.segment(photo, deep=True)
        seen = list(inputs)
        contenders = {
            "call": lambda photos=photos: [acsfcm.segment(photo, deep=True) for photo in photos],
            "model": torch.inference_mode()(lambda seen=seen: [model(batch) for batch in seen]),
        }
        call, forward = (seconds / len(photos) for seconds in side_by_side(contenders).values())
        rows.append((size, f"{1000 * call:.0f} ms", f"{1000 * forward:.0f} ms", f"{call / forward:.2f}×"))
    print_table(["Photo", "`deep=True`", "Its forward pass", "Ratio"], rows)


def main(data, deep):
    cases = [bsds.load(path) for path in bsds.photo_paths(data, "val")]
    methods = {"acsfcm `--deep`": lambda photo: acsfcm.segment(photo, deep=True)} if deep else {}
    methods |= {
        "acsfcm": acsfcm.segment,
        **PEERS,
        "acsfcm `-k 4`": lambda photo: acsfcm.segment(photo, classes=4),
        "k-means, k = 4": kmeans,
    }
    print_table(
        ["Method", "Covering", "PRI", "VI", "Boundary F"],
        [(name, *scores(cases, method)) for name, method in methods.items()],
    )
    alike = [
        acsfcm.evaluate(acsfcm.segment(large).labels[4::9, 4::9], acsfcm.segment(photo).labels).covering
        for photo, large in ((photo, enlarged(photo, (9 * 481, 9 * 321))) for photo in landscapes(data, 20))
    ]
    print("Covering of a photo's regions by those of its 12.5 MP enlargement:")
    print(f"median {np.median(alike):.2f}, lowest {min(alike):.2f}\n")
    if deep:
        deep_time(data)


if __name__ == "__main__":
    main(sys.argv[1], deep="--deep" in sys.argv)
