"""The pretrained model that outlines what is pointed at: SAM 2.1 tiny (Ravi et al., 2024)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import PIL.Image
from numpy.typing import NDArray

from acsfcm.networks import runtime
from acsfcm.networks.pretrained import SAM, Network

ENCODER, DECODER = Network("sam-encoder", SAM), Network("sam-decoder", SAM)
AREA = 448 * 672  # the pixels that it sees, whatever the photo's size
OUTSIDE, INSIDE, TOP_LEFT, BOTTOM_RIGHT, _END = range(5)
_STEP = 32  # its sides are multiples of this

Logits = NDArray[np.float32]
Prompt = tuple[float, float, int]
"""x and y as shares of the width and the height, and the point's kind."""


class Embedding(NamedTuple):
    """A picture as SAM sees it."""

    grids: dict[str, NDArray[np.float32]]
    source: str
    threads: int | None

    @classmethod
    def of(cls, rgb: NDArray[np.uint8], source: str, threads: int | None, area: int = AREA) -> "Embedding":
        shape = np.clip(rgb.shape[1] / len(rgb), 1 / 4, 4) ** np.array([0.5, -0.5]) * area**0.5
        size = [_STEP * round(side / _STEP) for side in shape]
        seen = np.asarray(PIL.Image.fromarray(rgb).resize(size, PIL.Image.Resampling.BICUBIC))
        grids = runtime.run(ENCODER.session(source, threads), {"rgb": seen[None]})
        return cls(dict(zip(("fine", "middle", "coarse"), grids, strict=True)), source, threads)

    @property
    def shape(self) -> tuple[int, ...]:
        """Of its masks."""
        return self.grids["fine"].shape[1:3]

    def masks(self, prompts: Sequence[Prompt], earlier: Logits | None = None) -> tuple[Logits, Logits]:
        """Four masks as log odds, and the IoU that it expects of each.

        The first is for prompts that leave no doubt. The others are guesses at a part and at the whole.
        """
        points = np.array([*prompts, (0, 0, _END)], np.float32)
        down, across = ((np.arange(side) + 0.5) / side for side in self.grids["coarse"].shape[1:3])
        inputs = self.grids | {
            "cells": np.dstack(np.meshgrid(across, down)).reshape(-1, 2).astype(np.float32),
            "points": points[:, :2],
            "kinds": points[:, 2].astype(np.int64),
            "earlier": np.zeros(self.shape, np.float32) if earlier is None else earlier.clip(-32, 32),
        }
        masks, ratings = runtime.run(DECODER.session(self.source, self.threads), inputs)
        return masks, ratings
