import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import rasterio
import tifffile
from PIL import Image
from rasterio.control import GroundControlPoint
from reading_samples import UTM, noise, with_gdal

from acsfcm.io.images.read import read_image
from acsfcm.io.images.write import Raster, encode_tile, raster_suffix, write_raster, write_tiles

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")

IMAGEJ = Path("/usr/share/java/ij.jar")
KINDS = {
    "mask": ((), "u1", {"palette": noise((256, 3)), "is_mask": True}),
    "grey": ((), "u1", {}),
    "objects": ((), "u2", {}),
    "many objects": ((), "u4", {}),
    "RGB": ((3,), "u1", {"is_color": True}),
    "RGBA": ((4,), "u1", {"is_color": True}),
    "one membership": ((1,), "f4", {"band_names": ("all",)}),
    "memberships": ((3,), "f4", {"band_names": ("sky", "<b> & é", "c")}),
}
CORNERS = [GroundControlPoint(row, col, 15 + col / 100, 45 - row / 90) for row in (0, 37) for col in (0, 53)]
PLACES = {
    "UTM": UTM,
    "rotated, in feet": {"crs": "EPSG:2263", "transform": (3, 1, 1e6, 1, -3, 2e5)},
    "degrees": {"crs": "EPSG:4326", "transform": (0.01, 0, 15, 0, -0.01, 45)},
    "no system": {"transform": UTM["transform"]},
    "control points": {"crs": "EPSG:4326", "gcps": CORNERS},
}


def raster_for(source, kind):
    channels, dtype, options = KINDS[kind]
    top = 2**24 if dtype == "u4" else None
    return Raster(noise((len(source.pages), *source.shape[-2:], *channels), dtype, top), **options)


def written(folder, raster, source):
    fits_png = raster.pages.itemsize <= 2
    path = folder / f"output{raster_suffix(source, fits_png)}"
    write_raster(path, raster_suffix(source, fits_png), raster, source)
    return path


def streamed(folder, raster, source):
    (page,) = raster.pages
    planes = np.moveaxis(page, 2, 0) if page.ndim == 3 and not raster.is_color else [page]
    tiles = [encode_tile(plane, (48, 64)) for plane in planes]
    write_tiles(folder / "tiled.tif", raster, source, source.shape, (48, 64), tiles, size=0)
    return folder / "tiled.tif"


def hyperstack(folder, shape=(2, 5, 37, 53), axes="TZYX"):
    metadata = {"axes": axes, "unit": "um", "spacing": 2.5, "finterval": 30}
    tifffile.imwrite(folder / "in.tif", noise(shape), imagej=True, resolution=(4, 2), metadata=metadata)
    return read_image(folder / "in.tif")


@pytest.mark.parametrize("kind", ["mask", "grey", "objects", "RGB", "RGBA"])
def test_a_photo_gives_png_even_with_a_pixel_size(tmp_path, kind):
    source = read_image(noise(), pixel_size="1um")
    raster = raster_for(source, kind)
    with Image.open(written(tmp_path, raster, source)) as image:
        assert image.format == "PNG"
        assert np.array_equal(image, raster.pages[0])
        assert ("Software" in image.info) == raster.is_mask


@pytest.mark.parametrize("write", [written, streamed])
@pytest.mark.parametrize(
    ("kind", "place"), [*((kind, "UTM") for kind in KINDS), *(("mask", place) for place in PLACES)]
)
def test_gdal_finds_an_output_where_the_input_is(tmp_path, write, kind, place):
    source = read_image(with_gdal(tmp_path / "in.tif", noise(), place=PLACES[place]))
    raster = raster_for(source, kind)
    with rasterio.open(source.path) as before, rasterio.open(write(tmp_path, raster, source)) as after:
        assert (after.transform, after.crs, after.gcps[1]) == (before.transform, before.crs, before.gcps[1])
        assert [(p.row, p.col, p.x, p.y) for p in after.gcps[0]] == [
            (p.row, p.col, p.x, p.y) for p in before.gcps[0]
        ]
        assert np.array_equal(np.moveaxis(after.read(), 0, 2), np.atleast_3d(raster.pages[0]))
        assert after.nodata == (0 if raster.is_mask else None)
        assert tuple(filter(None, after.descriptions)) == raster.band_names


@pytest.mark.parametrize("kind", KINDS)
def test_a_hyperstack_keeps_its_axes_and_calibration(tmp_path, kind):
    source = hyperstack(tmp_path)
    raster = raster_for(source, kind)
    with tifffile.TiffFile(written(tmp_path, raster, source)) as tiff:
        stated, series = tiff.imagej_metadata, tiff.series[0]
        assert (stated["unit"], stated["spacing"], stated["finterval"]) == ("um", 2.5, 30)
        assert tiff.pages.first.resolution == (4, 2)
        assert series.axes == {"memberships": "TZCYX", "RGB": "TZYXS", "RGBA": "TZYXS"}.get(kind, "TZYX")
        values = np.moveaxis(series.asarray(), 2, -1) if "C" in series.axes else series.asarray()
    assert np.array_equal(values.reshape(raster.pages.shape), raster.pages)


@pytest.mark.parametrize("write", [written, streamed])
@pytest.mark.parametrize("kind", ["mask", "RGB", "memberships"])
def test_a_calibrated_picture_stays_calibrated(tmp_path, write, kind):
    source = hyperstack(tmp_path, (37, 53), "YX")
    raster = raster_for(source, kind)
    output = read_image(write(tmp_path, raster, source))
    assert output.spacing == ((0.5, 0.25), "um")
    assert np.array_equal(output.pixels, np.atleast_3d(raster.pages[0]))
    assert output.band_names == (raster.band_names if write is written else ())


def test_plain_pages_do_not_become_a_volume(tmp_path):
    source = read_image(noise((5, 37, 53)), channel_axis="none")
    output = read_image(written(tmp_path, raster_for(source, "mask"), source))
    assert (output.shape, output.depth) == (source.shape, 1)


@pytest.mark.skipif(not (IMAGEJ.exists() and shutil.which("javac")), reason="needs ImageJ and a JDK")
def test_imagej_opens_every_kind(tmp_path):
    (tmp_path / "Open.java").write_text("""class Open { public static void main(String[] paths) {
        for (String path : paths) {
            ij.ImagePlus image = ij.IJ.openImage(path);
            ij.measure.Calibration scale = image.getCalibration();
            double last = image.getStack().getProcessor(image.getStackSize()).get(52, 36);
            if (image.getBitDepth() == 32) last = image.getStack().getVoxel(52, 36, image.getStackSize() - 1);
            System.out.println(image.getNFrames() + " " + image.getNSlices() + " " + image.getNChannels()
                + " " + scale.pixelDepth + " " + scale.pixelHeight + " " + scale.pixelWidth + " " + last);
        } } }""")
    source = hyperstack(tmp_path)
    rasters = [raster_for(source, kind) for kind in KINDS]
    paths = [
        written(tmp_path, raster, source).rename(tmp_path / f"{n}.tif") for n, raster in enumerate(rasters)
    ]
    command = ["java", "-Djava.awt.headless=true", "-cp", IMAGEJ, tmp_path / "Open.java", *paths]
    for raster, line in zip(rasters, subprocess.check_output(command, text=True).splitlines(), strict=True):
        frames, slices, channels, *steps, last = map(float, line.split())
        assert (frames, slices, steps) == (2, 5, [2.5, 0.5, 0.25])
        if not raster.is_color:
            assert (channels, last) == (len(raster.band_names) or 1, pytest.approx(raster.pages.flat[-1]))
