"""Give a rare but distinct group of points a centre, although J would rather halve a large blur of noise."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from acsfcm.engine.condense import condense
from acsfcm.engine.fcm import Floats, Sample, assign, converge

_DISTINCT = 0.8  # of their variance, that two real clusters explain; halves of one blur explain 0.64 to 0.75
_FAR = 5  # times the gap between two such halves
_FAR_COSTS = 100  # times the mean cost, where there is no centre to give up
_HOLD = 0.02  # the share of the weight that a rare group is given, so that its centre stays with it
_MOST_GROUPS = 4


def _halves(sample: Sample, centres: Floats, labels: NDArray[np.uint16]) -> tuple[int, float] | None:
    """If the two nearest centres merely halve one cluster: one of them, and their squared gap."""
    gaps = np.square(centres[:, None] - centres).sum(axis=2) + np.diag(np.full(len(centres), np.inf))
    one, other = np.unravel_index(gaps.argmin(), gaps.shape)
    if not np.isfinite(gap := float(gaps[one, other])):
        return None
    theirs = (labels == one + 1) | (labels == other + 1)
    along = (centres[other] - centres[one]) @ (sample.points[:, theirs] - centres[one][:, None]) / gap
    is_near = np.abs(along) < _FAR / 2
    along, weights = along[is_near], sample.weights[theirs][is_near]
    within = np.average(np.square(along - (along > 0.5)), weights=weights)
    total = np.average(np.square(along - np.average(along, weights=weights)), weights=weights)
    return (int(other), gap) if within > (1 - _DISTINCT) * total else None


def with_rare_groups(
    sample: Sample, centres: Floats, m: float, least_weight: float, may_add: bool, rng: np.random.Generator
) -> Floats:
    """Centres that also serve far-off groups of at least this weight.

    Such a group takes one of two centres that halve a cluster or, with `may_add`, gets a new one.
    """
    for _ in range(_MOST_GROUPS):
        labels, costs, _ = assign(sample.points, centres, costs=True)
        if may_add:
            kept, far_cost = centres, _FAR_COSTS * float(np.average(costs, weights=sample.weights))
        elif halves := _halves(sample, centres, labels):
            kept, far_cost = np.delete(centres, halves[0], axis=0), _FAR**2 * halves[1]
        else:
            break
        far = np.flatnonzero(costs > far_cost)
        if len(far) < 3:
            break
        middle = np.median(sample.points[:, far], axis=1)
        seed = sample.points[:, far[np.square(sample.points[:, far].T - middle).sum(axis=1).argmin()]]
        group = far[np.square(sample.points[:, far].T - seed).sum(axis=1) < costs[far] / 9]
        if len(group) < 3 or (weight := sample.weights[group].sum()) < least_weight:
            break
        weights = sample.weights.copy()
        weights[group] *= max(_HOLD * weights.sum() / weight, 1)
        sample = replace(sample, weights=weights)
        centres = converge(condense(sample, 8192, rng), np.vstack([kept, seed])[None], m, 1e-7).nests[0]
    return centres
