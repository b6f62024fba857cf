"""Sets of centres as a landscape for the cuckoo search: a nest's fitness is its J."""

import numpy as np
from numpy.typing import NDArray

from acsfcm.engine.fcm import Floats, Sample, fcm_pass, settle
from acsfcm.engine.seeding import move_one_centre

_PASSES, _TOLERANCE = 24, 5e-5


class CentreLandscape:
    def __init__(self, sample: Sample, m: float, brood: int = 1) -> None:
        """An abandoned nest gets the best of a `brood` of rivals."""
        self.sample, self.m, self._brood = sample, m, brood
        self.low: Floats = sample.points.min(axis=1).astype(np.float64)
        self.high: Floats = sample.points.max(axis=1).astype(np.float64)
        self._masses = np.empty(0)

    def score(self, nests: Floats) -> Floats:
        return fcm_pass(self.sample, nests, self.m).objectives

    def settle(self, nests: Floats, bars: Floats | float = np.inf) -> tuple[Floats, Floats]:
        """Enough FCM passes to tell which valley is deeper, or that a nest will not get below its bar."""
        nests, last = settle(self.sample, nests, self.m, _PASSES, _TOLERANCE, bars)
        return nests, last.objectives

    def guides(self, nests: Floats, fitness: Floats, rng: np.random.Generator) -> Floats:
        """Each nest's own FCM update: the centres of two nests do not correspond."""
        _, steps, masses = fcm_pass(self.sample, nests, self.m)
        self._masses = masses[..., 0]
        return nests + steps

    def rebuild(
        self, nests: Floats, fitness: Floats, chance: float, rng: np.random.Generator
    ) -> tuple[NDArray[np.intp], Floats, Floats]:
        abandoned = np.flatnonzero(rng.random(len(nests)) < chance)
        # As abandonment grows rarer, more rivals are bred from the best nest.
        parents = np.where(rng.random(len(abandoned)) > chance / 0.75, fitness.argmin(), abandoned)
        parents = parents.repeat(self._brood)
        moved = move_one_centre(self.sample, nests[parents], self._masses[parents], rng)
        rivals, scores = self.settle(moved, fitness[abandoned].repeat(self._brood))
        best = scores.reshape(-1, self._brood).argmin(axis=1) + self._brood * np.arange(len(abandoned))
        return abandoned, rivals[best], scores[best]
