"""`summary.csv`: a row for each image and label, and one for each failure."""

from collections.abc import Iterable, Iterator
from pathlib import Path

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
_OF_LABEL = ("label", "name", "pixels", "fraction", "color", "mask_color", "mean_membership")


def _rounded(cell: object) -> object:
    return float(f"{cell:.9g}") if isinstance(cell, float) else cell


def _status(row: Row) -> str:
    if "error" in row:
        return "failed"
    return "edited" if row["edited"] else "ok"


def _lines(row: Row, scores: list[str]) -> Iterator[list[object]]:
    of_image = [row.get("uncertainty"), *(row.get("scores", {}).get(key) for key in scores)]
    for label in row.get("labels", [{}]):
        yield [
            row["name"],
            _status(row),
            *map(label.get, _OF_LABEL),
            *of_image,
            row.get("error") or row.get("score_error"),
        ]


def write_table(rows: Iterable[Row], is_scored: bool, path: Path) -> None:
    scores = list(SHOWN_SCORES) * is_scored
    header = ["image", "status", *_OF_LABEL, "uncertainty", *scores, "error"]
    write_csv(path, header, (list(map(_rounded, line)) for row in rows for line in _lines(row, scores)))
