"""Where one image's mask comes from: a file, an image within a COCO file, or something in memory."""

import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from acsfcm.io.images.decoded import reading
from acsfcm.io.images.read import decode
from acsfcm.io.masks.coco import CocoImage, read_coco
from acsfcm.io.masks.edges import crisp
from acsfcm.io.masks.options import MaskOptions
from acsfcm.io.masks.own import Provenance, with_own_labels
from acsfcm.io.masks.rasters import from_array, from_decoded, read_mat, read_npy
from acsfcm.io.masks.shapes import read_geojson, read_json, read_labelme
from acsfcm.io.masks.stored import Grid, Stored, relabel
from acsfcm.io.palette import NO_DATA, VOC_VOID_COLOR, voc_table

_DECODED_TYPES = {"PIL.Image": "Image", "nibabel": "Nifti1Pair"}


@dataclass(frozen=True, eq=False)
class MaskSource:
    name: str
    """What it is paired by: the path below its folder, or the image's file name in a COCO file."""
    path: Path | None = None
    coco: CocoImage | None = None
    content: Any = None
    """An array, a PIL or nibabel image, or a mask that is read already."""
    provenance: Provenance | None = None

    def __str__(self) -> str:
        return f"{self.name} in {self.path}" if self.coco else str(self.path or self.name)

    @property
    def needs_grid(self) -> bool:
        return self.path is not None and self.path.suffix.lower() == ".geojson"

    def read(self, options: MaskOptions, grid: Grid | None = None) -> Stored:
        """`grid` is that of the image, or of the other mask, on which shapes without a size are painted."""
        if isinstance(self.content, Stored):
            return self.content
        with reading(self):
            if self.coco:
                return read_coco(self.coco, options)
            if self.path and self.needs_grid:
                return read_geojson(read_json(self.path), grid, options)
            if self.path and self.path.suffix.lower() == ".json":
                return read_labelme(read_json(self.path), options)
            stored = _with_voc_void(with_own_labels(crisp(self._raster(options), options)))
        if options.instances and self.name.endswith("_instanceIds.png"):
            # Cityscapes numbers objects from 1000. Lower numbers are classes, which from 24 mark a crowd.
            lower = dict.fromkeys(range(24), 0) | dict.fromkeys(range(24, 34), NO_DATA)
            return replace(stored, labels=relabel(stored.labels, lower))
        if not self.provenance or not self.provenance.has_labels:
            return stored
        return stored.as_ours({} if options.instances else self.provenance.names)

    def _raster(self, options: MaskOptions) -> Stored:
        suffix = self.path.suffix.lower() if self.path else ""
        if self.path and suffix in (".npy", ".mat"):
            return (read_npy if suffix == ".npy" else read_mat)(self.path, options)
        types = tuple(getattr(sys.modules.get(module), name, ()) for module, name in _DECODED_TYPES.items())
        if not self.path and not isinstance(self.content, types):
            return from_array(self.content, options)
        axis: Any = options.channel_axis if suffix in (".tif", ".tiff") else "auto"
        decoded = decode(self.path or self.content, channel_axis=axis, max_megapixels=options.max_megapixels)
        return from_decoded(decoded, options)


def _with_voc_void(stored: Stored) -> Stored:
    is_voc = VOC_VOID_COLOR in stored.shown and voc_table().keys() >= set(stored.shown.tolist())
    if stored.ours or not is_voc:
        return stored
    return replace(stored, void=stored.void | {int(stored.histogram[0][stored.shown == VOC_VOID_COLOR][0])})
