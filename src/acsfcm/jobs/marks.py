"""A picture's list of marks, as the settings that the pipeline takes. The screen and every run use this."""

import threading
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from acsfcm.core.settings import BACKGROUND, SUBJECT, Box, Settings
from acsfcm.core.windows import Window, bounds, origin_of, shifted
from acsfcm.methods.analysis import ImageAnalysis
from acsfcm.methods.corrections import Corrections, Rename, Step, Stroke, step_from_json

UNMARKED = {"subject": 128, "classes": 0}
_TRIMAP_VALUES = {SUBJECT: 255, BACKGROUND: 0}


class Rectangle(NamedTuple):
    box: tuple[int, int, int, int]

    def footprint(self, shape: tuple[int, ...]) -> tuple[Window, Any]:
        left, top, right, bottom = self.box
        return (slice(top, bottom), slice(left, right)), ...


class Dab(NamedTuple):
    place: Stroke | Rectangle
    value: int


@dataclass
class Marks:
    kind: str
    """`subject`, `regions`, `classes` that are taught, or classes that options have `given`."""
    options: dict[str, Any] = field(default_factory=dict)
    """Keywords of `segment`."""
    dabs: list[Dab] = field(default_factory=list)
    """What makes the trimap or the examples."""
    steps: list[Step] = field(default_factory=list)
    classes: dict[int, str] = field(default_factory=dict)
    """As in `Corrections`."""
    problem: str | None = None
    """Why the marks could not be read."""

    @classmethod
    def parse(cls, kind: str, listed: list[dict[str, Any]]) -> "Marks":
        """Raises KeyError, TypeError or ValueError for what the page would not send."""
        marks = cls(kind)
        for mark in listed:
            marks._add(mark)
        return marks

    def _add(self, mark: dict[str, Any]) -> None:
        match self.kind, mark:
            case "subject", {"do": "point", "point": [int(x), int(y)], "label": label}:
                self.options.setdefault("points" if label == SUBJECT else "exclude", []).append((x, y))
                if self.dabs:  # a later point wins over a stroke that says otherwise
                    self.dabs.append(Dab(Stroke(((x, y),), 0.5), _TRIMAP_VALUES[label]))
            case "subject", {"do": "box", "points": [[int(x0), int(y0)], [int(x1), int(y1)]]}:
                box = min(x0, x1), min(y0, y1), max(x0, x1), max(y0, y1)
                if mark.get("label") == BACKGROUND:
                    self.dabs.append(Dab(Rectangle(box), _TRIMAP_VALUES[BACKGROUND]))
                else:
                    self.options.setdefault("box", []).append(box)
            case "subject", {"do": "stroke", "label": label}:
                self.dabs.append(Dab(Stroke.from_json(mark), _TRIMAP_VALUES[label]))
            case "classes", {"do": "stroke", "label": int(label)} if 1 <= label <= 255:
                self.dabs.append(Dab(Stroke.from_json(mark), label))
            case "regions", {"do": "detail", "value": value}:
                self.options["detail"] = float(value)
            case "subject" | "regions", {"do": "deep", "value": bool(value)}:
                self.options["deep"] = value
            case _, {"do": "erase"}:  # the eraser of 0.2.0 left a mark of its own
                if self.dabs:
                    self.dabs.append(Dab(Stroke.from_json(mark), UNMARKED[self.kind]))
                if self.steps:
                    self.steps.append(step_from_json(mark))
            case _:
                self.steps.append(step_from_json(mark))

    @property
    def corrections(self) -> Corrections:
        return Corrections(self.steps, self.kind == "classes", self.classes)

    def raster(self, analysis: ImageAnalysis) -> NDArray[np.uint8] | None:
        """The trimap or the examples."""
        shape, ground = analysis.image.shape, UNMARKED[self.kind]
        return analysis.keep(("painter", ground), lambda: Painter(shape, ground)).paint(self.dabs)

    def applied(self, settings: Settings, analysis: ImageAnalysis) -> Settings:
        """Class strokes are left out: those of all the pictures teach one model."""
        options: dict[str, Any] = self.options | {"corrections": self.corrections if self.steps else None}
        if options.get("deep") is False:
            options["deep_model"] = None
        if isinstance(settings.regions, int):
            options["detail"] = None
        if self.kind == "subject":
            trimap, boxes = self.raster(analysis), options.get("box", [])
            options |= {"trimap": trimap, "box": self._roomy_boxes(trimap) if boxes else None}
            options |= {name: options.get(name) for name in ("points", "exclude")}
            is_named = any(isinstance(step, Rename) for step in self.steps)
            if not settings.objects and (len(boxes) > 1 or is_named):
                options |= {"objects": SUBJECT, "split": None if len(boxes) > 1 else "none"}
        return replace(settings, **options)

    def _roomy_boxes(self, trimap: Any) -> list[Box]:
        """Whatever is marked as the subject must lie in a box, so the nearest grows to hold it."""
        parts = [(x, y, x + 1, y + 1) for x, y in self.options.get("points", [])]
        for place in (place for place, value in self.dabs if value == 255 and trimap is not None):
            window, covered = place.footprint(trimap.shape)
            if white := bounds((trimap[window] == 255) & covered):
                rows, columns = shifted(white, origin_of(window))
                parts.append((columns.start, rows.start, columns.stop, rows.stop))
        outwards = np.array([-1, -1, 1, 1])
        boxes = self.options["box"] * outwards
        for part in parts * outwards if parts else ():
            nearest = (part - boxes).clip(0).sum(axis=1).argmin()
            boxes[nearest] = np.maximum(boxes[nearest], part)
        return (boxes * outwards).tolist()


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
            for place, value in new:
                window, covered = place.footprint(self._shape)
                raster[window][covered] = value
            is_blank = raster.min() == raster.max() == self._ground
            self._dabs, self._raster = list(dabs), None if is_blank else raster
            return self._raster
