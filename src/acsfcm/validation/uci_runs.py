"""The paper's second experiment: clustering four UCI tables, all under one protocol."""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from acsfcm.engine import cuckoo
from acsfcm.engine.fcm import Floats, Sample, assign, converge
from acsfcm.engine.fit import Fit, Plan, distinct_centres, fit_centres
from acsfcm.engine.landscape import CentreLandscape
from acsfcm.engine.seeding import random_starts
from acsfcm.validation.comparison import Comparison, compare
from acsfcm.validation.datasets import NAMES, Dataset, load_dataset
from acsfcm.validation.swarm import particle_swarm

M, NESTS, ITERATIONS = 2.0, 15, 20
BASELINES = ("FCM", "PSOFCM", "CSFCM")
METHODS = (*BASELINES, "ACSFCM", "guided", "adaptive")
OBJECTIVE_RESOLUTION = 1e-5  # relative; the engine's float32 cannot rank finer differences reliably
_TOLERANCE = 1e-10
_SCHEMES = {"CSFCM": cuckoo.PLAIN, "ACSFCM": cuckoo.PAPER}
_DISTANCES = {"guided": "euclidean", "adaptive": "adaptive"}


class UciRun(NamedTuple):
    objective: float
    accuracy: float
    purity: float
    distinct_centres: int


@dataclass(frozen=True)
class UciResult:
    """Every run of every method on one table."""

    name: str
    class_count: int
    runs: dict[str, list[UciRun]]

    def values(self, method: str, score: str) -> Floats:
        return np.array([getattr(run, score) for run in self.runs[method]])

    def has_collapsed(self, method: str) -> bool:
        """Whether all centres fell on one point in most runs, which leaves the labels to rounding."""
        return bool(np.mean(self.values(method, "distinct_centres") == 1) > 0.5)

    def compared(self, method: str, rival: str, score: str) -> Comparison:
        ours, theirs = self.values(method, score), self.values(rival, score)
        if score == "objective":
            return compare(ours, theirs, OBJECTIVE_RESOLUTION * ours.min())
        return compare(-ours, -theirs)


def accuracy_and_purity(labels: NDArray[np.integer], classes: NDArray[np.integer]) -> tuple[float, float]:
    """The share of rows right when clusters are matched to classes one to one, and many to one."""
    counts = np.zeros((labels.max() + 1, classes.max() + 1))
    np.add.at(counts, (labels, classes), 1)
    matched = counts[linear_sum_assignment(counts, maximize=True)].sum()
    return float(matched / len(labels)), float(counts.max(axis=1).sum() / len(labels))


def _first_centres(method: str, sample: Sample, k: int, rng: np.random.Generator) -> Floats:
    if method == "FCM":
        return random_starts(sample, k, 1, rng)[0]
    landscape, starts = CentreLandscape(sample, M), random_starts(sample, k, NESTS, rng)
    if method == "PSOFCM":
        return particle_swarm(landscape, starts, ITERATIONS, rng)
    return cuckoo.cuckoo_search(landscape, starts, _SCHEMES[method], ITERATIONS, rng).nests[0]


def fit_with(method: str, sample: Sample, k: int, rng: np.random.Generator) -> Fit:
    if method in _DISTANCES:
        plan = Plan(m=M, distance=_DISTANCES[method], tolerance=_TOLERANCE)
        return fit_centres(sample, k, plan, rng, polish_on_all=True)
    nests, objectives, _ = converge(sample, _first_centres(method, sample, k, rng)[None], M, _TOLERANCE)
    return Fit(nests[0], float(objectives[0]), M, np.ones(len(sample.points)))


@cache
def prepared(name: str) -> tuple[Dataset, Sample]:
    dataset = load_dataset(name)
    return dataset, Sample.of(dataset.min_max_scaled().T)


def run_dataset(name: str, run: int, seed: int) -> dict[str, UciRun]:
    """One independent run of each method."""
    dataset, sample = prepared(name)
    streams = np.random.default_rng([seed, NAMES.index(name), run]).spawn(len(METHODS))
    found = {}
    for method, rng in zip(METHODS, streams, strict=True):
        fit = fit_with(method, sample, dataset.class_count, rng)
        seen, centres = Sample.of(sample.points * fit.scales[:, None]), fit.centres * fit.scales
        scores = accuracy_and_purity(assign(seen.points, centres).labels, dataset.classes)
        found[method] = UciRun(fit.objective, *scores, len(distinct_centres(seen, centres)))
    return found
