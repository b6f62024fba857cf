"""Time the scores beside other libraries, measure their memory on a large pair, and their growth.

Usage: python benchmarks/evaluation.py DATA [--photos N] [--rounds N] [--megapixels N] [--growth]
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.io import loadmat
from scipy.ndimage import distance_transform_edt
from skimage.metrics import variation_of_information
from skimage.segmentation import felzenszwalb
from sklearn.metrics import jaccard_score, rand_score
from timing import peak_megabytes, print_table, run_python, side_by_side

from acsfcm import evaluate
from acsfcm.scores.boundaries import boundary_counts

LARGE_LABELS = 50_000
SCORE_FILES = "import sys, acsfcm; scores = acsfcm.evaluate(*sys.argv[1:]); "
READ = {
    "PRI, VI, covering": "scores.pri, scores.vi, scores.covering",
    "every score": "scores.to_json()",
}


def segment(photo):
    return felzenszwalb(photo, scale=300, min_size=200)


def bsds_cases(data, count):
    for path in sorted((data / "bsds500/val/images").glob("*.jpg"))[:count]:
        photo = np.asarray(Image.open(path))
        people = loadmat(data / f"bsds500/val/truth/{path.stem}.mat", simplify_cells=True)["groundTruth"]
        yield photo, segment(photo), [np.ascontiguousarray(person["Segmentation"]) for person in people]


def cells(seed, megapixels, labels):
    """A 4:3 mask of the areas nearest to random points."""
    height = round((megapixels * 1e6 * 3 / 4) ** 0.5)
    seeds = np.zeros((height, height * 4 // 3), np.min_scalar_type(labels))
    seeds.flat[np.random.default_rng(seed).choice(seeds.size, labels, replace=False)] = np.arange(labels) + 1
    return seeds[tuple(distance_transform_edt(seeds == 0, return_distances=False, return_indices=True))]


def table_scores(name, pairs, rounds):
    def ours():
        for predicted, truth in pairs:
            scores = evaluate(predicted, truth, match="none")
            _ = scores.pri, scores.vi, scores.mean_iou

    def peers():
        for predicted, truth in pairs:
            rand_score(truth.ravel(), predicted.ravel())
            jaccard_score(truth.ravel(), predicted.ravel(), average="macro")
            variation_of_information(truth, predicted)

    seconds = side_by_side({"ours": ours, "peers": peers}, rounds)
    milliseconds = (f"{1000 * each / len(pairs):.1f}" for each in seconds.values())
    return name, *milliseconds, f"{seconds['peers'] / seconds['ours']:.1f}×"


def boundary_scores(cases, rounds):
    def ours():
        for _, predicted, people in cases:
            void = np.zeros((1, *predicted.shape), bool)
            boundary_counts(predicted[None], [person[None] for person in people], void)

    def peer():
        for photo, _, _ in cases:
            segment(photo)

    seconds = side_by_side({"ours": ours, "peer": peer}, rounds)
    milliseconds = (f"{1000 * each / len(cases):.1f}" for each in seconds.values())
    return "BSDS, all people", *milliseconds, f"{seconds['ours'] / seconds['peer']:.2f}"


def large_pair(megapixels):
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{seed}.npy") for seed in range(2)]
        for seed, path in enumerate(paths):
            np.save(path, cells(seed, megapixels, LARGE_LABELS))
        for name, scores in READ.items():
            start = time.perf_counter()
            run_python("-c", SCORE_FILES + scores, *paths)
            seconds = time.perf_counter() - start
            yield name, f"{seconds:.1f}", f"{peak_megabytes('-c', SCORE_FILES + scores, *paths):.0f}"


def squares(count, shape):
    """A COCO document of small polygons."""
    corners = np.random.default_rng(0).uniform(0, 1, (count, 1, 2)) * shape[::-1]
    polygons = (corners + np.array([[0, 0], [20, 0], [20, 20], [0, 20]])).reshape(count, 1, 8).tolist()
    return {
        "images": [{"id": 1, "file_name": "a.jpg", "height": shape[0], "width": shape[1]}],
        "categories": [{"id": 1, "name": "cell"}],
        "annotations": [{"image_id": 1, "category_id": 1, "segmentation": each} for each in polygons],
    }


def growth(megapixels, folder):
    """Four kinds of work, on a quarter of the picture and on all of it."""
    for share in 0.25, 1:
        size = megapixels * share
        many, large, polygons = (round(count * size / 12) for count in (156_000, LARGE_LABELS, 1000))
        matched, traced = ([cells(seed, size, labels) for seed in range(2)] for labels in (many, large))
        dense = cells(2, size, large)
        is_left, sparse = np.arange(dense.shape[1]) < dense.shape[1] // 2, cells(3, size, large // 150)
        lopsided = np.where(is_left, traced[0], sparse), np.where(is_left, sparse, dense)
        coco = Path(folder, "coco.json")
        coco.write_text(json.dumps(squares(polygons, matched[0].shape)))
        work = {
            f"Matching {many:,} labels": lambda pair=matched: evaluate(*pair).accuracy,
            f"Boundaries of {large:,} labels": lambda pair=traced: evaluate(*pair).boundary_f,
            "Boundaries that are dense on opposite sides": lambda pair=lopsided: evaluate(*pair).boundary_f,
            f"{polygons:,} COCO polygons": lambda a=traced[0], b=coco: evaluate(a, b, instances=True).pri,
        }
        for name, seconds in side_by_side(work, rounds=1).items():
            yield name, f"{size:g}", f"{seconds:.2f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--photos", type=int, default=10)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--megapixels", type=float, default=12)
    parser.add_argument("--growth", action="store_true", help="time only the growth with many labels")
    arguments = parser.parse_args()
    if arguments.growth:
        with tempfile.TemporaryDirectory() as folder:
            print_table(["Work", "Megapixels", "Seconds"], growth(arguments.megapixels, folder))
        return
    cases, rounds = list(bsds_cases(arguments.data, arguments.photos)), arguments.rounds

    pairs = {
        "BSDS, one person": [(predicted, people[0]) for _, predicted, people in cases],
        "2 MP, 20 labels": [(cells(0, 2, 20), cells(1, 2, 20))],
    }
    print_table(
        ["PRI, VI and IoU", "acsfcm (ms)", "scikit-learn and scikit-image (ms)", "Speed-up"],
        [table_scores(name, each, rounds) for name, each in pairs.items()],
    )
    print_table(["Boundaries", "acsfcm (ms)", "felzenszwalb (ms)", "Ratio"], [boundary_scores(cases, rounds)])
    print_table(
        [f"{arguments.megapixels:g} MP, {LARGE_LABELS:,} labels each", "Seconds, with start-up", "Peak MB"],
        large_pair(arguments.megapixels),
    )


if __name__ == "__main__":
    main()
