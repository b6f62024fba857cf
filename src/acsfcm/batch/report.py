"""`summary.csv`, and `report.html`: one offline page, whose script draws a few images at a time."""

import base64
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from importlib.resources import files
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jinja2 import ChoiceLoader, Environment, PackageLoader

from acsfcm import __version__
from acsfcm.batch.finding import REPORT_FILES
from acsfcm.batch.folder import Row
from acsfcm.batch.outcome import BatchOutcome, BatchRequest
from acsfcm.core.errors import MAX_CLASSES
from acsfcm.core.settings import flag
from acsfcm.core.text import counted
from acsfcm.core.units import friendly
from acsfcm.io.atomic import write_csv
from acsfcm.io.palette import hex_code, label_colours

SHOWN_SCORES = {
    "mean_iou": "Mean IoU",
    "dice": "Dice",
    "accuracy": "Accuracy",
    "boundary_f": "Boundary F",
    "covering": "Covering",
    "pri": "PRI",
    "ari": "ARI",
    "vi": "VI",
}
_ALWAYS = (
    *("image", "status", "label", "name", "pixels", "fraction"),
    *("color", "mask_color", "mean_membership", "uncertainty"),
)
_WHERE_PRESENT = ("size", "unit", "millilitres", "objects", "is_example", "unlike_examples")

_MOST_IMAGES = 50_000
_MOST_PROBLEMS = 5_000
_MOST_REGIONS = 50  # the largest, since that is how they are numbered


def _rounded(cell: object) -> object:
    return float(f"{cell:.9g}") if isinstance(cell, float) else cell


def _status(row: Row) -> str:
    if "error" in row:
        return "failed"
    return "edited" if row["edited"] else "ok"


def _cells(row: Row) -> Iterator[dict[str, Any]]:
    """By column, for each of the image's labels."""
    of_image = row | row.get("scores", {}) | {"image": row["name"], "name": None, "status": _status(row)}
    of_image["error"] = row.get("error") or row.get("score_error")
    return (of_image | label for label in row.get("labels", [{}]))


def write_table(rows: Iterable[Row], is_scored: bool, path: Path) -> None:
    """`rows` is read twice."""
    present = {column for row in rows for column in next(_cells(row))}
    optional = [column for column in _WHERE_PRESENT if column in present]
    header = [*_ALWAYS, *(SHOWN_SCORES if is_scored else ()), *optional, "error"]
    lines = ([_rounded(cells.get(column)) for column in header] for row in rows for cells in _cells(row))
    write_csv(path, header, lines)


class _Score(NamedTuple):
    title: str
    meaning: str
    is_error: bool = False


_SCORES = {
    "mean_iou": _Score(
        "Mean IoU", "A class's overlap with its truth over their union, averaged over classes."
    ),
    "dice": _Score("Mean Dice", "Twice the overlap over the sum of both areas. It is more lenient than IoU."),
    "accuracy": _Score("Accuracy", "The share of pixels in the right class. Large classes dominate it."),
    "boundary_f": _Score("Boundary F", "How well the outlines agree, within a small distance."),
    "covering": _Score("Covering", "Each true region's best overlap with a found one, weighted by its area."),
    "pri": _Score("PRI", "The share of pixel pairs that are rightly kept together or apart."),
    "ari": _Score("ARI", "The same agreement of pairs, on a scale where chance gives 0."),
    "vi": _Score("VI", "The information that is lost or gained between the two. 0 is perfect.", True),
    "object_f1": _Score("Object F1", "How well the objects pair with true ones that they overlap by half."),
    "count_error": _Score(
        "Count error", "How far the number of objects is from the truth. 0 is perfect.", True
    ),
}


def _shown_name(name: str) -> str:
    return os.fsencode(name).decode(errors="replace")


def _without_empty(entry: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in entry.items() if value is not None and value is not False}


def _shown_labels(row: Row) -> list[dict[str, Any]]:
    return row["labels"][: _MOST_REGIONS if row["kind"] == "regions" else MAX_CLASSES]


def _size(size: float | None, unit: str | None) -> str | None:
    if size is None or unit is None:
        return None
    return friendly(size, unit)


def _card(row: Row) -> dict[str, Any]:
    are_regions = row["kind"] == "regions"
    labels = {
        label["label"]: _without_empty(
            {
                "share": float(f"{label['fraction']:.4g}"),
                "size": _size(label.get("size"), row.get("unit")),
                "colour": None if are_regions else label["color"],
                "name": label["name"] if are_regions else None,
            }
        )
        for label in _shown_labels(row)
    }
    scores = {
        key: round(value, 4) for key in _SCORES if (value := row.get("scores", {}).get(key)) is not None
    }
    count = "1 label" if row["count"] == 1 else f"{row['count']} {row['kind']}"
    return _without_empty(
        {
            "name": _shown_name(row["name"]),
            "thumbnail": row["thumbnail"],
            "view": row["view"],
            "size": [row["width"], row["height"]],
            "count": None if row["kind"] == "subject" else count,
            "labels": labels,
            "objects": row.get("objects"),
            "uncertainty": row["uncertainty"],
            "scores": scores or None,
            "matches": row.get("matches"),
            "edited": row.get("edited"),
            "unlike": row.get("unlike_examples"),
            "example": row.get("is_example"),
            "notes": row["notes"] or None,
        }
    )


def _legend(rows: Iterable[Row]) -> dict[int, dict[str, Any]]:
    """Each label's share of all pixels and, for classes, its name and mean colour."""
    pixels: Counter[int] = Counter()
    colour_sums: dict[int, Any] = defaultdict(float)
    names, total = {}, 0
    for row in rows:
        total += sum(label["pixels"] for label in row["labels"])
        for label in _shown_labels(row):
            number = label["label"]
            pixels[number] += label["pixels"]
            if row["kind"] != "regions":
                names[number] = label["name"]
                if label["color"]:
                    colour_sums[number] += np.array([*bytes.fromhex(label["color"][1:])]) * label["pixels"]
    means = {
        number: hex_code((sums / pixels[number]).round().astype(np.uint8))
        for number, sums in colour_sums.items()
    }
    palette = label_colours(max(pixels, default=0))
    return {
        number: {
            "name": names.get(number),
            "overlay": hex_code(palette[number]),
            "colour": means.get(number),
            "share": count / total,
        }
        for number, count in pixels.items()
    }


def _why_not_scored(row: Row) -> str | None:
    if "labels" not in row or row.get("scores") or row.get("is_example"):
        return None
    return row.get("score_error", "No truth was found for it.")


def _problems(request: BatchRequest, outcome: BatchOutcome) -> list[dict[str, Any]]:
    groups = {
        "Failed": ((row["name"], row.get("error")) for row in outcome.rows),
        "Not scored": ((row["name"], _why_not_scored(row)) for row in outcome.rows) if request.truth else (),
        "Skipped": outcome.skipped,
    }
    tables = []
    for title, pairs in groups.items():
        entries = ({"name": _shown_name(name), "reason": reason} for name, reason in pairs if reason)
        if first := list(islice(entries, _MOST_PROBLEMS)):
            total = len(first) + sum(1 for _ in entries)
            tables.append({"title": title, "total": total, "entries": first, "isFailure": title == "Failed"})
    return tables


def _figures(rows: Iterable[Row], failed: int) -> Counter[str]:
    figures = Counter({"Images": 0, "Failed": failed})
    for row in rows:
        figures["Images"] += 1
        figures["Objects"] += row.get("objects") or 0
        figures["Edited"] += bool(row.get("edited"))
        figures["Unlike any example"] += bool(row.get("unlike_examples"))
    return figures


def _options(request: BatchRequest) -> str:
    given = request.settings.described()
    if not given["seed"]:
        del given["seed"]
    words = [flag(name) if value is True else f"{flag(name)} {value}" for name, value in given.items()]
    return " ".join(words + ["--shared"] * request.shared)


def _modules() -> dict[str, str]:
    """An import map. A page that is opened from a file may import no other file, so it holds them all."""
    folders = {"web": files("acsfcm.web") / "assets", "report": files("acsfcm.batch") / "templates"}
    return {
        f"{prefix}/{file.name}": "data:text/javascript;base64," + base64.b64encode(file.read_bytes()).decode()
        for prefix, folder in folders.items()
        for file in sorted(folder.iterdir(), key=str)
        if file.name.endswith(".js")
    }


def write_report(request: BatchRequest, outcome: BatchOutcome, path: Path) -> None:
    def done() -> Iterator[Row]:
        return (row for row in outcome.rows if "labels" in row)

    settings, overall, legend = request.settings, outcome.overall or {}, _legend(done())
    scores = {key: score for key, score in _SCORES.items() if overall.get(key) is not None}
    loader = ChoiceLoader([PackageLoader("acsfcm.batch"), PackageLoader("acsfcm.web", "assets")])
    environment = Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    page = environment.get_template("report.html").generate(
        title=request.folder.resolve().name,
        version=__version__,
        options=_options(request),
        table=f"{REPORT_FILES}/summary.csv",
        is_one_model=request.shared or settings.model is not None or settings.examples is not None,
        has_real_colours=any(entry["colour"] for entry in legend.values()),
        outcome=outcome,
        figures=_figures(done(), outcome.failed),
        scores=scores,
        most_images=_MOST_IMAGES,
        counted=counted,
        modules=_modules(),
        overall={
            "labels": legend,
            "scores": {
                key: {"title": score.title, "meaning": score.meaning, "isError": score.is_error}
                for key, score in scores.items()
            },
            "problems": _problems(request, outcome),
            "truthNames": overall.get("class_names", {}),
            "hasExamples": settings.examples is not None,
            "areRegions": outcome.kinds == {"regions"},
        },
        cards=map(_card, islice(done(), _MOST_IMAGES)),
    )
    with path.open("w", encoding="utf-8", errors="replace") as file:
        file.writelines(page)
