"""Closed-form matting (Levin, Lischinski and Weiss, TPAMI 2008), solved by conjugate gradients.

Within every 3×3 window, alpha should be a linear function of colour. That makes a matting Laplacian with
a 5×5 stencil, which is built only for the unknown pixels.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from acsfcm.core.grids import dilated
from acsfcm.core.jit import ConstU8x2, F32x1, F32x2, F64x2, I32x1, I64x1, inline, kernel

Plane = NDArray[np.float32]

_CENTRE = 12  # of a stencil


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


@kernel
def _build_laplacian(
    rgb: ConstU8x2,
    width: int,
    centres: I64x1,
    rows: I32x1,
    epsilon: float,
    whitened: F64x2,
    stencils: F32x2,
) -> None:
    """Add the windows around `centres` to `stencils`. `rows` is each pixel's stencil, or -1 if known."""
    red, green, blue = whitened[0], whitened[1], whitened[2]
    for centre in centres:
        mean_r = mean_g = mean_b = 0.0
        for i in range(9):
            pixel = np.uint64(centre + (i // 3 - 1) * width + i % 3 - 1)
            red[i], green[i], blue[i] = rgb[pixel, 0], rgb[pixel, 1], rgb[pixel, 2]
            mean_r, mean_g, mean_b = mean_r + red[i], mean_g + green[i], mean_b + blue[i]
        rr = gg = bb = epsilon
        rg = rb = gb = 0.0
        for i in range(9):
            r, g, b = red[i] - mean_r / 9, green[i] - mean_g / 9, blue[i] - mean_b / 9
            red[i], green[i], blue[i] = r, g, b
            rr, gg, bb, rg, rb, gb = rr + r * r, gg + g * g, bb + b * b, rg + r * g, rb + r * b, gb + g * b
        # With the scatter matrix factored as L D Lᵀ, its inverse is never formed.
        green_by_red, blue_by_red = rg / rr, rb / rr
        green_left = gg - rg * green_by_red
        blue_by_green = (gb - rg * blue_by_red) / green_left
        blue_left = bb - rb * blue_by_red - blue_by_green * blue_by_green * green_left
        for i in range(9):
            green[i] -= green_by_red * red[i]
            blue[i] -= blue_by_red * red[i] + blue_by_green * green[i]
        for i in range(9):
            row = rows[np.uint64(centre + (i // 3 - 1) * width + i % 3 - 1)]
            if row < 0:
                continue
            r, g, b = red[i] / rr, green[i] / green_left, blue[i] / blue_left
            own, corner = np.uint64(row), _CENTRE - 5 * (i // 3) - i % 3
            for j in range(9):
                affinity = 1 / 9 + r * red[j] + g * green[j] + b * blue[j]
                stencils[own, np.uint64(corner + 5 * (j // 3) + j % 3)] -= affinity
            stencils[own, _CENTRE] += 1


@inline
def _row_times(stencils: F32x2, row: int, values: F32x1, corner: int, width: int) -> np.float32:
    total = np.float32(0)
    for down in range(5):
        for across in range(5):
            total += stencils[row, 5 * down + across] * values[np.uint64(corner + down * width + across)]
    return total


@kernel
def _conjugate_gradients(
    stencils: F32x2, pixels: I64x1, width: int, iterations: int, alpha: F32x1, direction: F32x1, work: F32x2
) -> None:
    """Improve `alpha` at `pixels`, with Jacobi's preconditioner. `work[0]` comes as the right-hand side.

    `alpha` and `direction` have a margin of two rows and two pixels at each end.
    """
    residual, product, inverse = work[0], work[1], work[2]
    margin = 2 * width + 2
    agreement = 0.0
    for row in range(len(pixels)):
        residual[row] -= _row_times(stencils, row, alpha, pixels[row], width)
        inverse[row] = np.float32(1) / stencils[row, _CENTRE]
        direction[np.uint64(pixels[row] + margin)] = residual[row] * inverse[row]
        agreement += residual[row] ** 2 * inverse[row]
    for _ in range(iterations):
        curvature = 0.0
        for row in range(len(pixels)):
            product[row] = _row_times(stencils, row, direction, pixels[row], width)
            curvature += product[row] * direction[np.uint64(pixels[row] + margin)]
        if curvature < 1e-9:
            return
        step, earlier, agreement = np.float32(agreement / curvature), agreement, 0.0
        for row in range(len(pixels)):
            residual[row] -= step * product[row]
            agreement += residual[row] ** 2 * inverse[row]
        kept = np.float32(agreement / earlier)
        for row in range(len(pixels)):
            pixel = np.uint64(pixels[row] + margin)
            alpha[pixel] += step * direction[pixel]
            direction[pixel] = residual[row] * inverse[row] + kept * direction[pixel]


def solve_alpha(
    rgb: NDArray[np.uint8],
    guess: Plane,
    unknown: NDArray[np.bool_],
    pull: Plane | float,
    epsilon: float,
    iterations: int,
) -> Plane:
    """Alpha that equals `guess` except where `unknown`, and is drawn to it there with the weight `pull`.

    A window is taken as plain when its squared deviations, in 8-bit levels, add up to less than `epsilon`.
    """
    height, width = guess.shape
    pixels = np.flatnonzero(unknown)
    if min(height, width) < 3 or not len(pixels):
        return guess
    rows = np.full(guess.size, -1, np.int32)
    rows[pixels] = np.arange(len(pixels))
    centres = np.zeros(guess.shape, bool)
    centres[1:-1, 1:-1] = dilated(unknown)[1:-1, 1:-1]
    stencils = np.zeros((len(pixels), 25), np.float32)
    colours = np.ascontiguousarray(rgb).reshape(-1, 3)
    _build_laplacian(colours, width, np.flatnonzero(centres), rows, epsilon, np.empty((3, 9)), stencils)

    pulls = np.broadcast_to(pull, guess.shape)[unknown] + 1e-5  # never singular
    stencils[:, _CENTRE] += pulls
    work = np.empty((3, len(pixels)), np.float32)
    work[0] = pulls * guess[unknown]
    margin = 2 * width + 2
    padded, direction = np.zeros((2, guess.size + 2 * margin), np.float32)
    alpha = padded[margin:-margin].reshape(guess.shape)
    alpha[:] = guess
    _conjugate_gradients(stencils, pixels, width, iterations, padded, direction, work)
    return alpha.clip(0, 1, out=alpha)
