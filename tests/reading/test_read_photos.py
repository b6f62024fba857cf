import io
import zlib

import imagecodecs
import numpy as np
import pytest
from PIL import Image, ImageCms, ImageOps, ImageSequence
from reading_samples import (
    difference,
    encode_srgb,
    exif,
    gradient,
    gray_png,
    kept,
    linear_profile,
    noise,
    page,
    png_with,
)

from acsfcm.io.images.colors import nclx_profile
from acsfcm.io.images.matrix_profile import converter
from acsfcm.io.images.read import peek_pixels, read_image

FORMATS = {
    "PNG": {},
    "BMP": {},
    "TIFF": {},
    "WEBP": {"lossless": True},
    "JPEG": {"quality": 98, "subsampling": 0, "progressive": True},
    "AVIF": {"quality": 100, "subsampling": "4:4:4", "speed": 10},
}
WITH_METADATA = [kind for kind in FORMATS if kind != "BMP"]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "wrong name, 写真.GIF"


def save(image, path, kind, **options):
    image.save(path, kind, **FORMATS.get(kind, {}), **options)
    return 4 if kind in ("JPEG", "AVIF") else 0


@pytest.mark.parametrize("kind", FORMATS)
def test_the_format_is_chosen_by_content(path, kind):
    loss = save(Image.fromarray(gradient()), path, kind)
    source = read_image(str(path))
    (picture,) = source.pages
    assert difference(picture.pixels, gradient()) <= loss
    assert (picture.is_color, picture.white, picture.valid) == (True, 255, None)
    assert (source.path, source.notes, source.georeference) == (path, (), None)
    assert peek_pixels(path) == 48 * 64


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("kind", WITH_METADATA)
def test_rotation_is_applied_once(path, kind, orientation):
    stored = Image.fromarray(gradient())
    loss = save(stored, path, kind, exif=exif(orientation))
    stored.info["exif"] = exif(orientation)
    upright = ImageOps.exif_transpose(stored)
    assert difference(page(path).pixels, upright) <= loss
    with Image.open(path) as opened:
        assert difference(page(opened).pixels, upright) <= loss
        opened.load()
        assert difference(page(opened).pixels, upright) <= loss


@pytest.mark.parametrize("orientation", range(1, 9))
def test_an_image_of_many_strips_is_joined_in_order(orientation):
    image = Image.fromarray(noise((390, 410, 3)))
    image.info["exif"] = exif(orientation)
    assert np.array_equal(page(image).pixels, ImageOps.exif_transpose(image))


@pytest.mark.parametrize("bands", [1, 2, 3, 4])
@pytest.mark.parametrize("at_end", [False, True])
def test_16_bit_png_keeps_its_bits_alpha_and_rotation(path, bands, at_end):
    samples = noise((9, 12, bands), np.uint16)
    samples[0, 0, -1] = 0
    path.write_bytes(png_with(imagecodecs.png_encode(samples), b"eXIf", exif(6)[6:], at_end))
    upright = np.rot90(samples, -1)
    with Image.open(path) as opened:
        for picture in page(path), page(opened):
            visible = (np.rint(upright[..., -1:] / 257) >= 32) | (bands % 2 == 1)
            assert np.array_equal(picture.pixels, upright[..., : 3 if bands > 2 else 1] * visible)
            assert picture.white is None
            assert np.array_equal(kept(picture), visible[..., 0])


@pytest.mark.parametrize("bits", [10, 12])
def test_deep_avif_keeps_its_bits(path, bits):
    samples = noise((16, 24, 3), np.uint16, 2**bits - 1)
    path.write_bytes(imagecodecs.avif_encode(samples, level=100, speed=10, bitspersample=bits))
    assert np.array_equal(page(path).pixels, samples)
    assert page(path).white == 2**bits - 1


def test_avif_primaries_are_honoured(path):
    display_p3 = np.full((16, 16, 3), (200, 100, 50), np.uint8)
    path.write_bytes(imagecodecs.avif_encode(display_p3, level=100, speed=10, primaries=12, transfer=13))
    assert difference(page(path).pixels[0, 0], (215, 93, 31)) <= 1


def test_hdr_is_mentioned(path):
    path.write_bytes(imagecodecs.avif_encode(gradient(), speed=10, primaries=9, transfer=16))
    assert "HDR" in read_image(path).notes[0]


@pytest.mark.parametrize(
    ("bits", "row", "key", "levels"),
    [(1, b"\x40", 1, [0, 255]), (2, b"\x1b", 2, [0, 85, 170, 255]), (4, b"\x07\xf1", 7, [0, 119, 255, 17])],
)
def test_shallow_grey_is_stretched_with_its_transparent_level(path, bits, row, key, levels):
    path.write_bytes(png_with(gray_png(len(levels), 1, bits, [row]), b"tRNS", key.to_bytes(2)))
    picture = page(path)
    visible = np.not_equal(levels, key * 255 // (2**bits - 1))
    assert np.array_equal(picture.pixels.ravel(), levels * visible)
    assert np.array_equal(picture.alpha.ravel(), 255 * visible)
    assert np.array_equal(page(Image.open(io.BytesIO(path.read_bytes()))).valid, picture.valid)


@pytest.mark.parametrize(("kind", "transparency"), [("GIF", 1), ("PNG", 1), ("PNG", b"\x80\x00\xff")])
def test_palette_becomes_rgb_and_only_full_transparency_is_left_out(path, kind, transparency):
    image = Image.fromarray(np.array([[0, 1, 2]], np.uint8))
    image.putpalette([10, 20, 30, 40, 50, 60, 70, 80, 90])
    image.save(path, kind, transparency=transparency)
    assert page(path).pixels[0, ::2].tolist() == [[10, 20, 30], [70, 80, 90]]
    assert page(path).valid.tolist() == [[True, False, True]]


def test_a_transparent_colour_must_match_in_every_band(path):
    Image.fromarray(np.array([[[1, 2, 3], [1, 2, 4]]], np.uint8)).save(path, "PNG", transparency=(1, 2, 3))
    assert page(path).valid.tolist() == [[False, True]]


@pytest.mark.parametrize("mode", ["CMYK", "YCbCr", "HSV", "RGBX", "RGBA", "P", "PA"])
def test_pil_colour_modes_become_rgb(mode):
    image = Image.fromarray(gradient()).convert("P" if mode == "PA" else mode).convert(mode)
    assert difference(page(image).pixels, image.convert("RGB")) <= 2


def test_pil_lab_becomes_rgb():
    lab = ImageCms.profileToProfile(
        Image.fromarray(gradient()), ImageCms.createProfile("sRGB"), ImageCms.createProfile("LAB"), 0, "LAB"
    )
    assert np.abs(page(lab).pixels.astype(int) - gradient()).mean() < 1


def test_premultiplied_pil_image():
    picture = page(Image.new("RGBa", (1, 1), (10, 20, 40, 51)))
    assert picture.pixels.tolist() == [[[50, 100, 200]]]


def test_cmyk_jpeg(path):
    loss = save(Image.new("CMYK", (8, 8), (0, 255, 102, 51)), path, "JPEG")
    assert difference(page(path).pixels[0, 0], (204, 0, 122)) <= loss


@pytest.mark.parametrize("kind", WITH_METADATA)
def test_a_profile_is_converted_to_srgb(path, kind):
    loss = save(Image.fromarray(gradient()), path, kind, icc_profile=linear_profile())
    assert difference(page(path).pixels, 255 * encode_srgb(gradient() / 255)) <= 1 + 1.5 * loss


@pytest.mark.parametrize(("mode", "space"), [("L", "gray"), ("P", "rgb")])
def test_profiles_of_grey_and_palette_images(mode, space):
    image = Image.fromarray(gradient()).convert(mode)
    plain = page(image).pixels
    image.info["icc_profile"] = linear_profile(space)
    assert difference(page(image).pixels, 255 * encode_srgb(plain / 255)) <= 1


@pytest.mark.parametrize(("bands", "space"), [(3, "rgb"), (1, "gray")])
def test_a_profile_keeps_16_bit_precision(path, bands, space):
    ramp = np.repeat(np.arange(30000, 30400, 20, np.uint16).reshape(1, -1, 1), bands, axis=2)
    chunk = b"linear\0\0" + zlib.compress(linear_profile(space))
    path.write_bytes(png_with(imagecodecs.png_encode(ramp), b"iCCP", chunk))
    assert difference(page(path).pixels, 65535 * encode_srgb(ramp / 65535)) <= 3


def test_16_bit_display_p3_follows_its_published_matrix():
    p3_to_srgb = [[1.22494, -0.04206, -0.01964], [-0.22494, 1.04206, -0.07864], [0, 0, 1.09827]]
    pixels = np.random.default_rng(1).integers(3000, 65536, (40, 50, 3), np.uint16)
    wanted = (((pixels / 65535 + 0.055) / 1.055) ** 2.4 @ p3_to_srgb).clip(0, 1)
    shown = converter(nclx_profile(12))(pixels) / 65535
    linear = np.where(shown > 0.04045, ((shown + 0.055) / 1.055) ** 2.4, shown / 12.92)
    assert np.abs(linear - wanted).max() < 2e-4


@pytest.mark.parametrize(
    ("profile", "notes"),
    [
        (imagecodecs.cms_profile("srgb"), 0),
        (linear_profile("gray"), 0),
        (b"x", 1),
        (linear_profile()[:200], 1),
    ],
    ids=["srgb", "for another mode", "junk", "cut short"],
)
def test_profiles_that_change_nothing(path, profile, notes):
    Image.fromarray(noise()).save(path, "PNG", icc_profile=profile)
    assert np.array_equal(page(path).pixels, noise())
    assert len(read_image(path).notes) == notes


@pytest.mark.parametrize("kind", ["GIF", "PNG", "WEBP", "MPO", "AVIF"])
def test_an_animation_gives_its_first_frame_and_says_so(path, kind):
    first, second = (Image.new("RGB", (16, 16), color) for color in ("red", "blue"))
    first.save(path, kind, save_all=True, append_images=[second])
    assert difference(page(path).pixels[0, 0], (255, 0, 0)) <= 4
    assert "first" in read_image(path).notes[0]


def test_a_pil_image_is_its_current_frame(path):
    first, second = (Image.new("L", (4, 4), level) for level in (10, 20))
    first.save(path, "TIFF", save_all=True, append_images=[second])
    with Image.open(path) as opened:
        assert [page(frame).pixels.max() for frame in ImageSequence.Iterator(opened)] == [10, 20]
