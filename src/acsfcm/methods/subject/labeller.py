"""A matte as labels and memberships."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from acsfcm.engine.fcm import Assignment
from acsfcm.image import Image, Window
from acsfcm.matting.matte import Matte
from acsfcm.methods.labelling import Memberships

SUBJECT, BACKGROUND = 1, 2


@dataclass(frozen=True)
class MatteLabeller:
    picture: Image
    matte: Matte
    spreads: NDArray[np.float32]
    """By label, from 0: the mean squared distance of its pixels to its centre."""
    count: int = 2
    m: float = 2.0

    def windows(self, memberships: Memberships) -> list[Window]:
        return self.matte.tiles()

    def assign(self, window: Window, memberships: Memberships) -> Assignment:
        opacity, nothing = self.matte.alpha(window).ravel(), np.empty(0, np.float32)
        labels = np.subtract(BACKGROUND, opacity >= 128, dtype=np.uint16)
        if memberships == "none":
            return Assignment(labels, nothing, np.empty((0, len(labels)), np.float32))
        if memberships == "largest":
            largest = np.divide(np.maximum(opacity, 255 - opacity), 255, dtype=np.float32)
            return Assignment(labels, self.spreads.take(labels), largest[None])
        return Assignment(labels, nothing, np.divide([opacity, 255 - opacity], 255, dtype=np.float32))
