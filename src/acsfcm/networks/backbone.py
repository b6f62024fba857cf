"""The pretrained vision model behind `--deep`: DINOv2-small (Oquab et al., 2023)."""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
import PIL.Image
from numpy.typing import NDArray

from acsfcm.core.settings import DEFAULT_MODEL
from acsfcm.networks import runtime
from acsfcm.networks.pretrained import DINOV2, Network

PATCHES = 800  # what the model sees, whatever the photo's size
PATCH_SIDE = 14
LAYERS = (6, 9, 12)
BACKBONE = Network("dinov2-small", DINOV2)


class Patches(NamedTuple):
    """(rows, columns, features) grids of unit vectors."""

    surfaces: NDArray[np.float32]
    """From half-way through the model."""
    parts: NDArray[np.float32]
    """From three quarters of the way through the model, where an object's parts still differ."""
    things: NDArray[np.float32]
    """From its last layer."""


def model_name(given: str | os.PathLike[str] | None) -> str:
    """The Hub's name for the model, or the absolute path of a folder."""
    if given is None or (given == DEFAULT_MODEL and not Path(given).is_dir()):
        return DEFAULT_MODEL
    return str(Path(given).expanduser().absolute())


def patch_features(rgb: NDArray[np.uint8], name: str, threads: int | None, count: int = PATCHES) -> Patches:
    """The model's features of a picture, resized to about `count` patches."""
    height, width, _ = rgb.shape
    rows = min(max(round((count * height / width) ** 0.5), 1), count)
    columns = round(count / rows)
    size = columns * PATCH_SIDE, rows * PATCH_SIDE
    seen = np.asarray(PIL.Image.fromarray(rgb).resize(size, PIL.Image.Resampling.BICUBIC))
    layers = runtime.run(
        BACKBONE.session(name, threads), {"rgb": seen.reshape(rows, PATCH_SIDE, columns, -1)}
    )
    # The class token comes before the patches.
    return Patches(*(tokens[0, 1:].reshape(rows, columns, -1) for tokens in layers))
