"""A small convolutional network that says where people would draw a boundary.

It is a U-Net of 3×3 layers, fitted by `benchmarks/fitting/edges.py`. Planes carry a border of
zeros and are convolved flat, so that the inner loop is one long vector.
"""

from functools import cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from acsfcm.features.backbone import Patches
from acsfcm.graph.working_image import WorkingImage, resampled, resized, working_scale
from acsfcm.jit import F32x1, F32x2, F32x3, inline, kernel

Planes = NDArray[np.float32]
Weights = dict[str, Planes]

_LEVELS = 5
_HINTED_LEVELS = (2, 3)  # where a vision model's features come in
_BLOCK = 256
_MOST_ENLARGED = 4
_INSIDE = np.s_[:, 1:-1, 1:-1]


class BoundaryMap(NamedTuple):
    probability: Planes
    """Of a boundary, for each pixel of the working image."""
    embedding: Planes
    """(rows, columns, features), on a coarser grid: alike within what a person takes as one region."""


@cache
def load_weights(name: str) -> Weights:
    with (files("acsfcm.graph") / "weights" / f"{name}.npz").open("rb") as file, np.load(file) as arrays:
        return {key: np.ascontiguousarray(arrays[key], np.float32) for key in arrays}


Three = tuple[np.float32, np.float32, np.float32]
Square = tuple[Three, Three, Three]


@inline
def _three(values: F32x1, first: int) -> Three:
    return values[first], values[first + 1], values[first + 2]


@inline
def _taps(filters: F32x3, out: int, source: int) -> Square:
    taps = filters[out, source]
    return _three(taps, 0), _three(taps, 3), _three(taps, 6)


@inline
def _dot(total: np.float32, taps: Square, values: Square) -> np.float32:
    (a, b, c), (x, y, z) = taps, values
    total = total + a[0] * x[0] + a[1] * x[1] + a[2] * x[2]
    total = total + b[0] * y[0] + b[1] * y[1] + b[2] * y[2]
    return total + c[0] * z[0] + c[1] * z[1] + c[2] * z[2]


@kernel
def _convolve(
    planes: F32x2,
    width: int,
    filters: F32x3,
    bias: F32x1,
    floor: float,
    sums: F32x1,
    out: F32x2,
) -> None:
    """Four outputs at a time share each load."""
    stop = planes.shape[1] - 2 * width - 2
    for start in range(0, stop, _BLOCK):
        size = min(_BLOCK, stop - start)
        for group in range(0, len(filters), 4):
            for lane in range(4):
                for i in range(_BLOCK):
                    sums[lane * _BLOCK + i] = bias[group + lane]
            for source in range(len(planes)):
                a, b = _taps(filters, group, source), _taps(filters, group + 1, source)
                c, d = _taps(filters, group + 2, source), _taps(filters, group + 3, source)
                up, row, down = (
                    planes[source, start:],
                    planes[source, start + width :],
                    planes[source, start + 2 * width :],
                )
                for i in range(size):
                    x = _three(up, i), _three(row, i), _three(down, i)
                    sums[i] = _dot(sums[i], a, x)
                    sums[i + _BLOCK] = _dot(sums[i + _BLOCK], b, x)
                    sums[i + 2 * _BLOCK] = _dot(sums[i + 2 * _BLOCK], c, x)
                    sums[i + 3 * _BLOCK] = _dot(sums[i + 3 * _BLOCK], d, x)
            for lane in range(4):
                done, target = sums[lane * _BLOCK :], out[group + lane, start + width + 1 :]
                for i in range(size):
                    target[i] = max(done[i], np.float32(floor))


def _layer(weights: Weights, name: str, planes: Planes, rectify: bool = False) -> Planes:
    filters, bias = weights[f"{name}.filters"], weights[f"{name}.bias"]
    _, height, width = planes.shape
    out = np.empty((len(bias), height, width), np.float32)
    flat, sums = planes.reshape(len(planes), -1), np.empty(4 * _BLOCK, np.float32)
    floor = 0.0 if rectify else -np.inf
    _convolve(flat, width, filters.reshape(len(bias), -1, 9), bias, floor, sums, out.reshape(len(out), -1))
    out[:, :: height - 1], out[:, :, :: width - 1] = 0, 0
    return out


def _quarters(planes: Planes) -> list[Planes]:
    return [planes[..., down::2, across::2] for down in (0, 1) for across in (0, 1)]


def _pooled(planes: Planes) -> Planes:
    inside = planes[_INSIDE]
    rows = np.maximum(inside[:, ::2], inside[:, 1::2])
    out = np.zeros((len(rows), rows.shape[1] + 2, rows.shape[2] // 2 + 2), np.float32)
    np.maximum(rows[..., ::2], rows[..., 1::2], out=out[_INSIDE])
    return out


def run_network(weights: Weights, lab: Planes, hints: Planes | None = None) -> tuple[Planes, Planes]:
    """Boundary logits and embedding for normalised Lab planes, whose sides are multiples of 32."""
    _, height, width = lab.shape
    planes = np.zeros((12, height // 2 + 2, width // 2 + 2), np.float32)
    for index, quarter in enumerate(_quarters(lab)):
        planes[_INSIDE][index::4] = quarter
    kept: list[Planes] = []
    for level in range(_LEVELS):
        if level:
            planes = _pooled(kept[-1])
            np.maximum(planes, 0, out=planes)
        planes = _layer(weights, f"down{level}", planes, rectify=True)
        if hints is not None and level in _HINTED_LEVELS:
            planes[_INSIDE] += hints
            hints = np.mean(_quarters(hints), axis=0)
        kept.append(_layer(weights, f"keep{level}", planes))
    planes = np.maximum(kept.pop(), 0)
    for level in range(_LEVELS - 1, 0, -1):
        if level == 1:
            embedding = _layer(weights, "looks", planes)[_INSIDE]
        coarse, planes = _layer(weights, f"up{level}", planes)[_INSIDE], kept.pop()
        for quarter in _quarters(planes[_INSIDE]):
            quarter += coarse
        np.maximum(planes, 0, out=planes)
    logits = np.empty((height, width), np.float32)
    for quarter, part in zip(_quarters(logits), _layer(weights, "edges", planes)[_INSIDE], strict=True):
        quarter[...] = part
    return logits, embedding


def find_boundaries(working: WorkingImage, patches: Patches | None = None) -> BoundaryMap:
    scale = max(working_scale(*working.shape), 1 / _MOST_ENLARGED)
    rows, columns = (32 * max(round(side / scale / 32), 1) for side in working.shape)
    lab = np.stack([resized(plane, (rows, columns)) for plane in working.lab])
    usual = lab[:, ::4, ::4].reshape(3, -1) if working.valid.all() else working.lab[:, working.valid]
    lab -= usual.mean(axis=1)[:, None, None]
    lab *= 2 / (np.sqrt(usual.var(axis=1).sum()) + 3)
    weights, hints = load_weights("deep-edges" if patches else "edges"), None
    if patches:
        features = np.concatenate(patches, axis=2)
        projected = np.tensordot(weights["hints"], features, (1, 2))
        hints = np.stack([resampled(plane, (rows // 8, columns // 8)) for plane in projected])
    logits, embedding = run_network(weights, lab, hints)
    return BoundaryMap(
        resized(1 / (1 + np.exp(-logits.clip(-30, 30))), working.shape), np.moveaxis(embedding, 0, -1)
    )
