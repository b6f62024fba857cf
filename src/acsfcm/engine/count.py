"""Choose the number of classes: as many as the data has peaks, or as many as it takes to explain it."""

from typing import Any

import numpy as np

from acsfcm.engine.condense import condense, is_gridded
from acsfcm.engine.fcm import Floats, Sample, assign, converge
from acsfcm.engine.seeding import spread_starts

_PROBES = 32  # small clusters, among which the peaks are sought
_MOST_PEAKS, _MOST_TO_EXPLAIN = 16, 8
_LEAST_SHARE = 0.002  # of the weight, for a peak to count
_VALLEY = 0.75  # a peak is parted from every higher one by a dip to below this share of its height
_ENOUGH = 0.9  # of the variance that is not noise
_CRISP = 1.2  # an m that keeps centres apart in any number of features


def _cluster(sample: Sample, k: int, starts: int, rng: np.random.Generator) -> tuple[Floats, Floats, float]:
    """Centres, the share of the weight that each owns, and the variance left."""
    nests, objectives, _ = converge(sample, spread_starts(sample, k, starts, rng), _CRISP, 3e-3)
    centres = nests[objectives.argmin()]
    labels, costs, _ = assign(sample.points, centres, costs=True)
    shares = sample.weights / sample.weights.sum(dtype=np.float64)
    return centres, np.bincount(labels, shares, k + 1)[1:].astype(float), float((costs * shares).sum())


def _count_peaks(sample: Sample, noise: float, rng: np.random.Generator) -> int:
    probes, shares, left = _cluster(sample, min(_PROBES, len(sample)), 1, rng)
    probes, shares = probes[shares > 0], shares[shares > 0]
    variance = sample.moments()[1]
    varying = max(int((variance > 1e-4 * variance.max()).sum()), 1)
    width = max(0.25 * left, 0.12 * noise / varying, 1e-5 * variance.sum(), 1e-20)

    def density(places: Floats) -> Floats:
        gaps = np.zeros((len(places), len(sample)), np.float32)
        for place, values in zip(places.T.astype(np.float32), sample.points, strict=True):
            gaps += np.square(place[:, None] - values)
        return (np.exp(np.maximum(gaps * np.float32(-0.5 / width), -60)) * sample.weights).sum(axis=1)

    heights = density(probes)
    order = np.argsort(-heights, kind="stable")
    probes, shares, heights = probes[order], shares[order], heights[order]
    stops = np.linspace(0, 1, 7)[1:-1, None]
    for index in range(len(probes) - 1, 0, -1):
        for higher in np.argsort(np.square(probes[:index] - probes[index]).sum(axis=1))[:3]:
            if (
                density(probes[index] + stops * (probes[higher] - probes[index])).min()
                >= _VALLEY * heights[index]
            ):
                shares[higher] += shares[index]
                shares[index] = 0
                break
    return min(int(np.count_nonzero(shares >= _LEAST_SHARE)), _MOST_PEAKS)


def choose_count(sample: Sample, noise: float, rng: np.random.Generator) -> tuple[int, dict[str, Any]]:
    """The count, and the evidence for it. `noise` is the variance that no number of classes could explain."""
    sample = condense(sample, 4096, rng)
    total = float(sample.moments()[1].sum())
    peaks = _count_peaks(sample, noise, rng) if is_gridded(sample) else None
    count, explained = peaks or 1, {}
    if total - noise > 0.05 * total:
        coarse = condense(sample, 1024, rng)
        lost = total - coarse.moments()[1].sum() if is_gridded(sample) else 0
        for count in range(max(peaks or 0, 2), max(peaks or 0, _MOST_TO_EXPLAIN) + 1):
            left = _cluster(coarse, count, 3, rng)[2] + lost
            explained[str(count)] = round(min((total - left) / (total - noise), 1.0), 4)
            if explained[str(count)] >= _ENOUGH:
                break
    return count, {
        "peaks": peaks,
        "noise_share": round(noise / total, 4) if total else 0.0,
        "explained": explained,
    }
