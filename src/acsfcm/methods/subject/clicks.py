"""Follow the hints on one view, a click at a time, so that each corrects the mask before it.

A click that the mask already obeys changes nothing. One in the body of a superpixel labels it, and the
clustering spreads that. One on a sliver along the outline moves only the pixels like it nearby.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from acsfcm.core.windows import shape_of, whole_window, widened
from acsfcm.matting.constraints import FOREGROUND, Constraints
from acsfcm.matting.starts import voted
from acsfcm.matting.upsampling import dilated
from acsfcm.measure.connected import Indices, components
from acsfcm.methods.subject.clustering import Seeds, State, cluster, subject_networks
from acsfcm.methods.subject.nodes import Values, squared_distances
from acsfcm.methods.subject.view import View

_ONE_BY_ONE = 6  # further corrections are made together, which bounds the time
_SLIVER = 0.6  # a click lies on one if it is this much nearer to the outline than its superpixel's pixels are
_MOST_SAMPLES = 64
_REACH, _LEAST_REACH, _MOST_REACH = 3, 5, 40  # of a local change: for each cell of its depth, and in cells
_COLOUR_REACH = 40  # in 8-bit levels
_LEAST_MEMBERSHIP = 0.2
_LEAST_OUTLINE = 0.1  # the mean probability of a boundary along the outline of anything real

Mask = NDArray[np.bool_]


class Click(NamedTuple):
    row: int
    column: int
    is_subject: bool
    node: int


class Look(NamedTuple):
    view: View
    memberships: Values
    chosen: Mask
    """The nodes that are subject."""


def _clicks_on(view: View, marks: Constraints) -> list[Click]:
    (height, width), clicks = shape_of(view.cells), []
    for x, y, side in marks.points:
        row, column = (y >> view.level) - view.cells[0].start, (x >> view.level) - view.cells[1].start
        if 0 <= row < height and 0 <= column < width and view.node_map[row, column] < len(view.nodes):
            clicks.append(Click(row, column, side == FOREGROUND, int(view.node_map[row, column])))
    return clicks


def _with(labels: Seeds, clicks: list[Click]) -> Seeds:
    subject, background = labels.subject.copy(), labels.background.copy()
    for click in clicks:
        subject[click.node], background[click.node] = click.is_subject, not click.is_subject
    return labels._replace(subject=subject, background=background)


def _places(mask: Mask) -> NDArray[np.float32]:
    return np.column_stack(np.divmod(np.flatnonzero(mask), mask.shape[1])).astype(np.float32)


def _depths(places: NDArray[np.float32], outline: NDArray[np.float32]) -> Values:
    return np.sqrt(squared_distances(places, outline).min(axis=1, initial=1e8)) + 0.5


def _outline(mask: Mask) -> NDArray[np.float32]:
    return _places(mask & dilated(~mask))


def _corrections(view: View, state: State, clicks: list[Click]) -> dict[Click, float]:
    """The clicks that call for another label on their superpixel, and how far from the outline they are."""
    chosen, is_labelled = state.memberships > 0.5, state.labels.subject | state.labels.background
    wrong = [
        click for click in clicks if chosen[click.node] != click.is_subject and not is_labelled[click.node]
    ]
    if not wrong:
        return {}
    outline, found = _outline(view.painted(chosen)), {}
    for click in wrong:
        cells = _places(view.node_map == click.node)
        places = np.vstack([click[:2], cells[:: len(cells) // _MOST_SAMPLES + 1]]).astype(np.float32)
        depths = _depths(places, outline)
        if depths[0] >= _SLIVER * depths[1:].mean():
            found[click] = float(depths[0])
    return found


def _next_clicks(corrections: dict[Click, float]) -> list[Click]:
    """Each side's clicks keep their order. Between the sides, people mend the larger error first."""
    firsts = {click.is_subject: click for click in reversed(corrections)}
    return [max(firsts.values(), key=corrections.__getitem__)]


def _connected(view: View, nodes: Mask) -> Indices:
    """A group for every node: those of `nodes` that touch share one."""
    ends = view.nodes.ends
    return components(len(nodes), *ends[nodes[ends].all(axis=1)].T)[0]


def _clustered(view: View, labels: Seeds, earlier: State | None, deep: bool) -> State:
    question = [*labels, *((*earlier.labels[:2], earlier.memberships) if earlier else ())]
    key = b"".join(np.asarray(part).tobytes() for part in question if part is not None)
    if key not in view.answers:
        memberships = cluster(view.nodes, view.prior, labels, earlier, subject_networks(deep))
        # A point can only add. An excluded point can only take away, and opens no hole elsewhere.
        if earlier and (labels.background <= earlier.labels.background).all():
            memberships = np.maximum(memberships, earlier.memberships)
        if earlier and (labels.subject <= earlier.labels.subject).all():
            groups = _connected(view, memberships <= 0.5)
            is_outside = np.isin(groups, groups[(earlier.memberships <= 0.5) | labels.background])
            is_hole = (memberships <= 0.5) & ~is_outside
            memberships = np.where(is_hole, earlier.memberships, np.minimum(memberships, earlier.memberships))
        view.answers[key] = memberships
    return State(labels, view.answers[key])


def _mend_locally(view: View, mask: Mask, clicks: list[Click]) -> None:
    """Around each click that `mask` disobeys, change the cells that are near it in place and colour."""
    wrong = [click for click in clicks if mask[click[:2]] != click.is_subject]
    if not wrong:
        return
    depths = _depths(np.array([click[:2] for click in wrong], np.float32), _outline(mask))
    for click, depth in zip(wrong, depths, strict=True):
        reach = min(_LEAST_REACH + _REACH * depth, _MOST_REACH)
        cell = slice(click.row, click.row + 1), slice(click.column, click.column + 1)
        window = widened(cell, int(reach), whole_window(mask.shape))
        rows, columns = np.ogrid[window]
        colours = view.rgb[window].astype(np.float32)
        # It stops half-way to any click of the other side.
        own, *others = (
            ((rows - other.row) ** 2 + (columns - other.column) ** 2) / reach**2
            + np.square(colours - view.rgb[other[:2]]).sum(axis=2) / _COLOUR_REACH**2
            for other in (click, *(other for other in clicks if other.is_subject != click.is_subject))
        )
        mask[window][own < np.min([np.ones_like(own), *others], axis=0)] = click.is_subject


def _chosen(view: View, state: State) -> Mask:
    """The subject's nodes. Where no node is sure, the likeliest will do, unless nothing is there at all."""
    surest = state.memberships.max()
    chosen = state.memberships > 0.5 * surest
    lengths = view.nodes.lengths * (chosen[view.nodes.ends].sum(axis=1) == 1)
    is_outlined = lengths @ view.nodes.boundaries > _LEAST_OUTLINE * lengths.sum()
    is_likely = surest > _LEAST_MEMBERSHIP or state.labels.box is not None
    return chosen & (state.labels.subject.any() or (is_outlined and is_likely))


def _pointed_at(view: View, unaided: State, point: Click, deep: bool) -> State:
    """The first point chooses afresh, but one on the subject as it stands keeps all that is joined to it."""
    state = _clustered(view, _with(unaided.labels, [point]), None, deep)
    groups = _connected(view, unaided.memberships > 0.5)
    kept = unaided.memberships * (groups == groups[point.node])
    return state._replace(memberships=np.maximum(state.memberships, kept))


def follow_hints(view: View, marks: Constraints, deep: bool) -> Look:
    """The box, the strokes and the first point say which thing is meant. The other clicks correct it."""
    clicks = _clicks_on(view, marks)
    state, steps = _clustered(view, view.labels_of(marks), None, deep), 0
    if first := next((click for click in clicks if click.is_subject), None):
        state = _pointed_at(view, state, first, deep)
    while corrections := _corrections(view, state, clicks):
        taken = _next_clicks(corrections) if steps < _ONE_BY_ONE else list(corrections)
        state, steps = _clustered(view, _with(state.labels, taken), state, deep), steps + 1
    return Look(view, state.memberships, _chosen(view, state))


def mask_of(look: Look, marks: Constraints) -> Mask:
    """The subject among the view's cells, whose outline need no longer be that of any superpixel."""
    view = look.view
    mask = view.painted(look.chosen)
    is_open = replace(marks, points=()).impose(mask, view.level, view.cells) & (
        view.node_map < len(view.nodes)
    )
    mask = voted(view.rgb, mask, is_open)
    _mend_locally(view, mask, _clicks_on(view, marks))
    return mask
