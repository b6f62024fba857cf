"""The result that Python users get."""

import io
import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import PIL.Image
from numpy.typing import NDArray

from acsfcm.core.output_table import select_outputs
from acsfcm.io.masks.sources import MaskSource
from acsfcm.jobs.saving import save_result
from acsfcm.methods.labelling import Tally
from acsfcm.methods.result import Segmentation
from acsfcm.outputs.overlay import overlay_of
from acsfcm.outputs.summary import summary_of

if TYPE_CHECKING:
    from acsfcm.methods.objects.finder import Objects

_NOTEBOOK_SIDE = 1024


class Result(Segmentation):
    """A segmented image: `labels`, `centers`, `memberships()`, `summary()`, `overlay()` and `save()`."""

    @cached_property
    def _paged(self) -> Segmentation:
        """The same, with a NIfTI volume's arrays in the order of its pages rather than the file's."""
        return Segmentation(self.source, self.pages, self.findings, self.levels)

    @cached_property
    def labels(self) -> NDArray[Any]:
        """1..k, and 0 where left out: (height, width), (pages, height, width), or as in a NIfTI file."""
        return self.source.as_stored(self._paged.labels)

    @cached_property
    def objects(self) -> "Objects | None":
        """The separate objects of the class that `objects=` names: their `count`, `numbers` and `table`."""
        found = self._paged.objects
        return found and replace(found, numbers=self.source.as_stored(found.numbers))

    @cached_property
    def tally(self) -> Tally:
        return self._paged.tally

    @cached_property
    def sizes(self) -> NDArray[np.float64] | None:
        return self._paged.sizes

    def as_mask(self, role: str, instances: bool) -> MaskSource:
        return self._paged.as_mask(role, instances)

    def memberships(self) -> NDArray[np.float32]:
        """The labels' shape plus an axis of k; [..., i] is label i + 1. Left-out pixels have zeros."""
        return self.source.as_stored(self._paged.memberships())

    def summary(self) -> dict[str, Any]:
        """What `photo_summary.json` holds."""
        return summary_of(self._paged)

    def overlay(self) -> PIL.Image.Image:
        return overlay_of(self._paged).convert("RGB")

    def save(
        self,
        folder: str | os.PathLike[str] = "outputs",
        save: str | Sequence[str] | None = None,
        *,
        name: str | None = None,
        overwrite: bool = False,
        background: str | os.PathLike[str] | tuple[int, int, int] | None = None,
        crop: bool = False,
        margin: str | None = None,
        canvas: str | tuple[int, int] | None = None,
        format: str | None = None,
    ) -> list[Path]:
        """Write outputs, as the command line does, and return their paths.

        A warning names any files of an earlier result that remain beside them.

        Parameters
        ----------
        folder : path
            Made if need be.
        save : str or list of str, optional
            As `--save`. By default the mask, overlay and summary, and a subject's cut-out.
        name : str, optional
            What the files' names start with. By default the image file's stem, or "image" for an array.
        overwrite : bool
            Also replace files that acsfcm did not write, or that were changed since.
        background : colour, (red, green, blue), "blur" or path, optional
            What to put behind the cut-out.
        crop : bool
            Trim the cut-out to the subject.
        margin : str, optional
            Space around the trimmed cut-out, such as "5%".
        canvas : (width, height) or str, optional
            A size to fit and centre the subject in.
        format : "png", "jpg" or "webp", optional
            Of the cut-out.
        """
        outputs = select_outputs(
            save,
            self.findings.settings,
            background=background,
            crop=crop,
            margin=margin,
            canvas=canvas,
            format=format,
        )
        return save_result(self._paged, Path(folder), outputs, name, overwrite)

    def __repr__(self) -> str:
        height, width = self.pages[0].picture.shape
        found = "subject" if self.findings.kind == "subject" else f"{self.count} {self.findings.kind}"
        return f"<Result: {found}, {width}×{height}>"

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        overlay_of(self._paged, _NOTEBOOK_SIDE).convert("RGB").save(buffer, "PNG", compress_level=1)
        return buffer.getvalue()
