"""The outline tracer, against shapely and GDAL."""

import numpy as np
import pytest
import shapely
from PIL import Image, ImageDraw
from rasterio import features
from scipy import ndimage
from skimage import draw

from acsfcm.measure.outlines import open_holes, trace_for_painting, trace_outlines


def random_labels(seed):
    """From pure noise to smooth blobs, with left-out pixels in half of them."""
    rng = np.random.default_rng(seed)
    noise = rng.normal(size=(rng.integers(2, 6), *rng.integers(1, 60, 2)))
    blur = rng.choice([0, 0.7, 1.5, 4, 8])
    return (ndimage.gaussian_filter(noise, (0, blur, blur)).argmax(axis=0) + seed % 2).astype(np.uint8)


def without_holes(outlines, labels):
    rings, origins = open_holes(outlines)
    return [shapely.Polygon(ring) for ring in rings], origins


@pytest.mark.parametrize("first", range(0, 200, 50))
def test_polygons_are_valid_share_their_borders_and_give_back_the_mask(first):
    for labels in map(random_labels, range(first, first + 50)):
        outlines = trace_outlines(labels)
        polygons = outlines.polygons()
        if not labels.any():
            assert not len(polygons)
            continue
        assert shapely.is_valid(polygons).all()
        assert shapely.coverage_is_valid(polygons)
        drawn = np.zeros_like(labels)
        for polygon, label in zip(polygons, outlines.labels, strict=True):
            drawn += shapely.contains_xy(polygon, *np.indices(labels.shape)[::-1] + 0.5) * label
        np.testing.assert_array_equal(drawn, labels)
        if labels.all():
            assert shapely.area(polygons).sum() == labels.size


@pytest.mark.parametrize("seed", range(12))
def test_outlines_stay_within_a_pixel_of_the_pixels_edges(seed):
    labels = random_labels(seed)
    outlines = trace_outlines(labels)
    for label in np.unique(outlines.labels):
        exact = [shapely.geometry.shape(shape) for shape, _ in features.shapes(labels, labels == label)]
        ours = shapely.multipolygons(outlines.polygons()[outlines.labels == label])
        assert ours.is_valid
        assert len(ours.geoms) == len(exact)
        assert shapely.hausdorff_distance(ours.boundary, shapely.multipolygons(exact).boundary, 0.25) < 0.75


@pytest.mark.parametrize("seed", range(0, 60, 20))
def test_slit_polygons_are_valid_and_give_back_the_mask_however_they_are_drawn(seed):
    for labels in map(random_labels, range(seed, seed + 20)):
        for outlines in (trace_outlines(labels), trace_for_painting(labels)):
            polygons, origins = without_holes(outlines, labels)
            shapes = list(zip(polygons, outlines.labels[origins].tolist(), strict=True))
            assert shapely.is_valid(polygons).all() and not shapely.get_num_interior_rings(polygons).any()
            drawn = np.zeros_like(labels)
            for polygon, label in shapes:
                drawn[shapely.contains_xy(polygon, *np.indices(labels.shape)[::-1] + 0.5)] += label
            np.testing.assert_array_equal(drawn, labels)
        assert len(polygons) == len(outlines.labels)
        canvas = Image.new("L", labels.shape[::-1])
        for polygon, label in shapes:
            ImageDraw.Draw(canvas).polygon(list(polygon.exterior.coords), label, label)
        np.testing.assert_array_equal(canvas, labels)


def test_two_labels_that_cross_at_corners_keep_their_slits_apart():
    labels = np.random.default_rng(0).integers(1, 3, (60, 60))
    outlines = trace_for_painting(labels)
    polygons, origins = without_holes(outlines, labels)
    assert shapely.is_valid(polygons).all() and origins.tolist() == list(range(len(outlines.labels)))


def test_a_frame_keeps_its_eight_corners_and_nothing_else():
    labels = np.zeros((30, 40), np.uint8)
    labels[3:20, 5:35] = 1
    labels[8:9, 10:30] = 0
    (polygon,) = trace_outlines(labels).polygons()
    assert polygon.normalize() == (shapely.box(5, 3, 35, 20) - shapely.box(10, 8, 30, 9)).normalize()


@pytest.mark.parametrize(("radius", "most_points"), [(10, 25), (100, 130)])
def test_a_disc_keeps_its_area_with_few_points(radius, most_points):
    labels = np.zeros((220, 220), np.uint8)
    labels[draw.disk((110.3, 109.6), radius)] = 1
    outlines = trace_outlines(labels)
    assert len(outlines.points) <= most_points
    assert outlines.polygons()[0].area == pytest.approx(labels.sum(), rel=0.2 / radius)
