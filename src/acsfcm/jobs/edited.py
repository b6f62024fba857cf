"""Take a mask that someone has corrected, in any program, as the result."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acsfcm.core.errors import MAX_REGIONS, AcsfcmError
from acsfcm.core.windows import Window
from acsfcm.io.images.tiled import TiledTiff
from acsfcm.io.manifest import OutputManifest
from acsfcm.io.masks.keep import own_labels
from acsfcm.io.masks.stored import Grid, check_same_grid
from acsfcm.methods.corrections import with_labels
from acsfcm.methods.result import Segmentation


@contextmanager
def _measuring(path: Path) -> Iterator[None]:
    try:
        yield
    except AcsfcmError as error:
        reason = str(error).removeprefix(f"{path}: ").rstrip(".")
        raise AcsfcmError(
            f"{path} has been edited and stays as it is, but cannot be measured: {reason}. "
            "Repair it, or move it away to have the image segmented again."
        ) from error


def _checked(labels: NDArray[Any], highest: int) -> NDArray[Any]:
    if labels.min() < 0 or labels.max() > highest:
        raise AcsfcmError(f"its values are not labels from 0 to {highest}")
    return labels


def with_edited_labels(
    result: Segmentation, labels: NDArray[Any], names: dict[int, str] | None = None
) -> Segmentation:
    """Pixels that the image leaves out stay out, whatever was painted over them."""
    valid = result.source.valid
    return with_labels(result, labels if valid is None else np.where(valid, labels, 0), names)


def with_edited_mask(result: Segmentation, path: Path, manifest: OutputManifest) -> Segmentation:
    """Regions keep the names that they were given in the editor."""
    with _measuring(path):
        labels = own_labels(path, Grid.of(result.source))
        # New labels follow on the written ones. Other values come of saving the mask as shades of grey.
        written = max(result.count, manifest.about.get("count", 0))
        _checked(labels, min(written + len(np.unique(labels[labels > written])), MAX_REGIONS))
    given = manifest.about.get("names", {}) if result.findings.kind == "regions" else {}
    return with_edited_labels(result, labels, {int(label): name for label, name in given.items()})


class EditedMask:
    """The edited mask of a streamed image, read in windows. Close it after use."""

    def __init__(self, path: Path, grid: Grid) -> None:
        with _measuring(path), ExitStack() as cleanup:
            self._tiff = cleanup.enter_context(TiledTiff(path))
            check_same_grid(Grid.of_tiff(self._tiff), "it", grid, "the image")
            self.close = cleanup.pop_all().close

    def labels_in(self, window: Window, count: int) -> NDArray[Any]:
        with _measuring(self._tiff.path):
            samples = self._tiff.frame(*window).samples
            if samples.shape[2] > 1 or samples.dtype.kind not in "ui":
                raise AcsfcmError("it no longer has one band of whole numbers")
            return _checked(samples[..., 0], count)
