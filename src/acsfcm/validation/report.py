"""Run an experiment, and lay its results out as plain rows."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from joblib import Parallel, delayed

from acsfcm.core.errors import UsageError
from acsfcm.core.option import Option
from acsfcm.core.settings import OPTIONS
from acsfcm.core.threads import usable_cores
from acsfcm.validation import claims, functions, uci
from acsfcm.validation.comparison import SIGNIFICANCE, RankSumTest, spread
from acsfcm.validation.functions import CASES, FunctionResult
from acsfcm.validation.uci import NAMES, UciResult

Subject = TypeVar("Subject")
Run = TypeVar("Run")
Row = dict[str, Any]
Tracker = Callable[[Sequence[Any]], Iterable[Any]]
"""Wraps the list of steps, to show progress."""

_RUNS = Option("Runs of each method.", int, low=5, high=1000)  # fewer leave a rank-sum test no power
_STEPS_A_WORKER = 150  # fewer would not repay a process's start-up
_FUNCTION_RIVALS = {"ACS": "CS", "guided": "ACS"}
_FUNCTIONS_PROTOCOL = (
    f"{functions.NESTS} nests, {functions.ITERATIONS} iterations. ACS is tested against CS and "
    "guided against ACS at equal iterations, and each against DE (SciPy's differential evolution) at equal "
    "evaluations."
)
_UCI_PROTOCOL = (
    f"Features scaled to [0, 1], m = {uci.M:g}, one cluster a class, FCM run to convergence. PSOFCM, "
    f"CSFCM and ACSFCM search with {uci.NESTS} nests for {uci.ITERATIONS} iterations; guided and "
    "adaptive (guided, with the adaptive distance) use their defaults."
)


@dataclass(frozen=True)
class Report:
    experiment: str
    runs: int
    seed: int
    protocol: str
    results: Sequence[Any]
    """A FunctionResult for each case, or a UciResult for each table."""
    summary: list[Row]
    each_run: list[Row]
    claims: list[claims.Claim]
    findings: list[str]

    def to_json(self) -> Row:
        return {
            "runs": self.runs,
            "seed": self.seed,
            "protocol": self.protocol,
            "significance": SIGNIFICANCE,
            "summary": self.summary,
            "claims": [claim._asdict() for claim in self.claims],
            "findings": self.findings,
        }


def _repeated(
    run_once: Callable[[Subject, int, int], dict[str, Run]],
    subjects: Sequence[Subject],
    runs: int,
    seed: int,
    track: Tracker,
) -> dict[Subject, dict[str, list[Run]]]:
    found: dict[Subject, dict[str, list[Run]]] = {subject: {} for subject in subjects}
    steps = [(subject, run) for subject in subjects for run in range(runs)]
    workers = min(usable_cores(), max(len(steps) // _STEPS_A_WORKER, 1))
    done = Parallel(workers, return_as="generator")(delayed(run_once)(*step, seed) for step in steps)
    for (subject, _), outcomes in zip(track(steps), done, strict=True):
        for method, outcome in outcomes.items():
            found[subject].setdefault(method, []).append(outcome)
    return found


def _test_columns(name: str, comparison: RankSumTest | None) -> Row:
    outcome, p = comparison or (None, None)
    return {f"against_{name}": outcome, f"p_{name}": p}


def _function_row(result: FunctionResult, method: str) -> Row:
    values, rival = result.values(method), _FUNCTION_RIVALS.get(method)
    return {
        "case": result.case.name,
        "method": method,
        "evaluations": float(np.mean(result.evaluations(method))),
        "mean": float(values.mean()),
        "best": float(values.min()),
        "std": spread(values),
        "rival": rival,
        **_test_columns("rival", result.compared(method, rival) if rival else None),
        **_test_columns("de", result.compared_at_equal_cost(method, "DE") if method != "DE" else None),
    }


def _uci_row(result: UciResult, method: str) -> Row:
    row: Row = {"dataset": result.name, "method": method}
    for score, best in (("objective", np.min), ("accuracy", np.max), ("purity", np.max)):
        values = result.values(method, score)
        row |= {score: float(values.mean()), f"{score}_std": spread(values)}
        row[f"{score}_best"] = float(best(values))
    row["distinct_centres"] = float(result.values(method, "distinct_centres").mean())
    return row | {"clusters": result.class_count, "collapsed": result.has_collapsed(method)}


def _functions_report(runs: int, seed: int, track: Tracker) -> Report:
    found = _repeated(functions.run_case, CASES, runs, seed, track)
    results = [FunctionResult(case, methods) for case, methods in found.items()]
    summary = [_function_row(result, method) for result in results for method in result.runs]
    each_run = [
        {
            "case": case.name,
            "method": method,
            "run": run,
            "evaluations": len(trace),
            "value": trace[-1].item(),
        }
        for case, methods in found.items()
        for method, outcomes in methods.items()
        for run, (trace, _) in enumerate(outcomes, 1)
    ]
    verdicts = claims.function_claims(results), claims.function_findings(results)
    return Report("functions", runs, seed, _FUNCTIONS_PROTOCOL, results, summary, each_run, *verdicts)


def _uci_report(runs: int, seed: int, track: Tracker) -> Report:
    found = _repeated(uci.run_dataset, NAMES, runs, seed, track)
    results = [UciResult(name, uci.prepared(name)[0].class_count, found[name]) for name in NAMES]
    summary = [_uci_row(result, method) for result in results for method in result.runs]
    each_run = [
        {"dataset": name, "method": method, "run": run, **outcome._asdict()}
        for name, methods in found.items()
        for method, outcomes in methods.items()
        for run, outcome in enumerate(outcomes, 1)
    ]
    verdicts = claims.uci_claims(results), claims.uci_findings(results)
    return Report("uci", runs, seed, _UCI_PROTOCOL, results, summary, each_run, *verdicts)


def run_experiment(experiment: str, runs: int = 50, seed: int = 0, track: Tracker = iter) -> Report:
    """Run "functions" or "uci". Run number n is the same whatever `runs` is."""
    experiments = {"functions": _functions_report, "uci": _uci_report}
    if experiment not in experiments:
        raise UsageError(f"experiment must be functions or uci, not {experiment!r}.")
    return experiments[experiment](_RUNS.checked("runs", runs), OPTIONS["seed"].checked("seed", seed), track)
