"""The boundary map: where people would draw a line, according to a small convolutional network.

`training/network.py` defines the network, and exports the graphs that are run here.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import PIL.Image
from numpy.typing import NDArray

from acsfcm.features.working_image import WorkingImage, working_scale
from acsfcm.networks import runtime
from acsfcm.networks.backbone import Patches

Planes = NDArray[np.float32]

WEIGHTS = Path(__file__).with_name("weights")
_COARSEST_STEP = 32
_MOST_ENLARGED = 4


class BoundaryMap(NamedTuple):
    probability: Planes
    """Of a boundary, for each pixel of the working image."""
    embedding: Planes
    """(rows, columns, features), on a coarser grid: alike within what a person takes as one region."""
    context: Planes | None = None
    """A like grid, of the default network's guess at the pretrained model's features."""


def network_path(deep: bool) -> Path:
    return WEIGHTS / ("deep-boundaries.onnx" if deep else "boundaries.onnx")


def network_shape(shape: tuple[int, int]) -> tuple[int, int]:
    """The size at which the network sees a working image."""
    scale = max(working_scale(*shape), 1 / _MOST_ENLARGED)
    rows, columns = (_COARSEST_STEP * max(round(side / scale / _COARSEST_STEP), 1) for side in shape)
    return rows, columns


def _resized(pixels: NDArray[np.generic], shape: tuple[int, int]) -> NDArray[np.generic]:
    """Bilinear, except that a change of a row or two only drops or repeats them, which does not blur."""
    if max(abs(pixels.shape[0] - shape[0]), abs(pixels.shape[1] - shape[1])) > 2:
        return np.array(PIL.Image.fromarray(pixels).resize(shape[::-1], PIL.Image.Resampling.BILINEAR))
    kept = pixels[: shape[0], : shape[1]]
    missing = [(0, shape[0] - kept.shape[0]), (0, shape[1] - kept.shape[1]), (0, 0)]
    return np.pad(kept, missing[: kept.ndim], "edge")


def network_inputs(working: WorkingImage, patches: Patches | None) -> dict[str, NDArray[np.generic]]:
    shape = network_shape(working.shape)
    lab = np.stack([_resized(plane, shape) for plane in working.lab])
    usual = lab[:, ::4, ::4].reshape(3, -1) if working.valid.all() else working.lab[:, working.valid]
    lab -= usual.mean(axis=1)[:, None, None]
    lab *= 2 / (np.sqrt(usual.var(axis=1).sum()) + 3)
    if patches:
        return {"lab": lab[None], "patches": np.concatenate(patches, axis=2)[None]}
    return {"lab": lab[None], "rgb": _resized(working.rgb, shape)[None]}


def find_boundaries(working: WorkingImage, patches: Patches | None, threads: int | None) -> BoundaryMap:
    """With the pretrained model's `patches`, the network that takes hints from them is used."""
    session = runtime.shipped(network_path(deep=patches is not None), threads)
    probability, *grids = (output[0] for output in session.run(None, network_inputs(working, patches)))
    # The runtime's sigmoid is an approximation, which can stray a hair below 0.
    probability = _resized(probability, working.shape).clip(0, 1)
    return BoundaryMap(probability, *(np.moveaxis(grid, 0, -1) for grid in grids))
