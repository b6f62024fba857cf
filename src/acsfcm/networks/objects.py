"""The counting network: a small U-Net that outlines objects, and tells how wide they are.

`training/objects.py` defines and fits it. It sees a picture resampled so that objects are about `WIDTH`
pixels wide.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from acsfcm.networks import runtime

Field = NDArray[np.float32]

WEIGHTS = Path(__file__).with_name("weights") / "objects.onnx"
WIDTH = 16
STRIDE, CELL = 16, 8  # the sides of its input are multiples of the first
_MEASURED_PIXELS = 1 << 14
_WIDEST_RANGE = 50  # between the peak and the spread, which is 0 in a sparse picture without noise
_HUES = np.array([(2.1, -2.1, 0), (-1.2, -1.2, 2.4)])  # magnified, since hues vary less than brightness


def projection(direction: NDArray[np.floating], is_color: bool) -> Field:
    """(planes, bands): to the signal, which rises along `direction`, and to a colour picture's two hues."""
    signal = direction / (np.linalg.norm(direction) or 1)
    return np.array([signal, *(np.copysign(1, signal.sum()) * _HUES if is_color else ())], np.float32)


def spaced_out(values: Field) -> Field:
    """Evenly spaced ones along the last axis, enough for a statistic."""
    return values[..., :: values.shape[-1] // _MEASURED_PIXELS | 1]


def peak_of(signal: Field) -> float:
    """How far the strongest objects stand out. Extreme values, as of a scale bar, are left out."""
    some = spaced_out(signal)
    deviations, is_extreme = np.abs(some - np.median(some)), (some == some.min()) | (some == some.max())
    return float(np.quantile(deviations * ~is_extreme, 0.999) or np.ptp(signal) or 1)


class Exposure(NamedTuple):
    """The levels of a whole picture, by which any part of it is normalised."""

    medians: Field
    spread: float
    """Of most of the signal: the noise, where objects are few."""
    peak: float

    @classmethod
    def measured(cls, values: Field, peak: float) -> "Exposure":
        """From the (planes, pixels) of a `projection`, at the scale that the network sees."""
        medians = np.median(some := spaced_out(values), axis=1)
        spread = float(np.quantile(np.abs(some[0] - medians[0]), 0.9))
        return cls(medians, max(spread, peak / _WIDEST_RANGE), max(peak, spread))

    def inputs(self, planes: Field, guide: Field | float) -> Field:
        """`guide` is 1 in a class that the objects keep to and -1 outside it, or 0 where there is none."""
        inputs = np.zeros((5, *planes.shape[1:]), np.float32)
        for plane, median, out in zip(planes, self.medians, inputs, strict=False):
            np.subtract(plane, median, out=out)
        np.clip(inputs[0] * (2 / self.peak), -4, 4, out=inputs[3])
        inputs[:3] /= self.spread
        np.arcsinh(inputs[:3], out=inputs[:3])
        inputs[4] = guide
        return inputs


class Prediction(NamedTuple):
    foreground: Field
    """The log-odds that a pixel is in an object."""
    depth: Field
    """From 0 on an object's outline to 1 along its middle."""
    is_long: Field
    """The log-odds that its object is one that stays whole however it narrows, such as a crack."""
    presence: Field
    """For each square of `CELL` pixels, the probability that it holds an object whose width can be told."""
    octaves: Field
    """For each square, the binary logarithm of that width over `WIDTH`."""


def predict(inputs: Field, threads: int | None) -> Prediction:
    """For a batch of (pictures, 5, rows, columns)."""
    return Prediction(*runtime.run(runtime.shipped(WEIGHTS, threads), {"inputs": inputs}))
