"""`report.html`: one offline page, whose script draws a few images at a time from data within it."""

import os
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import quote

from jinja2 import Environment, PackageLoader

from acsfcm import __version__
from acsfcm.batch.ledger import Row
from acsfcm.batch.outcome import Outcome, Request
from acsfcm.batch.table import SHOWN_SCORES
from acsfcm.export.outputs import file_name
from acsfcm.export.palette import hex_code, label_colours
from acsfcm.settings import flag

_MOST_IMAGES = 50_000
_MOST_FAILURES = 5_000
_MOST_LABELS = 20


def _overlay_url(row: Row) -> str:
    folder, slash, _ = row["name"].rpartition("/")
    return "./" + quote(os.fsencode(folder + slash + file_name(row["stem"], "overlay")))


def _card(row: Row, has_overlay: bool) -> dict[str, Any]:
    largest = sorted(row["labels"], key=lambda label: -label["pixels"])[:_MOST_LABELS]
    scores = row.get("scores", {})
    return {
        "name": os.fsencode(row["name"]).decode(errors="replace"),
        "thumbnail": row["thumbnail"],
        "overlay": _overlay_url(row) if has_overlay else None,
        "size": [row["width"], row["height"]],
        "count": f"{row['count']} {row['kind']}" if row["count"] != 1 else "1 label",
        "areas": sorted([label["label"], round(label["fraction"], 4)] for label in largest),
        "uncertainty": row["uncertainty"],
        "scores": {key: round(scores[key], 4) for key in SHOWN_SCORES if scores.get(key) is not None},
        "notes": row["notes"],
    }


def _legend(rows: Iterator[Row]) -> list[dict[str, Any]]:
    """Each label's share of all pixels."""
    pixels: Counter[int] = Counter()
    names = {}
    for row in rows:
        for label in row["labels"]:
            pixels[label["label"]] += label["pixels"]
            names[label["label"]] = label["name"]
    colours, total = label_colours(max(pixels, default=0)), pixels.total()
    return [
        {"label": label, "name": names[label], "colour": hex_code(colours[label]), "share": count / total}
        for label, count in sorted(pixels.items())
    ]


def _options(request: Request) -> str:
    given = request.settings.described()
    words = [flag(name) if value is True else f"{flag(name)} {value}" for name, value in given.items()]
    return " ".join(words + ["--shared"] * request.shared)


def write_report(request: Request, outcome: Outcome, path: Path) -> None:
    def done() -> Iterator[Row]:
        return (row for row in outcome.rows if "labels" in row)

    problems = (
        (row["name"], row.get("error") or f"Not scored: {row['score_error']}")
        for row in outcome.rows
        if "error" in row or "score_error" in row
    )
    environment = Environment(
        loader=PackageLoader("acsfcm.batch"), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    page = environment.get_template("report.html").generate(
        title=request.folder.resolve().name,
        version=__version__,
        options=_options(request),
        is_one_model=request.shared or request.settings.model is not None,
        outcome=outcome,
        count=outcome.segmented + outcome.resumed,
        most_images=_MOST_IMAGES,
        most_labels=_MOST_LABELS,
        score_titles=SHOWN_SCORES,
        legend=_legend(done()),
        problems=list(islice(problems, _MOST_FAILURES)) if outcome.failed or outcome.unscored else [],
        cards=(_card(row, "overlay" in request.outputs) for row in islice(done(), _MOST_IMAGES)),
    )
    with path.open("w", encoding="utf-8", errors="replace") as file:
        file.writelines(page)
