"""An array of numbers as its runs along rows, which are few beside its pixels."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Runs(NamedTuple):
    numbers: NDArray[Any]
    starts: NDArray[np.int64]
    """Flat indices."""
    lengths: NDArray[np.int64]
    firsts: NDArray[np.int64]
    """(axes, runs): the coordinates of each one's first pixel."""

    @classmethod
    def of(cls, numbers: NDArray[Any], origin: tuple[int, ...]) -> "Runs":
        """`origin` is the place of the array's first pixel in the whole image."""
        begins = np.ones(numbers.shape, bool)
        np.not_equal(numbers[..., 1:], numbers[..., :-1], out=begins[..., 1:])
        starts = np.flatnonzero(begins)
        firsts = np.array(np.unravel_index(starts, numbers.shape)) + np.array(origin)[:, None]
        return cls(numbers[begins], starts, np.diff(starts, append=numbers.size), firsts)

    def where(self, chosen: NDArray[Any]) -> "Runs":
        return Runs(self.numbers[chosen], self.starts[chosen], self.lengths[chosen], self.firsts[:, chosen])
