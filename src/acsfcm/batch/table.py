"""`summary.csv`: a row for each image and label, and one for each failure."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from acsfcm.batch.ledger import Row
from acsfcm.io.spreadsheet import write_csv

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
