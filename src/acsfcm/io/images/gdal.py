"""Ask GDAL, through rasterio, what geographic files mean. Import this only for such a file.

GDAL opens an image's overviews and masks with any driver, and some drivers fetch from the network.
So where it may see side files it is asked for neither, and where it decodes pixels it sees none.
"""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from numpy.typing import NDArray
from rasterio.enums import ColorInterp

from acsfcm.core.errors import AcsfcmError
from acsfcm.core.image import Georeference
from acsfcm.io.images.decoded import Meaning, Metadata
from acsfcm.io.images.interpret import may_be_a_reading
from acsfcm.io.names import side_files, side_mask

_DRIVERS = {"TIFF": "GTiff", "PNG": "PNG", "JPEG": "JPEG", "GIF": "GIF", "BMP": "BMP", "WEBP": "WEBP"}
_RGB = (ColorInterp.red, ColorInterp.green, ColorInterp.blue)


@contextmanager
def _opened(path: Path, kind: str, sees_side_files: bool) -> Iterator[Any]:
    name = path.absolute()
    if str(name).encode(errors="ignore").decode() != str(name):
        raise AcsfcmError("a geographic file's path must be valid UTF-8 for GDAL; rename it")
    options = {
        # "TRUE" looks for each side file by name, without listing the folder.
        "GDAL_DISABLE_READDIR_ON_OPEN": "TRUE" if sees_side_files else "EMPTY_DIR",
        # For want of an .aux.xml, GDAL would open an .aux file, also with any driver.
        "GDAL_PAM_ENABLED": any(side.suffix.lower() == ".xml" for side in side_files(path)),
        "CPL_VSIL_CURL_ALLOWED_FILENAME": "none",
    }
    with rasterio.Env(**options), rasterio.open(name, driver=_DRIVERS[kind]) as dataset:
        yield dataset


class Geography:
    """What a file's tags, world file and `.aux.xml` say together."""

    def __init__(self, path: Path, kind: str) -> None:
        with _opened(path, kind, sees_side_files=True) as dataset:
            self.georeference = _georeference(dataset)
            self._band_names = tuple(name or "" for name in dataset.descriptions)
            self._roles: tuple[ColorInterp, ...] = dataset.colorinterp
            self._nodata = next((value for value in dataset.nodatavals if value is not None), None)
            self._nodata_colour = [float(value) for value in dataset.tags().get("NODATA_VALUES", "").split()]
        self._has_side_mask = side_mask(path) is not None

    def added_to(self, metadata: Metadata) -> Metadata:
        names = metadata.band_names or self._band_names
        return metadata._replace(georeference=self.georeference, band_names=names)

    def applied_to(self, meaning: Meaning, dtype: Any, bands: int, has_mask: bool = False) -> Meaning:
        nodata = _storable(self._nodata, dtype)
        # For GDAL a mask overrules no-data, so black stays in. A value like -9999 is still no reading.
        if not ((has_mask or self._has_side_mask) and may_be_a_reading(nodata, dtype)):
            meaning = replace(meaning, nodata=nodata)
        if len(self._nodata_colour) == bands:
            meaning = replace(meaning, transparent=self._nodata_colour, nodata=None)
        if len(self._roles) != bands or meaning.model not in ("bands", "rgb"):
            return meaning
        has_alpha = ColorInterp.alpha in self._roles[1:]
        alpha = self._roles.index(ColorInterp.alpha, 1) if has_alpha else None
        meaning = replace(meaning, alpha=alpha, premultiplied=meaning.premultiplied and has_alpha)
        if bands - has_alpha == 3 and set(_RGB) <= set(self._roles):
            return replace(meaning, model="rgb", order=tuple(map(self._roles.index, _RGB)))
        return meaning if bands - has_alpha == 3 else replace(meaning, model="bands")


def _georeference(dataset: Any) -> Georeference | None:
    gcps, gcp_crs = dataset.gcps
    transform = None if dataset.transform.is_identity else tuple(dataset.transform)[:6]
    crs = gcp_crs if gcps and not transform else dataset.crs
    if not (transform or gcps or dataset.rpcs):
        return None
    return Georeference(
        transform, crs.to_wkt() if crs else None, () if transform else tuple(gcps), dataset.rpcs
    )


def _storable(nodata: float | None, dtype: np.dtype[Any]) -> float | None:
    if nodata is None or not np.isfinite(nodata):
        return None
    if dtype.kind != "f":
        return int(nodata) if nodata.is_integer() else None
    largest = float(np.finfo(dtype).max)
    return max(-largest, min(nodata, largest))


class GdalWindows:
    """Windows on a TIFF's first page. The file is opened for each, so threads share no cache that grows."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def read(self, rows: slice, columns: slice) -> NDArray[Any]:
        with _opened(self._path, "TIFF", sees_side_files=False) as dataset:
            if dataset.tags(ns="OVERVIEWS"):
                raise AcsfcmError("it refers to another file for its overviews; copy it with gdal_translate")
            return np.moveaxis(dataset.read(window=rasterio.windows.Window.from_slices(rows, columns)), 0, -1)


def blank_geotiff(place: Georeference, band_names: tuple[str, ...]) -> io.BytesIO:
    """A GeoTIFF of one pixel, whose tags can be copied to any image of the same origin."""
    size = {"width": 1, "height": 1, "count": len(band_names) or 1, "dtype": "uint8"}
    transform = rasterio.Affine(*place.transform) if place.transform else None
    crs = rasterio.CRS.from_wkt(place.crs) if place.crs else rasterio.CRS()
    with rasterio.MemoryFile() as file:
        with file.open(
            "GTiff",
            **size,
            transform=transform,
            crs=crs,
            gcps=place.gcps,
            rpcs=place.rpcs,
            photometric="minisblack",
        ) as dataset:
            if band_names:
                dataset.descriptions = band_names
        return io.BytesIO(file.read())
