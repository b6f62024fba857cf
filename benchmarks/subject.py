"""The subject, beside SAM 2.1 tiny and GrabCut: python benchmarks/subject.py DATA [--quality|--speed].

The peers need OpenCV, PyTorch and transformers. SAM takes seconds for each photo, so its clicks are counted
on every third photo of subjects/val, and --sam-cache keeps them for the next run.
"""

import argparse
import json
import tempfile
import time
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
from PIL import Image
from subject_peers import Sam, click_until, grabcut, iou, middle_of_largest_error, photos, tight_box
from timing import peak_megabytes, print_table, run_python, side_by_side

import acsfcm
from acsfcm.core.settings import Settings
from acsfcm.methods.subject import clicks
from acsfcm.methods.subject.clustering import sigmoid
from acsfcm.methods.subject.nodes import walk
from acsfcm.methods.subject.search import preview_subject
from acsfcm.methods.subject.view import View

GOALS = {"subjects/val": 0.9, "frames": 0.85}
SAM_EVERY = {"subjects/val": 3, "frames": 1}
DECODE_AND_WRITE = """
import sys, PIL.Image
PIL.Image.open(sys.argv[1]).convert("RGBA").save(sys.argv[2], compress_level=int(sys.argv[3]))
"""


def random_walker(nodes, prior, labels, earlier, models):
    """In place of the clustering: the same graph and hints, with the frame weakly background."""
    to_subject, to_background = labels.held
    leaks = to_subject + to_background + 0.003 * nodes.frames + 1e-9
    return walk(nodes.ends, nodes.links, leaks, [to_subject])[:, 0]


def random_walker_with_prior(nodes, prior, labels, earlier, models):
    """The same with the automatic estimate as every node's weak label (Grady, CVPR 2005)."""
    (to_subject, to_background), weak = labels.held, 0.1 * nodes.areas
    sources = [to_subject + weak * sigmoid(prior)]
    return walk(nodes.ends, nodes.links, to_subject + to_background + weak, sources)[:, 0]


def our_scores(analysis, deep, truth, goal):
    def mask(**hints):
        return analysis.segment(subject=True, deep=deep, **hints).labels == 1

    for kept in analysis.work._kept.values():
        if isinstance(kept, View):
            kept.answers.clear()  # they may be another method's
    scores = click_until(lambda inside, outside: mask(points=inside, exclude=outside), truth, goal)
    return iou(mask(), truth), iou(mask(box=tight_box(truth)), truth), scores


def click_summary(runs, goal):
    changes = np.concatenate([np.diff(scores) for scores in runs])
    return (
        f"{np.mean([len(scores) for scores in runs]):.2f}",
        sum(scores[-1] < goal for scores in runs),
        f"{np.mean([scores[0] for scores in runs]):.3f}",
        f"{np.sum(changes < -0.01)} of {len(changes)}",
    )


def sam_clicks(data, cache):
    if cache and cache.exists():
        return json.loads(cache.read_text())
    sam = Sam()
    found = {
        name: [
            click_until(sam.on(rgb), truth, goal) for _, rgb, truth in photos(data / name, SAM_EVERY[name])
        ]
        for name, goal in GOALS.items()
    }
    if cache:
        cache.write_text(json.dumps(found))
    return found


WAYS = {
    "acsfcm": (True, clicks.cluster),
    "acsfcm --no-deep": (False, clicks.cluster),
    "A random walker on our graph": (True, random_walker),
    "A random walker with our prior": (True, random_walker_with_prior),
}


def quality(data, sam_cache):
    sam = sam_clicks(data, sam_cache)
    for name, goal in GOALS.items():
        scores, boxes, every = {way: [] for way in WAYS}, [], SAM_EVERY[name]
        for index, (_, rgb, truth) in enumerate(photos(data / name)):
            analysis, is_shared = acsfcm.analyze(rgb), index % every == 0
            for way, (deep, method) in WAYS.items():
                if is_shared or way.startswith("acsfcm"):
                    with mock.patch.object(clicks, "cluster", method):
                        scores[way].append(our_scores(analysis, deep, truth, goal))
            if index % 3 == 0:
                boxes.append(iou(grabcut(rgb, tight_box(truth)), truth))
        scores["SAM 2.1 tiny"] = [(np.nan, np.nan, run) for run in sam[name]]
        if every > 1:
            scores["acsfcm, on SAM's photos"] = scores["acsfcm"][::every]
        else:  # the 1st, 3rd and so on were looked at while the method was made
            scores |= {f"{way}, every second": scores[way][1::2] for way in ("acsfcm", "SAM 2.1 tiny")}
        rows = []
        for way, results in scores.items():
            unaided, boxed, runs = zip(*results, strict=True)
            means = (f"{np.mean(values):.3f}" if np.mean(values) > 0 else "" for values in (unaided, boxed))
            rows.append((way, len(results), *means, *click_summary(runs, goal)))
        rows.append(("GrabCut", len(boxes), "", f"{np.mean(boxes):.3f}", "", "", "", ""))
        titles = (
            f"Clicks to {goal:.0%}",
            "Not reached in 20",
            "IoU at 1 click",
            "Clicks that lose over 0.01",
        )
        print_table((name, "Photos", "IoU, no hints", "IoU, tight box", *titles), rows)


def first_mask_seconds(sam, rgb, truth):
    points = [middle_of_largest_error(np.zeros_like(truth), truth)]
    contenders = {"ours": lambda: acsfcm.segment(rgb, points=points), "sam": lambda: sam.on(rgb)(points, [])}
    return list(side_by_side(contenders, rounds=1, warm_up=False).values())


def time_first_masks(data):
    sam, rows = Sam(), []
    first_mask_seconds(sam, *next(photos(data / "frames"))[1:])
    for name, every in (("subjects/val", 25), ("frames", 10)):
        seconds = [first_mask_seconds(sam, rgb, truth) for _, rgb, truth in photos(data / name, every)]
        ours, theirs = np.mean(seconds, axis=0)
        rows.append((name, f"{ours:.3f}", f"{theirs:.2f}", f"{theirs / ours:.1f}×"))
    print_table(("First mask, models loaded", "acsfcm, s", "SAM 2.1 tiny, s", "Sooner"), rows)


def time_further_clicks(data):
    """On frames enlarged to 12 MP."""
    milliseconds, size = {"No": [], "Yes": []}, (4620, 2597)
    for _, rgb, truth in photos(data / "frames", 5):
        analysis = acsfcm.analyze(Image.fromarray(rgb).resize(size), deep=True).work
        preview_subject(analysis, Settings(subject=True))
        inside, outside, mask = [], [], np.zeros_like(truth)
        for _ in range(5):
            x, y = middle_of_largest_error(mask, truth)
            (inside if truth[y, x] else outside).append(np.add((x, y), 0.5) * size / truth.shape[::-1])
            kept, start = len(analysis._kept), time.perf_counter()
            opacity = preview_subject(analysis, Settings(points=inside, exclude=outside))
            milliseconds["Yes" if len(analysis._kept) > kept else "No"].append(
                1e3 * (time.perf_counter() - start)
            )
            mask = np.asarray(Image.fromarray(opacity).resize(truth.shape[::-1])) >= 128
    rows = [
        (is_new, len(times), f"{np.median(times):.0f}", f"{max(times):.0f}")
        for is_new, times in milliseconds.items()
        if times
    ]
    print_table(("A new closer look", "Clicks at 12 MP", "Median, ms", "Slowest, ms"), rows)


def time_the_command(data, folder):
    photo, plain = folder / "photo.jpg", folder / "plain.png"
    large = np.asarray(Image.open(data / "cutouts" / "animal-1.jpg").resize((4243, 2829)))
    grain = np.random.default_rng(0).integers(-3, 4, (*large.shape[:2], 1), np.int16)  # as a camera's
    Image.fromarray((large + grain).clip(0, 255).astype(np.uint8)).save(photo, quality=92)
    commands = {
        "acsfcm": ("-m", "acsfcm", "segment", photo, "--subject", "-o", folder, "--overwrite"),
        "Pillow: decode, and write RGBA": ("-c", DECODE_AND_WRITE, photo, plain, "6"),
        "The same at its fastest compression": ("-c", DECODE_AND_WRITE, photo, plain, "1"),
    }
    seconds = side_by_side({name: partial(run_python, *line) for name, line in commands.items()}, rounds=2)
    rows = [(name, f"{seconds[name]:.2f}", f"{peak_megabytes(*line):.0f}") for name, line in commands.items()]
    print_table(("12 MP JPEG to PNG", "Seconds", "Peak MB"), rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--quality", action="store_true")
    parser.add_argument("--speed", action="store_true")
    parser.add_argument("--sam-cache", type=Path)
    options = parser.parse_args()
    if options.quality or not options.speed:
        quality(options.data, options.sam_cache)
    if options.speed or not options.quality:
        time_first_masks(options.data)
        time_further_clicks(options.data)
        with tempfile.TemporaryDirectory() as folder:
            time_the_command(options.data, Path(folder))
