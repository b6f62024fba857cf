"""OME-XML: which planes a file holds itself, and their calibration and names."""

from pathlib import Path, PurePosixPath
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np
from tifffile import TiffFile

from acsfcm.io.formats.decoded import Metadata
from acsfcm.io.formats.units import SECONDS, stated_number, stated_spacing


class Ome:
    """The images of one file. A set's XML describes all its files, into which tifffile would follow it."""

    def __init__(self, xml: str, path: Path) -> None:
        self._root = ElementTree.fromstring(xml)
        own = self._root.get("UUID")
        if (elsewhere := self._root.find("{*}BinaryOnly")) is not None:
            self._root = ElementTree.fromstring(_companion(path, elsewhere.get("MetadataFile", "")) or xml)
        links = self._root.findall(".//{*}TiffData/{*}UUID")
        uuids = {link.text for link in links}
        if own not in uuids:
            own = next(
                (link.text for link in links if len(uuids) == 1 or link.get("FileName") == path.name), None
            )
        for image in self._root.findall("{*}Image"):
            pixels = image.find("{*}Pixels")
            if pixels is None or not _narrow(pixels, own):
                self._root.remove(image)
        self._pixels = self._root.findall("{*}Image/{*}Pixels")
        self.is_part_of_set = len(uuids) > 1

    @property
    def xml(self) -> str:
        return ElementTree.tostring(self._root, "unicode", short_empty_elements=False)

    def significant_bits(self, image: int) -> int:
        return int(stated_number(self._pixels[image].get("SignificantBits")))

    def metadata(self, image: int) -> Metadata:
        pixels = self._pixels[image]
        sizes = (
            (stated_number(pixels.get(f"PhysicalSize{axis}")), pixels.get(f"PhysicalSize{axis}Unit", "um"))
            for axis in "XYZ"
        )
        seconds = stated_number(pixels.get("TimeIncrement"))
        seconds *= SECONDS.get(pixels.get("TimeIncrementUnit", "s"), 0)
        names = tuple(channel.get("Name", "") for channel in pixels.findall("{*}Channel"))
        return Metadata(spacing=stated_spacing(*sizes), frame_seconds=seconds or None, band_names=names)


def _companion(path: Path, name: str) -> str | bytes | None:
    """The XML of a set that keeps it in one place, if that file lies beside this one."""
    companion = path.parent / PurePosixPath(name).name
    if not companion.is_file():
        return None
    if companion.suffix.lower() in (".ome", ".xml"):
        return companion.read_bytes()
    with TiffFile(companion) as tiff:
        return tiff.ome_metadata


def _narrow(pixels: Element, own: str | None) -> bool:
    """Rewrite the element as if the planes in file `own` were the whole image. False if there are none."""
    blocks = pixels.findall("{*}TiffData")
    ours = [block for block in blocks if block.findtext("{*}UUID", own) == own]
    for block in ours:
        block[:] = []  # without its UUID, it means this file
    if len(ours) in (0, len(blocks)):
        return bool(ours)

    channels = pixels.findall("{*}Channel")
    samples = int(channels[0].get("SamplesPerPixel", 1)) if channels else 1
    axes = pixels.attrib["DimensionOrder"][:1:-1]
    shape = [int(pixels.attrib[f"Size{axis}"]) // (samples if axis == "C" else 1) for axis in axes]
    planes = {}
    for block in ours:
        first = np.ravel_multi_index([int(block.get(f"First{axis}", 0)) for axis in axes], shape)
        for step in range(int(block.get("PlaneCount", 1))):
            planes[int(block.get("IFD", 0)) + step] = np.unravel_index(first + step, shape)
    present = [np.unique(positions).tolist() for positions in zip(*planes.values(), strict=True)]
    for axis, positions in zip(axes, present, strict=True):
        pixels.set(f"Size{axis}", str(len(positions) * (samples if axis == "C" else 1)))
    pixels[:] = [channel for index, channel in enumerate(channels) if index in present[axes.index("C")]]
    for page, place in planes.items():
        firsts = {
            f"First{axis}": str(kept.index(at)) for axis, kept, at in zip(axes, present, place, strict=True)
        }
        ElementTree.SubElement(pixels, "TiffData", firsts, IFD=str(page))
    return True
