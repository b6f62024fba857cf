"""The Euclidean distance transform, in any number of dimensions.

Felzenszwalb and Huttenlocher, "Distance transforms of sampled functions", Theory of Computing 8, 2012.
SciPy's gives the same distances in several times the time and memory.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from acsfcm.jit import F32x2, allocating_kernel


@allocating_kernel
def _lower_envelopes(lines: F32x2, step: float) -> None:
    """Replace each squared distance by the least over its line of that there plus the squared way there."""
    length = lines.shape[1]
    vertices, heights, starts = np.empty(length), np.empty(length), np.empty(length)
    for line in lines:
        count = 0
        for index in range(length):
            if line[index] == 0 and 0 < index < length - 1 and line[index - 1] == line[index + 1] == 0:
                continue
            place, start = index * step, -np.inf
            while count:
                rise = line[index] - heights[count - 1]
                start = (rise / (place - vertices[count - 1]) + place + vertices[count - 1]) / 2
                if start > starts[count - 1]:
                    break
                count -= 1
            vertices[count], heights[count], starts[count] = place, line[index], start
            count += 1
        lowest = 0
        for index in range(length):
            if line[index] > 0:
                while lowest + 1 < count and starts[lowest + 1] < index * step:
                    lowest += 1
                line[index] = heights[lowest] + (index * step - vertices[lowest]) ** 2


def distance_transform(inside: NDArray[np.bool_], steps: Sequence[float], most: float) -> NDArray[np.float32]:
    """Each pixel's distance to the nearest one that is not `inside`, or `most` if that is less."""
    squares = inside * np.float32(most**2)
    for step in reversed(steps):
        _lower_envelopes(squares.reshape(-1, squares.shape[-1]), step)
        squares = np.ascontiguousarray(np.moveaxis(squares, -1, 0))
    return np.sqrt(squares, out=squares)
