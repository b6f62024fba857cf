"""Outputs with one value a pixel: masks, flat colours, uncertainty, memberships and cut-outs."""

import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, PngImagePlugin

from acsfcm.export.palette import label_colours
from acsfcm.features.display import to_screen
from acsfcm.io.manifest import SOFTWARE
from acsfcm.methods.result import Segmentation

_GLOW = np.array([(0, 0, 4), (66, 10, 104), (147, 38, 103), (221, 81, 58), (252, 165, 10), (252, 255, 164)])
UNCERTAINTY_COLOURS = np.stack(
    [np.interp(np.linspace(0, 5, 256), range(6), part) for part in _GLOW.T], axis=1
).astype(np.uint8)


def tiff_options(
    dtype: Any, palette: NDArray[np.uint8] | None, geotags: tuple[Any, ...], is_mask: bool
) -> dict[str, Any]:
    """tifffile's keywords for one-band pages, with Deflate, which every viewer opens."""
    options: dict[str, Any] = {
        "photometric": "minisblack",
        "compression": "adobe_deflate",
        "compressionargs": {"level": 1},
    }
    if palette is not None and dtype == np.uint8:
        colormap = np.zeros((3, 256), np.uint16)
        colormap[:, : len(palette)] = palette.T.astype(np.uint16) * 257
        options |= {"photometric": "palette", "colormap": colormap}
    no_data = [(42113, "s", 0, "0", True)] if is_mask and geotags else []  # GDAL_NODATA
    return options | {
        "extratags": [*geotags, *no_data],
        "software": SOFTWARE if is_mask else False,
        "metadata": None,
    }


def write_raster(
    path: Path,
    pages: list[NDArray[Any]],
    as_tiff: bool,
    geotags: tuple[Any, ...],
    palette: NDArray[np.uint8] | None = None,
    is_mask: bool = False,
) -> None:
    """Write (height, width) or (height, width, channels) pages; `palette` colours 8-bit ones."""
    if as_tiff:
        import tifffile

        options: dict[str, Any] = tiff_options(pages[0].dtype, palette, geotags, is_mask) | (
            {"photometric": "rgb"} if pages[0].ndim == 3 else {}
        )
        with tifffile.TiffWriter(path, bigtiff=len(pages) * pages[0].nbytes > 3e9) as tiff:
            for page in pages:
                tiff.write(page, **options)
        return
    if palette is None and not is_mask:
        import imagecodecs

        # Pillow, which alone writes palettes and text, tries every filter on every row: three times the work.
        path.write_bytes(imagecodecs.png_encode(pages[0], 1, filter=imagecodecs.PNG.FILTER.SUB))
        return
    image = Image.fromarray(pages[0])
    if palette is not None and image.mode == "L":
        image.putpalette(palette.tobytes())
    text = PngImagePlugin.PngInfo()
    if is_mask:
        text.add_text("Software", SOFTWARE)
    # Packing few labels into fewer bits costs more time than it saves, and some readers then rescale them.
    image.save(path, "PNG", compress_level=1, compress_type=zlib.Z_RLE, bits=8, pnginfo=text)


def mask_pages(result: Segmentation) -> tuple[list[NDArray[Any]], NDArray[np.uint8] | None]:
    return [page.labels for page in result.pages], label_colours(result.count)


def flat_pages(result: Segmentation) -> tuple[list[NDArray[Any]], NDArray[np.uint8] | None]:
    colours = to_screen(result.tally.means, result.levels)
    colours[0] = 0
    if result.count <= 255:
        return [page.labels for page in result.pages], colours
    return [colours[page.labels] for page in result.pages], None


def uncertainty_pages(result: Segmentation) -> tuple[list[NDArray[Any]], NDArray[np.uint8] | None]:
    """0 where one label has all the membership, 255 where it has only an equal share."""
    doubts = []
    for page, (largest,) in zip(result.pages, result.membership_planes("largest"), strict=True):
        np.subtract(1, largest, out=largest)
        largest *= 255 / (1 - 1 / max(result.count, 2))
        doubts.append(largest.clip(0, 255, out=largest).astype(np.uint8) * (page.labels > 0))
    return doubts, UNCERTAINTY_COLOURS


def binary_pages(result: Segmentation, label: int) -> tuple[list[NDArray[Any]], None]:
    return [(page.labels == label) * np.uint8(255) for page in result.pages], None


def cutout_pages(result: Segmentation, label: int) -> tuple[list[NDArray[Any]], None]:
    """Pixels outside the label are blank, not merely transparent, so a shared cut-out holds nothing else."""
    cutouts = []
    for page in result.pages:
        photo = Image.fromarray(np.ascontiguousarray(to_screen(page.picture.pixels, result.levels)))
        packed = np.asarray(photo.convert("RGBA")).view(np.uint32)
        cutouts.append((packed * (page.labels == label)[..., None]).view(np.uint8))
    return cutouts, None


def write_memberships(result: Segmentation, path: Path) -> None:
    import tifffile

    planes = result.membership_planes()
    layout = "separate" if result.count > 1 else None  # as bands of one image, for a GIS
    planes = planes[0] if len(planes) == 1 else planes
    tifffile.imwrite(
        path,
        planes,
        photometric="minisblack",
        planarconfig=layout,
        extratags=result.source.geotags,
        software=False,
    )
