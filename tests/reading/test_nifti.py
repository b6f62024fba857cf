import gzip
from itertools import permutations, product

import nibabel
import numpy as np
import pytest
from reading_samples import noise

from acsfcm import AcsfcmError
from acsfcm.io.images.read import peek_pixels, read_image
from acsfcm.io.images.write import Raster, raster_suffix, write_raster

AFFINE = nibabel.affines.from_matvec(
    nibabel.eulerangles.euler2mat(0.1, 0.2, -0.1) @ np.diag([0.8, 1.0, 2.5]), [-40, 7, 12]
)


def volume(shape=(6, 7, 8), affine=AFFINE, kind=nibabel.Nifti1Image):
    return kind(noise(shape, np.int16), affine)


def saved(image, path):
    nibabel.save(image, path)
    return path


def rewritten(raster, source, folder):
    assert raster_suffix(source) == ".nii.gz"
    write_raster(folder / "output.nii.gz", ".nii.gz", raster, source)
    return nibabel.load(folder / "output.nii.gz")


@pytest.mark.parametrize(("axes", "signs"), list(product(permutations(range(3)), [(1, 1, 1), (-1, 1, -1)])))
def test_the_order_of_the_axes_changes_nothing(axes, signs):
    plain, turned = read_image(volume()), volume().as_reoriented(np.column_stack([axes, signs]))
    image = read_image(turned)
    assert np.array_equal(image.pixels, plain.pixels)
    assert (image.depth, image.spacing) == (8, ((2.5, 1.0, 0.8), "mm"))
    assert image.nifti.same_grid(plain.nifti)
    assert np.array_equal(image.as_stored(image.pixels[..., 0]), turned.dataobj)
    assert np.array_equal(image.nifti.to_pages(np.asarray(turned.dataobj)), image.pixels[..., 0])
    assert turned.dataobj[tuple(image.nifti.stored_index([5, 1, 2]))] == image.pixels[5, 1, 2, 0]


@pytest.mark.parametrize("kind", [nibabel.Nifti1Image, nibabel.Nifti2Image])
@pytest.mark.parametrize("name", ["scan.nii", "scan.nii.gz"])
@pytest.mark.parametrize(
    ("shape", "pages", "depth"),
    [((6, 7, 8), 8, 8), ((6, 7, 8, 3), 24, 8), ((6, 7, 8, 1), 8, 8), ((6, 7), 1, 1), ((1, 6, 7), 1, 1)],
)
def test_an_output_has_the_geometry_and_none_of_the_texts(tmp_path, kind, name, shape, pages, depth):
    scan = volume(shape, kind=kind)
    scan.set_qform(AFFINE + np.eye(4, k=3), "scanner")
    scan.set_sform(AFFINE, "mni")
    scan.header.set_xyzt_units("micron", "msec")
    scan.header["descrip"] = "a patient's name"
    source = read_image(saved(scan, tmp_path / name))
    assert (len(source.pages), source.depth, source.spacing.unit) == (pages, depth, "um")
    assert peek_pixels(source.path) == np.prod(shape)
    before = nibabel.load(source.path)
    after = rewritten(Raster([page.pixels[..., 0] for page in source.pages]), source, tmp_path)
    assert np.array_equal(after.dataobj, before.dataobj)
    assert np.array_equal(after.get_sform(), before.get_sform())
    assert np.array_equal(after.get_qform(), before.get_qform())
    for field in ("dim", "pixdim", "xyzt_units", "qform_code", "sform_code"):
        assert np.array_equal(after.header[field], before.header[field])
    assert after.header["descrip"] == b""


def test_time_points_are_separate_volumes_or_bands():
    scan = volume((6, 7, 8, 3))
    last = read_image(scan.slicer[..., 2]).pixels
    assert np.array_equal(read_image(scan).volumes[2].pixels, last)
    assert np.array_equal(read_image(scan, channel_axis=-1).pixels[..., 2:], last)
    with pytest.raises(AcsfcmError, match="channel-axis"):
        read_image(scan, channel_axis=0)


def test_memberships_and_colour(tmp_path):
    source = read_image(volume())
    shares, colours = noise((*source.shape, 5), "f4"), noise((*source.shape, 3))
    assert np.array_equal(rewritten(Raster(shares), source, tmp_path).dataobj, source.as_stored(shares))
    again = read_image(rewritten(Raster(colours, is_color=True), source, tmp_path).get_filename())
    assert again.is_color
    assert np.array_equal(again.pixels, colours)


def test_scaled_integers_give_their_true_values(tmp_path):
    scan = nibabel.Nifti1Image(noise((6, 7, 8), "f4"), AFFINE, dtype=np.int16)
    image = read_image(saved(scan, tmp_path / "scan.nii"))
    assert image.pixels.dtype == np.float32
    assert np.allclose(image.as_stored(image.pixels[..., 0]), scan.dataobj, atol=1e-4)


def test_another_grid_is_told_apart():
    grid = read_image(volume()).nifti
    assert grid.same_grid(read_image(volume(affine=AFFINE + 1e-3 * np.eye(4, k=3))).nifti)
    for other in (
        volume((6, 7, 9)),
        volume(affine=AFFINE + np.eye(4, k=3)),
        volume(affine=AFFINE * [-1, 1, 1, 1]),
    ):
        assert not grid.same_grid(read_image(other).nifti)


def test_pixel_size_follows_the_files_axes():
    assert read_image(volume(), pixel_size="1,2,3mm").spacing == ((3, 2, 1), "mm")
    swapped = volume().as_reoriented([[2, 1], [1, 1], [0, 1]])
    assert read_image(swapped, pixel_size="1,2,3mm").spacing == ((1, 2, 3), "mm")


@pytest.mark.parametrize("name", ["scan.nii", "scan.nii.gz"])
def test_a_truncated_or_huge_volume_is_refused(tmp_path, name):
    path = saved(volume((20, 20, 20)), tmp_path / name)
    with pytest.raises(AcsfcmError, match="over the limit"):
        read_image(path, max_megapixels=0.001)
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(AcsfcmError, match="truncated"):
        read_image(path)


def test_damage_inside_a_compressed_volume_is_noticed(tmp_path):
    damaged = bytearray(gzip.compress(volume().to_bytes(), 0))
    damaged[-50] ^= 1
    (tmp_path / "scan.nii.gz").write_bytes(damaged)
    with pytest.raises(AcsfcmError, match="damaged"):
        read_image(tmp_path / "scan.nii.gz")
