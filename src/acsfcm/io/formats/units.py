"""Pixel sizes, as files state them and as users type them."""

import math
import re
import unicodedata
from collections.abc import Sequence
from typing import Any

from acsfcm.errors import UsageError
from acsfcm.image import Spacing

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
