"""The subject, beside SAM 2.1 tiny and GrabCut: python benchmarks/subject.py DATA [--quality|--speed].

The peers need OpenCV, PyTorch and transformers. SAM takes seconds for each photo, so its clicks are counted
on every third photo of subjects/val, and --sam-cache keeps them for the next run.
"""

import argparse
import json
import statistics
import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy as np
from PIL import Image
from subject_peers import Sam, click_until, grabcut, iou, middle_of_largest_error, photos, tight_box
from timing import peak_megabytes, print_table, run_python, side_by_side

import acsfcm
from acsfcm.methods.subject import clicks, preview_subject
from acsfcm.methods.subject.clustering import sigmoid
from acsfcm.methods.subject.walks import walk
from acsfcm.settings import Settings

GOALS = {"subjects/val": 0.9, "frames": 0.85}
SAM_EVERY = {"subjects/val": 3, "frames": 1}
DECODE_AND_WRITE = "import sys, PIL.Image; PIL.Image.open(sys.argv[1]).convert('RGBA').save(sys.argv[2])"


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


def our_scores(analysis, truth, goal):
    def mask(**hints):
        return analysis.segment(subject=True, **hints).labels == 1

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


def quality(data, sam_cache):
    sam = sam_clicks(data, sam_cache)
    ways = {
        "acsfcm": (True, clicks.cluster),
        "acsfcm --no-deep": (False, clicks.cluster),
        "A random walker on our graph": (True, random_walker),
        "A random walker with our prior": (True, random_walker_with_prior),
    }
    for name, goal in GOALS.items():
        scores, boxes, every = {way: [] for way in ways}, [], SAM_EVERY[name]
        for index, (_, rgb, truth) in enumerate(photos(data / name)):
            analyses = {deep: acsfcm.analyze(rgb, deep=deep) for deep in (True, False)}
            for way, (deep, method) in ways.items():
                if way == "acsfcm" or not index % every or not deep:
                    with mock.patch.object(clicks, "cluster", method):
                        scores[way].append(our_scores(analyses[deep], truth, goal))
            if not index % every:
                boxes.append(iou(grabcut(rgb, tight_box(truth)), truth))
        if every > 1:
            scores["acsfcm, on SAM's photos"] = scores["acsfcm"][::every]
        rows = []
        for way, results in scores.items():
            unaided, boxed, runs = zip(*results, strict=True)
            means = (f"{np.mean(values):.3f}" for values in (unaided, boxed))
            rows.append((way, len(results), *means, *click_summary(runs, goal)))
        rows.append(("SAM 2.1 tiny", len(sam[name]), "", "", *click_summary(sam[name], goal)))
        rows.append(("GrabCut", len(boxes), "", f"{np.mean(boxes):.3f}", "", "", "", ""))
        titles = (
            f"Clicks to {goal:.0%}",
            "Not reached in 20",
            "IoU at 1 click",
            "Clicks that lose over 0.01",
        )
        print_table((name, "Photos", "IoU, no hints", "IoU, tight box", *titles), rows)


def seconds_of(function, *arguments, **keywords):
    start = time.perf_counter()
    function(*arguments, **keywords)
    return time.perf_counter() - start


def further_clicks(data):
    """On frames enlarged to 12 MP: the seconds of each click, by whether it took a new closer look."""
    seconds = {False: [], True: []}
    for _, rgb, truth in photos(data / "frames", 5):
        analysis = acsfcm.analyze(Image.fromarray(rgb).resize((4620, 2597)), deep=True).work
        points, mask = ([], []), np.zeros_like(truth)
        preview_subject(analysis, Settings(subject=True))
        for _ in range(5):
            x, y = middle_of_largest_error(mask, truth)
            points[not truth[y, x]].append(((x + 0.5) * 4620 / len(truth.T), (y + 0.5) * 2597 / len(truth)))
            settings, views, start = (
                Settings(points=points[0], exclude=points[1]),
                len(analysis._kept),
                time.perf_counter(),
            )
            opacity = preview_subject(analysis, settings)
            seconds[len(analysis._kept) > views].append(time.perf_counter() - start)
            mask = np.asarray(Image.fromarray(opacity).resize(truth.shape[::-1])) >= 128
    return seconds


def speed(data):
    sam, rows = Sam(), []
    for name, every in (("subjects/val", 45), ("frames", 15)):
        clicked = [
            (rgb, [middle_of_largest_error(truth & False, truth)])
            for _, rgb, truth in photos(data / name, every)
        ]
        acsfcm.segment(clicked[0][0], subject=True)
        sam.on(clicked[0][0])
        ours = statistics.mean(seconds_of(acsfcm.segment, rgb, points=points) for rgb, points in clicked)
        theirs = statistics.mean(seconds_of(lambda: sam.on(rgb)(points, [])) for rgb, points in clicked)  # noqa: B023
        rows.append((name, f"{ours:.3f}", f"{theirs:.2f}", f"{theirs / ours:.1f}×"))
    print_table(("First mask, models loaded", "acsfcm, s", "SAM 2.1 tiny, s", "Sooner"), rows)

    rows = [
        (is_new, len(times), f"{1e3 * statistics.median(times):.0f}", f"{1e3 * max(times):.0f}")
        for is_new, times in further_clicks(data).items()
        if times
    ]
    print_table(("A new closer look", "Clicks at 12 MP", "Median, ms", "Slowest, ms"), rows)

    with tempfile.TemporaryDirectory() as folder:
        photo = Path(folder) / "photo.jpg"
        large = np.asarray(
            Image.open(data / "cutouts" / "animal-1.jpg").resize((4243, 2829), Image.Resampling.LANCZOS)
        )
        grain = np.random.default_rng(0).integers(-3, 4, (*large.shape[:2], 1), np.int16)  # as a camera's
        Image.fromarray((large + grain).clip(0, 255).astype(np.uint8)).save(photo, quality=92)
        commands = {
            "acsfcm segment --subject": (
                "-m",
                "acsfcm",
                "segment",
                photo,
                "--subject",
                "-o",
                folder,
                "--overwrite",
            ),
            "Pillow: decode, write RGBA": ("-c", DECODE_AND_WRITE, photo, Path(folder) / "plain.png"),
            "The same at compress_level=1": (
                *("-c", DECODE_AND_WRITE.replace("[2])", "[2], compress_level=1)")),
                *(photo, Path(folder) / "plain.png"),
            ),
        }
        times = side_by_side(
            {name: lambda line=line: run_python(*line) for name, line in commands.items()}, 2
        )
        rows = [
            (name, f"{times[name]:.2f}", f"{peak_megabytes(*line):.0f}") for name, line in commands.items()
        ]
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
        speed(options.data)
