"""Run an experiment, lay its results out as plain rows, and judge the paper's claims on them."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np
from joblib import Parallel, delayed

from acsfcm.core.errors import UsageError
from acsfcm.core.settings import OPTIONS, Option
from acsfcm.core.threads import usable_cores
from acsfcm.engine.cuckoo import Floats
from acsfcm.validation import functions, uci
from acsfcm.validation.comparison import SIGNIFICANCE, RankSumTest, compare, spread
from acsfcm.validation.functions import CASES, FunctionResult
from acsfcm.validation.uci import BASELINES, NAMES, UciResult

Verdict = Literal["holds", "holds in part", "fails"]

PAPER_ACCURACY = {"Iris": 91.6, "Wine": 88.8}  # ACSFCM's, in per cent
_PAPER_GAINS = {  # ACSFCM's over a baseline, in percentage points
    "Iris": {"FCM": 10.3},
    "Wine": {"CSFCM": 12.9},
    "Car": {"FCM": 4.2},
    "Zoo": {"FCM": 10.2, "PSOFCM": 4.2, "CSFCM": 3.1},
}
_MOST_NAMED = 4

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


class Claim(NamedTuple):
    claim: str
    measured: str
    verdict: Verdict


def _tallied(claim: str, cases: Mapping[str, bool], what: str) -> Claim:
    """A claim about every case: it holds in part if it is true of most."""
    misses = [name for name, is_true in cases.items() if not is_true]
    measured = f"{what} in {len(cases) - len(misses)} of {len(cases)}"
    if 0 < len(misses) <= _MOST_NAMED:
        measured += f"; not {', '.join(misses)}"
    verdict: Verdict = "holds in part" if 2 * len(misses) < len(cases) else "fails"
    return Claim(claim, measured, verdict if misses else "holds")


def function_claims(results: Sequence[FunctionResult]) -> list[Claim]:
    def is_lower(statistic: Callable[[Floats], float]) -> dict[str, bool]:
        return {r.case.name: statistic(r.values("ACS")) < statistic(r.values("CS")) for r in results}

    def along_the_way(result: FunctionResult, method: str) -> Floats:
        return np.mean([run.history for run in result.runs[method]], axis=1)

    is_better = {r.case.name: r.compared("ACS", "CS").outcome == "better" for r in results}
    is_faster = {
        r.case.name: compare(along_the_way(r, "ACS"), along_the_way(r, "CS")).outcome == "better"
        for r in results
    }
    return [
        _tallied("ACS is more precise than CS", is_better, "Better by rank-sum"),
        _tallied("ACS has the better mean", is_lower(np.mean), "Lower"),
        _tallied("ACS has the better best value", is_lower(np.min), "Lower"),
        _tallied("ACS is more stable than CS", is_lower(spread), "Lower standard deviation"),
        _tallied("ACS converges faster than CS", is_faster, "Lower curve by rank-sum"),
    ]


def function_findings(results: Sequence[FunctionResult]) -> list[str]:
    """Comparisons that the paper did not make."""
    lines = []
    for method, rival in (("ACS", "CS"), ("guided", "ACS"), ("ACS", "DE"), ("guided", "DE")):
        count = Counter(result.compared_at_equal_cost(method, rival).outcome for result in results)
        lines.append(
            f"At equal evaluations, {method} against {rival}: better in {count['better']}, "
            f"level in {count['level']}, worse in {count['worse']}."
        )
    return lines


def _percent(result: UciResult, method: str) -> float:
    return 100 * float(result.values(method, "accuracy").mean())


def _reaches(result: UciResult, claimed: float) -> Claim:
    ours = _percent(result, "ACSFCM")
    return Claim(
        f"{result.name}: ACSFCM reaches {claimed}%",
        f"{ours:.1f}% (plain FCM {_percent(result, 'FCM'):.1f}%)",
        "holds" if round(ours, 1) >= claimed else "fails",
    )


def _beats(result: UciResult, rival: str, score: str) -> bool:
    """Collapsed centres can differ only by rounding, which is no win."""
    return not result.has_collapsed("ACSFCM") and result.compared("ACSFCM", rival, score).outcome == "better"


def _gains(result: UciResult, rival: str, claimed: float) -> Claim:
    """It holds in part if the gain is significant, but smaller than claimed."""
    gain = round(_percent(result, "ACSFCM") - _percent(result, rival), 1) + 0.0  # no negative zero
    p = result.compared("ACSFCM", rival, "accuracy").p
    evidence = "noise: the centres collapse" if result.has_collapsed("ACSFCM") else f"p = {p:.2g}"
    verdict: Verdict = "holds" if gain >= claimed else "holds in part"
    return Claim(
        f"{result.name}: {claimed} points above {rival}",
        f"{gain:+.1f} points ({evidence})",
        verdict if gain > 0 and _beats(result, rival, "accuracy") else "fails",
    )


def uci_claims(results: Sequence[UciResult]) -> list[Claim]:
    def against_each(test: Callable[[UciResult, str], bool]) -> dict[str, bool]:
        return {f"{r.name} {rival}": test(r, rival) for r in results for rival in BASELINES}

    def is_steadier(result: UciResult, rival: str) -> bool:
        ours, theirs = (spread(result.values(method, "accuracy")) for method in ("ACSFCM", rival))
        return ours < theirs and not result.has_collapsed("ACSFCM")

    claims = []
    for result in results:
        if result.name in PAPER_ACCURACY:
            claims.append(_reaches(result, PAPER_ACCURACY[result.name]))
        claims += [_gains(result, rival, gain) for rival, gain in _PAPER_GAINS[result.name].items()]
    has_lower_objective = against_each(lambda result, rival: _beats(result, rival, "objective"))
    is_more_accurate = against_each(lambda result, rival: _beats(result, rival, "accuracy"))
    return [
        *claims,
        _tallied("ACSFCM has the lowest J", has_lower_objective, "Lower by rank-sum"),
        _tallied("ACSFCM is the most accurate", is_more_accurate, "Higher by rank-sum"),
        _tallied("ACSFCM is the most stable", against_each(is_steadier), "Lower spread of accuracy"),
    ]


def uci_findings(results: Sequence[UciResult]) -> list[str]:
    """What the claims do not cover."""
    lines = [
        f"On {result.name} all centres collapse onto one point ({', '.join(methods)}), "
        "so accuracy there is noise."
        for result in results
        if (methods := list(filter(result.has_collapsed, result.runs)))
    ]
    figures = [
        f"{_percent(result, 'adaptive'):.1f}% on {result.name} (the paper's best: {claimed}%)"
        for result in results
        if (claimed := PAPER_ACCURACY.get(result.name))
    ]
    return [
        *lines,
        f"The adaptive distance scores {' and '.join(figures)}. It was chosen on these very sets, so it "
        "has no part in the verdicts. Its J is in another distance and does not compare with the rest.",
    ]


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
    claims: list[Claim]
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
    verdicts = function_claims(results), function_findings(results)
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
    verdicts = uci_claims(results), uci_findings(results)
    return Report("uci", runs, seed, _UCI_PROTOCOL, results, summary, each_run, *verdicts)


def run_experiment(experiment: str, runs: int = 50, seed: int = 0, track: Tracker = iter) -> Report:
    """Run "functions" or "uci". Run number n is the same whatever `runs` is."""
    experiments = {"functions": _functions_report, "uci": _uci_report}
    if experiment not in experiments:
        raise UsageError(f"experiment must be functions or uci, not {experiment!r}.")
    return experiments[experiment](_RUNS.checked("runs", runs), OPTIONS["seed"].checked("seed", seed), track)
