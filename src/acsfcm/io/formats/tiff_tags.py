"""What a TIFF page's tags say about its samples and its place on the map."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from tifffile import COMPRESSION, DATATYPE, EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG, TiffPage

from acsfcm.errors import AcsfcmError
from acsfcm.io.formats.decoded import Meaning, Model

# Pixel scale, tie points, transformation, the three GeoKey tags, GDAL's metadata, and rational polynomials.
_GEOGRAPHIC_TAGS = (33550, 33922, 34264, 34735, 34736, 34737, 42112, 50844)
GDAL_NODATA_TAG = 42113
_CHROMA_STEP_OFFSET = 46  # of the second component's XRsiz, in a JPEG 2000 stream
_JPEG = (COMPRESSION.OJPEG, COMPRESSION.JPEG, COMPRESSION.JPEG_LOSSY, COMPRESSION.ALT_JPEG)
LOSSY = (*_JPEG, COMPRESSION.WEBP)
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
    model = _model(page, bands - (alpha is not None))
    return Meaning(
        model,
        bits=page.bitspersample if isinstance(page.bitspersample, int) else None,
        alpha=alpha,
        premultiplied=premultiplied,
        palette=_palette(page) if model == "palette" else None,
        profile=page.iccprofile,
    )


def bits_in_use(page: TiffPage) -> int:
    """From MaxSampleValue, if that is a sensor's range rather than this picture's brightest value."""
    largest = int(np.max(page.tags.valueof("MaxSampleValue", 0)))
    return largest.bit_length() if largest + 1 == 2 ** largest.bit_length() else 0


def geographic_tags(page: TiffPage, with_nodata: bool = False) -> list[tuple[Any, ...]]:
    """As tifffile's `extratags`."""
    found = []
    for tag in filter(None, map(page.tags.get, _GEOGRAPHIC_TAGS + (GDAL_NODATA_TAG,) * with_nodata)):
        # Text is copied as stored, since the GeoKeys point into it; numbers must leave the file's byte order.
        value = tag.astuple()[3] if tag.dtype == DATATYPE.ASCII else tuple(np.ravel(tag.value).tolist())
        found.append((tag.code, int(tag.dtype), tag.count, value, True))
    return found


def _alpha(page: TiffPage) -> tuple[int | None, bool]:
    first_extra = page.samplesperpixel - len(page.extrasamples)
    for band, kind in enumerate(page.extrasamples, first_extra):
        if band > 0 and kind in (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA):
            return band, kind == EXTRASAMPLE.ASSOCALPHA
    return None, False


def _model(page: TiffPage, bands: int) -> Model:
    if page.photometric not in _MODELS:
        name = getattr(page.photometric, "name", page.photometric)
        raise AcsfcmError(f"TIFF colour model {name} is not supported; export the picture as RGB or grey")
    model, needed = _MODELS[page.photometric]
    if "PhotometricInterpretation" not in page.tags:
        model = "bands"  # tifffile reports a missing tag as min-is-white
    if bands != needed:
        return "bands"
    if model in ("palette", "inverted") and (
        page.parent.is_imagej or page.parent.is_ome or page.parent.is_lsm
    ):
        return "bands"  # a display table, which changes no intensity
    if needed == 3 and page.compression == COMPRESSION.APERIO_JP2000_YCBC:
        return "rgb" if _has_subsampled_chroma(page) else "ycbcr"
    converted_by_decoder = page.compression in _JPEG and page.planarconfig == PLANARCONFIG.CONTIG
    return "rgb" if model == "ycbcr" and converted_by_decoder else model


def _has_subsampled_chroma(page: TiffPage) -> bool:
    """imagecodecs takes only such a JPEG 2000 stream for YCbCr, and converts it."""
    file = page.parent.filehandle
    file.seek(
        next(offset for offset, size in zip(page.dataoffsets, page.databytecounts, strict=True) if size)
    )
    header = file.read(_CHROMA_STEP_OFFSET + 1)
    return header.startswith(b"\xff\x4f\xff\x51") and header[-1] > 1


def _palette(page: TiffPage) -> NDArray[np.uint8]:
    if page.colormap is None:
        raise AcsfcmError("the palette is missing")
    table = page.colormap.T
    # The standard asks for 16-bit entries, but some writers store 8-bit ones.
    return (table >> 8 if table.max() > 255 else table).astype(np.uint8)
