"""One thing from another, openings and markings, and floors on public data."""

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from skimage import data as samples
from subject_scenes import ORANGE, TEAL, composite, disc, iou

import acsfcm
from acsfcm.methods.subject.things import things_in
from acsfcm.networks.sam import Embedding

SHAPE = (300, 400)
Y, X = np.mgrid[-150:150, -200:200]
BALLS = [disc(SHAPE, x, 150, 45) > 0.5 for x in (80, 200, 320)]
either_way = pytest.mark.parametrize("deep", [False, True])


@pytest.fixture(scope="module")
def balls():
    stripes = 12 * np.sin(Y / 7)[..., None]
    return acsfcm.analyze(composite(sum(BALLS).astype(np.float32), ORANGE + stripes, TEAL + stripes, noise=4))


def taken(result):
    return [round(float(result.alpha[ball].mean()), 1) for ball in BALLS]


@either_way
def test_each_click_takes_one_thing(balls, deep):
    assert taken(balls.segment(points=[(200, 150)], deep=deep)) == [0, 1, 0]
    assert taken(balls.segment(points=[(200, 150), (80, 150)], deep=deep)) == [1, 1, 0]


@either_way
def test_several_boxes_give_several_objects(balls, deep):
    result = balls.segment(box=[(30, 100, 130, 200), (270, 100, 370, 200)], objects="subject", deep=deep)
    assert taken(result) == [1, 0, 1]
    assert result.objects.count == 2


def test_boxes_part_things_that_touch():
    left, right = (abs(Y) < 60) & (abs(X + 60) < 60), (abs(Y) < 60) & (abs(X - 60) <= 60)
    rgb = composite((left | right).astype(np.float32), np.where(left[..., None], ORANGE, (200, 30, 90)))
    result = acsfcm.segment(rgb, box=[(78, 88, 203, 212), (197, 88, 323, 212)], objects=1, deep=False)
    assert (
        min(iou(result.objects.numbers == number, part) for number, part in enumerate((left, right), 1))
        > 0.95
    )
    assert result.alpha[100:200, 190:210].min() > 0.9  # no seam


@either_way
def test_a_hint_beside_the_automatic_outline_adds_to_the_subject(balls, deep):
    stroke = np.full(SHAPE, 128, np.uint8)
    stroke[101, 190:210] = 255
    for hints in ({"points": [(200, 101)]}, {"trimap": stroke}):
        result = balls.segment(deep=deep, **hints)
        assert taken(result) == [1, 1, 1]
        assert (result.labels == 1).mean() < 1.2 * sum(BALLS).mean()


def test_only_points_and_boxes_need_the_second_model(monkeypatch):
    monkeypatch.setattr(Embedding, "of", lambda *_: pytest.fail("SAM was asked"))
    analysis = acsfcm.analyze(composite(BALLS[1].astype(np.float32)))
    analysis.segment(exclude=[(5, 5)])
    assert (
        analysis.segment(points=[(200, 150)], box=(140, 90, 260, 210), objects=1, deep=False).objects.count
        == 1
    )

    cells = (np.hypot(Y % 30 - 15, X % 30 - 15) < 9).astype(np.float32)
    assert things_in(acsfcm.analyze(composite(cells)).work, cells > 0) is None


@pytest.mark.parametrize("hints", [{"box": (70, 20, 330, 280)}, {"subject": True, "deep": False}])
@pytest.mark.parametrize("spokes", [0, 12])
def test_the_ground_inside_a_wheel_is_cleared(hints, spokes):
    radius = np.hypot(Y, X)
    is_spoke = radius * abs(np.sin(np.arctan2(Y, X) * spokes / 2)) < 1.5 * spokes
    wheel = (radius < 110) & ((radius > 85) | is_spoke)
    found = acsfcm.segment(composite(wheel.astype(np.float32), back=(245, 245, 245), noise=2), **hints)
    assert iou(found.labels == 1, wheel) > 0.93


def test_a_large_fine_lattice_is_cleared_but_not_a_picture_in_its_frame():
    y, x = np.mgrid[-500:500, -700:700]
    square = np.maximum(abs(x), abs(y)) < 403
    lattice = square & (np.minimum((x + 3) % 100, (y + 3) % 100) < 6)
    ground = np.asarray(Image.fromarray(samples.grass()).resize((1400, 1000)))[..., None] * (0.4, 0.7, 0.3)
    options = {"box": (285, 85, 1115, 915), "deep": False}
    found = acsfcm.segment(composite(lattice.astype(np.float32), back=ground), **options)
    assert iou(found.labels == 1, lattice) > 0.9

    framed = np.where((np.maximum(abs(x), abs(y)) < 380)[..., None], (238, 236, 225), ORANGE)
    found = acsfcm.segment(composite(square.astype(np.float32), framed, (250, 250, 250)), **options)
    assert found.alpha[130:870, 330:1070].min() == 1


def test_stripes_as_dark_as_the_ground_stay():
    ground = (
        np.asarray(Image.fromarray(samples.hubble_deep_field()).resize(SHAPE[::-1])) // 2
        + samples.coffee()[:300, :400] // 3
    )
    body = np.hypot(Y / 90, X / 130) < 1
    stripes = np.where(np.sin(X / 5 + np.sin(Y / 15))[..., None] > 0.6, np.median(ground, axis=(0, 1)), 235)
    result = acsfcm.segment(composite(body.astype(np.float32), stripes, ground), box=(65, 55, 335, 245))
    assert result.alpha[ndimage.binary_erosion(body, iterations=12)].mean() > 0.99


def test_a_point_in_a_cleared_opening_takes_all_of_it_back():
    ring = disc(SHAPE, 200, 150, 110) - disc(SHAPE, 200, 150, 70)
    analysis = acsfcm.analyze(composite(ring))
    assert analysis.segment(subject=True, deep=False).alpha[140:160, 190:210].max() == 0
    result = analysis.segment(points=[(200, 60), (200, 150)], deep=False)
    assert result.alpha[110:190, 160:240].min() > 0.9


def test_a_doubtful_cutout_is_more_uncertain_than_a_plain_one_of_any_size():
    plain = [composite(disc(SHAPE, 200, 150, radius)) for radius in (40, 120)]
    *sure, gravel, blank = (
        acsfcm.segment(rgb, subject=True).summary()["uncertainty"]
        for rgb in (*plain, samples.gravel()[:300, :400], composite(0.0 * X))
    )
    assert 2 * max(sure) < gravel <= blank == 1


def test_floors_for_a_click_and_a_box_on_everyday_things(data):
    coco, scores = pytest.importorskip("pycocotools.coco").COCO(data / "things/instances.json"), []
    for entry in sorted(coco.imgs.values(), key=lambda entry: entry["file_name"])[1:24:2]:
        analysis = acsfcm.analyze(data / "things/images" / entry["file_name"], threads=1)
        marked = max(
            (each for each in coco.imgToAnns[entry["id"]] if not each.get("iscrowd")),
            key=lambda each: each["area"],
        )
        truth, (x, y, width, height) = coco.annToMask(marked) > 0, marked["bbox"]
        middle = np.unravel_index(
            ndimage.distance_transform_edt(np.pad(truth, 1))[1:-1, 1:-1].argmax(), truth.shape
        )
        hints = {"points": [middle[::-1]]}, {"box": (x, y, x + width, y + height)}
        scores.append([iou(analysis.segment(**each).labels == 1, truth) for each in hints])
    assert (np.mean(scores, axis=0) > (0.6, 0.8)).all(), np.mean(scores, axis=0)


def test_floor_for_the_unaided_subject(data):
    scores = []
    for path in sorted((data / "subjects/val/images").iterdir())[::10]:
        truth = np.asarray(Image.open(data / "subjects/val/truth" / f"{path.stem}.png").convert("L")) > 127
        scores.append(iou(acsfcm.segment(path, subject=True, threads=1).labels == 1, truth))
    assert np.mean(scores) > 0.9


def test_floor_for_pedestrians_from_three_examples(data):
    paths = sorted((data / "people/images").iterdir())
    truths = [np.asarray(Image.open(path)) for path in sorted((data / "people/truth").iterdir())]
    model = acsfcm.learn(paths[:3], [(truth > 0).astype(np.uint8) + 1 for truth in truths[:3]], deep=True)
    hits = total = 0
    for path, truth in zip(paths[3:15:2], truths[3:15:2], strict=True):
        numbers = acsfcm.segment(path, model=model, objects=2, threads=1).objects.numbers
        found, wanted = (
            [each == number for number in np.unique(each) if number] for each in (numbers, truth)
        )
        hits += sum(iou(one, other) > 0.5 for one in found for other in wanted)
        total += len(found + wanted)
    assert 2 * hits / total > 0.7
