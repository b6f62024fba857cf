"""Write per-pixel outputs in a format that keeps the input's place, calibration and axes."""

import copy
import struct
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from acsfcm.core.errors import AcsfcmError
from acsfcm.core.image import Georeference, Image
from acsfcm.core.windows import whole_window
from acsfcm.io.images.decoded import RESOLUTION_TAGS, quiet
from acsfcm.io.manifest import SOFTWARE

_DEFLATE = {"compression": "adobe_deflate", "compressionargs": {"level": 1}}  # which every viewer opens
_CLASSIC_TIFF_BYTES = 3e9
_PNG_HEADER = 33  # bytes: the signature and the IHDR chunk
_LOSSY = {".jpg": ("JPEG", 65500), ".webp": ("WebP", 16383)}  # with the longest side that each can hold


class Raster(NamedTuple):
    pages: Sequence[NDArray[Any]] | NDArray[Any]
    """(height, width) or (height, width, channels) for each of the source's pages, with any strides."""
    palette: NDArray[np.uint8] | None = None
    """(entries, 3) colours for 8-bit pages. NIfTI has no place for them."""
    is_color: bool = False
    """The channels are RGB, RGBA, or grey and alpha."""
    band_names: tuple[str, ...] = ()
    is_mask: bool = False
    """The values are labels of ours, in which 0 means "left out"."""
    origin: tuple[int, int] = (0, 0)
    """For a crop: the source's row and column at which it starts."""
    dpi: tuple[float, float] | None = None


def raster_suffix(source: Image, fits_png: bool = True) -> str:
    """`fits_png` is False for floats, for more than 16 bits, and for channels that are not colour."""
    if source.nifti:
        return ".nii.gz"
    needs_tags = source.is_stack or source.georeference or source.file_spacing
    return ".png" if fits_png and not needs_tags else ".tif"


def write_raster(path: Path, suffix: str, raster: Raster, source: Image) -> None:
    """Write in the format of `suffix`, whatever the path's own."""
    if suffix == ".png":
        _write_png(path, raster)
    elif suffix in _LOSSY:
        _write_lossy(path, raster, *_LOSSY[suffix])
    elif suffix == ".tif":
        _write_tiff(path, raster, source)
    else:
        from acsfcm.io.images.nifti import write_nifti

        assert source.nifti
        pages = np.asarray(raster.pages)
        if raster.is_color and pages.shape[3] == 2:
            pages = pages[..., [0, 0, 0, 1]]
        write_nifti(path, pages, source.nifti, raster.is_color, SOFTWARE if raster.is_mask else "")


def _write_png(path: Path, raster: Raster) -> None:
    (page,) = raster.pages
    if raster.palette is None and not raster.is_mask:
        import imagecodecs

        # Pillow, which alone writes palettes and text, tries every filter on every row: three times the work.
        encoded = imagecodecs.png_encode(np.ascontiguousarray(page), 1, filter=imagecodecs.PNG.FILTER.SUB)
        if raster.dpi:
            chunk = b"pHYs" + struct.pack(">IIB", *(round(dots / 0.0254) for dots in raster.dpi), 1)
            chunk = struct.pack(">I13sI", 9, chunk, zlib.crc32(chunk))
            encoded = encoded[:_PNG_HEADER] + chunk + encoded[_PNG_HEADER:]
        path.write_bytes(encoded)
        return
    import PIL.Image
    from PIL.PngImagePlugin import PngInfo

    image, text = PIL.Image.fromarray(page), PngInfo()
    if raster.palette is not None and image.mode == "L":
        image.putpalette(raster.palette.tobytes())
    if raster.is_mask:
        text.add_text("Software", SOFTWARE)
    # Packing few labels into fewer bits costs more time than it saves, and some readers then rescale them.
    image.save(path, "PNG", compress_level=1, compress_type=zlib.Z_RLE, bits=8, pnginfo=text)


def _write_lossy(path: Path, raster: Raster, format: str, longest: int) -> None:
    import PIL.Image

    (page,) = raster.pages
    if max(page.shape) > longest:
        raise AcsfcmError(f"{format} holds at most {longest} pixels a side. Use --format png, or --canvas.")
    image = PIL.Image.fromarray(page if page.dtype == np.uint8 else (page >> 8).astype(np.uint8))
    exif = PIL.Image.Exif()  # where WebP keeps its resolution
    exif.update(zip(RESOLUTION_TAGS, (*raster.dpi, 2), strict=True) if raster.dpi else ())
    image.save(path, format, quality=92, subsampling=0, dpi=raster.dpi or (0, 0), exif=exif or b"")


def _write_tiff(path: Path, raster: Raster, source: Image) -> None:
    """A GIS wants channels as the bands of one page, and ImageJ as pages of their own."""
    import tifffile

    count, first = len(raster.pages), raster.pages[0]
    has_planes = first.ndim == 3 and not raster.is_color
    planes = [np.moveaxis(page, 2, 0) if has_planes else page for page in raster.pages]
    if source.georeference and count == 1:
        options, data = _tiled_options(raster, source, first.shape[:2]), planes[0]
    else:
        channels = first.shape[2] if has_planes else 1
        axes = {"frames": count // source.depth, "slices": source.depth, "channels": channels}
        options = _tiff_options(raster, source, axes)
        data = [plane for page in planes for plane in page] if has_planes else planes
        options["shape"] = (len(data), *data[0].shape) if len(data) > 1 else data[0].shape
    if first.dtype.kind == "f":
        options |= {"compression": None, "compressionargs": None}  # it would cost much time and save little
    with tifffile.TiffWriter(path, byteorder="<", bigtiff=count * first.nbytes > _CLASSIC_TIFF_BYTES) as tiff:
        tiff.write(iter(data) if isinstance(data, list) else data.reshape(options["shape"]), **options)


def _tiled_options(raster: Raster, source: Image, shape: tuple[int, ...]) -> dict[str, Any]:
    """tifffile's keywords for one page of size `shape`. Channels that are not colour are separate planes."""
    options, channels = _tiff_options(raster, source, {}), raster.pages[0].shape[2:]
    if raster.is_color:
        return options | {"shape": (*shape, *channels)}
    if channels in ((), (1,)):
        return options | {"shape": shape}
    return options | {"shape": (*channels, *shape), "planarconfig": "separate"}


def encode_tile(tile: NDArray[Any], shape: tuple[int, ...]) -> bytes:
    """Padded to this height and width, and compressed as `write_tiles` needs it."""
    import imagecodecs

    if tile.shape[:2] != shape:
        full = np.zeros((*shape, *tile.shape[2:]), tile.dtype)
        full[whole_window(tile.shape[:2])] = tile
        tile = full
    return bytes(imagecodecs.deflate_encode(tile.tobytes(), level=1))


def write_tiles(
    path: Path,
    kind: Raster,
    source: Image,
    shape: tuple[int, ...],
    tile: tuple[int, ...],
    tiles: Iterable[bytes],
    size: int,
) -> None:
    """A tiled TIFF of one page like `kind`, from encoded tiles in reading order, of at most `size` bytes."""
    import tifffile

    options = _tiled_options(kind, source, shape)
    tifffile.imwrite(path, iter(tiles), tile=tile, bigtiff=size > _CLASSIC_TIFF_BYTES, **options)


def _tiff_options(raster: Raster, source: Image, axes: dict[str, int]) -> dict[str, Any]:
    first = raster.pages[0]
    options: dict[str, Any] = _DEFLATE | {
        "dtype": first.dtype,
        "photometric": "minisblack",
        "software": SOFTWARE if raster.is_mask else False,
        "metadata": None,
    }
    if raster.is_color:
        options["photometric"] = "rgb" if first.shape[2] > 2 else "minisblack"
        options["planarconfig"] = "contig"
        options["extrasamples"] = () if first.shape[2] == 3 else ("unassalpha",)
    elif raster.palette is not None and first.dtype == np.uint8:
        colormap = np.zeros((3, 256), np.uint16)
        colormap[:, : len(raster.palette)] = raster.palette.T.astype(np.uint16) * 257
        options |= {"photometric": "palette", "colormap": colormap}
    if source.georeference:
        options["extratags"] = _geographic_tags(_moved(source.georeference, *raster.origin), raster)
    if source.spacing or source.file_spacing or max(axes.values(), default=1) > 1:
        from acsfcm.io.images.tiff_metadata import imagej_options

        described = imagej_options(source, axes, raster.band_names)
        options |= described | {"extratags": [*options.get("extratags", ()), *described["extratags"]]}
    return options


def _moved(place: Georeference, top: int, left: int) -> Georeference:
    """The place of a crop."""
    if not (top or left):
        return place
    from rasterio import Affine

    points, rpcs = copy.deepcopy((place.gcps, place.rpcs))
    for point in points:
        point.row, point.col = point.row - top, point.col - left
    if rpcs:
        rpcs.line_off, rpcs.samp_off = rpcs.line_off - top, rpcs.samp_off - left
    transform = place.transform and (Affine(*place.transform) * Affine.translation(left, top))[:6]
    return Georeference(transform, place.crs, points, rpcs)


def _geographic_tags(place: Georeference, raster: Raster) -> list[tuple[Any, ...]]:
    import tifffile

    from acsfcm.io.images.gdal import blank_geotiff
    from acsfcm.io.images.tiff_metadata import GDAL_NODATA_TAG, geographic_tags

    with quiet(), tifffile.TiffFile(blank_geotiff(place, raster.band_names)) as tiff:
        tags = geographic_tags(tiff.pages.first)
    return [*tags, (GDAL_NODATA_TAG, "s", 0, "0", True)] if raster.is_mask else tags
