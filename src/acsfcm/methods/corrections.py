"""A person's corrections, which override what was found: strokes, merges and names."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from acsfcm.core.errors import AcsfcmError, UsageError
from acsfcm.core.windows import Window
from acsfcm.engine.fcm import Assignment
from acsfcm.methods.labelling import Labeller, Memberships, Page, label_type
from acsfcm.methods.result import Segmentation

Point = tuple[float, float]
"""(x, y) in the upright picture. The first pixel reaches from (0, 0) to (1, 1)."""

FORMAT, VERSION = "acsfcm-corrections", 1


@dataclass(frozen=True)
class Stroke:
    """All that lies within `radius` of the line through `points`."""

    points: tuple[Point, ...]
    radius: float

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Stroke":
        """Raises KeyError, TypeError or ValueError for anything but a stroke."""
        stroke = cls(tuple((float(x), float(y)) for x, y in data["points"]), float(data["radius"]))
        if not (stroke.points and 0 < stroke.radius < 1e5 and (np.abs(stroke.points) < 1e7).all()):
            raise ValueError("a stroke needs points near the picture, and a radius above 0")
        return stroke

    def footprint(self, shape: tuple[int, ...], scale: float = 1) -> tuple[Window, NDArray[np.bool_]]:
        """A window on an array of `shape`, which is `scale` times the picture, and its pixels covered."""
        points, radius = np.array(self.points) * scale, max(self.radius * scale, 0.5)
        size = shape[::-1]
        left, top = np.clip(np.floor(points.min(axis=0) - radius), 0, size).astype(int).tolist()
        right, bottom = np.clip(np.ceil(points.max(axis=0) + radius), 0, size).astype(int).tolist()
        covered = Image.new("1", (right - left, bottom - top))
        draw = ImageDraw.Draw(covered)
        # Pillow counts whole pixels, and includes both ends of a circle's box.
        centres, reach = (np.floor(points) - (left, top)).tolist(), round(radius - 0.5)
        draw.line([tuple(centre) for centre in centres], 1, 2 * reach + 1)
        for x, y in centres:
            draw.point((x, y), 1)
            draw.ellipse((x - reach, y - reach, x + reach, y + reach), 1)
        return (slice(top, bottom), slice(left, right)), np.asarray(covered).reshape(covered.size[::-1])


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


class Rename(NamedTuple):
    point: Point
    text: str


Step = Paint | Erase | Merge | Rename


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
            return Rename(_point(point), text)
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


class CorrectedLabels(NamedTuple):
    labels: NDArray[Any]
    """Painted, but not merged."""
    is_painted: NDArray[np.bool_]
    merged_into: NDArray[Any]
    """For each label, the one that it now counts as."""
    names: dict[int, str]


def apply_steps(
    steps: Sequence[Step], found: NDArray[Any], ids: Sequence[int], scale: float = 1
) -> CorrectedLabels:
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
            case Rename(point, text) if label := label_at(point):
                names[label] = text
    return CorrectedLabels(
        labels, is_painted, merged_into, {label: text for label, text in names.items() if text}
    )


@dataclass(frozen=True)
class _Overridden(Labeller):
    """Given labels, with the memberships that were found, except where a person decided."""

    found: Labeller
    labels: NDArray[Any]
    is_decided: NDArray[np.bool_]
    new_numbers: NDArray[Any] | None = None
    """For each label that was found, its number now; 0 if it is gone."""

    @classmethod
    def of(cls, found: Labeller, count: int, *fields: Any) -> "_Overridden":
        return cls(found.picture, count, found.m, found, *fields)

    def opacity(self, window: Window, label: int, labels: NDArray[Any]) -> NDArray[np.uint8]:
        """Soft edges stay where nothing was decided, unless labels were merged or added."""
        hard = super().opacity(window, label, labels)
        if self.new_numbers is not None or self.count != self.found.count:
            return hard
        is_decided = self.is_decided[window]
        return np.where(is_decided, hard, self.found.opacity(window, label, labels * ~is_decided))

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
        _Overridden.of(page.labeller, count, plane, plane != page.labels)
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
        if not result.findings.ids:
            raise AcsfcmError(
                f"{corrections} corrects classes that were taught: add --examples or their --model."
            )
        ids = [result.findings.ids.get(label, -1) for label in ids]
    labels, is_painted, merged_into, names = apply_steps(steps, page.labels, ids)
    if not are_regions:
        return _overridden(result, [_Overridden.of(page.labeller, result.count, labels, is_painted)])

    areas = np.bincount(labels.ravel(), minlength=result.count + 1)
    remaining = np.flatnonzero(np.bincount(merged_into, areas)[1:]) + 1
    numbers = np.zeros_like(merged_into)
    numbers[remaining] = np.arange(1, len(remaining) + 1)
    new_numbers = numbers[merged_into]
    parts = [new_numbers[1:] == number for number in numbers[remaining]]
    return _overridden(
        result,
        [_Overridden.of(page.labeller, len(remaining), new_numbers[labels], is_painted, new_numbers)],
        centers=np.array([np.average(result.centers[part], 0, areas[1:][part]) for part in parts]),
        names={int(numbers[label]): text for label, text in names.items() if numbers[label]},
    )
