"""Which thing the hints mean, and where to look for its outline: in the whole picture, or closer."""

import math
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from scipy import ndimage

from acsfcm.core.grids import dilated
from acsfcm.core.windows import Window, bounds, overlap, shape_of, within
from acsfcm.matting.pyramid import FOREGROUND, Constraints, at_level, level_for
from acsfcm.methods.analysis import ImageAnalysis
from acsfcm.methods.subject.clicks import Click, Proposer, clicks_on, corrected
from acsfcm.methods.subject.clustering import Seeds, State, sigmoid
from acsfcm.methods.subject.masks import Mask, Planes, depths, joined_to, resized
from acsfcm.methods.subject.things import SUREST, corners, log_odds, mask_prompt, meant_thing
from acsfcm.methods.subject.view import CLOSER_AREA, Crop, View, closer_view, whole_view
from acsfcm.networks.sam import AREA, INSIDE, OUTSIDE, Embedding, Prompt

# The share of the picture below which a window is worth a closer look: with finer pixels, and without.
_SMALL, _TINY = 0.6, 0.2
_MARGIN = 0.12  # of the subject's size, on each side
_GRID = 16  # windows snap to so many steps along the picture's shorter side, so that they are used again
_LEAST_WINDOW = 48  # pixels
_PERHAPS = 0.3  # the membership from which a cell is kept in the window
_LEAST_MEMBERSHIP = 0.2
_LEAST_OUTLINE = 0.1  # the mean probability of a boundary along the outline of anything real
# How near the automatic outline a hint must be to add to it, for each unit of the root of the picture's area.
_NEAR_INSIDE, _NEAR_OUTSIDE, _NEAR_SCRAP = 0.012, 0.025, 0.05
_SCRAP = 0.01  # of the picture: so small a thing beside the subject is more likely a part of it
_SLIVER = 0.6  # a click lies on one if it is this much nearer to the outline than its superpixel's pixels are
_GAP, _MUCH_OF_FRAME = 0.02, 0.2  # one thing reaches across such a gap, as behind a post
_SECOND_THOUGHTS = 2  # corrections


@dataclass(frozen=True)
class Look:
    crop: Crop
    memberships: Planes
    """Of each cell, before any correction."""
    propose: Proposer
    is_unaided: bool = False
    proposals: dict[tuple[Click, ...], Mask] = field(default_factory=dict)
    """Kept, so that a further click costs only its own."""

    def mask(self, marks: Constraints) -> Mask:
        def kept(mask: Mask, taken: tuple[Click, ...]) -> Mask:
            if taken not in self.proposals:
                self.proposals[taken] = self.propose(mask, taken)
            return self.proposals[taken]

        return corrected(self.crop, self.memberships > 0.5, marks, kept)


def framed(subject: Window, whole: Window) -> Window:
    """With some background around it."""
    step, size = math.ceil(min(shape_of(whole)) / _GRID), math.sqrt(math.prod(shape_of(subject)))
    axes = []
    for axis in subject:
        margin = max(_MARGIN * size, (_LEAST_WINDOW - axis.stop + axis.start) / 2)
        first, last = math.floor((axis.start - margin) / step), math.ceil((axis.stop + margin) / step)
        axes.append(slice(first * step, last * step))
    return overlap((axes[0], axes[1]), whole)


def _closer_window(analysis: ImageAnalysis, subject: Window | None) -> Window | None:
    """None if the subject is too large to gain by it."""
    whole, valid = analysis.pyramid.whole, analysis.image.valid
    window = framed(subject or whole, whole)
    most = _SMALL if level_for(window, CLOSER_AREA) < level_for(whole) else _TINY
    is_small = math.prod(shape_of(window)) < most * math.prod(shape_of(whole))
    return window if is_small and (valid is None or valid[window].any()) else None


def _by_clustering(view: View, labels: Seeds, mask: Mask, taken: tuple[Click, ...]) -> Mask:
    shares, nodes, last = view.shares(mask), view.node_map, taken[-1]
    depth = depths(mask != last.is_subject)
    own = depth[nodes == nodes[last[:2]]]
    if own.astype(bool).mean() < 0.5 or depth[last[:2]] < _SLIVER * own.mean():
        return mask  # the click is on a sliver of its superpixel
    before, after = (
        labels.at([(nodes[click[:2]], click[2]) for click in clicks]) for clicks in (taken[:-1], taken)
    )
    return view.painted(view.clustered(after, State(before, 0.04 + 0.92 * shares))) > 0.5


def prompt_for(crop: Crop, click: Click) -> Prompt:
    height, width = shape_of(crop.cells)
    return (click.column + 0.5) / width, (click.row + 0.5) / height, INSIDE if click.is_subject else OUTSIDE


def _by_sam(crop: Crop, sam: Embedding, first: list[Prompt], mask: Mask, taken: tuple[Click, ...]) -> Mask:
    """The first mask that obeys the last click, in SAM's own order of trust."""
    masks, ratings = sam.masks(
        [*first, *(prompt_for(crop, click) for click in taken)], mask_prompt(mask, sam)
    )
    proposals = (resized(masks[index], mask.shape) > 0 for index in (0, *np.argsort(-ratings[1:]) + 1))
    return next((each for each in proposals if each[taken[-1][:2]] == taken[-1].is_subject), mask)


def pointed_at(view: View, labels: Seeds, clicks: list[Click]) -> Planes:
    """Points choose afresh, but one on the subject as it stands keeps all that is joined to it."""
    rows, columns = np.transpose([click[:2] for click in clicks if click.is_subject])
    before = view.painted(view.clustered(labels))
    after = view.painted(
        view.clustered(labels.at([(view.node_map[click[:2]], click[2]) for click in clicks]))
    )
    cells = np.maximum(after, before * joined_to(before > 0.5, (rows, columns)))
    if labels.box or labels.subject.any():
        return cells
    # Look-alikes elsewhere are other things.
    return np.where(joined_to(cells > 0.5, (rows, columns)), cells, np.minimum(cells, 1 - cells))


def _clustered_look(view: View, marks: Constraints) -> Look:
    labels = view.labels_of(marks)
    if points := clicks_on(view, Constraints(points=marks.points)):
        return Look(view, pointed_at(view, labels, points), partial(_by_clustering, view, labels))
    memberships = view.clustered(labels)
    # Where no node is sure, the likeliest will do, unless nothing is there at all.
    surest = memberships.max()
    lengths = view.nodes.lengths * ((memberships > surest / 2)[view.nodes.ends].sum(axis=1) == 1)
    is_outlined = lengths @ view.nodes.boundaries > _LEAST_OUTLINE * lengths.sum()
    is_there = labels.subject.any() or (is_outlined and (surest > _LEAST_MEMBERSHIP or marks.box))
    cells = view.painted(memberships * np.float32(1 / surest if is_there else 0))
    return Look(view, cells, partial(_by_clustering, view, labels), marks == Constraints())


def _one_thing(cells: Planes, click: Click) -> Planes:
    """Without look-alikes elsewhere. What fills much of the frame, as the sky does, may be in pieces."""
    near = dilated(cells > 0.5, math.ceil(_GAP / 2 * cells.size**0.5))
    own = joined_to(near, click[:2])
    if not own.any() or np.concatenate([own[0], own[-1], own[:, 0], own[:, -1]]).mean() > _MUCH_OF_FRAME:
        return cells
    return cells * (own | ~near)


def _sam_look(analysis: ImageAnalysis, view: View, marks: Constraints) -> Look:
    sam, first = view.embedding(analysis), clicks_on(view, Constraints(points=marks.points))
    if marks.box:
        prompts = corners(within(at_level(marks.box, view.level), view.cells), view.node_map.shape)
    else:
        prompts = [prompt_for(view, first[0])]

    def propose(mask: Mask, taken: tuple[Click, ...]) -> Mask:
        if marks.box or not taken[-1].is_subject or len(taken) > _SECOND_THOUGHTS:
            return _by_sam(view, sam, prompts, mask, taken)
        # An early point may still say that more was meant: the whole, or the group.
        ours = pointed_at(view, view.labels_of(marks), [*first, *taken])
        return (
            meant_thing(view, sam, [prompt_for(view, click) for click in (*first, *taken)], ours, mask) > 0.5
        )

    cells = meant_thing(view, sam, prompts, _clustered_look(view, marks).memberships)
    return Look(view, cells if marks.box else _one_thing(cells, first[0]), propose)


def _sam_again(analysis: ImageAnalysis, look: Look, marks: Constraints, window: Window) -> Look:
    """The thing is known, so a closer look needs no graph: SAM is given its box."""
    crop = Crop.of(analysis, window, CLOSER_AREA)
    earlier = crop.taken_from(look.crop, log_odds(look.memberships))
    sam = crop.embedding(analysis, AREA * 2 // 3)
    prompts = [prompt_for(crop, click) for click in clicks_on(crop, Constraints(points=marks.points))]
    box = bounds(earlier > 0)
    masks, _ = sam.masks([*(corners(box, earlier.shape) if box else ()), *prompts])
    logits = earlier + resized(masks[0], earlier.shape).clip(-SUREST, SUREST)
    return Look(crop, sigmoid(logits), partial(_by_sam, crop, sam, prompts))


def _is_near_outline(view: View, marks: Constraints, thing: Mask) -> bool:
    """Whether the hints mend the automatic subject, rather than choose another thing."""
    automatic = _clustered_look(view, Constraints()).memberships > 0.5
    marked = marks.any_foreground(view.level, view.cells)
    if not marked.any() or not automatic.any():
        return False
    distances = ndimage.distance_transform_edt(~marked) / marked.size**0.5
    reach = _NEAR_SCRAP if thing.mean() < _SCRAP else _NEAR_OUTSIDE
    return bool(distances[automatic].min() < reach and distances[~automatic].min(initial=1) < _NEAR_INSIDE)


def _looks(analysis: ImageAnalysis, marks: Constraints, deep: bool) -> list[Look]:
    """The closer look, if one is worth taking, and the look at the whole picture."""
    asks_sam, view = deep and bool(marks.box or marks.points), whole_view(analysis, deep)
    look_at = partial(_sam_look, analysis) if asks_sam else _clustered_look
    if marks.box:
        window = _closer_window(analysis, marks.box)
        return [look_at(closer_view(analysis, deep, window) if window else view, marks)]
    look = look_at(view, marks)
    if _is_near_outline(view, marks, look.memberships > 0.5):
        places = clicks_on(view, Constraints(points=marks.points))
        if not (places and _clustered_look(view, Constraints()).memberships[places[0][:2]] > 0.5):
            return _looks(analysis, Constraints(), deep)
        look, asks_sam = _clustered_look(view, marks), False  # it keeps the part that it is on
    if not (window := _closer_window(analysis, view.window_of(look.memberships > _PERHAPS))):
        return [look]
    if asks_sam:
        return [_sam_again(analysis, look, marks, window), look]
    return [_clustered_look(closer_view(analysis, deep, window), marks), look]


def _holds(crop: Crop, mask: Mask, marks: Constraints, whole: Window) -> bool:
    """Whether the subject is there, with all its marks, and runs into no side that is not the picture's."""
    limits = at_level(whole, crop.level)
    is_cut_off = any(
        (own.start > limit.start and lines[0].any()) or (own.stop < limit.stop and lines[-1].any())
        for own, limit, lines in zip(crop.cells, limits, (mask, mask.T), strict=True)
    )
    inside, everywhere = (marks.any_foreground(crop.level, cells).sum() for cells in (crop.cells, limits))
    return bool(mask.any() and not is_cut_off and inside == everywhere)


def doubt_about(analysis: ImageAnalysis, look: Look, mask: Mask) -> float:
    """One minus the fuzzy IoU of a mask with the beliefs behind it. It is 1 for an empty mask."""
    beliefs = [(look.memberships, mask)]
    if isinstance(look.crop, View) and look.is_unaided:  # the clustering hardens the prior's own doubt
        view = whole_view(analysis, look.crop.deep)
        beliefs.append((view.painted(sigmoid(view.prior)), view.taken_from(look.crop, mask) > 0.5))
    return 1 - float(
        np.mean([belief[own].sum() / (np.maximum(belief, own).sum() + 1e-6) for belief, own in beliefs])
    )


def best_look(analysis: ImageAnalysis, marks: Constraints, deep: bool) -> tuple[Look, Mask]:
    """The look that suits the hints, and the subject in it.

    The box and the first point say which thing is meant, or else the strokes do. The other hints correct it,
    and never wait for a new look.
    """
    first = Constraints(
        points=tuple(point for point in marks.points if point[2] == FOREGROUND)[:1], box=marks.box
    )
    if marks.painted and not (first.points or first.box):
        looks = _looks(analysis, Constraints(marks.painted), deep)
    else:
        looks = analysis.keep(("looks", deep, repr(first)), lambda: _looks(analysis, first, deep))
    for look in looks[:-1]:
        if _holds(look.crop, mask := look.mask(marks), marks, analysis.pyramid.whole):
            return look, mask
    return looks[-1], looks[-1].mask(marks)
