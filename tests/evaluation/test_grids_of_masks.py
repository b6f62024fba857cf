"""Masks and shapes land on the right pixels of maps and of volumes in time."""

import json

import nibabel
import numpy as np
import pytest
import rasterio
import shapely
import tifffile
from rasterio.control import GroundControlPoint

import acsfcm

ROWS, COLUMNS = np.indices((48, 64))
DISC = np.hypot(ROWS - 24, COLUMNS - 30) < 18


def segmented_map(folder, **place):
    with rasterio.open(folder / "a.tif", "w", "GTiff", 64, 48, 1, dtype="uint8", **place) as file:
        file.write(np.uint8(40 + 150 * DISC), 1)
    acsfcm.segment(folder / "a.tif", classes=2).save(folder, "mask,geojson")
    return folder / "a_mask.tif", folder / "a.geojson"


@pytest.mark.parametrize(
    ("crs", "transform"),
    [
        ("EPSG:4326", (0.1, 0, 177, 0, -0.1, 10)),
        ("EPSG:4326", (0.1, 0, -183, 0, -0.1, 10)),
        ("EPSG:4326", (0.1, 0, 250, 0, -0.1, 10)),
        ("EPSG:32760", (1000, 0, 790_000, 0, -1000, 8.2e6)),
        (None, (2, 0, 0, 0, -2, 96)),
        ('LOCAL_CS["site",UNIT["metre",1]]', (2, 0, 500, 0, -2, 900)),
    ],
)
def test_our_geojson_reads_back_as_its_mask(tmp_path, crs, transform):
    mask, shapes = segmented_map(tmp_path, crs=crs, transform=rasterio.Affine(*transform))
    assert acsfcm.evaluate(mask, shapes).mean_iou > 0.99


def test_degrees_are_not_taken_for_pixels_on_an_image_with_control_points(tmp_path):
    corners = [(0, 0), (0, 64), (48, 0), (48, 64)]
    points = [GroundControlPoint(row, column, 10 + column / 10, 40 - row / 10) for row, column in corners]
    with pytest.raises(acsfcm.AcsfcmError, match="control points"):
        acsfcm.evaluate(*segmented_map(tmp_path, crs="EPSG:4326", gcps=points))


def test_one_volume_masks_every_time_point_of_a_hyperstack(tmp_path):
    keep = np.stack([np.roll(DISC, page, 1) for page in range(5)])
    pixels = np.random.default_rng(0).integers(256, size=(2, *keep.shape), dtype=np.uint8)
    tifffile.imwrite(tmp_path / "a.tif", pixels, imagej=True, metadata={"axes": "TZYX", "spacing": 1})
    labels = acsfcm.segment(tmp_path / "a.tif", classes=2, mask=keep).labels
    assert np.array_equal(labels.reshape(pixels.shape) > 0, [keep, keep])


def test_three_planes_of_booleans_need_their_axis_named():
    planes = np.dstack([DISC, DISC, ~DISC])
    with pytest.raises(acsfcm.AcsfcmError, match="--channel-axis"):
        acsfcm.evaluate(planes, planes)


@pytest.mark.parametrize(("unit", "millimetre"), [("mm", 1), ("meter", 0.001)])
def test_a_sheared_volume_has_its_true_millilitres(unit, millimetre):
    affine = np.diag([millimetre] * 3 + [1]) @ [[1, 0, 0, 0], [0, 1, 1.5, 0], [0, 0, 2, 0], [0, 0, 0, 1]]
    scan = nibabel.Nifti1Image(np.dstack([np.uint8(40 + 150 * DISC)] * 8), affine)
    scan.header.set_xyzt_units(unit)
    labels = acsfcm.segment(scan, classes=2).summary()["labels"]
    assert labels[1]["millilitres"] == pytest.approx(8 * DISC.sum() * 2 / 1000, rel=1e-4)


@pytest.mark.parametrize("shape", [(20, 20, 20), (16, 20, 24), (20, 20)])
def test_nifti_masks_and_marks_fit_the_array_that_nibabel_gives(shape):
    corner = np.zeros(shape, np.uint8)
    corner[:6, :12] = 1
    voxels, drawn = np.random.default_rng(0).normal(100 * corner, 3), nibabel.Nifti1Image(corner, np.eye(4))
    kept = acsfcm.segment(voxels, classes=2, channel_axis="none", mask=drawn)
    assert np.array_equal(kept.labels > 0, corner)
    taught = acsfcm.segment(voxels, channel_axis="none", examples=drawn, unmarked="none")
    assert np.array_equal(taught.labels - 1, corner)


def squares(path, **corners):
    """GeoJSON in pixels, with a square of side 6 for each class."""
    features = [
        {
            "type": "Feature",
            "properties": {"class": name},
            "geometry": shapely.geometry.mapping(shapely.box(x, y, x + 6, y + 6)),
        }
        for name, (x, y) in corners.items()
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path


@pytest.mark.parametrize("other", ["land", "background"])
def test_polygons_of_several_classes_score_only_what_they_cover(tmp_path, other):
    truth = squares(tmp_path / "a.geojson", lake=(27, 21), **{other: (0, 0)})
    scores = acsfcm.evaluate(DISC, truth)
    assert (scores.mean_iou, scores.ignored) == (1, pytest.approx(1 - 72 / DISC.size))
    assert acsfcm.evaluate(DISC, truth, ignore="none").ignored == 0


def test_polygons_of_one_class_are_scored_against_the_rest(tmp_path):
    assert acsfcm.evaluate(DISC, squares(tmp_path / "a.geojson", lake=(27, 21))).ignored == 0


def test_one_grid_may_be_stated_in_two_units(tmp_path):
    def volume(name, step, unit):
        image = nibabel.Nifti1Image(np.uint8([DISC] * 5), np.diag([step, step, step, 1]))
        image.header.set_xyzt_units(unit)
        nibabel.save(image, tmp_path / name)
        return tmp_path / name

    fine = volume("a.nii", 0.05, "mm")
    assert acsfcm.evaluate(fine, volume("b.nii", 50, "micron")).accuracy == 1
    with pytest.raises(acsfcm.AcsfcmError, match="another grid"):
        acsfcm.evaluate(fine, volume("c.nii", 0.05, "micron"))
