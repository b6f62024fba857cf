"""Drawn scenes for the counting network. Each is a picture with the number of every pixel's object."""

from typing import NamedTuple

import cv2
import numpy as np

SIDE = 176
ROWS, COLUMNS = np.indices((SIDE, SIDE), np.float32)
HAEMATOXYLIN, EOSIN, DAB = np.float32([(0.65, 0.70, 0.29), (0.07, 0.99, 0.11), (0.27, 0.57, 0.78)])


class Scene(NamedTuple):
    pixels: np.ndarray
    """(rows, columns, 1 or 3), in float32."""
    numbers: np.ndarray
    direction: np.ndarray
    """From the background's colour towards the objects'."""
    is_long: bool = False
    """Whether each connected part is one object, however it narrows, as a crack or a sieve does."""


def log_uniform(rng, low, high):
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def blurred(field, sigma):
    return cv2.GaussianBlur(field.astype(np.float32, copy=False), (0, 0), min(sigma, 12))


def texture(rng, grain, stretch=1.0):
    """Smooth noise with a deviation of 1, drawn out along a random direction."""
    if grain < 2 and stretch == 1:
        field = blurred(rng.standard_normal((SIDE, SIDE), np.float32), grain / 2)
    else:
        cells = rng.standard_normal((int(1.5 * SIDE / grain) + 4,) * 2, np.float32)
        angle = rng.uniform(0, np.pi)
        turn = np.array([(np.cos(angle), np.sin(angle)), (-np.sin(angle), np.cos(angle))])
        matrix = np.c_[turn / grain / [[stretch], [1]], [len(cells) / 2] * 2]
        flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
        field = cv2.warpAffine(cells, matrix, (SIDE, SIDE), flags=flags, borderMode=cv2.BORDER_REFLECT)
    return (field - field.mean()) / field.std()


def depths(numbers):
    """Each pixel's distance from the outline of its own object."""
    values, cross = numbers.astype(np.float32), cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
    is_inner = cv2.dilate(values, cross) == cv2.erode(values, cross)
    return (cv2.distanceTransform(is_inner.astype(np.uint8), cv2.DIST_L2, 5).clip(0, SIDE) + 0.5) * (
        numbers > 0
    )


def largest(values, numbers):
    """For each object, from 0."""
    most = np.full(numbers.max() + 1, 0.5, np.float32)
    np.maximum.at(most, numbers.ravel(), values.ravel())
    return most


def shape(rng, kind, radius, stretch, roughness):
    """A square patch that is positive inside the shape, and rises by about 1 a pixel."""
    long, short = radius * stretch**0.5, max(radius / stretch**0.5, 1.2)
    if kind == "rod":
        long, short = radius * stretch * 0.75, radius * 0.75
    reach = int(min(np.hypot(long, short * (kind == "plate")) * (1 + 2 * roughness), SIDE)) + 2
    y, x = np.ogrid[-reach : reach + 1, -reach : reach + 1]
    angle = rng.uniform(0, np.pi) if kind != "plate" or rng.random() < 0.6 else rng.integers(2) * np.pi / 2
    plane = ((x + rng.random() + 1j * (y + rng.random())) * np.exp(1j * angle)).astype(np.complex64)
    u, v = plane.real, plane.imag
    if kind == "rod":
        return short - np.hypot(np.maximum(abs(u) - long + short, 0), v + roughness * u * u / long)
    if kind == "plate":
        patch = np.minimum(long - abs(u), short - abs(v))
        holes = rng.integers(4)
        for place in (np.arange(holes) + 0.5) * 2 / max(holes, 1) - 1:
            hole = min(short, long / holes) * rng.uniform(0.25, 0.65)
            patch = np.minimum(patch, np.hypot(u - place * long, v) - hole)
        return patch
    if kind == "chip":
        angles = (np.arange(sides := rng.integers(4, 8)) + rng.uniform(-0.3, 0.3, sides)) * 2 * np.pi / sides
        return short * (0.85 - np.max([u / long * np.cos(a) + v / short * np.sin(a) for a in angles], axis=0))
    distance = np.hypot(u / long, v / short)
    if roughness:
        around = np.arctan2(v / short, u / long)
        distance /= 1 + sum(
            rng.normal(0, roughness / k) * np.cos(k * around + rng.uniform(0, 7)) for k in (2, 3, 5)
        )
    patch = short * (1 - distance)
    return np.minimum(patch, short * (distance - rng.uniform(0.3, 0.7))) if kind == "ring" else patch


def scattered(rng, width, kinds=None, cover=None):
    """Shapes that lie apart, touch or overlap a little."""
    every = ["disc"] * 4 + ["blob"] * 4 + ["seed"] * 2 + ["rod", "rod", "ring", "plate", "chip"]
    kinds = kinds or rng.choice(every, 1 if rng.random() < 0.8 else 4)
    cover = cover or log_uniform(rng, 0.02, 1.0)
    variety, overlap = rng.choice([0.02, 0.1, 0.2, 0.3, 0.6]), rng.choice([0, 0.03, 0.08, 0.15, 0.22])
    clumping, has_giants, is_heap = rng.choice([0, 0.4, 0.8]), rng.random() < 0.08, rng.random() < 0.25
    numbers, highest = np.zeros((SIDE, SIDE), np.int32), np.zeros((SIDE, SIDE), np.float32)
    placed = []
    for index in range(min(int(cover * (SIDE / width) ** 2) + 1, 160)):
        kind = kinds[rng.integers(len(kinds))]
        radius = width / 2 * np.exp(variety * np.clip(rng.normal(), -2, 2.2))
        radius = np.clip(radius * (rng.uniform(3, 8) if has_giants and index < 2 else 1), 1.3, 80)
        stretch = {"disc": 1.08, "ring": 1.2, "blob": 2, "seed": 4, "rod": 12, "plate": 5, "chip": 2}[kind]
        roughness = {"blob": 0.18, "seed": 0.08, "rod": 0.15}.get(kind, 0) * rng.random()
        patch = shape(rng, kind, radius, log_uniform(rng, 1 + (kind == "rod"), stretch), roughness)
        reach, is_own = len(patch) // 2, patch > 0
        for _ in range(4):
            centre = rng.uniform(0, SIDE, 2)
            if placed and rng.random() < clumping:
                other, other_radius = placed[rng.integers(len(placed))]
                angle, gap = rng.uniform(0, 7), (radius + other_radius) * rng.uniform(0.75, 1.1)
                centre = (other + gap * np.array([np.cos(angle), np.sin(angle)])).clip(0, SIDE - 1)
            starts = centre.astype(int) - reach
            window = tuple(slice(max(start, 0), min(start + len(patch), SIDE)) for start in starts)
            part = tuple(
                slice(w.start - start, w.stop - start) for w, start in zip(window, starts, strict=True)
            )
            under = numbers[window][is_own[part]]
            allowed = 0 if kind in ("plate", "chip") else overlap / (3 if kind in ("ring", "rod") else 1)
            least = min([radius, *(placed[number - 1][1] for number in set(under[under > 0].tolist()))])
            if np.count_nonzero(under) <= allowed * np.pi * least**2:
                placed.append((centre, radius))
                numbers[window][is_own[part] if is_heap else patch[part] > highest[window]] = len(placed)
                np.maximum(highest[window], patch[part], out=highest[window])
                break
    return numbers


def lattice(rng, width):
    """Equal discs in rows, from well apart to tightly packed."""
    pitch, angle = (
        width * rng.choice([rng.uniform(0.9, 1.15), rng.uniform(1.1, 3)]),
        rng.choice([0, rng.random()]),
    )
    plane = (
        (COLUMNS + SIDE * (2 + rng.random()) + 1j * (ROWS + rng.uniform(0, SIDE)))
        * np.exp(1j * angle)
        / pitch
    )
    shift, rise = (0.5, 0.866) if rng.random() < 0.5 else (0, 1)
    nearest, numbers = np.full((SIDE, SIDE), width / 2 / pitch), np.zeros((SIDE, SIDE), np.int32)
    for row in np.floor(plane.imag / rise) + np.arange(2)[:, None, None]:
        column = np.rint(plane.real - shift * row)
        distance = np.hypot(plane.real - shift * row - column, plane.imag - row * rise)
        numbers = np.where(distance < nearest, 1 + row % 64 * 64 + column % 64, numbers).astype(np.int32)
        nearest = np.minimum(nearest, distance)
    return numbers


def strands(rng, width):
    """Cracks, roots and fibres. Those that meet are one object."""
    canvas, bend, swell = np.zeros((SIDE, SIDE), np.uint8), log_uniform(rng, 0.02, 0.4), rng.uniform(0, 0.7)
    starts = [(rng.uniform(0, SIDE, 2), rng.uniform(0, 7), width / 3) for _ in range(rng.integers(1, 5))]
    forking, jitter = log_uniform(rng, 0.015, 0.12), rng.choice([0, 0, 0.9])
    for start, heading, radius in starts:
        headings = heading + np.cumsum(rng.normal(0, bend, rng.integers(12, 60)))
        points = start + np.cumsum(4 * np.c_[np.cos(headings), np.sin(headings)], axis=0)
        points += rng.normal(0, jitter, points.shape)
        radii = radius * (1 + swell * np.sin(np.arange(len(points)) * rng.uniform(0.1, 1.5)))
        for a, b, own, way in zip(points, points[1:], radii, headings, strict=False):
            cv2.line(canvas, a.astype(int).tolist(), b.astype(int).tolist(), 1, max(round(2 * own - 1), 1))
            if len(starts) < 14 and rng.random() < forking:
                starts.append(
                    (b, way + rng.choice([-1, 1]) * rng.uniform(0.5, 1.4), radius * rng.uniform(0.4, 1))
                )
    return cv2.connectedComponents(canvas)[1]


def limbs(rng, width):
    """Plants with leaves, and figures with a trunk, a head and limbs. Those that meet are one object."""
    canvas, is_plant = np.zeros((SIDE, SIDE), np.uint8), rng.random() < 0.5

    def limb(start, heading, length, thickness):
        end = start + length * np.array([np.cos(heading), np.sin(heading)])
        cv2.line(canvas, start.astype(int).tolist(), end.astype(int).tolist(), 1, max(round(thickness), 2))
        return end

    def leaf(centre, heading, length, thickness):
        cv2.ellipse(canvas, (centre.tolist(), (length, thickness), np.degrees(heading)), 1, -1)

    for root in rng.uniform(0, SIDE, (rng.integers(2, 7), 2)):
        size, up = width * rng.uniform(0.6, 1.2), rng.integers(4) * np.pi / 2 + rng.normal(0, 0.15)
        if is_plant:
            for heading in rng.uniform(0, 7, rng.integers(3, 8)):
                tip = root
                for _ in range(rng.integers(1, 4)):
                    tip = limb(
                        tip, heading := heading + rng.normal(0, 0.3), size * rng.uniform(0.5, 1.3), size / 8
                    )
                    leaf(
                        tip,
                        heading + rng.normal(0, 0.7),
                        size * rng.uniform(0.7, 1.5),
                        size * rng.uniform(0.2, 0.6),
                    )
            continue
        neck = limb(root, up, size * 0.9, size * rng.uniform(0.6, 0.9))
        leaf(limb(neck, up, size * 0.65, size * 0.3), up, size * 0.55, size * 0.45)
        for joint, reach, thickness in [(root, 1.0, 0.38), (neck, 0.7, 0.24)] * 2:
            for taper in 1, 0.75:
                joint = limb(joint, up + np.pi + rng.normal(0, 0.3), size * reach, size * thickness * taper)
    return cv2.connectedComponents(canvas)[1]


def parts(rng, width):
    """A few large things that lie apart: drilled plates, sieves, hoops and crosses."""
    numbers = np.zeros((SIDE, SIDE), np.int32)
    for number in range(1, 7):
        x, y = np.array([COLUMNS, ROWS]) - rng.uniform(25, SIDE - 25, (2, 1, 1)).astype(np.float32)
        angle = rng.uniform(0, 7) * (rng.random() < 0.6)
        u, v = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
        short = width * log_uniform(rng, 0.45, 2.5)
        long, kind = short * log_uniform(rng, 1, 2.5), rng.integers(5)
        inside = (abs(u) < long) & (abs(v) < short)
        if kind == 0:
            inside = abs(np.hypot(u * short / long if rng.random() < 0.3 else u, v) - short) < max(
                width * rng.uniform(0.1, 0.4), 1
            )
        elif kind == 1:
            inside &= (abs(u - rng.uniform(-0.7, 0.7) * long) < 0.3 * short) | (
                abs(v - rng.uniform(-0.7, 0.7) * short) < 0.3 * short
            )
        else:
            across = rng.integers(2, 6) if kind == 2 else 1
            along = max(round(across * long / short * rng.uniform(0.6, 1.8)), 1)
            rim = rng.uniform(0.8, 1)
            pitch_u, pitch_v = 2 * long * rim / along, 2 * short * rim / across
            holes = np.hypot(
                (u + long * rim) % pitch_u - pitch_u / 2, (v + short * rim) % pitch_v - pitch_v / 2
            )
            inside &= (
                (holes > min(pitch_u, pitch_v) * rng.uniform(0.15, 0.38))
                | (abs(u) > long * rim)
                | (abs(v) > short * rim)
            )
        if not numbers[cv2.dilate(inside.astype(np.uint8), np.ones((5, 5))) > 0].any():
            numbers[inside] = number
    return numbers


def mosaic(rng, width):
    """Grains or cells that fill the picture, and the walls between them."""
    seeds = np.ones((SIDE, SIDE), np.uint8)
    places = rng.integers(SIDE, size=(2, int(2 * (SIDE / width) ** 2) + 2))
    is_kept = texture(rng, 1.5 * width)[tuple(places)] < rng.uniform(-0.2, 1.5)
    seeds[tuple(places[:, is_kept | (np.arange(len(is_kept)) < 2)])] = 0
    cells = cv2.distanceTransformWithLabels(seeds, cv2.DIST_L2, 5)[1].astype(np.float32)
    x, y = (axis + texture(rng, width) * width * rng.uniform(0, 0.08) for axis in (COLUMNS, ROWS))
    cells = cv2.remap(cells, x, y, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)
    walls = cv2.dilate(cells, np.ones((int(2 + rng.random() ** 2 * min(width / 7, 4)),) * 2)) != cells
    return cells.astype(np.int32), walls


def surfaces(rng, numbers, width):
    """The objects' brightness, about 1: flat, domed, hollow or textured, with or without seams."""
    depth, count = depths(numbers), numbers.max() + 1
    height = depth / largest(depth, numbers)[numbers]
    levels = np.exp(rng.normal(0, rng.choice([0, 0.1, 0.25, 0.45]), count).clip(-1.2, 0.9)).astype(np.float32)
    if rng.random() < 0.15:
        levels[rng.random(count) < rng.random()] *= rng.uniform(0.22, 0.6)
    levels = levels.clip(levels[1:].max(initial=0) / 6)
    face = np.ones((SIDE, SIDE), np.float32)
    if rng.random() < 0.65:
        dome = rng.uniform(-0.9, 0.7)
        face = 1 - dome * (1 - height) ** 2 if dome > 0 else 1 + 0.7 * dome * np.minimum(2.5 * height, 1)
        face *= 1 - rng.choice([0, 0.6]) * rng.random() * (depth < 1)
        for _ in range(rng.integers(3)):
            grain = texture(rng, max(width * log_uniform(rng, 0.04, 0.35), 1))
            spots = (grain > 1.3) * rng.uniform(-0.8, 0.9)
            face *= np.exp(spots if rng.random() < 0.3 else grain * rng.uniform(0, 0.3))
    if rng.random() < 0.2:
        slope = np.gradient(blurred(height, 1 + width / 16))[rng.integers(2)]
        face *= np.exp((slope * width * rng.uniform(-0.3, 0.3)).clip(-0.7, 0.7))
    return levels[numbers] * face * (numbers > 0)


def ground(rng, width):
    """Uneven light, texture and dust, in the objects' brightness."""
    field = np.zeros((SIDE, SIDE), np.float32)
    if rng.random() < 0.5:
        field += texture(rng, rng.uniform(80, 250)) * log_uniform(rng, 0.02, 0.4)
    if rng.random() < 0.3:
        field += texture(rng, log_uniform(rng, 1, 12), rng.choice([1, 1, 6])) * log_uniform(rng, 0.02, 0.14)
    if rng.random() < 0.15:
        field += blurred(texture(rng, width * rng.uniform(0.7, 3)) > rng.uniform(0, 2), 1) * rng.uniform(
            0.02, 0.09
        )
    if rng.random() < 0.15:
        dust = blurred(rng.random((SIDE, SIDE), np.float32) < log_uniform(rng, 1e-4, 2e-3), 0.6)
        field += dust * rng.uniform(-2, 2) * min(width / 16, 1) ** 2
    return field


def smudges(rng, width):
    """Faint, and without an edge."""
    places, spread = (
        rng.uniform(0, SIDE, (rng.integers(2, 6), 2)),
        2 * (width * log_uniform(rng, 0.4, 1.2)) ** 2,
    )
    blobs = [np.exp(-((ROWS - y) ** 2 + (COLUMNS - x) ** 2) / spread) for y, x in places]
    return np.max(blobs, axis=0) * rng.uniform(0.2, 0.55)


def dish(rng, width):
    """Where a dish, well or tray is, and its brightness with the glints on its rim."""
    radius = max(log_uniform(rng, 50, 900), 3.5 * width)
    angle, away = rng.uniform(0, 7), max(radius - rng.uniform(0, 130), 0)
    y, x = ROWS - SIDE / 2 - away * np.sin(angle), COLUMNS - SIDE / 2 - away * np.cos(angle)
    inward = radius - (np.hypot(y, x) if rng.random() < 0.85 else np.maximum(abs(y), abs(x)))
    field, rim = (inward > 0) * np.float32(rng.uniform(-0.7, 3)), min(log_uniform(rng, 4, 130), radius / 4)
    glints = texture(rng, log_uniform(rng, 5, 80))
    for _ in range(rng.integers(2, 10) if rng.random() < 0.7 else 0):
        line = np.exp(-(((inward - rng.uniform(0, rim)) / log_uniform(rng, 0.7, 5)) ** 2))
        field += line * rng.uniform(-1, 2) * (1 + 0.6 * np.rot90(glints, rng.integers(4)))
    field += (inward < 0) * texture(rng, log_uniform(rng, 1, 5)) * rng.choice([0, 0.4]) * rng.random()
    return inward > rim * rng.uniform(0.7, 1.05), field


def scale_bar(rng):
    """A bar with its caption."""
    canvas, (x, y) = np.zeros((SIDE, SIDE), np.uint8), rng.integers(20, SIDE - 50, 2).tolist()
    cv2.rectangle(canvas, (x, y), (x + int(rng.integers(30, 110)), y + int(rng.integers(1, 13))), 255, -1)
    if rng.random() < 0.7:
        caption = f"{rng.choice([5, 10, 20, 50, 100, 200])} {rng.choice(['um', 'mm', 'nm'])}"
        font, size = int(rng.choice([0, 2, 3])), rng.uniform(0.3, 0.9)  # three of Hershey's
        cv2.putText(canvas, caption, (x, y - 5), font, size, 255, int(rng.integers(1, 3)))
    return canvas > 127


def photographed(rng, field, noise):
    """Through a lens, with the noise of a sensor, which may stop at zero."""
    if rng.random() < 0.75:
        field = blurred(field, log_uniform(rng, 0.4, 1.4))
    if rng.random() < 0.2:
        photons = 0.5 / max(noise, 0.01) ** 2
        field = rng.poisson((field - field.min() + rng.uniform(0, 0.2)) * photons) / photons
    else:
        grain = rng.choice([0.3, 0.3, 1, 2])
        field = field + texture(rng, grain) * noise / max(grain, 1)
    if rng.random() < 0.15:
        field = np.maximum(field, np.quantile(field[::4, ::4], 0.05) + rng.uniform(0, 3) * min(noise, 0.08))
    return field.astype(np.float32)


def coloured(rng, field, numbers):
    """Half of the scenes stay grey. In the others, each object and the ground have tints of their own."""
    if rng.random() < 0.5:
        return field[..., None], np.ones(1)
    direction = rng.choice([-1, 1]) * rng.uniform(0.2, 1, 3) if rng.random() < 0.75 else rng.normal(size=3)
    direction /= np.linalg.norm(direction)
    tints = rng.normal(0, rng.choice([0, 0.08, 0.25]), (numbers.max() + 1, 3)) + rng.normal(0, 0.15, 3)
    tints[0] = 0
    across = np.cross(direction, rng.normal(size=3))
    tints -= np.outer(tints @ direction, direction) * 0.7
    stray = texture(rng, log_uniform(rng, 1, 60))[..., None] * across * log_uniform(rng, 0.005, 0.1)
    pixels = field[..., None] * direction + blurred(tints[numbers], 0.7) + stray
    return pixels.astype(np.float32), direction


def things(rng, width):
    """Cells, seeds, coins, colonies, parts and cracks, on all sorts of ground."""
    layout = rng.choice([scattered, lattice, strands, parts, limbs], p=[0.57, 0.06, 0.19, 0.11, 0.07])
    is_long = layout in (strands, parts, limbs)
    if layout is strands:
        width *= rng.uniform(0.25, 1.3)
    numbers = layout(rng, width)
    if rng.random() < 0.06 and not is_long:
        others = strands(rng, width * rng.uniform(0.2, 0.8))
        numbers *= ~np.isin(numbers, numbers[cv2.dilate(others.astype(np.float32), np.ones((3, 3))) > 0])
        numbers = np.where(others > 0, others + numbers.max(), numbers)
    is_plain = rng.random() < (0.2 if layout is scattered else 0.4)
    field = np.zeros((SIDE, SIDE), np.float32) if is_plain else ground(rng, width)
    if rng.random() < (0.6 if is_plain else 0.25):
        field += smudges(rng, width)
    if rng.random() < 0.08 and not is_long:
        is_in_dish, brightness = dish(rng, width)
        numbers, field = numbers * ~np.isin(numbers, numbers[~is_in_dish]), field + brightness
    is_inside = numbers > 0
    faces = is_inside.astype(np.float32) if is_plain else surfaces(rng, numbers, width)
    if not is_plain and rng.random() < 0.35:  # a glow, a cell's body or a shadow
        around = np.roll(blurred(faces, width * rng.uniform(0.1, 0.6)), int(rng.normal(0, width / 12)), 0)
        if rng.random() < 0.3:
            around = blurred(around + 0.03 * texture(rng, width) > 0.12, 1) * 0.5
        field += around * rng.uniform(-0.5, 0.6) * ~is_inside
    if is_long and not is_plain and rng.random() < 0.4:  # a rough surface, along which a crack fades
        grit = texture(rng, rng.uniform(1, 3.5))
        field += grit * abs(grit) ** rng.uniform(0, 0.5) * rng.uniform(0.05, 0.25)
        faces *= (1 + 0.25 * texture(rng, 10)).clip(0.4)
    if layout is limbs and rng.random() < 0.5:
        faces *= 1 - (texture(rng, width) > 0) * rng.uniform(0.2, 0.8)
    noise = 0 if rng.random() < 0.3 * is_plain else log_uniform(rng, 0.004, 0.4 if width > 9 else 0.2)
    field = photographed(rng, field + faces, noise)
    if rng.random() < 0.12:
        field = np.minimum(field, np.quantile(field, 0.98) if is_inside.mean() > 0.1 else field.max())
    pixels, direction = coloured(rng, field, numbers)
    return Scene(pixels, numbers, direction, is_long)


def colonies(rng, width):
    """Of many sizes and colours, near the rim of their dish."""
    width *= rng.uniform(0.5, 1)
    numbers = scattered(rng, width, ["disc"], log_uniform(rng, 0.02, 0.3))
    is_in_dish, field = dish(rng, width)
    numbers *= ~np.isin(numbers, numbers[~is_in_dish])
    field += surfaces(rng, numbers, width) + 0.5 * ground(rng, width)
    pixels, direction = coloured(rng, photographed(rng, field, log_uniform(rng, 0.01, 0.1)), numbers)
    if len(direction) == 3:
        is_tinted = (rng.random(numbers.max() + 1) < 0.3)[numbers] & (numbers > 0)
        tint = np.cross(direction, rng.normal(size=3)) - direction * rng.uniform(0, 0.8)
        pixels += blurred(is_tinted, 0.7)[..., None] * tint
    return Scene(pixels, numbers, direction)


def unstained(rng, width):
    """Cells in transmitted light, which show only by their rims and halos. Either class may be asked for."""
    numbers = scattered(rng, width, ["disc", "blob"], log_uniform(rng, 0.05, 0.8))
    depth, count = depths(numbers), numbers.max() + 1
    rim = max(width * rng.uniform(0.04, 0.12), 0.9)
    strength = np.exp(rng.normal(0, 0.45, count)).astype(np.float32)[numbers] * (numbers > 0)
    glow = (rng.normal(0.1, 0.2, count) + (rng.random(count) < 0.2) * rng.uniform(0, 3, count))[numbers]
    inner = glow + rng.uniform(0, 0.3) * texture(rng, max(width / 8, 1))
    inner += rng.uniform(0, 1) * (depth < 2.2 * rim)
    field = np.where(depth < rim, -1, inner) * strength
    field += blurred(strength, rim * rng.uniform(0.6, 1.5)) * (numbers == 0) * rng.uniform(0, 1.5)
    vacuoles = texture(rng, width * 0.4) * (depth > 2 * rim)
    field -= ((vacuoles > 0.5) & (vacuoles < 1)) * rng.uniform(0, 0.5)
    is_unfocused = blurred((rng.random(count) < rng.uniform(0, 0.25))[numbers] & (numbers > 0), rim)
    lens = blurred(np.where(depth < 1.5 * rim, -1.5, rng.uniform(1, 4)) * (numbers > 0), rim)
    field += is_unfocused * (lens - field)
    field = photographed(rng, field + 0.4 * ground(rng, width), log_uniform(rng, 0.02, 0.2))
    return Scene(field[..., None], numbers, rng.choice([-1.0, 1.0], 1))


def grains(rng, width):
    """A mosaic. Where its walls are the brighter class, they are one object."""
    cells, walls = mosaic(rng, width)
    levels = 1 + rng.normal(0, rng.choice([0.01, 0.04, 0.12]), cells.max() + 1)
    faces = levels[cells] * (1 - walls * (1 + texture(rng, width) * rng.uniform(0, 0.3)).clip(0.25, 1.3))
    pits = blurred(texture(rng, max(width / 7, 1)) > rng.uniform(2.2, 3.5), 0.5) * rng.random()
    field = photographed(rng, faces - pits + 0.5 * ground(rng, width), log_uniform(rng, 0.01, 0.12))
    is_long = rng.random() < 0.2
    numbers = cv2.connectedComponents(walls.astype(np.uint8))[1] if is_long else cells * ~walls
    pixels, direction = coloured(rng, -field if is_long else field, np.zeros_like(numbers))
    return Scene(pixels, numbers, direction, is_long)


def empty(rng, width):
    """Noise of any grain, which may stop at zero or have few levels."""
    field = rng.standard_normal((SIDE, SIDE), np.float32)
    if rng.random() < 0.8:
        field = blurred(field, log_uniform(rng, 0.7, 7))
        field = field / field.std() + texture(rng, 0.3) * rng.choice([0, 0, rng.random()])
    elif rng.random() < 0.5:
        field = blurred(rng.poisson(log_uniform(rng, 0.02, 3), field.shape), rng.choice([0.1, 0.6, 1])) * 2
    if rng.random() < 0.2:
        field += texture(rng, rng.uniform(80, 250)) * log_uniform(rng, 0.3, 20)
    if rng.random() < 0.15:  # a vignette
        away = np.hypot(ROWS - rng.normal(SIDE / 2, 8), COLUMNS - rng.normal(SIDE / 2, 8))
        field += np.exp(-np.square(away / log_uniform(rng, 20, 150))) * log_uniform(rng, 3, 300)
    if rng.random() < 0.1:
        field += dish(rng, width)[1] * log_uniform(rng, 3, 50)
    if rng.random() < 0.45:
        field = np.maximum(field, rng.uniform(-0.4, 0.8))
    if rng.random() < 0.3:
        field = np.rint(field * log_uniform(rng, 0.6, 5))
    numbers = np.zeros((SIDE, SIDE), np.int32)
    pixels, direction = coloured(rng, field.astype(np.float32), numbers)
    return Scene(pixels, numbers, direction)


def in_tissue(rng, nuclei, numbers, width):
    """Stain these nuclei with haematoxylin or DAB, among fibres, cytoplasm and gaps that take eosin."""
    fibres = texture(rng, max(width * rng.uniform(0.08, 0.3), 1), rng.uniform(1.5, 8))
    x, y = (axis + texture(rng, 3 * width) * width * 0.4 for axis in (COLUMNS, ROWS))
    fibres = cv2.remap(fibres, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
    mottle, is_inside = texture(rng, max(width / 8, 1)), blurred(numbers > 0, 0.6)
    stroma = np.exp(fibres * rng.uniform(0.1, 0.5) + 0.3 * texture(rng, 3 * width) + 0.15 * mottle)
    gaps = texture(rng, width * log_uniform(rng, 0.5, 4), rng.uniform(1, 3)) + 0.4 * fibres
    stroma *= (2 * (rng.uniform(0, 2.5) - gaps)).clip(0.05, 1)
    cytoplasm = blurred(numbers > 0, width / 2) * rng.uniform(0, 0.6) + rng.uniform(0, 0.25)
    blue = nuclei * rng.uniform(0.5, 1.6) + stroma * cytoplasm * (1 - is_inside) * 0.7
    pink = (
        stroma * rng.choice([0.1, 0.5, 1]) * rng.uniform(0.4, 1.2) * (1 - is_inside * rng.uniform(0.3, 0.9))
    )
    stains = np.tile(HAEMATOXYLIN, (numbers.max() + 1, 1))
    if rng.random() < 0.2:
        stains[1:][rng.random(numbers.max()) < rng.random()] = DAB * 1.3
    counter = DAB * 0.5 if rng.random() < 0.1 else EOSIN + rng.uniform(0, 0.3) * np.float32([0.4, 0, 1])
    density = blue[..., None] * stains[numbers] + pink[..., None] * counter
    pixels = blurred(np.exp(-density), rng.uniform(0.4, 1))
    pixels += texture(rng, 0.8)[..., None] * rng.uniform(0, 0.025)
    return Scene(pixels, numbers, -np.ones(3))


def tissue(rng, width):
    numbers = scattered(rng, width, ["blob", "blob", "blob", "seed"], log_uniform(rng, 0.1, 0.8))
    nuclei = surfaces(rng, numbers, width) * np.exp(texture(rng, max(width / 10, 1)) * rng.uniform(0.05, 0.3))
    return in_tissue(rng, nuclei, numbers, width)
