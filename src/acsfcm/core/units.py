"""Sizes: as files state them, as users type them, and as people say them."""

import math
import re
import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple

from acsfcm.core.errors import UsageError

METRES = {"nm": 1e-9, "um": 1e-6, "mm": 1e-3, "cm": 1e-2, "m": 1.0, "km": 1e3}
SECONDS = {
    "ns": 1e-9,
    "µs": 1e-6,
    "usec": 1e-6,
    "ms": 1e-3,
    "msec": 1e-3,
    "s": 1,
    "sec": 1,
    "min": 60,
    "h": 3600,
}
_PREFIXES = {"nano": "n", "micro": "u", "milli": "m", "centi": "c", "kilo": "k", "": ""}
_INCH_MM = 25.4
# Each name of a length, as a multiple of one of the units above.
_LENGTHS = {
    **{unit: (1.0, unit) for unit in METRES},
    **{
        prefix + ending: (1.0, letter + "m")
        for prefix, letter in _PREFIXES.items()
        for ending in ("metre", "metres", "meter", "meters")
    },
    **dict.fromkeys(("micron", "microns", "μm", r"\u00b5m"), (1.0, "um")),
    **dict.fromkeys(("å", r"\u00c5", "angstrom"), (0.1, "nm")),
    **dict.fromkeys(("in", "inch", "inches"), (_INCH_MM, "mm")),
    "pm": (1e-3, "nm"),
    "ft": (0.3048, "m"),
}
_NOMINAL_DPI = (72, 96, 144, 150, 180, 240, 300, 350, 600)
_SIZE = re.compile(r"\s*((?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*([^\d\s]*)\s*")

# By the unit's power: each name, its size in metres to that power, and how many it takes to be chosen.
_FRIENDLY = {
    2: [
        ("km²", 1e6, 100),
        ("ha", 1e4, 1),
        ("m²", 1.0, 1),
        ("cm²", 1e-4, 1),
        ("mm²", 1e-6, 0.1),
        ("µm²", 1e-12, 0.01),
        ("nm²", 1e-18, 0),
    ],
    3: [
        ("m³", 1.0, 1),
        ("L", 1e-3, 10),
        ("mL", 1e-6, 0.1),
        ("mm³", 1e-9, 0.001),
        ("µm³", 1e-18, 0.001),
        ("nm³", 1e-27, 0),
    ],
}


class Spacing(NamedTuple):
    """The distance between the centres of neighbouring pixels."""

    steps: tuple[float, ...]
    """In the order of the array's axes: (y, x), or (z, y, x) for a volume."""
    unit: str
    """"nm", "um", "mm", "cm", "m" or "km"."""


def _spacing(sizes: Sequence[tuple[float, str]]) -> Spacing | None:
    """From (size, unit) for x, y and perhaps z; in the unit of x."""
    steps, units = [], []
    for size, name in sizes:
        factor, unit = _LENGTHS.get(unicodedata.normalize("NFKC", name).strip().lower(), (0.0, "m"))
        units.append(unit)
        steps.append(float(f"{size * factor * METRES[unit] / METRES[units[0]]:.9g}"))
    return Spacing(tuple(steps[::-1]), units[0]) if all(0 < step < math.inf for step in steps) else None


def stated_number(value: Any) -> float:
    """0 for what is missing or garbled, which should not make the pixels unreadable."""
    try:
        number = abs(float(value))
    except (TypeError, ValueError):
        return 0
    return number if math.isfinite(number) else 0


def stated_spacing(*sizes: tuple[float, str]) -> Spacing | None:
    """A file's (size, unit) for x, y and perhaps z. What was meant for printing a photo is no scale."""
    spacing = _spacing(sizes) or _spacing(sizes[:2])
    if spacing is None:
        return None
    dpi = _INCH_MM / 1000 / (spacing.steps[-1] * METRES[spacing.unit])
    is_inch = sizes[0][1].startswith("in")
    is_nominal = any(math.isclose(dpi, usual, rel_tol=2e-4) for usual in _NOMINAL_DPI + (1,) * is_inch)
    return None if is_nominal else spacing


def parse_pixel_size(text: Any) -> Spacing | None:
    """From "0.5um", "0.5,0.6um" or "1,1,2.5mm": x, y and z. One value is a square pixel."""
    if text is None:
        return None
    if re.fullmatch(r"\d+,\d+\D*", str(text).strip()):
        raise UsageError(
            f"--pixel-size {text} could be one number or two: write {text.replace(',', '.')} "
            f"or {text.replace(',', 'x')}."
        )
    parts = [_SIZE.fullmatch(part) for part in re.split("[,x×]", str(text).lower())]
    sizes = [(float(part[1]), part[2]) for part in parts if part]
    if len(sizes) == len(parts) <= 3:
        sizes = [(size, unit or sizes[-1][1]) for size, unit in sizes]
        if spacing := _spacing(sizes * 2 if len(sizes) == 1 else sizes):
            return spacing
    raise UsageError(
        f"--pixel-size must be like 0.5um, or 1,1,2.5mm for a volume's x, y and z, not {text!r}. "
        f"The units are {', '.join(METRES)}."
    )


def parse_diameter(text: Any) -> tuple[float, str | None]:
    """From 12 or "12px", which have no unit, or from such as "12um"."""
    if (found := _SIZE.fullmatch(str(text).lower())) and float(found[1]) > 0:
        if found[2] in ("", "px"):
            return float(found[1]), None
        if spacing := _spacing([(float(found[1]), found[2])]):
            return spacing.steps[0], spacing.unit
    raise UsageError(f"--diameter must be a width in pixels, or like 12um, not {text!r}.")


def millilitres(size: float, unit: str) -> float:
    return size * (100 * METRES[unit[:-1]]) ** 3


def friendly(size: float, unit: str) -> str:
    """An area or volume in a unit that suits it: (32100, "m2") gives "3.21 ha"."""
    power = int(unit[-1])
    one = METRES[unit[:-1]] ** power
    name, each = next(
        (name, each) for name, each, least in _FRIENDLY[power] if (size or 1) * one >= least * each
    )
    amount = size * one / each
    return f"{amount:,.0f} {name}" if amount >= 100 else f"{amount:.3g} {name}"
