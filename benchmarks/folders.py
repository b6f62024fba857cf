"""Speed and memory of `acsfcm batch`, as whole commands, against k-means and FCM scripts.

python benchmarks/folders.py DATA    # DATA holds bsds500/{train,val}/images; needs Linux and [bench,dask]
"""

import argparse
import itertools
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image
from timing import peak_megabytes, print_table, run_python, side_by_side

K = 5
CORES = sorted(os.sched_getaffinity(0))
PALETTE = np.array([(47, 111, 223), (242, 142, 28), (44, 179, 74), (224, 53, 63), (155, 89, 232)], np.uint8)


def opencv_labels(points):
    import cv2

    cv2.setNumThreads(1)
    cv2.setRNGSeed(0)
    criteria = cv2.TERM_CRITERIA_EPS + cv2.TERM_CRITERIA_MAX_ITER, 10, 1.0
    return cv2.kmeans(points.astype(np.float32), K, None, criteria, 1, cv2.KMEANS_PP_CENTERS)[1]


def skfuzzy_labels(points):
    import skfuzzy

    return skfuzzy.cmeans(points.T.astype(float), K, 2, error=0.005, maxiter=1000, seed=0)[1].argmax(axis=0)


PEERS = {"opencv": opencv_labels, "skfuzzy": skfuzzy_labels}


def peer_image(peer, path, output):
    photo = Image.open(path).convert("RGB")
    labels = PEERS[peer](np.asarray(photo).reshape(-1, 3))
    mask = Image.fromarray(labels.astype(np.uint8).reshape(photo.height, photo.width))
    mask.putpalette(PALETTE.tobytes())
    mask.save(output / f"{path.stem}_mask.png", compress_level=1)
    Image.blend(photo, mask.convert("RGB"), 0.42).save(output / f"{path.stem}_overlay.jpg", quality=88)


def run_peer(peer, folder, output):
    output.mkdir()
    with ProcessPoolExecutor(len(CORES)) as pool:
        paths = sorted(folder.iterdir())
        list(pool.map(peer_image, itertools.repeat(peer), paths, itertools.repeat(output)))


class Bench:
    def __init__(self, photos, scratch):
        self.photos, self.scratch, self._numbers = photos, scratch, itertools.count()

    def fresh(self):
        return self.scratch / str(next(self._numbers))

    def folder(self, count, photos=None):
        (folder := self.fresh()).mkdir()
        for number, photo in zip(range(count), itertools.cycle(photos or self.photos)):
            shutil.copy(photo, folder / f"{number:05}.jpg")
        return folder

    def ours(self, folder, *options):
        return ["-m", "acsfcm", "batch", folder, "-k", str(K), "-o", self.fresh(), *map(str, options)]

    def peer(self, name, folder):
        return [__file__, folder, "--peer", name, "--output", self.fresh()]


def timed(run, *arguments):
    started = time.perf_counter()
    result = run(*arguments)
    return time.perf_counter() - started, result


def against_peers(bench, count, slow_count, rounds):
    folder = bench.folder(count)
    seconds = side_by_side(
        {
            "acsfcm": lambda: run_python(*bench.ours(folder)),
            "Pillow and OpenCV k-means": lambda: run_python(*bench.peer("opencv", folder)),
        },
        rounds,
    )
    # Its start-up is paid once, so only the rest is scaled.
    Image.open(bench.photos[0]).resize((8, 8)).save(speck := bench.scratch / "speck.jpg")
    start_up = timed(run_python, *bench.peer("skfuzzy", bench.folder(len(CORES), [speck])))[0]
    subset = bench.photos[:count][:: max(count // slow_count, 1)][:slow_count]
    slow = timed(run_python, *bench.peer("skfuzzy", bench.folder(len(subset), subset)))[0] - start_up
    seconds[f"scikit-fuzzy, scaled from {len(subset)} photos"] = start_up + slow * count / len(subset)
    rows = [
        [name, f"{taken:.2f}", f"{taken / seconds['acsfcm']:.1f}×", target]
        for (name, taken), target in zip(seconds.items(), ["", "≥ 2×", "≥ 100×"], strict=True)
    ]
    print_table([f"{count} photos, -k {K}, {len(CORES)} cores", "Seconds", "Over ours", "Target"], rows)


def scaling(bench, count):
    few, many = bench.folder(count), bench.folder(10 * count)
    cases, rows, seconds = [(few, count, 2), (many, 10 * count, 2), (many, 10 * count, 1)], [], []
    for folder, photos, cores in cases:
        os.sched_setaffinity(0, CORES[:cores])
        taken, peak = timed(peak_megabytes, *bench.ours(folder))
        os.sched_setaffinity(0, CORES)
        seconds.append(taken)
        rows.append([photos, cores, f"{taken:.2f}", f"{1000 * taken / photos:.2f}", f"{peak:.0f}"])
    print_table(["Photos", "Cores", "Seconds", "ms a photo", "Peak MB, largest process"], rows)
    print(f"Two cores are {seconds[2] / seconds[1]:.2f}× one (target ≥ 1.7×).\n")


def rerunning(bench, count):
    """Every image is done again, into a folder that is full of numbered outputs."""
    Image.open(bench.photos[0]).resize((32, 24)).save(tiny := bench.scratch / "tiny.jpg")
    rows = []
    for images in (count, 10 * count):
        command = ["-m", "acsfcm", "batch", bench.folder(images, [tiny]), "-o", bench.fresh()]
        command += ["-k", "auto", "--save", "binary"]
        run_python(*command)
        rows.append([images, f"{timed(run_python, *command, '--seed', '1')[0]:.2f}"])
    print_table(["Tiny images, -k auto --save binary", "Seconds to run again"], rows)


def large_photos(bench, megapixels, jobs=16):
    import psutil

    from acsfcm.batch.memory import free_memory

    height = round((megapixels * 1e6 / 1.5) ** 0.5)
    Image.open(bench.photos[0]).resize((height * 3 // 2, height)).save(large := bench.scratch / "large.jpg")
    command, free, peak = bench.ours(bench.folder(jobs, [large]), "--jobs", jobs), free_memory(), 0
    run = psutil.Popen([sys.executable, *map(os.fspath, command)], stdout=subprocess.DEVNULL)
    while run.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, sum(one.memory_full_info().pss for one in [run, *run.children(recursive=True)]))
        time.sleep(0.1)
    row = [f"{jobs} of {megapixels:g} MP", jobs, f"{peak / 1e6:.0f}", f"{free / 1e6:.0f}", run.returncode]
    print_table(["Photos", "--jobs", "Peak MB, all processes", "Free MB", "Exit status"], [row])


def cluster_overhead(bench, count):
    from distributed import LocalCluster

    few, many, each = bench.folder(len(CORES)), bench.folder(len(CORES) + count), {}
    with LocalCluster(
        n_workers=len(CORES), threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        remote = "--scheduler", cluster.scheduler_address
        run_python(*bench.ours(bench.folder(8 * len(CORES)), *remote))  # the workers load the package
        for name, options in {"Local": (), "Cluster": remote}.items():
            start_up, whole = (timed(run_python, *bench.ours(folder, *options))[0] for folder in (few, many))
            each[name] = start_up, 1000 * len(CORES) * (whole - start_up) / count
    rows = [[name, f"{start_up:.2f}", f"{core_ms:.2f}"] for name, (start_up, core_ms) in each.items()]
    print_table([f"{count} photos", "Start-up, s", "Core-ms a photo"], rows)
    core_ms = each["Cluster"][1]
    print(f"The cluster's overhead, scheduler included, is {core_ms - each['Local'][1]:.2f} core-ms a photo.")
    print(f"Estimate for a million such photos on 100 cores, if all scales: {core_ms * 10:.0f} s.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--photos", type=int, default=300, help="the large folder has ten times as many")
    parser.add_argument("--slow-photos", type=int, default=3 * len(CORES), help="for scikit-fuzzy")
    parser.add_argument("--megapixels", type=float, default=48, help="of the very large photos")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--peer", choices=PEERS, help=argparse.SUPPRESS)
    parser.add_argument("--output", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # for the peers too: each core has a process
    if options.peer:
        return run_peer(options.peer, options.data, options.output)
    if not (photos := sorted(options.data.glob("bsds500/*/images/*.jpg"))):
        parser.error(f"{options.data} has no bsds500/*/images")
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(photos, Path(scratch))
        against_peers(bench, options.photos, options.slow_photos, options.rounds)
        scaling(bench, options.photos)
        rerunning(bench, options.photos)
        large_photos(bench, options.megapixels)
        cluster_overhead(bench, 3 * options.photos)


if __name__ == "__main__":
    main()
