"""The result that Python users get."""

import io
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import PIL.Image

from acsfcm.errors import UsageError
from acsfcm.export.overlay import overlay_of
from acsfcm.export.summary import summary_of
from acsfcm.jobs import saving
from acsfcm.methods.result import Segmentation
from acsfcm.settings import DEFAULT_OUTPUTS, checked_outputs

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
