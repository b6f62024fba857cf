"""The paper's claims, each judged on the runs."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np

from acsfcm.engine.cuckoo import Floats
from acsfcm.validation.comparison import compare, spread
from acsfcm.validation.functions import FunctionResult
from acsfcm.validation.uci import BASELINES, UciResult

Verdict = Literal["holds", "holds in part", "fails"]

PAPER_ACCURACY = {"Iris": 91.6, "Wine": 88.8}  # ACSFCM's, in per cent
_PAPER_GAINS = {  # ACSFCM's over a baseline, in percentage points
    "Iris": {"FCM": 10.3},
    "Wine": {"CSFCM": 12.9},
    "Car": {"FCM": 4.2},
    "Zoo": {"FCM": 10.2, "PSOFCM": 4.2, "CSFCM": 3.1},
}
_MOST_NAMED = 4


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
