import numpy as np
import pytest

from acsfcm.validation import functions
from acsfcm.validation.functions import CASES, Case, FunctionLandscape, FunctionResult, FunctionRun, run_case
from acsfcm.validation.uci import particle_swarm

SPHERE = Case(functions.sphere, 10, -5.12, 5.12)


@pytest.mark.parametrize(
    ("function", "point", "value"),
    [
        (functions.eggholder, [512, 404.2319], -959.6407),
        (functions.rastrigin, [0, 0, 0], 0),
        (functions.rastrigin, [1, 0.5], 21.25),
        (functions.schwefel, [420.9687] * 10, 0),
        (functions.schwefel, [0, 0], 837.9658),
        (functions.michalewicz, [2.20291, 1.57080], -1.8013),
        (functions.sphere, [3, -4], 25),
    ],
)
def test_known_values(function, point, value):
    assert function(np.array([point], float)) == pytest.approx([value], abs=1e-4)


@pytest.mark.parametrize("case", [case for case in CASES if case.dimensions == 2], ids=lambda case: case.name)
def test_differential_evolution_spends_as_much_as_the_dearest_search(case):
    spent = {method: len(run.trace) for method, run in run_case(case, 0, 0).items()}
    assert spent.pop("DE") == max(spent.values())


def test_traces_count_real_evaluations_within_the_bounds(monkeypatch):
    asked = []

    def counting(points):
        asked.extend(points)
        return functions.sphere(points)

    case = SPHERE._replace(function=counting)
    monkeypatch.setattr("acsfcm.validation.functions.CASES", (case,))
    runs = run_case(case, 0, 0)
    # Differential evolution finishes its last generation, whose surplus is not counted in its favour.
    assert 0 <= len(asked) - sum(len(run.trace) for run in runs.values()) < 20
    assert np.abs(asked).max() <= 5.12
    assert (
        runs["guided"].trace[-1] == runs["guided"].history[-1] < runs["ACS"].trace[-1] < runs["CS"].trace[-1]
    )


def test_a_run_depends_on_its_seed_and_number():
    def ends(run, seed):
        return [found.trace[-1] for found in run_case(SPHERE, run, seed).values()]

    assert ends(1, 0) == ends(1, 0)
    assert not set(ends(1, 0)) & {*ends(0, 0), *ends(1, 1)}


def test_a_longer_run_gets_no_credit_for_its_extra_evaluations():
    short, long = FunctionRun(np.array([5.0, 2]), []), FunctionRun(np.array([5.0, 3, 1]), [])
    result = FunctionResult(SPHERE, {"short": [short] * 8, "long": [long] * 8})
    assert result.compared("long", "short").outcome == "better"
    assert result.compared_at_equal_cost("long", "short").outcome == "worse"


def test_swarm_finds_the_bottom_of_a_bowl():
    rng, landscape = np.random.default_rng(0), FunctionLandscape(SPHERE._replace(dimensions=2))
    best = particle_swarm(landscape, rng.uniform(-5, 5, (15, 2)), 80, rng)
    assert functions.sphere(best[None])[0] == landscape.trace()[-1] < 1e-6
