"""A person's corrections, which override what was found: strokes, merges, names, or a whole mask."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from acsfcm.engine.fcm import Assignment
from acsfcm.errors import AcsfcmError, UsageError
from acsfcm.image import Image, Window
from acsfcm.methods.labelling import Labeller, Memberships, Page, label_type
from acsfcm.methods.result import Segmentation
from acsfcm.methods.strokes import Point, Stroke

FORMAT, VERSION = "acsfcm-corrections", 1


class Paint(NamedTuple):
    stroke: Stroke
    label: int | None
    """None extends the region where the stroke starts."""


class Erase(NamedTuple):
    """Takes back what was painted under it."""

    stroke: Stroke


# Regions are told by a point in them, which keeps its meaning when they are cut finer or coarser.
class Merge(NamedTuple):
    points: tuple[Point, ...]


class Name(NamedTuple):
    point: Point
    text: str


Step = Paint | Erase | Merge | Name


def _point(data: Sequence[float]) -> Point:
    x, y = data
    return int(x), int(y)


def step_from_json(data: dict[str, Any]) -> Step:
    """Raises KeyError, TypeError or ValueError for anything but a step."""
    match data:
        case {"do": "paint"} if isinstance(data.get("label"), int | None):
            return Paint(Stroke.from_json(data), data.get("label"))
        case {"do": "erase"}:
            return Erase(Stroke.from_json(data))
        case {"do": "merge", "points": [*points]}:
            return Merge(tuple(map(_point, points)))
        case {"do": "name", "point": point, "name": str(text)}:
            return Name(_point(point), text)
    raise ValueError("a step is not a whole paint, erase, merge or name")


class Corrections(NamedTuple):
    steps: list[Step]
    uses_example_ids: bool
    """Strokes name classes as the examples number them, which holds when a class is added before them."""


def corrections_json(
    steps: list[dict[str, Any]], shape: tuple[int, ...], uses_example_ids: bool = False
) -> str:
    height, width = shape
    header = {"format": FORMAT, "version": VERSION, "width": width, "height": height}
    return json.dumps(header | {"uses_example_ids": uses_example_ids, "steps": steps})


def read_corrections(path: Path, shape: tuple[int, ...]) -> Corrections:
    """The file must have been made for a picture of this shape."""
    try:
        data = json.loads(path.read_bytes())
        if (data["format"], data["version"]) != (FORMAT, VERSION):
            raise ValueError("it is of another format or version")
        steps, made_for = list(map(step_from_json, data["steps"])), (data["height"], data["width"])
    except OSError as error:
        raise AcsfcmError(f"{path}: cannot be read ({error.strerror}).") from error
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        raise AcsfcmError(f"{path} is not a file of corrections from `acsfcm edit`: {error}.") from error
    if made_for != shape:
        sizes = ["×".join(map(str, size[::-1])) for size in (made_for, shape)]
        raise AcsfcmError(f"{path} corrects a picture of {sizes[0]}, and this one is {sizes[1]}.")
    return Corrections(steps, bool(data.get("uses_example_ids")))


class Outcome(NamedTuple):
    labels: NDArray[Any]
    """Painted, but not merged."""
    is_painted: NDArray[np.bool_]
    merged_into: NDArray[Any]
    """For each label, the one that it now counts as."""
    names: dict[int, str]


def apply_steps(steps: Sequence[Step], found: NDArray[Any], ids: Sequence[int], scale: float = 1) -> Outcome:
    """Correct labels that are `scale` times the picture's size. Left-out pixels stay so.

    `ids` holds, for labels 1, 2 and so on, the number by which a stroke names it.
    """
    labels, is_painted = found.copy(), np.zeros(found.shape, bool)
    merged_into, names = np.arange(len(ids) + 1, dtype=found.dtype), dict[int, str]()

    def label_at(point: Point) -> int:
        column, row = np.clip(np.multiply(point, scale).astype(int), 0, np.array(labels.shape[::-1]) - 1)
        return int(merged_into[labels[row, column]])

    for step in steps:
        match step:
            case Paint(_, given) if given is not None and given not in ids:
                raise AcsfcmError(f"An override paints class {given}, and the result has no such class.")
            case Paint(stroke, given):
                if label := label_at(stroke.points[0]) if given is None else ids.index(given) + 1:
                    window, covered = stroke.footprint(labels.shape, scale)
                    covered = covered & (labels[window] > 0)
                    labels[window][covered], is_painted[window][covered] = label, True
            case Erase(stroke):
                window, covered = stroke.footprint(labels.shape, scale)
                labels[window][covered], is_painted[window][covered] = found[window][covered], False
            case Merge(points) if parts := list(filter(None, map(label_at, points))):
                merged_into[np.isin(merged_into, parts)] = parts[0]
                names[parts[0]] = next(filter(None, [names.pop(part, "") for part in parts]), "")
            case Name(point, text) if label := label_at(point):
                names[label] = text
    return Outcome(labels, is_painted, merged_into, {label: text for label, text in names.items() if text})


@dataclass(frozen=True)
class _Overridden:
    """Given labels, with the memberships that were found, except where a person decided."""

    found: Labeller
    labels: NDArray[Any]
    is_decided: NDArray[np.bool_]
    count: int
    new_numbers: NDArray[Any] | None = None
    """For each label that was found, its number now; 0 if it is gone."""

    @property
    def picture(self) -> Image:
        return self.found.picture

    @property
    def m(self) -> float:
        return self.found.m

    def windows(self, memberships: Memberships) -> list[Window]:
        return self.found.windows(memberships if self.new_numbers is None else "all")

    def _merged_memberships(self, window: Window, new_numbers: NDArray[Any]) -> NDArray[np.float32]:
        parts = self.found.assign(window, "all").memberships
        sums = np.zeros((self.count + 1, parts.shape[1]), np.float32)
        for number, part in zip(new_numbers[1:], parts, strict=True):
            sums[number] += part
        return sums[1:] / np.maximum(1 - sums[0], np.finfo(np.float32).tiny)

    def assign(self, window: Window, memberships: Memberships) -> Assignment:
        labels, nothing = self.labels[window].astype(np.uint16).ravel(), np.empty(0, np.float32)
        if memberships == "none":
            return Assignment(labels, nothing, np.empty((0, len(labels)), np.float32))
        is_renumbered = self.new_numbers is not None
        _, costs, shares = self.found.assign(window, "largest" if is_renumbered else memberships)
        if self.new_numbers is not None:
            shares = self._merged_memberships(window, self.new_numbers)
            shares = shares if memberships == "all" else shares.max(axis=0, keepdims=True)
        elif memberships == "all":
            shares = np.pad(shares, ((0, self.count - len(shares)), (0, 0)))
        decided = np.flatnonzero(self.is_decided[window])
        numbers = np.arange(1, len(shares) + 1)[:, None]
        shares[:, decided] = labels[decided] == numbers if memberships == "all" else labels[decided] > 0
        return Assignment(labels, costs, shares)


def _overridden(result: Segmentation, labellers: list[_Overridden], **changes: Any) -> Segmentation:
    pages = tuple(Page(labeller, labeller.labels) for labeller in labellers)
    return replace(result, pages=pages, findings=replace(result.findings, is_edited=True, **changes))


def with_labels(
    result: Segmentation, labels: NDArray[Any], names: dict[int, str] | None = None
) -> Segmentation:
    """The result with other labels of the same shape. Changed pixels are certain."""
    count = max(result.count, int(labels.max()))
    planes = labels.astype(label_type(count)).reshape(len(result.pages), *labels.shape[-2:])
    labellers = [
        _Overridden(page.labeller, plane, plane != page.labels, count)
        for page, plane in zip(result.pages, planes, strict=True)
    ]
    centers = np.pad(result.centers, ((0, count - result.count), (0, 0)), constant_values=np.nan)
    return _overridden(result, labellers, centers=centers, names=result.findings.names | (names or {}))


def _is_for_regions(step: Step) -> bool:
    return not isinstance(step, Paint) or step.label is None


def corrected(result: Segmentation, corrections: Any) -> Segmentation:
    """The result after the steps in a file of corrections. The regions that remain are numbered anew."""
    if not isinstance(corrections, str | os.PathLike):
        raise UsageError("corrections must be the path of a file that `acsfcm edit` saved.")
    if len(result.pages) > 1:
        raise UsageError("--corrections is for a single picture, not for a stack or a volume.")
    [page] = result.pages
    steps, uses_example_ids = read_corrections(Path(corrections), page.labels.shape)
    if not steps:
        return result
    are_regions = result.findings.kind == "regions"
    if any(_is_for_regions(step) != are_regions for step in steps if not isinstance(step, Erase)):
        made_for = "classes or a subject" if are_regions else "regions"
        raise AcsfcmError(f"{corrections} holds corrections of {made_for}, and this result is another kind.")
    ids = list(range(1, result.count + 1))
    if uses_example_ids:
        if not (result.model and result.model.taught):
            raise AcsfcmError(
                f"{corrections} corrects classes that were taught: add --examples or their --model."
            )
        ids = [result.model.taught.ids.get(label, -1) for label in ids]
    labels, is_painted, merged_into, names = apply_steps(steps, page.labels, ids)
    if not are_regions:
        return _overridden(result, [_Overridden(page.labeller, labels, is_painted, result.count)])

    areas = np.bincount(labels.ravel(), minlength=result.count + 1)
    remaining = np.flatnonzero(np.bincount(merged_into, areas)[1:]) + 1
    numbers = np.zeros_like(merged_into)
    numbers[remaining] = np.arange(1, len(remaining) + 1)
    new_numbers = numbers[merged_into]
    parts = [new_numbers[1:] == number for number in numbers[remaining]]
    return _overridden(
        result,
        [_Overridden(page.labeller, new_numbers[labels], is_painted, len(remaining), new_numbers)],
        centers=np.array([np.average(result.centers[part], 0, areas[1:][part]) for part in parts]),
        names={int(numbers[label]): text for label, text in names.items() if numbers[label]},
    )
