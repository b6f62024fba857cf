"""Put centres where the cost is: k-means++ starts, and moving one centre of a nest."""

import numpy as np

from acsfcm.core.jit import F32x1, F32x2, F64x3, kernel
from acsfcm.engine.fcm import Floats, Sample

_CANDIDATES = 2  # points tried for each centre placed; the one that saves the most wins


@kernel
def _place(points: F32x2, weights: F32x1, nests: F64x3, first: int, draws: F64x3, scratch: F32x2) -> None:
    """Replace each nest's centres from `first` on by points drawn in proportion to their cost."""
    features, count = points.shape
    costs, trial = scratch[0], scratch[1]
    for nest in range(len(nests)):
        centres = nests[nest]
        for i in range(count):
            costs[i] = 1e25
        for j in range(len(centres)):
            tries = draws.shape[2] if j >= max(first, 1) else 1
            total, least, winner = np.float32(0), np.float32(np.inf), 0
            for i in range(count):
                total += weights[i] * costs[i]
            # The extra, last turn takes the winner and lowers the costs.
            for attempt in range(tries + 1 if tries > 1 else 1):
                is_final = tries == 1 or attempt == tries
                if j >= first:
                    point = winner
                    if attempt < tries:
                        point, left = 0, draws[nest, j - first, attempt] * total - weights[0] * costs[0]
                        while left > 0 and point < count - 1:
                            point += 1
                            left -= weights[point] * costs[point]
                    for feature in range(features):
                        centres[j, feature] = points[feature, point]
                for i in range(count):
                    trial[i] = 0
                for feature in range(features):
                    x, centre = points[feature], np.float32(centres[j, feature])
                    for i in range(count):
                        trial[i] += (x[i] - centre) * (x[i] - centre)
                if is_final:
                    for i in range(count):
                        costs[i] = abs(min(costs[i], trial[i]))  # abs avoids masked stores
                else:
                    remaining = np.float32(0)
                    for i in range(count):
                        remaining += weights[i] * min(costs[i], trial[i])
                    if remaining < least:
                        least, winner = remaining, point


def _placed(sample: Sample, nests: Floats, first: int, candidates: int, rng: np.random.Generator) -> Floats:
    draws = rng.random((len(nests), nests.shape[1] - first, candidates))
    shares = sample.weights / sample.weights.max()
    _place(sample.points, shares, nests, first, draws, np.empty((2, len(sample)), np.float32))
    return nests


def spread_starts(sample: Sample, k: int, count: int, rng: np.random.Generator) -> Floats:
    """`count` sets of k centres, by greedy k-means++."""
    return _placed(sample, np.zeros((count, k, len(sample.points))), 0, _CANDIDATES, rng)


def random_starts(sample: Sample, k: int, count: int, rng: np.random.Generator) -> Floats:
    """`count` sets of k of the points, drawn by weight and without repeats."""
    order = np.argsort(rng.exponential(size=(count, len(sample))) / sample.weights, axis=1)
    return sample.points.T[order[:, :k]].astype(np.float64)


def move_one_centre(sample: Sample, nests: Floats, masses: Floats, rng: np.random.Generator) -> Floats:
    """In each nest, move a centre of little use to a point that is badly served."""
    squares = np.einsum("nkf,nkf->nk", nests, nests)
    gaps = squares[:, :, None] + squares[:, None] - 2 * nests @ nests.swapaxes(1, 2)
    np.einsum("nkk->nk", gaps)[:] = np.inf
    use = masses * gaps.min(axis=2).clip(0)
    leaving = np.argmin(use * rng.exponential(size=use.shape), axis=1)
    moved = nests.copy()
    moved[np.arange(len(nests)), leaving] = nests[:, -1]
    return _placed(sample, moved, nests.shape[1] - 1, 1, rng)
