"""The boundary classifier: the probability that a border between two regions is one that people would draw.

Merging by such a classifier follows Nunez-Iglesias et al., "Machine learning of hierarchical clustering to
segment 2D and 3D images", 2013. `training/classifiers.py` fits the weights.
"""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Annotated, NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from acsfcm.core.jit import F32x1, F32x2, F32x3, I64x2, kernel
from acsfcm.methods.regions.adjacency import Borders, RegionGraph, Regions, Table, as_table
from acsfcm.networks.boundaries import WEIGHTS

_ALONG = ("length", "strength", "strength_squared", "strength_root", "step", "upright")
_OF_EACH_SIDE = (  # the smaller region, then the larger
    *("area", "share_of_perimeter", "raggedness", "perimeter_strength"),
    *("lightness_variance", "chroma_variance", "probability", "grain", "share_on_frame"),
)
_BETWEEN = ("lightness_gap", "chroma_gap", "x_gap", "y_gap", "histogram_gap")
_FEATURES = np.dtype(
    [(name, "f4") for name in _ALONG]
    + [(name, "f4", 2) for name in _OF_EACH_SIDE]
    + [(name, "f4") for name in _BETWEEN]
)
_Features = Annotated[NDArray[np.void], numba.from_dtype(_FEATURES)[::1]]
_LEADING_COMPONENTS = 16  # of the context, whose principal components are in rising order
_f32 = np.float32


@kernel
def _describe(
    regions: Regions, ends: I64x2, borders: Borders, lengths: F32x1, strengths: F32x1, features: _Features
) -> None:
    """`lengths` and `strengths` gather each region's borders. Small constants keep logarithms in bounds."""
    for index in range(len(ends)):
        for side in range(2):
            lengths[ends[index, side]] += borders[index]["length"]
            strengths[ends[index, side]] += borders[index]["strength"]
    for index in range(len(ends)):
        small, large = ends[index, 0], ends[index, 1]
        if regions[small]["area"] > regions[large]["area"]:
            small, large = large, small
        border, out = borders[index], features[index]
        length = border["length"]
        out["length"] = length
        out["strength"] = border["strength"] / length
        out["strength_squared"] = border["strength_squared"] / length
        out["strength_root"] = border["strength_root"] / length
        out["step"] = border["step"] / length + _f32(0.3)
        out["upright"] = border["upright"] / length + _f32(0.3)
        for side in range(2):
            node = large if side else small
            region = regions[node]
            per_area, perimeter = _f32(1) / region["area"], lengths[node] + region["frame"]
            lab = region["lab"]
            light, a, b = lab[0] * per_area, lab[1] * per_area, lab[2] * per_area
            out["area"][side] = region["area"]
            out["share_of_perimeter"][side] = length / perimeter
            out["raggedness"][side] = perimeter * perimeter * per_area
            out["perimeter_strength"][side] = strengths[node] / lengths[node]
            out["lightness_variance"][side] = max(region["lightness_squared"] * per_area - light**2, 0) + 0.3
            out["chroma_variance"][side] = max(region["chroma_squared"] * per_area - a * a - b * b, 0) + 0.3
            out["probability"][side] = region["probability"] * per_area
            out["grain"][side] = region["grain"] * per_area + _f32(0.1)
            out["share_on_frame"][side] = region["frame"] / perimeter + _f32(0.05)
        one, other = regions[small], regions[large]
        per_one, per_other = _f32(1) / one["area"], _f32(1) / other["area"]
        light = one["lab"][0] * per_one - other["lab"][0] * per_other
        a = one["lab"][1] * per_one - other["lab"][1] * per_other
        b = one["lab"][2] * per_one - other["lab"][2] * per_other
        out["lightness_gap"] = abs(light) + _f32(0.3)
        out["chroma_gap"] = a * a + b * b + _f32(0.1)
        out["x_gap"] = abs(one["position"][0] * per_one - other["position"][0] * per_other) + _f32(0.02)
        out["y_gap"] = abs(one["position"][1] * per_one - other["position"][1] * per_other) + _f32(0.02)
        chi_squared, first, second = _f32(0.02), one["histogram"], other["histogram"]
        for i in range(len(first)):
            p, q = first[i] * per_one, second[i] * per_other
            chi_squared += (p - q) * (p - q) / (p + q + _f32(1e-6))
        out["histogram_gap"] = chi_squared


@kernel
def _compare(regions: Regions, attributes: F32x2, ends: I64x2, spans: I64x2, out: F32x3) -> None:
    """For each border and attribute: the squared distance between the sides, and their squared lengths."""
    for index in range(len(ends)):
        one, other = ends[index, 0], ends[index, 1]
        per_one, per_other = _f32(1) / regions[one]["area"], _f32(1) / regions[other]["area"]
        for attribute in range(len(spans)):
            start, stop = spans[attribute, 0], spans[attribute, 1]
            first, second = attributes[one, start:stop], attributes[other, start:stop]
            apart = both = _f32(0.003)
            for i in range(len(first)):
                p, q = first[i] * per_one, second[i] * per_other
                apart += (p - q) * (p - q)
                both += p * p + q * q
            out[index, attribute, 0], out[index, attribute, 1] = apart, both


def _what_and_where(graph: RegionGraph) -> Table:
    """What the network takes each side to be, and how high it lies: a cloud's edge is not a cat's."""
    leading = graph.means("context")[:, -_LEADING_COMPONENTS:]
    kinds = np.hstack([leading, graph.means("embedding"), graph.means("position")[:, 1:]])
    areas = graph.areas[graph.ends]
    smaller, larger = kinds[np.where(areas[:, :1] <= areas[:, 1:], graph.ends, graph.ends[:, ::-1]).T]
    return np.hstack([smaller, larger, np.abs(smaller - larger)])


def border_features(graph: RegionGraph) -> Table:
    """In logarithms: each border's strength, both sides' size, shape and texture, and how they differ."""
    features = np.empty(len(graph.ends), _FEATURES)
    lengths, strengths = np.zeros((2, len(graph)), np.float32)
    _describe(graph.regions, graph.ends, graph.borders, lengths, strengths, features)
    spans = np.array([(span.start, span.stop) for span in graph.columns.values()], np.int64)
    compared = np.empty((len(graph.ends), len(spans), 2), np.float32)
    _compare(graph.regions, graph.attributes, graph.ends, spans, compared)
    table = np.concatenate([as_table(features), compared.reshape(len(compared), 2 * len(spans))], axis=1)
    return np.log(table + _f32(1e-5), out=table)


def classifier_inputs(graph: RegionGraph) -> Table:
    features = border_features(graph)
    return np.hstack([features, _what_and_where(graph)]) if "context" in graph.columns else features


@kernel
def _mlp(features: F32x2, hidden: F32x2, output: F32x1, units: F32x1, logits: F32x1) -> None:
    """Not a matrix product, whose last bits would depend on the threads that BLAS is given."""
    for border in range(len(features)):
        for unit in range(len(units)):
            units[unit] = hidden[-1, unit]
        for feature in range(features.shape[1]):
            value, row = features[border, feature], hidden[feature]
            for unit in range(len(units)):
                units[unit] += value * row[unit]
        logit = output[-1]
        for unit in range(len(units)):
            logit += max(units[unit], _f32(0)) * output[unit]
        logits[border] = logit


@dataclass(frozen=True)
class BoundaryClassifier:
    """An MLP with one hidden layer. The last row of each array holds the biases."""

    hidden: Table
    output: Table

    def __call__(self, graph: RegionGraph) -> Table:
        """The probability that each border is a true boundary."""
        units, logits = np.empty(self.hidden.shape[1], np.float32), np.empty(len(graph.ends), np.float32)
        _mlp(classifier_inputs(graph), self.hidden, self.output, units, logits)
        return 1 / (1 + np.exp(-np.maximum(logits, -30)))


class Classifiers(NamedTuple):
    early: BoundaryClassifier
    late: BoundaryClassifier
    """Also knows the votes."""


def classifiers_path(deep: bool) -> Path:
    return WEIGHTS / ("deep-classifiers.npz" if deep else "classifiers.npz")


@cache
def fitted_classifiers(deep: bool) -> Classifiers:
    with np.load(classifiers_path(deep)) as arrays:
        stages = [(arrays[f"{stage}.hidden"], arrays[f"{stage}.output"]) for stage in Classifiers._fields]
    return Classifiers(*(BoundaryClassifier(*stage) for stage in stages))
