"""Sizes and lengths on maps, against pyproj's geodesics, and in sheared volumes and time series."""

import csv
import json
from pathlib import Path

import nibabel
import numpy as np
import pyproj
import pytest
import rasterio
import shapely
import tifffile
from click.testing import CliRunner
from PIL import Image
from rasterio import Affine

import acsfcm
from acsfcm.cli import cli

EARTH = pyproj.Geod(ellps="WGS84")
GEOSTATIONARY = "+proj=geos +h=35786023 +lon_0=-75 +sweep=x +ellps=GRS80"
MARS = "IAU_2015:49910"
BAR = np.pad(np.full((20, 50), 200, np.uint8), 30, constant_values=20)


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_map(pixels, **place):
    with rasterio.open("a.tif", "w", "GTiff", *pixels.shape[::-1], 1, dtype=pixels.dtype, **place) as file:
        file.write(pixels, 1)


def whole_world(half_width, half_height, shape):
    return Affine(2 * half_width / shape[1], 0, -half_width, 0, -2 * half_height / shape[0], half_height)


def features():
    return json.loads(Path("a.geojson").read_text(), parse_constant=pytest.fail)["features"]


def rows(name):
    return list(csv.DictReader(Path(name).read_text("utf-8-sig").splitlines()))


@pytest.mark.parametrize(
    ("crs", "longitude", "latitude", "pixel"),
    [
        ("EPSG:6933", 20, 60, Affine.scale(100, -100)),  # equal in area, and three times as wide as high
        ("EPSG:3035", -20, 65, Affine.scale(100, -100)),
        ("ESRI:54008", 100, 45, Affine.scale(100, -100)),  # sheared
        ("ESRI:54009", -120, -50, Affine.scale(100, -100)),
        ("EPSG:3857", 10, 70, Affine.scale(300, -300)),
        ("EPSG:3413", 0, 90, Affine.scale(100, -100)),
        ("EPSG:4326", 179.99, 60, Affine.scale(0.001, -0.001)),
        ("EPSG:32633", 15, 50, Affine.rotation(30) * Affine.scale(60, -120)),
        ("EPSG:32633", 15, 50, Affine.shear(35) * Affine.scale(100, -100)),
        ("EPSG:2263", -74, 40.7, Affine.scale(300, -300)),  # in feet
        (GEOSTATIONARY, -40, 45, Affine.scale(70, -70)),
        (MARS, 30, 55, Affine.scale(100, -100)),
    ],
)
def test_a_circle_on_the_ground_has_its_true_area_and_lengths(crs, longitude, latitude, pixel):
    system, radius = pyproj.CRS(crs), 5000
    geod = system.get_geod() if crs.startswith("IAU") else EARTH
    project = pyproj.Transformer.from_crs(system.geodetic_crs, system, always_xy=True).transform
    transform = Affine.translation(*project(longitude, latitude)) * pixel * Affine.translation(-130, -130)
    down, across = np.indices((260, 260)) + 0.5
    places = project(*transform * (across, down), direction="INVERSE")
    distances = geod.inv(np.full(down.shape, longitude), np.full(down.shape, latitude), *places)[2]
    write_map(np.where(distances < radius, 200, 20).astype(np.uint8), crs=crs, transform=transform)
    result = acsfcm.segment("a.tif", objects=2)
    result.save(".", save="table,geojson")
    [circle] = [feature["properties"] for feature in features()]
    sizes = circle["size"], result.summary()["labels"][1]["size"], float(rows("a_regions.csv")[-1]["size"])
    assert sizes == pytest.approx([np.pi * radius**2] * 3, rel=0.006)
    assert circle["perimeter"] == pytest.approx(2 * np.pi * radius, rel=0.01)
    assert (circle["major_axis"], circle["minor_axis"]) == pytest.approx([2 * radius] * 2, rel=0.006)
    assert ("measurements" in circle) == (geod is not EARTH)


@pytest.mark.parametrize(
    ("crs", "half_width", "half_height", "share"),
    [
        ("ESRI:54009", 18_100_000, 9_100_000, 1),
        ("ESRI:54008", 20_100_000, 10_100_000, 1),  # whose corners PROJ wraps around
        ("EPSG:8857", 17_300_000, 8_400_000, 1),
        ("ESRI:54030", 17_100_000, 8_700_000, 1),
        ("ESRI:54052", 20_100_000, 8_700_000, 1),  # interrupted
        ("EPSG:4326", 180, 90.25, 1),
        (GEOSTATIONARY, 5_500_000, 5_500_000, (1 - 6378 / 42164) / 2),
    ],
)
def test_what_lies_off_the_earth_has_no_area_and_no_outline(crs, half_width, half_height, share):
    pixels = np.full((360, 600), 20, np.uint8)
    pixels[40:100, 270:330] = 200
    transform = whole_world(half_width, half_height, pixels.shape)
    write_map(pixels, crs=crs, transform=transform)
    result = acsfcm.segment("a.tif", classes=2)
    rest, block = (label["size"] for label in result.summary()["labels"])
    outline = shapely.get_coordinates(shapely.box(270, 40, 330, 100).segmentize(0.5)).T
    degrees = pyproj.Transformer.from_crs(crs, 4326, always_xy=True).transform(*transform * tuple(outline))
    # The pixels on a satellite's horizon cover a twelfth of the ground that it sees here.
    assert rest + block == pytest.approx(share * 5.10066e14, rel=0.003 if share == 1 else 0.02)
    result.save(".", save="geojson")
    shapes = [shapely.geometry.shape(feature["geometry"]) for feature in features()]
    assert shapely.is_valid(shapes).all() and shapes[0].contains(shapely.Point(-60, -20))
    if np.isfinite(degrees).all():  # unless the block crosses an interruption
        assert block == pytest.approx(abs(EARTH.polygon_area_perimeter(*degrees)[0]), rel=0.005)
        assert EARTH.geometry_area_perimeter(shapes[1])[0] == pytest.approx(block, rel=0.005)
        assert not shapes[0].contains(shapes[1].centroid)


def test_objects_on_a_horizon_have_valid_outlines_and_those_in_space_have_none():
    down, across = np.indices((210, 270)) % 30 - 15
    discs = np.where(np.hypot(down, across) < 10, 200, 20).astype(np.uint8)
    write_map(discs, crs=GEOSTATIONARY, transform=whole_world(5.5e6, 5.5e6, discs.shape))
    acsfcm.segment("a.tif", objects=2).save(".", save="geojson")
    assert len(features()) == 63 and features()[0]["geometry"] is None
    assert features()[0]["properties"]["size"] == 0
    assert all(shapely.geometry.shape(own["geometry"]).is_valid for own in features() if own["geometry"])


def test_a_cylindrical_map_may_run_past_the_antimeridian():
    sizes = []
    for west in (0, 20_030_000):
        write_map(BAR, crs="EPSG:3857", transform=Affine(1000, 0, west, 0, -1000, 8e6))
        sizes.append([label["size"] for label in acsfcm.segment("a.tif", classes=2).summary()["labels"]])
    assert sizes[1] == pytest.approx(sizes[0])


def test_an_object_over_which_the_scale_changes_much_has_an_area_but_no_lengths():
    write_map(BAR.T, crs="EPSG:4326", transform=Affine(1, 0, 0, 0, -0.8, 90))
    acsfcm.segment("a.tif", objects=2).save(".", save="geojson,objects")
    assert rows("a_objects.csv")[0]["perimeter"] == ""
    [feature] = features()
    area, _ = EARTH.geometry_area_perimeter(shapely.box(30, 26, 50, 66).segmentize(0.1))
    assert feature["properties"]["size"] == pytest.approx(area, rel=1e-3)
    assert not {"perimeter", "major_axis", "minor_axis"} & set(feature["properties"])


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
def test_rational_polynomials_give_longitudes_at_their_own_height_and_no_sizes():
    constant, longitude, latitude, height = np.eye(20)[:4]
    offsets = {"height_off": 900, "lat_off": -33, "long_off": 151, "line_off": 39.5, "samp_off": 54.5}
    scales = {
        "height_scale": 500,
        "lat_scale": 0.004,
        "long_scale": 0.0055,
        "line_scale": 40,
        "samp_scale": 55,
    }
    terms = {
        "line_num": -latitude,
        "samp_num": longitude + height / 9,
        "line_den": constant,
        "samp_den": constant,
    }
    terms = {f"{name}_coeff": values.tolist() for name, values in terms.items()}
    write_map(BAR, rpcs=rasterio.rpc.RPC(**offsets, **scales, **terms))
    acsfcm.segment("a.tif", objects=2).save(".", save="geojson")
    [feature] = features()
    bounds = shapely.geometry.shape(feature["geometry"]).bounds
    assert bounds == pytest.approx((150.9975, -33.001, 151.0025, -32.999), abs=1e-6)
    assert feature["properties"]["unit"] == "px"


@pytest.mark.parametrize("options", [{"objects": 2}, {"classes": 2}])
def test_geojson_in_pixels_has_measurements_beside_a_world_file(options):
    Image.fromarray(BAR).save("a.png")
    Path("a.pgw").write_text("5\n0\n0\n-5\n300\n900\n")
    acsfcm.segment("a.png", **options).save(".", save="geojson")
    assert features()[-1]["properties"]["measurements"]["pixels"] == 1000


@pytest.mark.parametrize("flip", [1, -1])
def test_a_ball_in_a_sheared_volume_is_round(flip):
    affine = np.array([[flip, 0, 0, 0], [0, 1, 0.6, 0], [0, 0, flip, 0], [0, 0, 0, 1]])
    places = nibabel.affines.apply_affine(affine, np.moveaxis(np.indices((50, 50, 50)), 0, -1) - 24.7)
    voxels = np.where(np.linalg.norm(places, axis=-1) < 15, 900, 100).astype(np.int16)
    table = acsfcm.segment(nibabel.Nifti1Image(voxels, affine), objects=2).objects.table
    assert [*table["major_axis"], *table["minor_axis"]] == pytest.approx([30, 30], rel=0.01)
    assert table["surface_area"] == pytest.approx([4 * np.pi * 15**2], rel=0.015)


def test_a_projection_without_an_inverse_gives_pixels():
    write_map(BAR, crs="EPSG:2218", transform=Affine(10, 0, 0, 0, -10, 0))
    acsfcm.segment("a.tif", objects=2).save(".", save="geojson")
    assert features()[0]["properties"]["unit"] == "px"


@pytest.mark.parametrize(("name", "axes"), [("a.nii", None), ("a.tif", "TZYX"), ("a.tif", "TYX")])
def test_a_series_has_a_size_for_each_time_point_and_no_sum(name, axes):
    voxels = np.full((3, 12, 20, 40), 100, np.uint16)
    for time, volume in enumerate(voxels, start=1):
        volume[:10, :10, : 10 * time] = 900
    Path("in").mkdir()
    if axes:
        pages = voxels if "Z" in axes else voxels[:, 0]
        tifffile.imwrite(f"in/{name}", pages, imagej=True, metadata={"axes": axes, "unit": "mm"})
    else:
        nibabel.save(nibabel.Nifti1Image(voxels.T, np.eye(4)), f"in/{name}")
    first, words = (100, "² to 3 cm²") if axes == "TYX" else (1000, "1 mL to 3 mL")
    done = CliRunner().invoke(cli, ["segment", f"in/{name}", "-k", "2"], catch_exceptions=False)
    label = json.loads(Path("outputs/a_summary.json").read_text())["labels"][1]
    assert label["sizes"] == [first, 2 * first, 3 * first] and not {"size", "millilitres"} & set(label)
    assert words in done.output
    CliRunner().invoke(cli, ["batch", "in", "-k", "2", "-o", "all"], catch_exceptions=False)
    assert not {"size", "millilitres"} & set(rows("all/summary.csv")[1])
