"""The estimator against scikit-fuzzy on Gaussian blobs: python benchmarks/estimator.py [ROWS]

Both are timed from a float64 table to centres and labels. J is measured afresh, in float64, at the
centres that each returns.
"""

import argparse

import numpy as np
from scipy.spatial.distance import cdist
from skfuzzy import cmeans
from sklearn.datasets import make_blobs
from timing import print_table, side_by_side

from acsfcm import ACSFCM


def objective(table, centres):
    return (1 / (1 / cdist(table, centres, "sqeuclidean")).sum(axis=1)).sum()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="?", type=int, default=1_000_000)
    parser.add_argument("--features", type=int, default=20)
    parser.add_argument("--clusters", type=int, default=8)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--error", type=float, default=0.005, help="scikit-fuzzy's stopping threshold")
    options = parser.parse_args()
    table, _ = make_blobs(options.rows, options.features, centers=options.clusters, random_state=0)
    centres, notes = {}, {}

    def ours(name, threads):
        centres[name] = ACSFCM(options.clusters, threads=threads).fit(table).cluster_centers_

    def theirs():
        found, memberships, *_, passes, _ = cmeans(table.T, options.clusters, 2, options.error, 1000, seed=0)
        memberships.argmax(axis=0)
        centres["scikit-fuzzy"], notes["scikit-fuzzy"] = found, f" ({passes} iterations)"

    contenders = {
        "scikit-fuzzy": theirs,
        "ACSFCM": lambda: ours("ACSFCM", None),
        "ACSFCM, one thread": lambda: ours("ACSFCM, one thread", 1),
    }
    seconds = side_by_side(contenders, options.rounds)
    costs = {name: objective(table, found) for name, found in centres.items()}
    print(f"{options.rows:,} × {options.features}, {options.clusters} clusters, m = 2\n")
    print_table(
        ["Method", "Seconds", "Speed-up", "J", "Above the lowest J"],
        [
            [
                name + notes.get(name, ""),
                f"{seconds[name]:.3f}",
                f"{seconds['scikit-fuzzy'] / seconds[name]:.1f}×",
                f"{costs[name]:.8g}",
                f"{costs[name] / np.min(list(costs.values())) - 1:.1e}",
            ]
            for name in contenders
        ],
    )


if __name__ == "__main__":
    main()
