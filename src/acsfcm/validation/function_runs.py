"""The paper's first experiment: searches on test functions, with differential evolution as a reference."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import differential_evolution

from acsfcm.engine import cuckoo
from acsfcm.engine.cuckoo import Floats
from acsfcm.validation.comparison import Comparison, compare
from acsfcm.validation.functions import CASES, Case, FunctionLandscape

NESTS, ITERATIONS = 20, 50
SCHEMES = {"CS": cuckoo.PLAIN, "ACS": cuckoo.PAPER, "guided": cuckoo.GUIDED}
METHODS = (*SCHEMES, "DE")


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

    def compared(self, method: str, rival: str) -> Comparison:
        return compare(self.values(method), self.values(rival))

    def compared_at_equal_cost(self, method: str, rival: str) -> Comparison:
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
