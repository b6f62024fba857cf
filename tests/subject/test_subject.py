import numpy as np
import pytest
from PIL import Image
from skimage import data as samples
from skimage.segmentation import random_walker
from subject_scenes import composite, disc, furry, iou, trimap_around

import acsfcm
from acsfcm import AcsfcmError
from acsfcm.core.settings import Settings
from acsfcm.methods.subject.nodes import walk
from acsfcm.methods.subject.search import NO_SUBJECT, preview_subject

SHAPE = (240, 360)
LEFT, RIGHT = disc(SHAPE, 100, 120, 55), disc(SHAPE, 260, 120, 55)
either_way = pytest.mark.parametrize("deep", [False, True])


@pytest.fixture(scope="module")
def twins():
    return acsfcm.analyze(composite(LEFT + RIGHT))


@pytest.fixture(scope="module")
def astronaut():
    return acsfcm.analyze(samples.astronaut()[:, 30:481])


@either_way
def test_the_subject_is_found_unaided_and_its_membership_is_its_alpha(deep):
    truth = disc(SHAPE, 170, 125, 70)
    result = acsfcm.segment(composite(truth), subject=True, deep=deep)
    assert (result.alpha.dtype, result.alpha.shape) == (np.float32, SHAPE)
    assert np.abs(result.alpha - truth).sum() < 0.01 * truth.sum()
    assert (result.labels == np.where(result.alpha > 0.5, 1, 2)).all()
    np.testing.assert_allclose(result.memberships(), np.dstack([result.alpha, 1 - result.alpha]), atol=1e-6)
    assert result.findings.names == {1: "subject", 2: "background"}
    assert not result.notes


@either_way
def test_each_kind_of_hint_picks_one_of_two_look_alikes(twins, deep):
    strokes = np.full(SHAPE, 128, np.uint8)
    strokes[120, 230:290], strokes[120, 70:130] = 255, 0
    for hints in (
        {"points": [(260, 120)], "exclude": [(100, 120)]},
        {"box": (200, 60, 320, 180)},
        {"trimap": strokes},
    ):
        assert iou(twins.segment(deep=deep, **hints).labels == 1, RIGHT > 0.5) > 0.95, hints.keys()


@pytest.mark.parametrize("seed", range(6))
def test_any_hints_are_obeyed_exactly(astronaut, seed):
    rng = np.random.default_rng(seed)
    points = rng.integers(60, 400, (4, 2))
    exclude = np.vstack([rng.integers(0, 450, (3, 2)), points[0] + (0, 1), points[1] + (3, -2)])
    strokes = np.full((512, 451), 128, np.uint8)
    strokes[405, 70:300], strokes[407:409, 100:440] = 255, 0
    box = (55, 50, 411, 421)
    alpha = astronaut.segment(points=points, exclude=exclude, trimap=strokes, box=box, deep=False).alpha
    assert (alpha[points[:, 1], points[:, 0]] == 1).all()
    assert (alpha[exclude[:, 1], exclude[:, 0]] == 0).all()
    assert (alpha[strokes != 128] == strokes[strokes != 128] / 255).all()
    assert np.count_nonzero(alpha) == np.count_nonzero(alpha[50:421, 55:411])


def test_hints_are_exact_on_a_picture_larger_than_the_working_size():
    rgb = composite(disc((1301, 1703), 850, 650, 400))
    points, exclude = [(850, 650), (1702, 1300), (30, 31)], [(851, 650), (31, 31), (900, 700)]
    alpha = acsfcm.segment(rgb, points=points, exclude=exclude, deep=False).alpha
    assert [alpha[y, x] for x, y in points + exclude] == [1, 1, 1, 0, 0, 0]


@either_way
def test_a_closer_look_keeps_the_thin_parts_of_a_small_subject(deep):
    truth = disc((1500, 2000), 1400, 500, 50)
    truth[497:503, 1300:1500] = truth[400:600, 1397:1403] = 1
    result = acsfcm.segment(composite(truth), box=(1295, 395, 1505, 605), deep=deep)
    assert iou(result.labels == 1, truth > 0.5) > 0.97


@either_way
@pytest.mark.parametrize("grain", [0, 2, 8])
def test_a_blank_wall_has_no_subject(deep, grain):
    light = np.linspace(0, 1, SHAPE[1], dtype=np.float32) * np.ones((SHAPE[0], 1), np.float32) * (grain > 0)
    wall = acsfcm.analyze(composite(light, (215, 208, 195), (180, 175, 165), grain))
    result = wall.segment(subject=True, deep=deep)
    assert result.notes == (NO_SUBJECT,)
    assert not result.alpha.any()
    assert wall.segment(points=[(9, 9)], deep=deep).alpha[9, 9] == 1


@pytest.mark.parametrize("shape", [(1, 1), (2, 3), (1, 700), (900, 2), (9, 9)])
def test_tiny_and_thin_pictures(shape):
    rgb = np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)
    assert acsfcm.segment(rgb, subject=True, deep=False).alpha.shape == shape
    assert acsfcm.segment(rgb, points=[(0, 0)], deep=False).alpha[0, 0] == 1


def test_left_out_pixels_are_no_part_of_the_subject():
    keep = np.ones(SHAPE, bool)
    keep[:, :90] = False
    result = acsfcm.segment(composite(LEFT), mask=keep, points=[(120, 120)], deep=False)
    assert iou(result.labels == 1, keep & (LEFT > 0.5)) > 0.95
    assert not result.alpha[~keep].any()
    with pytest.raises(AcsfcmError, match="transparent or left out"):
        acsfcm.segment(composite(LEFT), mask=keep, points=[(80, 120)], deep=False)


def test_a_trimap_means_the_same_in_every_form(tmp_path):
    truth, trimap = furry(SHAPE, 180, 120, 60, 25), trimap_around(SHAPE, 180, 120, 52, 93)
    analysis = acsfcm.analyze(composite(truth))
    expected = analysis.segment(trimap=trimap).alpha
    assert np.abs(expected - truth).sum() < 0.5 * np.abs((truth > 0.5) - truth).sum()
    files = {
        "rgb.png": Image.fromarray(trimap).convert("RGB"),
        "palette.png": Image.fromarray(trimap).convert("P"),
        "deep.png": Image.fromarray(trimap.astype(np.uint16) * 257),
        "layer.png": Image.fromarray(np.dstack([trimap * (trimap != 128), (trimap != 128) * np.uint8(255)])),
    }
    for name, image in files.items():
        image.save(tmp_path / name)
    for form in (trimap / 255, trimap.astype(int), *(tmp_path / name for name in files)):
        assert (analysis.segment(trimap=form).alpha == expected).all()


def shaded(value, *window):
    trimap = np.full(SHAPE, 128, np.uint8)
    trimap[window] = value
    return trimap


@pytest.mark.parametrize(
    ("hints", "message"),
    [
        ({"points": [(360, 5)]}, "point 360,5 is outside the picture, which is 360×240"),
        ({"exclude": [(5, -0.5)]}, "excluded point 5,-0.5 is outside"),
        ({"box": (50, 50, 50, 90)}, "is empty"),
        ({"box": (200, 60, 120, 120)}, "is empty"),
        ({"box": (400, 0, 500, 100)}, "outside the picture"),
        ({"points": [(5, 6)], "exclude": [(5.5, 6.2)]}, "5,6 is both"),
        ({"points": [(100, 6)], "box": (0, 0, 100, 100)}, "contradicts the box"),
        ({"points": [(5, 6)], "trimap": shaded(0, 6, 5)}, "trimap, which is black"),
        ({"exclude": [(5, 6)], "trimap": shaded(255, 6, 5)}, "trimap, which is white"),
        ({"box": (9, 9, 99, 99), "trimap": shaded(255, 6, 5)}, "white outside"),
        ({"trimap": np.full((360, 240), 128, np.uint8)}, "is 240×360 pixels, but the picture is 360×240"),
        ({"trimap": np.zeros(SHAPE, np.uint8)}, "all black"),
        ({"trimap": composite(LEFT)}, "has colours"),
        ({"trimap": "missing.png"}, "missing.png"),
    ],
)
def test_bad_hints_are_refused_with_their_cause(twins, hints, message):
    with pytest.raises(AcsfcmError, match=message):
        twins.segment(**hints)


def test_a_box_that_overshoots_is_trimmed_with_a_note(twins):
    result = twins.segment(box=(190, -5, 400, 200), deep=False)
    assert (result.alpha == twins.segment(box=(190, 0, 360, 200), deep=False).alpha).all()
    assert "reaches outside" in result.notes[0]


def test_threads_and_earlier_cuts_change_nothing(astronaut):
    points = [(190, 120), (150, 350)]
    astronaut.segment(points=points[:1], exclude=[(380, 100)], deep=False)
    again = astronaut.segment(points=points, deep=False, threads=3)
    fresh = acsfcm.segment(samples.astronaut()[:, 30:481], points=points, deep=False, threads=1)
    assert (again.alpha == fresh.alpha).all()


def test_the_preview_shows_the_result(twins):
    hints = {"box": (200, 60, 320, 180), "deep": False}
    preview = preview_subject(twins.work, Settings(**hints), most_pixels=30_000)
    assert iou(preview >= 128, twins.segment(**hints).labels[::2, ::2] == 1) > 0.95


def test_walks_agree_with_scikit_images_random_walker():
    numbers, seeds = np.arange(35).reshape(5, 7), np.zeros((5, 7), int)
    seeds[0, 1], seeds[4, 5], seeds[2, 0] = 1, 1, 2
    sides = [(numbers[:-1], numbers[1:]), (numbers[:, :-1], numbers[:, 1:])]
    ends = np.vstack([np.column_stack([one.ravel(), other.ravel()]) for one, other in sides])
    found = walk(ends, np.ones(len(ends)), 1e9 * (seeds.ravel() > 0), [1e9 * (seeds.ravel() == 1)])
    expected = random_walker(numbers.astype(float), seeds, beta=0, mode="bf", return_full_prob=True)[0]
    np.testing.assert_allclose(found[:, 0], expected.ravel(), atol=1e-6)


def test_a_box_that_cuts_off_part_of_the_subject_keeps_the_rest():
    analysis = acsfcm.analyze(samples.astronaut(), deep=True)
    whole, boxed = (analysis.segment(subject=True, box=box).labels == 1 for box in (None, (70, 5, 330, 440)))
    assert iou(boxed[5:440, 70:330], whole[5:440, 70:330]) > 0.85


@pytest.mark.parametrize("point", [(170, 350), (195, 120)], ids=["suit", "face"])
def test_a_point_on_the_subject_loses_none_of_it(astronaut, point):
    unaided, pointed = (
        astronaut.segment(subject=True, points=given).labels == 1 for given in (None, [point])
    )
    assert pointed[unaided].mean() > 0.98


def test_excluding_the_face_opens_no_hole_in_the_suit():
    alpha = acsfcm.segment(samples.astronaut(), points=[(200, 350)], exclude=[(225, 120)]).alpha
    assert not alpha[60:150, 190:260].any()
    assert (alpha[330:370, 150:190] == 1).all()  # the badge
