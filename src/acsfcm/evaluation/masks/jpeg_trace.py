"""Tell that 8-bit values were once a JPEG: it gives its own blocks back unchanged, and few others."""

import numpy as np

from acsfcm.evaluation.overlap import Labels

_USUAL_QUALITIES = (50, 60, 70, 75, 80, 85, 90, 92, 95)
_MOST_BLOCKS = 64
_FEWEST_BLOCKS = 4


def _mixed_blocks(page: Labels) -> Labels:
    """Some of the 8×8 blocks that hold three or more values, one for each pattern."""
    rows, columns = (side // 8 for side in page.shape)
    grid = np.ascontiguousarray(page[: 8 * rows, : 8 * columns]).reshape(rows, 8, columns, 8)
    lines, flat_line = grid.view(np.uint64)[..., 0], grid[:, :1, :, 0] * np.uint64(0x0101010101010101)
    blocks = grid.swapaxes(1, 2)[(lines != flat_line).any(axis=1)].reshape(-1, 64)
    blocks = blocks[:: 1 + len(blocks) // (64 * _MOST_BLOCKS)]
    patterns = blocks - blocks.min(axis=1, keepdims=True)
    is_mixed = ((patterns > 0) & (patterns < patterns.max(axis=1, keepdims=True))).any(axis=1)
    _, firsts = np.unique(patterns[is_mixed].view("V64"), return_index=True)
    return blocks[is_mixed][firsts[:: 1 + len(firsts) // _MOST_BLOCKS]].reshape(-1, 8, 8)


def _unchanged(blocks: Labels) -> int:
    """How many of the blocks survive JPEG, at the quality that suits them best."""
    if not len(blocks):
        return 0
    from imagecodecs import jpeg8_decode, jpeg8_encode

    again = (jpeg8_decode(jpeg8_encode(blocks.reshape(-1, 8), level=level)) for level in _USUAL_QUALITIES)
    return max(int((strip.reshape(blocks.shape) == blocks).all(axis=(1, 2)).sum()) for strip in again)


def came_from_jpeg(page: Labels) -> bool:
    blocks = _mixed_blocks(page)
    if len(blocks) < _FEWEST_BLOCKS or (kept := _unchanged(blocks)) < _FEWEST_BLOCKS - 1 + len(blocks) / 4:
        return False
    # Drawn ramps survive too, but no better on JPEG's grid than off it.
    others = np.concatenate([_mixed_blocks(page[shift:, shift:]) for shift in range(1, 8)])
    return kept / len(blocks) > 2 * _unchanged(others) / max(len(others), 1)
