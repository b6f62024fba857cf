"""Verdicts on made-up runs: each must follow the numbers, whichever way they point."""

import numpy as np
import pytest

from acsfcm.validation.comparison import compare
from acsfcm.validation.functions import CASES, FunctionResult, FunctionRun
from acsfcm.validation.report import function_claims, uci_claims
from acsfcm.validation.uci import BASELINES, UciResult, UciRun

JITTER = np.linspace(-0.01, 0.01, 10)


def iris_verdicts(ours, theirs, distinct=3):
    def runs(accuracies):
        return [UciRun(1 / accuracy, accuracy, accuracy, distinct) for accuracy in accuracies]

    methods = dict.fromkeys(BASELINES, runs(theirs)) | {"ACSFCM": runs(ours), "adaptive": runs(JITTER + 0.98)}
    return [claim.verdict for claim in uci_claims([UciResult("Iris", 3, methods)])]


def test_rank_sum_has_a_direction_and_an_exact_p():
    low, high = np.arange(5.0), np.arange(5.0) + 10
    assert compare(low, high) == ("better", pytest.approx(2 / 252))  # 2 of the 10-choose-5 orders
    assert compare(high, low).outcome == "worse"
    assert compare(low, low + 0.5).outcome == "level"


def test_rounding_noise_is_not_ranked():
    assert compare(np.full(20, 1.0), np.full(20, 1 + 1e-12)) == ("level", 1)


def test_the_papers_own_figures_would_hold():
    assert iris_verdicts(0.916 + JITTER / 2, 0.813 + JITTER) == ["holds"] * 5


def test_a_smaller_gain_holds_in_part():
    assert iris_verdicts(0.90 + JITTER, 0.86 + JITTER)[:2] == ["fails", "holds in part"]


def test_equal_results_fail_however_well_the_adaptive_distance_does():
    assert iris_verdicts(0.89 + JITTER, 0.89 + JITTER) == ["fails"] * 5


def test_collapsed_centres_win_nothing():
    assert iris_verdicts(0.6 + JITTER / 2, 0.3 + JITTER, distinct=1) == ["fails"] * 5


@pytest.mark.parametrize(("losses", "verdict"), [(0, "holds"), (1, "holds in part"), (7, "fails")])
def test_function_claims_count_the_cases(losses, verdict):
    good, bad = ([FunctionRun(np.array([v]), [v]) for v in size * (1 + JITTER)] for size in (1, 2))
    results = [
        FunctionResult(case, {"ACS": bad, "CS": good} if index < losses else {"ACS": good, "CS": bad})
        for index, case in enumerate(CASES)
    ]
    claims = function_claims(results)
    assert [claim.verdict for claim in claims] == [verdict] * 5
    assert f"{13 - losses} of 13" in claims[0].measured
