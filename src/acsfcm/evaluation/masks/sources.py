"""Where one image's mask comes from: a file, an image within a COCO file, or an array."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from acsfcm.errors import AcsfcmError
from acsfcm.evaluation.masks.annotations import read_json
from acsfcm.evaluation.masks.coco import CocoImage, read_coco
from acsfcm.evaluation.masks.files import from_pil_image, read_image, read_mat, read_npy
from acsfcm.evaluation.masks.stored import Stored, from_array
from acsfcm.io.formats.guard import reading

_READERS = {".npy": read_npy, ".mat": read_mat}


@runtime_checkable
class Segmented(Protocol):
    """A segmentation result. Its label 0 is "left out"."""

    @property
    def labels(self) -> Any: ...


@dataclass(frozen=True)
class MaskSource:
    name: str
    """What it is paired by: the path below its folder, or the image's file name in a COCO file."""
    path: Path | None = None
    coco: CocoImage | None = None
    stored: Stored | None = None
    """The mask itself, where it is in memory already."""

    def __str__(self) -> str:
        return f"{self.name} in {self.path}" if self.coco else str(self.path or self.name)

    def read(self, instances: bool = False) -> Stored:
        if self.stored is not None:
            return self.stored
        assert self.path is not None
        with reading(self):
            if self.coco:
                return read_coco(self.coco, instances)
            if self.path.suffix.lower() == ".json":
                from acsfcm.evaluation.masks.labelme import read_labelme

                return read_labelme(read_json(self.path), instances)
            return _READERS.get(self.path.suffix.lower(), read_image)(self.path)


def is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def in_memory(mask: Any, name: str) -> MaskSource:
    """The source of a result, a PIL image or an array. The labels are copied."""
    try:
        if isinstance(mask, getattr(sys.modules.get("PIL.Image"), "Image", ())):
            stored = from_pil_image(mask)
        elif isinstance(mask, Segmented):
            stored = from_array(mask.labels, "result", ours=True)
        else:
            stored = from_array(mask)
    except (ValueError, TypeError, OSError, RuntimeError) as error:
        raise AcsfcmError(f"{name}: {error}") from error
    return MaskSource(name, stored=stored)
