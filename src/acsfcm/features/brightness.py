"""Match an image's brightness to an example's, for data such as MRI whose values have no fixed scale.

The gain is the one under which the image's values are most likely in the example's histogram. Unlike a
ratio of medians it hardly depends on how much of each class there is, so an empty field stays empty.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from acsfcm.core.image import Frame, Image
from acsfcm.features.colour import lightness
from acsfcm.features.sampling import PixelSample

QUANTILES = 128
# In natural logarithms:
_BANDWIDTH = 0.06
_SHIFTS = np.linspace(-4, 4, 2001)  # from the gain that matches the medians
_LEAST_DENSITY = 1e-3  # so that a few values unlike any in the example do not decide


def brightness_profile(samples: Sequence[PixelSample]) -> tuple[float, ...]:
    """Quantiles of the logarithm of an image's positive values. Empty if it has none."""
    light = np.concatenate(
        [lightness(part.values().T.astype(float), part.image.is_color) for part in samples]
    )
    if not len(light := light[light > 0]):
        return ()
    # Dark noise may fill most of a scan, and says little of its signal.
    shares = (np.arange(QUANTILES) + 0.5) / QUANTILES
    quantiles = np.quantile(np.log(light), shares, weights=np.sqrt(light), method="inverted_cdf")
    return tuple(quantiles.round(4).tolist())


def matching_gain(profile: Sequence[float], example: Sequence[float]) -> float:
    if not (profile and example):
        return 1.0
    grid = np.linspace(min(example) - 1, max(example) + 1, 2048)
    density = np.exp(-0.5 * np.square((grid[:, None] - example) / _BANDWIDTH)).mean(axis=1)
    shifts = np.median(example) - np.median(profile) + _SHIFTS
    likelihoods = np.interp(shifts[:, None] + profile, grid, np.log(density + _LEAST_DENSITY)).sum(axis=1)
    return float(np.exp(shifts[likelihoods.argmax()]))


def amplified(gain: float, image: Image, frame: Frame, threads: int | None) -> Image:
    return replace(image, pixels=np.multiply(image.pixels, gain, dtype=np.float32), white=None)
