from functools import partial

import numpy as np
import pytest
import tifffile
from PIL import Image
from reading_samples import DISC, assert_windows_equal_crops, kept, nodata_tag, noise, page, with_gdal

from acsfcm import AcsfcmError
from acsfcm.io.images.tiled import TiledTiff

HAZY = np.where(DISC, 255, noise((37, 53), top=20)).astype(np.uint8)
FEATHERED = np.clip(16 - np.hypot(*(np.mgrid[:37, :53] - [[[18]], [[26]]])), 0, 5) * 51
RAMP = np.tile(np.linspace(0, 255, 53), (37, 1))
DATA_BANDS = {
    "12 bits": (DISC * 3000).astype(np.uint16),
    "infrared": np.where(DISC, 170, 10).astype(np.uint8) + noise((37, 53), top=40),
    "saturated spots": np.where(noise((37, 53)) > 230, 255, noise((37, 53))).astype(np.uint8),
    "reflectance": noise((37, 53), "f4"),
}


def with_pillow(path, samples):
    Image.fromarray(samples).save(path, lossless=True, exact=True)
    return path


def with_tifffile(path, samples, **options):
    tifffile.imwrite(path, samples, **options)
    return path


def unmarked(path, samples):
    """OpenCV leaves out the ExtraSamples tag."""
    with tifffile.TiffFile(with_tifffile(path, samples)) as tiff:
        place = tiff.pages.first.tags["ExtraSamples"].offset
    data = path.read_bytes()
    path.write_bytes(data[:place] + (65000).to_bytes(2, "little") + data[place + 2 :])
    return path


def rgba(alpha):
    return np.dstack([noise(), np.rint(alpha).astype(np.uint8)])


CARRIERS = {
    "PNG": lambda folder, samples: with_pillow(folder / "a.png", samples),
    "WebP": lambda folder, samples: with_pillow(folder / "a.webp", samples),
    "Pillow's TIFF": lambda folder, samples: with_pillow(folder / "a.tif", samples),
    "tifffile": lambda folder, samples: with_tifffile(folder / "a.tif", samples),
    "OpenCV's TIFF": lambda folder, samples: unmarked(folder / "a.tif", samples),
    "GDAL": lambda folder, samples: with_gdal(folder / "a.tif", samples),
    "PIL image": lambda folder, samples: Image.fromarray(samples),
    "array": lambda folder, samples: samples,
}


@pytest.mark.parametrize("carrier", CARRIERS)
@pytest.mark.parametrize("alpha", [DISC * 255, HAZY, FEATHERED], ids=["hard", "hazy", "feathered"])
def test_nothing_is_kept_of_what_cannot_be_seen(tmp_path, carrier, alpha):
    samples = rgba(alpha)
    samples.flags.writeable = False
    picture, visible = page(CARRIERS[carrier](tmp_path, samples)), samples[..., 3] >= 32
    assert picture.is_color
    assert np.array_equal(picture.valid, visible)
    assert np.array_equal(picture.pixels, noise() * visible[..., None])
    assert np.array_equal(picture.alpha, samples[..., 3] * visible)


@pytest.mark.parametrize(
    ("carrier", "alpha"), [("PNG", RAMP), ("Pillow's TIFF", RAMP), ("tifffile", 0 * RAMP + 99)]
)
def test_a_veil_needs_no_option(tmp_path, carrier, alpha):
    picture = page(CARRIERS[carrier](tmp_path, rgba(alpha)))
    assert np.array_equal(picture.alpha, np.rint(alpha) * (alpha > 31.5))


def test_no_data_is_blank_too_and_the_callers_array_stays(tmp_path):
    values = np.where(DISC, 7.0, -9999.0)
    holed, masked = np.where(DISC, values, np.nan), np.ma.masked_array(values, ~DISC)
    for image in holed, masked, with_tifffile(tmp_path / "a.tif", values, extratags=[nodata_tag(-9999)]):
        assert np.array_equal(page(image).pixels[..., 0], DISC * 7)
    assert np.isnan(holed[0, 0])
    assert masked.data[0, 0] == -9999


@pytest.mark.parametrize(("dtype", "opaque"), [("u2", 65535), ("u2", 255), ("f4", 1), ("f4", 255)])
def test_any_usual_value_for_opaque(tmp_path, dtype, opaque):
    samples = np.dstack([noise(dtype=dtype), (HAZY / 255 * opaque).astype(dtype)])
    path = with_tifffile(tmp_path / "a.tif", samples, photometric="rgb", tile=(16, 16))
    assert np.array_equal(page(path).alpha, DISC * 255)
    assert_windows_equal_crops(path)


@pytest.mark.parametrize(
    "write", [partial(with_tifffile, photometric="rgb"), partial(with_gdal, alpha="YES")]
)
@pytest.mark.parametrize("band", DATA_BANDS.values(), ids=DATA_BANDS)
def test_data_that_is_marked_as_alpha_needs_the_users_word(tmp_path, write, band):
    samples = np.dstack([noise(dtype=band.dtype), band])
    path = write(tmp_path / "a.tif", samples, photometric="rgb")
    with pytest.raises(AcsfcmError, match=r"a\.tif: band 4 .*--alpha band"):
        page(path)
    as_data, as_mask = page(path, alpha="band"), page(path, alpha="mask")
    assert np.array_equal(as_data.pixels, samples)
    assert (as_data.valid, as_data.alpha, as_data.is_color) == (None, None, False)
    assert as_mask.is_color
    assert kept(as_mask)[band > band.max() / 2].all()
    assert not kept(as_mask)[band < band.max() / 20].any()
    for use in ("band", "mask"):
        assert_windows_equal_crops(path, alpha=use)


def test_windows_are_refused_as_the_whole_is(tmp_path):
    path = with_tifffile(tmp_path / "a.tif", rgba(DATA_BANDS["infrared"]), tile=(16, 16))
    with TiledTiff(path) as tiff, pytest.raises(AcsfcmError, match="--alpha band"):
        tiff.window(slice(0, 1))


def test_an_unmarked_band_is_data_unless_the_user_says(tmp_path):
    path = with_tifffile(tmp_path / "a.tif", rgba(DISC), photometric="rgb", extrasamples=["unspecified"])
    for image in path, rgba(DISC):
        assert page(image).bands == 4
        assert np.array_equal(page(image, alpha="mask").valid, DISC)
    assert page(rgba(DISC * 255), alpha="band").bands == 4
    assert page(noise(), alpha="mask").bands == 3
