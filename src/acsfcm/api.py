"""`acsfcm.segment`, and the result that it returns."""

import io
import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, overload

import numpy as np
import PIL.Image

from acsfcm.errors import UsageError
from acsfcm.export.overlay import overlay_of
from acsfcm.export.summary import summary_of
from acsfcm.image import Image
from acsfcm.io.formats.arrays import ChannelAxis
from acsfcm.jobs import saving
from acsfcm.jobs.single import read_image
from acsfcm.methods.pipeline import segment_source
from acsfcm.methods.result import Segmentation
from acsfcm.settings import DEFAULT_OUTPUTS, OPTIONS, Settings, checked_outputs

if TYPE_CHECKING:
    from acsfcm.lazy import LazyResult

_NOTEBOOK_SIDE = 1024


class Result(Segmentation):
    """A segmented image: `labels`, `centers`, `memberships()`, `summary()`, `overlay()` and `save()`."""

    def summary(self) -> dict[str, Any]:
        """What `photo_summary.json` holds."""
        return summary_of(self)

    def overlay(self) -> PIL.Image.Image:
        return overlay_of(self).convert("RGB")

    def save(
        self,
        folder: str | os.PathLike[str] = "outputs",
        save: str | Sequence[str] = DEFAULT_OUTPUTS,
        *,
        name: str | None = None,
        overwrite: bool = False,
    ) -> list[Path]:
        """Write the outputs that `save` lists, as `--save` does, and return their paths.

        Their names start with `name`: by default the file's stem, or "image" for an array.
        """
        stem = name or (self.source.path.stem if self.source.path else "image")
        if Path(stem).name != stem:
            raise UsageError(f"name must be a plain file name, not {stem!r}; give the folder first.")
        manifest = saving.manifest_for(self.source, Path(folder), stem, overwrite)
        stamp = saving.content_digest([self.centers.copy(), *(page.labels for page in self.pages)])
        return saving.save_outputs(self, manifest, stem, checked_outputs(save), stamp)

    def __repr__(self) -> str:
        height, width = self.pages[0].picture.shape
        return f"<Result: {self.count} {self.findings.kind}, {width}×{height}>"

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        overlay_of(self, _NOTEBOOK_SIDE).convert("RGB").save(buffer, "PNG", compress_level=1)
        return buffer.getvalue()


def _detached(source: Image, image: Any) -> Image:
    """Memberships and outputs are computed later, when the caller may have reused the array."""
    is_shared = isinstance(image, np.ndarray) and np.may_share_memory(source.pixels, image)
    return replace(source, pixels=source.pixels.copy()) if is_shared else source


class _DaskArray(Protocol):
    def map_overlap(self, *args: Any, **kwargs: Any) -> Any: ...


@overload
def segment(image: _DaskArray, *, channel_axis: ChannelAxis = ..., **options: Any) -> "LazyResult": ...
@overload
def segment(image: Any, *, channel_axis: ChannelAxis = ..., **options: Any) -> Result: ...
def segment(image: Any, *, channel_axis: ChannelAxis = "auto", **options: Any) -> "Result | LazyResult":
    """Cut an image into regions, or group its pixels into classes.

    Parameters
    ----------
    image : path, PIL image, NumPy array or Dask array
        A Dask array gives classes, with `labels` and `memberships()` as Dask arrays.
    channel_axis : int, None or "auto"
        An array's axis of bands; None if it has none. By default the last of three or more.
    **options
        The command line's options, as keywords: `classes` or `regions` (a number or "auto"), `detail`,
        `color`, `spatial`, `smooth`, `texture`, `distance`, `deep`, `deep_model`, `mask`, `model`,
        `search`, `m`, `nests`, `iterations`, `sample_size`, `seed`, `threads` and `max_megapixels`.

    Raises
    ------
    AcsfcmError
        For any input or option that cannot be used.

    Examples
    --------
    >>> result = acsfcm.segment("photo.jpg", classes=5)
    >>> result.save("outputs")
    """
    if unknown := sorted(options.keys() - OPTIONS.keys()):
        raise UsageError(f"There is no option {unknown[0]!r}. The options are {', '.join(OPTIONS)}.")
    settings = Settings(**options, channel_axis="none" if channel_axis is None else channel_axis)
    if isinstance(image, getattr(sys.modules.get("dask.array"), "Array", ())):
        from acsfcm.lazy import segment_lazily

        return segment_lazily(image, settings, channel_axis)
    found = segment_source(_detached(read_image(image, settings, channel_axis), image), settings)
    return Result(found.source, found.pages, found.findings, found.levels)
