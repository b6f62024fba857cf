"""Weighted fuzzy c-means (Bezdek, 1981): passes, convergence and assignment."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from acsfcm.core.threads import map_threads
from acsfcm.core.windows import spans
from acsfcm.engine import kernels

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
        return cls(points, np.array(weights, np.float32))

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


class Labelled(NamedTuple):
    """Points whose centre is known, as in semi-supervised FCM (Bensaid et al., 1996), summed by centre.

    Their memberships are fixed, so their sums are all that a pass needs of them.
    """

    masses: Floats
    """(k, 1)."""
    means: Floats
    scatter: float

    @classmethod
    def of(cls, sample: Sample, owners: NDArray[np.integer], k: int) -> "Labelled":
        """`owners` has each point's centre, counted from 0."""
        masses = np.bincount(owners, sample.weights, k).astype(np.float64)[:, None]
        sums = np.stack([np.bincount(owners, sample.weights * values, k) for values in sample.points], axis=1)
        means = sums / np.maximum(masses, 1e-300)
        return cls(
            masses, means, float(np.square(sample.points - means[owners].T).sum(axis=0) @ sample.weights)
        )

    def added_to(self, found: Pass, nests: Floats) -> Pass:
        gaps, masses = self.means - nests, found.masses + self.masses
        objectives = found.objectives + self.scatter + (self.masses * gaps**2).sum(axis=(1, 2))
        return Pass(objectives, (found.masses * found.steps + self.masses * gaps) / masses, masses)


def _scratch(k: int) -> NDArray[np.float32]:
    return np.empty((2 * k + kernels.SPARE_ROWS, kernels.BLOCK), np.float32)


def _descend(
    sample: Sample, span: slice, nests: Floats, m: float, passes: int, tolerance: float, bars: ArrayLike
) -> tuple[Floats, Floats]:
    """Moves `nests` in place. Returns their sums and their J."""
    count, k, features = nests.shape
    sums, objectives = np.empty((count, k, features + 1)), np.full(count, bars, np.float64)
    points = sample.points, sample.weights, span.start, span.stop
    work = _scratch(k), np.empty((k, features), np.float32), np.zeros((k, features))
    kernels.descend(*points, nests, m, passes, tolerance, *work, sums, objectives)
    return sums, objectives


def _pass_of(sums: Floats, objectives: Floats) -> Pass:
    masses = sums[..., -1:] + 1e-300  # a centre that nothing pulls stays where it is
    return Pass(objectives, sums[..., :-1] / masses, masses)


def fcm_pass(sample: Sample, nests: Floats, m: float, threads: int | None = 1) -> Pass:
    """J, with the best memberships put in, and the FCM update, for (sets, k, features) centres."""
    nests = np.array(nests, np.float64, order="C")
    if len(sample) <= _CHUNK:
        return _pass_of(*_descend(sample, slice(0, len(sample)), nests, m, 1, 0.0, np.inf))
    parts = map_threads(
        lambda span: _descend(sample, span, nests, m, 1, 0.0, np.inf),
        spans(len(sample), _CHUNK),
        threads if len(sample) * nests.size > _WORTH_THREADS else 1,
    )
    return _pass_of(*(np.sum(part, axis=0) for part in zip(*parts, strict=True)))


def settle(
    sample: Sample, nests: Floats, m: float, passes: int, tolerance: float, bars: ArrayLike = np.inf
) -> tuple[Floats, Pass]:
    """A quick descent from each set of centres. One that has no hope of a J below its bar is given up."""
    nests = np.array(nests, np.float64, order="C")
    return nests, _pass_of(*_descend(sample, slice(0, len(sample)), nests, m, passes, tolerance, bars))


class Converged(NamedTuple):
    nests: Floats
    objectives: Floats
    passes: int


def converge(
    sample: Sample,
    nests: Floats,
    m: float,
    tolerance: float = 1e-10,
    threads: int | None = 1,
    labelled: Labelled | None = None,
) -> Converged:
    """Run FCM from each set of centres until a step would lower J by less than `tolerance` of it.

    Pairs of steps are extrapolated (SQUAREM: Varadhan and Roland, 2008), and a leap that does not
    pay gives way to the plain steps.
    """

    def one_pass(nests: Floats) -> Pass:
        found = fcm_pass(sample, nests, m, threads)
        return labelled.added_to(found, nests) if labelled else found

    here, passes = one_pass(nests), 1
    for _ in range(_MAX_CYCLES):
        gains = (here.masses * here.steps**2).sum(axis=(1, 2))
        if (gains <= tolerance * here.objectives).all():
            break
        ahead = one_pass(nests + here.steps)
        bend = ahead.steps - here.steps
        leap = np.sqrt(gains / ((here.masses * bend**2).sum(axis=(1, 2)) + 1e-300)).clip(1, 30)[:, None, None]
        leapt = nests + leap * (2 * here.steps + leap * bend)
        there = one_pass(leapt)
        worse = there.objectives > ahead.objectives * (1 + 1e-6)
        if worse.any():
            leapt[worse] = (nests + here.steps + ahead.steps)[worse]
            there = one_pass(leapt)
        is_stuck = np.array_equal(leapt.astype(np.float32), nests.astype(np.float32))
        nests, here, passes = leapt, there, passes + 2 + bool(worse.any())
        if is_stuck:
            break
    # Leaps go astray along features too small to show in J; a plain step puts those right.
    return Converged(nests + here.steps, here.objectives, passes)


class Assignment(NamedTuple):
    labels: NDArray[np.uint16]
    """The nearest centre, counted from 1."""
    costs: NDArray[np.float32]
    """The squared distance to it, if asked for."""
    memberships: NDArray[np.float32]
    """(k, count) for "all", (1, count) for "largest", (0, count) for "none"."""

    @classmethod
    def of(cls, labels: NDArray[np.uint16], memberships: NDArray[np.float32] | None = None) -> "Assignment":
        """Without costs."""
        none = np.empty((0, len(labels)), np.float32)
        return cls(labels, none.ravel(), none if memberships is None else memberships)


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
