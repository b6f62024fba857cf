import numpy as np
import pytest
from PIL import Image
from reading_samples import noise, page

from acsfcm import AcsfcmError
from acsfcm.io.images.read import read_image


@pytest.mark.parametrize("shape", [(5, 7), (5, 7, 1), (5, 7, 3), (5, 7, 6), (1, 1), (20, 20, 200)])
@pytest.mark.parametrize("dtype", ["u1", "i2", "u8", "f4", "f8"])
def test_an_array_in_the_right_form_is_not_copied(shape, dtype):
    array = noise(shape, dtype)
    array.flags.writeable = False
    picture = page(array)
    assert np.shares_memory(picture.pixels, array)
    assert np.array_equal(picture.pixels, np.atleast_3d(array))
    assert (picture.is_color, picture.valid) == (shape[2:] == (3,), None)


@pytest.mark.parametrize(
    ("array", "dtype"),
    [
        (noise()[::-2, ::3, ::-1], "u1"),
        (np.asfortranarray(noise()), "u1"),
        (noise(dtype="u2").astype(">u2"), "u2"),
        (noise(dtype="f2"), "f4"),
        (noise(dtype="f4").astype(np.longdouble), "f8"),
    ],
)
def test_other_arrays_are_packed(array, dtype):
    pixels = page(array).pixels
    assert np.array_equal(pixels, array)
    assert pixels.dtype == dtype
    assert pixels.flags.c_contiguous


def test_bool_becomes_bytes():
    picture = page(np.array([[True, False]]))
    assert (picture.pixels.ravel().tolist(), picture.pixels.dtype, picture.white) == ([255, 0], "u1", 255)


def test_masked_and_non_finite_values_are_left_out_and_unchanged():
    array = np.ma.masked_equal([[[np.nan, 1], [1, np.inf], [7, 1], [1, 1]]], 7)
    before = array.data.copy()
    assert page(array).valid.tolist() == [[False, False, False, True]]
    assert np.array_equal(array.data, before, equal_nan=True)


@pytest.mark.parametrize(
    ("shape", "channel_axis", "pages", "page_shape"),
    [
        ((3, 20, 30), 0, 1, (20, 30, 3)),
        ((3, 20, 30), -1, 1, (3, 20, 30)),
        ((3, 20, 30), None, 3, (20, 30, 1)),
        ((20, 30), None, 1, (20, 30, 1)),
        ((2, 20, 30, 3), "auto", 2, (20, 30, 3)),
        ((2, 5, 20, 30), 1, 2, (20, 30, 5)),
    ],
)
def test_channel_axis(shape, channel_axis, pages, page_shape):
    array = noise(shape)
    found = np.stack([one.pixels for one in read_image(array, channel_axis=channel_axis).pages])
    expected = np.moveaxis(array, channel_axis, -1) if isinstance(channel_axis, int) else array
    assert np.array_equal(found, expected.reshape(pages, *page_shape))


def test_a_fourth_band_is_data_unless_it_is_opaque_everywhere():
    array = noise((5, 7, 4))
    assert np.array_equal(page(array).pixels, array)
    assert "alpha" in read_image(array).notes[0]
    array[..., 3] = 255
    assert np.array_equal(page(array).pixels, array[..., :3])
    assert page(array).is_color


@pytest.mark.parametrize(
    ("image", "options", "message"),
    [
        (noise((3, 20, 30)), {}, "channel_axis=0"),
        (noise((12, 64, 64)), {}, "channel_axis=None"),
        (noise((2, 3, 20, 30)), {}, "channel_axis=1"),
        (noise(), {"channel_axis": 3}, "not an axis"),
        (noise((5, 7)), {"channel_axis": -1}, "no image"),
        (noise((2, 5, 7, 3)), {"channel_axis": None}, "no image"),
        (noise((5,)), {}, "2 to 4 axes"),
        (np.zeros((0, 5)), {}, "no pixels"),
        (Image.new("L", (0, 5)), {}, "no pixels"),
        (np.zeros((5, 5), complex), {}, "real numbers"),
        (np.zeros((1, 1, 1025)), {}, "1025 bands"),
        (np.full((5, 5), np.nan), {}, "every pixel"),
        (None, {}, "expected a path"),
        ([[1, 2], [3]], {}, "NumPy array"),
    ],
)
def test_unusable_input_gets_a_clear_error(image, options, message):
    with pytest.raises(AcsfcmError, match=message):
        read_image(image, **options)
