"""Speed beside other segmenters: python benchmarks/peers.py DATA [SPLIT].

Peers cluster RGB values at the settings that their docs show; regions.py has the peers of regions.
Timings are summed over several photos.
"""

import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np
import skfuzzy
from peer_script import faiss_labels, faiss_model
from photos import enlarged, landscapes
from PIL import Image
from threadpoolctl import threadpool_limits
from timing import peak_megabytes, print_table, run_python, side_by_side
from tribbleclustering.cfcm import fuzzy_c_means

import acsfcm
from acsfcm.engine.fcm import Sample, assign, fcm_pass

K, PASSES = 5, 10
NUMBA_FLOOR = "import numba\n\n@numba.njit(cache=True)\ndef add(a, b):\n    return a + b\n\nadd(1, 2)\n"


def skfuzzy_labels(photo):
    return skfuzzy.cmeans(photo.reshape(-1, 3).T.astype(float), K, 2, error=0.005, maxiter=1000, seed=0)[
        1
    ].argmax(axis=0)


def opencv_labels(photo):
    criteria = (cv2.TERM_CRITERIA_EPS + cv2.TERM_CRITERIA_MAX_ITER, 10, 1.0)
    return cv2.kmeans(np.float32(photo.reshape(-1, 3)), K, None, criteria, 10, cv2.KMEANS_RANDOM_CENTERS)[1]


def rows(work, ours, peers, inputs, rounds=5, share=1, warm_up=True):
    """A row for each peer. `share` is how many units of work a call holds."""
    contenders = {"acsfcm": ours, **peers}
    times = side_by_side(
        {name: lambda run=run: [run(item) for item in inputs] for name, run in contenders.items()},
        rounds,
        warm_up,
    )
    millis = {name: 1000 * seconds / len(inputs) / share for name, seconds in times.items()}
    each = {name: f"{time:,.{2 if time < 10 else 0}f} ms" for name, time in millis.items()}
    return [
        (work, each["acsfcm"], name, each[name], f"{times[name] / times['acsfcm']:.3g}×") for name in peers
    ]


def one_pass(photo):
    points = photo.reshape(-1, 3).astype(np.float32)
    sample, centres, columns = (
        Sample.of(points.T),
        points[:: len(points) // K][:K].copy(),
        points.T.astype(float),
    )
    peers = {
        "tribble-clustering": lambda _: fuzzy_c_means(points, K, max_iter=PASSES, initial_guess=centres),
        "scikit-fuzzy": lambda _: skfuzzy.cmeans(columns, K, 2, error=0, maxiter=PASSES, seed=0),
    }
    one_fewer = fuzzy_c_means(points, K, max_iter=PASSES - 1, initial_guess=centres)
    assert not np.array_equal(one_fewer[0], peers["tribble-clustering"](None)[0]), "it stopped early"
    with threadpool_limits(1):
        ours = lambda _: [fcm_pass(sample, centres[None], 2.0) for _ in range(PASSES)]  # noqa: E731
        return rows("One FCM pass, 154,401 × 3, one thread", ours, peers, [None], share=PASSES)


def arrays(small, large):
    def classes(k=K, **options):
        return lambda photo: acsfcm.segment(photo, classes=k, **options).labels

    def faiss(k=K):
        return {"faiss k-means": lambda photo: faiss_labels(photo, k)}

    for k in (2, 3, 5, 10, 16, 32, 64):
        yield from rows(f"`-k {k}`, 481×321", classes(k), faiss(k), small, rounds=15)
    yield from rows("`-k 5`, 481×321", classes(), {"OpenCV k-means": opencv_labels}, small, rounds=3)
    yield from rows("`-k 5`, 481×321", classes(), {"scikit-fuzzy": skfuzzy_labels}, small[:4], rounds=1)
    yield from rows("`-k 5`, 12 MP", classes(), faiss(), large, rounds=3)
    yield from rows("`-k 5 --smooth auto`, 12 MP", classes(smooth="auto"), faiss(), large, rounds=3)
    yield from rows("`-k 5 --texture 1`, 12 MP", classes(texture=1), faiss(), large, rounds=3)


def objectives(photos):
    """On the RGB values that faiss clusters: FCM's J, and k-means' own sum of squares."""
    table = []
    for k in (5, 16, 64):
        ratios = []
        for photo in photos:
            sample = Sample.of(photo.reshape(-1, 3).T)
            both = np.array(
                [
                    acsfcm.segment(photo, classes=k, color="rgb", m=2).centers,
                    faiss_model(photo, k)[0].centroids,
                ]
            )
            fuzzy = fcm_pass(sample, both, 2.0).objectives
            crisp = [assign(sample.points, centres, costs=True).costs.sum() for centres in both]
            ratios.append((fuzzy[0] / fuzzy[1], crisp[0] / crisp[1]))
        table.append((k, *(f"{np.mean(each):.3f} ({max(each):.3f})" for each in zip(*ratios, strict=True))))
    print_table(["k", "Our J ÷ faiss's (highest)", "Our sum of squares ÷ faiss's (highest)"], table)


def commands(small, large, folder):
    (folder / "floor.py").write_text(NUMBA_FLOOR)
    files = [folder / f"{index}.jpg" for index in range(len(large) + 1)]
    for photo, file in zip([small[0], *large], files, strict=True):
        Image.fromarray(photo).save(file, quality=92)

    def command(*options):
        return lambda file: run_python("-m", "acsfcm", "segment", file, "-o", folder / "out", *options)

    script, plain = Path(__file__).with_name("peer_script.py"), command("-k", "5")
    floor = {"`import numba` and one cached call": lambda _: run_python(folder / "floor.py")}
    yield from rows("Command, `-k 5`, 481×321", plain, floor, files[:1], rounds=11)
    yield from rows(
        "Command, `-k 5`, 12 MP JPEG",
        plain,
        {"faiss and Pillow script": lambda file: run_python(script, file, folder)},
        files[1:],
    )


def main(data, split="val"):
    small = landscapes(data, 8, split)
    large = [enlarged(photo, 12) for photo in small[:3]]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        table = [*one_pass(small[0]), *arrays(small, large), *commands(small, large, folder)]
        print_table(["Work", "acsfcm", "Peer", "Its time", "Its time ÷ ours"], table)
        objectives(small)
        command = ["-m", "acsfcm", "segment", folder / "1.jpg", "-o", folder / "out"]
        peaks = [
            (kind, f"{peak_megabytes(*command, *options):.0f} MB")
            for kind, options in (("`-k 5`", ["-k", "5"]), ("regions", []))
        ]
        print_table(["Command on a 12 MP JPEG", "Peak memory"], peaks)


if __name__ == "__main__":
    main(*sys.argv[1:])
