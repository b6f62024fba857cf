"""The result that Python users get."""

import io
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import PIL.Image

from acsfcm.export.outputs import select_outputs
from acsfcm.export.overlay import overlay_of
from acsfcm.export.summary import summary_of
from acsfcm.jobs.saving import save_result
from acsfcm.methods.result import Segmentation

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
        save: str | Sequence[str] | None = None,
        *,
        name: str | None = None,
        overwrite: bool = False,
        background: str | tuple[int, int, int] | None = None,
        crop: bool = False,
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
        background : str or (red, green, blue), optional
            A colour to fill behind the cut-out.
        crop : bool
            Trim the cut-out to the subject.
        """
        outputs = select_outputs(save, self.findings.settings, background, crop)
        return save_result(self, Path(folder), outputs, name, overwrite)

    def __repr__(self) -> str:
        height, width = self.pages[0].picture.shape
        return f"<Result: {self.count} {self.findings.kind}, {width}×{height}>"

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        overlay_of(self, _NOTEBOOK_SIDE).convert("RGB").save(buffer, "PNG", compress_level=1)
        return buffer.getvalue()
