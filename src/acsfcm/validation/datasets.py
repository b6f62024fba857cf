"""The paper's four UCI tables. Credits for the two that ship with this package are in data/README.md."""

import csv
from importlib.resources import files
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.datasets import load_iris, load_wine

from acsfcm.engine.cuckoo import Floats

NAMES = ("Iris", "Wine", "Car", "Zoo")

_PRICES = ("low", "med", "high", "vhigh")
_CAR_LEVELS = {
    "buying": _PRICES,
    "maint": _PRICES,
    "doors": ("2", "3", "4", "5more"),
    "persons": ("2", "4", "more"),
    "lug_boot": ("small", "med", "big"),
    "safety": ("low", "med", "high"),
}


class Dataset(NamedTuple):
    values: Floats
    """(rows, features); Car's levels are numbered in their natural order."""
    classes: NDArray[np.intp]
    """Counted from 0."""

    @property
    def class_count(self) -> int:
        return int(self.classes.max()) + 1

    def min_max_scaled(self) -> Floats:
        return (self.values - self.values.min(axis=0)) / np.ptp(self.values, axis=0)


def _packaged(file: str, levels: dict[str, tuple[str, ...]]) -> Dataset:
    text = (files("acsfcm.validation") / "data" / file).read_text(encoding="utf-8")
    rows = list(csv.DictReader(text.splitlines()))
    _, classes = np.unique([row.pop("class") for row in rows], return_inverse=True)
    values = [
        [levels[name].index(cell) if name in levels else int(cell) for name, cell in row.items()]
        for row in rows
    ]
    return Dataset(np.array(values, np.float64), classes)


def load_dataset(name: str) -> Dataset:
    if name in ("Car", "Zoo"):
        return _packaged(f"{name.lower()}.csv", _CAR_LEVELS if name == "Car" else {})
    return Dataset(*{"Iris": load_iris, "Wine": load_wine}[name](return_X_y=True))
