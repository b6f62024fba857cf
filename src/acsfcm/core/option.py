"""What one option accepts, and how it is described."""

import math
import numbers
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from acsfcm.core.errors import UsageError

Kind = Literal["regions", "classes", "subject"]
"""The three questions that can be asked of an image."""


@dataclass(frozen=True)
class Option:
    """An option takes one of `words`, or a value of `type` within the bounds, or what `parse` accepts."""

    help: str
    type: Any = None
    low: float = 0
    high: float = math.inf
    is_low_excluded: bool = False
    words: tuple[str, ...] = ()
    parse: Callable[[str, Any], Any] | None = None
    """Given the option's name and a value, returns it in its standard form."""
    short: str | None = None
    long: str | None = None
    """The flag, where it is not the keyword."""
    metavar: str | None = None
    is_repeatable: bool = False
    group: str = ""
    """The heading that it stands under in the help."""
    only: Kind | None = None
    is_for_fitting: bool = False
    """Whether a saved model takes its place."""
    instead: str = ""
    """For an error: the option with a like name that may have been meant."""

    @property
    def accepts(self) -> str:
        """The values that Python takes, as a docstring lists them."""
        if self.metavar in ("FILE", "PATH"):
            return "path, or its content"
        if self.parse in (parse_labels, parse_bands):
            return "int or str, or a list of them"
        if self.parse:
            numbers = f"({self.metavar})".lower().replace(",", ", ")
            return f"list of {numbers}" if self.is_repeatable else numbers
        types = [self.type.__name__] if self.type else []
        return " or ".join([*types, *(f'"{word}"' for word in self.words)])

    def checked(self, name: str, value: Any) -> Any:
        if isinstance(value, str) and value in self.words:
            return value
        if self.parse:
            return self.parse(name, value)
        if self.type is str:
            return value
        if self.type is bool and value in (True, False):
            return bool(value)
        if self.type in (int, float) and self._is_in_range(value):
            return self.type(value)
        raise UsageError(f"{name} must be {self._expected()}, not {value!r}. {self.instead}".strip())

    def _is_in_range(self, value: Any) -> bool:
        family: Any = numbers.Integral if self.type is int else numbers.Real
        if isinstance(value, bool) or not isinstance(value, family):
            return False
        if self.is_low_excluded and value == self.low:
            return False
        return self.low <= value <= self.high and value != math.inf

    def _expected(self) -> str:
        if self.type is bool:
            return "True or False"
        if self.type is None:
            return "one of " + ", ".join(self.words)
        number = "a whole number" if self.type is int else "a number"
        bounds = f"above {self.low:g}" if self.is_low_excluded else f"of at least {self.low:g}"
        if self.high < math.inf:
            bounds += f" and at most {self.high:g}"
        return " or ".join([f"{number} {bounds}", *self.words])


def _coordinates(name: str, value: Any, form: str) -> tuple[float, ...]:
    """From a sequence of numbers, or from text such as "310,120" or "(310, 120)"."""
    try:
        parts = value.strip("()[] ").split(",") if isinstance(value, str) else value
        found = tuple(float(part) for part in parts)
    except (TypeError, ValueError):
        found = ()
    if len(found) != len(form.split(",")) or not all(map(math.isfinite, found)):
        raise UsageError(f"{name} takes {form} in pixels, not {value!r}.")
    return tuple(int(part) if part.is_integer() else part for part in found)


def _several(name: str, value: Any, form: str) -> tuple[tuple[float, ...], ...] | None:
    items = [value] if isinstance(value, str) or not isinstance(value, Iterable) else list(value)
    if items and all(isinstance(part, numbers.Real) for part in items):  # one without its list
        items = [items]
    return tuple(_coordinates(name, item, form) for item in items) or None


parse_points = partial(_several, form="X,Y")
parse_boxes = partial(_several, form="X0,Y0,X1,Y1")


def _number_or_name(name: str, value: Any) -> int | str:
    if isinstance(value, str) and value.strip():
        return int(value) if value.strip().isdecimal() else value.strip()
    if isinstance(value, numbers.Integral) and not isinstance(value, bool):
        return int(value)
    raise UsageError(f"{name} must be a number or name, not {value!r}.")


def parse_labels(name: str, value: Any) -> tuple[int | str, ...] | None:
    """A number or a name, or a list of them."""
    items = value if isinstance(value, list | tuple) else [value]
    return tuple(_number_or_name(name, item) for item in items) or None


def parse_bands(name: str, value: Any) -> tuple[int | str, ...] | None:
    return parse_labels(name, value.split(",") if isinstance(value, str) else value)
