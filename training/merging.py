"""Fit the models that judge borders, on BSDS500 `train`: python -m fitting.merging DATA [--deep].

Run it from benchmarks/, after `fitting.edges`; it needs PyTorch. It prints scores by threshold on the
fifth of `train` that no model was fitted on, which is where the threshold is chosen.
"""

import sys
from dataclasses import replace

import bsds
import numpy as np
import torch
from acsfcm.graph.canvas import make_canvas
from acsfcm.graph.cues import border_cues, judge_with
from acsfcm.graph.graph import Graph, add_rows
from acsfcm.graph.grouping import EARLY_PACE, LATE_PACE, gather_voters
from acsfcm.graph.pieces import find_pieces
from fitting.drawings import draw
from fitting.edges import WEIGHTS

from acsfcm.engine.fit import Plan
from acsfcm.features.backbone import DEFAULT_MODEL, patch_features
from acsfcm.graph.merging import by_strength, merge
from acsfcm.image import Image

UNITS, STEPS, BATCH = 32, 4000, 512
BORDERS_A_ROUND = 60
DRAWINGS = 100
THRESHOLDS = (0.3, 0.34, 0.38, 0.42, 0.46, 0.5)


def views(photo, truths):
    yield photo, truths
    yield photo[30:-30, 30:-30].swapaxes(0, 1), truths[:, 30:-30, 30:-30].swapaxes(1, 2)


def spoiled(photo, truths, rng):
    """Mirrored, and grey or noisy or both."""
    kind = rng.integers(4)
    photo = photo[:, ::-1].mean(axis=2, keepdims=True) if kind < 2 else photo[:, ::-1]
    photo = photo + (kind > 0) * rng.uniform(5, 30) * rng.standard_normal(photo.shape)
    return np.broadcast_to(photo.clip(0, 255).astype(np.uint8), (*photo.shape[:2], 3)), truths[:, :, ::-1]


def case(photo, truths, deep):
    """A picture's pieces, and their overlaps with each person's regions as (pieces, people, regions)."""
    canvas = make_canvas(Image(np.ascontiguousarray(photo), is_color=True), None)
    pieces = find_pieces(canvas, patch_features(canvas.rgb, DEFAULT_MODEL, None) if deep else None)
    graph = pieces.graph
    shape = len(graph), len(truths), int(truths.max()) + 1
    cells = np.ravel_multi_index(
        (graph.owners[pieces.superpixels], np.arange(len(truths))[:, None, None], truths), shape
    )
    overlaps = np.bincount(cells.ravel(), minlength=np.prod(shape)).reshape(shape) / truths[0].size
    return replace(graph, owners=np.arange(len(graph))), overlaps.astype(np.float32)


def load_cases(data, deep):
    rng = np.random.default_rng(1)
    fitting, tuning = (
        [case(*view, deep) for path in paths for view in views(*bsds.load(path))]
        for paths in bsds.fitting_and_tuning(data)
    )
    fitting += [case(*spoiled(*bsds.load(path), rng), deep) for path in bsds.fitting_and_tuning(data)[0]]
    return fitting + [case(*draw(rng), deep) for _ in range(DRAWINGS)], tuning


def pooled(graph: Graph, overlaps):
    return (
        add_rows(overlaps.reshape(len(overlaps), -1), graph.owners, len(graph))
        .reshape(-1, *overlaps.shape[1:])
        .astype(float)
    )


def bits(shares):
    return -shares * np.log2(shares + 1e-12)


def targets(graph, overlaps, borders):
    """How much of the split between two pieces people's regions explain, and the bits at stake.

    Merging the two lowers the variation of information exactly when that share is below a half.
    """
    shares = pooled(graph, overlaps)
    one, other = shares[graph.ends[borders].T]

    def split(one, other):
        return (bits(one) + bits(other) - bits(one + other)).sum(axis=2).mean(axis=1)

    at_stake = split(one.sum(axis=2, keepdims=True), other.sum(axis=2, keepdims=True))
    return (1 - split(one, other) / at_stake).clip(0, 1), at_stake


def examples(cases, judge, pace, rng):
    """Cues, targets and weights of the borders met while `judge` merges each picture to the end."""
    met = []
    for start, overlaps in cases:

        def watching(graph, overlaps=overlaps):
            some = rng.permutation(len(graph.ends))[:BORDERS_A_ROUND]
            share, at_stake = targets(graph, overlaps, some)
            met.append((border_cues(graph)[some], share, at_stake * len(graph.ends) / len(some)))
            return judge(graph)

        merge(start, watching, 1, pace)
    return met


def fit_perceptron(met, rng):
    cues, shares, weights = (np.concatenate(part) for part in zip(*met, strict=True))
    mean, spread = cues.mean(axis=0), cues.std(axis=0) + 1e-3
    inputs, shares = torch.tensor((cues - mean) / spread), torch.tensor(shares).float()
    torch.manual_seed(rng.integers(1 << 30))
    network = torch.nn.Sequential(
        torch.nn.Linear(len(mean), UNITS), torch.nn.ReLU(), torch.nn.Linear(UNITS, 1)
    )
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    for step, batch in enumerate(
        rng.choice(len(cues), (STEPS, BATCH), p=weights**0.7 / (weights**0.7).sum())
    ):
        optimiser.param_groups[0]["lr"] = 0.01 * (1 - step / STEPS)
        logits = network(inputs[batch] + 0.15 * torch.randn(BATCH, len(mean)))[:, 0]
        torch.nn.functional.binary_cross_entropy_with_logits(logits, shares[batch]).backward()
        optimiser.step()
        optimiser.zero_grad()
    first, bias, second, last = (parameter.detach().numpy() for parameter in network.parameters())
    hidden = np.vstack([(first / spread).T, bias - first / spread @ mean])
    return {"hidden": np.ascontiguousarray(hidden), "output": np.append(second, last)[None]}


def fit_judge(cases, first_judge, pace, seed=0):
    """Fit on the merges of a simpler judge, then also on those that the fitted one leads to."""
    rng = np.random.default_rng(seed)
    met = examples(cases, first_judge, pace, rng)
    met += examples(cases, judge_with(**fit_perceptron(met, rng)), pace, rng)
    return fit_perceptron(met, rng)


def voted(cases, early, plan=None):
    return [
        (gather_voters(graph, early, plan or Plan(), seed=0).graph, overlaps) for graph, overlaps in cases
    ]


def without_votes(judge):
    return lambda graph: judge(
        replace(graph, traits={name: at for name, at in graph.traits.items() if "vote" not in name})
    )


def scores(cases, judge, threshold):
    """Covering, PRI and VI, from the pieces' overlaps: thousands of cuts are scored without painting one."""
    rows = []
    for graph, overlaps in cases:
        shares = pooled(merge(graph, judge, 1, LATE_PACE, threshold), overlaps)
        ours, theirs = shares.sum(axis=2, keepdims=True), shares.sum(axis=0)
        covered = (theirs * (shares / (ours + theirs - shares)).max(axis=0)).sum()
        pri = 1 - ((ours**2).sum() + (theirs**2).sum() - 2 * (shares**2).sum()) / len(theirs)
        rows.append(
            (
                covered,
                len(theirs),
                pri,
                (2 * bits(shares).sum() - bits(ours).sum() - bits(theirs).sum()) / len(theirs),
            )
        )
    covered, people, pri, vi = np.mean(rows, axis=0)
    return covered / people, pri, vi


def main(data, deep):
    fitting, tuning = load_cases(data, deep)
    early = fit_judge(fitting, by_strength, EARLY_PACE)
    early_judge = judge_with(**early)
    late = fit_judge(voted(fitting, early_judge), without_votes(early_judge), LATE_PACE)
    for name, weights in (("early", early), ("late", late)):
        np.savez(WEIGHTS / f"{'deep-' * deep}{name}.npz", **weights)
    tuning = voted(tuning, early_judge)
    for threshold in THRESHOLDS:
        print(
            threshold,
            "covering {:.4f}, PRI {:.4f}, VI {:.3f}".format(*scores(tuning, judge_with(**late), threshold)),
        )


if __name__ == "__main__":
    main(sys.argv[1], deep="--deep" in sys.argv)
