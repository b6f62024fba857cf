"""The paper's first experiment: searches on its five test functions, beside differential evolution."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import differential_evolution

from acsfcm.engine import cuckoo
from acsfcm.engine.cuckoo import Floats, differences
from acsfcm.validation.comparison import RankSumTest, compare

_LEADERS = 4  # the best nests, among which each flight's guide is drawn

NESTS, ITERATIONS = 20, 50
SCHEMES = {"CS": cuckoo.PLAIN, "ACS": cuckoo.PAPER, "guided": cuckoo.GUIDED}
METHODS = (*SCHEMES, "DE")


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


class FunctionRun(NamedTuple):
    trace: Floats
    """The best value so far, after each evaluation."""
    history: list[float]
    """The same after each iteration; empty for differential evolution."""


@dataclass(frozen=True)
class FunctionResult:
    """Every run of every method on one case."""

    case: Case
    runs: dict[str, list[FunctionRun]]

    def values(self, method: str) -> Floats:
        return np.array([run.trace[-1] for run in self.runs[method]])

    def evaluations(self, method: str) -> list[int]:
        return [len(run.trace) for run in self.runs[method]]

    def compared(self, method: str, rival: str) -> RankSumTest:
        return compare(self.values(method), self.values(rival))

    def compared_at_equal_cost(self, method: str, rival: str) -> RankSumTest:
        """Each pair of runs is read at the evaluation where the shorter of the two ended."""
        pairs = [
            (ours.trace[: len(theirs.trace)][-1], theirs.trace[: len(ours.trace)][-1])
            for ours, theirs in zip(self.runs[method], self.runs[rival], strict=True)
        ]
        return compare(*np.transpose(pairs))


def _starts(case: Case, rng: np.random.Generator) -> Floats:
    return rng.uniform(case.low, case.high, (NESTS, case.dimensions))


def _search(case: Case, scheme: cuckoo.Scheme, rng: np.random.Generator) -> FunctionRun:
    landscape = FunctionLandscape(case)
    outcome = cuckoo.cuckoo_search(landscape, _starts(case, rng), scheme, ITERATIONS, rng)
    return FunctionRun(landscape.trace(), outcome.history)


def _evolve(case: Case, evaluations: int, rng: np.random.Generator) -> FunctionRun:
    landscape = FunctionLandscape(case)
    differential_evolution(
        lambda columns: landscape.score(columns.T),
        [(case.low, case.high)] * case.dimensions,
        init=_starts(case, rng),
        maxiter=(evaluations - 1) // NESTS,
        atol=-np.inf,  # never stop early
        polish=False,
        vectorized=True,
        updating="deferred",
        seed=rng,
    )
    return FunctionRun(landscape.trace()[:evaluations], [])


def run_case(case: Case, run: int, seed: int) -> dict[str, FunctionRun]:
    """One independent run of each method. Differential evolution gets as many evaluations as the dearest."""
    *streams, last = np.random.default_rng([seed, CASES.index(case), run]).spawn(len(METHODS))
    found = {name: _search(case, SCHEMES[name], rng) for name, rng in zip(SCHEMES, streams, strict=True)}
    return found | {"DE": _evolve(case, max(len(search.trace) for search in found.values()), last)}
