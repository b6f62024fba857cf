"""What a TIFF page's tags say about its samples and its place on the map."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tifffile import COMPRESSION, DATATYPE, EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG, TiffPage

from acsfcm.errors import AcsfcmError
from acsfcm.io.formats.decoded import Meaning, Model
from acsfcm.io.formats.orientation import ORIENTATION_TAG, Orientation

# Pixel scale, tie points, transformation, the three GeoKey tags, and rational polynomial coefficients.
_GEOREFERENCING_TAGS = (33550, 33922, 34264, 34735, 34736, 34737, 50844)
_GDAL_METADATA_TAG = 42112
_GDAL_NODATA_TAG = 42113
_JPEG = (COMPRESSION.OJPEG, COMPRESSION.JPEG, COMPRESSION.JPEG_LOSSY, COMPRESSION.ALT_JPEG)
_MODELS: dict[int, tuple[Model, int]] = {
    PHOTOMETRIC.MINISWHITE: ("inverted", 1),
    PHOTOMETRIC.MINISBLACK: ("bands", 1),
    PHOTOMETRIC.RGB: ("rgb", 3),
    PHOTOMETRIC.PALETTE: ("palette", 1),
    PHOTOMETRIC.SEPARATED: ("cmyk", 4),
    PHOTOMETRIC.YCBCR: ("ycbcr", 3),
    PHOTOMETRIC.CIELAB: ("lab", 3),
    PHOTOMETRIC.ICCLAB: ("offset lab", 3),
}


def meaning_of(page: TiffPage, bands: int) -> Meaning:
    """`bands` exceeds the page's own samples where a stack's channels become bands."""
    alpha, premultiplied = _alpha(page)
    bands -= alpha is not None
    order = _named_rgb_bands(page) if bands == 3 else None
    model = "rgb" if order else _model(page, bands)
    return Meaning(
        model,
        bits=page.bitspersample if isinstance(page.bitspersample, int) else None,
        order=order,
        alpha=alpha,
        premultiplied=premultiplied,
        palette=_palette(page) if model == "palette" else None,
        nodata=_nodata(page),
        profile=page.iccprofile,
    )


def geotags_of(page: TiffPage) -> tuple[tuple[Any, ...], ...]:
    found = []
    for tag in filter(None, map(page.tags.get, _GEOREFERENCING_TAGS)):
        # Text is copied as stored, since the GeoKeys point into it; numbers must leave the file's byte order.
        value = tag.astuple()[3] if tag.dtype == DATATYPE.ASCII else tuple(np.ravel(tag.value).tolist())
        found.append((tag.code, int(tag.dtype), tag.count, value, True))
    return tuple(found)


def orientation_of(page: TiffPage) -> Orientation:
    # Georeferencing describes the rows as stored, so turning them would move the map.
    if any(code in page.tags for code in _GEOREFERENCING_TAGS):
        return Orientation()
    return Orientation.from_exif(page.tags.valueof(ORIENTATION_TAG))


def _alpha(page: TiffPage) -> tuple[int | None, bool]:
    first_extra = page.samplesperpixel - len(page.extrasamples)
    for band, kind in enumerate(page.extrasamples, first_extra):
        if band > 0 and kind in (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA):
            return band, kind == EXTRASAMPLE.ASSOCALPHA
    return None, False


def _named_rgb_bands(page: TiffPage) -> tuple[int, ...] | None:
    """GDAL stores colour in any band order as plain bands, and names them in its own tag."""
    if page.photometric != PHOTOMETRIC.MINISBLACK:
        return None
    metadata = str(page.tags.valueof(_GDAL_METADATA_TAG))
    named = {
        name: int(band) for band, name in re.findall(r'sample="(\d)" role="colorinterp">(\w+)', metadata)
    }
    order = tuple(named.get(name, -1) for name in ("Red", "Green", "Blue"))
    return order if sorted(order) == [0, 1, 2] else None


def _model(page: TiffPage, bands: int) -> Model:
    if page.photometric not in _MODELS:
        name = getattr(page.photometric, "name", page.photometric)
        raise AcsfcmError(f"TIFF colour model {name} is not supported; export the picture as RGB or grey")
    model, needed = _MODELS[page.photometric]
    if "PhotometricInterpretation" not in page.tags:
        model = "bands"  # tifffile reports a missing tag as min-is-white
    if bands != needed:
        return "bands"
    converted_by_decoder = page.compression in _JPEG and page.planarconfig == PLANARCONFIG.CONTIG
    return "rgb" if model == "ycbcr" and converted_by_decoder else model


def _palette(page: TiffPage) -> NDArray[np.uint8]:
    if page.colormap is None:
        raise AcsfcmError("the palette is missing")
    table = page.colormap.T
    # The standard asks for 16-bit entries, but some writers store 8-bit ones.
    return (table >> 8 if table.max() > 255 else table).astype(np.uint8)


def _nodata(page: TiffPage) -> float | None:
    try:
        value = float(str(page.tags.valueof(_GDAL_NODATA_TAG)).replace(",", "."))
    except ValueError:
        return None
    if page.dtype is None or not np.isfinite(value):
        return None
    if page.dtype.kind != "f":
        return int(value) if value.is_integer() else None
    largest = float(np.finfo(page.dtype).max)
    return max(-largest, min(value, largest))
