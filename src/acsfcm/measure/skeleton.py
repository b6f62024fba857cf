"""Skeletons: thin shapes to their centre lines (Guo and Hall, 1989), and measure those lines."""

import functools
import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acsfcm.core.jit import I64x1, U8x1, U8x2, kernel
from acsfcm.core.windows import Window, strides_of
from acsfcm.measure.connected import components

_SMOOTHING_PASSES = 3


@functools.cache
def _removable() -> NDArray[np.uint8]:
    """For each half-pass and neighbourhood, whether the centre goes. Bits run anticlockwise from east."""
    around = (np.arange(256)[:, None] >> np.arange(8) & 1).astype(bool)
    sides, corners = around[:, 0::2], around[:, 1::2]
    next_sides = np.roll(sides, -1, axis=1)
    crossings = (~sides & (corners | next_sides)).sum(axis=1)
    neighbours = np.minimum((sides | corners).sum(axis=1), (corners | next_sides).sum(axis=1))
    simple = (crossings == 1) & (neighbours >= 2) & (neighbours <= 3)
    halves = around, np.roll(around, 4, axis=1)
    return np.array([simple & ~((x[:, 1] | x[:, 2] | ~x[:, 7]) & x[:, 0]) for x in halves], np.uint8)


@kernel
def _thin(image: U8x1, around: I64x1, removable: U8x2, watched: I64x1, doomed: I64x1, looks: U8x1) -> None:
    # A pixel is looked at in the two half-passes after its neighbourhood changed, and no more.
    count = len(watched)
    half = 0
    while count:
        kept = 0
        removed = 0
        for index in range(count):
            pixel = watched[index]
            code = 0
            for bit in range(8):
                code |= image[pixel + around[bit]] << bit
            looks[pixel] -= 1
            if removable[half, code]:
                doomed[removed] = pixel
                removed += 1
            elif looks[pixel]:
                watched[kept] = pixel
                kept += 1
        for index in range(removed):
            image[doomed[index]] = 0
        for index in range(removed):
            for bit in range(8):
                pixel = doomed[index] + around[bit]
                if image[pixel]:
                    if not looks[pixel]:
                        watched[kept] = pixel
                        kept += 1
                    looks[pixel] = 2
        count = kept
        half = 1 - half


def thin(marked: NDArray[np.bool_]) -> NDArray[np.bool_]:
    padded = np.ascontiguousarray(np.pad(marked, 1))
    image = padded.view(np.uint8).ravel()
    width = padded.shape[1]
    around = np.array([1, 1 - width, -width, -1 - width, -1, width - 1, width, width + 1], np.int64)
    watched = np.flatnonzero(padded)
    _thin(image, around, _removable(), watched, np.empty_like(watched), image * 2)
    return padded[1:-1, 1:-1]


def directions(dimensions: int) -> NDArray[np.int64]:
    """One of each pair of opposite moves to a neighbouring pixel: 4 in a picture, 13 in a volume."""
    moves = list(itertools.product((-1, 0, 1), repeat=dimensions))
    return np.array(moves[len(moves) // 2 + 1 :])


def _centre_lines(numbers: NDArray[Any]) -> NDArray[np.bool_]:
    """Of shapes that have a rim of 0 around them all. Those that touch are parted first."""
    flat, inside = numbers.ravel(), numbers.ravel() > 0
    for offset in directions(numbers.ndim) @ strides_of(numbers.shape):
        inside[offset:] &= (flat[:-offset] == flat[offset:]) | (flat[:-offset] == 0)
    if numbers.ndim == 2:
        return thin(inside.reshape(numbers.shape))
    from skimage.morphology import skeletonize

    return skeletonize(inside.reshape(numbers.shape))


def _links(skeleton: NDArray[np.bool_], nodes: NDArray[np.intp]) -> NDArray[np.intp]:
    """(2, links) between neighbouring nodes. A diagonal that has a shorter way round would close a loop."""
    flat, strides, links = skeleton.ravel(), np.array(strides_of(skeleton.shape)), []
    for move in directions(skeleton.ndim):
        is_linked = flat[nodes + move @ strides]
        for part in {tuple(move * kept) for kept in itertools.product((0, 1), repeat=len(move))}:
            if any(part) and part != tuple(move):
                is_linked &= ~flat[nodes + part @ strides]
        links.append([np.flatnonzero(is_linked), np.searchsorted(nodes, nodes[is_linked] + move @ strides)])
    return np.hstack(links)


def _without_spurs(links: NDArray[np.intp], longest: NDArray[Any]) -> NDArray[np.intp]:
    """A side branch that is shorter than its shape is thick comes from a bump in the outline."""
    degrees = np.bincount(links.ravel(), minlength=len(longest))
    is_plain = (degrees[links] <= 2).all(axis=0)
    branches, count = components(len(longest), *links[:, is_plain])
    has_end = np.bincount(branches, degrees == 1, count) == 1
    is_spur = has_end[branches] & (np.bincount(branches)[branches] < longest)
    return links[:, ~is_spur[links].any(axis=0)]


def skeleton_sums(numbers: NDArray[Any], count: int, window: Window) -> dict[str, NDArray[Any]]:
    """What adds up across tiles of the skeletons of shapes 1 to `count`, within a window.

    "branch_points" are their number. "skeleton" is (axes, axes, shapes): each link's length times the outer
    product of its direction, so that its trace is the length in pixels.
    """
    numbers = np.pad(numbers, 1)
    skeleton = np.ascontiguousarray(_centre_lines(numbers))
    nodes = np.flatnonzero(skeleton)
    shapes, places = numbers.ravel()[nodes], np.array(np.unravel_index(nodes, numbers.shape)) - 1.0
    is_own = np.all(
        [(at >= span.start) & (at < span.stop) for at, span in zip(places, window, strict=True)], 0
    )
    # Twice the area over the perimeter is a strip's width. Across one axis alone, it is near enough.
    outline = np.bincount(numbers[1:][numbers[1:] != numbers[:-1]], minlength=count + 1)
    outline += np.bincount(numbers[..., 1:][numbers[..., 1:] != numbers[..., :-1]], minlength=count + 1)
    widths = np.bincount(numbers.ravel(), minlength=count + 1) / outline.clip(1)
    links = _without_spurs(_links(skeleton, nodes), 2 * widths[shapes])
    degrees = np.bincount(links.ravel(), minlength=len(nodes))
    for _ in range(_SMOOTHING_PASSES):  # a staircase of pixels is up to 8% longer than its line
        around = np.array([np.bincount(links.ravel(), at[links[::-1].ravel()], len(nodes)) for at in places])
        places = np.where(degrees == 2, places / 2 + around / 4, places)
    own = links[:, is_own[links[0]]]
    moves = places[:, own[1]] - places[:, own[0]]
    products = moves * moves[:, None] / np.linalg.norm(moves, axis=0).clip(1e-9)
    junctions = components(len(nodes), *links[:, (degrees[links] > 2).all(axis=0)])[0]
    firsts = np.unique(junctions, return_index=True)[1]
    forks = firsts[(degrees[firsts] > 2) & is_own[firsts]]
    return {
        "skeleton": np.array(
            [[np.bincount(shapes[own[0]], one, count + 1)[1:] for one in row] for row in products]
        ),
        "branch_points": np.bincount(shapes[forks], minlength=count + 1)[1:],
    }
