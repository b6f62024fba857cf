import numpy as np
import pytest
import tifffile
from PIL import Image
from reading_samples import GEOTAGS, assert_windows_equal_crops, linear_profile, nodata_tag, noise, page

from acsfcm import AcsfcmError
from acsfcm.io.images.tiled import TiledTiff, open_streamable

TILES = {"tile": (16, 32), "compression": "zlib"}
PLANAR = {"photometric": "rgb", "planarconfig": "separate"}
LAYOUTS = {
    "tiles": (noise(), TILES),
    "JPEG tiles": (noise(), {"tile": (16, 16), "compression": "jpeg"}),
    "JPEG strips": (noise(), {"rowsperstrip": 16, "compression": "jpeg"}),
    "strips": (noise(dtype="u2"), {"rowsperstrip": 5, "compression": "lzw", "predictor": True}),
    "one plain strip": (noise(dtype="u2"), {"byteorder": ">", "bigtiff": True}),
    "plain planar strips": (noise((3, 37, 53)), {"rowsperstrip": 7, **PLANAR}),
    "planar tiles": (noise((3, 37, 53)), {**PLANAR, **TILES}),
    "one bit": (noise((37, 53)) > 99, {}),
    "twelve bits": (noise(dtype="u2", top=4095), {"bitspersample": 12}),
    "twelve bits, big-endian": (noise(dtype="u2", top=4095), {"bitspersample": 12, "byteorder": ">"}),
    "palette": (noise((37, 53)), {"colormap": noise((3, 256), "u2"), **TILES}),
    "alpha": (noise((37, 53, 4)) // 64 * 85, {"extrasamples": ["assocalpha"], **TILES}),
    "profile": (noise(), {"iccprofile": linear_profile(), **TILES}),
    "no data": (noise((37, 53), top=4), {"extratags": [nodata_tag(2)], **TILES}),
    "channels": (noise((2, 37, 53), "f4"), {"ome": True, "metadata": {"axes": "CYX"}, **TILES}),
    **{f"turned {n}": (noise(), {"extratags": [(274, 3, 1, n, True)], **TILES}) for n in range(2, 9)},
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "image.tif"


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_window_equals_the_crop_of_the_whole(path, layout):
    samples, options = LAYOUTS[layout]
    tifffile.imwrite(path, samples, **options)
    assert_windows_equal_crops(path)


def test_jpeg_with_shared_tables(path):
    Image.fromarray(noise()).save(path, compression="jpeg", strip_size=53 * 3 * 8)
    assert_windows_equal_crops(path)


def test_sparse_tiles_are_left_out(path):
    tiles = (None if n == 1 else noise((32, 32)) for n in range(4))
    tifffile.imwrite(path, tiles, shape=(37, 53), dtype="u1", tile=(32, 32), extratags=[nodata_tag(0)])
    assert not page(path).valid[:32, 32:].any()
    assert_windows_equal_crops(path)


def test_a_pyramid_with_a_mask_is_read_at_full_size(path):
    with tifffile.TiffWriter(path) as writer:
        writer.write(noise(), extratags=GEOTAGS, metadata=None, **TILES)
        writer.write(noise((37, 53)) > 99, subfiletype=4, photometric="mask", metadata=None, **TILES)
        writer.write(noise()[::2, ::2], subfiletype=1, metadata=None, **TILES)
    assert_windows_equal_crops(path)
    with TiledTiff(path) as tiff:
        described = tiff.described(tiff.window(slice(0, 1)))
        assert (tiff.shape, tiff.chunk_shape, described.notes) == ((37, 53), (16, 32), ())
        assert described.georeference.transform == (30, 0, 500000, 0, -30, 4100000)


def test_only_the_touched_tiles_are_decoded(path):
    tifffile.imwrite(path, noise(), **TILES)
    path.write_bytes(path.read_bytes()[:-20] + bytes(20))
    with TiledTiff(path) as tiff:
        assert np.array_equal(tiff.window(slice(0, 32)).pixels, noise()[:32])
        with pytest.raises(AcsfcmError, match=r"image\.tif: .*damaged"):
            tiff.window(slice(0, 33))


def test_what_can_be_streamed(path, monkeypatch):
    monkeypatch.setattr("acsfcm.io.images.tiled.MAX_CHUNK_BYTES", 1000)
    tifffile.imwrite(path, noise())
    with TiledTiff(path) as tiff:
        assert (tiff.streamable, tiff.chunk_shape) == (True, (1, 53))
    tifffile.imwrite(path, noise(), compression="zlib", rowsperstrip=37)
    assert open_streamable(path) is None
    tifffile.imwrite(path, noise((2, 37, 53)), **TILES)
    assert open_streamable(path) is None
    Image.fromarray(noise()).save(path, "PNG")
    assert open_streamable(path) is None


def test_a_truncated_file_is_refused_on_opening(path):
    tifffile.imwrite(path, noise(), tile=(16, 16), compression="jpeg")
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(AcsfcmError, match="truncated"):
        TiledTiff(path)
