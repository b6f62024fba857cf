"""Whatever is marked, undone, reloaded and exported, the files hold what the screen shows."""

import json
import os

import numpy as np
import pytest
from editing import IN_BALL, IN_BRICK, IN_GRASS, IN_SKY, SIZE, draw_scene, read, same_partition
from editor_session import Tab, name, rows, stroke

NAMES = ["a.png", "a.jpg", "june/c.png"]
SEED = int(os.environ.get("ACSFCM_SEED", "1"))  # set it to try other work
PLACES = [IN_SKY, IN_GRASS, IN_BALL, IN_BRICK]


def random_mark(random, kind):
    def point():
        return random.integers((0, 0), SIZE).tolist()

    label, text = int(random.integers(1, 3)), str(random.choice(["sky", "background", "=1+1"]))
    objects = [
        stroke(2 if kind != "subject" else 1, point(), point(), point(), do="add", radius=2),
        {"do": "remove", "points": [point(), IN_BRICK]},
        {"do": "join", "points": [IN_BALL, IN_BRICK]},
        {"do": "split", "points": [[120, 0], [125, 199]]},
    ]
    choices = {
        "subject": [
            {"do": "point", "point": point(), "label": label},
            {"do": "box", "points": [[60, 40], [180, 160]]},
            {"do": "box", "points": [[205, 55], [275, 145]]},
            stroke(1, IN_BRICK),
            stroke(label, point(), point(), do="paint"),
            name(IN_BALL, text),
        ],
        "regions": [
            {"do": "merge", "points": [point(), point()]},
            {"do": "detail", "value": float(random.choice([0.3, 2]))},
            stroke(None, point(), point(), do="paint"),
            *(name(place, text) for place in PLACES),
        ],
        # Class 3 has no strokes, and class 4 is taught without it.
        "classes": [
            stroke(4, IN_BRICK),
            *(stroke(own, point(), do="paint", radius=9) for own in (2, 3)),
            *objects,
        ],
        "given": [stroke(label, point(), point(), do="paint"), *objects],
    }[kind]
    return choices[random.integers(len(choices))]


def check(tab, mode, image, out):
    screen, stem = tab.screen(mode, image), out / image.replace("c.png", "c")
    mask, summary = (
        read(f"{stem}_mask.png"),
        json.loads(stem.with_name(f"{stem.name}_summary.json").read_text()),
    )
    table = [row for row in rows(out / "summary.csv") if row["image"] == image]
    assert {row["status"] for row in table} == {"ok"}
    assert [int(row["pixels"]) for row in table] == [np.sum(mask == int(row["label"])) for row in table]
    if mode == "subject":
        assert np.array_equal(read(f"{stem}_alpha.png"), screen["alpha plane"])
    elif mode == "classes":
        assert np.array_equal(np.array([0, *screen["order"]])[mask], screen["labels plane"])
    else:
        assert same_partition(mask, screen["labels plane"])
        shown = {
            int(mask[screen["labels plane"] == int(key)][0]): own for key, own in screen["names"].items()
        }
        assert {own["label"]: own["name"] for own in summary["labels"] if own["name"]} == shown
    assert screen.get("objects") == summary.get("objects", {}).get("count")
    if mode == "classes":
        assert same_partition(read(f"{stem}_objects.png"), screen["objects plane"])
        assert len(rows(stem.with_name(f"{stem.name}_objects.csv"))) == screen["objects"]


@pytest.mark.parametrize("kind", ["subject", "classes", "given", "regions"])
def test_after_random_work(kind, tmp_path):
    random, folder, out = np.random.default_rng(SEED), tmp_path / "in", tmp_path / "out"
    for number, image in enumerate(NAMES):
        draw_scene(folder / image, seed=number // 2)  # the first two are twins
    mode, options = ("classes", {"classes": 3}) if kind == "given" else (kind, {})
    tab, least = Tab(folder, out, **options), dict.fromkeys(NAMES, 0)
    if kind == "classes":
        tab.ask("save_settings", classes=[{"name": "Ignore"}, {"name": "unlabeled"}])
        tab.mark(mode, [stroke(1, IN_SKY, IN_GRASS), stroke(2, IN_BALL, (130, 110))], "a.png")
        least["a.png"] = 2
    save = ["mask", "summary", "coco", *["alpha"] * (mode == "subject")]
    tab.choose(mode, save=save, objects=[2] * (mode == "classes"))
    for turn in range(3):
        for _ in range(6):
            image, action = str(random.choice(NAMES)), random.random()
            marks = tab.marks(mode, image)
            if action < 0.3 and len(marks) > least[image]:  # an undo, or the eraser
                del marks[random.integers(least[image], len(marks))]
            else:
                marks.append(random_mark(random, kind))
            tab.mark(mode, marks, image)
            if action > 0.85:
                tab = Tab(folder, out, **options)
        tab.export(mode, *["--only=a.png"] * (turn == 1))
        for image in NAMES:
            check(tab, mode, image, out)
        assert len(json.loads((out / "coco.json").read_text())["images"]) == len(NAMES)
