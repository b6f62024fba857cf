"""Read the fields of a JSON document that a user may have edited. Errors name the field."""

import json
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acsfcm.core.errors import AcsfcmError


def field(parent: Any, key: str) -> Any:
    if not isinstance(parent, dict) or key not in parent:
        raise AcsfcmError(f'"{key}" is missing')
    return parent[key]


def number(parent: Any, key: str, low: float = -1e300, high: float = 1e300, whole: bool = False) -> Any:
    value = field(parent, key)
    if type(value) not in (int, float) or not low <= value <= high or (whole and value != int(value)):
        bounds = (
            f" from {low:g} to {high:g}" if high < 1e300 else f" of at least {low:g}" if low > -1e300 else ""
        )
        kind = "whole number" if whole else "number"
        raise AcsfcmError(f'"{key}" must be a {kind}{bounds}, not {json.dumps(value)}')
    return int(value) if whole else float(value)


def items(parent: Any, key: str, length: int | None = None, kind: str = "entries") -> list[Any]:
    """A list that is not empty."""
    values = field(parent, key)
    if not isinstance(values, list) or not values or len(values) != (length or len(values)):
        raise AcsfcmError(f'"{key}" must be a list of {length or "some"} {kind}')
    return values


def numbers(parent: Any, key: str, length: int | None = None, low: float = -1e300) -> NDArray[np.float64]:
    return np.array([number({key: value}, key, low) for value in items(parent, key, length, "numbers")])


def rows(parent: Any, key: str, width: int) -> NDArray[np.float64]:
    """A list of lists of numbers."""
    return np.array([numbers({key: row}, key, width) for row in items(parent, key, kind="lists")])


def is_text(value: Any) -> bool:
    """JSON can spell half of a surrogate pair, which cannot be printed or saved."""
    return isinstance(value, str) and not any(0xD800 <= ord(letter) <= 0xDFFF for letter in value)
