"""Each training picture's region graph, and the hints that a user might give for it."""

import pickle
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import ndimage
from subject_pictures import Picture, training_pictures

from acsfcm.core.image import Image
from acsfcm.core.windows import bounds
from acsfcm.methods.analysis import ImageAnalysis
from acsfcm.methods.subject.clustering import Seeds
from acsfcm.methods.subject.nodes import Nodes, describe_nodes, saliency_features
from acsfcm.networks.backbone import Patches

STRIDE = 3  # clicks are placed on every third pixel


@dataclass
class Target:
    mask: np.ndarray
    shares: np.ndarray
    """How much of each node it covers."""


@dataclass
class Case:
    name: str
    photo: int
    nodes: Nodes
    saliency: np.ndarray
    node_map: np.ndarray
    main: Target | None
    others: list[Target]
    prior: np.ndarray | None = None
    """From a model that was not fitted on this photo, so that the clustering meets honest mistakes."""


def make_case(picture: Picture, deep: bool, cache: Path) -> Case:
    analysis = ImageAnalysis(Image(picture.rgb, is_color=True), threads=1)
    if deep:
        path = cache / f"{picture.name}.npy"
        if not path.exists():
            np.save(path, np.array(analysis.patches, np.float16))
        analysis.keep("patches", lambda: Patches(*np.load(path).astype(np.float32)))
    superpixels = analysis.superpixels(deep)
    nodes, node_map = describe_nodes(superpixels.graph, deep), superpixels.labels()
    saliency = saliency_features(superpixels.graph, nodes, analysis.working.lab.mean(axis=(1, 2)), deep)

    def target(mask: np.ndarray) -> Target:
        shares = np.bincount(node_map.ravel(), mask.ravel()) / np.bincount(node_map.ravel())
        return Target(mask[::STRIDE, ::STRIDE].copy(), shares.astype(np.float32))

    return Case(
        picture.name,
        picture.photo,
        nodes,
        saliency.astype(np.float16),
        node_map[::STRIDE, ::STRIDE].astype(np.int16),
        None if picture.main is None else target(picture.main),
        [target(mask) for mask in picture.others if mask[::STRIDE, ::STRIDE].any()],
    )


def load_cases(data: Path, deep: bool, cache: Path) -> list[Case]:
    """Delete the cache's `.pickle` files after a change to the graph or the features."""
    cache.mkdir(parents=True, exist_ok=True)
    path = cache / ("deep.pickle" if deep else "plain.pickle")
    if not path.exists():
        path.write_bytes(
            pickle.dumps([make_case(picture, deep, cache) for picture in training_pictures(data)])
        )
    return pickle.loads(path.read_bytes())


def no_labels(case: Case) -> Seeds:
    return Seeds(*np.zeros((2, len(case.nodes)), bool))


def boxed(case: Case, target: Target, slack: np.ndarray) -> Seeds:
    """`slack` widens the tight box on each side, as a share of its size."""
    rows, columns = bounds(target.mask)
    start, stop = np.array([columns.start, rows.start]), np.array([columns.stop, rows.stop])
    size = target.mask.shape[::-1]
    left, top = (start - slack[:2] * (stop - start)).round().clip(0).astype(int)
    right, bottom = np.minimum(stop + slack[2:] * (stop - start), size).round().astype(int)
    inside, total = (
        np.bincount(part.ravel(), minlength=len(case.nodes))
        for part in (case.node_map[top:bottom, left:right], case.node_map)
    )
    outside = 1 - (inside + 1e-6) / (total + 1e-6)
    box = tuple(np.array([left, top, right, bottom]) / np.tile(size, 2))
    return no_labels(case).boxed(box, outside)


def clicked(case: Case, target: Target, labels: Seeds, chosen: np.ndarray, care: float, rng) -> Seeds | None:
    """With one more click on an error of the `chosen` nodes: at the middle of the largest if `care` is 1."""
    # A click on a sliver of a node is dealt with among the pixels, and never reaches the clustering.
    is_wrong = np.where(chosen, target.shares < 0.6, target.shares > 0.4)
    is_free = (is_wrong & ~(labels.subject | labels.background))[case.node_map]
    mask = chosen[case.node_map]
    depth = is_free * sum(
        ndimage.distance_transform_cdt(np.pad(wrong, 1))[1:-1, 1:-1]
        for wrong in (target.mask & ~mask, mask & ~target.mask)
    )
    if not depth.any():
        return None
    pixel = rng.choice(np.flatnonzero(depth >= care * depth.max()))
    node = np.arange(len(chosen)) == case.node_map.flat[pixel]
    if target.mask.flat[pixel]:
        return labels._replace(subject=labels.subject | node)
    return labels._replace(background=labels.background | node)


def scribbled(case: Case, target: Target, rng: np.random.Generator) -> Seeds:
    """Up to two straight strokes on each side, which stop at the outline."""
    sides = np.zeros((2, len(case.nodes)), bool)
    for side, mask, shares in zip(
        sides, (target.mask, ~target.mask), (target.shares, 1 - target.shares), strict=True
    ):
        places = np.argwhere(mask)
        for _ in range(rng.integers(3) if len(places) else 0):
            start, end = rng.choice(places, 2)
            line = np.linspace(start, start + rng.random() * (end - start), 40).astype(int)
            side[case.node_map[tuple(line.T)]] = True
        side &= shares > 0.5
    return Seeds(*sides)
