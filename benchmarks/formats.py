"""Time `read_image` on each format against the bare decoder.

python benchmarks/formats.py [--data FOLDER] [--megapixels 12] [--rounds 5]

HEIC is timed on the data folder's iPhone photo.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import imagecodecs
import nibabel
import numpy as np
import pillow_heif
import rasterio
import skimage.data
import tifffile
from PIL import Image
from timing import peak_megabytes, print_table, side_by_side

from acsfcm.io.images.colors import nclx_profile
from acsfcm.io.images.read import read_image

DISPLAY_P3 = 12
READ_ONE = "import sys; from acsfcm.io.images.read import read_image; read_image(sys.argv[1])"


def pillow(path):
    with Image.open(path) as image:
        image.load()


def pillow_array(path):
    with Image.open(path) as image:
        return np.asarray(image)


def libpng(path):
    return imagecodecs.png_decode(path.read_bytes())


def libheif(path):
    pillow_heif.read_heif(path)


def gdal(path):
    with rasterio.open(path) as dataset:
        return dataset.read(), dataset.dataset_mask()


def nibabel_array(path):
    return np.asarray(nibabel.load(path).dataobj)


def write_geotiff(pixels, path):
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(10, 0, 500000, 0, -10, 4000000)}
    layout = {"dtype": pixels.dtype, "tiled": True, "compress": "deflate", "nodata": 0}
    with rasterio.open(path, "w", "GTiff", *pixels.shape[1::-1], 3, **place, **layout) as dataset:
        dataset.write(np.moveaxis(pixels, 2, 0) * np.tri(*pixels.shape[:2], dtype=bool))


def make_photo(megapixels):
    """An enlarged photo, with grain so that it compresses like a real one."""
    height = round((megapixels * 1e6 * 3 / 4) ** 0.5)
    smooth = Image.fromarray(skimage.data.astronaut()).resize((height * 4 // 3, height))
    grain = np.random.default_rng(0).integers(0, 6, (smooth.height, smooth.width, 1), np.uint8)
    return np.minimum(smooth, 250) + grain


def cases(pixels):
    """Name, writer and bare decoder of each format."""
    photo, deep = Image.fromarray(pixels), pixels * np.uint16(257)
    turned = Image.Exif()
    turned[274] = 6

    def saved(kind, mode="RGB", **options):
        return lambda path: photo.convert(mode).save(path, kind, **options), pillow

    def tiff(samples, **options):
        return lambda path: tifffile.imwrite(path, samples, **options), tifffile.imread

    return {
        "JPEG": saved("JPEG", quality=90),
        "JPEG, turned": saved("JPEG", quality=90, exif=turned),
        "JPEG, Display P3": saved("JPEG", quality=90, icc_profile=nclx_profile(DISPLAY_P3)),
        "JPEG, CMYK": saved("JPEG", "CMYK", quality=90),
        "PNG": saved("PNG", compress_level=1),
        "PNG, alpha": saved("PNG", "RGBA", compress_level=1),
        "PNG, palette": saved("PNG", "P", compress_level=1),
        "PNG, 16 bits": (lambda path: path.write_bytes(imagecodecs.png_encode(deep, level=1)), libpng),
        "BMP": saved("BMP"),
        "GIF": saved("GIF", "P"),
        "WebP": saved("WEBP", method=0),
        "AVIF": saved("AVIF", speed=10),
        "TIFF, LZW": tiff(pixels, compression="lzw"),
        "TIFF, JPEG tiles": tiff(pixels, compression="jpeg", tile=(256, 256)),
        "TIFF, 16 bits": tiff(deep, compression="zlib"),
        "TIFF, 16 bits, Display P3": tiff(deep, compression="zlib", iccprofile=nclx_profile(DISPLAY_P3)),
        "TIFF, float": tiff(pixels / np.float32(255), photometric="rgb"),
        "GeoTIFF, no-data": (partial(write_geotiff, pixels), gdal),
        "TIFF, 6 planar bands": tiff(
            np.tile(np.moveaxis(deep, 2, 0), (2, 1, 1)), planarconfig="separate", compression="zlib"
        ),
    }


def measure(name, path, decoder, rounds):
    readers = {"bare": decoder, "ours": read_image} | ({"array": pillow_array} if decoder is pillow else {})
    seconds = side_by_side({key: partial(read, path) for key, read in readers.items()}, rounds)
    times = [f"{seconds[key] * 1e3:.0f}" if key in seconds else "" for key in ("bare", "array", "ours")]
    ratio = seconds["ours"] / seconds["bare"]
    return name, *times, f"{ratio:.2f}", f"{peak_megabytes('-c', READ_ONE, path):.0f}"


def rows(options, path):
    for name, (write, decoder) in cases(make_photo(options.megapixels)).items():
        write(path)
        yield measure(name, path, decoder, options.rounds)
    if options.data:
        yield measure("HEIC, Display P3", options.data / "formats/modern/arrow.heic", libheif, options.rounds)
        yield measure(
            "NIfTI, 4.5 megavoxels", options.data / "volume/t1.nii.gz", nibabel_array, options.rounds
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--megapixels", type=float, default=12)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    header = ["Format", "Decoder, ms", "With np.asarray, ms", "Ours, ms", "Ours ÷ decoder", "Our peak, MB"]
    with tempfile.TemporaryDirectory() as folder:
        print_table(header, rows(options, Path(folder) / "image"))


if __name__ == "__main__":
    main()
