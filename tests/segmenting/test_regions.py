import numpy as np
import pytest
from PIL import Image
from scenes import COLOURS, accuracy, noisy, photo, shapes
from skimage.measure import label

import acsfcm
from acsfcm.graph.connected import Runs, keep_connected


def enlarged(image, times):
    return np.array(
        Image.fromarray(image).resize(
            (image.shape[1] * times, image.shape[0] * times), Image.Resampling.LANCZOS
        )
    )


@pytest.mark.parametrize("count", [1, 2, 7, 40, 300, 900])
@pytest.mark.parametrize("times", [1, 3])
def test_a_number_gives_exactly_that_many_connected_regions(count, times):
    labels = acsfcm.segment(enlarged(photo(), times), regions=count).labels
    assert labels.max() == label(labels, connectivity=1).max() == count
    assert (np.diff(np.bincount(labels.ravel())[1:]) <= 0).all()


@pytest.mark.parametrize("times", [1, 2])
def test_the_label_has_the_largest_membership(times):
    result = acsfcm.segment(enlarged(photo("astronaut.png"), times))
    memberships = result.memberships()
    assert np.array_equal(memberships.argmax(axis=2) + 1, result.labels)
    np.testing.assert_allclose(memberships.sum(axis=2), 1, atol=1e-5)
    assert 0.3 < memberships.max(axis=2).mean() < 0.99


@pytest.mark.parametrize(
    ("size", "least"), [((24, 32), 0.97), ((240, 320), 0.999), ((1500, 2000), 0.9995), ((300, 3000), 0.999)]
)
def test_a_drawing_gives_its_shapes_at_any_size(size, least):
    truth = shapes(*size)
    result = acsfcm.segment(COLOURS[truth])
    assert result.count == 4
    assert accuracy(result.labels, truth) >= least


@pytest.mark.parametrize(
    "spoil",
    [
        lambda image: noisy(image, 25),
        lambda image: image // 16,
        lambda image: image[..., 1],
        lambda image: np.dstack([image, image[..., :2] // 2]).astype(np.uint16) * 9,
        lambda image: 225 + image // 10,
    ],
    ids=["noisy", "dark", "grey", "five bands", "pale"],
)
def test_hard_pictures_still_give_their_shapes(spoil):
    truth = shapes(240, 320)
    colours = COLOURS + np.array([[0, 0, 0], [0, 50, 0], [0, 0, 0], [0, 0, 0]], np.uint8)
    assert accuracy(acsfcm.segment(spoil(colours[truth])).labels, truth) > 0.98


def test_a_photo_gives_nearly_the_same_regions_when_large():
    image = photo()
    assert (
        acsfcm.evaluate(
            acsfcm.segment(enlarged(image, 5)).labels[2::5, 2::5], acsfcm.segment(image).labels
        ).pri
        > 0.93
    )


def test_detail_gives_more_or_fewer():
    few, usual, many = (acsfcm.segment(photo(), detail=detail).count for detail in (0.3, 1, 3))
    assert few < usual < many


def test_a_picture_that_cannot_have_n_says_why():
    blank = np.full((50, 60, 3), 200, np.uint8)
    assert acsfcm.segment(blank).count == 1
    assert "one colour" in acsfcm.segment(blank, regions=3).notes[0]
    assert "too few pixels" in acsfcm.segment(photo()[:2, :2], regions=5).notes[0]
    islands = acsfcm.segment(photo(), regions=2, mask=shapes(400, 600) > 0)
    assert islands.count == 3
    assert "separate parts" in islands.notes[0]


def test_a_hairline_of_left_out_pixels_still_parts_regions():
    image = enlarged(photo(), 3)
    keep = np.ones(image.shape[:2], bool)
    keep[:, 901] = False
    for count in (2, 6, 15):
        result = acsfcm.segment(image, regions=count, mask=keep)
        assert result.count == label(result.labels, connectivity=1).max() == count
        assert np.array_equal(result.labels > 0, keep)


@pytest.mark.parametrize("seed", range(8))
def test_components_agree_with_scikit_image(seed):
    rng = np.random.default_rng(seed)
    labels = rng.integers(0, 4, rng.integers(1, 30, 2))
    runs = Runs.of(labels)
    expected = label(labels, background=-1, connectivity=1)
    assert np.array_equal(runs.components()[0].repeat(runs.lengths) + 1, expected.ravel())
    mended = keep_connected(runs).repeat(runs.lengths).reshape(labels.shape)
    assert np.array_equal(mended > 0, labels > 0)
    assert label(mended, connectivity=1).max() == len(np.unique(mended[mended > 0]))
