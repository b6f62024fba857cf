"""Match an image's brightness to an example's, for data such as MRI whose values have no fixed scale.

The gain is the one under which the image's values are most likely in the example's histogram. Unlike a
ratio of medians it hardly depends on how much of each class there is, so an empty field stays empty.
"""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acsfcm.core.image import Frame, Image
from acsfcm.features.colour import lightness

QUANTILES = 128
_BANDWIDTH = 0.04  # in natural logarithms, as are the next two
_SHIFTS = np.linspace(-4, 4, 2001)  # from the gain that matches the medians
_CLEAR_SHIFT = 0.2
_POWERS = np.geomspace(0.5, 2, 29)
_LEAST_DENSITY = 1e-3  # so that a few values unlike any in the example do not decide

Profile = tuple[float, ...]
"""Quantiles of the logarithm of an image's positive values. Empty if it has none."""


def brightness_profile(values: NDArray[Any], is_color: bool) -> Profile:
    """From (count, bands) values."""
    light = lightness(values.T.astype(float), is_color)
    if not len(light := light[light > 0]):
        return ()
    # Dark noise may fill most of a scan, and says little of its signal.
    shares = (np.arange(QUANTILES) + 0.5) / QUANTILES
    quantiles = np.quantile(np.log(light), shares, weights=np.sqrt(light), method="inverted_cdf")
    return tuple(quantiles.round(4).tolist())


def is_shifted(profile: Profile, example: Profile, gain: float = 1.0) -> bool:
    """Whether an image, at this gain, is brighter or darker throughout, as no mix of classes would be."""
    shifts = np.subtract(profile, example)[4:-4] + np.log(gain) if profile and example else np.zeros(1)
    return bool(shifts.min() > _CLEAR_SHIFT or shifts.max() < -_CLEAR_SHIFT)


@dataclass(frozen=True)
class Curve:
    """From a value to `gain * value ** power`."""

    gain: float = 1.0
    power: float = 1.0

    def __call__(self, image: Image, frame: Frame, threads: int | None) -> Image:
        values = image.pixels.astype(np.float32)
        if self.power != 1:
            np.power(values, self.power, out=values, where=values > 0)
        return replace(image, pixels=np.multiply(values, self.gain, out=values), white=None)


@lru_cache(maxsize=256)  # the editor asks again after each stroke
def matching_curve(profile: Profile, example: Profile, bend: bool = False) -> Curve:
    """With `bend` the contrast is matched too, which is safe only where an image shows every class."""
    if not (profile and example):
        return Curve()
    grid = np.linspace(min(example) - 1, max(example) + 1, 2048)
    density = np.exp(-0.5 * np.square((grid[:, None] - example) / _BANDWIDTH)).mean(axis=1)
    fits = []
    for power in _POWERS if bend else [1.0]:
        shifts = np.median(example) - power * np.median(profile) + _SHIFTS
        logs = np.interp(
            shifts[:, None] + np.multiply(power, profile), grid, np.log(density + _LEAST_DENSITY)
        )
        likelihoods = logs.mean(axis=1) + np.log(power)
        fits.append((likelihoods.max(), float(np.exp(shifts[likelihoods.argmax()])), float(power)))
    return Curve(*max(fits)[1:])
