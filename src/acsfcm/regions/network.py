"""A small convolutional network that says where people would draw a boundary.

It is a U-Net of 3×3 layers, fitted by `benchmarks/fitting/edges.py`. Planes carry a border of
zeros and are convolved flat, so that the inner loop is one long vector.
"""

from functools import cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from acsfcm.jit import F32x1, F32x2, F32x3, inline, kernel
from acsfcm.regions.canvas import Canvas, resized, working_scale
from acsfcm.threads import map_threads, spans

Planes = NDArray[np.float32]

_LEVELS = 5
_BLOCK = 256
_SPAN = 20 * _BLOCK  # what a thread takes
_MOST_ENLARGED = 4
_INSIDE = np.s_[:, 1:-1, 1:-1]


class Edges(NamedTuple):
    chance: Planes
    """Of a boundary, for each pixel of the canvas."""
    looks: Planes
    """(features, rows, columns), on a coarser grid: alike within what a person takes as one region."""


@cache
def load_weights(name: str) -> dict[str, NDArray[np.float32]]:
    with (files("acsfcm.regions") / "weights" / f"{name}.npz").open("rb") as file, np.load(file) as arrays:
        return {key: np.ascontiguousarray(arrays[key], np.float32) for key in arrays}


@inline
def _taps(filters: F32x3, out: int, source: int) -> tuple[np.float32, ...]:
    w = filters[out, source]
    return w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7], w[8]


@inline
def _dot(total: np.float32, w: tuple[np.float32, ...], x: tuple[np.float32, ...]) -> np.float32:
    return (
        total
        + w[0] * x[0]
        + w[1] * x[1]
        + w[2] * x[2]
        + w[3] * x[3]
        + w[4] * x[4]
        + w[5] * x[5]
        + w[6] * x[6]
        + w[7] * x[7]
        + w[8] * x[8]
    )


@kernel
def _convolve(
    planes: F32x2,
    width: int,
    filters: F32x3,
    bias: F32x1,
    floor: float,
    first: int,
    stop: int,
    sums: F32x1,
    out: F32x2,
) -> None:
    """Four outputs at a time share each load. `first` and `stop` count from the first pixel inside the border."""
    for start in range(first, stop, _BLOCK):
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
                    x = (
                        up[i],
                        up[i + 1],
                        up[i + 2],
                        row[i],
                        row[i + 1],
                        row[i + 2],
                        down[i],
                        down[i + 1],
                        down[i + 2],
                    )
                    sums[i] = _dot(sums[i], a, x)
                    sums[i + _BLOCK] = _dot(sums[i + _BLOCK], b, x)
                    sums[i + 2 * _BLOCK] = _dot(sums[i + 2 * _BLOCK], c, x)
                    sums[i + 3 * _BLOCK] = _dot(sums[i + 3 * _BLOCK], d, x)
            for lane in range(4):
                done, target = sums[lane * _BLOCK :], out[group + lane, start + width + 1 :]
                for i in range(size):
                    target[i] = max(done[i], np.float32(floor))


def _layer(name: str, planes: Planes, threads: int | None, rectify: bool = False) -> Planes:
    weights = load_weights("edges")
    filters, bias = weights[f"{name}.filters"], weights[f"{name}.bias"]
    _, height, width = planes.shape
    out = np.empty((len(bias), height, width), np.float32)
    arguments = (
        planes.reshape(len(planes), -1),
        width,
        filters.reshape(len(bias), -1, 9),
        bias,
        0.0 if rectify else -np.inf,
    )

    def work(span: slice) -> None:
        _convolve(
            *arguments, span.start, span.stop, np.empty(4 * _BLOCK, np.float32), out.reshape(len(out), -1)
        )

    map_threads(work, spans((height - 2) * width - 2, _SPAN), threads)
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


def run_network(lab: Planes, threads: int | None = 1) -> tuple[Planes, Planes]:
    """Boundary logits and looks for normalised Lab planes, whose sides are multiples of 32."""
    _, height, width = lab.shape
    planes = np.zeros((12, height // 2 + 2, width // 2 + 2), np.float32)
    for index, quarter in enumerate(_quarters(lab)):
        planes[_INSIDE][index::4] = quarter
    kept: list[Planes] = []
    for level in range(_LEVELS):
        if level:
            planes = _pooled(kept[-1])
            np.maximum(planes, 0, out=planes)
        kept.append(_layer(f"keep{level}", _layer(f"down{level}", planes, threads, rectify=True), threads))
    planes = np.maximum(kept.pop(), 0)
    for level in range(_LEVELS - 1, 0, -1):
        if level == 1:
            looks = _layer("looks", planes, threads)[_INSIDE]
        coarse, planes = _layer(f"up{level}", planes, threads)[_INSIDE], kept.pop()
        for quarter in _quarters(planes[_INSIDE]):
            quarter += coarse
        np.maximum(planes, 0, out=planes)
    logits = np.empty((height, width), np.float32)
    for quarter, part in zip(_quarters(logits), _layer("edges", planes, threads)[_INSIDE], strict=True):
        quarter[...] = part
    return logits, looks


def find_edges(canvas: Canvas, threads: int | None) -> Edges:
    scale = max(working_scale(*canvas.shape), 1 / _MOST_ENLARGED)
    rows, columns = (32 * max(round(side / scale / 32), 1) for side in canvas.shape)
    lab = np.stack([resized(plane, (rows, columns)) for plane in canvas.lab])
    usual = lab[:, ::4, ::4].reshape(3, -1) if canvas.valid.all() else canvas.lab[:, canvas.valid]
    lab -= usual.mean(axis=1)[:, None, None]
    lab *= 2 / (np.sqrt(usual.var(axis=1).sum()) + 3)
    logits, looks = run_network(lab, threads)
    return Edges(resized(1 / (1 + np.exp(-logits.clip(-30, 30))), canvas.shape), looks)
