"""The page's list of marks on one image, as the options and rasters that the library takes."""

import threading
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from acsfcm.methods.corrections import Step, Stroke, step_from_json

SUBJECT, BACKGROUND = 1, 2
UNMARKED = {"subject": 128, "classes": 0}
_TRIMAP_VALUES = {SUBJECT: 255, BACKGROUND: 0}


class Dab(NamedTuple):
    stroke: Stroke
    value: int


@dataclass
class EditorMarks:
    options: dict[str, Any] = field(default_factory=dict)
    """Keywords of `segment`: points, exclude, box and detail."""
    dabs: list[Dab] = field(default_factory=list)
    """What makes the trimap or the examples."""
    corrections: list[dict[str, Any]] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    """The corrections, parsed."""

    @classmethod
    def parse(cls, mode: str, listed: list[dict[str, Any]]) -> "EditorMarks":
        """Raises KeyError, TypeError or ValueError for what the page would not send."""
        marks = cls()
        for mark in listed:
            marks._add(mode, mark)
        return marks

    def _add(self, mode: str, mark: dict[str, Any]) -> None:
        match mode, mark:
            case "subject", {"do": "point", "point": [int(x), int(y)], "label": label}:
                self.options.setdefault("points" if label == SUBJECT else "exclude", []).append((x, y))
                if self.dabs:  # a later point wins over a stroke that says otherwise
                    self.dabs.append(Dab(Stroke(((x, y),), 0.5), _TRIMAP_VALUES[label]))
            case "subject", {"do": "box", "points": [[int(x0), int(y0)], [int(x1), int(y1)]]}:
                self.options["box"] = ((min(x0, x1), min(y0, y1), max(x0, x1), max(y0, y1)),)
            case "subject", {"do": "stroke", "label": label}:
                self.dabs.append(Dab(Stroke.from_json(mark), _TRIMAP_VALUES[label]))
            case "classes", {"do": "stroke", "label": int(label)} if 1 <= label <= 255:
                self.dabs.append(Dab(Stroke.from_json(mark), label))
            case "regions", {"do": "detail", "value": value}:
                self.options["detail"] = float(value)
            case _, {"do": "erase"}:
                if self.dabs:
                    self.dabs.append(Dab(Stroke.from_json(mark), UNMARKED[mode]))
                if self.corrections:
                    self._correct(mark)
            case _:
                self._correct(mark)

    def _correct(self, mark: dict[str, Any]) -> None:
        self.steps.append(step_from_json(mark))
        self.corrections.append(mark)


class Painter:
    """Paints dabs at full size. A list that extends the last one costs only its new dabs."""

    def __init__(self, shape: tuple[int, ...], ground: int) -> None:
        self._shape, self._ground = shape, ground
        self._dabs: list[Dab] = []
        self._raster: NDArray[np.uint8] | None = None
        self._lock = threading.Lock()

    def paint(self, dabs: list[Dab]) -> NDArray[np.uint8] | None:
        """None if nothing is marked. Never write to the array."""
        with self._lock:
            if dabs == self._dabs:
                return self._raster
            if self._raster is not None and dabs[: len(self._dabs)] == self._dabs:
                raster, new = self._raster.copy(), dabs[len(self._dabs) :]
            else:
                raster, new = np.full(self._shape, self._ground, np.uint8), dabs
            for stroke, value in new:
                window, covered = stroke.footprint(self._shape)
                raster[window][covered] = value
            is_blank = raster.min() == raster.max() == self._ground
            self._dabs, self._raster = list(dabs), None if is_blank else raster
            return self._raster
