"""ImageJ's description of a TIFF: its axes, calibration and channel names."""

import math
from typing import Any

from tifffile import TiffFile, TiffPage, imagej_metadata_tag

from acsfcm.image import Image
from acsfcm.io.formats.decoded import Metadata
from acsfcm.io.formats.units import SECONDS, stated_number, stated_spacing


def imagej_metadata(tiff: TiffFile, page: TiffPage) -> Metadata:
    stated = tiff.imagej_metadata or {}
    unit = str(stated.get("unit", ""))
    width, height = (1 / per_unit if per_unit else 0 for per_unit in page.resolution)
    spacing = stated_spacing(
        (width, unit),
        (height, str(stated.get("yunit", unit))),
        (stated_number(stated.get("spacing", 1)), str(stated.get("zunit", unit))),  # ImageJ leaves out a 1
    )
    seconds = stated_number(stated.get("finterval")) * SECONDS.get(stated.get("tunit", "sec"), 0)
    labels = stated.get("Labels", ())
    labels = [labels] if isinstance(labels, str) else labels
    # There is a label for each plane. They name the channels if they repeat with them.
    names = [label.partition("\n")[0] for label in labels]
    channels = stated.get("channels", 1)
    repeat = channels > 1 and names == names[:channels] * (len(names) // channels)
    return Metadata(
        spacing=spacing, frame_seconds=seconds or None, band_names=tuple(names[:channels]) if repeat else ()
    )


def imagej_options(source: Image, axes: dict[str, int], band_names: tuple[str, ...]) -> dict[str, Any]:
    """tifffile's keywords for a hyperstack whose `axes` count the frames, slices and channels.

    Its own `imagej=True` refuses tiles, separate planes and 32-bit integers.
    """
    images = math.prod(axes.values())
    stated: dict[str, Any] = {"ImageJ": "1.11a"}
    options: dict[str, Any] = {"extratags": []}
    if images > 1:
        stated |= {"images": images, **{axis: size for axis, size in axes.items() if size > 1}}
        stated |= {"hyperstack": "true", "mode": "grayscale"} if axes["channels"] > 1 else {}
    if spacing := source.spacing or source.file_spacing:
        *slice_step, height, width = spacing.steps
        stated["unit"] = spacing.unit
        stated |= {"spacing": slice_step[0]} if slice_step else {}
        options |= {"resolution": (1 / width, 1 / height), "resolutionunit": "none"}
    if source.frame_seconds:
        stated["finterval"] = source.frame_seconds
    if band_names and axes:
        labels = list(band_names) * (images // len(band_names))
        options["extratags"] = imagej_metadata_tag({"Labels": labels}, "<")
    return options | {"description": "".join(f"{key}={value}\n" for key, value in stated.items())}
