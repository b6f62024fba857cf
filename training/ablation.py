"""What each stage of the regions adds: python -m fitting.ablation DATA (from benchmarks/; needs PyTorch).

For each row the judges are fitted afresh on `train`, the threshold is chosen on its tuning fifth, and the
scores are from `val`. Rows with fitted judges are means over several fits, which differ by chance.
"""

import sys
from dataclasses import replace
from unittest.mock import patch

import bsds
import numpy as np
from acsfcm.graph.cues import judge_with
from acsfcm.graph.grouping import EARLY_PACE, LATE_PACE
from acsfcm.graph.network import Edges
from fitting.merging import case, fit_judge, load_cases, scores, voted, without_votes
from scipy import ndimage
from timing import print_table

from acsfcm.engine.fit import Plan
from acsfcm.graph.merging import by_strength

FITS = 3
THRESHOLDS = np.arange(0.2, 0.62, 0.03)


def gradient_edges(canvas, _):
    slope = np.sqrt(sum(ndimage.gaussian_gradient_magnitude(plane, 1.5) ** 2 for plane in canvas.lab))
    return Edges(slope / (slope + 2 * slope.mean() + 1e-6), np.zeros((8, 2, 2), np.float32))


def all_cases(data):
    return [
        *load_cases(data, deep=False),
        [case(*bsds.load(path), deep=False) for path in bsds.photo_paths(data, "val")],
    ]


def result(tuning, val, judge):
    # Neighbouring thresholds are averaged, since 40 photos give a jagged curve.
    curve = np.convolve([scores(tuning, judge, threshold)[0] for threshold in THRESHOLDS], [1, 1, 1], "same")
    return scores(val, judge, THRESHOLDS[curve.argmax()])


def with_late_judge(sets, early, seed, plan=None, keep=lambda name: True):
    fitting, tuning, val = (
        [
            (replace(graph, traits={name: at for name, at in graph.traits.items() if keep(name)}), overlaps)
            for graph, overlaps in voted(cases, early, plan)
        ]
        for cases in sets
    )
    return result(tuning, val, judge_with(**fit_judge(fitting, without_votes(early), LATE_PACE, seed)))


def main(data):
    sets, rows = all_cases(data), {}
    with patch("acsfcm.graph.pieces.find_edges", gradient_edges):
        plain = all_cases(data)
    rows["Colour gradient, merged by border strength"] = [result(*plain[1:], by_strength)]
    rows["Edge network, merged by border strength"] = [result(*sets[1:], by_strength)]
    for seed in range(FITS):
        early, plain_early = (
            judge_with(**fit_judge(each[0], by_strength, EARLY_PACE, seed)) for each in (sets, plain)
        )
        variants = {
            "Colour gradient, fitted judges": (
                plain,
                plain_early,
                seed,
                None,
                lambda name: "vote" not in name,
            ),
            "Colour gradient, fitted judges, ACSFCM votes": (plain, plain_early, seed),
            "Edge network, fitted judges": (sets, early, seed, None, lambda name: "vote" not in name),
            "Edge network, fitted judges, votes without a search": (sets, early, seed, Plan(search="none")),
            "Edge network, fitted judges, ACSFCM votes (the default)": (sets, early, seed),
        }
        for name, arguments in variants.items():
            rows.setdefault(name, []).append(with_late_judge(*arguments))
    table = [
        (name, *(f"{score:.3f}" for score in np.mean(fits, axis=0)), f"{np.ptp(fits, axis=0)[0]:.3f}")
        for name, fits in rows.items()
    ]
    print_table(["Stages", "Covering", "PRI", "VI", "Range of covering"], table)


if __name__ == "__main__":
    main(sys.argv[1])
