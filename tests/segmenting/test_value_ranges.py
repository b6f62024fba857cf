from contextlib import suppress

import numpy as np
import pytest

import acsfcm

LEVELS = np.repeat([40, 120, 230], 20)
GREY = (LEVELS + np.random.default_rng(0).integers(0, 9, (50, 60))).astype(np.uint8)
COLOUR = np.dstack([GREY, GREY, GREY // 2])
CLASSES = np.broadcast_to(np.repeat([1, 2, 3], 20), GREY.shape)


def applied(fitted_on, image, **options):
    return acsfcm.segment(image, model=acsfcm.segment(fitted_on, classes=3).model, **options).labels


@pytest.mark.parametrize("picture", [GREY, COLOUR], ids=["grey", "colour"])
@pytest.mark.parametrize(
    ("fitted", "other"),
    [
        (np.uint16(257), np.uint16(16)),
        (np.uint16(16), np.uint16(257)),
        (np.uint16(16), np.uint16(4)),
        (np.uint16(4), np.uint16(16)),
        (1.0, 1 / 255),
        (1 / 255, 1.0),
        (1.0, 257.0),
    ],
)
def test_another_scale_in_the_same_type_is_refused(picture, fitted, other):
    with pytest.raises(acsfcm.AcsfcmError, match="another scale"):
        applied(picture * fitted, picture * other)


@pytest.mark.parametrize("picture", [GREY, COLOUR], ids=["grey", "colour"])
def test_sixteen_bits_are_rescaled_only_where_the_range_is_certain(picture):
    assert np.array_equal(applied(picture, picture * np.uint16(256)), CLASSES)
    assert np.array_equal(applied(picture * np.uint16(256), picture), CLASSES)
    with pytest.raises(acsfcm.AcsfcmError, match="--white 4095"):
        applied(picture, picture * np.uint16(16))


SCALES = [
    (np.uint8(1), 255),
    (np.uint16(16), 4095),
    (np.uint16(257), 65535),
    (1 / 255, 1),
    (1.0, 255),
]


@pytest.mark.parametrize("picture", [GREY, COLOUR], ids=["grey", "colour"])
@pytest.mark.parametrize(("fitted", "fitted_white"), SCALES)
def test_a_true_white_never_gives_wrong_classes(picture, fitted, fitted_white):
    told, untold = (acsfcm.segment(picture * fitted, classes=3, white=w).model for w in (fitted_white, None))
    for other, white in SCALES:
        assert np.array_equal(acsfcm.segment(picture * other, model=told, white=white).labels, CLASSES)
        with suppress(acsfcm.AcsfcmError):
            assert np.array_equal(acsfcm.segment(picture * other, model=untold, white=white).labels, CLASSES)


@pytest.mark.parametrize(
    ("fitted", "other", "white"),
    [(np.uint8(1), np.uint16(16), 4095), (np.uint16(257), np.uint16(16), 4095), (1 / 255, 1.0, 255)],
)
def test_white_settles_the_scale(fitted, other, white):
    assert np.array_equal(applied(COLOUR * fitted, COLOUR * other, white=white), CLASSES)


def test_an_empty_or_dim_field_from_the_same_camera_is_background():
    background = np.random.default_rng(0).normal(100, 8, GREY.shape)
    bright, dim = (np.uint16(background + gain * (LEVELS - 40)) for gain in (150, 4))
    for image in (np.uint16(background), dim):
        assert (applied(bright, image) == 1).all()


@pytest.mark.parametrize("scale", [np.uint16(25), np.uint16(2), 1 / 3000, 0.1])
def test_a_model_of_a_dim_picture_applies_to_that_picture(scale):
    assert np.array_equal(applied(COLOUR * scale, COLOUR * scale), CLASSES)


@pytest.mark.parametrize("picture", [GREY, COLOUR], ids=["grey", "colour"])
@pytest.mark.parametrize("scales", [(1.0, 1 / 255), (1 / 255, 1.0), (np.uint16(16), np.uint8(1))])
def test_examples_on_different_scales_teach_together(picture, scales):
    model = acsfcm.learn([picture * scale for scale in scales], [CLASSES] * 2)
    for scale in (*scales, np.uint16(4)):
        assert np.array_equal(acsfcm.segment(picture * scale, model=model).labels, CLASSES)


def test_examples_of_eight_and_sixteen_bits_teach_together():
    model = acsfcm.learn([GREY, GREY * np.uint16(257)], [CLASSES] * 2)
    assert np.array_equal(acsfcm.segment(GREY, model=model).labels, CLASSES)
