"""Weighted fuzzy c-means: passes, convergence and assignment."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from acsfcm.engine import kernels
from acsfcm.threads import map_threads, spans

Floats = NDArray[np.float64]

_CHUNK = 1 << 16  # points a thread takes; fixed, so that sums do not depend on the thread count
_WORTH_THREADS = 1 << 23  # points × centres × features
_MAX_CYCLES = 500


@dataclass(frozen=True)
class Sample:
    """Weighted points, feature-major. They are float32, so centre and scale wide-ranging data first."""

    points: NDArray[np.float32]
    weights: NDArray[np.float32]

    @classmethod
    def of(cls, points: ArrayLike, weights: ArrayLike | None = None) -> "Sample":
        """From (features, count) values of any layout."""
        points = np.require(points, np.float32, ("C", "W"))
        weights = np.ones(points.shape[1], np.float32) if weights is None else weights
        return cls(points, np.require(weights, np.float32, ("C", "W")))

    def __len__(self) -> int:
        return len(self.weights)

    def moments(self) -> tuple[Floats, Floats]:
        """Each feature's weighted mean and variance."""
        shares = self.weights / self.weights.sum(dtype=np.float64)
        mean = (self.points * shares).sum(axis=1)
        return mean, (np.square(self.points - mean[:, None]) * shares).sum(axis=1)


class Pass(NamedTuple):
    """What one pass learns about each of several sets of centres."""

    objectives: Floats
    steps: Floats
    """Centres plus these are the next centres of plain FCM."""
    masses: Floats


def _scratch(k: int) -> NDArray[np.float32]:
    return np.empty((2 * k + kernels.SPARE_ROWS, kernels.BLOCK), np.float32)


def fcm_pass(sample: Sample, nests: Floats, m: float, threads: int | None = 1) -> Pass:
    """J, with the best memberships put in, and the FCM update, for (sets, k, features) centres."""
    count, k, features = nests.shape
    rounded = nests.astype(np.float32, order="C")

    def over(span: slice) -> tuple[Floats, Floats]:
        sums, objectives = np.zeros((count, k, features + 1)), np.zeros(count)
        kernels.accumulate(
            sample.points, sample.weights, span.start, span.stop, rounded, m, _scratch(k), sums, objectives
        )
        return sums, objectives

    if len(sample) <= _CHUNK:
        sums, objectives = over(slice(0, len(sample)))
    else:
        parts = map_threads(
            over, spans(len(sample), _CHUNK), threads if len(sample) * nests.size > _WORTH_THREADS else 1
        )
        sums, objectives = (np.sum(part, axis=0) for part in zip(*parts, strict=True))
    masses = sums[..., -1:] + 1e-300  # a centre that nothing pulls stays where it is
    return Pass(objectives, sums[..., :-1] / masses, masses)


def converge(
    sample: Sample, nests: Floats, m: float, tolerance: float = 1e-10, threads: int | None = 1
) -> tuple[Floats, Floats]:
    """Run FCM from each set of centres until a step would lower J by less than `tolerance` of it.

    Pairs of steps are extrapolated (SQUAREM: Varadhan and Roland, 2008), and a leap that does not
    pay gives way to the plain steps. Returns the centres and their J.
    """
    here = fcm_pass(sample, nests, m, threads)
    for _ in range(_MAX_CYCLES):
        gains = (here.masses * here.steps**2).sum(axis=(1, 2))
        if (gains <= tolerance * here.objectives).all():
            break
        ahead = fcm_pass(sample, nests + here.steps, m, threads)
        bend = ahead.steps - here.steps
        reach = np.sqrt(gains / ((here.masses * bend**2).sum(axis=(1, 2)) + 1e-300)).clip(1, 30)[
            :, None, None
        ]
        leapt = nests + reach * (2 * here.steps + reach * bend)
        there = fcm_pass(sample, leapt, m, threads)
        worse = there.objectives > ahead.objectives * (1 + 1e-6)
        if worse.any():
            leapt[worse] = (nests + here.steps + ahead.steps)[worse]
            there = fcm_pass(sample, leapt, m, threads)
        is_stuck = np.array_equal(leapt.astype(np.float32), nests.astype(np.float32))
        nests, here = leapt, there
        if is_stuck:
            break
    # Leaps go astray along features too small to show in J; a plain step puts those right.
    return nests + here.steps, here.objectives


class Assignment(NamedTuple):
    labels: NDArray[np.uint16]
    """The nearest centre, counted from 1."""
    costs: NDArray[np.float32]
    """The squared distance to it, if asked for."""
    memberships: NDArray[np.float32]
    """(k, count) for "all", (1, count) for "largest", (0, count) for "none"."""


def assign(
    points: NDArray[np.float32],
    centres: Floats,
    m: float = 2.0,
    memberships: Literal["none", "largest", "all"] = "none",
    costs: bool = False,
) -> Assignment:
    """Label (features, count) points. A point's result does not depend on which others come with it."""
    count = points.shape[1]
    rows = {"none": 0, "largest": 1, "all": len(centres)}[memberships]
    found = Assignment(
        np.empty(count, np.uint16), np.empty(count * costs, np.float32), np.empty((rows, count), np.float32)
    )
    kernels.assign(points, centres.astype(np.float32, order="C"), m, _scratch(len(centres)), *found)
    return found
