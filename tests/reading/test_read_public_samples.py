import imagecodecs
import numpy as np
import pytest
from PIL import Image, ImageCms
from reading_samples import difference, kept, page

from acsfcm import AcsfcmError
from acsfcm.io.images.read import peek_pixels, read_image
from acsfcm.io.names import IMAGE_SUFFIXES


def test_every_sample_is_read(data):
    for path in (data / "formats").glob("*/*"):
        assert path.suffix in IMAGE_SUFFIXES
        if path.name == "all-nodata.tif":
            with pytest.raises(AcsfcmError, match="no data"):
                read_image(path)
        else:
            assert sum(np.prod(one.shape) for one in read_image(path).pages) == peek_pixels(path), path


def test_png_suite_agrees_with_libpng(data):
    for path in (data / "formats/png").glob("[bt]*.png"):
        expected = np.atleast_3d(imagecodecs.png_decode(path.read_bytes()))
        picture = page(path)
        opacity = np.rint(expected[..., -1:] * (255 / np.iinfo(expected.dtype).max))
        visible = (opacity >= 32) | (expected.shape[2] == picture.bands)
        assert np.array_equal(picture.pixels, expected[..., : picture.bands] * visible), path
        assert np.array_equal(kept(picture), visible[..., 0]), path


@pytest.mark.parametrize(
    "name", ["Channel_digital_image_CMYK_color.jpg", "rgb-to-gbr-test.jpg", "prophoto.png"]
)
def test_profiles_agree_with_imagecms(data, tmp_path, name):
    with Image.open(data / "formats/colour" / name) as image:
        (tmp_path / "profile").write_bytes(image.info["icc_profile"])
        srgb = ImageCms.createProfile("sRGB")
        expected = ImageCms.profileToProfile(image, str(tmp_path / "profile"), srgb, outputMode="RGB")
    assert difference(page(data / "formats/colour" / name).pixels, expected) <= 2


@pytest.mark.parametrize(
    "name", ["lzw_12bps", "lzw_planar_10bps", "lzw_predictor3", "lzw_tiled_planar", "zstd"]
)
def test_one_picture_in_many_tiff_layouts(data, name):
    plain, other = (page(data / f"formats/tiff/shapes_{each}.tif") for each in ("uncompressed", name))
    assert difference(other.pixels / (other.white or 1) * 255, plain.pixels) <= 1


def test_an_iphone_photo_is_turned_once(data):
    assert page(data / "formats/modern/arrow.heic").shape == (4032, 3024)


def test_a_truncated_iphone_photo_is_an_error(data, tmp_path):
    (tmp_path / "cut.heic").write_bytes((data / "formats/modern/arrow.heic").read_bytes()[:-1000])
    with pytest.raises(AcsfcmError, match="truncated"):
        read_image(tmp_path / "cut.heic")


def test_heif(data):
    deep, clear = (page(data / f"formats/modern/{name}__128x128.heif") for name in ("RGB_10", "RGBA_8"))
    assert (deep.white, deep.pixels.dtype, deep.is_color) == (1023, "u2", True)
    assert 255 < deep.pixels.max() <= 1023
    assert (clear.bands, clear.is_color, clear.alpha.shape) == (3, True, (128, 128))
