"""A person's corrections, which override what was found: strokes, merges, names and objects."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from acsfcm.core.errors import AcsfcmError, UsageError
from acsfcm.core.windows import Window, bounds
from acsfcm.engine.fcm import Assignment
from acsfcm.measure.connected import renumbering
from acsfcm.methods.labelling import Labeller, Memberships, Page, label_type
from acsfcm.methods.result import Segmentation

if TYPE_CHECKING:
    from acsfcm.methods.objects.finder import Objects

Point = tuple[float, float]
"""(x, y) in the upright picture. The first pixel reaches from (0, 0) to (1, 1)."""

FORMAT, VERSION = "acsfcm-corrections", 1


@dataclass(frozen=True)
class Stroke:
    """All that lies within `radius` of the line through `points`."""

    points: tuple[Point, ...]
    radius: float
    is_filled: bool = False
    """It also covers what it would enclose if its ends were joined."""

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
        if self.is_filled and centres[2:]:
            draw.polygon([tuple(centre) for centre in centres], 1)
        for x, y in centres:
            draw.point((x, y), 1)
            draw.ellipse((x - reach, y - reach, x + reach, y + reach), 1)
        return (slice(top, bottom), slice(left, right)), np.asarray(covered).reshape(covered.size[::-1])


class Paint(NamedTuple):
    stroke: Stroke
    label: int | None
    """None extends the region where the stroke starts."""
    among: int | None = None
    """How many classes options had given. Among another number, its label would mean something else."""


class Erase(NamedTuple):
    """Takes back what was painted under it."""

    stroke: Stroke


# Regions are told by a point in them, which keeps its meaning when they are cut finer or coarser.
class Merge(NamedTuple):
    points: tuple[Point, ...]


class Rename(NamedTuple):
    point: Point
    text: str
    replaces: bool = False
    """As in 0.2.0. Otherwise a region that holds several names has them all."""


class ObjectEdit(NamedTuple):
    """`add` fills a stroke, `split` cuts along one; `remove` and `join` take the objects at its points."""

    action: str
    stroke: Stroke
    label: int | None


Step = Paint | Erase | Merge | Rename | ObjectEdit


def _point(data: Sequence[float]) -> Point:
    x, y = data
    return int(x), int(y)


def step_from_json(data: dict[str, Any]) -> Step:
    """Raises KeyError, TypeError or ValueError for anything but a step."""
    match data:
        case {"do": "paint"} if isinstance(data.get("label"), int | None):
            return Paint(Stroke.from_json(data), data.get("label"), data.get("among"))
        case {"do": "erase"}:
            return Erase(Stroke.from_json(data))
        case {"do": "merge", "points": [*points]}:
            return Merge(tuple(map(_point, points)))
        case {"do": "name", "point": point, "name": str(text)}:
            return Rename(_point(point), text, bool(data.get("replaces")))
        case {"do": "add", "label": int(label)}:
            return ObjectEdit("add", replace(Stroke.from_json(data), is_filled=True), label)
        case {"do": "remove" | "split" | "join" as action}:
            return ObjectEdit(action, Stroke.from_json({"radius": 1} | data), None)
    raise ValueError("a step is not a whole paint, erase, merge, name or change of objects")


class Corrections(NamedTuple):
    steps: list[Step]
    uses_example_ids: bool
    """Strokes name classes as the examples number them, which holds when a class is added before them."""
    classes: Mapping[int, str] = {}
    """The names of the classes that overrides paint on any picture, by those numbers."""

    def ids(self, taught: Mapping[int, int]) -> list[int]:
        """Those of the `taught` labels, and then those of classes that only overrides have."""
        ids = [taught.get(label, -1) for label in range(1, max(taught) + 1)]
        return ids + [number for number in self.classes if number not in ids]


def read_corrections(path: Path, shape: tuple[int, ...]) -> Corrections:
    """A file that 0.2.0 saved. It must have been made for a picture of this shape."""
    try:
        data = json.loads(path.read_bytes())
        if (data["format"], data["version"]) != (FORMAT, VERSION):
            raise ValueError("it is of another format or version")
        steps = [step_from_json(step | {"replaces": True}) for step in data["steps"]]
        made_for = data["height"], data["width"]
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
    notes: tuple[str, ...]


def _at(labels: NDArray[Any], point: Point, scale: float = 1) -> int:
    column, row = np.clip(np.multiply(point, scale).astype(int), 0, np.array(labels.shape[::-1]) - 1)
    return int(labels[row, column])


def apply_steps(
    steps: Sequence[Step], found: NDArray[Any], ids: Sequence[int], scale: float = 1, counts: bool = False
) -> CorrectedLabels:
    """Correct labels that are `scale` times the picture's size. Left-out pixels stay so.

    `ids` holds, for labels 1, 2 and so on, the number by which a stroke names it. Where the result
    `counts` objects, an added one is painted in its class.
    """
    labels, is_painted = found.copy(), np.zeros(found.shape, bool)
    merged_into, names = np.arange(len(ids) + 1, dtype=found.dtype), dict[int, dict[Point, str]]()
    notes = set()

    def label_at(point: Point) -> int:
        return int(merged_into[_at(labels, point, scale)])

    for step in steps:
        if counts and isinstance(step, ObjectEdit) and step.label in ids:
            step = Paint(step.stroke, step.label)
        match step:
            case Paint(_, _, int(among)) if among != len(ids):
                notes.add(f"Overrides that were made among {among} classes are not used among {len(ids)}.")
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
                names[parts[0]] = {at: text for part in parts for at, text in names.pop(part, {}).items()}
            case Rename(point, text, replaces) if label := label_at(point):
                names[label] = ({} if replaces else names.get(label, {})) | {point: text}
    joined = {label: " + ".join(dict.fromkeys(filter(None, own.values()))) for label, own in names.items()}
    named = {label: text for label, text in joined.items() if text}
    return CorrectedLabels(labels, is_painted, merged_into, named, tuple(sorted(notes)))


def _split(numbers: NDArray[Any], number: int, line: NDArray[np.bool_]) -> None:
    """Give the pieces on each side of a line new numbers. The line's own pixels go to the nearest."""
    from scipy import ndimage

    window = bounds(numbers == number)
    inside = numbers[window] == number
    pieces, count = ndimage.label(inside & ~line[window])
    if count > 1:
        nearest = ndimage.distance_transform_edt(pieces == 0, return_distances=False, return_indices=True)
        numbers[window][inside] = numbers.max() + pieces[tuple(nearest)][inside]


def edit_objects(found: NDArray[Any], steps: Sequence[Step]) -> NDArray[Any]:
    """The objects' numbers after a person's changes, from 1 without gaps."""
    edits = [step for step in steps if isinstance(step, ObjectEdit)]
    numbers = found.astype(np.uint32) if edits else found
    for action, stroke, _ in edits:
        if action in ("remove", "join"):
            chosen = [number for point in stroke.points if (number := _at(numbers, point))]
            numbers[np.isin(numbers, chosen, kind="sort")] = chosen[0] if chosen and action == "join" else 0
            continue
        window, covered = stroke.footprint(numbers.shape)
        if action == "add":
            numbers[window][covered] = numbers.max() + 1
            continue
        line = np.zeros(numbers.shape, bool)
        line[window] = covered
        for number in filter(None, np.unique(numbers[window][covered])):
            _split(numbers, number, line)
    is_used = np.bincount(numbers.ravel(), minlength=1)[1:] > 0
    return numbers if is_used.all() else renumbering(is_used)[numbers]


def object_names(numbers: NDArray[Any], steps: Sequence[Step]) -> dict[int, str]:
    names = [step for step in steps if isinstance(step, Rename)]
    return apply_steps(names, numbers, range(int(numbers.max()))).names if names else {}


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
        labels = self.labels[window].astype(np.uint16).ravel()
        if memberships == "none":
            return Assignment.of(labels)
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
    unedited = result.labels if result.findings.unedited is None else result.findings.unedited
    return replace(result, pages=pages, findings=replace(result.findings, unedited=unedited, **changes))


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
    names = result.findings.names | (names or {})
    return _overridden(result, labellers, centers=_padded(result.centers, count), names=names, is_edited=True)


def _padded(centers: NDArray[Any], count: int) -> NDArray[Any]:
    """A label that a person added has no centre."""
    return np.pad(centers, ((0, count - len(centers)), (0, 0)), constant_values=np.nan)


def _is_for_regions(step: Step) -> bool:
    return not isinstance(step, Paint) or step.label is None


def _from_file(result: Segmentation, path: Any) -> Corrections:
    if not isinstance(path, str | os.PathLike):
        raise UsageError("corrections must be the path of a file that `acsfcm edit` saved.")
    corrections, are_regions = read_corrections(Path(path), result.shape), result.findings.kind == "regions"
    if any(_is_for_regions(step) != are_regions for step in corrections.steps if not isinstance(step, Erase)):
        made_for = "classes or a subject" if are_regions else "regions"
        raise AcsfcmError(f"{path} holds corrections of {made_for}, and this result is another kind.")
    return corrections


def _ids(result: Segmentation, corrections: Corrections) -> list[int]:
    if not corrections.uses_example_ids:
        return list(range(1, result.count + 1))
    if not result.findings.ids:
        raise AcsfcmError("The corrections are of classes that were taught: add --examples or their --model.")
    return corrections.ids(result.findings.ids)


def _painted(
    result: Segmentation, corrections: Corrections, counts: bool
) -> tuple[Segmentation, NDArray[Any]]:
    """Classes or a subject with their overrides, and where those lie."""
    [page], ids, findings = result.pages, _ids(result, corrections), result.findings
    labels, is_painted, _, _, notes = apply_steps(corrections.steps, page.labels, ids, counts=counts)
    if not (is_painted.any() or notes):
        return result, is_painted
    added = {label: corrections.classes[own] for label, own in enumerate(ids, 1) if label > result.count}
    changes = {"centers": _padded(result.centers, len(ids)), "names": findings.names | added}
    labeller = _Overridden.of(page.labeller, len(ids), labels, is_painted)
    return _overridden(result, [labeller], notes=findings.notes + notes, **changes), is_painted


def found_objects(result: Segmentation, corrections: Corrections) -> NDArray[Any]:
    """The objects' numbers after overrides, but before objects are changed by hand, which moves no other."""
    painted, is_painted = _painted(result, corrections, counts=False)
    assert painted.objects
    return painted.objects.numbers * (~is_painted | np.isin(painted.labels, list(painted.objects.names)))


def _edited_objects(
    result: Segmentation, corrections: Corrections, measured: "Callable[[NDArray[Any]], Objects]"
) -> "Objects":
    """Things that are named get a label for each name, after the labels of the mask."""
    objects = measured(edit_objects(found_objects(result, corrections), corrections.steps))
    if not (named := object_names(objects.numbers, corrections.steps)):
        return objects
    labels, texts = objects.labels.copy(), list(dict.fromkeys(named.values()))
    for number, text in named.items():
        labels[number - 1] = result.count + 1 + texts.index(text)
    names = objects.names | dict(enumerate(texts, start=result.count + 1))
    return replace(objects, labels=labels, names={own: name for own, name in names.items() if own in labels})


def corrected(result: Segmentation, corrections: Any) -> Segmentation:
    """The result after `Corrections`, or those in a file. The regions that remain are numbered anew."""
    if len(result.pages) > 1:
        raise UsageError("--corrections is for a single picture, not for a stack or a volume.")
    if not isinstance(corrections, Corrections):
        corrections = _from_file(result, corrections)
    if not corrections.steps:
        return result
    if result.findings.kind != "regions":
        counts = result.findings.settings.objects is not None
        painted, _ = _painted(result, corrections, counts)
        edits = partial(_edited_objects, result, corrections)
        return replace(painted, findings=replace(painted.findings, object_edits=edits))

    [page] = result.pages
    labels, is_painted, merged_into, names, _ = apply_steps(
        corrections.steps, page.labels, _ids(result, corrections)
    )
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
