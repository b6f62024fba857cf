"""The principal components that a vision model's features are reduced to, for classes."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from acsfcm.errors import AcsfcmError

_AXES = 24


@dataclass(frozen=True, eq=False)
class DeepBasis:
    model: str
    mean: NDArray[np.float64]
    axes: NDArray[np.float64]
    scale: float
    """Brings the components to the colour features' units."""

    @classmethod
    def fit(
        cls, model: str, parts: list[tuple[NDArray[np.floating], NDArray[np.float32]]], spread: float
    ) -> "DeepBasis":
        """From (vectors, weights) pairs, so that the components have this spread."""
        total = sum(float(weights.sum()) for _, weights in parts)
        mean = sum(weights.astype(np.float64) @ vectors for vectors, weights in parts) / total
        centred = ((vectors - mean) * np.sqrt(weights / total)[:, None] for vectors, weights in parts)
        variances, axes = np.linalg.eigh(sum(part.T @ part for part in centred))
        axes = axes[:, ::-1][:, :_AXES].T
        axes = axes * np.sign(axes[np.arange(len(axes)), np.abs(axes).argmax(axis=1)])[:, None]
        scale = spread / max(float(variances[-_AXES:].sum()), 1e-4) ** 0.5
        # Rounded, so that the saved model is short and is exactly what was used.
        return cls(model, np.round(mean, 6), np.round(axes, 5), float(f"{scale:.6g}"))

    @property
    def names(self) -> list[str]:
        return [f"deep {number}" for number in range(1, len(self.axes) + 1)]

    def planes(self, vectors: NDArray[np.floating]) -> NDArray[np.float32]:
        """(count, features) vectors as (components, count) planes."""
        if vectors.shape[1] != len(self.mean):
            raise AcsfcmError(
                f"The classes were fitted on {self.model}, and --deep-model gives other features."
            )
        return (self.scale * self.axes @ (vectors - self.mean).T).astype(np.float32)
