"""Small pictures and files for the reading tests."""

import struct
import zlib

import imagecodecs
import numpy as np
from PIL import Image

from acsfcm.core.threads import map_threads
from acsfcm.io.images.read import read_image
from acsfcm.io.images.tiled import TiledTiff

GEOTAGS = (
    (33550, 12, 3, (30.0, 30.0, 0.0), True),
    (33922, 12, 6, (0.0, 0.0, 0.0, 500000.0, 4100000.0, 0.0), True),
    (34735, 3, 8, (1, 1, 0, 1, 3072, 0, 1, 32611), True),
    (34737, 2, 8, b"WGS 84|\0", True),
)


def noise(shape=(37, 53, 3), dtype=np.uint8, top=None):
    rng = np.random.default_rng(0)
    if np.dtype(dtype).kind == "f":
        return rng.random(shape).astype(dtype)
    return rng.integers(1, top or np.iinfo(dtype).max, shape, dtype, endpoint=True)


def gradient(height=48, width=64):
    """Smooth enough for lossy formats, and different under every turn and flip."""
    rows, columns = np.mgrid[0 : 1 : height * 1j, 0 : 1 : width * 1j]
    return np.rint(np.dstack([rows, columns, rows * columns]) * 180 + 40).astype(np.uint8)


def page(image, **options):
    (only,) = read_image(image, **options).pages
    return only


def difference(first, second):
    assert np.shape(first) == np.shape(second)
    return np.abs(np.asarray(first, float) - second).max()


def exif(orientation):
    tags = Image.Exif()
    tags[274] = orientation
    return tags.tobytes()


def nodata_tag(value):
    return (42113, "s", 0, str(value), True)


def linear_profile(space="rgb"):
    """sRGB's primaries without its curve, so the right conversion is `encode_srgb`."""
    primaries = {"primaries": (0.64, 0.33, 1, 0.3, 0.6, 1, 0.15, 0.06, 1)} if space == "rgb" else {}
    return imagecodecs.cms_profile(space, whitepoint=(0.3127, 0.3290, 1), gamma=1.0, **primaries)


def encode_srgb(linear):
    return np.where(linear <= 0.0031308, linear * 12.92, 1.055 * linear ** (1 / 2.4) - 0.055)


def png_chunk(name, body):
    return struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))


def png_with(data, name, body, at_end=False):
    """A PNG file's bytes with one more chunk, after the header or after the pixels."""
    position = len(data) - 12 if at_end else 33
    return data[:position] + png_chunk(name, body) + data[position:]


def gray_png(width, height, bits, packed_rows):
    header = png_chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, bits, 0, 0, 0, 0))
    pixels = png_chunk(b"IDAT", zlib.compress(b"".join(b"\0" + row for row in packed_rows), 1))
    return b"\x89PNG\r\n\x1a\n" + header + pixels + png_chunk(b"IEND", b"")


DISC = np.hypot(*(np.mgrid[:37, :53] - [[[18]], [[26]]])) < 14
UTM = {"crs": "EPSG:32633", "transform": (10, 0, 500000, 0, -10, 4000000)}


def with_gdal(path, samples, then=lambda dataset: None, driver="GTiff", place=UTM, **options):
    import rasterio

    bands = np.moveaxis(np.atleast_3d(samples), 2, 0)
    size = dict(zip(("count", "height", "width"), bands.shape, strict=True))
    if "transform" in place:
        place = place | {"transform": rasterio.Affine(*place["transform"])}
    with rasterio.open(path, "w", driver, dtype=bands.dtype, **size, **place, **options) as dataset:
        dataset.write(bands)
        then(dataset)
    return path


def kept(picture):
    return np.ones(picture.shape, bool) if picture.valid is None else picture.valid


def assert_windows_equal_crops(path, **options):
    windows = [np.s_[:, :], np.s_[3:21, 15:35], np.s_[-1:, -1:], np.s_[16:32, 32:999], np.s_[30:, :1]] * 3
    whole = page(path, **options)
    with TiledTiff(path, **options) as tiff:
        assert tiff.streamable
        assert (tiff.shape, tiff.bands, tiff.dtype) == (whole.shape, whole.bands, whole.pixels.dtype)
        pictures = map_threads(lambda window: tiff.window(*window), windows, 4)
        described = tiff.described(pictures[0])
    for field in ("spacing", "band_names", "notes"):
        assert getattr(described, field) == getattr(whole, field)
    assert np.array_equal(described.alpha, whole.alpha)
    for found, window in zip(pictures, windows, strict=True):
        crop = whole.crop(*window)
        assert np.array_equal(found.pixels, crop.pixels)
        assert np.array_equal(kept(found), kept(crop))
        assert (found.is_color, found.white) == (whole.is_color, whole.white)
        assert found.pixels.flags.c_contiguous
