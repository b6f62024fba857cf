"""The fuzzy c-means arithmetic, compiled.

Points are feature-major float32, taken a block at a time. Every inner loop runs along the points
of a block, which is what lets it vectorise; sums across blocks are kept in float64.
"""

import numpy as np

from acsfcm.core.jit import F32x1, F32x2, F64x1, F64x2, F64x3, U16x1, exact_kernel, inline, kernel

BLOCK = 512
SPARE_ROWS = 3  # scratch rows that the kernels need besides two a centre
_f32 = np.float32
_TINY = _f32(1e-20)  # added to squared distances, so a point on a centre belongs wholly to it
_HUGE = _f32(1e30)
_PATIENCE = 20
_OVERSHOOT, _MOMENTUM = 1.5, 0.6


@inline
def _log2(x: np.float32) -> np.float32:
    """The maths library's logarithm and power are calls, which would stop a loop from vectorising."""
    bits = _f32(x).view(np.int32)
    exponent = np.int32(np.int32(bits - np.int32(0x3F3504F3)) >> np.int32(23))
    mantissa = np.int32(bits - np.int32(exponent << np.int32(23))).view(np.float32)
    z = (mantissa - _f32(1)) / (mantissa + _f32(1))
    s = z * z
    return _f32(exponent) + z * (
        _f32(2.88539008) + s * (_f32(0.96179885) + s * (_f32(0.5767151) + s * _f32(0.43171769)))
    )


@inline
def _exp2(x: np.float32) -> np.float32:
    """2**x for x <= 0, bottoming out well above the denormal numbers."""
    x = max(x, _f32(-100))
    whole = np.floor(x + _f32(0.5))
    r = x - whole
    tail = _f32(0.05550411) + r * (_f32(0.00961813) + r * (_f32(0.00134004) + r * _f32(0.00015465)))
    power = np.int32(np.int32(np.int32(whole) + np.int32(127)) << np.int32(23)).view(np.float32)
    return power * (_f32(1) + r * (_f32(0.69314718) + r * (_f32(0.24022651) + r * tail)))


@inline
def _distances(points: F32x2, start: int, size: int, centre: F32x1, out: F32x1) -> None:
    """Squared distances, three features to a sweep: colour then needs just one."""
    features = len(centre)
    if features >= 3:
        x, y, z = points[0, start:], points[1, start:], points[2, start:]
        cx, cy, cz = centre[0], centre[1], centre[2]
        for i in range(size):
            dx, dy, dz = x[i] - cx, y[i] - cy, z[i] - cz
            out[i] = _TINY + dx * dx + dy * dy + dz * dz
    else:
        for i in range(size):
            out[i] = _TINY
    for feature in range(3 if features >= 3 else 0, features):
        x, cx = points[feature, start:], centre[feature]
        for i in range(size):
            dx = x[i] - cx
            out[i] += dx * dx


@inline
def _inverse_distances(
    points: F32x2, start: int, size: int, centre: F32x1, spare: F32x1, out: F32x1, total: F32x1
) -> None:
    """At m = 2 these are the memberships before normalising. Colour needs only one sweep."""
    if len(centre) == 3:
        x, y, z = points[0, start:], points[1, start:], points[2, start:]
        cx, cy, cz = centre[0], centre[1], centre[2]
        for i in range(size):
            dx, dy, dz = x[i] - cx, y[i] - cy, z[i] - cz
            inverse = _f32(1) / (_TINY + dx * dx + dy * dy + dz * dz)
            out[i] = inverse
            total[i] += inverse
    else:
        _distances(points, start, size, centre, spare)
        for i in range(size):
            inverse = _f32(1) / min(spare[i], _HUGE)
            out[i] = inverse
            total[i] += inverse


@inline
def _affinities(distances: F32x1, nearest: F32x1, size: int, m: float, out: F32x1, total: F32x1) -> None:
    """Memberships before normalising: (nearest / distance) ** (1 / (m - 1)), which cannot overflow."""
    if m == 2:
        for i in range(size):
            affinity = nearest[i] / distances[i]
            out[i] = affinity
            total[i] += affinity
    else:
        power = _f32(1 / (m - 1))
        for i in range(size):
            affinity = _exp2(power * _log2(nearest[i] / distances[i]))
            out[i] = affinity
            total[i] += affinity


@inline
def _accumulate(
    points: F32x2,
    weights: F32x1,
    first: int,
    stop: int,
    centres: F32x2,
    m: float,
    scratch: F32x2,
    sums: F64x2,
) -> float:
    """One pass. Returns J, and adds to `sums` each centre's Σ w uᵐ (x − v), followed by its Σ w uᵐ."""
    k, features = centres.shape
    nearest, total, factor = scratch[2 * k], scratch[2 * k + 1], scratch[2 * k + 2]
    objective = 0.0
    for start in range(first, stop, BLOCK):
        size = min(BLOCK, stop - start)
        w = weights[start:]
        # A point pulls centre j by (scratch[k + j] × factor)², times `scale`.
        for i in range(size):
            total[i] = 0
        cost, scale = _f32(0), 1.0
        if m == 2:
            for j in range(k):
                _inverse_distances(points, start, size, centres[j], scratch[j], scratch[k + j], total)
            for i in range(size):
                factor[i] = np.sqrt(w[i]) / total[i]
                cost += w[i] / total[i]
        else:
            for i in range(size):
                nearest[i] = _HUGE
            for j in range(k):
                row = scratch[j]
                _distances(points, start, size, centres[j], row)
                for i in range(size):
                    nearest[i] = abs(min(nearest[i], row[i]))  # a bare min compiles to slow masked stores
            power = _f32(1 / (m - 1))
            for j in range(k):
                row, pull = scratch[j], scratch[k + j]
                for i in range(size):
                    ratio = nearest[i] / row[i]
                    affinity = _exp2(power * _log2(ratio))
                    pull[i] = np.sqrt(affinity * ratio)
                    total[i] += affinity
            least = _HUGE
            for i in range(size):
                least = min(least, total[i])
            # Taken out of total ** -m, which a large m would drive below float32's range.
            scale = np.float64(least) ** -m
            for i in range(size):
                weight = w[i] * _exp2(_f32(m) * _log2(least / total[i]))
                factor[i] = np.sqrt(weight)
                cost += weight * total[i] * nearest[i]
        objective += scale * np.float64(cost)

        for j in range(k):
            pull, centre, out = scratch[k + j], centres[j], sums[j]
            # With fewer than three features, the last is read again and its sums are dropped.
            second, third = min(1, features - 1), min(2, features - 1)
            x, y, z = points[0, start:], points[second, start:], points[third, start:]
            cx, cy, cz = centre[0], centre[second], centre[third]
            mass = sx = sy = sz = _f32(0)
            for i in range(size):
                root = pull[i] * factor[i]
                share = root * root
                mass += share
                sx += share * (x[i] - cx)
                sy += share * (y[i] - cy)
                sz += share * (z[i] - cz)
            out[features] += scale * mass
            out[0] += scale * sx
            if features > 1:
                out[1] += scale * sy
            if features > 2:
                out[2] += scale * sz
            if features > 3:
                for i in range(size):
                    root = pull[i] * factor[i]
                    total[i] = root * root
            for feature in range(3, features):
                x, cx, sx = points[feature, start:], centre[feature], _f32(0)
                for i in range(size):
                    sx += total[i] * (x[i] - cx)
                out[feature] += scale * sx
    return objective


@kernel
def descend(
    points: F32x2,
    weights: F32x1,
    first: int,
    stop: int,
    nests: F64x3,
    m: float,
    passes: int,
    tolerance: float,
    scratch: F32x2,
    rounded: F32x2,
    moves: F64x2,
    sums: F64x3,
    objectives: F64x1,
) -> None:
    """Move each set of centres, in place, by up to `passes` − 1 FCM steps with momentum (Polyak, 1964).

    A set stops once a step would gain less than `tolerance` of its J, or when `_PATIENCE` such steps would
    not bring it below the value that `objectives` comes with. That array and `sums` end as its last pass
    left them.
    """
    count, k, features = nests.shape
    for nest in range(count):
        centres, totals, bar = nests[nest], sums[nest], objectives[nest]
        for turn in range(passes):
            for j in range(k):
                totals[j, features] = 0
                for feature in range(features):
                    rounded[j, feature], totals[j, feature] = centres[j, feature], 0
            objective = _accumulate(points, weights, first, stop, rounded, m, scratch, totals)
            objectives[nest], gain = objective, 0.0
            for j in range(k):
                for feature in range(features):
                    gain += totals[j, feature] * totals[j, feature] / (totals[j, features] + 1e-300)
            is_hopeless = turn > 1 and objective - _PATIENCE * gain > bar
            if turn == passes - 1 or gain <= tolerance * objective or is_hopeless:
                break
            for j in range(k):
                per_mass, agreement = 1 / (totals[j, features] + 1e-300), 0.0
                for feature in range(features):
                    agreement += moves[j, feature] * totals[j, feature]
                overshoot = _OVERSHOOT if turn else 1.0
                momentum = _MOMENTUM if turn and agreement > 0 else 0.0
                for feature in range(features):
                    moves[j, feature] = (
                        overshoot * totals[j, feature] * per_mass + momentum * moves[j, feature]
                    )
                    centres[j, feature] += moves[j, feature]


@exact_kernel
def assign(
    points: F32x2, centres: F32x2, m: float, scratch: F32x2, labels: U16x1, costs: F32x1, memberships: F32x2
) -> None:
    """Write each point's nearest centre, counted from 1.

    `costs`, unless empty, takes the squared distance to it. `memberships` takes all k rows, or just
    the largest if it has one row, or nothing if it has none.
    """
    k, count = len(centres), points.shape[1]
    nearest, total, best = scratch[2 * k], scratch[2 * k + 1], scratch[2 * k + 2]
    for start in range(0, count, BLOCK):
        size = min(BLOCK, count - start)
        for i in range(size):
            nearest[i] = np.inf
            total[i] = 0
            best[i] = 1
        for j in range(k):
            # Capping a row in place would compile to masked stores, which some processors are slow at.
            raw, row, label = scratch[k], scratch[j], _f32(j + 1)
            _distances(points, start, size, centres[j], raw)
            for i in range(size):
                distance, least, holder = min(raw[i], _HUGE), nearest[i], best[i]
                row[i] = distance
                best[i] = max(holder, label * _f32(distance < least))
                nearest[i] = min(least, distance)
        block_labels, block_costs = labels[start:], costs[start:]
        for i in range(size):
            block_labels[i] = np.int32(best[i])
        for i in range(min(size, len(block_costs))):
            block_costs[i] = nearest[i]
        if len(memberships):
            for j in range(k):
                _affinities(scratch[j], nearest, size, m, scratch[k + j], total)
            for j in range(len(memberships)):
                out, row = memberships[j, start:], scratch[k + j]
                if len(memberships) == k:
                    for i in range(size):
                        out[i] = row[i] / total[i]
                else:
                    for i in range(size):
                        out[i] = _f32(1) / total[i]
