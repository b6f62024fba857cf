"""Features from a pretrained vision model, reduced to their principal components."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class DeepBasis:
    model: str
    mean: NDArray[np.float64]
    axes: NDArray[np.float64]
    scale: float

    @property
    def names(self) -> list[str]:
        return [f"deep {number}" for number in range(1, len(self.axes) + 1)]
