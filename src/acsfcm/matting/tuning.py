"""How firmly a matte is held, which depends on how much is known about its outline."""

from typing import NamedTuple

import numpy as np

from acsfcm.matting.closed_form import Plane


class Tuning(NamedTuple):
    epsilon: float
    """Colour variation below this is noise to the solver."""
    line_epsilon: float
    """The same for upsampling."""
    pull: float
    """Draws each level to the one above it."""
    iterations: int
    snap: float
    """Alpha this near to 0 or 1 is made so, which keeps haze from spreading."""

    def snapped(self, alpha: Plane) -> Plane:
        stretched = (alpha - np.float32(self.snap)) / np.float32(1 - 2 * self.snap)
        return stretched.clip(0, 1, out=stretched)


WITH_TRIMAP = Tuning(epsilon=0.01, line_epsilon=1, pull=0, iterations=12, snap=0.025)
WITH_MASK = Tuning(epsilon=25, line_epsilon=50, pull=0.1, iterations=8, snap=0.05)
