"""How often each search finds the lowest J: python benchmarks/search.py DATA [SPLIT].

50 photos × 4 seeds. J is measured on every pixel. The best known is the lowest that any run here reaches,
or a far longer guided search on all the photo's colours, after FCM on all of them.
"""

import sys
import time

import bsds
import numpy as np
from timing import print_table

import acsfcm
from acsfcm.engine.condense import condense
from acsfcm.engine.fcm import Sample, converge, fcm_pass, settle
from acsfcm.engine.fit import CentreLandscape, Plan, Samples, search_centres
from acsfcm.engine.seeding import spread_starts
from acsfcm.features.colour import colour_planes
from acsfcm.features.levels import BYTES
from acsfcm.features.sampling import scattered

PHOTOS, SEEDS = 50, 4
RESTARTS = "k-means++ restarts, same time"


def restarts(photo, k, seed, seconds):
    """Our own samples and kernels, but k-means++ starts, 12 at a time, in place of the cuckoo search."""
    started, rng = time.perf_counter(), np.random.default_rng(seed)
    pixels = photo.reshape(-1, 3)
    pixels = pixels[scattered(len(pixels), max(int(len(pixels) * min(0.05 * k, 0.6)), 30_000))]
    samples, found = Samples.of(Sample.of(colour_planes(pixels, "lab", BYTES, True)), k, Plan(), rng), []
    landscape = CentreLandscape(samples.coarse, 2.0)
    while not found or time.perf_counter() - started < 0.8 * seconds:  # the rest is for the polish
        found += zip(*landscape.settle(spread_starts(samples.coarse, k, 12, rng)), strict=True)
    valleys = {round(np.log(objective) / 2e-4): nest for nest, objective in found}
    finalists = np.array([valleys[key] for key in sorted(valleys)[: 3 if k <= 6 else 6]])
    nests, last = settle(samples.middle, finalists, 2.0, 40, 1e-5)
    return settle(samples.fine, nests[[last.objectives.argmin()]], 2.0, 60, 2e-7)[0][0]


def runs(photo, k):
    """Each method's (J, seconds) by seed, and the best J known."""
    colours, counts = np.unique(photo.reshape(-1, 3), axis=0, return_counts=True)
    everything, found = Sample.of(colour_planes(colours, "lab", BYTES, True), counts), {}
    for seed in range(SEEDS):
        for name, search in (("guided", "guided"), ("paper's search", "paper"), ("one FCM run", "none")):
            result = acsfcm.segment(photo, classes=k, search=search, seed=seed)
            found.setdefault(name, []).append((result.centers, result.findings.seconds["fit"]))
        started = time.perf_counter()
        centres = restarts(photo, k, seed, found["guided"][-1][1])
        found.setdefault(RESTARTS, []).append((centres, time.perf_counter() - started))
    rng = np.random.default_rng(99)
    thorough = search_centres(
        condense(everything, 4000, rng), k, 2.0, Plan(nests=24, iterations=3 * k), rng
    ).nests[:4]
    starts = np.array([*thorough, *(centres for each in found.values() for centres, _ in each)])
    objectives = fcm_pass(everything, starts, 2.0).objectives
    best = converge(everything, starts[np.argsort(objectives)[:6]], 2.0, 1e-8)[1].min()
    return {
        name: [
            (fcm_pass(everything, centres[None], 2.0).objectives[0] / best - 1, seconds)
            for centres, seconds in each
        ]
        for name, each in found.items()
    }


def main(data, split="val"):
    paths = bsds.photo_paths(data, split)
    photos, rows = [bsds.load(path)[0] for path in paths[:: len(paths) // PHOTOS][:PHOTOS]], []
    acsfcm.segment(photos[0], classes=5)
    for k in (5, 10, 16):
        results = [runs(photo, k) for photo in photos]
        for name in results[0]:
            excess, seconds = np.concatenate([result[name] for result in results]).T
            rows.append(
                (
                    k,
                    name,
                    f"{(excess <= 0.001).mean():.1%}",
                    f"{excess.max():.2%}",
                    f"{1000 * seconds.mean():.1f} ms",
                )
            )
    print_table(["k", "Search", "Within 0.1% of the best J", "Worst excess", "Time to fit"], rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
