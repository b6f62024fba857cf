"""The one thing that a point or a box means, and the things that a class or a subject is made of.

SAM knows where a thing ends, but not whether a part, the whole or a group is meant. Our clustering knows the
reverse. Each offers masks, and a small MLP weighs them by how they stand to each other and to the picture.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from acsfcm.core.windows import Window, bounds
from acsfcm.matting.pyramid import Constraints
from acsfcm.methods.analysis import ImageAnalysis
from acsfcm.methods.regions.adjacency import Table
from acsfcm.methods.subject.clustering import load_networks, sigmoid
from acsfcm.methods.subject.masks import Mask, Planes, depths, joined_to, resized, without_specks
from acsfcm.methods.subject.nodes import Values
from acsfcm.methods.subject.view import Crop, View
from acsfcm.networks.sam import BOTTOM_RIGHT, INSIDE, TOP_LEFT, Embedding, Logits, Prompt

SUREST = 5  # log odds; beyond it, one mask could overrule all the others
KINDS = 6  # of offer

_LARGE_PART, _FEW_PARTS = 0.03, 3  # a share of the picture, and a count
_MOST_PROMPTS = 40
_MOSTLY = 0.55
_LEAST_JOINED, _LEAST_APART = 0.15, 0.05  # of the largest thing; less is a bag or a shoe, or a speck


class Offers(NamedTuple):
    masks: Logits
    """On SAM's grid. The first is ours."""
    features: Table


def log_odds(memberships: Values) -> Values:
    floor = np.exp(-SUREST)
    return np.log((memberships + floor) / (1 - memberships + floor))


def corners(box: Window, shape: tuple[int, ...]) -> list[Prompt]:
    (rows, columns), (height, width) = box, shape
    return [
        (columns.start / width, rows.start / height, TOP_LEFT),
        (columns.stop / width, rows.stop / height, BOTTOM_RIGHT),
    ]


def mask_prompt(mask: Mask, sam: Embedding) -> Logits:
    return SUREST * (2 * resized(mask, sam.shape) - 1)


def _fit_to_hint(mask: Mask, prompts: list[Prompt]) -> list[float]:
    """How well it fills the box, or else how near its middle the last point lies."""
    (x, y, kind), (height, width) = prompts[-1], mask.shape
    (left, top, _), (right, bottom, _) = corners(bounds(mask) or np.s_[0:1, 0:1], mask.shape)
    solidity = mask.mean() / ((right - left) * (bottom - top))
    if kind == BOTTOM_RIGHT:
        box = np.array(prompts)[:, :2]
        gaps = abs([(left, top), (right, bottom)] - box) / (box[1] - box[0])
        return [solidity, 1, gaps.mean(), gaps.max(), 0, 0]
    inside = depths(mask)
    offset = max(abs(2 * x - left - right) / (right - left), abs(2 * y - top - bottom) / (bottom - top))
    return [solidity, 0, 0, 0, inside[int(y * height), int(x * width)] / (inside.max() + 1), min(offset, 2)]


def _graph_features(view: View, masks: Mask) -> list[Values]:
    """Whether each mask is salient, has a real outline, is all of a piece, and differs from its surround."""
    nodes, unaided, (_, *shape) = view.nodes, view.clustered(view.labels_of(Constraints())), masks.shape
    places = (
        ((np.arange(side) + 0.5) * own / side).astype(int)
        for side, own in zip(shape, view.node_map.shape, strict=True)
    )
    node_map, count = view.node_map[np.ix_(*places)], len(nodes) + 1
    sizes = np.bincount(node_map.ravel(), minlength=count)[:-1] + 1e-3
    shares = np.array([np.bincount(node_map[mask], minlength=count)[:-1] for mask in masks]) / sizes

    def normalised(weights: Values) -> Values:
        return weights / (weights.sum(axis=1, keepdims=True) + 1e-6)

    one, other = np.moveaxis(shares[:, nodes.ends], 2, 0)
    outline, inner = normalised(abs(one - other) * nodes.lengths), normalised(one * other * nodes.lengths)
    inside, is_first_outside = normalised(shares * sizes), one < other
    beyond = np.where(is_first_outside, *nodes.ends.T)
    columns = [inside @ view.prior, inside @ unaided, shares @ (sizes * unaided) / (sizes @ unaided + 1)]
    columns += [(outline * unaided[beyond]).sum(axis=1), np.sqrt(shares @ nodes.frames)]
    columns += [weights @ nodes.boundaries for weights in (outline, inner)]
    for name in ("colour", "parts", "things"):
        space = nodes.spaces[name]
        steps = np.linalg.norm(np.diff(space[nodes.ends], axis=1)[:, 0], axis=1)
        variance = inside @ np.square(space).sum(axis=1) - np.square(inside @ space).sum(axis=1)
        columns += [outline @ steps, outline @ np.exp(-4 * steps), inner @ steps, np.sqrt(abs(variance))]
    return columns


def offers(
    view: View, sam: Embedding, prompts: list[Prompt], ours: Values, earlier: Mask | None = None
) -> Offers:
    """`ours` is the clustering's membership of each cell. `earlier` is a mask that the last point adds to."""
    own = resized(log_odds(ours), sam.shape)
    before = np.zeros_like(own) if earlier is None else mask_prompt(earlier, sam)
    masks, ratings = sam.masks(prompts, before)
    found = [(own, 0.0), *zip(masks, ratings, strict=True)]
    if prompts[0][2] == INSIDE and (box := bounds(own > 0)):  # SAM leans to parts, so it is shown our extent
        masks, ratings = sam.masks([*corners(box, sam.shape), *prompts])
        found.append((masks[0], ratings[0]))
    logits = np.array([mask for mask, _ in found]).clip(-SUREST, SUREST)
    chosen, flat = logits > 0, (logits > 0).reshape(len(logits), -1).astype(np.float32)
    areas, shared = flat.sum(axis=1) + 1, flat @ flat.T
    ious = shared / (areas + areas[:, None] - shared)
    columns: list[Any] = [
        np.eye(len(found), KINDS),
        [rating for _, rating in found],
        np.log(areas / flat.shape[1]),
    ]
    columns += [
        (logits > 1).sum(axis=(1, 2)) / ((logits > -1).sum(axis=(1, 2)) + 1),
        np.log(areas / areas.max()),
    ]
    columns += [ious[:, :5], ious.mean(axis=1), shared[0] / areas, shared[0] / areas[0]]
    columns += [[_fit_to_hint(mask, prompts) for mask in chosen], *_graph_features(view, chosen)]
    kept, size = flat @ (before > 0).ravel(), np.count_nonzero(before > 0)
    columns += [kept / areas, kept / (size + 1), np.full(len(found), np.log(len(prompts)))]
    return Offers(logits, np.column_stack(columns).astype(np.float32))


def meant_thing(
    view: View, sam: Embedding, prompts: list[Prompt], ours: Values, earlier: Mask | None = None
) -> Planes:
    """The membership of each cell."""
    masks, features = offers(view, sam, prompts, ours, earlier)
    [chooser] = load_networks("chooser", "chooser")
    scores = chooser(features)[:, 0]
    weights = np.exp(scores - scores.max())
    # Ours is taken at its own size, at which its outline is finer.
    logits = weights[0] * log_odds(ours) + resized(np.tensordot(weights[1:], masks[1:], 1), ours.shape)
    return sigmoid(logits / weights.sum()).astype(np.float32)


def _is_of_things(crop: Crop, mask: Mask) -> bool:
    """Cells and grains come in many small parts, or in grey. SAM would miss them, or take a clump for one."""
    sizes = np.bincount(ndimage.label(mask)[0].ravel())[1:]
    is_large = sizes > min(_LARGE_PART * mask.size, sizes.sum() / _FEW_PARTS)
    return bool(sizes[is_large].sum() > _MOSTLY * sizes.sum() and np.diff(crop.rgb).any())


def _candidates(sam: Embedding, inside: Mask) -> list[Planes]:
    """Again and again, SAM's largest mask that lies inside, at the deepest place still unclaimed."""
    found, left, (height, width) = [], inside.copy(), inside.shape
    rows, columns = np.ogrid[:height, :width]
    for _ in range(_MOST_PROMPTS):
        if (depth := depths(left)).max() < 2:  # only rims are left
            break
        row, column = divmod(int(depth.argmax()), width)
        left &= abs(rows - row) + abs(columns - column) > depth.max()
        point = (column + 0.5) / width, (row + 0.5) / height, INSIDE
        fitting = [mask for mask in sam.masks([point])[0] > 0 if inside[mask].sum() > _MOSTLY * mask.sum()]
        if fitting and (box := bounds(largest := max(fitting, key=np.count_nonzero))):
            found.append(sam.masks([*corners(box, inside.shape), point])[0][0])  # a box makes it cleaner
            left &= (found[-1] < -1) & ~largest
    return found


def things_in(analysis: ImageAnalysis, mask: Mask) -> NDArray[np.int32] | None:
    """A number for each thing in a mask of the picture, or None if it is not made of a photo's things.

    Each has SAM's outline, which may close a hole in the mask or leave a speck of it out.
    """
    crop = Crop.of(analysis, analysis.pyramid.whole)
    if not _is_of_things(crop, resized(mask, crop.rgb.shape) > 0.5):
        return None
    sam = crop.embedding(analysis)
    inside, claimed, things = resized(mask, sam.shape) > 0.5, np.zeros(sam.shape, bool), list[Planes]()
    for logits in sorted(_candidates(sam, inside), key=lambda logits: -np.count_nonzero(logits > 0)):
        own = logits > 0
        new = np.count_nonzero(own & inside & ~claimed)
        least = _LEAST_JOINED if claimed[joined_to(inside, own)].any() else _LEAST_APART
        if new > max(_MOSTLY * own.sum(), least * np.count_nonzero(things[0] > 0) if things else 0):
            things.append(logits)
            claimed |= own
    if claimed[inside].sum() < _MOSTLY * inside.sum():
        return None
    numbers, surest = np.zeros(mask.shape, np.int32), np.zeros(mask.shape, np.float32)
    for number, logits in enumerate(things, 1):
        logits = resized(logits, mask.shape)
        is_own = without_specks(logits > surest, mask)
        numbers[is_own], surest[is_own] = number, logits[is_own]
    return numbers if (valid := analysis.image.valid) is None else numbers * valid
