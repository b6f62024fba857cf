import gzip
import logging
import struct
import subprocess
import sys
import warnings

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image, ImageFile
from reading_samples import gray_png, nodata_tag, noise, page, png_with

from acsfcm import AcsfcmError
from acsfcm.core.threads import map_threads
from acsfcm.io.images.decoded import reading
from acsfcm.io.images.read import peek_pixels, read_image
from acsfcm.io.names import stem_of, suffix_of, unread_kind


def with_pillow(kind, **options):
    return lambda path: Image.fromarray(noise()).save(path, kind, **options)


HEIF_BRAND = b"\0\0\0\x10ftypheic\0\0\0\0"
WRITERS = {
    **{kind: with_pillow(kind) for kind in ("JPEG", "PNG", "GIF", "BMP", "WEBP", "TIFF")},
    "AVIF": with_pillow("AVIF", speed=10),
    "progressive JPEG": with_pillow("JPEG", progressive=True),
    "TIFF with tags last": with_pillow("TIFF", compression="tiff_lzw"),
    "HEIC": lambda path: pillow_heif.from_pillow(Image.fromarray(noise())).save(path),
    "16-bit PNG": lambda path: path.write_bytes(imagecodecs.png_encode(noise(dtype="u2"))),
    "JPEG tiles": lambda path: tifffile.imwrite(path, noise(), compression="jpeg", tile=(32, 32)),
    "stack": lambda path: tifffile.imwrite(path, noise((5, 20, 30))),
    "compressed stack": lambda path: tifffile.imwrite(
        path, noise((5, 20, 30)), compression="lzw", metadata=None
    ),
}


@pytest.mark.parametrize("lenient", [False, True])
@pytest.mark.parametrize("kind", WRITERS)
def test_a_truncated_file_is_an_error(tmp_path, monkeypatch, kind, lenient):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", lenient)
    path = tmp_path / "cut.img"
    WRITERS[kind](path)
    assert read_image(path).pages[0].shape in [(37, 53), (20, 30)]
    whole = path.read_bytes()
    for length in range(20, len(whole) - 30, len(whole) // 12):
        path.write_bytes(whole[:length])
        with pytest.raises(AcsfcmError, match=r"cut\.img: .*truncated"):
            read_image(path)


@pytest.mark.parametrize("read", [read_image, peek_pixels])
@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: None, "no such file"),
        (lambda path: path.touch(), "empty"),
        (lambda path: path.mkdir(), "folder"),
        (lambda path: path.write_text("BMW is not a bitmap, whatever its first letters"), "not an image"),
        (lambda path: path.symlink_to(path), "cannot be read"),
        (lambda path: path.write_bytes(HEIF_BRAND + bytes(40)), "damaged"),
        (lambda path: path.write_bytes(HEIF_BRAND + b"\0\0\1\0mdat" + bytes(99)), "is truncated$"),
    ],
)
def test_the_error_names_the_file_and_the_cause(tmp_path, read, make, cause):
    make(tmp_path / "photo.png")
    with pytest.raises(AcsfcmError, match=rf"photo\.png: .*{cause}"):
        read(tmp_path / "photo.png")


def test_a_huge_file_is_refused_from_its_header(tmp_path):
    path = tmp_path / "huge.png"
    path.write_bytes(gray_png(30000, 20000, 8, []))
    assert peek_pixels(path) == 600_000_000
    with pytest.raises(AcsfcmError, match=r"600 megapixels .* 500.*--max-megapixels 600"):
        read_image(path)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "GIF", "BMP", "WEBP", "AVIF"])
def test_pillows_own_limit_neither_applies_nor_changes(tmp_path, monkeypatch, kind):
    WRITERS[kind](tmp_path / "photo")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 900)
    monkeypatch.setattr("acsfcm.io.images.pillow.CACHE_PIXELS", 500)
    assert page(tmp_path / "photo").shape == (37, 53)
    assert Image.MAX_IMAGE_PIXELS == 900


def test_decoders_complain_to_nobody(tmp_path, caplog, capfd):
    broken_exif = b"Exif\0\0II*\0" + struct.pack("<IHHHII", 8, 9, 270, 2, 500, 9000)
    Image.fromarray(noise()).save(tmp_path / "a.jpg", exif=broken_exif)
    tifffile.imwrite(tmp_path / "b.tif", noise(), extratags=[nodata_tag("none")])
    (tmp_path / "c.png").write_bytes(png_with(imagecodecs.png_encode(noise(dtype="u2")), b"gAMA", bytes(4)))
    Image.fromarray(noise()).save(tmp_path / "d.png", icc_profile=imagecodecs.cms_profile("srgb")[:201])
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        before = list(warnings.filters)
        pictures = map_threads(page, sorted(tmp_path.iterdir()) * 8, 4)
        assert warnings.filters == before
    assert {picture.shape for picture in pictures} == {(37, 53)}
    assert (caught, caplog.text, capfd.readouterr().err) == ([], "", "")
    assert logging.getLogger("tifffile").filters == []


def test_other_threads_still_warn_during_a_read():
    with pytest.warns(UserWarning, match="theirs"), reading("photo"):
        map_threads(lambda text: warnings.warn(text, stacklevel=1), ["theirs"] * 2, 2)


def test_an_ordinary_photo_imports_only_pillow(tmp_path):
    paths = [tmp_path / "a.jpg", tmp_path / "b.png"]
    for path in paths:
        Image.fromarray(np.zeros((8, 8, 3), np.uint8)).save(path)
    script = "import sys, acsfcm.io.images.read as r; [*map(r.read_image, sys.argv[1:])]; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script, *paths], text=True).split()
    heavy = {"numba", "scipy", "skimage", "rasterio", "nibabel", "pillow_heif", "PIL.ImageCms"}
    assert not (heavy | {"tifffile", "imagecodecs"}) & {*loaded}
    tifffile.imwrite(tmp_path / "c.tif", noise())
    loaded = subprocess.check_output([sys.executable, "-c", script, tmp_path / "c.tif"], text=True).split()
    assert not heavy & {*loaded}


@pytest.mark.parametrize(
    ("name", "content", "kind", "advice"),
    [
        ("IM0001", bytes(128) + b"DICM", "DICOM", "dcm2niix"),
        ("1.2.840.7", bytes(128) + b"DICM", "DICOM", "dcm2niix"),
        ("slice.DCM", b"\x08\x00", "DICOM", "dcm2niix"),
        ("scan.nrrd", b"NRRD0004", "medical volume", "NIfTI"),
        ("cells.czi", b"ZISRAWFILE", "microscopy", "bfconvert"),
        ("photo.NEF", b"II*\0\x08\0\0\0", "camera raw", "export it"),
        ("README", b"words", None, "not an image"),
        ("notes.txt.gz", gzip.compress(b"words", mtime=0), None, "not an image"),
    ],
)
def test_an_unread_format_is_named_with_a_way_out(tmp_path, name, content, kind, advice):
    (tmp_path / name).write_bytes(content)
    assert unread_kind(tmp_path / name) == kind
    with pytest.raises(AcsfcmError, match=advice):
        read_image(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "stem", "suffix"),
    [
        ("a/scan.1.NII.gz", "scan.1", ".nii.gz"),
        ("a.ome.tif", "a.ome", ".tif"),
        ("a", "a", ""),
        ("a.gz", "a", ".gz"),
    ],
)
def test_stem_and_suffix(name, stem, suffix):
    assert (stem_of(name), suffix_of(name)) == (stem, suffix)
