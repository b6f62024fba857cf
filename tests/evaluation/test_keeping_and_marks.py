"""`--mask` and `--examples` read masks as `evaluate` does."""

import nibabel
import numpy as np
import pytest
import tifffile
from mask_makers import COLORS, cell, labelme, save, save_json
from scipy import ndimage

from acsfcm import AcsfcmError
from acsfcm.io.images.read import read_image
from acsfcm.io.images.tiled import TiledTiff
from acsfcm.io.masks.keep import kept_pixels, windowed_mask
from acsfcm.io.masks.marks import UNMARKED, find_marks, read_marks

DISC = cell() > 0
WHITE = DISC * np.uint8(255)
PHOTO = np.random.default_rng(0).integers(0, 60, (*DISC.shape, 3), np.uint8) * DISC[..., None]
TIFFS = {
    "numbers": (cell(), {}),
    "booleans": (DISC, {}),
    "scanned": (~DISC, {"photometric": "miniswhite", "software": "scanner"}),
    "inverting table": (WHITE, {"photometric": "miniswhite"}),
    "JPEG": (WHITE, {"compression": "jpeg"}),
    "soft": (ndimage.gaussian_filter(WHITE, 2), {}),
    "measurements": (DISC * np.linspace(-0.3, 900, DISC.shape[1], dtype="f4"), {}),
    "16-bit": (DISC * np.arange(1, DISC.shape[1] + 1, dtype="u2") * 500, {}),
    "NaN": (np.where(DISC, 1, np.nan), {}),
    "colours": (COLORS[cell()], {}),
    "cut-out": (np.dstack([PHOTO, np.maximum(WHITE, 9)]), {"extrasamples": ["unassalpha"]}),
    "black on clear": (np.dstack([PHOTO * 0, WHITE]), {"extrasamples": ["unassalpha"]}),
}


@pytest.mark.parametrize("name", TIFFS)
def test_a_mask_keeps_the_same_pixels_whole_and_in_windows(tmp_path, name):
    pixels, options = TIFFS[name]
    tifffile.imwrite(tmp_path / "m.tif", pixels, tile=(32, 32), **options)
    (whole,) = kept_pixels(tmp_path / "m.tif", DISC.shape)
    assert (whole != DISC).sum() < 20
    with TiledTiff(tmp_path / "m.tif") as tiff:
        windows = [np.s_[top : top + 32, :] for top in range(0, len(DISC), 32)]
        kept = windowed_mask(tiff.path, tiff, windows)
        assert (kept is None) == (name in ("JPEG", "soft", "cut-out", "black on clear"))
        assert kept is None or np.array_equal(np.vstack(list(map(kept, windows))), whole)


@pytest.mark.parametrize("form", ["array", ".npy", ".nii.gz", ".tif"])
@pytest.mark.parametrize("dtype", ["u1", "i2", "f4"])
def test_a_scan_keeps_all_that_is_not_zero(tmp_path, form, dtype):
    inside = np.stack([DISC] * 5)
    scan = (inside * (1 + ndimage.gaussian_filter(inside * 250.0, 3))).astype(dtype)
    path = tmp_path / f"scan{form}"
    if form == ".nii.gz":
        nibabel.save(nibabel.Nifti1Image(scan, np.eye(4)), path)
    elif form != "array":
        (np.save if form == ".npy" else tifffile.imwrite)(path, scan)
    assert np.array_equal(kept_pixels(scan if form == "array" else path, inside.shape), inside)


def test_a_huge_npy_is_refused_from_its_header(tmp_path):
    np.lib.format.open_memmap(tmp_path / "m.npy", "w+", np.uint8, (3000, 1000))
    with pytest.raises(AcsfcmError, match="3 megapixels is over the limit of 2"):
        kept_pixels(tmp_path / "m.npy", (3000, 1000), max_megapixels=2)


def test_transparent_pixels_are_unmarked_and_colours_are_numbered(tmp_path):
    marks = read_marks([save(tmp_path / "a.png", np.dstack([COLORS[cell()], WHITE]))], [read_image(PHOTO)])
    assert np.array_equal(marks.labels[0], np.array([UNMARKED, 1, 0])[cell()])
    assert (marks.names, marks.filler) == ({0: "#33ddff", 1: "#fa3253"}, None)


@pytest.mark.parametrize(
    ("unmarked", "numbers", "filler"), [(None, [0, 1, 2], 0), (0, [1, 2], None), ("none", [0, 1, 2], None)]
)
def test_only_the_user_can_say_that_zero_is_unmarked(unmarked, numbers, filler):
    marks = read_marks([cell()], [read_image(PHOTO)], unmarked)
    assert (list(marks.names), marks.filler) == (numbers, filler)


def test_marks_pair_with_their_images_or_stop(tmp_path):
    for name in "a.png", "b.png", "c.png":
        save(tmp_path / name, PHOTO)
    save(tmp_path / "a_marks.png", cell())
    save_json(tmp_path / "c.json", labelme() | {"imagePath": "c.png"})
    found = find_marks(["a.png", "b.png", "c.png"], tmp_path, tmp_path)
    assert {position: source.name for position, source in found.items()} == {0: "a_marks.png", 2: "c.json"}
    with pytest.raises(AcsfcmError, match=r"No image is named like the marks.*c\.json"):
        find_marks(["a.png", "b.png"], tmp_path, tmp_path)
    with pytest.raises(AcsfcmError, match="sizes differ"):
        read_marks([found[2]], [read_image(PHOTO)])
