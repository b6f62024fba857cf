"""The subject, beside SAM 2.1 tiny and GrabCut: python benchmarks/subject.py DATA [--quality|--speed].

The peers need OpenCV, pycocotools, PyTorch and transformers. SAM takes seconds for each photo, so its
clicks are counted on every third photo of subjects/val. --sam-cache keeps them for the next run.
"""

import argparse
import json
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image
from pycocotools.coco import COCO
from scipy.stats import spearmanr
from subject_peers import Sam, click_until, grabcut, iou, middle_of_largest_error, photos, tight_box
from timing import peak_megabytes, print_table, run_python, side_by_side

import acsfcm
from acsfcm.core.settings import Settings
from acsfcm.methods.subject.search import preview_subject

GOALS = {"subjects/val": 0.9, "frames": 0.85}
SAM_EVERY = {"subjects/val": 3, "frames": 1}
DECODE_AND_WRITE = """
import sys, PIL.Image
PIL.Image.open(sys.argv[1]).convert("RGBA").save(sys.argv[2], compress_level=int(sys.argv[3]))
"""


def our_scores(analysis, deep, truth, goal):
    def mask(**hints):
        return analysis.segment(subject=True, deep=deep, **hints).labels == 1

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


WAYS = {"acsfcm": True, "acsfcm --no-deep": False}


def quality(data, sam_cache):
    sam = sam_clicks(data, sam_cache)
    for name, goal in GOALS.items():
        scores, boxes, every = {way: [] for way in WAYS}, [], SAM_EVERY[name]
        for index, (_, rgb, truth) in enumerate(photos(data / name)):
            analysis = acsfcm.analyze(rgb)
            for way, deep in WAYS.items():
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


def things(data):
    """Up to two objects of each COCO photo that was not fitted on, if they fill 1% of it."""
    coco, scores = COCO(data / "things/instances.json"), []
    for entry in sorted(coco.imgs.values(), key=lambda entry: entry["file_name"])[1::2]:
        analysis, marked = (
            acsfcm.analyze(data / "things/images" / entry["file_name"]),
            coco.imgToAnns[entry["id"]],
        )
        kinds = [each["category_id"] for each in marked]
        objects = [
            (coco.annToMask(each) > 0, each["category_id"]) for each in marked if not each.get("iscrowd")
        ]
        for truth, kind in [each for each in objects if each[0].mean() >= 0.01][:2]:
            hints = (
                {"points": [middle_of_largest_error(np.zeros_like(truth), truth)]},
                {"box": tight_box(truth)},
            )
            scores.append(
                [kinds.count(kind) > 1, *(iou(analysis.segment(**each).labels == 1, truth) for each in hints)]
            )
    in_group, clicked, boxed = np.transpose(scores)
    means = (f"{values.mean():.3f}" for values in (clicked, clicked[in_group > 0], boxed))
    print_table(
        ("Objects", "IoU at 1 click", "In a group of its kind", "IoU, tight box"), [(len(scores), *means)]
    )


def pedestrians(data):
    """Taught by the first three photos, and scored on the 4th, 6th and so on."""
    paths, scores = sorted((data / "people/images").iterdir()), []
    truths = [np.asarray(Image.open(path)) for path in sorted((data / "people/truth").iterdir())]
    model = acsfcm.learn(paths[:3], [(truth > 0).astype(np.uint8) + 1 for truth in truths[:3]], deep=True)
    for path, truth in zip(paths[3::2], truths[3::2], strict=True):
        numbers = acsfcm.segment(path, model=model, objects=2).objects.numbers
        found, wanted = (
            [each == number for number in np.unique(each) if number] for each in (numbers, truth)
        )
        scores.append(
            2 * sum(iou(one, other) > 0.5 for one in found for other in wanted) / len(found + wanted)
        )
    print_table(("Photos of pedestrians", "Object F1"), [(len(scores), f"{np.mean(scores):.3f}")])


def openwork(data):
    """Drawn at 3 MP, by other code than that of the training, on a plain wall and on photos."""
    y, x = np.mgrid[-750:750, -1000:1000]
    radius, angle, rng, rows = np.hypot(x, y), np.arctan2(y, x), np.random.default_rng(0), []
    grounds = iter(sorted((data / "bsds500/val/images").iterdir()))
    for bar, colour in ((6, (30, 30, 35)), (12, (190, 40, 40)), (24, (225, 190, 70))):
        spokes = radius * abs(np.sin((angle + np.pi / 16) % (np.pi / 8) - np.pi / 16)) < bar / 2
        wheel = (radius < 560) & (spokes | (radius > 530) | (radius < 50))
        lattice = (np.maximum(abs(x), abs(y)) < 500 + bar // 2) & (
            np.minimum((x + bar // 2) % 100, (y + bar // 2) % 100) < bar
        )
        scores = []
        for truth in (wheel, lattice):
            for ground in (
                215 + x[..., None] / 60,
                np.asarray(Image.open(next(grounds)).resize((2000, 1500))),
            ):
                rgb = np.where(truth[..., None], colour * (1 + y[..., None] / 5000), ground) + rng.normal(
                    0, 3, (*x.shape, 3)
                )
                found = acsfcm.segment(
                    rgb.clip(0, 255).astype(np.uint8), box=np.add(tight_box(truth), (-20, -20, 20, 20))
                )
                scores.append(f"{iou(found.labels == 1, truth):.3f}")
        rows.append((bar, *scores))
    print_table(("Bars, pixels", "Wheel on a wall", "On a photo", "Lattice on a wall", "On a photo"), rows)


def doubt(data):
    """On the 2nd, 4th... photos, which played no part in choosing the measure."""
    results = []
    for _, rgb, truth in list(photos(data / "subjects/val"))[1::2]:
        result = acsfcm.segment(rgb, subject=True)
        results.append((iou(result.labels == 1, truth), result.summary()["uncertainty"]))
    scores, doubts = np.transpose(results)
    places = (-doubts).argsort().argsort()[scores.argsort()[:5]] + 1
    row = len(scores), f"{-spearmanr(scores, doubts).statistic:.2f}", ", ".join(map(str, places))
    print_table(("Photos", "Rank correlation with the error", "Places of the five worst"), [row])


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
            start = time.perf_counter()
            opacity = preview_subject(analysis, Settings(points=inside, exclude=outside))
            milliseconds["Yes" if len(inside + outside) == 1 else "No"].append(
                1e3 * (time.perf_counter() - start)
            )
            mask = np.asarray(Image.fromarray(opacity).resize(truth.shape[::-1])) >= 128
    rows = [
        (is_new, len(times), f"{np.median(times):.0f}", f"{max(times):.0f}")
        for is_new, times in milliseconds.items()
        if times
    ]
    print_table(("The first point", "Clicks at 12 MP", "Median, ms", "Slowest, ms"), rows)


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
        for table in (things, pedestrians, openwork, doubt):
            table(options.data)
    if options.speed or not options.quality:
        time_first_masks(options.data)
        time_further_clicks(options.data)
        with tempfile.TemporaryDirectory() as folder:
            time_the_command(options.data, Path(folder))
