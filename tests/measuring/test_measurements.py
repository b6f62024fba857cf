"""Measurements and units, against scikit-image, SciPy and closed formulas."""

import numpy as np
import pytest
from rasterio.crs import CRS
from scipy import ndimage
from skimage import measure

from acsfcm.core.image import Georeference, Image
from acsfcm.core.units import friendly
from acsfcm.measure.properties import Totals, count_entries
from acsfcm.measure.scale import Scale, scale_of

EQUATORIAL_RADIUS, ECCENTRICITY = 6378137.0, 0.0818191908426215


def blobs(shape, seed):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 1 + seed % 3)
    return measure.label(noise > 0.7 * noise.std(), connectivity=1, return_num=True)


def totals_of(numbers, count, steps, planes=()):
    totals = Totals.of(numbers, count, planes or [numbers], Scale(steps, "um", np.prod(steps)))
    totals.sums["entries"] = count_entries(np.pad(numbers, 1), count)
    return totals, np.repeat(np.diag(steps)[None], count, axis=0)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("steps", [(1.0, 1.0), (0.5, 2.0), (2.0, 0.5, 0.5)])
def test_measurements_equal_scikit_images(steps, seed):
    numbers, count = blobs((80, 90) if len(steps) == 2 else (16, 24, 28), seed)
    values = np.random.default_rng(seed).random(numbers.shape)
    totals, each = totals_of(numbers, count, steps, [values])
    axes, (first, last), solidity = totals.axes(each), totals.boxes, totals.solidity
    for index, region in enumerate(measure.regionprops(numbers, values, spacing=steps)):
        assert totals.sums["size"][index] == pytest.approx(region.area)
        assert totals.centroids[:, index] * steps == pytest.approx(region.centroid)
        assert (*first[:, index], *last[:, index] + 1) == region.bbox
        assert totals.means[0, index] == pytest.approx(region.intensity_mean)
        if min(region.image.shape) > 2:  # scikit-image has no hull or axes for a flat part of a volume
            assert solidity[index] == pytest.approx(region.solidity)
            expected = region.axis_major_length, region.axis_minor_length
            assert axes[[0, -1], index] == pytest.approx(expected)
        if steps == (1.0, 1.0):
            assert totals.boundary(each)[index] == pytest.approx(region.perimeter_crofton)


@pytest.mark.parametrize("steps", [(1.0, 1.0), (0.4, 1.0), (1.0, 1.0, 1.0), (2.0, 0.7, 0.7)])
def test_a_ball_has_its_true_boundary_whatever_the_spacing(steps):
    axes = np.ogrid[tuple(slice(-25.2, 25, step) for step in steps)]
    totals, each = totals_of((sum(axis**2 for axis in axes) < 20**2).astype(int), 1, steps)
    expected = 2 * np.pi * 20 if len(steps) == 2 else 4 * np.pi * 20**2
    assert totals.boundary(each)[0] == pytest.approx(expected, rel=0.015)


def placed(crs, transform, shape):
    place = Georeference(transform, CRS.from_user_input(crs).to_wkt())
    return scale_of(Image(np.zeros((*shape, 1), np.uint8), False, georeference=place))


def zone_area(south, north, degrees_wide):
    """On the WGS 84 ellipsoid: Snyder, Map Projections: A Working Manual, equation 3-12."""
    sine = ECCENTRICITY * np.sin(np.radians([south, north]))
    q = (1 - ECCENTRICITY**2) / ECCENTRICITY * (sine / (1 - sine**2) + np.arctanh(sine))
    return EQUATORIAL_RADIUS**2 * np.radians(degrees_wide) * (q[1] - q[0]) / 2


@pytest.mark.parametrize(("north", "step"), [(90, 0.5), (60.01, 1e-5), (-40, 0.01)])
def test_areas_in_degrees_are_true_and_add_up_over_tiles(north, step):
    scale = placed("EPSG:4326", (step, 0, 10, 0, -step, north), (360, 200))
    labels = np.repeat([1, 2], [100, 260])[:, None].repeat(200, axis=1)
    edges = north - step * np.array([0, 100, 360])
    expected = [0, zone_area(edges[1], edges[0], 200 * step), zone_area(edges[2], edges[1], 200 * step)]
    assert scale.unit == "m2"
    np.testing.assert_allclose(scale.sizes(labels, 2), expected, rtol=1e-4)
    np.testing.assert_allclose(
        scale.sizes(labels[:150], 2) + scale.sizes(labels[150:], 2, 150), expected, 1e-4
    )


def test_a_global_grid_with_pixels_on_the_poles_has_the_earths_area():
    scale = placed("EPSG:4326", (0.25, 0, -0.125, 0, -0.25, 90.125), (721, 1440))
    assert scale.sizes(np.ones((721, 1440), int), 1)[1] == pytest.approx(zone_area(-90, 90, 360), rel=1e-4)


def test_a_projected_grid_has_its_stated_size_unless_the_projection_distorts():
    assert placed("EPSG:32633", (30, 0, 400_000, 0, -30, 5e6), (99, 99)).pixel_size == 900
    feet = placed("EPSG:2263", (2, 0, 1e6, 0, -2, 2e5), (99, 99))
    assert feet.pixel_size == pytest.approx(0.6096**2, rel=1e-5)
    at_sixty_north = placed("EPSG:3857", (10, 0, 0, 0, -10, 8_399_738), (99, 99))
    assert at_sixty_north.pixel_size == pytest.approx(25, rel=0.005)


@pytest.mark.parametrize(
    ("size", "unit", "text"),
    [
        (32_100, "m2", "3.21 ha"),
        (900, "m2", "900 m²"),
        (5.1e14, "m2", "510,000,000 km²"),
        (48.23, "um2", "48.2 µm²"),
        (2.5e6, "um2", "2.5 mm²"),
        (1_312_400, "mm3", "1,312 mL"),
        (4, "mm3", "4 mm³"),
        (0, "um2", "0 µm²"),
    ],
)
def test_friendly_units(size, unit, text):
    assert friendly(size, unit) == text
