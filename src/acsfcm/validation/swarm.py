"""Particle swarm optimisation, for the paper's PSOFCM baseline."""

import numpy as np

from acsfcm.engine.cuckoo import Floats, Landscape

_INERTIA, _OWN_PULL, _SWARM_PULL = 0.8, 0.5, 0.5  # the paper's w, c1 and c2


def particle_swarm(landscape: Landscape, starts: Floats, iterations: int, rng: np.random.Generator) -> Floats:
    """The best place found by a global-best swarm that starts at rest."""
    places, velocities = starts, np.zeros_like(starts)
    bests, fitness = starts.copy(), landscape.score(starts)
    for _ in range(iterations):
        own, shared = rng.random((2, *starts.shape))
        velocities = (
            _INERTIA * velocities
            + _OWN_PULL * own * (bests - places)
            + _SWARM_PULL * shared * (bests[fitness.argmin()] - places)
        )
        places = (places + velocities).clip(landscape.low, landscape.high)
        scores = landscape.score(places)
        wins = scores < fitness
        bests[wins], fitness[wins] = places[wins], scores[wins]
    return bests[fitness.argmin()]
