"""Strokes, merges and names that override a result."""

import json

import numpy as np
import pytest
import shapely
from editing import IN_BALL, IN_BRICK, IN_GRASS, IN_SKY, SIZE, at, corrections_json, draw_scene, read

import acsfcm
from acsfcm.jobs.marks import Dab, Painter
from acsfcm.methods.corrections import Stroke, with_labels


@pytest.fixture
def correct(tmp_path):
    photo = draw_scene(tmp_path / "photo.png")

    def segment(steps, image=photo, **options):
        (tmp_path / "steps.json").write_text(corrections_json(steps, SIZE[::-1]))
        return acsfcm.segment(image, corrections=tmp_path / "steps.json", **options)

    return segment


def paint(*points, radius=4, **more):
    return {"do": "paint", "points": points, "radius": radius} | more


def random_stroke(random):
    return Stroke(
        tuple(map(tuple, random.uniform(-20, 100, (random.integers(1, 5), 2)))), random.uniform(0.5, 15)
    )


@pytest.mark.parametrize("seed", range(20))
def test_a_stroke_covers_what_lies_within_its_radius(seed):
    stroke, covered = random_stroke(np.random.default_rng(seed)), np.zeros((60, 80), bool)
    window, inside = stroke.footprint(covered.shape)
    covered[window] = inside
    rows, columns = np.indices(covered.shape) + 0.5
    distances = shapely.distance(
        shapely.LineString(stroke.points[:1] + stroke.points), shapely.points(columns, rows)
    )
    assert covered[distances < stroke.radius - 2].all()
    assert not covered[distances > stroke.radius + 2].any()


def test_the_smallest_stroke_covers_one_pixel():
    raster = Painter((9, 9), 0).paint([Dab(Stroke(((3.5, 6.9),), 0.5), 7)])
    assert np.argwhere(raster).tolist() == [[6, 3]]


def test_painting_onwards_equals_painting_afresh():
    random, painter = np.random.default_rng(0), Painter((60, 80), 128)
    dabs = [Dab(random_stroke(random), value) for value in (0, 255, 128, 0, 255, 128)]
    for count in (1, 2, 5, 3, 3, 6, 0, 4):
        assert np.array_equal(painter.paint(dabs[:count]), Painter((60, 80), 128).paint(dabs[:count]))


def test_merged_regions_add_their_memberships_and_keep_a_name(correct):
    plain = correct([], regions=4)
    steps = [
        {"do": "name", "point": IN_GRASS, "name": "ground"},
        {"do": "merge", "points": [IN_SKY, IN_GRASS]},
    ]
    result = correct(steps, regions=4)
    ground, parts = at(result.labels, IN_SKY), [at(plain.labels, point) for point in (IN_SKY, IN_GRASS)]
    assert np.unique(result.labels).tolist() == [1, 2, 3]
    assert ((result.labels == ground) == np.isin(plain.labels, parts)).all()
    assert np.allclose(
        result.memberships()[..., ground - 1],
        plain.memberships()[..., np.array(parts) - 1].sum(-1),
        atol=1e-5,
    )
    summary = result.summary()
    assert [label["name"] for label in summary["labels"] if label["label"] == ground] == ["ground"]
    assert summary["uncertainty"] == pytest.approx(1 - result.memberships().max(-1).mean(), abs=1e-4)


def test_a_region_that_is_painted_over_is_gone(correct):
    result = correct([paint(IN_BALL, IN_BRICK, radius=60)], regions=4)
    assert (result.count, at(result.labels, IN_BRICK)) == (3, at(result.labels, IN_BALL))
    assert np.allclose(result.memberships().sum(-1), 1, atol=1e-4)


def test_painted_pixels_are_certain_and_transparent_ones_stay_out(correct, tmp_path):
    pixels = np.dstack([read(tmp_path / "photo.png"), np.full(SIZE[::-1], 255, np.uint8)])
    pixels[:, :10, 3] = 0
    steps = [paint((0, 25), (60, 25), label=1), {"do": "erase", "points": [(60, 25)], "radius": 6}]
    plain, result = correct([], pixels, classes=4), correct(steps, pixels, classes=4)
    assert at(result.memberships(), IN_SKY).tolist() == [1, 0, 0, 0]
    assert (at(result.labels, (5, 25)), at(result.labels, IN_SKY)) == (0, 1)
    assert (result.memberships()[:, 56:] == plain.memberships()[:, 56:]).all()
    assert not result.findings.is_edited  # that is for a mask that another program changed


def test_given_labels_may_add_one(correct):
    plain = correct([], classes=2)
    labels = plain.labels.copy()
    labels[:5] = 3
    result = with_labels(plain, labels, {3: "frame"})
    assert result.tally.pixels.tolist() == np.bincount(labels.ravel()).tolist()
    assert result.memberships()[0, 0].tolist() == [0, 0, 1]


@pytest.mark.parametrize(
    ("steps", "options", "words"),
    [
        ([paint(IN_SKY, label=5)], {"classes": 2}, "no such class"),
        ([paint(IN_SKY)], {"classes": 2}, "corrections of regions"),
        ([paint(IN_SKY, label=1)], {}, "corrections of classes or a subject"),
        ([paint(IN_SKY, radius=-1)], {}, "not a file of corrections"),
        ([json.loads('{"do": "name", "point": [NaN, 1], "name": "x"}')], {}, "not a file of corrections"),
        ([], {"image": np.eye(50), "classes": 2}, "300×200, and this one is 50×50"),
    ],
)
def test_corrections_that_do_not_fit_are_refused(correct, steps, options, words):
    with pytest.raises(acsfcm.AcsfcmError, match=words):
        correct(steps, **options)
