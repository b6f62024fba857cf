"""Sets of centres as a landscape for the cuckoo search: a nest's fitness is its J."""

import numpy as np
from numpy.typing import NDArray

from acsfcm.engine.fcm import Floats, Sample, fcm_pass
from acsfcm.engine.seeding import move_one_centre

_OVERSHOOT, _MOMENTUM = 1.5, 0.6


class CentreLandscape:
    def __init__(self, sample: Sample, m: float) -> None:
        self.sample, self.m = sample, m
        self.low: Floats = sample.points.min(axis=1).astype(np.float64)
        self.high: Floats = sample.points.max(axis=1).astype(np.float64)
        self._masses = np.empty(0)

    def score(self, nests: Floats) -> Floats:
        return fcm_pass(self.sample, nests, self.m).objectives

    def settle(self, nests: Floats) -> Floats:
        """A few FCM passes with momentum: enough to tell which valley is deeper."""
        move = fcm_pass(self.sample, nests, self.m).steps
        for _ in range(min(max(nests.shape[1], 5), 16)):
            nests = nests + move
            steps = fcm_pass(self.sample, nests, self.m).steps
            move = _OVERSHOOT * steps + _MOMENTUM * move * ((move * steps).sum(axis=2, keepdims=True) > 0)
        return nests + steps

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
        rivals = self.settle(move_one_centre(self.sample, nests[parents], self._masses[parents], rng))
        return abandoned, rivals, self.score(rivals)
