import numpy as np
import pytest
import tifffile
from reading_samples import difference, encode_srgb, linear_profile, nodata_tag, noise, page

from acsfcm import AcsfcmError
from acsfcm.io.images.read import peek_pixels, read_image


@pytest.fixture
def write(tmp_path):
    def write(samples, **options):
        tifffile.imwrite(tmp_path / "image.tif", samples, **options)
        return tmp_path / "image.tif"

    return write


def stack_of(path):
    return np.stack([picture.pixels for picture in read_image(path).pages])


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4", "i4", "f2", "f4", "f8"])
@pytest.mark.parametrize("byteorder", "<>")
def test_values_and_dtype_are_kept(write, dtype, byteorder):
    samples = noise(dtype=dtype)
    picture = page(write(samples, photometric="rgb", byteorder=byteorder, compression="lzw", tile=(16, 16)))
    assert np.array_equal(picture.pixels, samples)
    assert picture.pixels.dtype == ("f4" if dtype == "f2" else dtype)
    assert picture.white == (255 if dtype == "u1" else None)


@pytest.mark.parametrize(("bits", "white", "scale"), [(4, 255, 17), (10, 1023, 1), (12, 4095, 1)])
def test_packed_samples(write, bits, white, scale):
    samples = noise((5, 7), np.uint8 if bits < 8 else np.uint16, 2**bits - 1)
    picture = page(write(samples, bitspersample=bits))
    assert np.array_equal(picture.pixels[..., 0], samples * scale)
    assert picture.white == white


@pytest.mark.parametrize(
    ("stored", "shown"),
    [(np.array([[True, False]]), [0, 255]), (np.array([[5, 65535]], np.uint16), [65530, 0])],
)
def test_min_is_white_is_inverted(write, stored, shown):
    assert page(write(stored, photometric="miniswhite")).pixels.ravel().tolist() == shown


@pytest.mark.parametrize(
    ("photometric", "stored", "rgb"),
    [
        ("separated", np.array([0, 65535, 0, 13107], np.uint16), (52428, 0, 52428)),
        ("ycbcr", np.array([124, 86, 182], np.uint8), (200, 100, 50)),
        ("cielab", np.array([128, 0, 0], np.uint8), (119, 119, 119)),
        ("cielab", np.array([115, 256 - 10, 256 - 30], np.uint8), (50, 113, 156)),
        ("icclab", np.array([115, 118, 98], np.uint8), (50, 113, 156)),
    ],
)
def test_colour_models_become_rgb(write, photometric, stored, rgb):
    picture = page(write(np.tile(stored, (2, 2, 1)), photometric=photometric))
    assert picture.is_color
    assert difference(picture.pixels[0, 0], rgb) <= 2


def test_palette(write):
    colormap = noise((3, 256)).astype(np.uint16) * 257
    indices = noise((5, 7))
    assert np.array_equal(page(write(indices, colormap=colormap)).pixels, (colormap // 257).T[indices])


@pytest.mark.parametrize(("dtype", "bits", "white"), [("u2", 12, 4095), ("f4", 32, 1)])
def test_a_profile_keeps_the_units(write, dtype, bits, white):
    samples = noise(dtype=dtype, top=white)
    path = write(samples, photometric="rgb", bitspersample=bits, iccprofile=linear_profile())
    assert difference(page(path).pixels / white, encode_srgb(samples / white)) < 0.002


def test_premultiplied_alpha_is_undone(write):
    samples = np.array([[[10, 20, 40, 51], [0, 0, 0, 0]]], np.uint8)
    picture = page(write(samples, photometric="rgb", extrasamples=["assocalpha"]))
    assert picture.pixels[0, 0].tolist() == [50, 100, 200]
    assert picture.valid.tolist() == [[True, False]]


@pytest.mark.parametrize(
    ("dtype", "text", "stored", "one_band_is_enough"),
    [
        ("u1", "0", 0, False),
        ("u1", "255", 255, False),
        ("i2", "-9999", -9999, True),
        ("f4", "-9999.9", -9999.9, True),
        ("f4", "nan", np.nan, True),
        ("f4", "-3.40282e+38", np.finfo("f4").min, True),
        ("f4", "-3.40282e+38", -3.40282e38, True),
    ],
)
def test_no_data(write, dtype, text, stored, one_band_is_enough):
    samples = np.array([[[stored] * 3, [stored, 1, 1], [1, 1, 1]]], dtype)
    picture = page(write(samples, photometric="rgb", extratags=[nodata_tag(text)]))
    assert picture.valid.tolist() == [[False, not one_band_is_enough, True]]


def test_no_data_that_the_dtype_cannot_hold_matches_nothing(write):
    assert page(write(noise(), extratags=[nodata_tag(-9999)])).valid is None


@pytest.mark.parametrize("options", [{}, {"metadata": None}, {"imagej": True, "metadata": {"axes": "ZYX"}}])
def test_a_stack(write, options):
    samples = noise((5, 20, 30), np.uint16)
    path = write(samples, **options)
    assert np.array_equal(stack_of(path), samples[..., None])
    assert peek_pixels(path) == samples.size
    with pytest.raises(AcsfcmError, match="over the limit"):
        read_image(path, max_megapixels=0.002)


def test_pages_appended_one_by_one_are_a_stack(write):
    samples = noise((3, 20, 30, 3))
    for one in samples:
        path = write(one, append=True)
    assert np.array_equal(stack_of(path), samples)


@pytest.mark.parametrize("flavour", ["imagej", "ome"])
def test_channels_become_bands(write, flavour):
    samples = noise((3, 2, 20, 30), np.uint16)
    path = write(samples, metadata={"axes": "ZCYX"}, **{flavour: True})
    assert np.array_equal(stack_of(path), np.moveaxis(samples, 1, 3))


def test_an_array_of_five_bands_saved_with_tifffile_defaults(write):
    assert np.array_equal(page(write(noise((20, 30, 5)))).pixels, noise((20, 30, 5)))


@pytest.mark.parametrize("is_thumbnail", [False, True])
def test_a_smaller_second_page_is_mentioned_unless_it_is_a_thumbnail(write, is_thumbnail):
    write(noise())
    path = write(noise((8, 9, 3)), append=True, subfiletype=int(is_thumbnail))
    assert np.array_equal(page(path).pixels, noise())
    assert bool(read_image(path).notes) != is_thumbnail


def test_a_file_with_only_a_preview_says_so(write):
    assert "preview" in read_image(write(noise(), subfiletype=1)).notes[0]


def test_a_mask_page_leaves_pixels_out(write):
    keep = noise((37, 53)) > 100
    write(noise(), metadata=None)
    path = write(keep, append=True, subfiletype=4, photometric="mask", metadata=None)
    assert np.array_equal(page(path).valid, keep)
