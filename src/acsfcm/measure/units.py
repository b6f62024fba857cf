"""Sizes as people say them."""

from acsfcm.io.formats.units import METRES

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
