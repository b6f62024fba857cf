"""Fit the boundary classifiers: python training/classifiers.py WORK [--deep].

Run it after `boundaries.py`. It prints scores by threshold on the fifth of BSDS500 `train` that nothing was
fitted on, which is where the threshold is chosen.
"""

import sys
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pictures
import torch

from acsfcm.core.image import Image
from acsfcm.engine.fit import Plan
from acsfcm.methods.analysis import ImageAnalysis
from acsfcm.methods.regions.adjacency import add_rows
from acsfcm.methods.regions.borders import (
    BoundaryClassifier,
    Classifiers,
    classifier_inputs,
    classifiers_path,
)
from acsfcm.methods.regions.hierarchy import EARLY_PACE, LATE_PACE, build_hierarchy, gather_voters
from acsfcm.methods.regions.superpixels import Merges, Superpixels, by_strength, merge

UNITS, STEPS, BATCH = 48, 2500, 512
BORDERS_A_ROUND = 60
PLAIN_COUNTS = {"taught": 300, "documents": 110, "drawings": 70}
DEEP_COUNTS = {"drawings": 100}
THRESHOLDS = (0.28, 0.31, 0.34, 0.37, 0.4, 0.43, 0.46, 0.5)


class Case(NamedTuple):
    superpixels: Superpixels
    """With each superpixel taken as one basin."""
    overlaps: np.ndarray
    """(superpixels, people, regions): the share of the picture that each has in each person's regions."""


def spoiled(photo, truths, rng):
    """Mirrored, and grey or noisy or both."""
    kind = rng.integers(4)
    photo = photo[:, ::-1].mean(axis=2, keepdims=True) if kind < 2 else photo[:, ::-1]
    photo = photo + (kind > 0) * rng.uniform(5, 30) * rng.standard_normal(photo.shape)
    return np.broadcast_to(photo.clip(0, 255).astype(np.uint8), (*photo.shape[:2], 3)), truths[:, :, ::-1]


def stretched(photo, truths, rng):
    """Smaller, and up to eight times as long or as tall."""
    shape = np.array(photo.shape[:2]) * rng.uniform(0.3, 1) * np.exp(rng.uniform(-1, 1) * np.array([1, -1]))
    rows, columns = (
        np.arange(int(new)) * old // int(new) for new, old in zip(shape, photo.shape, strict=False)
    )
    return photo[rows][:, columns], truths[:, rows][:, :, columns]


def case(photo, truths, deep):
    superpixels = ImageAnalysis(Image(np.ascontiguousarray(photo), is_color=True), threads=1).superpixels(
        deep
    )
    graph = replace(superpixels.graph, owners=np.arange(len(superpixels.graph)))
    shape = len(graph), len(truths), int(truths.max()) + 1
    cells = np.ravel_multi_index((superpixels.labels(), np.arange(len(truths))[:, None, None], truths), shape)
    overlaps = np.bincount(cells.ravel(), minlength=np.prod(shape)).reshape(shape) / truths[0].size
    no_merges = Merges(np.empty((0, 2), np.int64), np.empty(0, np.float32))
    return Case(Superpixels(None, graph, no_merges, graph.areas), overlaps.astype(np.float32))


def fitting_cases(work, deep):
    rng, cases = np.random.default_rng(1), []
    for photo, truths, _ in pictures.load(work, "people"):
        cases += [case(photo[30:-30, 30:-30], truths[:, 30:-30, 30:-30], deep)]
        cases += [case(*spoiled(photo, truths, rng), deep)]
    for name, count in (DEEP_COUNTS if deep else PLAIN_COUNTS).items():
        cases += [case(photo, truths, deep) for photo, truths, _ in pictures.load(work, name)[:count]]
    drawings = pictures.load(work, "drawings")
    return cases + [case(*stretched(photo, truths, rng), deep) for photo, truths, _ in drawings]


def tuning_cases(work, deep):
    """Each photo plain and mirrored, which steadies the scores."""
    return [
        case(photo[:, ::step], truths[:, :, ::step], deep)
        for photo, truths, _ in pictures.load(work, "tuning")
        for step in (1, -1)
    ]


def pooled(graph, overlaps):
    return (
        add_rows(overlaps.reshape(len(overlaps), -1), graph.owners, len(graph))
        .reshape(-1, *overlaps.shape[1:])
        .astype(float)
    )


def bits(shares):
    return -shares * np.log2(shares + 1e-12)


def targets(graph, overlaps, borders):
    """How much of the split between two regions people's regions explain, and the bits at stake.

    Merging the two lowers the variation of information exactly when that share is below a half.
    """
    shares = pooled(graph, overlaps)
    one, other = shares[graph.ends[borders].T]

    def split(one, other):
        return (bits(one) + bits(other) - bits(one + other)).sum(axis=2).mean(axis=1)

    at_stake = split(one.sum(axis=2, keepdims=True), other.sum(axis=2, keepdims=True))
    return (1 - split(one, other) / at_stake).clip(0, 1), at_stake


def borders_met(starts, scorer, pace, rng):
    """Features, targets and weights of the borders met while `scorer` merges each (graph, overlaps)."""
    met = []
    for start, overlaps in starts:

        def watching(graph, overlaps=overlaps):
            some = rng.permutation(len(graph.ends))[:BORDERS_A_ROUND]
            share, at_stake = targets(graph, overlaps, some)
            met.append((classifier_inputs(graph)[some], share, at_stake * len(graph.ends) / len(some)))
            return scorer(graph)

        merge(start, watching, 1, pace)
    return met


def fit_perceptron(met, rng):
    features, shares, weights = (np.concatenate(part) for part in zip(*met, strict=True))
    mean, spread = features.mean(axis=0), features.std(axis=0) + 1e-3
    inputs, shares = torch.tensor((features - mean) / spread), torch.tensor(shares).float()
    torch.manual_seed(rng.integers(1 << 30))
    network = torch.nn.Sequential(
        torch.nn.Linear(len(mean), UNITS), torch.nn.ReLU(), torch.nn.Linear(UNITS, 1)
    )
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    for step, batch in enumerate(
        rng.choice(len(features), (STEPS, BATCH), p=weights**0.7 / (weights**0.7).sum())
    ):
        optimiser.param_groups[0]["lr"] = 0.01 * (1 - step / STEPS)
        logits = network(inputs[batch] + 0.15 * torch.randn(BATCH, len(mean)))[:, 0]
        torch.nn.functional.binary_cross_entropy_with_logits(logits, shares[batch]).backward()
        optimiser.step()
        optimiser.zero_grad()
    first, bias, second, last = (parameter.detach().numpy() for parameter in network.parameters())
    hidden = np.vstack([(first / spread).T, bias - first / spread @ mean])
    return BoundaryClassifier(np.ascontiguousarray(hidden), np.append(second, last))


def fit_classifier(starts, first_scorer, pace, rng):
    """Fit on the merges of a simpler scorer, then also on those that the fitted one leads to."""
    met = borders_met(starts[::2], first_scorer, pace, rng)
    met += borders_met(starts, fit_perceptron(met, rng), pace, rng)
    return fit_perceptron(met, rng)


def without_votes(graph):
    return replace(graph, columns={name: at for name, at in graph.columns.items() if "vote" not in name})


def fit_early(cases, rng):
    return fit_classifier([(each.graph, overlaps) for each, overlaps in cases], by_strength, EARLY_PACE, rng)


def fit_late(cases, early, plan, rng):
    starts = [(gather_voters(each.graph, early, plan, seed=0).graph, overlaps) for each, overlaps in cases]
    starts = [(graph, overlaps) for graph, overlaps in starts if len(graph.ends)]
    return fit_classifier(starts, lambda graph: early(without_votes(graph)), LATE_PACE, rng)


def cut_scores(overlaps, regions):
    """Covering summed over people, their number, PRI and VI. Overlaps give them without painting the cut."""
    shares = add_rows(overlaps.reshape(len(overlaps), -1), regions, regions.max() + 1).astype(float)
    shares = shares.reshape(-1, *overlaps.shape[1:])
    ours, theirs = shares.sum(axis=2, keepdims=True), shares.sum(axis=0)
    people = len(theirs)
    covered = (theirs * (shares / (ours + theirs - shares)).max(axis=0)).sum()
    pri = 1 - ((ours**2).sum() + (theirs**2).sum() - 2 * (shares**2).sum()) / people
    return covered, people, pri, (2 * bits(shares).sum() - bits(ours).sum() - bits(theirs).sum()) / people


def scores(cases, classifiers, plan, thresholds):
    """(thresholds, 3): covering, PRI and VI."""
    rows = []
    for superpixels, overlaps in cases:
        hierarchy = build_hierarchy(superpixels, classifiers, plan, seed=0)
        rows.append([cut_scores(overlaps, hierarchy.cut(hierarchy.count_at(1, each))) for each in thresholds])
    covered, people, pri, vi = np.mean(rows, axis=0).T
    return np.c_[covered / people, pri, vi]


def save(classifiers, path):
    arrays = {
        f"{stage}.{name}": array
        for stage, classifier in classifiers._asdict().items()
        for name, array in vars(classifier).items()
    }
    np.savez(path, **arrays)


def main(work, deep):
    cases, rng = fitting_cases(work, deep), np.random.default_rng(0)
    early = fit_early(cases, rng)
    classifiers = Classifiers(early, fit_late(cases, early, Plan(), rng))
    save(classifiers, classifiers_path(deep))
    by_threshold = scores(tuning_cases(work, deep), classifiers, Plan(), THRESHOLDS)
    for threshold, (covering, pri, vi) in zip(THRESHOLDS, by_threshold, strict=True):
        print(f"{threshold}: covering {covering:.4f}, PRI {pri:.4f}, VI {vi:.3f}")


if __name__ == "__main__":
    main(sys.argv[1], deep="--deep" in sys.argv)
