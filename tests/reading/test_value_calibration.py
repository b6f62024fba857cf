"""ImageJ's value calibration, and pixel sizes that a TIFF's resolution cannot hold."""

import csv
from pathlib import Path

import numpy as np
import pytest
import tifffile

import acsfcm
from acsfcm.io.images.read import read_image

BAR = np.pad(np.full((20, 50), 200), 30, constant_values=20)


def write(path, pixels, calibration):
    description = "\n".join(["ImageJ=1.54f", *calibration.split(), ""])
    tifffile.imwrite(path, pixels, description=description, metadata=None)
    return path


@pytest.mark.parametrize(
    ("dtype", "calibration", "means"),
    [
        ("uint16", "cf=0 c0=-32768.0 c1=1.0", [-32748, -32568]),
        ("int16", "cf=0 c0=-32768.0 c1=1.0", [20, 200]),
        ("uint8", "cf=0 c0=1.0 c1=-0.5", [-9, -99]),
        ("uint8", "cf=0 c0=0.0 c1=1.0E-7 zeroclip=true", [2e-6, 2e-5]),
        ("float32", "cf=0 c0=5.0 c1=2.0", [20, 200]),
        ("uint8", "cf=0 c0=5.0", [20, 200]),
    ],
)
def test_a_straight_line_reaches_every_mean_and_no_model(tmp_path, dtype, calibration, means):
    plain = acsfcm.segment(BAR.astype(dtype), classes=2)
    result = acsfcm.segment(
        write(tmp_path / "a.tif", BAR.astype(dtype), calibration), model=plain.model, objects=2
    )
    np.testing.assert_array_equal(result.labels, plain.labels)
    result.save(tmp_path, save="table")
    components = csv.DictReader(Path(tmp_path, "a_regions.csv").read_text("utf-8-sig").splitlines())
    assert [float(row["mean_1"]) for row in components] == pytest.approx(means)
    assert [label["mean"][0] for label in result.summary()["labels"]] == pytest.approx(means)
    assert result.objects.table["mean_1"] == pytest.approx(means[1:])


@pytest.mark.parametrize(
    ("calibration", "name"),
    [
        ("cf=7 c0=1.0 c1=2.0 c2=3.0 c3=4.0", "Rodbard"),
        ("cf=21", "uncalibrated OD"),
        ("cf=0 c0=-50.0 c1=1.0 zeroclip=true", "clipped at zero"),
    ],
)
def test_another_curve_is_named_and_not_applied(tmp_path, calibration, name):
    summary = acsfcm.segment(
        write(tmp_path / "a.tif", BAR.astype(np.uint8), calibration), classes=2
    ).summary()
    assert name in summary["notes"][0] and summary["labels"][1]["mean"] == [200]


@pytest.mark.parametrize(("size", "unit", "written"), [(2.5e-10, "m", (0.25, "nm")), (3e10, "nm", (30, "m"))])
def test_a_pixel_far_from_its_unit_is_written_in_another(tmp_path, size, unit, written):
    stated = {
        f"PhysicalSize{axis}{key}": value for axis in "XY" for key, value in (("", size), ("Unit", unit))
    }
    tifffile.imwrite(tmp_path / "a.ome.tif", BAR.astype(np.uint8), metadata={"axes": "YX", **stated})
    acsfcm.segment(tmp_path / "a.ome.tif", classes=2).save(tmp_path, save="mask", name="a")
    assert read_image(tmp_path / "a_mask.tif").spacing == ((written[0],) * 2, written[1])
