"""The paper's five test functions, as landscapes for the cuckoo search. Each scores (points, dimensions)."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from acsfcm.engine.cuckoo import Floats, differences

_LEADERS = 4  # the best nests, among which each flight's guide is drawn


def eggholder(points: Floats) -> Floats:
    x, y = points[:, 0], points[:, 1] + 47
    return -y * np.sin(np.sqrt(np.abs(y + x / 2))) - x * np.sin(np.sqrt(np.abs(x - y)))


def rastrigin(points: Floats) -> Floats:
    return (points**2 + 10 - 10 * np.cos(2 * np.pi * points)).sum(axis=1)


def schwefel(points: Floats) -> Floats:
    return (418.9828872724338 - points * np.sin(np.sqrt(np.abs(points)))).sum(axis=1)


def michalewicz(points: Floats) -> Floats:
    ridges = np.abs(np.sin(np.arange(1, points.shape[1] + 1) / np.pi * points**2)) ** 20
    return -(np.sin(points) * ridges).sum(axis=1)


def sphere(points: Floats) -> Floats:
    return (points**2).sum(axis=1)


class Case(NamedTuple):
    function: Callable[[Floats], Floats]
    dimensions: int
    low: float
    high: float

    @property
    def name(self) -> str:
        return f"{self.function.__name__.capitalize()} {self.dimensions}-D"


CASES = (
    Case(eggholder, 2, -512, 512),
    *(
        Case(function, dimensions, low, high)
        for function, low, high in (
            (rastrigin, -5.12, 5.12),
            (schwefel, -500, 500),
            (michalewicz, 0, np.pi),
            (sphere, -5.12, 5.12),
        )
        for dimensions in (2, 10, 30)
    ),
)


class FunctionLandscape:
    """One run's view of a function. It remembers every evaluation, so budgets are counted, not assumed."""

    def __init__(self, case: Case) -> None:
        self.low: Floats = np.full(case.dimensions, case.low, np.float64)
        self.high: Floats = np.full(case.dimensions, case.high, np.float64)
        self._function = case.function
        self._seen: list[Floats] = []

    def score(self, nests: Floats) -> Floats:
        values = self._function(nests)
        self._seen.append(values.copy())  # the searches update their fitness in place
        return values

    def trace(self) -> Floats:
        """The best value so far, after each evaluation."""
        return np.minimum.accumulate(np.concatenate(self._seen))

    def guides(self, nests: Floats, fitness: Floats, rng: np.random.Generator) -> Floats:
        leaders = fitness.argsort(kind="stable")[:_LEADERS]
        return nests[leaders[rng.integers(len(leaders), size=len(nests))]]

    def rebuild(
        self, nests: Floats, fitness: Floats, chance: float, rng: np.random.Generator
    ) -> tuple[NDArray[np.intp], Floats, Floats]:
        """Abandon coordinates rather than whole nests."""
        is_abandoned = rng.random(nests.shape) < chance
        changed = np.flatnonzero(is_abandoned.any(axis=1))
        rivals = (nests + is_abandoned * differences(nests, rng))[changed].clip(self.low, self.high)
        return changed, rivals, self.score(rivals)
