"""What is known about each border, and the fitted models that judge from it whether it is a true one."""

from collections.abc import Callable

import numpy as np

from acsfcm.graph.graph import Graph, Table
from acsfcm.graph.network import load_weights
from acsfcm.jit import F32x2, I64x2, kernel

Judge = Callable[[Graph], Table]

_PLAIN_CUES = 29
_f32 = np.float32


@kernel
def _border_cues(sums: F32x2, ends: I64x2, borders: F32x2, traits: I64x2, rims: F32x2, cues: F32x2) -> None:
    """Positive cues, a row a border. Column numbers are those named in `graph`."""
    for border in range(len(ends)):
        for side in range(2):
            rims[ends[border, side], 0] += borders[border, 0]
            rims[ends[border, side], 1] += borders[border, 1]
    for border in range(len(ends)):
        small, large = ends[border, 0], ends[border, 1]
        if sums[small, 0] > sums[large, 0]:
            small, large = large, small
        one, other, out, length = sums[small], sums[large], cues[border], borders[border, 0]
        per_one, per_other = _f32(1) / one[0], _f32(1) / other[0]
        out[0] = length
        for column in range(1, 6):
            out[column] = borders[border, column] / length
        for side in range(2):
            piece = large if side else small
            row, share, own = sums[piece], per_other if side else per_one, out[6 + 9 * side :]
            rim = rims[piece, 0] + row[10]
            own[0], own[1], own[2], own[3] = (
                row[0],
                length / rim,
                rim * rim * share,
                rims[piece, 1] / rims[piece, 0],
            )
            own[4] = max(row[4] * share - (row[1] * share) ** 2, 0) + _f32(0.3)
            own[5] = max(row[5] * share - (row[2] * share) ** 2 - (row[3] * share) ** 2, 0) + _f32(0.3)
            own[6], own[7], own[8] = row[8] * share, row[9] * share + _f32(0.1), row[10] / rim + _f32(0.05)
        out[24] = abs(one[1] * per_one - other[1] * per_other) + _f32(0.3)
        out[25] = (
            (one[2] * per_one - other[2] * per_other) ** 2
            + (one[3] * per_one - other[3] * per_other) ** 2
            + _f32(0.1)
        )
        out[26] = abs(one[6] * per_one - other[6] * per_other) + _f32(0.02)
        out[27] = abs(one[7] * per_one - other[7] * per_other) + _f32(0.02)
        unlike, first, second = _f32(0), one[11:], other[11:]
        for i in range(64):
            p, q = first[i] * per_one, second[i] * per_other
            unlike += (p - q) * (p - q) / (p + q + _f32(1e-6))
        out[28] = unlike + _f32(0.02)
        for trait in range(len(traits)):
            first, second = one[traits[trait, 0] : traits[trait, 1]], other[traits[trait, 0] :]
            apart = both = _f32(0)
            for i in range(len(first)):
                p, q = first[i] * per_one, second[i] * per_other
                apart += (p - q) * (p - q)
                both += p * p + q * q
            out[_PLAIN_CUES + 2 * trait] = apart + _f32(0.003)
            out[_PLAIN_CUES + 2 * trait + 1] = both + _f32(0.003)


def border_cues(graph: Graph) -> Table:
    """In logarithms: the border's strength, both sides' size, shape and texture, and how they differ."""
    traits = np.array([(columns.start, columns.stop) for columns in graph.traits.values()], np.int64).reshape(
        -1, 2
    )
    cues = np.empty((len(graph.ends), _PLAIN_CUES + 2 * len(traits)), np.float32)
    _border_cues(graph.sums, graph.ends, graph.borders, traits, np.zeros((len(graph), 2), np.float32), cues)
    cues[:, 4:6] += 0.3
    return np.log(cues + _f32(1e-5), out=cues)


@kernel
def _perceptron(cues: F32x2, hidden: F32x2, output: F32x2, units: F32x2, logits: F32x2) -> None:
    """One hidden layer; the last row of `hidden` and the last entry of `output` are biases."""
    active, last = units[0], output[0]
    for border in range(len(cues)):
        for unit in range(len(active)):
            active[unit] = hidden[-1, unit]
        for cue in range(cues.shape[1]):
            value, row = cues[border, cue], hidden[cue]
            for unit in range(len(active)):
                active[unit] += value * row[unit]
        logit = last[-1]
        for unit in range(len(active)):
            logit += max(active[unit], _f32(0)) * last[unit]
        logits[0, border] = logit


def judge_with(hidden: Table, output: Table) -> Judge:
    def chances(graph: Graph) -> Table:
        logits = np.empty((1, len(graph.ends)), np.float32)
        _perceptron(border_cues(graph), hidden, output, np.empty((1, hidden.shape[1]), np.float32), logits)
        return 1 / (1 + np.exp(-logits[0].clip(-30, 30)))

    return chances


def fitted_judge(name: str) -> Judge:
    """One of the models that `benchmarks/fitting/merging.py` fits."""
    weights = load_weights(name)
    return judge_with(weights["hidden"], weights["output"])
